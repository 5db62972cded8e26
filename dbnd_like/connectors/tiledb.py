"""Reading TileDB arrays, as a task."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dbnd_like.connectors import private_apis
from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.building import current_graph
from dbnd_like.graph.definitions import Task
from dbnd_like.observe import hooks
from dbnd_like.params.convert import convert
from dbnd_like.params.signature import Param
from dbnd_like.project.root import Project
from dbnd_like.project.settings import ARRAYS, Settings
from targets.extras import require
from targets.fs.paths import is_url

if TYPE_CHECKING:
    from tiledb import Array

_SCHEME = "tiledb://"
# To the library, "C" is the order of the C language: row-major.
_ORDERS = {"R": "C", "C": "F", "G": "G", "U": "U"}
_LAYOUT_NAMES = {"ROW-MAJOR": "R", "COL-MAJOR": "C", "COLUMN-MAJOR": "C", "GLOBAL-ORDER": "G", "UNORDERED": "U"}


def array_read(
    uri: object,
    *,
    raw_ranges: object = None,
    buffers: object = None,
    layout: str | None = None,
    namespace: str | None = None,
    task_name: str | None = None,
) -> Any:
    """Read a TileDB array into a dict of NumPy arrays. In a pipeline this gives a node; elsewhere, the result.

    `uri` is a path, or a `tiledb://` name that `[tool.dbnd.tiledb]` maps to one. `raw_ranges` has a list
    `[start, end, start, end, ...]` for each dimension: both ends are included, and an empty list takes all.
    `buffers` names the attributes and dimensions to read. The result is reused until the array is written to.
    """
    graph, project = current_graph(), Project.find()
    names = _configured_names(graph.settings if graph else Settings(project), project)
    if isinstance(uri, str):  # so that no other array's entry is part of the key
        uri, names = _located(uri, names, namespace, project), {}
        uri = os.path.relpath(uri) if os.path.isabs(uri) and project.contains(uri) else uri
    keywords = {"task_name": task_name} if task_name else {}
    return _task(uri, raw_ranges, buffers, layout_letter(layout), names, namespace, **keywords)


def layout_letter(layout: object) -> str:
    """R, C, G or U."""
    word = "R" if layout is None else str(layout).upper().replace("_", "-")
    if word not in _ORDERS and word not in _LAYOUT_NAMES:
        raise UsageError(f"{layout!r} is not a layout. Give R (row-major), C (column-major), G (global) or U.")
    return _LAYOUT_NAMES.get(word, word)


def _configured_names(settings: Settings, project: Project) -> dict[str, str]:
    names = {}
    for name, setting in settings.section(ARRAYS).items():
        path = setting.value
        if not isinstance(path, str):
            raise UsageError(f'{setting.origin}: tiledb.{name} must be a path, as in "team/grid" = "arrays/grid".')
        if not is_url(path):
            path = project.relative(os.path.normpath(os.path.join(setting.folder or "", os.path.expanduser(path))))
        names[name.removeprefix(_SCHEME).strip("/")] = path
    return names


def _located(uri: str, names: Mapping[str, str], namespace: str | None, project: Project) -> str:
    """Where the array lies. Never a tiledb:// URI, which the library would send to a vendor's service."""
    if uri.strip().lower().startswith(_SCHEME):
        name = uri.strip()[len(_SCHEME) :].strip("/")
        name = f"{namespace}/{name}" if namespace and "/" not in name else name
        owner, _, rest = name.partition("/")
        if name not in names and (owner not in names or ".." in rest.split("/")):
            raise UsageError(
                f"{_SCHEME}{name} is not mapped to a path. {suggestion(name, names) + ' ' if names else ''}"
                f'Under [tool.dbnd.tiledb] in pyproject.toml, add "{name}" = "path/to/array".'
            )
        uri = project.absolute(names[name] if name in names else os.path.join(names[owner], rest))
        if uri.strip().lower().startswith(_SCHEME):
            raise UsageError(f"{_SCHEME}{name} is mapped to another {_SCHEME} name. Map it to a path.")
    return os.path.expanduser(uri.removeprefix("file://"))


def _read(uri: Any, raw_ranges: Any, buffers: Any, layout: str, names: Any, namespace: Any) -> dict[str, Any]:
    if not isinstance(uri, str | os.PathLike):
        raise UsageError(f"an array's uri must be a path or a {_SCHEME} name, not a {type(uri).__name__}.")
    path = _located(os.fspath(uri), names, namespace, Project.find())
    tiledb = require("tiledb", "tiledb")
    hooks.uses_library("tiledb")
    # Fragments never change, and each write adds a commit: there is no need to hash the cells.
    marks = [os.path.join(path, name) for name in ("__commits", "__schema")]
    for watched in marks if all(map(os.path.isdir, marks)) else [path]:
        hooks.declare(watched)
    # The library keeps the first current folder that it sees, for good.
    absolute = path if is_url(path) else os.path.abspath(path)
    try:
        if tiledb.object_type(absolute) != "array":
            raise UsageError(f"there is no TileDB array at {path}. Check the path.")
        with tiledb.open(absolute) as array:
            return _cells(array, _listed(raw_ranges), _listed(buffers), layout)
    except tiledb.TileDBError as error:
        raise UsageError(f"cannot read the array {path}: {error}") from error


# The version stands for this module's code in keys: raise it when a read could give another result.
_task = Task.named("array_read", _read, task_class_version="2")


def _listed(value: object) -> object:
    """Text is what an input holds when it was set on the command line."""
    if not isinstance(value, str):
        return value
    return convert(value, Param("", list))


def _cells(array: Array, raw_ranges: object, buffers: Any, layout: str) -> dict[str, object]:
    schema = array.schema
    dimensions = {dimension.name: dimension for dimension in schema.domain}
    attributes = {attribute.name: attribute for attribute in schema}
    ranges = _slices(raw_ranges, list(dimensions))
    fields = {**dimensions, **attributes}
    if buffers is None or not len(buffers):
        buffers = fields if schema.sparse else attributes
    wanted = list(buffers)
    for name in wanted:
        if name not in fields:
            raise UsageError(f"the array has no attribute or dimension {name!r}. {suggestion(str(name), fields)}")
    if not schema.sparse and slice(None) in ranges and array.nonempty_domain() is None:
        import numpy as np

        return {name: np.empty((0,) * schema.ndim, fields[name].dtype) for name in wanted}
    query = array.query(
        attrs=[name for name in attributes if name in wanted],
        dims=[name for name in dimensions if name in wanted] or False,
        order=_ORDERS["R" if layout == "U" and not schema.sparse else layout],
    )
    indexer = query.multi_index
    found = indexer[ranges]
    for name in wanted:
        if name in attributes and attributes[name].isnullable:
            import numpy as np

            is_valid = private_apis.tiledb_validity(indexer, name) if found[name].size else np.ones(0)
            found[name] = np.ma.array(found[name], mask=is_valid.reshape(found[name].shape) == 0)
    # The library gives dense cells the shape of the ranges in any order, which is right only for row-major.
    if layout == "C":
        return {name: found[name].reshape(found[name].shape[::-1]) for name in wanted}
    return {name: found[name].ravel() if layout == "G" else found[name] for name in wanted}


def _slices(raw_ranges: Any, dimensions: list[str]) -> tuple[object, ...]:
    """For `multi_index`, whose slices include their end."""
    if raw_ranges is None or (_is_list(raw_ranges) and not len(raw_ranges)):
        raw_ranges = [[]] * len(dimensions)
    if not _is_list(raw_ranges) or len(raw_ranges) != len(dimensions) or not all(map(_is_list, raw_ranges)):
        raise UsageError(
            f"raw_ranges needs a list for each of the array's dimensions ({', '.join(dimensions)}). "
            "Write [start, end], or [] for the whole of one."
        )
    for name, ends in zip(dimensions, raw_ranges, strict=True):
        if len(ends) % 2:
            raise UsageError(f"the ranges of {name!r} have a start with no end. For one cell, give it twice.")
    return tuple(list(map(slice, ends[::2], ends[1::2])) or slice(None) for ends in raw_ranges)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0

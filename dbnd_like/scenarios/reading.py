"""From a node's file or table to its value: the same for `read()` and for the tasks that take the node."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.fingerprint.files import stamp
from dbnd_like.project.origins import find_object
from dbnd_like.scenarios import filtering, sql
from dbnd_like.scenarios.stored_fields import EntityFields
from targets import Target, formats, tables, unpickling
from targets.fs import streams

if TYPE_CHECKING:
    from pandas import DataFrame

TABLE_FORMATS = {*formats.table_formats(), sql.STORAGE_TYPE}
# These forget types, so that "007" would come back as 7. An exact copy lies beside the file while that is untouched.
LOSSY_FORMATS = {"csv", "tsv", "excel", "json", "jsonl", "yaml", "txt"}
_EXPOSED_TYPES = {
    "pandas": "pandas.DataFrame",
    "numpy": "numpy.ndarray",
    "arrow": "pyarrow.Table",
    "polars": "polars.DataFrame",
}
_SHARDING = ("shard_key", "shards", "replicated")
_ROW_GROUP = 1 << 17  # a filter skips whole groups, and the usual million rows are too coarse
KEPT_FILES = "files"  # beside a node's own file: the files that its task wrote
_ABSENT = object()


class Recipe(NamedTuple):
    """All but the files that decides what a node reads as."""

    is_table: bool
    exposed_type: Any = None
    has_exact_copy: bool = False
    table: sql.Table | None = None
    dates: Sequence[str] = ()  # columns that were written as dates


def format_of(storage_type: str) -> str:
    config = formats.named(storage_type)
    return config.format if config and config.format and storage_type != sql.STORAGE_TYPE else storage_type


def exact_path(path: str, checksum: str) -> str:
    """Named by the file's content, so that it cannot be taken for a copy of anything else."""
    return os.path.join(os.path.dirname(path), f".exact-{checksum}.pickle")


def check(storage_type: str, properties: Mapping[str, object], owner: str) -> None:
    exposed = properties.get("exposed_type")
    if isinstance(exposed, str) and exposed not in _EXPOSED_TYPES:
        raise UsageError(f"{owner} cannot be exposed as {exposed!r}. {suggestion(exposed, _EXPOSED_TYPES)}")
    for name in ("load_options", "save_options"):
        if not isinstance(properties.get(name, {}), Mapping):
            raise UsageError(f"{owner}: {name} must be a dict. Write, for example, {{'sep': ';'}}.")
    if storage_type != "sharded" and "shard_key" in properties:
        raise UsageError(f"{owner} has a shard_key, and is stored as {storage_type}. Give storage_type='sharded'.")


def load_options(properties: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: properties[name] for name in ("sheet_name", "encoding") if name in properties}
    if properties.get("has_header") is False:
        options["header"] = None
    return {**options, **properties.get("load_options", {})}


def save_options(format_name: str, properties: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: properties[name] for name in _SHARDING if name in properties}
    if format_name == "parquet":
        options["row_group_size"] = _ROW_GROUP
    return {**options, **properties.get("save_options", {})}


def column_kinds(frame: DataFrame) -> EntityFields:
    """What a CSV file does not tell of a table, and should still hold after somebody has edited a cell of it."""
    from pandas.api.types import infer_dtype

    kinds = {name: infer_dtype(column) for name, column in frame.items() if isinstance(name, str)}
    return {
        "text_columns": [name for name, kind in kinds.items() if kind == "string"],
        "date_columns": [name for name, kind in kinds.items() if kind == "datetime64"],
    }


def read(
    files: Target | None, recipe: Recipe, columns: Sequence[str] | None = None, filters: filtering.Filters | None = None
) -> Any:
    is_local = files is not None and files.is_local
    while True:  # a reader may open its file more than once, so a write in between means starting again
        before = [stamp(path) for path in files.paths] if files and is_local else []
        try:
            value, error = _selected(files, recipe, columns, filters), None
        except Exception as caught:
            error = caught
        if not files or not is_local or before == [stamp(path) for path in files.paths]:
            break
    if error:
        raise error
    if files and is_local and os.path.isdir(kept := os.path.join(os.path.dirname(files.paths[0]), KEPT_FILES)):
        value = _relocated(value, kept)
    return value if columns is not None else _exposed(value, recipe.exposed_type)


def _relocated(value: Any, kept: str) -> object:
    """Paths of a node's kept files, as they are now: the project may have been moved or copied."""
    if isinstance(value, Path):
        _, found, rest = value.as_posix().partition("/".join(["", *Path(kept).parts[-3:], ""]))
        return Path(kept, rest) if found else value
    if type(value) is dict:
        return {name: _relocated(one, kept) for name, one in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_relocated(one, kept) for one in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(_relocated(one, kept) for one in value)
    return value


def _selected(
    files: Target | None, recipe: Recipe, columns: Sequence[str] | None, filters: filtering.Filters | None
) -> object:
    if recipe.table is not None:
        return filtering.select(recipe.table.read(), columns, filters)
    assert files is not None
    value = _exact_copy(files.path) if recipe.has_exact_copy else _ABSENT
    if value is _ABSENT and recipe.is_table:
        import pandas as pd

        frame = files.load(pd.DataFrame, columns=columns, filters=filters or None)
        for name in recipe.dates:
            if name in frame and pd.api.types.is_string_dtype(frame[name].dtype):
                with suppress(ValueError):  # the edit made it a column of something else
                    frame[name] = pd.to_datetime(frame[name], format="ISO8601")
        return frame
    return filtering.select(files.load() if value is _ABSENT else value, columns, filters)


def _exact_copy(path: str) -> object:
    try:
        with open(exact_path(path, streams.digest(path)), "rb") as file:
            return unpickling.Unpickler(file).load()
    except Exception:  # the file was edited, or the copy is from libraries that are gone: the file itself is the data
        return _ABSENT


def _exposed(value: object, wanted: Any) -> object:
    if wanted is None or not (tables.is_table(value) or tables.is_table_type(wanted)):
        return value
    if isinstance(value, str | os.PathLike):  # the path of a table, as a pipeline's argument may be
        return value
    if isinstance(wanted, str):
        wanted = find_object(*_EXPOSED_TYPES[wanted].split("."))
    if tables.is_table_type(wanted):
        return tables.convert(value, wanted)
    from targets.tables.frames import to_dicts

    rows = to_dicts(filtering.as_frame(value))
    return rows if wanted is dict else [wanted(**row) for row in rows]

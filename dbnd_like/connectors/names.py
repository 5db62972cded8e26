"""Functions and other objects, found by their importable name."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from dbnd_like.config import bytecode, origins
from dbnd_like.config.project import Project
from dbnd_like.errors import UsageError, suggestion

_searched: set[str] = set()  # every folder that has been looked in
_added: set[str] = set()  # those of them that we put on sys.path


def resolve_name(dotted: str, folders: Sequence[str] = ()) -> Any:
    """The object called `pkg.mod.func` or `pkg.mod:func`, from `folders`, the project root or an installed package."""
    parts = dotted.replace(":", ".", 1).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise UsageError(f"{dotted!r} is not an importable name. Write it as module.function.")
    places = search_first(folders, parts[0])
    found = _import(parts[0], dotted)
    if found is None:
        raise UsageError(
            f"cannot find {dotted}: there is no module {parts[0]!r} in {' or '.join(places)}, nor is one installed. "
            f"{suggestion(parts[0], _modules_in(places)).replace('There are none.', 'Create it, or install it.')}"
        )
    modules = dotted.partition(":")[0].count(".") + 1 if ":" in dotted else 0
    for depth, part in enumerate(parts[1:], 1):
        owner, is_last = found, depth == len(parts) - 1
        # A package may have both a module and a function of one name: the last part means the function.
        may_be_module = hasattr(owner, "__path__") and (depth < modules or not (is_last and hasattr(owner, part)))
        found = _import(f"{owner.__name__}.{part}", dotted) if may_be_module else None
        if found is None:
            if not hasattr(owner, part):
                known = [name for name in dir(owner) if name[0] != "_"] + _modules_in(getattr(owner, "__path__", ()))
                raise UsageError(
                    f"cannot find {dotted}: {'.'.join(parts[:depth])} has no {part!r}. {suggestion(part, known)}"
                )
            found = getattr(owner, part)
    return found


def _import(module: str, wanted: str) -> Any:
    """None if there is no such module."""
    try:
        return import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module:
            return None
        raise UsageError(
            f"cannot load {wanted}: importing {module} raised {type(error).__name__}: {error}{_place_of(error)}."
        ) from error


def _place_of(error: BaseException) -> str:
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if origins.is_project_file(frame.filename)]
    return f" ({os.path.basename(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""


def search_first(folders: Sequence[str], wanted: str) -> list[str]:
    """Make `import wanted` look first in `folders` and the project, which are returned.

    Modules of other projects that would hide theirs are forgotten.
    """
    bytecode.import_fresh_code()
    root = Project.find().root
    places = [os.path.realpath(folder) for folder in (*folders, root, os.path.join(root, "src"))]
    places = [place for place in dict.fromkeys(places) if os.path.isdir(place)]
    others = _searched.difference(places)
    if sys.path[: len(places)] != places:
        _added.update(place for place in places if place not in sys.path)
        sys.path[:] = [*places, *(entry for entry in sys.path if entry not in places and entry not in others & _added)]
        _added.difference_update(others)
    _searched.update(places)
    if wanted not in sys.modules or others:
        invalidate_caches()  # the file may have been written a moment ago
    for name in [name for name in sys.modules if "." not in name] if others else [wanted]:
        homes = _homes(sys.modules.get(name))
        if not homes or (name != wanted and others.isdisjoint(homes)) or not origins.is_project_module(name):
            continue
        spec = PathFinder.find_spec(name, places)
        if spec is None:
            is_hiding = others.issuperset(homes) and not any(home in sys.path for home in homes)
        elif spec.origin:
            is_hiding = os.path.realpath(spec.origin) != os.path.realpath(sys.modules[name].__file__ or "")
        else:  # a folder with no __init__.py, which gives way to any real module on the path
            is_hiding = not others.isdisjoint(homes)
        if is_hiding and name != "__main__":
            for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
                del sys.modules[loaded]
    return places


def _homes(module: ModuleType | None) -> list[str]:
    """The folders that a top-level module was imported from."""
    spec = getattr(module, "__spec__", None)
    if module is None or spec is None:
        return []
    if spec.has_location:
        folder = os.path.dirname(spec.origin)
        return [os.path.dirname(folder) if spec.submodule_search_locations is not None else folder]
    if spec.submodule_search_locations is None:
        return []
    # The __path__ of a folder with no __init__.py follows sys.path, so its modules tell where it was.
    inner = (value for value in vars(module).values() if isinstance(value, ModuleType))
    return [
        os.path.dirname(os.path.dirname(file.removesuffix(f"{os.sep}__init__.py")))
        for value in inner
        if (file := getattr(value, "__file__", None))
    ]


def _modules_in(folders: Iterable[str]) -> list[str]:
    names = [entry.removesuffix(".py") for folder in folders if os.path.isdir(folder) for entry in os.listdir(folder)]
    return [name for name in names if name.isidentifier() and name[0] != "_"]

"""Loading the project's code by name: an object by its dotted name, a module by its name or file.

`origins.find_object` is the last step alone, for a name that needs no search, as in a stored value.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.project import bytecode, origins
from dbnd_like.project.root import Project

_searched: set[str] = set()  # every folder that has been looked in
_added: set[str] = set()  # those of them that we put on sys.path


class NoSuchModule(UsageError):
    pass


def resolve_name(dotted: str, folders: Sequence[str] = ()) -> Any:
    """The object called `pkg.mod.func` or `pkg.mod:func`, from `folders`, the project root or an installed package."""
    parts = dotted.replace(":", ".", 1).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise UsageError(f"{dotted!r} is not an importable name. Write it as module.function.")
    places = search_first(folders, parts[0])
    found: Any = _import(parts[0], dotted)
    if found is None:
        nearby = _modules_in(places)
        raise NoSuchModule(
            f"cannot find {dotted}: there is no module {parts[0]!r} in {' or '.join(places)}, nor is one installed. "
            + (suggestion(parts[0], nearby) if nearby else "Create it, or install it.")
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


def load_module(module: str, project: Project) -> ModuleType:
    """Import a file or a dotted name, with the search path that a script there would have.

    What the module raises is passed on, so that the user sees its traceback.
    """
    for folder in (os.path.join(project.root, "src"), project.root, os.getcwd()):
        add_to_path(folder)
    if problem := origins.namesake_problem():
        raise UsageError(problem)
    found = _load_file(module, project) if module.endswith(".py") else _import_if_there(module)
    if found is None:
        raise NoSuchModule(f"there is no module {module!r}. Check the name, or give its file as path.py:NAME.")
    return found


def add_to_path(folder: str) -> None:
    """Let imports look in a folder from now on, as they do in a script's."""
    bytecode.import_fresh_code()
    if folder not in sys.path and os.path.isdir(folder):
        sys.path.insert(0, folder)


def import_folder(module: str, file: str) -> str | None:
    """The folder from which `import module` finds this file, or None if that name does not lead to it."""
    path = os.path.splitext(file)[0].removesuffix(f"{os.sep}__init__")
    ending = os.sep + module.replace(".", os.sep)
    return (path.removesuffix(ending) or os.sep) if path.endswith(ending) else None


def _load_file(path: str, project: Project) -> ModuleType:
    if not os.path.isfile(path):
        raise UsageError(f"{path} does not exist. Check the path.")
    path = os.path.abspath(path)
    folder, name = origins.import_location(path)
    with open(path, "rb") as file:
        is_relative = re.search(rb"(?m)^\s*from \.", file.read())
    if is_relative and "." not in name and project.contains(path):  # a package without __init__.py
        return import_module(project.relative(path).removeprefix("src/").removesuffix(".py").replace("/", "."))
    sys.path.insert(0, folder)
    if "." in name and "." not in os.path.basename(path).removesuffix(".py"):
        return import_module(name)
    if getattr(sys.modules.get(name), "__file__", None) == path:
        return sys.modules[name]
    if name in sys.modules:  # a file called like a module that is already loaded, such as select.py
        name += "_"
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader  # any .py file has them
    bytecode.check(spec)
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_if_there(module: str) -> ModuleType | None:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name and f"{module}.".startswith(f"{error.name}."):
            return None
        raise  # it is there, and imports one that is not


def _import(module: str, wanted: str) -> ModuleType | None:
    try:
        return _import_if_there(module)
    except Exception as error:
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

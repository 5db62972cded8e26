"""Whose code a file or module is: the project's, a library's or ours."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from operator import attrgetter
from types import ModuleType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
OWN_PACKAGES = frozenset({"dbnd_like", "targets"})
OWN_FOLDERS = (_PACKAGE + os.sep, os.path.join(os.path.dirname(_PACKAGE), "targets", ""))
STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_EXTENSIONS = os.path.join(sys.base_exec_prefix, "DLLs", "")  # the standard library's, on Windows
_SITE, _DIST = (f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))
STARTED = time.time_ns()  # a file that is newer may not be what this process imported

# Modules that a task imports as it runs, and that were imported before then to be read: file -> its digest.
imported_early: dict[str, str] = {}

# In a worker, what the client's script or notebook defined: (module, qualified name) -> class or function.
shipped: dict[tuple[str, str], Any] = {}


def _installed_on_python_path() -> Iterator[tuple[str, str]]:
    """What `pip install --target` put in a folder on PYTHONPATH, as (folder, name). The project may lie beside it."""
    for folder in map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))):
        if folder.endswith("-packages") or not (os.path.isdir(folder) and os.access(folder, os.R_OK)):
            continue
        for entry in os.listdir(folder):
            if entry.endswith(".dist-info") and os.path.isfile(record := os.path.join(folder, entry, "RECORD")):
                with open(record, encoding="utf-8", errors="replace") as file:
                    paths = [line.partition(",")[0] for line in file if ".py," in line]
                yield from {(folder, "".join(path.partition("/")[:2])) for path in paths if not path.startswith(".")}


_TARGETED = list(_installed_on_python_path())
_TARGET_FOLDERS = {folder for folder, _ in _TARGETED}
_INSTALLED = tuple(
    map(os.path.normcase, (STANDARD_LIBRARY, _EXTENSIONS, *OWN_FOLDERS, *(os.path.join(*one) for one in _TARGETED)))
)


def holds_libraries(folder: str) -> bool:
    """Whether an entry of `sys.path` is one that libraries are installed in."""
    return folder.endswith(("site-packages", "dist-packages")) or folder in _TARGET_FOLDERS


def is_installed(path: str) -> bool:
    path = os.path.normcase(path)
    return _SITE in path or _DIST in path or path.startswith(_INSTALLED)


def standard(*names: str) -> tuple[str, ...]:
    """The paths of files of the standard library, and of folders, whose names end in a slash."""
    return tuple(STANDARD_LIBRARY + name.replace("/", os.sep) for name in names)


@cache
def is_project_file(filename: str) -> bool:
    """Notebook cells and `exec` strings count, since they have no library behind them."""
    return not (filename.startswith("<frozen") or is_installed(filename))


def is_project_module(name: str) -> bool:
    module = sys.modules.get(name)
    if name == "__main__" or module is None:
        return name.partition(".")[0] not in sys.stdlib_module_names
    namespace = getattr(module, "__dict__", {})
    location = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    if location:
        return is_project_file(os.path.join(location, "") if "__file__" not in namespace else location)
    top = name.partition(".")[0]
    return is_project_module(top) if top != name else top not in sys.stdlib_module_names


def project_modules() -> Iterator[ModuleType]:
    """Those that are imported, and have a source file."""
    for module in list(sys.modules.values()):
        namespace = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        file = namespace.get("__file__")
        if isinstance(file, str) and is_project_file(file) and file.endswith(".py"):
            yield module


def is_project_class(value: object) -> bool:
    return isinstance(value, type) and is_project_module(str(value.__module__))


def import_location(file: str) -> tuple[str, str]:
    """The folder that must be on `sys.path` for a file, and the name that it is then imported by."""
    folder, name = os.path.split(os.path.splitext(os.path.abspath(file))[0])
    names = [] if name == "__init__" else [name]
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder, name = os.path.split(folder)
        names.insert(0, name)
    return folder, ".".join(names)


@cache
def _script_name(file: str) -> str:
    return import_location(file)[1]


def module_name(name: str) -> str:
    """A module's name, the same whether its file is run as a script or imported."""
    if name == "__main__":
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and is_project_file(file):
            return _script_name(file)
    return name


def loaded_name(module: str) -> str:
    """The key in `sys.modules` for a name that `module_name` gave."""
    return "__main__" if module == module_name("__main__") else module


def find_object(module: str, qualname: str) -> Any:
    """The object that `module_name` and a qualified name stand for; the module itself if the name is empty."""
    if (module, qualname) in shipped:
        return shipped[module, qualname]
    home = sys.modules["__main__"] if loaded_name(module) == "__main__" else import_module(module)
    return attrgetter(qualname)(home) if qualname else home


def is_project_name(module: str) -> bool:
    """Like `is_project_module`, for one that may not have been imported."""
    package = module.partition(".")[0]
    if package in sys.modules:
        return is_project_module(package)
    from importlib.util import find_spec

    spec = find_spec(package)
    if spec is None or spec.origin in ("built-in", "frozen"):
        return False
    return is_project_file(spec.origin or os.path.join(next(iter(spec.submodule_search_locations or ())), ""))


def namesake_problem() -> str:
    """What to say if a module of the project has the name of our second package."""
    file = getattr(PathFinder.find_spec("targets"), "origin", None)
    if file and is_project_file(file) and not os.path.exists(os.path.join(os.path.dirname(file), "target_config.py")):
        return f"{file} has the name of the package `targets`, which dbnd_like needs. Rename it."
    return ""


def is_pathlib(cls: object) -> bool:
    """Whether it is one of pathlib's classes or built on one, without importing pathlib."""
    return "pathlib" in sys.modules and isinstance(cls, type) and issubclass(cls, sys.modules["pathlib"].PurePath)

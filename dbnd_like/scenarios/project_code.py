"""Finding the project's functions and classes again, from another process.

Only names are stored, so that a scenario always runs today's code.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module, invalidate_caches
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.project import names, origins
from dbnd_like.project.root import Project
from dbnd_like.scenarios import scripts
from dbnd_like.scenarios.stored_fields import FunctionReference, Homes

# What has no importable name, such as a lambda or a closure: by the entity that uses it, and by its config.
_by_entity: dict[str, object] = {}
_by_config: dict[tuple[str, str, str], object] = {}


def homes_of(modules: Iterable[str], project: Project) -> Homes:
    found = {}
    for name in modules:
        module = sys.modules.get("__main__" if name == origins.module_name("__main__") else name)
        file = getattr(module, "__file__", None)
        if file and origins.is_project_file(file) and os.path.isfile(file):
            is_script = module is sys.modules["__main__"] or "__is_script__" in vars(module)
            file = os.path.realpath(file)
            found[name] = project.relative(file if is_script and file.endswith(".py") else _folder_of(name, file))
    return found


def _folder_of(module: str, file: str) -> str:
    return names.import_folder(module, file) or os.path.dirname(file)


def import_all(homes: Mapping[str, str], project: Project) -> None:
    """A module that is gone is passed over: whatever needs it says so."""
    for name, home in homes.items():
        if name in sys.modules or name == origins.module_name("__main__"):
            continue
        path = project.absolute(home)
        was_run = path.endswith(".py") and not os.path.isdir(path)
        names.add_to_path(_folder_of(name, path) if was_run else path)
        invalidate_caches()
        _import(name, was_run)


def _import(name: str, was_run: bool = False) -> None:
    package, _, last = name.rpartition(".")
    if package and package not in sys.modules:
        _import(package)
    try:
        spec = find_spec(name)
    except ModuleNotFoundError:
        return
    if spec is None or name in sys.modules:
        return
    if not isinstance(spec.loader, SourceFileLoader):
        import_module(name)
        return
    module = sys.modules[name] = module_from_spec(spec)
    try:
        scripts.run(module, spec.loader.get_source(name) or "", was_run=was_run)
    except BaseException:
        del sys.modules[name]
        raise
    if package:
        setattr(sys.modules[package], last, module)


def calling_module() -> str:
    """The project module that is calling us."""
    frame = sys._getframe(1)
    while frame.f_back and not origins.is_project_file(frame.f_code.co_filename):
        frame = frame.f_back
    return origins.module_name(frame.f_globals.get("__name__", "__main__"))


def _name_of(function: object) -> tuple[str, str]:
    module = getattr(function, "__module__", None) or type(function).__module__
    return origins.module_name(module), getattr(function, "__qualname__", f"<{type(function).__name__}>")


def _lookup(module: str, qualname: str) -> object:
    try:
        return origins.find_object(module, qualname)
    except (ImportError, AttributeError):
        return None


def note_configured(function: object, config: str) -> None:
    _by_config[(config, *_name_of(function))] = function


def refer(function: object, entity_id: str, config: str, configured_in: str, project: Project) -> FunctionReference:
    """What `resolve` needs to find a function again, as plain data."""
    module, qualname = _name_of(function)
    is_named = "<" not in qualname and _lookup(module, qualname) is function
    if not is_named:
        _by_entity[f"{entity_id} {config}"] = function
    homes = homes_of([module] if is_named else [configured_in, module], project)
    return {"module": module, "qualname": qualname, "is_named": is_named, "config": config, "homes": homes}


def resolve(reference: FunctionReference, entity_id: str, project: Project) -> Callable[..., Any]:
    module, qualname, config = reference["module"], reference["qualname"], reference["config"]
    found = _by_entity.get(f"{entity_id} {config}")
    if found is None:
        import_all(reference["homes"], project)
        found = _lookup(module, qualname) if reference["is_named"] else None
    if found is None:
        found = _by_config.get((config, module, qualname))
    scripts.check(module, qualname if reference["is_named"] else None)
    if not callable(found):
        raise UsageError(
            f"cannot find {module}.{qualname}, the function of {config}. Define it under that name at the top level "
            "of its file, above the code that uses scenarios, or configure it again in this process."
        )
    return found

"""What libraries keep. It tells whose an object is, and which of the project's code a library may call by itself."""

from __future__ import annotations

import builtins
import functools
import gc
import sys
import types
from collections.abc import Iterator
from typing import Any

from dbnd_like.analysis import caches
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.project import origins

_MOST_SEARCHED = 300_000
# They lead to everything, or keep only what was asked for before.
_NOT_ENTERED = (types.ModuleType, types.FrameType, types.CodeType, types.BuiltinFunctionType, caches.WRAPPER)


def global_name(value: object) -> tuple[str, str]:
    """A library's module that has the value as a global, and its name there; empty if there is none."""
    package = str(type(value).__module__).partition(".")[0]
    if origins.is_project_module(type(value).__module__):
        return "", ""
    # What is of a standard type, as a list is, may be anybody's.
    namespace = _namespaces_by_id("" if package in sys.stdlib_module_names else package, len(sys.modules)).get(
        id(value)
    )
    names = [name for name, one in list(namespace.items()) if one is value] if namespace else []
    return (namespace["__name__"], names[0]) if namespace and names else ("", "")


@functools.lru_cache(maxsize=32)
def _namespaces_by_id(package: str, module_count: int) -> dict[int, dict[str, Any]]:
    """A module is listed once it has been imported, so the first to have a value has made it."""
    own = {id(vars(module)) for module in (*origins.project_modules(), sys.modules["__main__"], builtins)}
    found: dict[int, dict[str, Any]] = {}
    for namespace in reversed(_namespaces(package)):
        if id(namespace) not in own:
            found.update(dict.fromkeys(map(id, list(namespace.values())), namespace))
    return found


def _namespaces(package: str) -> list[dict[str, Any]]:
    """Those of all modules, if `package` is empty."""
    return [
        vars(module)
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType and (not package or name.partition(".")[0] == package)
    ]


class Held:
    """What one library kept at one moment."""

    def __init__(self, package: str) -> None:
        self._objects = {id(one): one for one in held_by(package)}
        self._functions = [one for one in self._objects.values() if type(one) is types.FunctionType and is_own(one)]

    def has(self, value: object) -> bool:
        return id(value) in self._objects

    def has_function_from(self, namespace: object, first_line: int, last_line: int) -> bool:
        lines = (func.__code__.co_firstlineno for func in self._functions if func.__globals__ is namespace)
        return any(first_line <= line <= last_line for line in lines)


def code_held_by(package: str) -> list[Any]:
    """The project's functions and classes, and the classes of its objects."""
    found = (one if isinstance(one, type | types.FunctionType) else type(one) for one in held_by(package))
    return [one for one in {id(one): one for one in found}.values() if is_own(one)]


def held_by(package: str, *starts: object) -> Iterator[object]:
    """All that a library's globals lead to, short of what is inside the project's things and other libraries' code."""
    pending: list[Any] = list(starts or _namespaces(package))
    seen = {id(sys.modules), id(vars(builtins))}
    for one in pending:
        cls = type(one)
        if cls in SCALARS or id(one) in seen:
            continue
        seen.add(id(one))
        yield one
        if len(pending) > _MOST_SEARCHED or issubclass(cls, _NOT_ENTERED):
            continue
        if cls is types.FunctionType:
            if not is_own(one):
                pending += (one.__closure__, one.__defaults__)
        elif issubclass(cls, type):
            if str(one.__module__).partition(".")[0] == package:
                pending += vars(one).values()
        elif not _is_own_module(cls.__module__):
            pending += gc.get_referents(one)


def is_own(code: Any) -> bool:
    """Whether the project wrote a function or a class."""
    if type(code) is types.FunctionType:
        filename = code.__code__.co_filename
        return origins.is_project_file(filename) and _is_own_module(code.__globals__.get("__name__"))
    return _is_own_module(code.__module__)


def _is_own_module(name: object) -> bool:
    """Compiled libraries make modules without a file, and name some that do not exist."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") if type(name) is str else None
    return origins.is_project_file(file) if file else name == "__main__"

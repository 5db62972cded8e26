"""The variables that functions may use, by the names in their bytecode alone: wiring cannot wait for a code print."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from dbnd_like.config.origins import is_project_file, is_project_module
from dbnd_like.fingerprint.values import SCALARS, Hasher, Unhashable, is_code
from dbnd_like.graph.definitions import Definition
from dbnd_like.graph.frozen import HOLES

_DATA_PACKAGES = ("builtins", "collections", "types", "argparse", "numpy", "pandas", "polars")


class Variable(NamedTuple):
    holder: Any  # a module's namespace, or a cell
    name: str

    @property
    def identity(self) -> tuple[int, str]:
        return id(self.holder), self.name

    def value(self) -> Any:
        if type(self.holder) is not CellType:
            return self.holder.get(self.name)
        try:
            return self.holder.cell_contents
        except ValueError:
            return None


class Reach:
    def __init__(self) -> None:
        self.functions: set[FunctionType] = set()
        self.variables: dict[tuple[int, str], tuple[Variable, set[FunctionType]]] = {}  # with those that name each

    def add(self, root: Any, *, into_tasks: bool) -> None:
        pending = [root]
        for func in pending:
            is_own = type(func) is FunctionType and is_project_file(func.__code__.co_filename)
            if not is_own or func in self.functions:
                continue
            self.functions.add(func)
            for variable in _variables(func):
                value = variable.value()
                if isinstance(value, Definition):
                    pending += [value.func] * into_tasks
                elif is_code(value) and not _is_own_class(value):
                    pending += [value, getattr(value, "__dict__", {}).get("__wrapped__")]
                else:
                    self.variables.setdefault(variable.identity, (variable, set()))[1].add(func)
                    if into_tasks:
                        pending += _methods(value if isinstance(value, type) else type(value))


def content_of(value: Any) -> Any:
    """What differs once a value has been changed. Objects keep caches, so only their public attributes count."""
    cls = type(value)
    if cls in SCALARS:
        return cls, repr(value) if cls is float else value
    if _is_own_class(value) or (_is_own_class(cls) and hasattr(value, "__dict__")):
        public = {
            name: member
            for name, member in vars(value).items()
            if name[0] != "_" and not isinstance(getattr(cls, name, None), functools.cached_property)
        }
        value = (value.__qualname__ if isinstance(value, type) else cls, public)
    elif cls.__module__.partition(".")[0] not in _DATA_PACKAGES or cls.__module__.startswith("numpy.random"):
        return id(value)
    try:
        return Hasher(HOLES).digest(value)
    except Unhashable:
        return None


def _variables(func: FunctionType) -> Iterator[Variable]:
    codes, names = [func.__code__], {}
    for code in codes:
        codes += [one for one in code.co_consts if type(one) is CodeType]
        names.update(dict.fromkeys(code.co_names))
    yield from map(Variable, func.__closure__ or (), func.__code__.co_freevars)
    namespaces = [func.__globals__]
    for namespace in namespaces:
        for name in names:
            # A name that no module has may be that of a module that the function imports.
            value = namespace.get(name, sys.modules.get(name) if namespace is func.__globals__ else None)
            if not isinstance(value, ModuleType):
                if name in namespace:
                    yield Variable(namespace, name)
            elif is_project_module(value.__name__) and all(vars(value) is not one for one in namespaces):
                namespaces.append(vars(value))


def _is_own_class(value: Any) -> bool:
    return isinstance(value, type) and is_project_module(str(value.__module__))


def _methods(cls: type) -> list[Any]:
    members = [member for base in cls.__mro__ if _is_own_class(base) for member in vars(base).values()]
    return [member.fget if isinstance(member, property) else getattr(member, "__func__", member) for member in members]

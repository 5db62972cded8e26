"""The variables that functions may use, by the names in their bytecode alone: wiring cannot wait for an analysis."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from dbnd_like.analysis import caches
from dbnd_like.analysis.facts import codes_within, globals_named, has_imports
from dbnd_like.analysis.names import cells_of
from dbnd_like.fingerprint.values import SCALARS, is_code
from dbnd_like.graph.definitions import Definition
from dbnd_like.project.origins import OWN_PACKAGES, is_project_class, is_project_file, is_project_module
from targets.annotations import CLASS_ATTRIBUTES
from targets.named_tuple import NamedTuple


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
        self.code: dict[tuple[int, str], Variable] = {}  # the variables that hold functions
        self.names_library = False  # or anything else through which one may be reached
        self.variables: dict[tuple[int, str], tuple[Variable, set[FunctionType]]] = {}  # with those that name each

    def add(self, root: Any, *, into_tasks: bool) -> None:
        pending = [root]
        for func in pending:
            is_own = type(func) is FunctionType and is_project_file(func.__code__.co_filename)
            if not is_own or func in self.functions:
                continue
            self.functions.add(func)
            codes = list(codes_within(func.__code__))
            self.names_library |= any(_names_library(func, code) for code in codes)
            for variable in _variables(func, codes):
                value = variable.value()
                if isinstance(value, Definition):
                    if into_tasks:
                        pending.append(value.func)
                elif is_code(value) and not is_project_class(value):
                    pending += [value, getattr(value, "__dict__", {}).get("__wrapped__")]
                    if caches.is_cache(value):
                        self.variables.setdefault(variable.identity, (variable, set()))[1].add(value.__wrapped__)
                    else:
                        self.code[variable.identity] = variable
                else:
                    self.variables.setdefault(variable.identity, (variable, set()))[1].add(func)
                    if into_tasks:
                        pending += _methods(value if isinstance(value, type) else type(value))


def _names_library(func: FunctionType, code: CodeType) -> bool:
    named = [func.__globals__.get(name) for name in globals_named(code)] + list(cells_of(func).values())
    others = [one for one in named if type(one) not in SCALARS and not isinstance(one, Definition)]
    is_ours = (str(getattr(one, "__module__", "")).partition(".")[0] in OWN_PACKAGES for one in others)
    return has_imports(code) or not all(is_ours)


def _variables(func: FunctionType, codes: list[CodeType]) -> Iterator[Variable]:
    names = dict.fromkeys([name for code in codes for name in code.co_names])
    yield from map(Variable, func.__closure__ or (), func.__code__.co_freevars)
    namespaces, own = [func.__globals__], {name for code in codes for name in globals_named(code)}
    for namespace in namespaces:
        for name in names:
            is_attribute = namespace is func.__globals__ and name not in own
            # What is no global of the function's may be a module that it imports.
            value = sys.modules.get(name) if is_attribute else namespace.get(name)
            if not isinstance(value, ModuleType):
                if name in namespace and not is_attribute:
                    yield Variable(namespace, name)
            elif is_project_module(value.__name__) and all(vars(value) is not one for one in namespaces):
                namespaces.append(vars(value))


def _methods(cls: type) -> list[Any]:
    bases = filter(is_project_class, cls.__mro__)
    members = [member for base in bases for name, member in vars(base).items() if name not in CLASS_ATTRIBUTES]
    return [member.fget if isinstance(member, property) else getattr(member, "__func__", member) for member in members]

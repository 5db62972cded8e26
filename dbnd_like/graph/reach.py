"""The variables that functions may use, by the names in their bytecode alone: wiring cannot wait for a code print."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from opcode import opmap
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from dbnd_like.analysis import caches
from dbnd_like.analysis.facts import codes_within
from dbnd_like.analysis.uses import cells_of
from dbnd_like.fingerprint.values import SCALARS, Hasher, is_code, is_inert
from dbnd_like.graph.definitions import Definition
from dbnd_like.graph.frozen import HOLES
from dbnd_like.project.origins import OWN_PACKAGES, is_project_class, is_project_file, is_project_module
from dbnd_like.surroundings import generators

_SHIFTS = {opmap["LOAD_GLOBAL"]: 1, opmap["STORE_GLOBAL"]: 0, opmap["LOAD_NAME"]: 0}
_IMPORT = opmap["IMPORT_NAME"]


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
                    pending += [value.func] * into_tasks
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


def content_of(value: Any) -> Any:
    """What differs once a value has been changed."""
    try:
        return _content(value)
    except Exception:  # it is the user's object, and may answer anything with an error
        return id(value)


def binding_of(value: Any) -> object:
    """What differs once a variable has been bound to something else."""
    return content_of(value) if type(value) in SCALARS else id(value)


def entries_of(value: Any) -> dict[object, object]:
    """The contents of each entry that a cache has filled so far."""
    entries: Iterable[tuple[Any, Any]] = [(None, value)]
    if caches.is_cache(value):
        entries = [(id(key), one) for key, one in caches.contents(value)]
    elif isinstance(value, dict | list):
        entries = list(value.items() if isinstance(value, dict) else enumerate(value))
    elif is_project_class(value) or (is_project_class(type(value)) and type(value).__dictoffset__):
        members = [(name, one) for name, one in vars(value).items() if name[:2] != "__" and not hasattr(one, "__get__")]
        return {
            (name, key): content
            for name, one in members
            for key, content in entries_of(one if one is not value and isinstance(one, dict) else [one]).items()
        }
    return {key: content_of(one) for key, one in entries if one is not None}


def _content(value: Any) -> Any:
    """Objects keep caches, so only their public attributes count."""
    cls = type(value)
    if cls in SCALARS:
        return cls, repr(value) if cls is float else value
    if is_inert(value) or cls is ContextVar or cls.__module__.startswith("rich."):
        return id(value)
    if any(one is value for one in generators.held_by(value)):
        return Hasher(HOLES).digest(value)
    if isinstance(value, threading.local):
        value = dict(vars(value))
    elif cls.__module__ == "configparser" and hasattr(cls, "sections"):
        value = {section: value.items(section, raw=True) for section in value}
    elif isinstance(value, Mapping):
        value = dict(value)
    elif isinstance(value, type) or not (isinstance(value, Collection) or hasattr(value, "__array__")):
        slots = [name for base in cls.__mro__ for name in vars(base).get("__slots__", ()) if hasattr(value, name)]
        attributes = {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots}}
        public = {
            name: member
            for name, member in attributes.items()
            if name[0] != "_" and not isinstance(getattr(cls, name, None), functools.cached_property)
        }
        value = public or repr(value)
    return Hasher(HOLES).digest(value)


def _names_library(func: FunctionType, code: CodeType) -> bool:
    named = [func.__globals__.get(name) for name in _globals_of(code)] + list(cells_of(func).values())
    others = [one for one in named if type(one) not in SCALARS and not isinstance(one, Definition)]
    is_ours = (str(getattr(one, "__module__", "")).partition(".")[0] in OWN_PACKAGES for one in others)
    return _IMPORT in code.co_code[::2] or not all(is_ours)


def _variables(func: FunctionType, codes: list[CodeType]) -> Iterator[Variable]:
    names = dict.fromkeys([name for code in codes for name in code.co_names])
    yield from map(Variable, func.__closure__ or (), func.__code__.co_freevars)
    namespaces, own = [func.__globals__], {name for code in codes for name in _globals_of(code)}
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


def _globals_of(code: CodeType) -> Iterable[str]:
    """`dis` would take twenty times as long."""
    if len(code.co_names) >= 128:  # their numbers then take two instructions
        return code.co_names
    steps = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    return [code.co_names[number >> _SHIFTS[operation]] for operation, number in steps if operation in _SHIFTS]


def _methods(cls: type) -> list[Any]:
    members = [member for base in cls.__mro__ if is_project_class(base) for member in vars(base).values()]
    return [member.fget if isinstance(member, property) else getattr(member, "__func__", member) for member in members]

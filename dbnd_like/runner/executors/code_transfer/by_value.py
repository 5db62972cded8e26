"""Reductions that pickle a function or a class by value, and what makes them again in a worker.

cloudpickle's own are private, and its copies differ from the originals: closures that shared a variable no longer do,
a class loses its slots, an enum its aliases and its members' attributes, and `__init_subclass__` runs a second time.
"""

from __future__ import annotations

import abc
import dis
import enum
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from dbnd_like.analysis.facts import codes_within
from dbnd_like.fingerprint.values import as_written
from targets.annotations import CLASS_ATTRIBUTES, annotations_of

_OF_A_FUNCTION = (
    "__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__type_params__",
    "__dict__",
)  # fmt: skip
_BEFORE_THE_BODY = ("__module__", "__slots__", "__orig_bases__")
_HOOKS = ("__init_subclass__", "__new__", "__new_member__", "__init__")  # an enum calls the last three for its members


def function(func: types.FunctionType, namespace: Any, bind: Callable[..., None] | None) -> tuple[Any, ...]:
    """`namespace` arrives as its globals. Those that it uses are put there by `bind`, if there is one."""
    codes = list(codes_within(as_written(func.__code__)))
    steps = (step for code in codes for step in dis.get_instructions(code))
    names = {step.argval for step in steps if "GLOBAL" in step.opname or step.opname == "LOAD_NAME"}
    used = {name: func.__globals__[name] for name in sorted(names) if name in func.__globals__} if bind else {}
    attributes = {name: getattr(func, name) for name in _OF_A_FUNCTION if hasattr(func, name)}
    attributes["__annotations__"] = annotations_of(func)
    held = [*used.values(), *(one for each in func.__closure__ or () for one in _contents(each))]
    submodules = list(_submodules(held, {name for code in codes for name in code.co_names}))
    state = attributes, bind, used, submodules
    return _new_function, (func.__code__, namespace, func.__closure__), state, None, None, _fill_function


def cell(variable: types.CellType) -> tuple[Any, ...]:
    return _new_cell, (), _contents(variable), None, None, _fill_cell


def _contents(variable: types.CellType) -> list[Any]:
    with suppress(ValueError):
        return [variable.cell_contents]
    return []


def _submodules(values: list[Any], names: set[str]) -> Iterator[types.ModuleType]:
    """`import xml.dom` binds only `xml`, so the worker would not have imported what `xml.dom` names."""
    for package in values:
        if isinstance(package, types.ModuleType):
            found = (sys.modules.get(f"{package.__name__}.{name}") for name in sorted(names))
            inside = [one for one in found if one is not None and one.__name__.startswith(f"{package.__name__}.")]
            yield from inside
            yield from _submodules(inside, names)


def class_(cls: type) -> tuple[Any, ...]:
    head = {"__qualname__": cls.__qualname__} | {
        name: one for name, one in vars(cls).items() if name in _BEFORE_THE_BODY
    }
    body = {
        name: one
        for name, one in vars(cls).items()
        if name not in ("_abc_impl", *CLASS_ATTRIBUTES) and not (isinstance(one, _SLOTS) and one.__objclass__ is cls)
    }
    if hints := annotations_of(cls):
        body["__annotations__"] = hints
    members: Mapping[str, Any] = cls.__members__ if issubclass(cls, enum.Enum) else {}
    if issubclass(cls, enum.Enum):
        if any(isinstance(one, int | str | bytes | float) and one != cls[name].value for name, one in members.items()):
            raise TypeError(f"the members of {cls.__name__} differ from their values")
        head |= {name: member._value_ for name, member in members.items()}
        tables = [name for name, one in body.items() if name[0] == name[-1] == "_" and isinstance(one, list | dict)]
        body = {name: one for name, one in body.items() if name not in members and name not in tables}
    virtual = [one() for one in abc._get_dump(cls)[0]] if isinstance(cls, abc.ABCMeta) else []  # type: ignore[attr-defined]
    is_typed_dict = issubclass(cls, dict) and "__total__" in body  # its metaclass adds the bases itself
    arguments = id(cls), type(cls), cls.__name__, () if is_typed_dict else cls.__bases__, head
    state = body, {name: vars(member) for name, member in members.items()}, list(filter(None, virtual))
    return _new_class, arguments, state, None, None, _fill_class


_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)


def suits_cloudpickle(cls: type) -> bool:
    """Whether cloudpickle's copy of a class would behave as the class does, and give results that it can load."""
    if issubclass(cls, enum.Enum):
        has_attributes = any(name[0] != "_" or name[-1] != "_" for member in cls for name in vars(member))
        return len(cls) == len(cls.__members__) and not has_attributes
    return not vars(cls).get("__slots__") or "__getstate__" in vars(cls)


# What follows runs in a worker, which serves a single run.

classes: dict[int, type] = {}  # by their id in the client; each is made once, however many tasks use it
_unfilled: set[int] = set()


def _new_function(code: types.CodeType, namespace: dict[str, Any], closure: Any) -> types.FunctionType:
    namespace.setdefault("__builtins__", __builtins__)
    return types.FunctionType(code, namespace, closure=closure)


def _fill_function(func: types.FunctionType, state: tuple[Any, ...]) -> None:
    attributes, bind, used, _ = state
    for name, value in attributes.items():
        setattr(func, name, value)
    if bind:
        bind(func.__globals__, used)


def _new_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(variable: types.CellType, contents: list[Any]) -> None:
    for value in contents:
        variable.cell_contents = value


def _new_class(identity: int, metaclass: type, name: str, bases: tuple[type, ...], head: dict[str, Any]) -> type:
    """The hooks of copied bases and metaclasses have run in the client, and what they did is copied too."""
    if identity not in classes:
        maker = _maker(metaclass)
        with ExitStack() as stack:
            for base in {one for parent in bases for one in parent.__mro__ if one in classes.values()}:
                for hook in vars(base).keys() & (_HOOKS if issubclass(metaclass, enum.EnumType) else _HOOKS[:1]):
                    stack.callback(type.__setattr__, base, hook, vars(base)[hook])
                    type.__delattr__(base, hook)
            namespace = maker.__prepare__(name, bases)
            namespace.update(head)
            cls = maker.__new__(metaclass, name, bases, namespace)
            maker.__init__(cls, name, bases, namespace)
        classes[identity] = cls
        _unfilled.add(id(cls))
    return classes[identity]


def _fill_class(cls: Any, state: tuple[Any, ...]) -> None:
    if id(cls) in _unfilled:
        _unfilled.remove(id(cls))
        body, members, virtual = state
        for name, value in body.items():
            _maker(type(cls)).__setattr__(cls, name, value)
        for name, attributes in members.items():
            vars(cls[name]).update(attributes)
        for other in virtual:
            cls.register(other)


def _maker(metaclass: type) -> Any:
    return next(one for one in metaclass.__mro__ if one not in classes.values() and issubclass(one, type))

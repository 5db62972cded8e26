"""A task runs after its pipeline's body has ended, so a variable that the body goes on changing would reach it wrong.

A closure variable, as in `[apply(lambda x: x * k) for k in ks]`, gets the value that it had at the call. Any other
change is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

from dbnd_like.config.origins import is_project_file
from dbnd_like.fingerprint.uses import cells_of
from dbnd_like.fingerprint.values import is_code
from dbnd_like.graph.definitions import copy_of
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call

_LARGEST_COMPARED = 100
_State = dict[str, tuple[Any, list[Any]]]  # variable -> its value, and the members that this had


class Captures:
    def __init__(self) -> None:
        self._globals: dict[Any, list[str] | None] = {}  # None for a function that captures nothing
        self._seen: list[tuple[Call, FunctionType, _State]] = []

    def note(self, call: Call) -> None:
        self._note(call, call.definition.func)
        for argument in call.arguments.values():
            for func in argument.code if type(argument) is Frozen else ():
                self._note(call, func)

    def settle(self) -> Iterator[str]:
        """Bind what can be bound, and name what cannot."""
        for call, func, before in self._seen:
            now, rebound = self._state(func), {}
            for name, (value, members) in before.items():
                is_same = name in now and now[name][0] is value
                if not _are_same(members, _members(value)) or not (is_same or name in func.__code__.co_freevars):
                    yield f"{name} changes after {call.name} is called, and before it runs. Pass it as an argument."
                elif not is_same:
                    rebound[name] = value
            if rebound:
                _replace(call, func, _bound(func, rebound))

    def _note(self, call: Call, func: Any) -> None:
        if type(func) is not FunctionType:
            return
        if func not in self._globals:
            namespace = func.__globals__
            names = [name for name in func.__code__.co_names if name in namespace and not is_code(namespace[name])]
            captures = (names or func.__closure__) and is_project_file(func.__code__.co_filename)
            self._globals[func] = names if captures else None
        if self._globals[func] is not None:
            self._seen.append((call, func, self._state(func)))

    def _state(self, func: FunctionType) -> _State:
        values = {name: func.__globals__.get(name) for name in self._globals[func] or ()} | cells_of(func)
        return {name: (value, _members(value)) for name, value in values.items()}


def _members(value: Any) -> list[Any]:
    if type(value) in (dict, list) and len(value) <= _LARGEST_COMPARED:
        return [*value, *value.values()] if type(value) is dict else list(value)
    return (
        list(vars(value).values())
        if hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__")
        else []
    )


def _are_same(before: list[Any], now: list[Any]) -> bool:
    return len(before) == len(now) and all(one is other for one, other in zip(before, now, strict=True))


def _bound(func: FunctionType, values: dict[str, Any]) -> Any:
    cells = zip(func.__code__.co_freevars, func.__closure__ or (), strict=True)
    closure = tuple(CellType(values[name]) if name in values else cell for name, cell in cells)
    return copy_of(func, closure=closure)


def _replace(call: Call, func: FunctionType, bound: FunctionType) -> None:
    if call.definition.func is func:
        original = call.definition
        call.definition = object.__new__(type(original))
        vars(call.definition).update(vars(original), func=bound, __wrapped__=bound)
    for name, argument in call.arguments.items():
        if type(argument) is Frozen:
            call.arguments[name] = argument.replacing({id(func): bound})

"""A task runs after its pipeline's body has ended, so a variable that the body goes on changing would reach it wrong.

A closure variable, as in `[apply(lambda x: x * k) for k in ks]`, gets the value that it had at the call. Any other
change is refused.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from types import CellType, FunctionType
from typing import Any

from dbnd_like.analysis.caches import is_cache
from dbnd_like.analysis.names import cells_of
from dbnd_like.fingerprint.files import stamp
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.contents import binding_of, content_of, entries_of
from dbnd_like.graph.definitions import copy_of
from dbnd_like.graph.frozen import Frozen, holes_of
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.reach import Reach, Variable
from dbnd_like.params.source import Source
from dbnd_like.project.origins import is_project_class, is_project_file
from dbnd_like.surroundings.generators import state_of
from dbnd_like.surroundings.settings import note_context_variables
from targets import system

# Once reading a variable has taken this long, it is read only at the 1st, 2nd, 4th, 8th... call that reaches it.
_SECONDS_A_VARIABLE = 0.02


class _Watched:
    def __init__(self, variable: Variable, read: Callable[[Any], Any]) -> None:
        self._read = read
        self.variable = variable
        self._readings: list[tuple[Call, Any, Any]] = []  # with the value, and its content
        self._calls = 0
        self._seconds = 0.0

    def read(self, call: Call) -> None:
        self._calls += 1
        if self._seconds < _SECONDS_A_VARIABLE or self._calls.bit_count() == 1:
            start, value = time.perf_counter(), self.variable.value()
            self._readings.append((call, value, self._read(value)))
            self._seconds += time.perf_counter() - start

    def wronged(self) -> Call | None:
        """A call whose task would not find the variable as it was."""
        values = {id(value): value for _, value, _ in self._readings}
        contents = {number: self._read(value) for number, value in values.items()}
        last = self.variable.value()
        now = contents[id(last)] if id(last) in contents else self._read(last)
        for call, value, content in self._readings:
            is_bound = any(
                self.variable.holder is cell for func in _functions_of(call) for cell in func.__closure__ or ()
            )
            found = contents[id(value)] if is_bound else now
            if not (content.items() <= found.items() if self._read is entries_of else content == found):
                return call
        return None


class Captures:
    def __init__(self) -> None:
        self.may_change_surroundings = False
        self._generators: list[tuple[Call, str, Any, bytes]] = []  # an argument's, and its state at the call
        self.pipelines = Reach()
        self._files: list[tuple[Call, str, str]] = []  # an input, and its stamp at the call
        self._watched: dict[Any, _Watched] = {}
        self._by_functions: dict[tuple[FunctionType, ...], list[_Watched]] = {}
        self._closures: list[tuple[Call, FunctionType, dict[str, Any]]] = []

    def enter(self, pipeline: object, arguments: Iterable[object]) -> None:
        if pipeline not in self.pipelines.functions:
            self.pipelines.add(pipeline, into_tasks=False)
            self._by_functions.clear()
            values = [variable.value() for variable, _ in self.pipelines.variables.values()]
            note_context_variables({one.name: one for one in values if type(one) is ContextVar})
        is_given_code = any(callable(one) or is_project_class(type(one)) for one in arguments)
        if not self.may_change_surroundings and (self.pipelines.names_library or is_given_code):
            self.may_change_surroundings = True
            self._by_functions.clear()

    def note(self, call: Call) -> None:
        functions = _functions_of(call)
        if functions not in self._by_functions:
            self._by_functions[functions] = self._exposed(functions)
        for watched in self._by_functions[functions]:
            watched.read(call)
        for name, argument in call.arguments.items():
            if type(argument) is Frozen:
                self._generators += [(call, name, one, state_of(one)) for one in argument.generators]
            if type(argument) in SCALARS:
                continue
            for hole in holes_of(argument):
                if isinstance(hole, Source) and hole.target.is_local:
                    self._files += [(call, path, stamp(path)) for path in hole.target.paths if os.path.isfile(path)]
        for func in functions:
            if func.__closure__:
                self._closures.append((call, func, cells_of(func)))

    def settle(self) -> Iterator[str]:
        """Name what cannot be bound, and bind the rest."""
        for watched in self._watched.values():
            if call := watched.wronged():
                name = watched.variable.name
                advice = "Pass it as an argument, or make the change before the call."
                yield f"{name} changes after {call.name} is called, and before it runs. {advice}"
        changed = {path: call for call, path, before in reversed(self._files) if stamp(path) != before}
        for path, call in changed.items():
            yield f"{system.relative(path)} changes after {call.name} is called with it. Write a file for each call."
        if drawn := [(call, name) for call, name, generator, state in self._generators if state_of(generator) != state]:
            call, name = drawn[0]
            yield f"the pipeline draws from {call.name}.{name} after that call, and before it runs. Draw first."
        for call, func, before in self._closures:
            now = cells_of(func)
            if rebound := {name: value for name, value in before.items() if now.get(name, now) is not value}:
                _replace(call, func, _bound(func, rebound))

    def _exposed(self, functions: tuple[FunctionType, ...]) -> list[_Watched]:
        """The variables that these functions reach, and that a pipeline's body may change."""
        pipelines = self.pipelines
        if not (pipelines.variables or self.may_change_surroundings) and not any(
            func.__closure__ for func in functions
        ):
            return []
        reach = Reach()
        for func in functions:
            reach.add(func, into_tasks=True)
        # What the pipeline reaches only through helpers that the task calls too is a cache of theirs.
        changeable = [one for one, users in pipelines.variables.values() if not users <= reach.functions]
        values = {id(value) for one in changeable if type(value := one.value()) not in SCALARS}
        places = {one.identity for one in changeable}
        found = []
        for place, (one, users) in reach.variables.items():
            is_closure = type(one.holder) is CellType and users.isdisjoint(pipelines.functions)
            is_changeable = place in places or id(one.value()) in values or is_closure
            if is_changeable and not is_cache(one.value()):
                found.append(self._watched.setdefault(place, _Watched(one, content_of)))
            elif is_changeable or place in pipelines.variables:  # a cache may grow
                found.append(self._watched.setdefault(place, _Watched(one, entries_of)))
            elif self.may_change_surroundings:  # as by setattr
                found.append(self._watched.setdefault(place, _Watched(one, binding_of)))
        patchable = [one for one in reach.code.values() if self.may_change_surroundings and type(one.holder) is dict]
        return found + [self._watched.setdefault(one.identity, _Watched(one, binding_of)) for one in patchable]


def _functions_of(call: Call) -> tuple[FunctionType, ...]:
    found = [call.definition.func]
    for argument in call.arguments.values():
        if type(argument) is Frozen:
            found += argument.code
    return tuple([func for func in found if type(func) is FunctionType and is_project_file(func.__code__.co_filename)])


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

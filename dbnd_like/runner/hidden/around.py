"""The task's side: it runs in the surroundings that it was given, and reports what it made of them."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from dbnd_like.analysis.pieces import CodeFingerprint
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import Watch
from dbnd_like.surroundings import generators, settings
from dbnd_like.surroundings.settings import ENVIRONMENT, FOLDER, Values
from targets.named_tuple import NamedTuple

OPEN_FIGURE = "the current figure"  # a label: pyplot draws on whichever figure was left open


class Stream(NamedTuple):
    """A generator that the task can reach."""

    name: str  # a package; else as in CodeFingerprint.generators, unless it is an argument's
    argument: tuple[str, int | None] | None  # its name, and which of its generators; None for all others
    state: bytes | None  # None if nobody has seeded it
    may_seed: bool


class Given(NamedTuple):
    settings: Values = {}
    groups: Sequence[str] = ()  # of the settings that it can reach
    streams: Sequence[Stream] = ()
    modules: Sequence[str] = ()  # that set its libraries up when they are imported
    needs_a_process: bool = False  # threads would disturb each other's surroundings
    has_own_clients: bool = False  # what it does to connections concerns no other task
    may_overlap: bool = True  # it is not expected to change its surroundings, or to move a seeded generator
    calling_back: Sequence[str] = ()  # as in Needs


class Left(NamedTuple):
    settings: Values = {}
    generators: Mapping[str, bytes] = {}  # the seeded ones that it moved
    drawn: Sequence[str] = ()  # those that it drew from as it found them, seeded or not
    shared: Mapping[str, bool] = {}  # as Comparison.changes gives


class Around:
    """Entered around the task's own code, each time that this runs: others use the process in between."""

    def __init__(
        self, given: Given, watch: Watch, arguments: Mapping[str, Any], code: Sequence[CodeFingerprint]
    ) -> None:
        for one in code:
            settings.note_context_variables(one.context_variables)
        self._watch = watch
        self._groups = [FOLDER, *given.groups]
        self._values = dict(given.settings)
        self._changed: dict[settings.Setting, Any] = {}
        self._streams = {stream.name: stream for stream in given.streams}
        self._states = {stream.name: stream.state for stream in given.streams if stream.state}
        self._held: dict[str, Any] = {}
        for stream in given.streams:
            if stream.argument and stream.argument[1] is None:
                bundle = generators.Bundle(arguments[stream.argument[0]], self._held.values())
                self._held[stream.name] = bundle
                self._states.setdefault(stream.name, generators.state_of(bundle))
            elif stream.name not in generators.GLOBAL:
                self._held[stream.name] = _held(stream, arguments, code)
        self._found: dict[str, bytes] = {}
        self._seeded: set[str] = set()
        self._moved: set[str] = set()
        self._drawn: set[str] = set()
        watch.on_seed, watch.generator_states = self._before_seeding, self._read_generators

    def __enter__(self) -> None:
        self._outer = settings.read(self._groups)
        self._outer_variables = {name: os.environ.get(name) for group, name in self._values if group == ENVIRONMENT}
        is_changed = settings.impose(self._values, self._outer)
        self._before = settings.read(self._groups) if is_changed else self._outer
        for name, state in self._states.items():
            generators.set_state(self._generator(name), state)
        self._found = self._read_generators()

    def __exit__(self, *error: object) -> None:
        after = settings.read(self._groups)
        changed = settings.differences(self._before, after)
        changed.update({(ENVIRONMENT, name): os.environ.get(name) for name in self._watch.variables_set})
        self._changed.update(changed)
        self._values.update(changed)
        settings.install(
            settings.differences(after, {group: self._outer.get(group) or settings.defaults(group) for group in after})
        )
        variables = {**self._watch.variables_set, **self._outer_variables}
        settings.install({(ENVIRONMENT, name): value for name, value in variables.items()})
        for name, state in self._read_generators().items():
            if state != self._found.get(name) or name in self._seeded:
                self._note_move(name, state)

    def left(self, shared: Mapping[str, bool]) -> Left:
        moved = {name: state for name, state in self._states.items() if name in self._moved}
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot and (kinds.SETTINGS, "matplotlib") in self._watch.seen and pyplot.get_fignums():
            shared = {**shared, OPEN_FIGURE: True}
        return Left(self._changed, moved, sorted(self._drawn), shared)

    def _note_move(self, name: str, state: bytes) -> None:
        self._watch.drew()
        self._moved.add(name)
        if name not in self._states and self._streams[name].may_seed:
            self._seeded.add(name)  # a seed under a name that was imported earlier goes unseen
        if name not in self._seeded:
            self._drawn.add(name)
        if name in self._seeded or name in self._states:
            self._states[name] = state

    def _before_seeding(self, package: str) -> None:
        if package in self._streams and package not in self._seeded:
            self._seeded.add(package)
            if package in self._found and self._found[package] != generators.state_of(self._generator(package)):
                self._drawn.add(package)

    def _generator(self, name: str) -> Any:
        return self._held[name] if name in self._held else generators.of_package(name)

    def _read_generators(self) -> dict[str, bytes]:
        names = [*self._held, *(package for package in generators.loaded() if package in self._streams)]
        return {name: generators.state_of(self._generator(name)) for name in names}


def _held(stream: Stream, arguments: Mapping[str, Any], code: Sequence[CodeFingerprint]) -> Any:
    if stream.argument:
        return generators.held_by(arguments[stream.argument[0]])[stream.argument[1] or 0]
    return next(one.generators[stream.name] for one in code if stream.name in one.generators)

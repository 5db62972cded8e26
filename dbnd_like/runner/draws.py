"""Seeded random generators that tasks share.

Such a generator is one stream, which each task takes up where the last left it, as in a plain script. So the jobs that
may draw from one take turns. A record says where its job found the generator and where it left it: it stands in only at
the same place in the stream, and then moves the generator on as the job did.

A global generator that nobody seeded is no such stream: what a task draws from it is drawn once.
"""

from __future__ import annotations

import binascii
import pickle
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from dbnd_like.fingerprint import generators
from dbnd_like.fingerprint.pieces import CodePrint
from dbnd_like.fingerprint.values import Hasher
from dbnd_like.store.records import Record

# What earlier runs of this process leave to later ones, for as long as nothing else touches the global generators.
_left: dict[str, tuple[str, bool]] = {}  # package -> its place, and whether it had been seeded outside the tasks
_taken: dict[tuple[str, str], str] = {}  # a job's key and name -> the variant of the record that it had


class Stream(NamedTuple):
    name: str
    generator: Any
    is_seeded_here: bool = False  # so the job does not depend on where it finds the generator

    def place(self) -> str:
        return Hasher().digest(generators.state_of(self.generator))


class Draws:
    """`prints` are those of all the tasks of the run, none of which has started."""

    def __init__(self, prints: Sequence[CodePrint], *, is_dry: bool) -> None:
        self._is_dry = is_dry
        self._outside: dict[str, bool] = {}  # package -> whether it was seeded outside the tasks
        self._first: dict[int, tuple[Any, Any]] = {}
        # Packages that one task seeds and another draws from -> whether that seed has been set by now.
        self._handed_on = {
            package: False
            for package in generators.MODULES
            if any(f"seeds {package}" in one.marks for one in prints)
            and any(f"draws from {package}" in one.marks and f"seeds {package}" not in one.marks for one in prints)
        }
        for one in prints:
            self.streams([one])

    def streams(self, prints: Sequence[CodePrint]) -> list[Stream]:
        """Those that code may draw from."""
        found: dict[int | str, Stream] = {}
        for code in prints:
            for name, generator in code.generators.items():
                found[id(generator)] = Stream(name, generator)
            for package in generators.MODULES if code.marks else ():
                seeds = f"seeds {package}" in code.marks
                draws = f"draws from {package}" in code.marks or f"may draw from {package}" in code.marks
                if not (seeds or draws):
                    continue
                # What a task that seeds for itself leaves behind matters only if another task draws from it.
                if (self._was_seeded(package) and not seeds) or package in self._handed_on:
                    found[package] = Stream(package, import_module(generators.MODULES[package]), seeds)
        return list(found.values())

    def objection(self, record: Record, job: str, streams: Sequence[Stream]) -> str:
        """Why a record cannot stand in here."""
        recorded, is_taken = record.draws or {}, _taken.get((record.key, job)) == record.variant
        for name, moved in recorded.items():
            if moved and moved[0] and all(stream.name != name for stream in streams):
                return f"{_title(name)} is no longer seeded"
        for stream in streams:
            if stream.name not in recorded:
                if stream.is_seeded_here or self._is_seeded(stream.name):
                    return f"{_title(stream.name)} is now seeded, and shared with other tasks"
            elif (moved := recorded[stream.name]) and moved[0] not in ("", stream.place()) and not is_taken:
                return f"the seed of {_title(stream.name)}, or what was drawn from it before, changed"
        return ""

    def moves(self, streams: Sequence[Stream], before: Sequence[str]) -> dict[str, Sequence[str]]:
        """What a job did to its streams, as in `Record.draws`."""
        found: dict[str, Sequence[str]] = {}
        for stream, place in zip(streams, before, strict=True):
            if stream.is_seeded_here or self._is_seeded(stream.name):
                found[stream.name] = ()
                if stream.is_seeded_here or stream.place() != place:
                    state = binascii.b2a_base64(pickle.dumps(generators.state_of(stream.generator), 5), newline=False)
                    found[stream.name] = ("" if stream.is_seeded_here else place, state.decode())
        return found

    def take(self, record: Record, job: str, streams: Sequence[Stream]) -> None:
        """Leave the generators as the record's job did."""
        for stream in streams:
            moved = (record.draws or {}).get(stream.name)
            if moved and moved[0] in ("", stream.place()):
                self._first.setdefault(id(stream.generator), (stream.generator, generators.state_of(stream.generator)))
                generators.set_state(stream.generator, pickle.loads(binascii.a2b_base64(moved[1])))
            if stream.is_seeded_here:
                self._handed_on[stream.name] = True
        if not self._is_dry:
            _taken[record.key, job] = record.variant

    def close(self) -> None:
        for generator, state in self._first.values() if self._is_dry else ():
            generators.set_state(generator, state)
        _left.update({package: (_place(package), was_seeded) for package, was_seeded in self._outside.items()})

    def _is_seeded(self, name: str) -> bool:
        return self._outside.get(name, True) or self._handed_on[name]

    def _was_seeded(self, package: str) -> bool:
        if package not in self._outside:
            place, was_seeded = _left.get(package, ("", False))
            if not place or place != _place(package):
                was_seeded = generators.is_seeded(package)
                if was_seeded:
                    _taken.clear()
            self._outside[package] = was_seeded
        return self._outside[package]


def _place(package: str) -> str:
    return Hasher().digest(generators.states([package])) if generators.is_loaded(package) else ""


def _title(name: str) -> str:
    return f"the global generator of {name}" if name in generators.MODULES else name


def packages_of(streams: Sequence[Stream]) -> list[str]:
    return [stream.name for stream in streams if stream.name in generators.MODULES]


def held_one(streams: Sequence[Stream]) -> str:
    """Why the job must stay in this process: only the global generators can go to a worker and come back."""
    names = [stream.name for stream in streams if stream.name not in generators.MODULES]
    return f"it draws from {names[0]}, which is made outside it" if names else ""

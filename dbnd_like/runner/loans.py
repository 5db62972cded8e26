"""The task's side of a seeded generator: it starts from the state that it was lent, and reports what became of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dbnd_like.fingerprint import generators


class Loan(NamedTuple):
    name: str
    where: Any  # a package; an argument's name and which of its generators; or, in this process, the generator itself
    state: bytes | None  # None if nobody has seeded it yet


class Move(NamedTuple):
    state: bytes
    is_fresh: bool  # the task seeded it before it drew, so that the state that it was lent played no part


class Borrowed:
    """Entered around the task's own code, each time that this runs: others use the generators in between."""

    def __init__(self, loans: Sequence[Loan], arguments: Mapping[str, Any]) -> None:
        self._generators = {loan.name: _find(loan.where, arguments) for loan in loans}
        self._states = {loan.name: loan.state for loan in loans if loan.state}
        self._first: dict[str, bytes] = {}
        self._seeded: dict[str, bool] = {}

    def __enter__(self) -> None:
        for name, state in self._states.items():
            generators.set_state(self._generators[name], state)
            if name not in self._first:
                self._first[name] = generators.state_of(self._generators[name])

    def __exit__(self, *error: object) -> None:
        self._states = {name: generators.state_of(self._generators[name]) for name in {*self._states, *self._seeded}}

    def before_seeding(self, package: str) -> None:
        if package in self._generators and package not in self._seeded:
            first = self._first.get(package)
            self._seeded[package] = first is None or first == generators.state_of(self._generators[package])

    def moves(self) -> dict[str, Move]:
        return {
            name: Move(state, self._seeded.get(name, False))
            for name, state in self._states.items()
            if name in self._seeded or state != self._first.get(name, state)
        }


def _find(where: Any, arguments: Mapping[str, Any]) -> Any:
    if isinstance(where, str):
        return generators.of_package(where)
    return generators.held_by(arguments[where[0]])[where[1]] if isinstance(where, tuple) else where

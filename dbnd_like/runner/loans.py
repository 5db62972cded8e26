"""The task's side of a seeded generator: it starts from the state that it was lent, and reports what became of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dbnd_like.analysis.pieces import CodePrint
from dbnd_like.surroundings import generators


class Loan(NamedTuple):
    name: str  # a package; else as in CodePrint.generators, unless it is an argument's
    argument: tuple[str, int] | None  # its name, and which of its generators
    state: bytes | None  # None if nobody has seeded it yet
    may_seed: bool


class Move(NamedTuple):
    state: bytes
    is_fresh: bool  # the task seeded it before it drew, so that the state that it was lent played no part


class Borrowed:
    """Entered around the task's own code, each time that this runs: others use the generators in between."""

    def __init__(self, loans: Sequence[Loan], arguments: Mapping[str, Any], code: Sequence[CodePrint]) -> None:
        self._generators = {loan.name: _find(loan, arguments, code) for loan in loans}
        self._states = {loan.name: loan.state for loan in loans if loan.state}
        self._first: dict[str, bytes] = {}
        self._seeded: dict[str, bool] = {}
        # A seed under a name that was imported earlier goes unseen, and shows only in the state.
        self._unseeded = {
            loan.name: generators.state_of(self._generators[loan.name])
            for loan in loans
            if loan.may_seed and not loan.state
        }

    def __enter__(self) -> None:
        for name, state in self._states.items():
            generators.set_state(self._generators[name], state)
            if name not in self._first:
                self._first[name] = generators.state_of(self._generators[name])

    def __exit__(self, *error: object) -> None:
        for name, state in self._unseeded.items():
            if generators.state_of(self._generators[name]) != state:
                self._seeded[name] = True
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


def _find(loan: Loan, arguments: Mapping[str, Any], code: Sequence[CodePrint]) -> Any:
    if loan.argument:
        return generators.held_by(arguments[loan.argument[0]])[loan.argument[1]]
    if loan.name in generators.MODULES:
        return generators.of_package(loan.name)
    return next(one.generators[loan.name] for one in code if loan.name in one.generators)

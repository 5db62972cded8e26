"""A seeded random generator that tasks share, as the states that it takes in the order of their calls."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from dbnd_like.graph.nodes import Call
from dbnd_like.runner.jobs import Job

Turn = tuple[int, int, int]  # a call's place in the plan, which of its jobs it is, and how often that has failed


class Use(IntEnum):
    """How likely a task is to depend on where it finds a generator."""

    UNLIKELY = 0  # it only reaches a library that could draw
    SEEDS = 1
    POSSIBLE = 2
    SURE = 3


class Stream:
    def __init__(self, generator: Any, state: bytes | None, *, goes_on: bool = False) -> None:
        self.generator = generator  # gets the last state when the run ends
        self.first = state  # None if nobody has seeded it
        self.goes_on = goes_on  # from where an earlier run of this process left it
        self.waiting: list[tuple[Turn, int, Use, Job]] = []
        self._turns: list[Turn] = []
        self._states: dict[Turn, bytes] = {}  # after each turn that moved it
        # The calls that later ones wait for, if those are sure to draw, and if they only may.
        self._ahead: dict[Use, deque[tuple[int, Call]]] = {Use.SURE: deque(), Use.POSSIBLE: deque()}

    def expect(self, place: int, call: Call, use: Use) -> None:
        if use is not Use.UNLIKELY:
            self._ahead[Use.SURE].append((place, call))
        if use in (Use.SEEDS, Use.SURE):
            self._ahead[Use.POSSIBLE].append((place, call))

    def holds_up(self, turn: Turn, use: Use, is_over: Callable[[Call], bool]) -> bool:
        ahead = self._ahead.get(use)
        while ahead and ahead[0][0] < turn[0]:
            if not is_over(ahead[0][1]):
                return True
            ahead.popleft()
        return False

    def before(self, turn: Turn) -> bytes | None:
        count = bisect_left(self._turns, turn)
        return self._states[self._turns[count - 1]] if count else self.first

    def move(self, turn: Turn, state: bytes) -> None:
        if turn not in self._states:
            self._turns.insert(bisect_left(self._turns, turn), turn)
        self._states[turn] = state

    @property
    def last(self) -> bytes | None:
        return self._states[self._turns[-1]] if self._turns else self.first

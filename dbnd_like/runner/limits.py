"""`concurrency=` and `rate=`: which jobs may start now, and which are held back. Nothing here waits."""

from __future__ import annotations

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable

from dbnd_like.graph.nodes import Call
from dbnd_like.graph.task_options import interval_of
from dbnd_like.runner.jobs import Job


class Pace:
    """Keeps starts apart, in whichever threads they are."""

    def __init__(self, interval: float) -> None:
        self.due = -math.inf
        self._interval = interval
        self._guard = threading.Lock()

    def claim(self) -> float:
        """0 if the caller may start now; else the seconds after which to ask again."""
        with self._guard:
            if (now := time.monotonic()) < self.due:
                return self.due - now
            self.due = now + self._interval
            return 0.0

    def wait(self) -> None:
        while seconds := self.claim():
            time.sleep(seconds)


class Gate:
    """The limits of one task, which all its calls in a run share.

    Jobs are let through at the rate, so that none takes up a worker only to wait. But a worker or an input may take its
    time, and so bring two together again. `pace` parts them, just before the function is called.
    """

    def __init__(self, call: Call) -> None:
        rate = call.options.rate
        self.running = 0
        self.held: list[tuple[tuple[int, ...], int, Job]] = []  # a heap
        self.pace = Pace(interval_of(rate)) if rate else None
        self.admissions = Pace(interval_of(rate) if rate else 0.0)
        self.call = call
        self._most = call.options.concurrency or math.inf
        self._is_shut = False
        self._serials = itertools.count()

    @property
    def is_full(self) -> bool:
        return self.running >= self._most or self._is_shut

    def leave(self) -> None:
        self.running -= 1
        self._is_shut = False

    def hold(self, job: Job, *, until_one_ends: bool = False) -> None:
        self._is_shut |= until_one_ends
        heapq.heappush(self.held, (job.path, next(self._serials), job))

    def admit(self) -> bool:
        if self.is_full or self.admissions.claim():
            return False
        self.running += 1
        return True


class Limits:
    def __init__(self) -> None:
        self.gates: dict[object, Gate] = {}
        self._by_call: dict[Call, Gate] = {}

    def gate(self, call: Call) -> Gate | None:
        options = call.options
        if not (options.concurrency or options.rate):
            return None
        if call not in self._by_call:
            task = call.definition  # that of a method is a new object at each use
            key = task.name, id(getattr(task.func, "__func__", task.func)), options.concurrency, options.rate
            self._by_call[call] = self.gates.setdefault(key, Gate(call))
        return self._by_call[call]

    def release(self, has_room: Callable[[Call], bool]) -> Job | None:
        """A job that was held back, and whose turn has come."""
        for gate in self.gates.values():
            if gate.held and not gate.is_full and gate.admissions.due <= time.monotonic() and has_room(gate.call):
                return heapq.heappop(gate.held)[2]
        return None

    def next_time(self, has_room: Callable[[Call], bool]) -> float:
        """When `release` will next give one, unless a running job has to end first."""
        waiting = [gate for gate in self.gates.values() if gate.held and not gate.is_full and has_room(gate.call)]
        return min([gate.admissions.due for gate in waiting], default=math.inf)

    def __bool__(self) -> bool:
        return any(gate.held for gate in self.gates.values())

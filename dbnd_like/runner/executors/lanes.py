"""Work that goes on beside the loop. A lane is a thread that sees one piece of work through, or a few quick ones.

A suspended generator keeps its lane, and its process if it has one, so that no other task's death can take it along.

A round trip to a worker can cost more than a task does. So while tasks prove quick, the loop may hand out more than
there are workers; they queue here, and a lane that comes free takes several along.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from dbnd_like.observe.watch import this_thread
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.work import Item, Outcome, Work

if TYPE_CHECKING:
    from dbnd_like.analysis.pieces import CodePrint
    from dbnd_like.runner.executors import Post

Step = Callable[[], Item | Outcome]
_QUICK_SECONDS = 0.02
_BATCH_SECONDS = 0.05  # the work that a lane takes along, judged by how long its tasks took last
_MOST_QUEUED = 256


class CannotLeave(Exception):
    """The work has not begun, and can be done only in the process that started the run. The message says why."""


class Order(NamedTuple):
    work: Work
    code: Sequence[CodePrint]


class Crew(Protocol):
    """Those who do the work."""

    @property
    def capacity(self) -> int: ...

    def perform(self, orders: Sequence[Order]) -> list[Step]:
        """In a lane's thread: begin the first few orders, and give for each the function that takes its steps.

        All but the last have ended. An exception is about the first order, and means that none has begun.
        """

    def close(self) -> None:
        """Stop whatever is still going on, promptly."""


class Lanes:
    def __init__(
        self, crew: Crew, post: Post, hand_back: Callable[[Order, str], None], *, may_queue: bool = False
    ) -> None:
        self.crew = crew
        self._post = post
        self._hand_back = hand_back
        self._may_queue = may_queue
        self._guard = threading.Lock()
        self._all: list[SimpleQueue[Any]] = []
        self._idle: list[SimpleQueue[Any]] = []
        self._suspended: dict[int, SimpleQueue[Any]] = {}
        self._queue: deque[Order] = deque()
        self._quick: dict[int, float] = {}  # the id of a task -> how long it took last
        self._active = 0
        self._is_brisk = self._is_closed = False

    @property
    def capacity(self) -> int:
        return self.crew.capacity + (_MOST_QUEUED if self._is_brisk else 0)

    def submit(self, order: Order) -> None:
        """Begin work, or resume it."""
        with self._guard:
            self._is_brisk &= self._is_quick(order.work)
            self._queue.append(order)
            self._hand_out()

    def holds(self, work: Work) -> bool:
        return work.id in self._suspended

    def close(self) -> None:
        with self._guard:
            self._is_closed = True
        for inbox in self._all:
            inbox.put(None)
        self.crew.close()

    def _is_quick(self, work: Work) -> bool:
        return id(work.task) in self._quick and _needs_nothing_of_its_own(work)

    def _hand_out(self) -> None:
        while self._queue and self._active < self.crew.capacity and not self._is_closed:
            orders = self._next_orders()
            self._active += 1
            (self._suspended.pop(orders[0].work.id, None) or self._free_lane()).put(orders)

    def _next_orders(self) -> list[Order]:
        share, orders = len(self._queue) / self.crew.capacity, [self._queue.popleft()]
        if self._is_quick(orders[0].work):
            seconds = 0.0
            while len(orders) < share and seconds < _BATCH_SECONDS and self._is_quick(self._queue[0].work):
                orders.append(self._queue.popleft())
                seconds += self._quick[id(orders[-1].work.task)]
        return orders

    def _free_lane(self) -> SimpleQueue[Any]:
        if self._idle:
            return self._idle.pop()
        inbox: SimpleQueue[Any] = SimpleQueue()
        self._all.append(inbox)
        threading.Thread(target=self._serve, args=(inbox,), name="dbnd-lane", daemon=True).start()
        return inbox

    def _serve(self, inbox: SimpleQueue[Any]) -> None:
        this_thread.watch = False
        steps: list[Step] = []
        ending: Item | Outcome | str | None = None
        while (orders := inbox.get()) and not self._is_closed:
            if type(ending) is not Item:  # else it is the generator that this lane has kept
                steps = self._begin(orders)
            ending = None
            for order, step in zip(orders[: len(steps)], steps, strict=True):
                ending = _taken(step, order.work)
                self._note(order.work, ending)
                if step is not steps[-1]:
                    self._tell(order, ending)
            with self._guard:  # before the loop hears of it, and sends more
                self._active -= 1
                if type(ending) is Item:
                    self._suspended[order.work.id] = inbox
                else:
                    self._idle.append(inbox)
                if ending is not None and self._is_quick(order.work):
                    self._is_brisk = self._is_brisk or all(self._is_quick(one.work) for one in self._queue)
                self._hand_out()
            if ending is not None:
                self._tell(order, ending)

    def _begin(self, orders: list[Order]) -> list[Step]:
        try:
            steps = self.crew.perform(orders)
        except BaseException as error:
            steps = [partial(_raise, error)]
        if len(steps) < len(orders):
            with self._guard:
                self._is_brisk = False
                self._queue.extendleft(reversed(orders[len(steps) :]))
                self._hand_out()
        return steps

    def _note(self, work: Work, ending: Item | Outcome | str) -> None:
        with self._guard:
            if self._may_queue and type(ending) is Outcome and not ending.failure and ending.duration < _QUICK_SECONDS:
                self._quick[id(work.task)] = ending.duration
            elif self._quick.pop(id(work.task), None) is not None:
                self._is_brisk = False

    def _tell(self, order: Order, ending: Item | Outcome | str) -> None:
        if self._is_closed:
            return
        if isinstance(ending, str):
            self._hand_back(order, ending)
        else:
            self._post((order.work.id, ending))


def _needs_nothing_of_its_own(work: Work) -> bool:
    options = work.options
    return not (work.task.signature.fans_out or options.resources) and options.timeout is None


def _taken(step: Step, work: Work) -> Item | Outcome | str:
    """What came of a step, or why the work cannot be done here. The loop waits for an answer, whatever happens."""
    try:
        return step()
    except CannotLeave as error:
        return str(error)
    except BaseException as error:
        return Outcome(failure=failure_of(error, work.secrets))


def _raise(error: BaseException) -> NoReturn:
    raise error

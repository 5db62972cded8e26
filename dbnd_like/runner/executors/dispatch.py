"""Which work stays in the loop's thread, which goes to the chosen executor, and which needs a process of its own."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis.pieces import CodePrint, Named
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.frozen import Opaque
from dbnd_like.runner.executors.inline import Inline
from dbnd_like.runner.executors.lanes import Crew, Lanes, Order
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.work import Filled, Outcome, Site, Work
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored

if TYPE_CHECKING:
    from dbnd_like.runner.executors import Post


class Dispatcher:
    def __init__(self, crew: Crew | None, site: Site, post: Post, *, has_processes: bool, may_queue: bool) -> None:
        self._site = site
        self._post = post
        self._inline = Inline(site, self._post_event)
        self._chosen = crew and Lanes(crew, self._post_event, self._hand_back, may_queue=may_queue and has_processes)
        self._stoppable = self._chosen if has_processes else None
        self._lanes = [self._chosen] if self._chosen else []
        self._notes: dict[int, str] = {}
        self._locals: dict[CodePrint, str] = {}
        self._held: deque[Order] = deque()  # for the loop's thread, once the workers have been given their work
        self._is_closed = False

    @property
    def capacity(self) -> int:
        return self._chosen.capacity if self._chosen else 1

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        order, bound = Order(work, code), _bound_argument(work)
        if work.options.timeout is not None:
            if work.stays or bound:
                self._keep(order, work.stays or f"its argument {bound!r} cannot be copied")
            else:
                self._processes(work.options.local).submit(order)
        elif not self._chosen:
            self._inline.submit(work, code)
        elif bound or work.options.local:
            self._held.append(order)
        elif work.stays:
            self._keep(order, work.stays)
        elif name := self._thread_local(code):
            self._keep(order, f"{name} holds values of the main thread")
        elif not self._stoppable and work.given and work.given.needs_a_process:
            self._processes(False).submit(order)
        else:
            self._chosen.submit(order)

    def resume(self, work: Work) -> None:
        for lanes in self._lanes:
            if lanes.holds(work):
                return lanes.submit(Order(work, ()))
        self._inline.resume(work)

    def use_pause(self) -> bool:
        if not self._held:
            return False
        self._inline.submit(*self._held.popleft())
        return True

    def close(self) -> None:
        self._is_closed = True
        with ExitStack() as stack:
            stack.callback(self._inline.close)
            for lanes in self._lanes:
                stack.callback(lanes.close)

    def _thread_local(self, code: Sequence[CodePrint]) -> str:
        """The name of a filled `threading.local` in the code. Its values are in the key, but in no other thread."""
        for one in code:
            if one not in self._locals:
                named = (found for found in one.objects if type(found) is Named)
                filled = (
                    found.name for found in named if isinstance(found.value, threading.local) and vars(found.value)
                )
                self._locals[one] = next(filled, "")
            if self._locals[one]:
                return self._locals[one]
        return ""

    def _processes(self, is_local: bool) -> Lanes:
        """Only a process can be stopped, so a task with a timeout gets one on every executor."""
        if self._stoppable and not is_local:
            return self._stoppable
        if not self._lanes or self._lanes[-1] is self._chosen:
            from dbnd_like.runner.executors.processes import Pool, Processes

            crew = Processes(self._site, Pool(self._site, self._chosen.crew.capacity if self._chosen else 1))
            self._lanes.append(Lanes(crew, self._post_event, self._hand_back))
        return self._lanes[-1]

    def _hand_back(self, order: Order, why: str) -> None:
        self._post(lambda: None if self._is_closed else self._keep(order, why))

    def _keep(self, order: Order, why: str) -> None:
        work = order.work
        if work.options.timeout is None:
            self._notes[work.id] = f"{work.name} ran in the main process, since {why}."
            self._held.append(order)
            return
        problem = f"{work.name} has a timeout, which needs a process of its own, but {why}."
        error = DbndError(f"{problem} Make that object inside the task, or drop the timeout.")
        self._post_event((work.id, Outcome(failure=failure_of(error, work.secrets))))

    def _post_event(self, message: Any) -> None:
        number, event = message
        if type(event) is Outcome and number in self._notes:
            event = event._replace(warnings=[*event.warnings, self._notes.pop(number)])
        self._post((number, event))


def members(argument: Any) -> Iterator[Any]:
    """The single values, files and stored values that an argument is made of."""
    if type(argument) is Filled:
        for is_argument, value in argument.kept:
            if is_argument:
                yield from members(value)
    elif type(argument) is Stored:
        yield from argument.leaves()
    else:
        yield argument


def _bound_argument(work: Work) -> str | None:
    """The name of an argument that exists only in this process, such as a connection."""
    for name, argument in work.arguments.items():
        for one in () if type(argument) in SCALARS else members(argument):
            if isinstance(one, Opaque) or (type(one) is Stored and one.codec == codecs.LIVE):
                return name
    return None

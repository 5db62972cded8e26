"""Which work stays in the loop's thread, which goes to the chosen executor, and which needs a process of its own."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.generators import Generators
from dbnd_like.fingerprint.pieces import CodePrint, Named
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.frozen import Opaque
from dbnd_like.runner.executors import draws
from dbnd_like.runner.executors.inline import Inline
from dbnd_like.runner.executors.lanes import Crew, Lanes
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.work import Filled, Outcome, Site, Work
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored

if TYPE_CHECKING:
    from dbnd_like.runner.executors import Post


class Dispatcher:
    def __init__(self, crew: Crew | None, site: Site, post: Post, *, has_processes: bool) -> None:
        self._site = site
        self._post = post
        self._inline = Inline(site, self._post_event)
        self._chosen = Lanes(crew, self._post_event, self._hand_back) if crew else None
        self._stoppable = self._chosen if has_processes else None
        self._lanes = [self._chosen] if self._chosen else []
        self._notes: dict[int, str] = {}
        self._generators = Generators()
        self._drawing: set[int] = set()
        self._turns: deque[Callable[[], None]] = deque()  # the first is being taken
        self._locals: dict[CodePrint, str] = {}
        self._held: deque[tuple[Work, Sequence[CodePrint]]] = deque()
        self._told: set[int] = set()
        self._is_closed = False

    @property
    def capacity(self) -> int:
        return self._chosen.crew.capacity if self._chosen else 1

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        if not (packages := draws.shared_by(code, self._generators)):
            self._submit(work, code)
            return
        if self._turns and id(work.task) not in self._told:
            self._told.add(id(work.task))
            self._notes[work.id] = (
                f"{work.name} waited its turn, since it may draw from the global generator of {packages[0]}, which "
                "was seeded outside it. Move that seed into the tasks, and they run side by side."
            )
        self._drawing.add(work.id)
        self._in_turn(partial(self._submit, work, code))

    def resume(self, work: Work) -> None:
        resume = next((lanes for lanes in self._lanes if lanes.holds(work)), self._inline).resume
        if work.id in self._drawing:
            self._in_turn(partial(resume, work))
        else:
            resume(work)

    def use_pause(self) -> bool:
        if not self._held:
            return False
        self._inline.submit(*self._held.popleft())
        return True

    def _in_turn(self, action: Callable[[], None]) -> None:
        self._turns.append(action)
        if len(self._turns) == 1:
            action()

    def _next_turn(self) -> None:
        self._turns.popleft()
        if self._turns and not self._is_closed:
            self._turns[0]()

    def _submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        bound = _bound_argument(work)
        if work.options.timeout is None and self._chosen and (name := self._thread_local(code)):
            self._keep(work, code, f"{name} holds values of the main thread")
        elif self._chosen and not self._stoppable and not bound and not work.options.local and draws.is_seeded_by(code):
            self._processes(False).submit(work, code)  # threads would draw from each other's stream
        elif work.options.timeout is None and self._chosen and (bound or work.options.local):
            self._held.append((work, code))  # it will hold up the loop, so the workers get their work first
        elif work.options.timeout is None:
            (self._chosen or self._inline).submit(work, code)
        elif bound:
            self._keep(work, code, f"its argument {bound!r} cannot be copied")
        else:
            self._processes(work.options.local).submit(work, code)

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

            crew = Processes(self._site, Pool(self._site, self.capacity))
            self._lanes.append(Lanes(crew, self._post_event, self._hand_back))
        return self._lanes[-1]

    def _hand_back(self, work: Work, code: Sequence[CodePrint], why: str) -> None:
        self._post(lambda: None if self._is_closed else self._keep(work, code, why))

    def _keep(self, work: Work, code: Sequence[CodePrint], why: str) -> None:
        if work.options.timeout is None:
            self._notes[work.id] = f"{work.name} ran in the main process, since {why}."
            self._inline.submit(work, code)
            return
        problem = f"{work.name} has a timeout, which needs a process of its own, but {why}."
        error = DbndError(f"{problem} Make that object inside the task, or drop the timeout.")
        self._post_event((work.id, Outcome(failure=failure_of(error, work.secrets))))

    def _post_event(self, message: Any) -> None:
        number, event = message
        if type(event) is Outcome and number in self._notes:
            event = event._replace(warnings=[*event.warnings, self._notes.pop(number)])
        self._post((number, event))
        if number in self._drawing:
            self._post(self._next_turn)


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

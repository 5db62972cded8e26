"""Work that goes on beside the loop. A lane is a thread that sees one piece of work through, start to end.

A suspended generator keeps its lane, and its process if it has one, so that no other task's death can take it along.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol

from dbnd_like.observe.watch import this_thread
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.work import Item, Outcome, Work

if TYPE_CHECKING:
    from dbnd_like.fingerprint.pieces import CodePrint
    from dbnd_like.runner.executors import Post


class CannotLeave(Exception):
    """The work has not begun, and can be done only in the process that started the run. The message says why."""


class Crew(Protocol):
    """Those who do the work. `perform` is called in a lane's thread, and gives the function that takes each step."""

    @property
    def capacity(self) -> int: ...

    def perform(self, work: Work, code: Sequence[CodePrint]) -> Callable[[], Item | Outcome]: ...

    def close(self) -> None:
        """Stop whatever is still going on, promptly."""


class Lanes:
    def __init__(self, crew: Crew, post: Post, hand_back: Callable[[Work, Sequence[CodePrint], str], None]) -> None:
        self.crew = crew
        self._post = post
        self._hand_back = hand_back
        self._all: list[SimpleQueue[Any]] = []
        self._idle: list[SimpleQueue[Any]] = []
        self._taken: dict[int, SimpleQueue[Any]] = {}
        self._is_closed = False

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        if self._idle:
            inbox = self._idle.pop()
        else:
            self._all.append(inbox := SimpleQueue())
            threading.Thread(target=self._serve, args=(inbox,), name="dbnd-lane", daemon=True).start()
        self._taken[work.id] = inbox
        inbox.put((work, code))

    def holds(self, work: Work) -> bool:
        return work.id in self._taken

    def resume(self, work: Work) -> None:
        self._taken[work.id].put(True)

    def close(self) -> None:
        self._is_closed = True
        for inbox in self._all:
            inbox.put(None)
        self.crew.close()

    def _serve(self, inbox: SimpleQueue[Any]) -> None:
        this_thread.watch = False
        while (order := inbox.get()) and not self._is_closed:
            work, code = order
            ending: Any
            try:
                step = self.crew.perform(work, code)
                while type(ending := step()) is Item:
                    self._post((work.id, ending))
                    if not inbox.get():
                        return
            except CannotLeave as error:
                ending = str(error)
            except BaseException as error:  # the loop waits for an answer, whatever happens here
                ending = Outcome(failure=failure_of(error, work.secrets))
            if self._is_closed:
                return
            del self._taken[work.id]
            self._idle.append(inbox)
            if isinstance(ending, str):
                self._hand_back(work, code, ending)
            else:
                self._post((work.id, ending))

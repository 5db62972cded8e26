"""While the loop's thread is busy with a long task, another takes the results that come in, so a kill loses none."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import copy_context

from dbnd_like.observe.watch import this_thread
from dbnd_like.runner.work import Item, Outcome, Steps, Work, step

_POLL_SECONDS = 0.02  # it acts once it has found the same work twice, so quick tasks do not meet it


class StandIn:
    """It acts only while the loop's thread is inside `step`, so that the two never change the run at once."""

    def __init__(self, take_results: Callable[[Work], None]) -> None:
        # It is given the work that goes on meanwhile.
        self._take_results: Callable[[Work], None] | None = take_results
        self._away: Work | None = None
        self._acting = threading.Lock()
        self._stop = threading.Event()
        self._context = copy_context()
        self._is_started = False

    def step(self, work: Work, steps: Steps) -> Item | Outcome:
        """In the loop's thread: go on with the work until its next item, or its end."""
        if not self._is_started:
            self._is_started = True
            threading.Thread(target=self._context.run, args=(self._serve,), name="dbnd-stand-in", daemon=True).start()
        try:
            self._away = work
            return step(steps)
        finally:
            self._relieve()

    def close(self) -> None:
        self._stop.set()
        self._relieve()
        self._take_results = None  # it refers to the loop, and would leave the whole run to the garbage collector

    def _relieve(self) -> None:
        self._away = None
        with self._acting:
            pass

    def _serve(self) -> None:
        this_thread.watch = False
        seen = None
        while not self._stop.wait(_POLL_SECONDS):
            with self._acting:
                before, seen = seen, self._away
                if seen is not None and seen is before and self._take_results:
                    self._take_results(seen)

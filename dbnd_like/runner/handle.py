"""The side of a run that other threads use: start, wait, cancel and retry."""

from __future__ import annotations

import threading
from collections.abc import Collection
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from dbnd_like.graph.nodes import Call
    from dbnd_like.runner.finished import FinishedRun


class Handle:
    """A run is one session of the loop, and one more for each retry that comes after a session has stopped."""

    report: FinishedRun

    def __init__(self, name: str) -> None:
        self.is_cancelled = False
        self._name = name
        self._events: SimpleQueue[Any] = SimpleQueue()  # (work id, event), or something to call in the loop's thread
        self._retries: list[Collection[Call] | None] = []
        self._guard = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        self._error: BaseException | None = None

    def run(self) -> FinishedRun:
        """Run to the end in this thread. Only Ctrl-C and a store that cannot be opened raise."""
        self._idle.clear()
        self._drive()
        if self._error:
            raise self._error
        return self.report

    def start(self) -> Self:
        self._idle.clear()
        threading.Thread(target=self._drive, name="dbnd-loop").start()
        return self

    def wait(self, timeout: float | None = None) -> FinishedRun:
        if not self._idle.wait(timeout):
            raise TimeoutError(f"{self._name} is still running after {timeout:g} s.")
        if self._error:
            raise self._error
        return self.report

    @property
    def is_running(self) -> bool:
        return not self._idle.is_set()

    def cancel(self) -> None:
        """Start nothing more, and stop what can be stopped."""
        with self._guard:
            self.is_cancelled = True
            self._retries.clear()
        self._events.put(lambda: None)

    def retry(self, calls: Collection[Call] | None = None) -> None:
        """Run failed and cancelled jobs again, all or those of `calls`, and then what depends on them."""
        with self._guard:
            self._retries.append(calls)
            if self.is_running:
                self._events.put(self._retry_in_passing)
            else:
                self._begin_retries()
                self.start()

    def _retry_in_passing(self) -> None:
        with self._guard:
            if not self.is_cancelled:  # else the cancellation is carried out first
                self._begin_retries()

    def _begin_retries(self) -> None:
        wanted, self._retries = self._retries, []
        if wanted:
            self.is_cancelled = False
            self._undo(None if None in wanted else {call for calls in wanted for call in calls or ()})

    def _drive(self) -> None:
        self._error = None
        while True:
            try:
                self._session()
            except BaseException as error:
                self._error = error
            with self._guard:  # a retry may have come in as the loop ended
                if self._error or not self._retries:
                    self._idle.set()
                    return
                self._begin_retries()

    def _session(self) -> None:
        """Run until nothing more can be done, and set `report`."""
        raise NotImplementedError

    def _undo(self, calls: Collection[Call] | None) -> None:
        """Forget that the jobs of these calls, or of all, failed or were cancelled."""
        raise NotImplementedError

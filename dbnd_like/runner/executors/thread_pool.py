"""Tasks run in the pool's own threads: nothing is copied, and one task at a time runs Python code."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextvars import copy_context

from dbnd_like.runner.executors.pool import Pool, Report, Step
from dbnd_like.runner.executors.submission import Submission
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.work import Item, Outcome, Site, perform, step
from targets.threads import cores


class _Stopped(BaseException):
    """Raised in a task whose run has ended."""


class ThreadPool(Pool):
    def __init__(self, site: Site, options: RunOptions, report: Report) -> None:
        super().__init__(report, may_batch=False)
        self._size = options.jobs or cores()
        self._site = site
        self._context = copy_context()
        self._guard = threading.Lock()
        self._working: set[int] = set()

    @property
    def size(self) -> int:
        return self._size

    def _start(self, batch: Sequence[Submission]) -> list[Step]:
        work, code = batch[0]
        context = self._context.copy()
        steps, thread = perform(work, self._site, code, is_labelled=True), threading.get_ident()

        def advance() -> Item | Outcome:
            self._working.add(thread)
            try:
                return context.run(step, steps)
            finally:
                with self._guard:
                    self._working.discard(thread)

        return [advance]

    def _stop_workers(self) -> None:
        """A thread cannot be killed. Its task ends at its next line of Python, and is not waited for."""
        with self._guard:
            for thread in list(self._working):
                import ctypes

                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Stopped))

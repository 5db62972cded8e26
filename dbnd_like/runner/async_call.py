"""An async task's function on the event loop. What it reads and prints stays its own, also in its subtasks."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any

from dbnd_like.observe import watch as watching
from dbnd_like.observe.watch import Watch
from dbnd_like.runner.event_loop import Awaited
from dbnd_like.runner.limits import Pace
from dbnd_like.tracking import capture
from dbnd_like.tracking.journal import Journal


class AsyncCall(Awaited):
    def __init__(
        self,
        call: Callable[[], Any],
        context: AbstractContextManager[object],
        around: AbstractContextManager[None],
        watch: Watch,
        journal: Journal,
        pace: Pace | None,
    ) -> None:
        super().__init__()
        self.seconds = 0.0
        self._call: Callable[[], Any] | None = call
        self._of_call = context
        self._around = around
        self._watch = watch
        self._journal = journal
        self._pace = pace

    async def body(self) -> None:
        while self._pace and (seconds := self._pace.claim()):
            await asyncio.sleep(seconds)
        watching.in_context.set(False)
        with self._of_call, self._around:
            # As under `asyncio.run`, the context variables that it sets stay its own.
            await asyncio.create_task(self._own_code())

    async def _own_code(self) -> None:
        began, call, self._call = time.perf_counter(), self._call, None  # it holds the inputs, which may be large
        assert call is not None
        with self.keeping_error(), self._watch, self._journal:
            # The thread works for many tasks, so the context says for which.
            watching.this_thread.watch = capture.this_thread.journal = None
            watching.in_context.set(self._watch)
            capture.in_context.set(self._journal)
            try:
                result = call()
                self.value = await result if isinstance(result, Awaitable) else result
            finally:
                self.seconds = time.perf_counter() - began

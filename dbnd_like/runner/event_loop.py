"""The one event loop of this process's async tasks. It outlives runs, as the clients and locks that are bound to it do.

The main thread turns it while it waits for a task, so that debuggers, Ctrl-C and objects of that thread work as in a
script. Once it is needed while that thread is busy, as for calls that overlap or in a notebook, it gets its own.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from dbnd_like.observe import watch
from dbnd_like.observe.watch import this_thread
from dbnd_like.tracking import capture

_P = ParamSpec("_P")
_T = TypeVar("_T")
CLEAN_UP_SECONDS = 1.0  # how long a cancelled coroutine is waited for
_POLL_SECONDS = 0.1  # a thread that waits for a lock may not notice that it is interrupted

# A task that starts a run blocks its loop, so the tasks of that run get the next.
_depth = ContextVar("depth", default=0)
_loops: dict[int, _EventLoop] = {}
_guard = threading.Lock()
_of_the_parent: list[object] = []  # after a fork. Closing them here would empty the selector that both processes have.


class _Helpers(ThreadPoolExecutor):
    """The loop's default executor. As with `asyncio.to_thread`, what it runs is the doing of the task that asked."""

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        context = Context()
        context.run(watch.in_context.set, watch.in_context.get())
        context.run(capture.in_context.set, capture.in_context.get())
        return super().submit(context.run, partial(fn, *args, **kwargs))


class _EventLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_Helpers(thread_name_prefix="asyncio"))
        self.has_thread = False
        self.turning = threading.Lock()

    def keep_turning(self) -> None:
        with _guard:
            if not self.has_thread:
                # Not named like our other threads: what happens here is the doing of tasks.
                threading.Thread(target=self._turn, name="async tasks", daemon=True).start()
                self.has_thread = True

    def claim(self) -> bool:
        """Whether the calling thread may turn it. It then has to release `turning`."""
        is_free = threading.current_thread() is threading.main_thread() and not asyncio._get_running_loop()
        return is_free and not self.has_thread and self.turning.acquire(blocking=False)

    def _turn(self) -> None:
        with self.turning:
            while True:
                with suppress(SystemExit, KeyboardInterrupt):  # whoever awaits the subtask that raised it gets it too
                    self.loop.run_forever()


class Awaited(ABC):
    """A coroutine on the loop. After it has ended, `result()` gives its value or raises its exception."""

    def __init__(self) -> None:
        self.has_ended = False
        self.value: Any = None
        self._error: BaseException | None = None
        self._task: asyncio.Task[None] | None = None
        self._context = copy_context()
        depth = _depth.get()
        self._context.run(_depth.set, depth + 1)
        with _guard:
            self._home = _loops[depth] = _loops.get(depth) or _EventLoop()

    @abstractmethod
    async def body(self) -> None:
        """Sets `value`."""

    def start(self, on_end: Callable[[], object]) -> None:
        """Let it go on beside the caller. `on_end` is called in the loop's thread."""
        self._home.keep_turning()
        self._home.loop.call_soon_threadsafe(self._create_task, on_end, context=self._context)

    def wait(self) -> None:
        """Run it to its end. If the caller is interrupted, it is cancelled."""
        if self._home.claim():
            try:
                return self._turn_here()
            finally:
                self._home.turning.release()
        ended = threading.Event()
        self.start(ended.set)
        try:
            while not ended.wait(_POLL_SECONDS):
                pass
        except BaseException as error:
            self.cancel(error)
            ended.wait(CLEAN_UP_SECONDS)
            raise

    def cancel(self, error: BaseException) -> None:
        """It then ends with this error, even if it catches the cancellation and returns what it has so far."""
        if not self.has_ended and not self._error:
            self._error = error
            self._home.loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    @property
    def is_cancelled(self) -> bool:
        return self._error is not None

    def result(self) -> Any:
        if self._error:
            raise self._error
        return self.value

    @contextmanager
    def keeping_error(self) -> Iterator[None]:
        """For the top of an asyncio task, from where SystemExit would end the loop."""
        try:
            yield
        except BaseException as error:
            self._error = self._error or error

    def _turn_here(self) -> None:
        loop = self._home.loop
        outer, this_thread.watch = this_thread.watch, None
        task = self._task = loop.create_task(self._run(), context=self._context)
        try:
            loop.run_until_complete(task)
        except BaseException as error:
            self.cancel(error)
            loop.run_until_complete(asyncio.wait([task], timeout=CLEAN_UP_SECONDS))
            raise
        finally:
            this_thread.watch = outer

    def _create_task(self, on_end: Callable[[], object]) -> None:
        self._task = self._home.loop.create_task(self._run())
        self._task.add_done_callback(lambda _: on_end())

    async def _run(self) -> None:
        with self.keeping_error():
            if not self._error:
                await self.body()
        self.has_ended = True


def _close() -> None:
    for one in _loops.values():
        if one.claim():
            one.loop.close()


def _forked() -> None:
    global _guard
    _guard = threading.Lock()
    _of_the_parent.extend(_loops.values())
    _loops.clear()


atexit.register(_close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)

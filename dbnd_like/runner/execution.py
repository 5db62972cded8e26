"""A run as its caller holds it: run, start, wait, cancel and retry, from any thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from itertools import product
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self

from dbnd_like.graph.nodes import Call
from dbnd_like.graph.plan import Plan
from dbnd_like.observe import hooks
from dbnd_like.observe.observer import Observer
from dbnd_like.project import environment
from dbnd_like.project.garbage import collection_paused
from dbnd_like.project.root import Project
from dbnd_like.runner.executors.placement import executor_name
from dbnd_like.runner.executors.submission import Event
from dbnd_like.runner.finished import FinishedRun
from dbnd_like.runner.hidden.timeline import Timeline
from dbnd_like.runner.jobs import DONE, UNFINISHED, Status
from dbnd_like.runner.keys import Keys
from dbnd_like.runner.lifecycle import Lifecycle
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.loop import Loop
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.state import RunState
from dbnd_like.runner.twins import Twins
from dbnd_like.runner.work import Site
from dbnd_like.store.local import Store

if TYPE_CHECKING:
    from dbnd_like.runner.ahead import Ahead
    from dbnd_like.runner.recheck import Tracer

_LAST_WRITES_SECONDS = 0.5  # of a run that is cancelled
_RETRIED = frozenset(Status) - DONE - UNFINISHED


class Execution(RunState):
    """A run is one session of the loop, and one more for each retry that comes after a session has stopped."""

    report: FinishedRun

    def __init__(
        self,
        plan: Plan,
        project: Project,
        options: RunOptions,
        open_store: Callable[[], Store],
        listeners: Sequence[Listener] = (),
    ) -> None:
        super().__init__(plan, project, options)
        self.listeners = list(listeners)
        self.tracer: Tracer | None = None  # these two are for an interval of a schedule
        self.ahead: Ahead | None = None
        self._open_store = open_store
        self._timeline = Timeline(plan, executor_name(options))
        self._twins = Twins()
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._retries: list[Collection[Call] | None] = []
        self._guard = threading.Lock()
        self._error: BaseException | None = None
        self._is_in_background = False

    def run(self) -> FinishedRun:
        """Run to the end in this thread. Only Ctrl-C and a store that cannot be opened raise."""
        self._idle.clear()
        self._drive()
        if self._error:
            raise self._error
        return self.report

    def start(self) -> Self:
        self._idle.clear()
        self._is_in_background = True
        threading.Thread(target=self._drive, name="dbnd-loop").start()
        return self

    def wait(self, timeout: float | None = None) -> FinishedRun:
        if not self._idle.wait(timeout):
            raise TimeoutError(f"{self.plan.name} is still running after {timeout:g} s.")
        if self._error:
            raise self._error
        return self.report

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
            self.is_cancelled = self.is_stopping = False
            chosen = {call for calls in wanted for call in (self.plan.calls if calls is None else calls)}
            self.new_pass(lambda job: job.status in _RETRIED and job.call in chosen)

    def _drive(self) -> None:
        self._error = None
        while True:
            try:
                self._session()
            except BaseException as error:
                self._error = error
                if isinstance(error, Exception):
                    for listener in self.listeners:
                        listener.run_broke(self, error)
            with self._guard:  # a retry may have come in as the loop ended
                if self._error or not self._retries:
                    self._idle.set()
                    return
                self._begin_retries()

    def _session(self) -> None:
        """Run until nothing more can be done, and set `report`."""
        with ExitStack() as stack:
            stack.enter_context(environment.using(self.options.env))
            stack.enter_context(hooks.installed())
            self.store = stack.enter_context(self._open_store())
            self.store.clear_abandoned()
            keys = Keys(self.project, self.store, self.plan.secrets)
            site = Site(self.project, self.store, Observer(keys.code))
            lifecycle = Lifecycle(self, self.listeners, keys, self._timeline, self._twins, self.tracer, self.ahead)
            loop = Loop(self, lifecycle, site, self._events)
            try:
                for listener in self.listeners:
                    listener.run_started(self)
                with collection_paused():
                    self._timeline.open(site, keys)
                if not self.options.dry_run:
                    stack.callback(self._timeline.close)
                    if not self._is_in_background:  # else the caller may have changed a global meanwhile
                        stack.callback(self._timeline.note_leftovers)
                loop.run()
                if self.ahead:
                    self.ahead.wait()
            except BaseException:
                self.is_cancelled = True
                raise
            finally:
                loop.close()
                lifecycle.close()
                self._report()
                for close in self.plan.closers:
                    close(self)

    def _report(self) -> None:
        if problem := self.store.settle(_LAST_WRITES_SECONDS if self.is_cancelled else None):
            for listener in self.listeners:
                listener.warned(problem)
        self.store.flush()
        self.report = FinishedRun(self)
        for listener in self.listeners:
            listener.run_finished(self.report)
        for remark, listener in product(self.report.remarks(), self.listeners):
            listener.warned(remark)

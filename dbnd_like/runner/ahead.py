"""Running an interval before those ahead of it in a backfill have ended, with the results of running them in order.

Until its turn, an interval may read and compute, and write files whose paths hold its date. Before anything else that
others could see, it waits. It then checks that what it has read is still so, and otherwise is `Overtaken`.
"""

from __future__ import annotations

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from types import FrameType

from dbnd_like.analysis.effects import CLOCK, NETWORK
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.memo import Forgetful
from dbnd_like.graph.nodes import Export
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe import hooks
from dbnd_like.observe.watch import Watch, running
from dbnd_like.project.origins import is_project_file
from dbnd_like.project.root import Project
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.keys import Keyed, Keys
from dbnd_like.runner.state import RunState


class Overtaken(KeyboardInterrupt):
    """The run has to start again, in its turn. Like Ctrl-C, it ends a task without failing it."""


class Ahead:
    """`wait_for_turn` returns once all earlier intervals have ended, or raises KeyboardInterrupt."""

    def __init__(self, project: Project, start: datetime, end: datetime, wait_for_turn: Callable[[], None]) -> None:
        self.has_turn = False
        self.seconds = 0.0  # that it worked before it had to wait
        self._project = project
        self._wait_for_turn = wait_for_turn
        steps = ((timedelta(days=28), 2), (timedelta(hours=23), 3), (timedelta(hours=1), 4), (timedelta(minutes=1), 5))
        count = next((count for length, count in steps if end - start >= length), 6)
        self._date = re.compile(r"(?<!\d)" + r"[^\d]{0,8}".join(f"{start:%Y %m %d %H %M %S}".split()[:count]))
        self._began = time.monotonic()
        self._guard = threading.RLock()
        self._stop: BaseException | None = None
        self._body = Watch(project, FileDigests(Forgetful()), project.store_folder)
        self._keys_of: dict[Job, str] = {}  # of the jobs that are given files or tables
        self._vouched: set[str] = set()  # keys
        self._run: tuple[RunState, Keys, Callable[[], None]] | None = None

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Around all of it. A process runs one interval at a time."""
        Watch.before_effect = self._before_effect
        try:
            yield
        finally:
            Watch.before_effect = None

    @contextmanager
    def wiring(self) -> Iterator[None]:
        try:
            with hooks.installed(), self._body:
                yield
        except Exception:  # it is met again in its turn, and told of then
            self._wait_for_turn()
            raise Overtaken from None

    def begin(self, state: RunState, keys: Keys, unlock: Callable[[], None]) -> None:
        """`unlock` frees the keys that the run is computing, which an earlier interval may need."""
        self._run = state, keys, unlock

    def keyed(self, job: Job, keyed: Keyed) -> None:
        if keyed.sources:
            self._keys_of[job] = keyed.key

    def starting(self, job: Job, keyed: Keyed) -> None:
        options = job.call.options
        if options.vouches:
            self._vouched.add(keyed.key)
        # A timeout takes a worker, which nothing here could hold up. The limits count the calls of one run.
        is_limited = options.timeout is not None or options.concurrency or options.rate
        if is_limited or not all(self._is_harmless(effect, keyed.key) for effect in keyed.effects):
            self.wait()

    def exporting(self, job: Job) -> None:
        if not all(map(self._is_own_export, job.exports().values())):
            self.wait()

    def failing(self) -> None:
        """What it missed may be the work of an earlier interval."""
        if not self.has_turn:
            self._wait_for_turn()
            raise Overtaken

    def wait(self) -> None:
        with self._guard:
            if not (self.has_turn or self._stop):
                self.seconds = time.monotonic() - self._began
                try:
                    self._take_turn()
                except KeyboardInterrupt as stop:
                    self._stop = stop
            if self._stop:  # also for the task's `finally` blocks, and its threads
                raise self._stop

    def _take_turn(self) -> None:
        if self._run:
            _, _, unlock = self._run
            unlock()
        self._wait_for_turn()
        with self._body.paused():
            if not self._still_holds():
                raise Overtaken
        self.has_turn = True

    def _still_holds(self) -> bool:
        seen = {(*entry, found) for watch in (self._body, *running) for entry, found in list(watch.seen.items())}
        written = {self._project.relative(path) for watch in (self._body, *running) for path in watch.written}
        files = self._body.files
        if self._run:
            state, keys, _ = self._run
            files = state.store.files
            for job in list(state.schedule.jobs.values()):
                if job.record:
                    seen.update((kind, name, found) for kind, name, found in job.record.observed)
            keys.forget_folders()
            try:
                if any(
                    state.schedule.owns(job) and keys.of(job, state.schedule).key != key
                    for job, key in self._keys_of.items()
                ):
                    return False
            except DbndError:
                return False
        written |= {name for kind, name, _ in seen if kind in kinds.WRITTEN and self._date.search(name)}
        inputs = (entry for entry in seen if entry[0] in kinds.INPUTS and entry[1] not in written)
        return all(kinds.state(kind, name, self._project, files) == found for kind, name, found in inputs)

    def _before_effect(self, watch: Watch, effect: str, path: str) -> None:
        if self.has_turn or (watch is self._body and not _is_called_by_project()):
            return
        key = watch.checkpoint_place[1] if watch.checkpoint_place else ""
        if not (self._date.search(self._project.relative(path)) if path else self._is_harmless(effect, key)):
            self.wait()

    def _is_harmless(self, effect: str, key: str) -> bool:
        """Whoever lets a call to a network be reused has said that its time does not matter."""
        return effect.startswith(CLOCK) or (effect.startswith(NETWORK) and key in self._vouched)

    def _is_own_export(self, export: Export) -> bool:
        if export.path:
            return bool(self._date.search(self._project.relative(export.path)))
        return export.is_per_interval


def _is_called_by_project() -> bool:
    """And not by the wiring, which looks whether inputs and tables exist."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("dbnd_like.graph."):
        if is_project_file(frame.f_code.co_filename):
            return frame.f_back is not None  # the outermost is the process's own start
        frame = frame.f_back
    return False

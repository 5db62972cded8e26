"""What the loop, the handle and the listeners all know of a run."""

from __future__ import annotations

import heapq
import itertools
import os
import threading
import time
from collections.abc import Callable

from dbnd_like.graph.plan import Plan
from dbnd_like.project.root import Project
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.passes import Earlier
from dbnd_like.runner.schedule import Schedule
from dbnd_like.store.local import Store


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


class RunState:
    store: Store  # open while the loop turns

    def __init__(self, plan: Plan, project: Project, options: RunOptions) -> None:
        self.id = new_run_id()
        self.plan = plan
        self.project = project
        self.options = options
        self.schedule = Schedule(plan.calls)  # of the current pass
        self.earlier = Earlier()
        self.timers: list[tuple[float, int, Job]] = []  # a heap of jobs that become ready at a time
        self.serials = itertools.count(1)
        self.is_cancelled = False
        self.is_stopping = False  # after a failure, under fail_fast or at the debugger's word
        self.is_behind = False  # a new pass has yet to take over from the last
        self._idle = threading.Event()
        self._idle.set()

    @property
    def is_running(self) -> bool:
        return not self._idle.is_set()

    def requeue(self, job: Job) -> None:
        if self.schedule.owns(job):
            self.schedule.push(job)

    def requeue_after(self, job: Job, seconds: float) -> None:
        heapq.heappush(self.timers, (time.monotonic() + seconds, next(self.serials), job))

    def new_pass(self, is_undone: Callable[[Job], bool]) -> None:
        self.schedule, self.is_behind = self.earlier.next_pass(self.schedule, is_undone), True

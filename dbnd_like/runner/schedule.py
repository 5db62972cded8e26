"""Which jobs are ready. No I/O happens here.

Jobs come into being when the item that they are for does, and each counts the unfinished jobs that it waits for.
Ready jobs are handed out in item order, so that one item flows to the end before the next begins. A job that cannot
run, because of what became of its inputs, is handed out too: `verdict` says so, and the loop finishes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush

from dbnd_like.graph.nodes import GATHERING, Call, Stage
from dbnd_like.runner.jobs import BROKEN, DONE, UNFINISHED, Job, Status
from dbnd_like.store.stored import Stored

Path = tuple[int, ...]
# What a job becomes when an input is in one of these states, in order of precedence.
_VERDICTS = (
    (BROKEN, Status.PARENT_FAILED),
    ({Status.CANCELLED}, Status.CANCELLED),
    ({Status.SKIPPED}, Status.SKIPPED),
    ({Status.WOULD_RUN, Status.MAY_RUN}, Status.MAY_RUN),
)
_GOOD = {*DONE, Status.WOULD_RUN, Status.MAY_RUN}
_TAKES_ALL_ITEMS = (*GATHERING, "cross")
_TOLERATES_SKIPPED = (*_TAKES_ALL_ITEMS, "merge", "collect")


class Schedule:
    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.jobs: dict[tuple[Call, Path], Job] = {}
        self._ready: list[tuple[Path, int, Job]] = []
        self._per_item: dict[Call | None, list[Call]] = {}
        self._succeeded: dict[Call, bool] = {}  # of calls whose items have all finished, whether any did well
        for call in calls:
            self._per_item.setdefault(call.axes[-1] if call.axes else None, []).append(call)
        self._create(None, ())

    def pop(self) -> Job | None:
        while self._ready:
            job = heappop(self._ready)[2]
            if job.call.stage and self._wait_for_stage(job, job.call.stage):
                continue
            if job.call.control not in _TAKES_ALL_ITEMS or not self._wait_for_items(job):
                return job
        return None

    def push(self, job: Job) -> None:
        """Hand a job out again."""
        heappush(self._ready, (job.path, job.call.index, job))

    def upcoming(self, count: int) -> list[Job]:
        """The next few jobs that are ready. They stay where they are."""
        first = [heappop(self._ready) for _ in range(min(count, len(self._ready)))]
        for entry in first:
            heappush(self._ready, entry)
        return [job for _, _, job in first]

    def owns(self, job: Job) -> bool:
        return self.jobs.get((job.call, job.path)) is job

    def finish(self, job: Job) -> None:
        for waiter in job.waiters or ():
            waiter.waiting -= 1
            if not waiter.waiting:
                self.push(waiter)
        job.waiters = None

    def add_item(self, job: Job, outputs: Sequence[Stored], status: Status = Status.SUCCEEDED, reason: str = "") -> Job:
        assert job.items is not None
        item = Job(job.call, (*job.path, len(job.items)))
        item.outputs, item.status, item.reason = outputs, status, reason
        job.items.append(item)
        if self.owns(job):
            self._create(job.call, item.path)
        return item

    def source(self, call: Call, path: Path) -> Job:
        """What holds the outputs of `call` for a job at `path`."""
        job = self.jobs[call, path[: len(call.axes)]]
        return job if job.items is None else job.items[path[len(call.axes)]]

    def below(self, call: Call, path: Path) -> tuple[list[Job], list[Job]]:
        """The jobs that fan out between `path` and `call`, and all the outputs of `call` that they have led to."""
        spreaders: list[Job] = []
        paths = [path]
        for axis in call.out_axes[len(path) :]:
            level = [self.jobs[axis, one] for one in paths]
            spreaders += level
            paths = [item.path for job in level for item in job.items or ()]
        return spreaders, [self.source(call, one) for one in paths]

    def wait_for(self, job: Job, other: Job) -> None:
        """Hand a job out again once the other has finished."""
        self._wait(job, [other])

    def unfinished_before(self, job: Job) -> Job | None:
        """The job of the same call for the item before, or what has yet to give that item, unless it has finished."""
        axes, path = job.call.axes, job.path
        while path and not path[-1]:
            path = path[:-1]
        if not path:
            return None
        path = (*path[:-1], path[-1] - 1)
        while len(path) < len(axes):
            spreader = self.jobs[axes[len(path)], path]
            if spreader.status in UNFINISHED or not spreader.items:
                return spreader if spreader.status in UNFINISHED else None
            path = spreader.items[-1].path
        previous = self.jobs[job.call, path]
        return previous if previous.status in UNFINISHED else None

    def verdict(self, job: Job) -> tuple[Status, str] | None:
        """What becomes of a job that cannot run, and why; None if it can."""
        if {one.status for one in job.inputs} <= DONE:
            return None
        inputs = job.inputs
        if job.call.skips_failed and (job.call.control == "failures" or self.has_good_item(job)):
            excused = set(failed_alone(job))
            inputs = [one for one in inputs if one not in excused]
        return self.judge(inputs, job.call.control in _TOLERATES_SKIPPED)

    def has_good_item(self, job: Job) -> bool:
        """Whether any item of the call that `job` gathers did well, be it within another outer item."""
        return _has_good_item(job) or self._succeeded.get(job.call, False)

    @staticmethod
    def judge(inputs: Sequence[Job], tolerates_skipped: bool = False) -> tuple[Status, str] | None:
        for states, status in _VERDICTS:
            cause = next((one for one in inputs if one.status in states), None)
            if cause is not None and not (status is Status.SKIPPED and tolerates_skipped):
                if cause.status is Status.FAILED:
                    return status, f"{cause.name} failed"
                return status, f"depends on {cause.name}" if cause.status is Status.WOULD_RUN else cause.reason
        return None

    def _create(self, axis: Call | None, path: Path) -> None:
        for call in self._per_item.get(axis, ()):
            job = self.jobs[call, path] = Job(call, path)
            if call.parents or call.after:
                direct = call.after if call.control in _TAKES_ALL_ITEMS else (*call.parents, *call.after)
                job.inputs = [self.source(other, path) for other in direct]
                self._wait(job, job.inputs)
            if not job.waiting:
                self.push(job)

    def _wait(self, job: Job, others: Sequence[Job]) -> None:
        for other in others:
            if other.status in UNFINISHED:
                job.waiting += 1
                if other.waiters is None:
                    other.waiters = [job]
                else:
                    other.waiters.append(job)

    def _wait_for_stage(self, job: Job, stage: Stage) -> bool:
        """Each job waits for the one before, so only the first has to wait for the rivals."""
        depth = len(stage.outer.axes) if stage.outer else 0
        for path in _paths_before(job.path, depth):
            self._wait_for_all(job, stage.users, path)
            if job.waiting or self.below(job.call, path)[1]:
                return bool(job.waiting)
        self._wait_for_all(job, stage.rivals, job.path[:depth])
        return bool(job.waiting)

    def _wait_for_all(self, job: Job, calls: Sequence[Call], path: Path) -> None:
        for call in calls:
            spreaders, outputs = self.below(call, path)
            self._wait(job, [*spreaders, *outputs])

    def _wait_for_items(self, job: Job) -> bool:
        """Wait, one level of fan-out at a time, for all that a gather or a cross takes."""
        needed = [self.source(other, job.path) for other in job.call.after]
        for parent in job.call.parents:
            spreaders, outputs = self.below(parent, job.path)
            self._wait(job, [*spreaders, *outputs])
            # A cross passes a failed item on to its pairs, and to no others.
            needed += spreaders if job.call.control == "cross" else [*spreaders, *outputs]
        job.inputs = needed
        if job.call.skips_failed and not job.waiting and not _has_good_item(job) and failed_alone(job):
            self._wait_for_other_groups(job)
        return bool(job.waiting)

    def _wait_for_other_groups(self, job: Job) -> None:
        """Its own items have all failed. Whether it may go on with none depends on those of other outer items."""
        data = job.call.parents[0]
        self._wait(job, [self.jobs[data.out_axes[0], ()]])
        if not job.waiting and job.call not in self._succeeded:
            spreaders, holders = self.below(data, ())
            is_good = any(one.status in _GOOD for one in holders)
            if is_good or not (left := [one for one in (*spreaders, *holders) if one.status in UNFINISHED]):
                self._succeeded[job.call] = is_good
            else:
                self._wait(job, left[-1:])


def _paths_before(path: Path, shared: int) -> Iterator[Path]:
    """The items before this one, the nearest first, then those before each item around it, within `path[:shared]`."""
    for depth in reversed(range(shared, len(path))):
        for number in reversed(range(path[depth])):
            yield *path[:depth], number


def broken_above(jobs: Iterable[Job]) -> list[Job]:
    """Those of the jobs that failed or could not run, and all that kept them from it."""
    found = dict.fromkeys([job for job in jobs if job.status in BROKEN])
    pending = list(found)
    while pending:
        if (job := pending.pop()).status is Status.PARENT_FAILED:
            causes = [one for one in job.inputs if one.status in BROKEN and one not in found]
            found.update(dict.fromkeys(causes))
            pending += causes
    return list(found)


def failed_alone(job: Job) -> list[Job]:
    """The items of a gather that failed; none if the cause is something that items share."""
    broken = [one for one in job.inputs if one.status in BROKEN]
    return broken if all(len(one.path) > len(job.path) for one in broken_above(broken)) else []


def _has_good_item(job: Job) -> bool:
    data = job.call.parents[0]
    return any(one.call is data and one.items is None and one.status in _GOOD for one in job.inputs)

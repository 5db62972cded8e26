"""What the loop leaves when it stops: jobs and stored results. Users get it as a `Run`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from dbnd_like.errors import DbndError
from dbnd_like.graph.nodes import GATHERING, Node
from dbnd_like.runner.jobs import BROKEN, DONE, Job, Status
from dbnd_like.runner.routing import output_of
from dbnd_like.runner.schedule import Schedule, broken_above
from dbnd_like.runner.state import RunState
from dbnd_like.runner.stored_target import whole
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored
from targets import Target

MOST_FAILURES_SHOWN = 10
_MOST_LEFT_OUT_SHOWN = 3


class FinishedRun:
    def __init__(self, state: RunState) -> None:
        self.id = state.id
        self.name = state.plan.name
        self.env = state.options.env
        self.plan = state.plan
        self._schedule = state.schedule
        self.values = state.store.values
        self.failures = [job for job in self._schedule.jobs.values() if job.failure]
        self.left_out: list[Job] = []  # the failures of a run that went on without them, and so succeeded
        if self.failures and _are_taken_up(self._schedule):
            self.left_out, self.failures = self.failures, []
        if state.is_cancelled:
            self.status = Status.CANCELLED
        else:
            self.status = Status.FAILED if self.failures else Status.SUCCEEDED

    @cached_property
    def jobs(self) -> list[Job]:
        """In graph order. A call that fanned out to no item at all appears once, with the reason."""
        schedule = self._schedule
        found = [job for job in schedule.jobs.values() if job.failure or not job.call.hidden]
        called = {job.call for job in found}
        for call in schedule.calls:
            if call.axes and call not in called and not call.hidden:
                stand_in = Job(call, ())
                verdict = schedule.judge(schedule.below(call.axes[-1], ())[0])
                stand_in.status, stand_in.reason = verdict or (Status.SKIPPED, "there are no items")
                found.append(stand_in)
        return sorted(found, key=lambda job: (job.call.index, job.path))

    @cached_property
    def result(self) -> Any:
        """What the function returned, loaded on first use."""
        stored = self.stored(self.plan.result)
        if stored is None:
            raise DbndError(f"{self.name} has no result: {self.summary() or 'it was a dry run'}")
        return whole(stored, self.values, self.export_of)

    def stored_outputs(self) -> dict[str, Stored]:
        """Those that exist. A task's several outputs are not also one `result`."""
        nodes, last = dict(self.plan.outputs), self.plan.result.task
        if last.control is not None or len(last.output_names) <= 1:
            nodes.setdefault("result", self.plan.result)
        return {name: stored for name, node in nodes.items() if (stored := self.stored(node)) is not None}

    def stored(self, node: Node) -> Stored | None:
        if node.task.out_axes:
            spreaders, holders = self._schedule.below(node.task, ())
            items = [output_of(node, holder) for holder in holders if holder.status in DONE]
            return None if self._schedule.judge([*spreaders, *holders], True) else Stored.of_parts(codecs.LIST, items)
        job = self._schedule.source(node.task, ())
        return output_of(node, job) if job.status in DONE or job.status is Status.SKIPPED else None

    def summary(self, *, tracebacks: bool = False) -> str:
        """What went wrong, naming each failed task with its arguments."""
        if self.failures:
            return _described(self.failures, MOST_FAILURES_SHOWN, tracebacks)
        return "the run was cancelled." if self.status is Status.CANCELLED else "\n".join(self.remarks(tracebacks))

    def remarks(self, tracebacks: bool = False) -> list[str]:
        """What is worth knowing even of a run that succeeded."""
        found = []
        if count := len({(job.call.axes, job.path) for job in self.left_out}):
            lead = f"{count:,} items failed and were" if count > 1 else "1 item failed and was"
            failed = _described(self.left_out, _MOST_LEFT_OUT_SHOWN, tracebacks)
            found.append(f"{lead} left out; the next run tries again.\n{failed}")
        jobs = self._schedule.jobs.values()
        paying = {job.call.definition.name: job.way_to_reuse for job in jobs if job.way_to_reuse}
        return found + [f"{name} calls a network, so every run does that again: {way}." for name, way in paying.items()]

    def export_of(self, stored: Stored) -> Target | None:
        return self._exports.get(stored.digest)

    @cached_property
    def _exports(self) -> dict[str, Target]:
        found = {}
        for job in self._schedule.jobs.values():
            if job.call.exports:
                found.update(export_targets(job))
        return found


def _are_taken_up(schedule: Schedule) -> bool:
    """Whether all that failed went into gathers that skip failed items, and no other gather is left wanting."""
    jobs = schedule.jobs.values()
    takers = [job for job in jobs if job.call.skips_failed and job.status in DONE and schedule.has_good_item(job)]
    taken = set(broken_above([item for job in takers for item in job.inputs]))
    return all(job in taken for job in jobs if job.failure or (job.status in BROKEN and job.call.control in GATHERING))


def _described(jobs: list[Job], most: int, tracebacks: bool) -> str:
    lines = [describe_failure(job, tracebacks) for job in jobs[:most]]
    if more := len(jobs) - len(lines):
        lines.append(f"{more:,} more failed.")
    return "\n".join(lines)


def export_targets(job: Job) -> dict[str, Target]:
    """By the digest of the value."""
    exports = job.call.exports
    return {stored.digest: Target([path], exports[index].config) for index, stored, path in job.written_exports()}


def journal_of(job: Job) -> Mapping[str, Any]:
    """What it logged, now or in the run that computed it."""
    return (job.record.journal if job.record else job.journal) or {}


def describe_failure(job: Job, with_traceback: bool) -> str:
    assert job.failure is not None
    failure = job.failure
    if failure.message.startswith(job.name) or job.call.control:
        return failure.message
    if job.call.hidden and not failure.traceback:  # the user did not write the call, nor its arguments
        return f"{job.name} failed: {failure.message}"
    arguments = ", ".join(f"{name}={entry[1]}" for name, entry in (job.arguments or {}).items())
    detail = f"\n{failure.traceback.rstrip()}" if with_traceback and failure.traceback else f" {failure.message}"
    return f"{job.name}({arguments}) failed:{detail}"

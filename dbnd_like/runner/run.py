"""What a run leaves for its caller: statuses, reasons and results."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError, RunError, suggestion
from dbnd_like.graph.nodes import Node
from dbnd_like.runner.jobs import DONE, Job, Status
from dbnd_like.runner.routing import output_of
from dbnd_like.runner.stored_target import StoredTarget, whole
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored
from targets import Target

if TYPE_CHECKING:
    from dbnd_like.runner.loop import Execution
    from dbnd_like.store.history_types import JobDetails
    from dbnd_like.store.values import Values

MOST_FAILURES_SHOWN = 10


class Logged:
    """What a task logged. A reused task has what it logged in the run that computed it."""

    def _logged(self) -> tuple[JobDetails, Values]:
        raise NotImplementedError

    @property
    def log(self) -> str:
        """What it printed and logged."""
        return "".join(text for _, text in self._logged()[0].log)

    @property
    def dataframes(self) -> dict[str, Any]:
        return dict(self._logged()[0].tables)

    @property
    def artifacts(self) -> Outputs:
        details, values = self._logged()
        return Outputs((key, StoredTarget(stored, values)) for key, stored in details.artifacts.items())


class TaskRun(Logged):
    """What became of one job."""

    def __init__(self, job: Job, values: Values) -> None:
        self._values = values
        self.job = job
        self.name = job.name
        self.status = job.status
        self.reason = job.reason
        self.duration = job.duration
        self.exception = job.failure.exception if job.failure else None

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self._journal().get("metrics", {}))

    def _journal(self) -> Mapping[str, Any]:
        return (self.job.record.journal if self.job.record else self.job.journal) or {}

    def _logged(self) -> tuple[JobDetails, Values]:
        from dbnd_like.store.history_types import JobDetails

        return JobDetails.of_journal(self._journal()), self._values

    def __repr__(self) -> str:
        return f"<{self.name} {self.status}{self.reason and ': ' + self.reason}>"


class Outputs(dict[str, Target]):
    """By name, as keys and as attributes."""

    def __missing__(self, name: str) -> Target:
        raise KeyError(f"there is no output {name!r}. {suggestion(name, self)}")

    def __getattr__(self, name: str) -> Target:
        if name not in self:
            raise AttributeError(f"there is no output {name!r}. {suggestion(name, self)}")
        return self[name]


class Run:
    def __init__(self, execution: Execution) -> None:
        self.id = execution.id
        self.name = execution.plan.name
        self.plan = execution.plan
        self._schedule = execution.schedule
        self._values = execution.store.values
        self.failures = [job for job in self._schedule.jobs.values() if job.failure]
        self.status = (
            Status.CANCELLED if execution.is_cancelled else Status.FAILED if self.failures else Status.SUCCEEDED
        )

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
    def tasks(self) -> list[TaskRun]:
        return [TaskRun(job, self._values) for job in self.jobs]

    @cached_property
    def result(self) -> Any:
        """What the function returned, loaded on first use."""
        return self.load(self.plan.result)

    @cached_property
    def outputs(self) -> Outputs:
        """The outputs that exist, each as a Target: its export if it has one."""
        return Outputs(
            (name, StoredTarget(stored, self._values, self._export_of(stored)))
            for name, stored in self.stored_outputs().items()
        )

    def stored_outputs(self) -> dict[str, Stored]:
        found = {}
        for name, node in {**self.plan.outputs, "result": self.plan.outputs.get("result", self.plan.result)}.items():
            if (
                name == "result"
                and node.task.control is None
                and len(node.task.output_names) > 1
                and "result" not in self.plan.outputs
            ):
                continue
            if (stored := self.stored(node)) is not None:
                found[name] = stored
        return found

    @property
    def task(self) -> Outputs:
        """`run.task.result.load(T)`, and likewise for each named output."""
        found = Outputs(self.outputs)
        if (stored := self.stored(self.plan.result)) is not None:
            found["result"] = StoredTarget(stored, self._values, self._export_of(stored))
        return found

    def stored(self, node: Node) -> Stored | None:
        if node.task.out_axes:
            spreaders, holders = self._schedule.below(node.task, ())
            items = [output_of(node, holder) for holder in holders if holder.status in DONE]
            return None if self._schedule.judge([*spreaders, *holders], True) else Stored.of_parts(codecs.LIST, items)
        job = self._schedule.source(node.task, ())
        return output_of(node, job) if job.status in DONE or job.status is Status.SKIPPED else None

    def load(self, node: Node) -> Any:
        stored = self.stored(node)
        if stored is None:
            raise DbndError(f"{self.name} has no result: {self.summary() or 'it was a dry run'}")
        return whole(stored, self._values, self._export_of)

    def summary(self, *, tracebacks: bool = False) -> str:
        """What went wrong, naming each failed task with its arguments."""
        if not self.failures:
            return "the run was cancelled." if self.status is Status.CANCELLED else ""
        lines = [describe_failure(job, tracebacks) for job in self.failures[:MOST_FAILURES_SHOWN]]
        more = len(self.failures) - len(lines)
        return "\n".join(lines + [f"{more:,} more failed."] * (more > 0))

    def raise_on_failure(self) -> Run:
        if self.status is not Status.SUCCEEDED:
            cause = next((job.failure.exception for job in self.failures if job.failure), None)
            raise RunError(self.summary(), self) from cause
        return self

    def _export_of(self, stored: Stored) -> Target | None:
        return self._exports.get(stored.digest)

    @cached_property
    def _exports(self) -> dict[str, Target]:
        return {
            holder.outputs[index].digest: Target([path], job.call.exports[index].config)
            for job in self._schedule.jobs.values()
            for holder in (job.items or [job] if job.call.exports else ())
            for index, path in (holder.exported or {}).items()
        }

    def _repr_html_(self) -> str:
        from dbnd_like.runner import display

        return display.run_html(self)

    def __repr__(self) -> str:
        return f"<run {self.id} of {self.name}: {self.status}>"


def describe_failure(job: Job, with_traceback: bool) -> str:
    assert job.failure is not None
    failure = job.failure
    if failure.message.startswith(job.name) or job.call.control:
        return failure.message
    arguments = ", ".join(f"{name}={entry[1]}" for name, entry in (job.arguments or {}).items())
    detail = f"\n{failure.traceback.rstrip()}" if with_traceback and failure.traceback else f" {failure.message}"
    return f"{job.name}({arguments}) failed:{detail}"

"""The `Run` that `.run()` gives: statuses, reasons and results."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import RunError
from dbnd_like.history.base import BaseRun, BaseTask, Outputs
from dbnd_like.runner.finished import FinishedRun, journal_of
from dbnd_like.runner.jobs import Job, Status
from dbnd_like.runner.stored_target import StoredTarget
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values

if TYPE_CHECKING:
    from dbnd_like.history.entries import JobDetails


class TaskRun(BaseTask):
    def __init__(self, job: Job, run: FinishedRun) -> None:
        self.job = job
        self.name = job.name
        self.status = job.status
        self.reason = job.reason
        self.duration = job.duration
        self.exception = job.failure.exception if job.failure else None
        self.metrics = dict(journal_of(job).get("metrics", {}))
        self._run = run

    @property
    def _details(self) -> JobDetails:
        from dbnd_like.history.entries import JobDetails

        return JobDetails.of_journal(journal_of(self.job))

    @property
    def _values(self) -> Values:
        return self._run.values


class Run(BaseRun[TaskRun]):
    def __init__(self, finished: FinishedRun) -> None:
        self.id = finished.id
        self.name = finished.name
        self.env = finished.env
        self.status = finished.status
        self.plan = finished.plan
        self._finished = finished

    @cached_property
    def tasks(self) -> list[TaskRun]:
        return [TaskRun(job, self._finished) for job in self._finished.jobs]

    @property
    def result(self) -> Any:
        return self._finished.result

    @cached_property
    def outputs(self) -> Outputs:
        """Each is its export, if it has one."""
        return Outputs((name, self._target(stored)) for name, stored in self._finished.stored_outputs().items())

    @property
    def task(self) -> Outputs:
        """`run.task.result.load(T)`, and likewise for each named output."""
        found = Outputs(self.outputs)
        if (stored := self._finished.stored(self.plan.result)) is not None:
            found["result"] = self._target(stored)
        return found

    root_task = task

    def summary(self, *, tracebacks: bool = False) -> str:
        """What went wrong, naming each failed task with its arguments."""
        return self._finished.summary(tracebacks=tracebacks)

    def raise_on_failure(self) -> Run:
        if self.status != Status.SUCCEEDED:
            cause = next((job.failure.exception for job in self._finished.failures if job.failure), None)
            raise RunError(self.summary(), self) from cause
        return self

    def _target(self, stored: Stored) -> StoredTarget:
        return StoredTarget(stored, self._finished.values, self._finished.export_of(stored))

    def _repr_html_(self) -> str:
        from dbnd_like.reports.notebook import run_html

        return run_html(self._finished)


class UnstartedRun(BaseRun[TaskRun]):
    """What `on_failure` is given if the run could not start."""

    def __init__(self, run_id: str, name: str, env: str | None, errors: list[str]) -> None:
        self.id = run_id
        self.name = name
        self.env = env
        self.status = Status.FAILED
        self.errors = errors

    @property
    def tasks(self) -> list[TaskRun]:
        return []

    @property
    def result(self) -> Any:
        raise RunError(f"{self.name} has no result: {self.summary()}", self)

    @property
    def outputs(self) -> Outputs:
        return Outputs()

    def summary(self, *, tracebacks: bool = False) -> str:
        return "\n".join(self.errors)

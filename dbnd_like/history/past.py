"""Past runs from Python: their results, metrics and logs, and the exact inputs of a task that failed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError, StoreError, suggestion
from dbnd_like.history import portable
from dbnd_like.history.base import BaseRun, BaseTask, Outputs
from dbnd_like.history.entries import JobDetails, JobEntry, RunDetails
from dbnd_like.history.inputs import load_input
from dbnd_like.history.reader import History
from dbnd_like.project.root import Project
from dbnd_like.runner.jobs import Status
from dbnd_like.runner.routing import NOTHING
from dbnd_like.runner.stored_target import StoredTarget, whole
from dbnd_like.store import stored as codecs
from dbnd_like.store.blobs import Damaged
from dbnd_like.store.location import store_folder, store_location
from dbnd_like.store.opening import open_store
from dbnd_like.store.runs.rows import MetricPoint, Results, RunSummary
from dbnd_like.store.screening import ABSENT
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values

if TYPE_CHECKING:
    from pandas import DataFrame

Location = str | os.PathLike[str] | None


def load_run(run: str = "last", *, store: Location = None) -> PastRun:
    """A run by its id, the start or end of its id, `last`, `last~1`, or a name for the newest run of that."""
    past = _PastStore(store)
    with past.history() as history:
        return PastRun(history.find(run), past)


def runs(
    name: str | None = None, *, status: str | None = None, limit: int | None = None, store: Location = None
) -> list[PastRun]:
    """Newest first."""
    past = _PastStore(store)
    with past.history() as history:
        return [PastRun(summary, past) for summary in history.runs(limit, name=name, status=status)]


def metric(key: str, *, task: str | None = None, name: str | None = None, store: Location = None) -> list[MetricPoint]:
    """A metric across the runs of `name`, or all runs, oldest first. `pandas.DataFrame` takes the list as it is."""
    with History(store) as history:
        return history.metric(key, call=task, run_name=name)


def trials(name: str, *, store: Location = None) -> DataFrame:
    """A row for each job of a task or pipeline that logged metrics, with the parameters that differ between them."""
    from pandas import DataFrame, to_datetime

    from dbnd_like.history.trial_table import trial_table

    with History(store) as history:
        table = trial_table(history, name)
    frame = DataFrame([row.cells for row in table.rows], columns=table.columns)
    started = table.own["started"]
    zone = datetime.now().astimezone().tzinfo
    return frame.assign(**{started: to_datetime(frame[started], unit="s", utc=True).dt.tz_convert(zone)})


class _PastStore:
    """The store that runs were read from, whatever the current folder becomes."""

    def __init__(self, store: Location) -> None:
        self._project = Project.find()
        self._location = store_location(store)
        self._folder = store_folder(store)

    def history(self) -> History:
        return History(self._folder)

    @cached_property
    def values(self) -> Values:
        with open_store(self._project, self._location) as store:
            return store.values

    def load(self, what: str, stored: Stored, load: Callable[[Stored, Values], object] | None = None) -> Any:
        try:
            if load is None and not all(os.path.exists(self.values.blobs.fetched(name)) for name in stored.blobs()):
                raise Damaged("")  # chunks are read later, one by one
            return load(stored, self.values) if load else whole(portable.revived(stored), self.values)
        except Damaged:
            raise StoreError(f"{what} was dropped from the cache, or is damaged. Run it again.") from None
        except DbndError as error:
            raise DbndError(f"cannot load {what}: {error}") from error
        except Exception as error:
            raise DbndError(
                f"cannot load {what}: {type(error).__name__}: {error}. "
                "Load it with the code and the versions that stored it, or run it again."
            ) from error

    def targets(self, found: Mapping[str, Stored]) -> Outputs:
        return Outputs(
            (name, StoredTarget(portable.revived(stored), self.values))
            for name, stored in found.items()
            if all(leaf.codec != ABSENT for leaf in stored.leaves())
        )


class PastRun(BaseRun["PastTask"]):
    def __init__(self, summary: RunSummary, store: _PastStore) -> None:
        self.id = summary.id
        self.name = summary.name
        self.env = summary.env
        self.errors = list(summary.errors)  # why it could not start
        self.status = summary.status
        self.started = datetime.fromtimestamp(summary.started).astimezone()
        self.duration = summary.duration
        self._store = store

    @cached_property
    def _details(self) -> RunDetails:
        with self._store.history() as history:
            return history.run(self.id)

    @cached_property
    def _results(self) -> Results:
        with self._store.history() as history:
            return history.results(self.id)

    @property
    def parameters(self) -> dict[str, str]:
        """As they are shown."""
        return {parameter.name: parameter.value for parameter in self._details.parameters}

    @cached_property
    def tasks(self) -> list[PastTask]:
        return [PastTask(job, self.id, self._store) for job in self._details.jobs]

    @cached_property
    def result(self) -> Any:
        if (stored := self._results.whole) is None:
            raise DbndError(f"run {self.id} has no result: its status is {self.status}. Its tasks may have one.")
        return self._store.load(f"the result of run {self.id}", stored)

    @cached_property
    def outputs(self) -> Outputs:
        return self._store.targets(self._results.outputs)


class PastTask(BaseTask):
    def __init__(self, job: JobEntry, run_id: str, store: _PastStore) -> None:
        self.name = job.name
        self.status = job.status
        self.reason = job.reason
        self.duration = job.duration
        self.metrics = job.metrics
        self.error = job.failure
        self.made_by = job.made_by or (run_id if job.status == Status.SUCCEEDED else None)
        self._job = job
        self._title = f"{job.name} in run {run_id}"
        self._store = store

    @cached_property
    def _details(self) -> JobDetails:
        with self._store.history() as history:
            return history.details(self._job)

    @property
    def _values(self) -> Values:
        return self._store.values

    @property
    def parameters(self) -> dict[str, str]:
        """As they are shown."""
        return {parameter.name: parameter.value for parameter in self._job.parameters}

    @property
    def traceback(self) -> str:
        return self._details.traceback

    @cached_property
    def result(self) -> Any:
        """Several outputs come as a tuple, and the items of a task that fans out as a list."""
        if not self._job.is_done:
            raise DbndError(f"{self._title} has no result: its status is {self.status}.")
        if not self._details.items and not self._job.fans_out:
            raise DbndError(f"the result of {self._title} could not be stored.")
        outputs = list(self._outputs_by_item())
        return self._store.load(
            f"the result of {self._title}", Stored.of_parts(codecs.LIST, outputs) if self._job.fans_out else outputs[0]
        )

    def _outputs_by_item(self) -> Iterator[Stored]:
        for outputs in self._details.items:
            if len(outputs) > 1 and self._job.call.output_names[0] == "result":
                outputs = outputs[1:] if outputs[0].digest == NOTHING.digest else outputs[:1]
            yield outputs[0] if len(outputs) == 1 else Stored.of_parts(codecs.TUPLE, outputs)

    @cached_property
    def outputs(self) -> Outputs:
        return self._store.targets(self._details.outputs(self._job))

    @cached_property
    def inputs(self) -> Mapping[str, Any]:
        """The arguments that a failed task was called with: `fit(**task.inputs)` calls it again."""
        if self.status != Status.FAILED:
            raise DbndError(f"{self._title} did not fail, and only the inputs of a failed task are kept.")
        if not self._job.code:
            raise DbndError(f"{self._title} failed before it was called: {self.error}")
        return _Inputs(self._details.inputs, self._title, self._store)


class _Inputs(Mapping[str, Any]):
    """Each is loaded afresh when it is asked for, so a call that changes one does not spoil the next."""

    def __init__(self, stored: Mapping[str, Stored], title: str, store: _PastStore) -> None:
        self._absent = {
            name: leaf.data for name, one in stored.items() for leaf in one.leaves() if leaf.codec == ABSENT
        }
        self._stored = {name: one for name, one in stored.items() if name not in self._absent}
        self._title = title
        self._store = store

    def __getitem__(self, name: str) -> Any:
        if name in self._absent:
            raise KeyError(f"{name!r} was not kept, because {self._absent[name]}. Pass it yourself.")
        if name not in self._stored:
            raise KeyError(f"{self._title} has no input {name!r}. {suggestion(name, self._stored)}")
        return self._store.load(f"the input {name!r} of {self._title}", self._stored[name], load_input)

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __repr__(self) -> str:
        left_out = f"; not kept: {', '.join(self._absent)}" if self._absent else ""
        return f"<inputs of {self._title}: {', '.join(self._stored) or 'none'}{left_out}>"

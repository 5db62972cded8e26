"""Reading past and live runs. It unpickles nothing, imports no project code, and never creates a store."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Sequence

from dbnd_like.errors import UsageError
from dbnd_like.history import curves
from dbnd_like.history.entries import MOST_WAITING_ITEMS, CallEntry, JobDetails, JobEntry, RunDetails, parameters_of
from dbnd_like.history.graph import decoded_origins, graph_calls
from dbnd_like.runner.jobs import Status
from dbnd_like.store.location import store_folder
from dbnd_like.store.runs import drafts
from dbnd_like.store.runs.queries import RunQueries
from dbnd_like.store.runs.rows import INTERRUPTED, RUNNING, JobNotes, JobRow, RunSummary
from dbnd_like.store.stored import Stored


class History(RunQueries):
    """The runs of the store that is given or configured."""

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        super().__init__(store_folder(store))

    def find(self, reference: str) -> RunSummary:
        """A run by its id, the start or end of its id, `last`, `last~N`, or a name for the newest run of that."""
        if exact := self.summary(reference):
            return exact
        word, _, back = reference.partition("~")
        if not back or (back.isdecimal() and len(back) < 10):
            if named := self.runs(1, int(back or 0), name=None if word == "last" else word):
                return named[0]
            ids = self.ids_matching(reference) if reference else []
            if len(ids) > 1:
                raise UsageError(f"{len(ids):,} runs match {reference!r}, such as {ids[0]}. Give more of the id.")
            if ids and (only := self.summary(ids[0])):
                return only
        if not self.count():
            raise UsageError(f"no run is recorded in {self.folder}. Start one with dbnd run.")
        raise UsageError(f"there is no run {reference!r}. dbnd runs lists them, and `last` names the newest.")

    def run(self, reference: str) -> RunDetails:
        return self.whole(self.find(reference))

    def whole(self, summary: RunSummary) -> RunDetails:
        graph = self.graph(summary.id)
        if graph is None:
            return RunDetails(summary, [], [], [])
        calls = graph_calls(graph)
        jobs = {(row.call, tuple(row.path)): _entry(row, calls[row.call], summary) for row in self.jobs(summary.id)}
        if summary.id in (drafted := drafts.listed(self.folder)).values():
            jobs = {place: self._with_draft(job, summary.id, drafted) for place, job in jobs.items()}
        stop = "interrupted" if summary.status == INTERRUPTED else "stopped"
        waiting = (Status.PENDING, "") if summary.status == RUNNING else (Status.CANCELLED, f"the run was {stop}")
        if summary.status != Status.SUCCEEDED:
            _add_waiting_items(jobs, calls, waiting)
        begun = {number for number, _ in jobs}
        for call in calls:
            if call.number not in begun and not call.hidden:
                jobs[call.number, ()] = JobEntry(call, (), *waiting)
        pipelines = [
            (name, parameters_of(arguments, decoded_origins(origins)))
            for name, arguments, origins in graph["pipelines"]
        ]
        return RunDetails(summary, calls, [jobs[place] for place in sorted(jobs)], pipelines)

    def details(self, job: JobEntry) -> JobDetails:
        if isinstance(job.details, str):
            row = self.details_row(job.details)
            found = JobDetails.of_journal(row.journal)._replace(
                items=row.items, observed=row.observed, traceback=row.traceback, inputs=row.inputs
            )
        else:
            found = JobDetails([[job.details]]) if isinstance(job.details, Stored) else JobDetails()
        if job.drafted_curves and not found.curves:
            found = found._replace(curves=curves.drafted(*job.drafted_curves))
        if job.draft:
            found = found._replace(log=found.log or job.draft.log, tables=found.tables or job.draft.tables)
            return found._replace(
                artifacts=found.artifacts or job.draft.artifacts, copies=found.copies or job.draft.copies
            )
        return found

    def _with_draft(self, job: JobEntry, run_id: str, drafted: Collection[str]) -> JobEntry:
        """A job that has not come to an end of its own has only the draft of what it logged."""
        if job.is_done:
            return job
        path = drafts.path_of(self.folder, run_id, job.name)
        if path not in drafted or not (draft := drafts.read(path)):
            return job
        job = job._replace(drafted_curves=(path, draft.get("curve_keys", ())))
        return job._replace(
            notes={"metrics": draft.get("metrics", {}), **job.notes}, draft=JobDetails.of_journal(draft)
        )


def _add_waiting_items(
    jobs: dict[tuple[int, tuple[int, ...]], JobEntry], calls: Sequence[CallEntry], waiting: tuple[str, str]
) -> None:
    """The history has no rows for the items that a run has not got to, but their fan-out tells how many there are."""
    counts: dict[int, list[tuple[tuple[int, ...], int]]] = defaultdict(list)
    for (number, path), job in jobs.items():
        if 0 < (count := job.notes.get("items", 0)) <= MOST_WAITING_ITEMS:
            counts[number].append((path, count))
    fanning = {number for call in calls for number in call.axes}
    for call in calls:
        if call.axes and (not call.hidden or call.number in fanning):
            notes: JobNotes = {"is_open": True} if call.number in fanning else {}
            for path in ((*outer, index) for outer, count in counts[call.axes[-1]] for index in range(count)):
                if (call.number, path) not in jobs:
                    jobs[call.number, path] = JobEntry(call, path, *waiting, notes=notes)


def _entry(row: JobRow, call: CallEntry, run: RunSummary) -> JobEntry:
    started = run.started + row.offset / 1e6 if row.offset else 0.0
    status, duration = row.status, row.micros / 1e6
    if status == RUNNING:
        duration = max(0.0, run.started + run.duration - started)
        status = RUNNING if run.status == RUNNING else INTERRUPTED
    return JobEntry(call, tuple(row.path), status, row.reason, started, duration, *row[6:])

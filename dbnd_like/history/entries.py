"""What the history tells of a run. All of it is plain data, with secrets already masked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.graph.description import describe, lacks_text
from dbnd_like.redaction import redact
from dbnd_like.runner.jobs import DONE, job_name
from dbnd_like.store.records import COPIES, artifacts_of
from dbnd_like.store.runs.rows import JobNotes, RunSummary
from dbnd_like.store.stored import LIST, PLAIN, Stored

if TYPE_CHECKING:
    from dbnd_like.store.runs.curves import Curve
    from dbnd_like.tracking.tables import TableProfile

MOST_WAITING_ITEMS = 200_000  # of one fan-out, that are listed though they have not begun


class CallEntry(NamedTuple):
    """A node of a run's graph. It has one job, or one for each item that it fans out over."""

    number: int
    name: str
    task: str  # the function's name, or the step of flow control
    scope: str  # the pipelines around it, as outer/inner
    hidden: bool  # flow control, which reports leave out
    parents: Sequence[int]  # whose values it takes
    after: Sequence[int]  # whom it only waits for
    axes: Sequence[int]  # the calls that fan out above it, outermost first
    output_names: Sequence[str]
    origins: Mapping[str, str]  # for parameters that were not given in code


class Parameter(NamedTuple):
    name: str
    value: str  # as it is shown: a short repr, a path, or <DataFrame 40 x 3>
    origin: str  # code, default, --set, a variable, a settings file, or a ResultOrigin
    digest: str  # empty if it is not significant
    files: Mapping[str, str]  # path -> digest, if it names files


class JobEntry(NamedTuple):
    call: CallEntry
    path: tuple[int, ...]
    status: str  # a task status, or pending, running or interrupted
    reason: str = ""
    started: float = 0.0  # 0 if it did not run
    duration: float = 0.0
    key: str = ""
    code: str = ""  # the digest of its code
    made_by: str = ""  # for a reused job, the run that computed it
    arguments: Mapping[str, Sequence[Any]] = {}  # as in Record.arguments
    details: str | Stored | None = None  # as in JobRow; `History.details` reads them
    notes: JobNotes = {}
    draft: JobDetails | None = None  # what it has logged so far, if it has not ended by itself
    drafted_curves: tuple[str, Sequence[str]] | None = None  # that draft's file, and the keys of its curves

    @property
    def is_done(self) -> bool:
        return self.status in DONE

    @property
    def name(self) -> str:
        return job_name(self.call.name, self.path)

    @property
    def parameters(self) -> list[Parameter]:
        return parameters_of(self.arguments, self.call.origins)

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self.notes.get("metrics", {}))

    @property
    def failure(self) -> str:
        return self.notes.get("failure", "")

    @property
    def retries(self) -> list[str]:
        """What each earlier attempt failed with."""
        return list(self.notes.get("retries", ()))

    @property
    def warnings(self) -> list[str]:
        return list(self.notes.get("warnings", ()))

    @property
    def fans_out(self) -> bool:
        return "fans_out" in self.notes

    @property
    def version(self) -> str:
        return self.notes.get("version", "")

    @property
    def exports(self) -> list[tuple[str, str]]:
        """Each output's name, and the path that it was written to, from the project's root."""
        return [(self.call.output_names[index], path) for index, path in self.notes.get("exports", ())]


class JobDetails(NamedTuple):
    """The bulky part of a job, which is read only when it is asked for."""

    items: Sequence[Sequence[Stored]] = ()  # its outputs; a job that fans out has such a list for each item
    observed: Sequence[Sequence[str]] = ()  # (kind, name, state) of what it was seen to read and write
    log: Sequence[Sequence[str]] = ()  # (stream, text) in order; the streams are stdout, stderr and log
    tables: Mapping[str, TableProfile] = {}  # from log_dataframe
    artifacts: Mapping[str, Stored] = {}
    traceback: str = ""
    inputs: Mapping[str, Stored] = {}  # a failed job's exact arguments
    copies: Mapping[str, Stored] = {}  # a file for each artifact that is a table
    curves: Mapping[str, Curve] = {}

    @classmethod
    def of_journal(cls, journal: Mapping[str, Any]) -> JobDetails:
        return cls(
            log=journal.get("log", ()),
            tables=journal.get("tables", {}),
            artifacts=artifacts_of(journal),
            copies=artifacts_of(journal, COPIES),
            curves=journal.get("curves", {}),
        )

    def with_texts(self, parameters: Iterable[Parameter]) -> list[Parameter]:
        """A failed job's arguments are kept, so a long text among them can be shown, and not just its length."""
        return [one._replace(value=self._whole(one)) if lacks_text(one.value) else one for one in parameters]

    def _whole(self, parameter: Parameter) -> str:
        if kept := self.inputs.get(parameter.name):
            text = list(kept.leaves())[-1]  # its hint may come first
            if text.codec == PLAIN and describe(text.data) == parameter.value:
                return redact(repr(text.data))
            if len(kept.shown) > len(parameter.value):
                return kept.shown
        return parameter.value

    def outputs(self, job: JobEntry) -> dict[str, Stored]:
        """By name. For a job that fans out, each is the list of that output of all its items."""
        if job.fans_out and job.is_done:
            names = enumerate(job.call.output_names)
            return {name: Stored.of_parts(LIST, [item[index] for item in self.items]) for index, name in names}
        return dict(zip(job.call.output_names, self.items[0], strict=False)) if self.items else {}


class RunDetails(NamedTuple):
    summary: RunSummary
    calls: Sequence[CallEntry]  # in running order, hidden ones too
    all_jobs: Sequence[JobEntry]  # in graph order, hidden ones too
    pipelines: Sequence[tuple[str, Sequence[Parameter]]]  # the root first, if it is a pipeline

    @property
    def jobs(self) -> list[JobEntry]:
        """Those that reports show. A call that has no job yet appears once, as pending."""
        return [job for job in self.all_jobs if not job.call.hidden or job.failure]

    @property
    def parameters(self) -> Sequence[Parameter]:
        """Those of the pipeline or task that was run."""
        if self.pipelines:
            return self.pipelines[0][1]
        return next((job.parameters for job in self.all_jobs if job.call.name == self.summary.name), [])

    @property
    def open_calls(self) -> set[int]:
        """Those that may have more items than `jobs` has, since a fan-out above them has not come to its end."""
        unended = {
            job.call.number
            for job in self.all_jobs
            if job.notes.get("is_open") or (not job.is_done and job.notes.get("items", 0) > MOST_WAITING_ITEMS)
        }
        with_items = {job.call.number for job in self.all_jobs if job.path}
        return {call.number for call in self.calls if call.number in with_items and not unended.isdisjoint(call.axes)}

    def traced_parameters(self, job: JobEntry) -> list[Parameter]:
        """Code that passes on a parameter of the run is the usual case, and its origin the one that users look for."""
        given = {one.name: one for one in self.parameters if one.origin != "code"} if self.pipelines else {}
        return [
            one._replace(origin=f"code, as {self.summary.name}.{one.name} ({given[one.name].origin})")
            if one.origin == "code" and one.name in given and given[one.name].value == one.value
            else one
            for one in job.parameters
        ]

    @property
    def edges(self) -> list[tuple[int, int]]:
        return visible_edges(self.calls)


def parameters_of(arguments: Mapping[str, Sequence[Any]], origins: Mapping[str, str]) -> list[Parameter]:
    return [
        Parameter(name, shown, origins.get(name, "code"), digest, files[0] if files else {})
        for name, (digest, shown, *files) in arguments.items()
    ]


def visible_sources(calls: Sequence[CallEntry]) -> list[list[int]]:
    """For each call, the visible calls that it comes straight after, looking through flow control."""
    sources: list[list[int]] = []
    for call in calls:
        found: dict[int, None] = {}
        for other in (*call.parents, *call.after):
            found.update(dict.fromkeys(sources[other] if calls[other].hidden else [other]))
        sources.append(list(found))
    return sources


def visible_edges(calls: Sequence[CallEntry]) -> list[tuple[int, int]]:
    """(from, to) by call number, between visible calls."""
    sources = visible_sources(calls)
    return [(source, call.number) for call in calls if not call.hidden for source in sources[call.number]]

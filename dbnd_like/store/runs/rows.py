"""What the tables of runs hold, decoded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from dbnd_like.store.records import kept_by
from dbnd_like.store.stored import PLAIN, Stored

RUNNING, INTERRUPTED = "running", "interrupted"
Place = tuple[int, tuple[int, ...]]  # the number of a call, and the path of an item


class RunSummary(NamedTuple):
    id: str
    name: str
    status: str  # running, succeeded, failed, cancelled or interrupted
    started: float  # seconds since the epoch
    duration: float  # so far, if it is running; until it was last heard of, if it was interrupted
    counts: Mapping[str, int]  # job status -> how many; jobs that have not begun are left out
    env: str | None = None
    errors: Sequence[str] = ()  # why it could not start


class MetricPoint(NamedTuple):
    run_id: str
    run_name: str
    started: float
    job: str
    value: Any


class JobNotes(TypedDict, total=False):
    """What few jobs have."""

    metrics: dict[str, Any]
    failure: str
    retries: list[str]
    fans_out: bool
    items: int  # how many it has given, or is known to be going to give
    is_open: bool  # it may have more than that to give
    warnings: list[str]
    version: str
    kept: list[str]  # as in Record
    exports: list[tuple[int, str]]  # the number of an output, and its path


class JobRow(NamedTuple):
    call: int
    path: Sequence[int]
    status: str
    reason: str
    offset: int  # microseconds from the run's start; 0 if it did not run
    micros: int  # how long it took
    key: str
    code: str
    made_by: str
    arguments: Mapping[str, Sequence[Any]]
    details: str | Stored | None = None  # the name of its DetailsRow; or its one small output, if it has nothing else
    notes: JobNotes = {}


def job_rows(batch: Sequence[Any]) -> Iterator[JobRow]:
    """A batch holds whole rows, and the columns of those jobs that have nothing but one small output."""
    rows, columns = batch
    for row in rows:
        yield JobRow(*row)
    count = len(columns[0])
    filled = [column if len(column) == count else column * count for column in columns]  # one value stands for all
    for *fields, digest, data in zip(*filled, strict=True):
        fields.append(Stored.from_json(data) if isinstance(data, list) else Stored(digest, PLAIN, data))
        yield JobRow(*fields)


class DetailsRow(NamedTuple):
    items: Sequence[Sequence[Stored]]  # the outputs; a job that fans out has such a list for each item
    observed: Sequence[Sequence[str]]  # (kind, name, state) of what it was seen to read and write
    journal: Mapping[str, Any]  # what it logged, less the metrics
    traceback: str
    inputs: Mapping[str, Stored]  # a failed job's exact arguments

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> DetailsRow:
        items, observed, journal, traceback, inputs = fields
        items = [[Stored.from_json(output) for output in item] for item in items]
        return cls(items, observed, journal, traceback, {name: Stored.from_json(one) for name, one in inputs.items()})

    def stored(self) -> Iterator[Stored]:
        for outputs in self.items:
            yield from outputs
        yield from kept_by(self.journal)
        yield from self.inputs.values()


class Results(NamedTuple):
    """In the form of history/portable.py."""

    whole: Stored | None  # what the run's function returned
    outputs: Mapping[str, Stored]

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Results:
        """The values, each once; the number of the whole result; and that of each named output."""
        encoded, whole, numbers = fields
        values = [Stored.from_json(one) for one in encoded]
        return cls(None if whole is None else values[whole], {name: values[number] for name, number in numbers.items()})


class TrialsPart(NamedTuple):
    """As history/trial_notes.py makes it."""

    fields: dict[str, dict[str, object]]  # of arguments, by their digest
    pairs: list[tuple[Place, list[Place]]]  # each item of a `cross`, and the two that it was made of


class ExportRow(NamedTuple):
    digest: str
    run_id: str
    whole: str  # the path that the task exported: this one, or the folder that it is a file of

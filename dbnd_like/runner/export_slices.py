"""Which slice of a folder a job's export fills: that of its interval or date, and of its partition parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time

from dbnd_like.fingerprint.values import Hasher, Unhashable, text_digest
from dbnd_like.graph.frozen import Frozen, holes_of
from dbnd_like.graph.nodes import Node
from dbnd_like.graph.plan import Plan
from dbnd_like.params.signature import TARGET_DATE
from dbnd_like.params.source import Source
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.routing import output_of
from dbnd_like.runner.schedule import Schedule
from dbnd_like.store import stored as codecs
from dbnd_like.store.values import Values
from targets.slices import Slice

_PERIODS = ("interval_start", "interval_end", TARGET_DATE)


class Slicer:
    def __init__(self, values: Values, plan: Plan, schedule: Callable[[], Schedule]) -> None:
        self._values = values
        self._plan = plan
        self._schedule = schedule
        self._pipelines = {name: arguments for name, arguments, _ in plan.pipelines}

    def slice_of(self, job: Job, pipeline: str | None, columns: Iterable[str]) -> Slice:
        """`pipeline` is the one whose result the job collects, if any."""
        upstream = self.upstream_of(job)
        periods = (self._parameter(name, job, pipeline, upstream) for name in _PERIODS)
        period = next((one for one in periods if one is not None), self._plan.period)
        given = {name: self._parameter(name, job, pipeline, upstream) for name in sorted(columns)}
        parameters = tuple((name, _digest(value)) for name, value in given.items() if value is not None)
        return Slice("" if period is None else _moment(period) or _digest(period), parameters)

    def _parameter(self, name: str, job: Job, pipeline: str | None, upstream: Sequence[Job]) -> object:
        """Its value in the job, or in the nearest pipeline around it, or the one value that it has further up."""
        for value in self._arguments(name, job, pipeline):
            if value is not None:
                return value
        values = [next(self._arguments(name, other), None) for other in upstream]
        distinct = {_digest(value): value for value in values if value is not None}
        return distinct.popitem()[1] if len(distinct) == 1 else None

    def _arguments(self, name: str, job: Job, pipeline: str | None = None) -> Iterator[object]:
        call = job.call
        if not call.control and name in call.arguments:
            yield self._value(call.arguments[name], job)
        for around in (pipeline, *reversed(call.scope.split("/"))):
            if name in (arguments := self._pipelines.get(around or "", {})):
                yield self._value(arguments[name], job)

    def _value(self, argument: object, job: Job) -> object:
        """None for a table or another large value, which does not choose a slice but is its content."""
        if isinstance(argument, Node):
            holders = [other for other in job.inputs if other.call is argument.task]
            outputs = [output_of(argument, holder) for holder in holders if holder.items is None][:1]
            is_small = outputs and outputs[0].codec in (codecs.PLAIN, codecs.INLINE) and outputs[0].preview is None
            return self._values.load(outputs[0]) if is_small else None
        if isinstance(argument, Source):
            return argument.target.path
        if holes_of(argument):
            return None
        return argument.thaw(lambda hole: None) if isinstance(argument, Frozen) else argument

    def upstream_of(self, job: Job) -> list[Job]:
        """All the jobs that it waited for, directly or not."""
        found, pending, jobs = dict[Job, None](), list(job.inputs), self._schedule().jobs
        while pending:
            other = pending.pop()
            other = jobs.get((other.call, other.path)) or jobs[other.call, other.path[:-1]]  # an item's is its job
            if other not in found:
                found[other] = None
                pending += other.inputs
        return list(found)


def _moment(value: object) -> str:
    """One spelling for a date or a time, however it is given; a midnight is its date. Empty for other values."""
    if isinstance(value, str) and "-" in value:
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime) and value.time() != time():
        moment = value.astimezone(UTC) if value.tzinfo else value
        return f"{moment:%Y-%m-%dT%H%M%S%f}".removesuffix("000000")
    return f"{value:%Y-%m-%d}" if isinstance(value, date) else ""


def _digest(value: object) -> str:
    if isinstance(value, str | int | float | date):
        return text_digest(_moment(value) or str(value))
    try:
        return Hasher().digest(value)
    except Unhashable:
        return text_digest(type(value).__name__)

"""The intervals that have yet to run, oldest first, and the arguments that each gives a flow or pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime

from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition, Invocation
from dbnd_like.params.signature import TARGET_DATE
from dbnd_like.schedules.intervals import DagContext, Timetable
from dbnd_like.schedules.ledger import Ledger

Interval = tuple[datetime, datetime]


def due(schedule: Timetable, ledger: Ledger, now: datetime) -> Iterator[Interval]:
    """All that has not run, from the last complete interval at the time of the schedule's first start."""
    start, end = schedule.last_complete(now)
    ledger.since = ledger.since or start
    return _between(schedule, ledger, ledger.since, end)


def backfill(
    schedule: Timetable, ledger: Ledger | None, first: datetime, last: datetime | None, now: datetime
) -> Iterator[Interval]:
    """The complete intervals that start from `first` on and end by `last`. With no ledger, also those that have run."""
    complete = schedule.last_complete(now)[1]
    start, end = schedule.boundary_from(first), min(last or complete, complete)
    if schedule.following(start)[0] > end:
        span = " and ".join(moment.astimezone(schedule.zone).isoformat(" ") for moment in (first, last or now))
        raise UsageError(f"no complete interval lies between {span}. Widen --from and --to.")
    return _between(schedule, ledger, start, end)


def finished(schedule: Timetable, ledger: Ledger, after: datetime, now: datetime) -> Iterator[Interval]:
    """Those that have run, and that ended after `after`."""
    first, last = schedule.last_complete(after)[1], schedule.last_complete(now)[1]
    for start, end in ledger.done:
        if end > first:
            yield from _between(schedule, None, max(start, first), min(end, last))


def _between(schedule: Timetable, ledger: Ledger | None, start: datetime, last: datetime) -> Iterator[Interval]:
    """After a change of schedule, an interval is cut short where time has already been covered."""
    while True:
        start, covered = ledger.gap(start) if ledger else (start, None)
        end = schedule.following(start)[0]
        end = min(end, covered or end)
        if end > last:
            return
        yield start, end
        start = end


def invocation_for(definition: Definition[..., object], context: DagContext) -> Invocation:
    """A function gets those fields of the context that it declares; its tasks inherit `task_target_date`."""
    params = definition.signature.params
    arguments: dict[str, object] = {TARGET_DATE: context.interval_start.date()}
    for name, moment in context._asdict().items():
        if name in params:
            arguments[name] = _as_type(moment, params[name].hint)
    return definition.task(**arguments)


def _as_type(moment: datetime, hint: object) -> date | str:
    if hint is date:
        return moment.date()
    return moment.isoformat() if hint is str else moment

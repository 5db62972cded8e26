"""Schedules, and the intervals into which they cut time. Each interval begins where the one before it ended."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.params.parsing import parse_duration

GRANULARITIES = ("second", "minute", "hour", "day", "week", "month", "year")
_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INSTANT, _SECOND, _HOUR, _DAY = (timedelta(**{unit: 1}) for unit in ("microseconds", "seconds", "hours", "days"))


class DagContext(NamedTuple):
    """`$DAG_CONTEXT`. An interval includes its start, and not its end."""

    interval_start: datetime
    interval_end: datetime
    execution_time: datetime

    @property
    def ts(self) -> datetime:
        """The moment that the run is for."""
        return self.interval_start or self.execution_time

    @property
    def ds(self) -> str:
        return f"{self.ts:%Y-%m-%d}"

    @property
    def ds_nodash(self) -> str:
        return f"{self.ts:%Y%m%d}"


class Timetable(NamedTuple):
    """Moments are reckoned in UTC, where none is ambiguous; ticks and units follow the clock of `zone`."""

    ticks: str | timedelta  # a cron expression, or a period
    granularity: str | None = None
    zone: tzinfo = UTC

    def last_complete(self, now: datetime) -> tuple[datetime, datetime]:
        end = self._floor(self._tick_until(now))
        return self.start_before(end), end

    def start_before(self, end: datetime) -> datetime:
        return self._floor(self._tick_until(end - _INSTANT))

    def boundary_from(self, moment: datetime) -> datetime:
        """The first start of an interval that is not before `moment`."""
        return self.following(moment - _INSTANT)[0]

    def following(self, start: datetime) -> tuple[datetime, datetime]:
        """The first end of an interval after `start`, and the tick at which that interval is due."""
        moment = start
        if self.granularity:
            moment = _unit_after(self._floor(start), self.granularity, self.zone) - _INSTANT
        due = self._tick_after(moment)
        while self._floor(due) <= start:  # an hour that the clock repeats
            due = self._tick_after(due)
        return self._floor(due), due

    def _tick_until(self, moment: datetime) -> datetime:
        """The last tick that is not after `moment`."""
        moment = moment.astimezone(UTC)
        if isinstance(self.ticks, str):
            # Going back from inside a repeated hour, the library can miss the tick in the hour's first passing.
            tick = self._cron(moment.replace(microsecond=1), reverse=True)
            while tick > moment:
                tick = self._cron(tick, reverse=True)
            while (later := self._tick_after(tick)) <= moment:
                tick = later
            return tick
        if self.ticks % _DAY:
            return moment - (moment - _EPOCH) % self.ticks
        day = moment.astimezone(self.zone).date()
        return _midnight(day - _DAY * ((day.toordinal() - 1) % self.ticks.days), self.zone)

    def _tick_after(self, moment: datetime) -> datetime:
        if isinstance(self.ticks, str):
            return self._cron(moment, reverse=False)
        last = self._tick_until(moment)
        return last + self.ticks if self.ticks % _DAY else _midnight(last.astimezone(self.zone) + self.ticks, self.zone)

    def _cron(self, moment: datetime, reverse: bool) -> datetime:
        from cronsim import CronSim

        for tick in CronSim(str(self.ticks), moment.astimezone(self.zone), reverse):
            if reverse or tick.astimezone(UTC) > moment:
                return tick.astimezone(UTC)
        raise UsageError(f"the schedule {self.ticks!r} never comes round. Check its day and month.")

    def _floor(self, moment: datetime) -> datetime:
        local, unit = moment.astimezone(self.zone), self.granularity
        if unit in (None, "second", "minute", "hour"):
            fields = {"minute": ("second",), "hour": ("second", "minute")}.get(unit or "", ())
            return local.replace(**dict.fromkeys(fields, 0), microsecond=0).astimezone(UTC)  # type: ignore[arg-type]
        day = local.date()
        firsts = {"week": day - _DAY * day.weekday(), "month": day.replace(day=1), "year": date(day.year, 1, 1)}
        return _midnight(firsts.get(unit or "", day), self.zone)


def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _unit_after(start: datetime, unit: str, zone: tzinfo) -> datetime:
    if unit in ("second", "minute", "hour"):
        return start + timedelta(**{f"{unit}s": 1})
    day = start.astimezone(zone).date() + _DAY * {"day": 1, "week": 7, "month": 31, "year": 366}[unit]
    return _midnight(day if unit in ("day", "week") else day.replace(day=1), zone)


def parse_ticks(text: str) -> str | timedelta:
    """`rate(10 minutes)`, `10m`, `@daily`, or a cron expression. Raises UsageError."""
    spelled = " ".join(text.lower().split())
    rate = re.fullmatch(r"rate ?\( ?(.*?) ?\)", spelled)
    if months := re.fullmatch(r"(1|2|3|4|6|12) ?months?", rate[1] if rate else spelled):
        return f"0 0 1 */{months[1]} *"
    try:
        if not re.search("[a-z]", rate[1] if rate else spelled):
            raise ValueError(text)  # a bare number has no unit
        period = parse_duration(rate[1] if rate else spelled)
    except (ValueError, OverflowError):
        return _checked_cron(text, _PRESETS.get(spelled) or _without_wrapper(spelled))
    if period < _SECOND or period % _SECOND or period.days > 36_600:
        raise UsageError(f"cannot run every {text!r}. Give a whole number of seconds, from 1 second to 100 years.")
    # Periods that divide an hour or a day start on the hours of the local clock.
    minutes, hours = period / timedelta(minutes=1), period / _HOUR
    if minutes.is_integer() and minutes < 60 and not 60 % minutes:
        return f"*/{minutes:.0f} * * * *"
    return f"0 */{hours:.0f} * * *" if hours.is_integer() and hours < 24 and not 24 % hours else period


def _without_wrapper(text: str) -> str:
    """AWS writes `cron(...)`, with a year at the end, `?` for `*`, and Sunday as day 1."""
    fields = (match[1] if (match := re.fullmatch(r"cron ?\((.*)\)", text)) else text).split()
    if len(fields) == 6 and fields[5] == "*" and "?" in (fields[2], fields[4]):
        fields[4:] = [re.sub(r"(?<![/#\d])\d+", lambda day: str(int(day[0]) - 1), fields[4])]
    return " ".join(fields).replace("?", "*")


def _checked_cron(text: str, expression: str) -> str:
    from cronsim import CronSim, CronSimError

    cause = ""
    try:
        if len(expression.split()) == 5:
            next(CronSim(expression, _EPOCH))
            return expression
    except (CronSimError, StopIteration) as error:
        cause = f" ({str(error).lower() or 'it never comes round'})"
    raise UsageError(
        f"{text!r} is not a schedule{cause}. Write rate(10 minutes), '@daily', or five cron fields such as '0 6 * * 1'."
    )


def parse_granularity(text: str) -> str:
    if (unit := text.lower().removesuffix("s")) not in GRANULARITIES:
        raise UsageError(f"{text!r} is not a granularity. {suggestion(text, GRANULARITIES)}")
    return unit


def ticks_of(granularity: str) -> str | timedelta:
    return "0 0 1 1 *" if granularity == "year" else parse_ticks(f"1 {granularity}")


def parse_zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"{name!r} is not a time zone. {suggestion(name, available_timezones())}") from None


def in_utc(moment: datetime, zone: tzinfo) -> datetime:
    """A time with no zone is on the clock of `zone`."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)

"""`dbnd schedule`: the loop that waits, runs what is due, and says so."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from dbnd_like import api
from dbnd_like.errors import DbndError, UsageError
from dbnd_like.flows import load_flow
from dbnd_like.graph.definitions import Definition, Invocation
from dbnd_like.graph.plan import make_plan
from dbnd_like.launch import discovery
from dbnd_like.launch.once import finding
from dbnd_like.project import environment
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.reports import console, outcome, progress
from dbnd_like.runner.options import RunOptions
from dbnd_like.schedules import intervals, settings_digest
from dbnd_like.schedules.intervals import DagContext, Timetable
from dbnd_like.schedules.ledger import Ledger, Ledgers
from dbnd_like.schedules.pending import Interval, backfill, due, invocation_for

_LONGEST_SLEEP_SECONDS = 30  # the clock may jump, or the machine be suspended


class Request(NamedTuple):
    name: str
    module: str | None
    options: RunOptions
    every: str | None
    granularity: str | None
    timezone: str | None
    first: str | None
    last: str | None
    once: bool
    keep_going: bool
    dry_run: bool


class Scheduler:
    def __init__(self, request: Request) -> None:
        if request.last and not request.first:
            raise UsageError("--to needs --from. Give the time at which the backfill starts.")
        for name in DagContext._fields:
            if name in (request.options.set or {}):
                raise UsageError(f"the schedule gives {name}, so it cannot be --set. Use --from and --to.")
        self._request = request
        self._was_wired: bool | None = None  # None until that has been tried
        self._is_taken = False  # by another scheduler
        with finding(request.name, request.options._replace(dry_run=request.dry_run)):
            self._load()
        self._project = Project.find()

    def run(self) -> int:
        """Gives the exit code."""
        request = self._request
        while True:
            now = datetime.now(UTC)
            code = self._unless_stopped(partial(self._tick, now))
            if self._is_taken or request.dry_run:
                return code
            # What cannot even be wired at the start is a mistake to tell now, and not to try again.
            if request.once or request.first or code == console.INTERRUPTED or self._was_wired is False:
                return code
            self._was_wired = True
            self._sleep_until(self._schedule.following(self._schedule.last_complete(now)[1])[1])
            try:
                self._load()
            except DbndError as error:
                console.complain(f"{error}\nThe flow goes on as it was last read.")

    def _tick(self, now: datetime) -> int:
        """All its intervals run with the settings as they are now."""
        request, options = self._request, self._request.options
        self._settings = Settings(self._project, options.config, options.env)
        self._settings.check_env(self._definition.folders)
        source = self._project.relative(self._source)
        ledgers = Ledgers(self._project, self._definition.name, source, self._settings.env)
        given = settings_digest.as_given(self._settings, options)
        self._ledger = ledger = ledgers.find(given, partial(self._effective, now))
        old = ledgers.of_first_release(options.set or {})
        if request.dry_run:
            ledger.take_over(old, now, dry_run=True)
            for interval in self._pending(now):
                print(self._shown(interval))
            return 0
        with ledger.held(wait=not request.once or bool(request.first)) as is_ours:
            if not is_ours:
                self._is_taken = True
                self._say("another scheduler is running it, so this one does nothing")
                return 0
            ledger.take_over(old, now, dry_run=False)
            return self._run_each(self._pending(now))

    def _effective(self, now: datetime) -> str:
        """Only wiring tells which settings reach the run."""
        options = self._request.options
        interval = next(self._backfill(None, now)) if self._request.first else self._schedule.last_complete(now)
        with environment.using(self._settings.env):
            plan = make_plan(self._invocation(interval), self._settings, options.set or {})
        return settings_digest.in_effect(self._settings, options, plan.secrets)

    def _load(self) -> None:
        request = self._request
        flow = load_flow(request.name, request.options.env) if discovery.is_flow(request.name) else None
        ticks = intervals.parse_ticks(request.every) if request.every else flow and flow.ticks
        unit = intervals.parse_granularity(request.granularity) if request.granularity else flow and flow.granularity
        zone = flow.zone if flow else UTC
        if request.timezone:
            zone = intervals.parse_zone(request.timezone)
        if not ticks:
            advice = "Add a schedule_interval, or give" if flow else "Give"
            raise UsageError(f"{request.name} has no schedule. {advice} --every, such as --every 1h or --every @daily.")
        self._definition: Definition[..., object]
        if flow:
            flow.ticks, flow.granularity, flow.zone = ticks, unit or None, zone
            self._definition, self._source = flow.pipeline, os.path.realpath(flow.path)
        else:
            self._definition = discovery.resolve(request.name, request.module, request.options.env)
            self._source = f"{self._definition.__module__}.{self._definition.name}"
        self._schedule = Timetable(ticks, unit or None, zone)

    def _pending(self, now: datetime) -> Iterable[Interval]:
        request, ledger = self._request, self._ledger
        if request.first:
            return self._backfill(None if request.options.force else ledger, now)
        if ledger.since is None and ledger.has_siblings:
            self._say(
                "these settings are new, so it starts at the last complete interval. For earlier ones, use --from"
            )
        pending = due(self._schedule, ledger, now)
        if not request.dry_run:
            ledger.save()
        return pending

    def _backfill(self, ledger: Ledger | None, now: datetime) -> Iterator[Interval]:
        first, last = self._request.first, self._request.last
        assert first is not None
        start, end = self._moment("--from", first), self._moment("--to", last) if last else None
        return backfill(self._schedule, ledger, start, end, now)

    def _run_each(self, pending: Iterable[Interval]) -> int:
        codes = []
        for interval in pending:
            self._say(self._shown(interval))
            code = self._unless_stopped(partial(self._run_one, interval))
            if code == console.INTERRUPTED:
                return code
            if code and not (self._request.keep_going and self._was_wired):
                self._say("this interval failed. It is tried again next time, and later ones wait for it")
                return code
            self._ledger.add(*interval)
            if code:
                start, end = (moment.isoformat() for moment in interval)
                self._say(f"this interval failed, and is passed over. To run it: --from {start} --to {end} --force")
            codes.append(code)
        if not codes and (self._request.first or not self._request.once):  # cron mails whatever is printed
            self._say("these intervals have run; --force runs them again" if self._request.first else "nothing is due")
        return max(codes, default=0)

    def _run_one(self, interval: Interval) -> int:
        options, listeners = self._request.options, [progress.for_stderr(quiet_in_pipe=False)]
        execution = api.prepare(self._invocation(interval), options, listeners, self._settings)
        execution.plan.period = interval[0].astimezone(self._schedule.zone)
        self._was_wired = True
        effective = settings_digest.in_effect(self._settings, options, execution.plan.secrets)
        if effective != self._ledger.effective:
            self._ledger.effective = effective
            self._ledger.save()
        return outcome.report(execution.run(), as_json=False)

    def _unless_stopped(self, step: Callable[[], int]) -> int:
        """What stops one run, such as a file that has not come yet, stops no other."""
        try:
            with console.explained():
                return step()
        except console.Stopped as stop:
            self._was_wired = bool(self._was_wired)
            return stop.code
        finally:
            sys.stdout.flush()

    def _invocation(self, interval: Interval) -> Invocation:
        context = DagContext(*(moment.astimezone(self._schedule.zone) for moment in (*interval, datetime.now(UTC))))
        return invocation_for(self._definition, context)

    def _sleep_until(self, tick: datetime) -> None:
        if tick > datetime.now(UTC):
            self._say(f"next at {tick.astimezone(self._schedule.zone).isoformat(' ')}")
        while (seconds := (tick - datetime.now(UTC)).total_seconds()) > 0:
            time.sleep(min(seconds, _LONGEST_SLEEP_SECONDS))

    def _moment(self, flag: str, text: str) -> datetime:
        try:
            return intervals.in_utc(datetime.fromisoformat(text), self._schedule.zone)
        except (ValueError, OverflowError):
            raise UsageError(f"{flag} cannot be {text!r}. Write 2026-03-01 or 2026-03-01T06:00.") from None

    def _shown(self, interval: Interval) -> str:
        return " to ".join(moment.astimezone(self._schedule.zone).isoformat(" ") for moment in interval)

    def _say(self, text: str) -> None:
        console.say(f"{self._definition.name}: {text}")

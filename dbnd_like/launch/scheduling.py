"""`dbnd schedule`: the loop that waits, runs what is due, and says so."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, islice

from dbnd_like import api
from dbnd_like.errors import DbndError, UsageError
from dbnd_like.graph.plan import make_plan
from dbnd_like.launch.interval_runs import Ended, IntervalRuns, Request, Scheduled
from dbnd_like.launch.once import finding
from dbnd_like.params.parsing import seconds
from dbnd_like.project import environment
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.reports import console
from dbnd_like.schedules import intervals, settings_digest
from dbnd_like.schedules.intervals import DagContext
from dbnd_like.schedules.ledger import Ledger, Ledgers
from dbnd_like.schedules.pending import Interval, backfill, due, finished
from dbnd_like.schedules.traces import Traces

_LONGEST_SLEEP_SECONDS = 30  # the clock may jump, or the machine be suspended


class Scheduler:
    def __init__(self, request: Request) -> None:
        if request.last and not request.first:
            raise UsageError("--to needs --from. Give the time at which the backfill starts.")
        for name in DagContext._fields:
            if name in (request.options.set or {}):
                raise UsageError(f"the schedule gives {name}, so it cannot be --set. Use --from and --to.")
        if request.recheck and request.options.force:
            raise UsageError("--recheck repeats only what has changed, and --force everything. Choose one.")
        self._request = request
        self._period = _period(request.recheck) if request.recheck is not None else None
        self._told = request.options._replace(dry_run=request.dry_run)  # for what cannot start
        self._was_wired: bool | None = None  # None until that has been tried
        self._is_taken = False  # by another scheduler
        with finding(request.name, self._told):
            self._scheduled = Scheduled(request)
        self._project = Project.find()

    def run(self) -> int:
        """Gives the exit code."""
        request = self._request
        while True:
            now = datetime.now(UTC)
            try:
                with console.explained():
                    code = self._tick(now)
            except console.Stopped as stop:
                code, self._was_wired = stop.code, bool(self._was_wired)
            sys.stdout.flush()
            if self._is_taken or request.dry_run:
                return code
            # What cannot even be wired at the start is a mistake to tell now, and not to try again.
            if request.once or request.first or code == console.INTERRUPTED or self._was_wired is False:
                return code
            self._was_wired, timetable = True, self._scheduled.timetable
            self._sleep_until(timetable.following(timetable.last_complete(now)[1])[1])
            try:
                self._scheduled = Scheduled(request)
            except DbndError as error:
                console.complain(f"{error}\nThe flow goes on as it was last read.")

    def _tick(self, now: datetime) -> int:
        """All its intervals run with the settings as they are now."""
        request, options, definition = self._request, self._request.options, self._scheduled.definition
        with api.starting(definition.name, self._told, definition.options.on_failure):
            self._settings = Settings(self._project, options.config, options.env)
            self._settings.check_env(definition.folders)
            source = self._project.relative(self._scheduled.source)
            ledgers = Ledgers(self._project, definition.name, source, self._settings.env)
            given = settings_digest.as_given(self._settings, options)
            self._ledger = ledger = ledgers.find(given, partial(self._effective, now))
        old = ledgers.of_first_release(options.set or {})
        if request.dry_run:
            ledger.take_over(old, now, dry_run=True)
            for interval in self._finished(now):
                print(f"{self._scheduled.shown(interval)}, to recheck")
            for interval in self._pending(now):
                print(self._scheduled.shown(interval))
            return 0
        with ledger.held(wait=not request.once or bool(request.first)) as is_ours:
            if not is_ours:
                self._is_taken = True
                self._scheduled.say("another scheduler is running it, so this one does nothing")
                return 0
            ledger.take_over(old, now, dry_run=False)
            traces = Traces(ledger.path)
            runs = IntervalRuns(self._scheduled, options, self._settings, traces)
            pending = self._pending(now)
            code = self._recheck_each(runs, self._finished(now))
            if code != console.INTERRUPTED:
                code = max(code, self._run_each(runs, pending))
            traces.prune(now - (self._period or timedelta()))
            return code

    def _effective(self, now: datetime) -> str:
        """Only wiring tells which settings reach the run."""
        options, scheduled = self._request.options, self._scheduled
        interval = next(self._backfill(None, now)) if self._request.first else scheduled.timetable.last_complete(now)
        with environment.using(self._settings.env):
            plan = make_plan(scheduled.invocation(interval, now), self._settings, options.set or {})
        return settings_digest.in_effect(self._settings, options, plan.secrets)

    def _pending(self, now: datetime) -> Iterator[Interval]:
        request, ledger = self._request, self._ledger
        if request.first:
            return self._backfill(None if request.options.force else ledger, now)
        if ledger.since is None and ledger.has_siblings:
            self._scheduled.say(
                "these settings are new, so it starts at the last complete interval. For earlier ones, use --from"
            )
        pending = due(self._scheduled.timetable, ledger, now)
        if not request.dry_run:
            ledger.save()
        return pending

    def _finished(self, now: datetime) -> list[Interval]:
        """Those to recheck."""
        if self._period is None:
            return []
        found = finished(self._scheduled.timetable, self._ledger, now - self._period, now)
        wanted = set(self._backfill(None, now)) if self._request.first else None
        return [interval for interval in found if wanted is None or interval in wanted]

    def _backfill(self, ledger: Ledger | None, now: datetime) -> Iterator[Interval]:
        first, last = self._request.first, self._request.last
        assert first is not None
        start, end = self._moment("--from", first), self._moment("--to", last) if last else None
        return backfill(self._scheduled.timetable, ledger, start, end, now)

    def _recheck_each(self, runs: IntervalRuns, done: Iterable[Interval]) -> int:
        """One that fails holds up no other."""
        code, has_news = 0, False
        for interval in done:
            ended = runs.recheck(interval, exports_stand=not has_news)
            if ended.code == console.INTERRUPTED:
                return ended.code
            if ended.code:
                self._scheduled.say("this recheck failed. It is tried again next time")
            code, has_news = max(code, ended.code), has_news or ended.is_news
        return code

    def _run_each(self, runs: IntervalRuns, pending: Iterator[Interval]) -> int:
        request, say, codes = self._request, self._scheduled.say, []
        with closing(self._results(runs, pending)) as results:
            for interval, (code, effective, _) in results:
                self._was_wired = bool(self._was_wired or effective)
                if effective and effective != self._ledger.effective:
                    self._ledger.effective = effective
                    self._ledger.save()
                if code == console.INTERRUPTED:
                    return code
                if code and not (request.keep_going and self._was_wired):
                    say("this interval failed. It is tried again next time, and later ones wait for it")
                    return code
                self._ledger.add(*interval)
                if code:
                    start, end = (moment.isoformat() for moment in interval)
                    say(f"this interval failed, and is passed over. To run it: --from {start} --to {end} --force")
                codes.append(code)
        if not codes and request.first and not request.recheck:
            say("these intervals have run; --force runs them again")
        elif not codes and not (request.first or request.once):  # cron mails whatever --once prints
            say("nothing is due")
        return max(codes, default=0)

    def _results(self, runs: IntervalRuns, pending: Iterator[Interval]) -> Generator[tuple[Interval, Ended]]:
        request, options, definition = self._request, self._request.options, self._scheduled.definition
        executor = options.executor or self._settings.option("executor", "processes")
        is_local = executor == "processes" and not (options.address or self._settings.option("address"))
        if request.first and is_local and (options.jobs or 1) > 1:
            from dbnd_like.launch import side_by_side

            first = list(islice(pending, 2))
            pending = chain(first, pending)
            if len(first) > 1:
                with api.starting(definition.name, options, definition.options.on_failure):
                    yield from side_by_side.run(request, self._ledger.path, pending, options.jobs or 1)
        for interval in pending:
            yield interval, runs.run(interval)

    def _sleep_until(self, tick: datetime) -> None:
        if tick > datetime.now(UTC):
            self._scheduled.say(f"next at {self._scheduled.local(tick).isoformat(' ')}")
        while (left := (tick - datetime.now(UTC)).total_seconds()) > 0:
            time.sleep(min(left, _LONGEST_SLEEP_SECONDS))

    def _moment(self, flag: str, text: str) -> datetime:
        try:
            return intervals.in_utc(datetime.fromisoformat(text), self._scheduled.timetable.zone)
        except (ValueError, OverflowError):
            raise UsageError(f"{flag} cannot be {text!r}. Write 2026-03-01 or 2026-03-01T06:00.") from None


def _period(text: str) -> timedelta:
    with suppress(ValueError, OverflowError):
        if text[-1:].isalpha() and timedelta() < (period := timedelta(seconds=seconds(text))) < timedelta(days=36_500):
            return period
    raise UsageError(f"--recheck cannot be {text!r}. Give a period with its unit, such as 7d or 12h.")

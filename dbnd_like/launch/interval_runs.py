"""What a schedule runs, and the run of one of its intervals."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from dbnd_like import api
from dbnd_like.errors import UsageError
from dbnd_like.flows import load_flow
from dbnd_like.graph.definitions import Definition, Invocation
from dbnd_like.history.writer import forget_run
from dbnd_like.launch import discovery
from dbnd_like.project.settings import Settings
from dbnd_like.reports import console, outcome, progress
from dbnd_like.runner.ahead import Ahead, Overtaken
from dbnd_like.runner.execution import Execution
from dbnd_like.runner.jobs import Job, Status
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.recheck import Recheck, Tracer
from dbnd_like.schedules import intervals, settings_digest
from dbnd_like.schedules.intervals import DagContext, Timetable
from dbnd_like.schedules.pending import Interval, invocation_for
from dbnd_like.schedules.traces import Traced, Traces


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
    recheck: str | None = None


class Ended(NamedTuple):
    code: int
    effective: str | None = None  # the digest of its settings; None if it could not be wired
    is_news: bool = True


class Scheduled:
    """A flow or pipeline with its timetable. Raises UsageError."""

    def __init__(self, request: Request) -> None:
        flow = load_flow(request.name, request.options.env) if discovery.is_flow(request.name) else None
        ticks = intervals.parse_ticks(request.every) if request.every else flow and flow.ticks
        unit = intervals.parse_granularity(request.granularity) if request.granularity else flow and flow.granularity
        zone = flow.zone if flow else UTC
        if request.timezone:
            zone = intervals.parse_zone(request.timezone)
        if not ticks:
            advice = "Add a schedule_interval, or give" if flow else "Give"
            raise UsageError(f"{request.name} has no schedule. {advice} --every, such as --every 1h or --every @daily.")
        self.definition: Definition[..., object]
        if flow:
            flow.ticks, flow.granularity, flow.zone = ticks, unit or None, zone
            self.definition, self.source = flow.pipeline, os.path.realpath(flow.path)
        else:
            self.definition = discovery.resolve(request.name, request.module, request.options.env)
            self.source = f"{self.definition.__module__}.{self.definition.name}"
        self.timetable = Timetable(ticks, unit or None, zone)

    def invocation(self, interval: Interval, now: datetime) -> Invocation:
        return invocation_for(self.definition, DagContext(*map(self.local, (*interval, now))))

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.timetable.zone)

    def shown(self, interval: Interval) -> str:
        return " to ".join(self.local(moment).isoformat(" ") for moment in interval)

    def label(self, interval: Interval) -> str:
        """For a folder's name. Where clocks change, only the offset tells two hours apart."""
        start = self.local(interval[0])
        if start.time() == datetime.min.time() and interval[1] - interval[0] >= timedelta(hours=23):
            return f"{start:%Y-%m-%d}"
        return f"{start:%Y-%m-%dT%H%M%S%z}".removesuffix("+0000")

    def say(self, text: str) -> None:
        console.say(f"{self.definition.name}: {text}")


class IntervalRuns:
    """Runs that share their settings. What stops one, such as a file that has not come yet, stops no other."""

    def __init__(self, scheduled: Scheduled, options: RunOptions, settings: Settings, traces: Traces) -> None:
        self._scheduled = scheduled
        self._options = options
        self._settings = settings
        self._traces = traces
        self._effective: str | None = None

    def run(self, interval: Interval, ahead: Ahead | None = None) -> Ended:
        """Raises Overtaken, if it is `ahead`."""
        heading = f"{self._scheduled.definition.name}: {self._scheduled.shown(interval)}"
        if ahead:
            display: Listener = progress.Withheld(heading, lambda job: ahead.has_turn)
        else:
            console.say(heading)
            display = progress.for_stderr(quiet_in_pipe=False)

        def work() -> int:
            now, tracer = datetime.now(UTC), Tracer()
            if not ahead:  # if it fails and is passed over, a recheck finds that nothing was done
                self._traces.write(interval[0], Traced(now, {}))
            with ahead.wiring() if ahead else nullcontext():
                execution = self._wire(interval, now, display, ahead)
            execution.ahead = ahead
            self._execute(execution, interval, now, tracer)
            if isinstance(display, progress.Withheld):
                display.release()
            return outcome.report(execution.report, as_json=False)

        return self._explained(work)

    def recheck(self, interval: Interval, *, exports_stand: bool) -> Ended:
        """It says nothing unless something has changed."""
        traced = self._traces.read(interval[0])
        now = traced.execution_time if traced else interval[1]  # the present time would be a change in itself
        recheck = Recheck(traced and traced.trace, exports_stand=exports_stand)
        heading = f"{self._scheduled.definition.name}: {self._scheduled.shown(interval)}, rechecked"
        display = progress.Withheld(heading, lambda job: recheck.is_news(job))

        def work() -> int:
            nonlocal recheck
            try:
                execution = self._wire(interval, now, display)
            except Exception:
                display.release()
                raise
            trace = self._execute(execution, interval, now, recheck, has_trace=traced is not None)
            if execution.report.status is Status.SUCCEEDED and (repeats := recheck.left_over(trace.trace, execution)):
                recheck, execution = (
                    Recheck(trace.trace, exports_stand=False, repeats=repeats),
                    self._wire(interval, now, display),
                )
                self._execute(execution, interval, now, recheck)
            is_quiet = execution.report.status is Status.SUCCEEDED and not display.is_released
            if is_quiet and all(map(_only_looked, execution.schedule.jobs.values())):
                forget_run(execution.project, execution.options.store, execution.id)  # they would crowd out the rest
            return 0 if is_quiet else outcome.report(execution.report, as_json=False)

        return self._explained(work)._replace(is_news=display.is_released)

    def _wire(self, interval: Interval, now: datetime, display: Listener, ahead: Ahead | None = None) -> Execution:
        definition, options, start = self._scheduled.definition, self._options, self._scheduled.local(interval[0])
        # An interval that is ahead is wired again in its turn, before anybody is told.
        with nullcontext() if ahead else api.starting(definition.name, options, definition.options.on_failure, start):
            execution = api.wire(self._scheduled.invocation(interval, now), options, [display], self._settings)
        execution.plan.period, execution.plan.interval = start, self._scheduled.label(interval)
        self._effective = settings_digest.in_effect(self._settings, options, execution.plan.secrets)
        return execution

    def _execute(
        self, execution: Execution, interval: Interval, now: datetime, tracer: Tracer, *, has_trace: bool = True
    ) -> Traced:
        execution.tracer, has_succeeded = tracer, False
        try:
            has_succeeded = execution.run().status is Status.SUCCEEDED
        finally:
            traced = Traced(now, tracer.trace(execution.schedule.jobs.values(), has_succeeded=has_succeeded))
            if has_succeeded or (has_trace and (not execution.ahead or execution.ahead.has_turn)):
                self._traces.write(interval[0], traced)
        return traced

    def _explained(self, work: Callable[[], int]) -> Ended:
        self._effective, overtaken = None, None
        try:
            with console.explained():
                try:
                    return Ended(work(), self._effective)
                except Overtaken as error:  # it would pass for Ctrl-C
                    overtaken = error
        except console.Stopped as stop:
            return Ended(stop.code, self._effective)
        finally:
            sys.stdout.flush()
        raise overtaken


def _only_looked(job: Job) -> bool:
    """It made no result that a later run could reuse, and would then trace back to this one."""
    return not job.attempts or bool(job.call.control or job.only_read)

"""Telling of a failure: `on_failure=` functions, and the setting `notify`. A run that cannot start is one too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date
from types import CoroutineType

from dbnd_like.api.notifying import Notifier
from dbnd_like.api.results import Run, UnstartedRun
from dbnd_like.errors import DbndError
from dbnd_like.graph.plan import Plan
from dbnd_like.graph.task_options import Handler
from dbnd_like.history.writer import record_unstarted
from dbnd_like.project import environment
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.redaction import known_secrets, redact_message
from dbnd_like.reports import console
from dbnd_like.runner.failures import problems_of, user_traceback
from dbnd_like.runner.finished import FinishedRun
from dbnd_like.runner.jobs import BROKEN, Status
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.state import RunState, new_run_id


class Alerts(Listener):
    def __init__(self, plan: Plan, settings: Settings) -> None:
        self._plan = plan
        self._notifier = Notifier(settings)

    def run_finished(self, run: FinishedRun) -> None:
        failed = {job.call.name for job in (*run.failures, *run.left_out)}
        if run.status is Status.FAILED:
            scopes = {job.call.scope for job in run.jobs if job.status in BROKEN}
            failed |= {name for scope in scopes for name in scope.split("/")} | {""}
        if run.status is not Status.CANCELLED:
            handlers = [handler for name, handler in self._plan.handlers.items() if name in failed]
            notifier = self._notifier if run.status is Status.FAILED else None
            _tell(Run(run), handlers, notifier, self._plan.period, self._plan.secrets)

    def run_broke(self, execution: RunState, error: Exception) -> None:
        plan = self._plan
        run = UnstartedRun(execution.id, plan.name, execution.options.env, problems_of(error, plan.secrets))
        with environment.using(run.env):
            _tell(run, plan.handlers.values(), self._notifier, plan.period, plan.secrets)


def could_not_start(
    name: str, options: RunOptions, error: Exception, handler: Handler | None = None, period: date | None = None
) -> None:
    """Put the run in the history as failed, and tell of it. Nothing that goes wrong here may hide `error`."""
    if options.dry_run:
        return
    project, env, store, notifier = Project.find(), environment.for_new_run(options.env), options.store, None
    with suppress(DbndError, OSError):  # the settings may be what is wrong
        settings = Settings(project, options.config, env)
        store = store or settings.location("store")
        notifier = Notifier(settings)
    run = UnstartedRun(new_run_id(), name, env, problems_of(error))
    record_unstarted(project, store, run.id, name, env, run.errors)
    with environment.using(env):
        _tell(run, filter(None, [*getattr(error, "handlers", ()), handler]), notifier, period, ())


def _tell(
    run: Run | UnstartedRun,
    handlers: Iterable[Handler],
    notifier: Notifier | None,
    period: date | None,
    secrets: Iterable[str],
) -> None:
    hidden = known_secrets(secrets)
    if notifier:
        for problem in notifier.send(_title(run, period), _body(run), hidden):
            console.say(f"warning: {problem}")
    called: list[Handler] = []
    for handler in handlers:
        if handler not in called:
            called.append(handler)
            _call(handler, run, hidden)


def _title(run: Run | UnstartedRun, period: date | None) -> str:
    when = f" for {period}".replace(" 00:00:00+00:00", "") if period else ""
    return f"{run.name} failed{when}" + (f" in {run.env}" if run.env else "")


def _body(run: Run | UnstartedRun) -> str:
    return f"{run.summary()}\n\nFor more: dbnd show {run.id}"


def _call(handler: Callable[[object], object], run: object, secrets: Sequence[str]) -> None:
    try:
        if isinstance(result := handler(run), CoroutineType):
            import asyncio
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(1) as thread:  # this one may have an event loop, as in a notebook
                thread.submit(asyncio.run, result).result()
    except (Exception, SystemExit) as error:
        console.say(f"warning: on_failure failed too:\n{redact_message(user_traceback(error).rstrip(), secrets)}")

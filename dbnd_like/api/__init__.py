"""From an invocation to a run, with its listeners: the history and a display. Every front end comes through here."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import date
from itertools import product
from typing import Any

from dbnd_like.api.results import Run
from dbnd_like.errors import PlanError, UsageError, suggestion
from dbnd_like.graph.definitions import Invocation
from dbnd_like.graph.plan import Plan, make_plan
from dbnd_like.graph.task_options import Handler
from dbnd_like.history.writer import HistoryWriter
from dbnd_like.project import environment
from dbnd_like.project.garbage import collection_paused
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.reports import progress
from dbnd_like.runner.execution import Execution
from dbnd_like.runner.executors.placement import executor_name
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions, options_from
from dbnd_like.store.budget import configured_size
from dbnd_like.store.opening import open_store
from targets.threads import cores


def prepare(
    invocation: Invocation,
    options: RunOptions,
    listeners: Sequence[Listener] = (),
    settings: Settings | None = None,
    revise: Callable[[Plan], None] | None = None,
) -> Execution:
    """Wire and check the graph; nothing runs yet. `revise` may change it before it is scheduled. Raises PlanError."""
    definition = invocation.definition
    with starting(definition.name, options, definition.options.on_failure):
        return wire(invocation, options, listeners, settings, revise)


@contextmanager
def starting(
    name: str, options: RunOptions, handler: Handler | None = None, period: date | None = None
) -> Iterator[None]:
    """An error in this block is a run that could not start: it goes in the history, and to those who want to know."""
    try:
        yield
    except Exception as error:
        from dbnd_like.api.alerts import could_not_start

        could_not_start(name, options, error, handler, period)
        raise


def wire(
    invocation: Invocation,
    options: RunOptions,
    listeners: Sequence[Listener] = (),
    settings: Settings | None = None,
    revise: Callable[[Plan], None] | None = None,
) -> Execution:
    """As `prepare`, for a caller that is within `starting`."""
    project = Project.find()
    settings = settings or Settings(project, options.config, options.env)
    with collection_paused(), environment.using(settings.env):
        plan = make_plan(invocation, settings, options.set or {}, checks_inputs=options.until is None)
    options = _with_settings(options, settings)
    _check_names(plan, options)
    if revise:
        revise(plan)
    if options.until is not None:
        from dbnd_like.runner.until import cut_after

        cut_after(options.until, plan, project, lambda: open_store(project, options.store))
    for listener, warning in product(listeners, settings.use.warnings):
        listener.warned(warning)
    cache_size = configured_size(settings)
    if not options.dry_run:
        listeners = [HistoryWriter(cache_size), *listeners]
        if plan.handlers or settings.option("notify"):
            from dbnd_like.api.alerts import Alerts

            listeners.append(Alerts(plan, settings))
    return Execution(plan, project, options, lambda: open_store(project, options.store, cache_size), listeners)


def run(invocation: Invocation, **given: Any) -> Run:
    for name in given:
        if name not in RunOptions._fields:
            raise UsageError(f"run() has no option {name!r}. {suggestion(name, RunOptions._fields)}")
    execution = prepare(invocation, options_from(given), [progress.for_stderr(quiet_in_pipe=True)])
    return Run(execution.run()).raise_on_failure()


def workers_starting(options: RunOptions) -> AbstractContextManager[None]:
    """Entered before the project is imported: a run on processes then finds its first worker ready."""
    with suppress(UsageError):  # the run will tell
        options = _with_settings(options, Settings(Project.find(), options.config, options.env))
        if executor_name(options) == "processes" and cores() > 1:
            from dbnd_like.runner.executors import head_start

            return head_start.started(options.jobs or cores())
    return nullcontext()


def _with_settings(options: RunOptions, settings: Settings) -> RunOptions:
    """Options that the caller left open come from the environment or `[tool.dbnd]`."""
    jobs = options.jobs if options.jobs is not None else settings.option("jobs")
    if jobs is not None and not (str(jobs).isdigit() and int(jobs) > 0):
        raise UsageError(f"cannot run {jobs!r} jobs at once. Give a whole number above 0.")
    store = os.fspath(options.store) if options.store else settings.location("store")
    return options._replace(
        jobs=jobs and int(jobs),
        executor=options.executor or settings.option("executor"),
        address=options.address or settings.option("address"),
        worker_env=_names(options.worker_env or settings.option("worker_env", ())),
        store=store,
        env=settings.env,
    )


def _names(given: object) -> Sequence[str]:
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise UsageError('worker_env must be a list of names of environment variables, such as ["AWS_*", "HF_TOKEN"].')
    return names


def _check_names(plan: Plan, options: RunOptions) -> None:
    if not isinstance(options.keep, Collection) or not isinstance(options.until, str | None):
        raise UsageError("keep takes the names of tasks, and until the name of one. Give text.")
    forced = () if isinstance(options.force, bool) else options.force
    wanted = [(name, name.partition("[")[0], "force") for name in forced]
    wanted += [(name, str(name).partition("[")[0], "keep") for name in options.keep]
    wanted += [] if options.until is None else [(options.until, options.until, "run until")]
    known = {name for call in plan.calls for name in call.names} if wanted else set()
    problems = [
        f"{plan.name} has no task {name!r} to {verb}. {suggestion(task, known)}"
        for name, task, verb in wanted
        if task not in known
    ]
    both = [name for name in options.keep if options.force is True or name in forced]
    problems += [f"{name} cannot be both forced and kept. Choose one." for name in both]
    if problems:
        raise PlanError(problems)

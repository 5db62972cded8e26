"""One run from the command line: find it, run it, and report."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from dbnd_like.cli import discovery, reporting, results
from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.runner import api, progress
from dbnd_like.runner.jobs import Status
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.run import MOST_FAILURES_SHOWN, Run, describe_failure


def resolve(name: str, module: str | None = None, env: str | None = None) -> Definition[..., Any]:
    """What a name on the command line stands for: a YAML flow, a task or pipeline, or a registered graph."""
    if name.lower().endswith((".yml", ".yaml")):
        from dbnd_like.flows import load_flow

        flow: Definition[..., Any] = load_flow(name, env=env).pipeline
        return flow
    if env is not None:
        raise UsageError(
            f"--env is for YAML flows, and {name} is none. In Python, give find_hook or load_flow the environment; "
            "for a parameter, write --set env=..."
        )
    try:
        return discovery.find(name, module)
    except discovery.NoSuchTask:
        from dbnd_like.taskgraphs.registry import find_pipeline

        if (registered := find_pipeline(name)) is None:
            raise
        return registered


def launch(
    name: str, module: str | None, options: RunOptions, *, as_json: bool = False, listeners: Sequence[Listener] = ()
) -> int:
    """Gives the exit code."""
    with reporting.stdout_to_stderr() if as_json else nullcontext():
        definition = resolve(name, module, options.env)
        _refuse_ambiguous(definition, options)
        execution = api.prepare(definition.task(), options, [progress.for_stderr(quiet_in_pipe=False), *listeners])
        try:
            run = execution.run()
        except KeyboardInterrupt:
            if not hasattr(execution, "report"):
                raise
            run = execution.report
    return report(run, as_json=as_json, dry_run=options.dry_run)


def _refuse_ambiguous(definition: Definition[..., Any], options: RunOptions) -> None:
    """`--store north` for a task with a parameter `store` could mean either."""
    for name in definition.signature.params.keys() & set(RunOptions._fields) - {"set", *(options.set or ())}:
        if getattr(options, name):
            raise UsageError(
                f"--{name.replace('_', '-')} is an option of dbnd run, and {name} a parameter of {definition.name}. "
                f"Give the parameter as --set {name}=..., with or without the option."
            )


def report(run: Run, *, as_json: bool, dry_run: bool = False) -> int:
    _report_failures(run)
    stored = run.stored(run.plan.result) if run.status is Status.SUCCEEDED and not dry_run else None
    table = stored and results.stored_preview(stored)
    if as_json:
        tasks = [{"name": task.name, "status": task.status, "reason": task.reason} for task in run.tasks]
        result = table or (stored and results.as_json(run.result))
        reporting.print_json({"run_id": run.id, "status": run.status, "result": result, "tasks": tasks})
    elif table:
        reporting.print_text(results.table_text(table))
    elif stored and run.result is not None:
        reporting.print_text(results.as_text(run.result))
    if run.status is Status.CANCELLED:
        print("interrupted; finished results are kept", file=sys.stderr)
        return reporting.INTERRUPTED
    if not run.failures:
        return 0
    return (
        reporting.BAD_USAGE
        if all(job.failure and job.failure.is_bad_input for job in run.failures)
        else reporting.FAILED
    )


def _report_failures(run: Run) -> None:
    shown: set[str] = set()
    for job in run.failures[:MOST_FAILURES_SHOWN]:
        assert job.failure is not None
        frames = job.failure.traceback.removesuffix(job.failure.message + "\n")
        reporting.complain(describe_failure(job, with_traceback=frames not in shown))
        shown.add(frames)
    if len(run.failures) > MOST_FAILURES_SHOWN:
        reporting.complain(f"{len(run.failures) - MOST_FAILURES_SHOWN:,} more tasks failed.")
    kept = (job.record and not job.record.volatile and job.call.options.cache is not False for job in run.jobs)
    if run.failures and any(kept):
        print("Finished results are kept: the same command goes on from here.", file=sys.stderr)

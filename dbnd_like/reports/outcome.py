"""How a command ends that has run something: the failures, the result, and the exit code."""

from __future__ import annotations

from dbnd_like.reports import console, values
from dbnd_like.runner.finished import MOST_FAILURES_SHOWN, FinishedRun, describe_failure
from dbnd_like.runner.jobs import Status


def report(run: FinishedRun, *, as_json: bool, dry_run: bool = False) -> int:
    """Gives the exit code."""
    _report_failures(run)
    stored = run.stored(run.plan.result) if run.status is Status.SUCCEEDED and not dry_run else None
    table = values.stored_preview(stored) if stored else None
    result = run.result if stored and not table else None
    if as_json:
        tasks = [{"name": job.name, "status": job.status, "reason": job.reason} for job in run.jobs]
        console.print_json({"run_id": run.id, "status": run.status, "result": table or result, "tasks": tasks})
    elif table:
        console.print_text(values.preview_text(table))
    elif result is not None:
        console.print_text(values.as_text(result))
    if run.status is Status.CANCELLED:
        console.say("interrupted; finished results are kept")
        return console.INTERRUPTED
    if not run.failures:
        return 0
    is_bad_input = all(job.failure and job.failure.is_bad_input for job in run.failures)
    return console.BAD_USAGE if is_bad_input else console.FAILED


def _report_failures(run: FinishedRun) -> None:
    shown: set[str] = set()
    for job in run.failures[:MOST_FAILURES_SHOWN]:
        assert job.failure is not None
        frames = job.failure.traceback.removesuffix(job.failure.message + "\n")
        is_new = bool(frames) and frames not in shown
        console.complain(describe_failure(job, with_traceback=is_new), has_traceback=is_new)
        shown.add(frames)
    if len(run.failures) > MOST_FAILURES_SHOWN:
        console.complain(f"{len(run.failures) - MOST_FAILURES_SHOWN:,} more tasks failed.")
    kept = (job.record and not job.record.volatile and job.call.options.cache is not False for job in run.jobs)
    if run.failures and any(kept):
        console.say("Finished results are kept: the same command goes on from here.")

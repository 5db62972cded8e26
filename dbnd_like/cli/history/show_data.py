"""`dbnd show`, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from dbnd_like.cli.history.listing import run_data
from dbnd_like.cli.history.output import timestamp
from dbnd_like.cli.results import stored_preview
from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.frozen import describe
from dbnd_like.redaction import redact
from dbnd_like.store import stored as codecs
from dbnd_like.store.history import History
from dbnd_like.store.history_types import JobEntry, Parameter, RunDetails
from dbnd_like.store.stored import Stored


def of_run(history: History, run: RunDetails) -> dict[str, Any]:
    return {
        **run_data(run.summary),
        "parameters": parameters(run.parameters),
        "tasks": [_of_job(history, run, job) for job in run.jobs],
        "outputs": _values(history, history.results(run.summary.id)[1]),
        "exports": list(dict.fromkeys(path for job in run.all_jobs for _, path in job.exports)),
    }


def of_named(history: History, run: RunDetails, name: str) -> dict[str, Any]:
    """One job; or, for the name of a call that fanned out, its `items`."""
    jobs = run.jobs
    about = {"run_id": run.summary.id}
    if exact := [job for job in jobs if job.name == name]:
        return about | _of_job(history, run, exact[0])
    if items := [job for job in jobs if job.name.startswith(f"{name}[")]:
        return about | {"name": name, "items": [_of_job(history, run, job) for job in items]}
    known = {job.name if "[" in name else job.call.name for job in jobs}
    raise UsageError(f"run {run.summary.id} has no task {name!r}. {suggestion(name, known)}")


def parameters(found: Iterable[Parameter]) -> dict[str, Any]:
    return {one.name: {"value": one.value, "origin": one.origin, "files": list(one.files)} for one in found}


def _of_job(history: History, run: RunDetails, job: JobEntry) -> dict[str, Any]:
    details = history.details(job)
    return {
        "name": job.name,
        "call": job.call.name,
        "status": job.status,
        "reason": job.reason,
        "started": timestamp(job.started),
        "duration": job.duration if job.started else None,
        "made_by": job.made_by or None,
        "parameters": parameters(run.traced_parameters(job)),
        "metrics": job.metrics,
        "dataframes": details.tables,
        "artifacts": _values(history, details.artifacts),
        "outputs": _values(history, details.outputs(job)),
        "exports": [path for _, path in job.exports],
        "log": [{"stream": stream, "text": text} for stream, text in details.log],
        "warnings": job.warnings,
        "retries": job.retries,
        "error": job.failure or None,
        "traceback": details.traceback or None,
    }


def _values(history: History, found: Mapping[str, Stored]) -> dict[str, Any]:
    return {
        name: {
            "value": redact(describe(stored.data) if stored.codec == codecs.PLAIN else stored.shown),
            "bytes": sum(leaf.size for leaf in stored.leaves()),
            "dropped": not history.is_kept(stored),
            "preview": stored_preview(stored),
        }
        for name, stored in found.items()
    }

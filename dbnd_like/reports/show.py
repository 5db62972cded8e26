"""`dbnd show`, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypedDict

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.history.curves import all_points
from dbnd_like.history.entries import JobEntry, Parameter, RunDetails
from dbnd_like.history.reader import History
from dbnd_like.redaction import redact
from dbnd_like.reports import curves
from dbnd_like.reports.run_list import RunData, run_data
from dbnd_like.reports.text import timestamp
from dbnd_like.reports.values import stored_preview
from dbnd_like.store.preview import Preview
from dbnd_like.store.stored import Stored

if TYPE_CHECKING:
    from dbnd_like.tracking.tables import TableProfile


class ParameterData(TypedDict):
    value: str
    origin: str
    files: list[str]


class ValueData(TypedDict):
    value: str
    bytes: int
    dropped: bool
    preview: Preview | None


class TaskData(TypedDict):
    name: str
    call: str
    status: str
    reason: str
    started: str | None
    duration: float | None
    made_by: str | None
    parameters: dict[str, ParameterData]
    metrics: dict[str, object]
    curves: dict[str, curves.CurveData]
    dataframes: Mapping[str, TableProfile]
    artifacts: dict[str, ValueData]
    outputs: dict[str, ValueData]
    exports: list[str]
    log: list[dict[str, str]]
    warnings: list[str]
    retries: list[str]
    error: str | None
    traceback: str | None


class WholeRunData(RunData):
    errors: list[str]  # why it could not start
    parameters: dict[str, ParameterData]
    tasks: list[TaskData]
    outputs: dict[str, ValueData]
    exports: list[str]


class OneTaskData(TaskData):
    run_id: str


class ItemsData(TypedDict):
    """Of a call that fanned out."""

    run_id: str
    name: str
    items: list[TaskData]


def of_run(history: History, run: RunDetails) -> WholeRunData:
    return {
        **run_data(run.summary),
        "errors": list(run.summary.errors),
        "parameters": parameters(run.parameters),
        "tasks": [_of_job(history, run, job) for job in run.jobs],
        "outputs": _values(history, history.results(run.summary.id).outputs),
        "exports": list(dict.fromkeys(path for job in run.all_jobs for _, path in job.exports)),
    }


def of_job(history: History, run: RunDetails, name: str) -> OneTaskData | None:
    job = next((job for job in run.jobs if job.name == name), None)
    return {"run_id": run.summary.id, **_of_job(history, run, job, with_all_points=True)} if job else None


def of_items(history: History, run: RunDetails, name: str) -> ItemsData:
    jobs = run.jobs
    if items := [job for job in jobs if job.name.startswith(f"{name}[")]:
        return {"run_id": run.summary.id, "name": name, "items": [_of_job(history, run, job) for job in items]}
    known = {job.name if "[" in name else job.call.name for job in jobs}
    raise UsageError(f"run {run.summary.id} has no task {name!r}. {suggestion(name, known)}")


def parameters(found: Iterable[Parameter]) -> dict[str, ParameterData]:
    return {one.name: {"value": one.value, "origin": one.origin, "files": list(one.files)} for one in found}


def _of_job(history: History, run: RunDetails, job: JobEntry, with_all_points: bool = False) -> TaskData:
    details = history.details(job)
    return {
        "name": job.name,
        "call": job.call.name,
        "status": job.status,
        "reason": job.reason,
        "started": timestamp(job.started),
        "duration": job.duration if job.started else None,
        "made_by": job.made_by or None,
        "parameters": parameters(details.with_texts(run.traced_parameters(job))),
        "metrics": job.metrics,
        "curves": {
            key: curves.data(curve, all_points(curve, history.blobs) if with_all_points else None)
            for key, curve in details.curves.items()
        },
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


def _values(history: History, found: Mapping[str, Stored]) -> dict[str, ValueData]:
    return {
        name: {
            "value": redact(stored.described()),
            "bytes": stored.total_size(),
            "dropped": not history.is_kept(stored),
            "preview": stored_preview(stored),
        }
        for name, stored in found.items()
    }

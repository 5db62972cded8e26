"""The curves of `log_metric(step=)`, each laid over those of other trials."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dbnd_like.history.entries import JobDetails, JobEntry
from dbnd_like.history.reader import History
from dbnd_like.history.trial_table import execution_of, logging_jobs
from dbnd_like.reports.numbers import apart
from dbnd_like.reports.text import clock, timestamp
from dbnd_like.store.runs.curves import Curve
from dbnd_like.store.runs.rows import RunSummary
from dbnd_like.web.axes import axis_of
from dbnd_like.web.plots import Line, Plot, plot

MOST_LINES = 8  # as many as plots.css has colours
_MOST_RUNS_SEARCHED = 8


class Series(NamedTuple):
    """One trial's curves."""

    label: str
    address: str
    status: str
    curves: Mapping[str, Curve]


class CurveChart(NamedTuple):
    key: str
    plot: Plot
    legend: list[tuple[Series, int, str]]  # with its colour and its last value
    more: int  # trials that have this curve too


def job_address(run_id: str, job: JobEntry) -> str:
    return f"/runs/{run_id}?call={job.call.number}&item={'.'.join(map(str, job.path))}"


def job_label(run: RunSummary, job: JobEntry) -> str:
    return f"{job.name} · {clock(timestamp(run.started))}"


def overlaid(series: Sequence[Series], keys: Iterable[str]) -> list[CurveChart]:
    charts = []
    for key in keys:
        having = [one for one in series if key in one.curves]
        drawn = having[:MOST_LINES]
        curves = [one.curves[key] for one in drawn]
        lines = [Line(curves[n]["steps"], curves[n]["values"], one.status, n) for n, one in enumerate(drawn)]
        across = axis_of([step for curve in curves for step in (curve["steps"][0], curve["steps"][-1])])
        legend = list(zip(drawn, range(len(drawn)), apart([curve["values"][-1] for curve in curves]), strict=True))
        # The first is drawn last, and so lies on top.
        charts.append(
            CurveChart(key, plot(across, lines=lines[::-1], may_be_log=True), legend, len(having[MOST_LINES:]))
        )
    return charts


def of_job(history: History, run: RunSummary, job: JobEntry, details: JobDetails) -> list[CurveChart]:
    """Its own, over those of the latest other trials of its task."""
    if not details.curves:
        return []
    series = {execution_of(run.id, job): Series("this trial", "", job.status, details.curves)}
    for other_run, other in logging_jobs(history, job.call.task, _MOST_RUNS_SEARCHED):
        summary = other_run.summary
        if (execution := execution_of(summary.id, other)) not in series:
            curves = history.details(other).curves
            series[execution] = Series(job_label(summary, other), job_address(summary.id, other), other.status, curves)
        if len(series) == MOST_LINES:
            break
    return overlaid(list(series.values()), details.curves)

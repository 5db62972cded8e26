"""Metrics across runs: a chart for each, and a table that sets them beside the parameters that differed."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from dbnd_like.history.reader import History
from dbnd_like.reports.numbers import apart, number
from dbnd_like.reports.text import clock, timestamp
from dbnd_like.runner.jobs import DONE, Status
from dbnd_like.store.runs.rows import MetricPoint, RunSummary
from dbnd_like.web.axes import fits
from dbnd_like.web.plots import Line, Plot, Point, plot, slots

_CHARTS_A_PAGE, _MOST_RUNS, _MOST_POINTS, _RUNS_IN_TABLE = 12, 100, 20_000, 12


class Figure(NamedTuple):
    """A metric in one run. Where a task fanned out, `value` is the mean of its items."""

    run: RunSummary
    value: object
    status: str  # of the run, unless all that logged it failed
    note: str = ""  # what the mean is of, and what it leaves out
    spread: tuple[float, float] | None = None
    text: str = ""


class Chart(NamedTuple):
    call: str
    name: str
    by_run: dict[str, Figure]
    newest: Figure
    plot: Plot | None  # None if it was never a number


class _Run(NamedTuple):
    summary: RunSummary
    unfinished: Collection[str]  # the names of jobs


def latest_name(history: History) -> str | None:
    """Of the newest run that has metrics."""
    runs = history.runs_with_metrics(None, 1)
    return runs[0].name if runs else None


def charts(history: History, name: str | None, page: int) -> dict[str, object]:
    name = name or latest_name(history)
    logged = history.metric_names(run_name=name) if name else []

    @functools.cache
    def run_of(run_id: str) -> _Run:
        summary = history.find(run_id)
        jobs = [] if summary.counts.keys() <= DONE else history.whole(summary).jobs
        return _Run(summary, {job.name for job in jobs if not job.is_done})

    drawn = [
        _chart(call, metric, _figures(points, run_of))
        for call, metric in logged[(page - 1) * _CHARTS_A_PAGE : page * _CHARTS_A_PAGE]
        if (points := _points(history, name, call, metric))
    ]
    runs = history.runs(_RUNS_IN_TABLE, name=name) if drawn else []
    return {
        "names": history.names(),
        "name": name,
        "charts": drawn,
        "paging": (page, _CHARTS_A_PAGE, len(logged)),
        "runs": runs,
        "varied": _varied(history, runs),
    }


def _points(history: History, run_name: str | None, call: str, name: str) -> list[MetricPoint]:
    points = history.metric(name, call=call, run_name=run_name, limit=_MOST_RUNS)
    fans_out = any(point.job != call for point in points)
    return history.metric(name, call=call, run_name=run_name, limit=_MOST_POINTS) if fans_out else points


def _figures(points: Sequence[MetricPoint], run_of: Callable[[str], _Run]) -> list[Figure]:
    grouped = defaultdict(list)
    for point in points:
        grouped[point.run_id].append(point)
    is_cut = len(points) == _MOST_POINTS  # then the oldest run may lack some of its items
    recent = list(grouped.items())[1 if is_cut and len(grouped) > 1 else 0 :][-_MOST_RUNS:]
    figures = [_figure(run_of(run_id), own) for run_id, own in recent]
    if is_cut and len(grouped) == 1:
        figures = [figures[0]._replace(note=f"{figures[0].note}; only the last {_MOST_POINTS:,} items count")]
    texts = apart([figure.value for figure in figures])
    return [figure._replace(text=text) for figure, text in zip(figures, texts, strict=True)]


def _figure(run: _Run, points: Sequence[MetricPoint]) -> Figure:
    finished = [point.value for point in points if point.job not in run.unfinished]
    values = finished or [point.value for point in points]
    status = run.summary.status if finished or run.summary.status != Status.SUCCEEDED else Status.FAILED
    if len(points) == 1:
        return Figure(run.summary, values[0], status)
    numbers = [value for value in values if fits(value)]
    if not numbers:
        return Figure(run.summary, values[-1], status, f"the last of {len(values):,}")
    left_out = Counter(number(value) if isinstance(value, float) else "other" for value in values if not fits(value))
    left_out["failed"] = len(points) - len(values)
    without = " and ".join(f"{count:,} {kind}" for kind, count in left_out.items() if count)
    note = f"mean of {len(numbers):,}" + (without and f", without {without}")
    return Figure(run.summary, fmean(numbers), status, note, (min(numbers), max(numbers)))


def _chart(call: str, name: str, figures: Sequence[Figure]) -> Chart:
    by_run = {figure.run.id: figure for figure in figures}
    if not any(isinstance(figure.value, int | float) for figure in figures):
        return Chart(call, name, by_run, figures[-1], None)
    times = [clock(timestamp(figure.run.started)) for figure in figures]
    points = [
        Point(
            position,
            one.value,
            one.status,
            f"{one.text}{one.note and f' ({one.note})'} · {times[position]} · {one.status}",
            f"/runs/{one.run.id}",
            one.spread,
        )
        for position, one in enumerate(figures)
    ]
    good = [point for point in points if point.status == Status.SUCCEEDED]
    line = Line([point.x for point in good], [point.y for point in good])
    return Chart(call, name, by_run, figures[-1], plot(slots([time[5:16] for time in times]), points, [line]))


def _varied(history: History, runs: Sequence[RunSummary]) -> dict[str, dict[str, str]]:
    """Parameter -> run -> value, for the root's parameters and those set on a task, where they are not all alike."""
    details = [history.run(run.id) for run in runs]
    values: dict[str, dict[str, str]] = defaultdict(dict)
    were_set = {
        (call.name, name)
        for run in details
        for call in run.calls
        for name in call.origins
        if call.origins[name] == "--set"
    }
    calls = {call for call, _ in were_set}
    for run in details:
        for parameter in run.parameters:
            values[parameter.name][run.summary.id] = parameter.value
        for job in run.jobs:
            if job.call.name in calls and job.call.name != run.summary.name:
                for parameter in job.parameters:
                    if (job.call.name, parameter.name) in were_set:
                        values[f"{job.call.name}.{parameter.name}"][run.summary.id] = parameter.value
    return {name: by_run for name, by_run in values.items() if len(set(by_run.values())) > 1}

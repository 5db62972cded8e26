"""Metrics across runs: a chart for each, and a table that sets them beside the parameters that differed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from dbnd_like.history.reader import History
from dbnd_like.store.runs.rows import MetricPoint, RunSummary

_CHARTS_A_PAGE, _MOST_RUNS, _MOST_POINTS, _RUNS_IN_TABLE = 12, 100, 20_000, 12
_LARGEST = 1e300  # beyond it, the distance between two values overflows
# The area of a chart that holds points, in the units of the template's viewBox.
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 462, 12, 172


class RunPoint(NamedTuple):
    """One run. Where a task fanned out, `value` is the mean of its items, which lie between `low` and `high`."""

    run_id: str
    started: float
    value: float
    items: int
    x: float
    y: float
    low: float
    high: float


class Chart(NamedTuple):
    call: str
    name: str
    by_run: dict[str, object]
    marks: list[RunPoint]
    ticks: list[tuple[float, float]]  # value and height


def charts(history: History, name: str | None, page: int) -> dict[str, object]:
    names = history.names()
    name = name or next((one for one in names if history.metric_names(run_name=one)), None)
    logged = history.metric_names(run_name=name) if name else []
    drawn = [
        _chart(call, metric, _points(history, name, call, metric))
        for call, metric in logged[(page - 1) * _CHARTS_A_PAGE : page * _CHARTS_A_PAGE]
    ]
    runs = history.runs(_RUNS_IN_TABLE, name=name) if drawn else []
    return {
        "names": names,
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


def _chart(call: str, name: str, points: Sequence[MetricPoint]) -> Chart:
    grouped = defaultdict(list)
    for point in points:
        grouped[point.run_id, point.started].append(point.value)
    is_cut = len(points) == _MOST_POINTS and len(grouped) > 1  # then the oldest run may lack some of its items
    recent = list(grouped.items())[1 if is_cut else 0 :][-_MOST_RUNS:]
    numbers = {
        run: found
        for run, values in recent
        if (found := [value for value in values if isinstance(value, int | float) and abs(value) < _LARGEST])
    }
    by_run = {run[0]: fmean(numbers[run]) if values[1:] and run in numbers else values[-1] for run, values in recent}
    if not numbers:
        return Chart(call, name, by_run, [], [])
    ticks = _ticks(min(map(min, numbers.values())), max(map(max, numbers.values())))

    def height(value: float) -> float:
        return round(_BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (_BOTTOM - _TOP), 1)

    marks = [
        RunPoint(
            *run,
            by_run[run[0]],
            len(values),
            round(_LEFT + (_RIGHT - _LEFT) * (position + 0.5) / len(numbers), 1),
            height(fmean(values)),
            height(min(values)),
            height(max(values)),
        )
        for position, (run, values) in enumerate(numbers.items())
    ]
    return Chart(call, name, by_run, marks, [(tick, height(tick)) for tick in ticks])


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that span the range, and that still differ when they are shown with five digits."""
    span = max(high - low or abs(high) or 1.0, abs(high) * 1e-3, 1 / _LARGEST)
    unit = 10.0 ** math.floor(math.log10(span / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= span / 4)
    first, last = math.floor(low / step), math.ceil(high / step)
    if first == last:
        first, last = first - 1, last + 1
    return [count * step for count in range(first, last + 1)]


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

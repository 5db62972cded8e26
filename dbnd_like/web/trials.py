"""The page of trials: their table, a metric against a parameter, and their curves. And two runs compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dbnd_like.errors import UsageError
from dbnd_like.history.reader import History
from dbnd_like.history.trial_table import Trial, TrialTable, trial_table
from dbnd_like.reports import diff
from dbnd_like.reports.numbers import apart
from dbnd_like.reports.text import shortened
from dbnd_like.reports.trials import texts
from dbnd_like.runner.jobs import Status
from dbnd_like.web import curves
from dbnd_like.web.axes import axis_of, fits
from dbnd_like.web.metrics import latest_name
from dbnd_like.web.plots import Plot, Point, plot, slots

_PAGE, _MOST_POINTS, _MOST_RUNS_OFFERED, _MOST_CHANGES = 50, 2000, 100, 500
_LONGEST_LEGEND = 70


class View(NamedTuple):
    """What the address picks out."""

    name: str | None
    sort: str | None
    descending: bool
    x: str | None
    y: str | None


def listing(history: History, view: View, page: int) -> dict[str, object]:
    name = view.name or latest_name(history)
    context: dict[str, object] = {"names": history.names(), "name": name}
    try:
        table = trial_table(history, name) if name else None
    except UsageError:  # it may be about to run for the first time
        table = None
    if table is None or not table.rows:
        return context
    sort = view.sort if view.sort in table.columns else None
    ordered = table.ordered(sort, view.descending and sort is not None)
    rows = ordered[(page - 1) * _PAGE : page * _PAGE]
    numeric = [key for key in table.metrics if any(isinstance(row.cells.get(key), int | float) for row in ordered)]
    y = next((key for key in (view.y, sort, *numeric[-1:]) if key in numeric), None)
    x = view.x if view.x in table.parameters else _most_varied(table, [row for row in ordered if y in row.cells])
    plotted = [row for row in ordered if x in row.cells and y in row.cells]
    cells = {column: texts(rows, column) for column in (*table.parameters, *table.metrics)}
    running = [row for row in ordered if row.job.status == Status.RUNNING][: curves.MOST_LINES // 2]
    series = _series(history, table, [*running, *(row for row in rows if row not in running)])
    return context | {
        "view": View(name, sort, view.descending, x, y),
        "table": table,
        "tasks": list(dict.fromkeys(row.job.call.task for row in table.rows)),
        "is_running": any(row.run.status == Status.RUNNING for row in table.rows),
        "rows": [(row, curves.job_address(row.run.id, row.job)) for row in rows],
        "cells": cells,
        "paging": (page, _PAGE, len(ordered)),
        "numeric": numeric,
        "scatter": _scatter(plotted[:_MOST_POINTS], x, y) if plotted and x and y else None,
        "plotted": min(len(plotted), _MOST_POINTS),
        "curves": curves.overlaid(series, dict.fromkeys(key for one in series for key in one.curves)),
    }


def _most_varied(table: TrialTable, rows: Sequence[Trial]) -> str | None:
    sample = rows[:_MOST_POINTS]
    counts = {key: len({repr(row.cells[key]) for row in sample if key in row.cells}) for key in table.parameters}
    return max((key for key in counts if counts[key]), key=counts.__getitem__, default=None)


def _series(history: History, table: TrialTable, rows: Sequence[Trial]) -> list[curves.Series]:
    """Each is named by its parameters, first by those that best tell apart the curves that are drawn."""
    columns = [(name, texts(rows, name)) for name in table.parameters]
    cells = dict(sorted(columns, key=lambda column: -len(set(column[1][: curves.MOST_LINES]))))
    ends = {name: name.rpartition(".")[2] for name in cells}
    counts = Counter(ends.values())
    short = {name: end if counts[end] == 1 and end.isidentifier() else name for name, end in ends.items()}
    found = []
    for number, (run, job, own) in enumerate(rows):
        settings = ", ".join(f"{short[name]}={cells[name][number]}" for name in cells if name in own)
        label = f"{job.name} · {shortened(settings, _LONGEST_LEGEND)}" if settings else curves.job_label(run, job)
        found.append(curves.Series(label, curves.job_address(run.id, job), job.status, history.details(job).curves))
    return found


def _scatter(rows: Sequence[Trial], x: str, y: str) -> Plot:
    given, words = [row.cells[x] for row in rows], texts(rows, x)
    xs = [value for value in given if fits(value) and not isinstance(value, bool)]
    if len(xs) == len(given):
        across = axis_of(xs, may_be_log=True)
    else:
        order = {word: (0, value) if fits(value) else (1, 0) for word, value in zip(words, given, strict=True)}
        places = {word: place for place, word in enumerate(sorted(order, key=lambda word: (order[word], word)))}
        across, xs = slots(list(places)), [places[word] for word in words]
    points = [
        Point(
            at,
            row.cells[y],
            row.job.status,
            f"{y} = {figure}, {x} = {word} · {curves.job_label(row.run, row.job)} · {row.job.status}",
            curves.job_address(row.run.id, row.job),
        )
        for row, at, word, figure in zip(rows, xs, words, apart([row.cells[y] for row in rows]), strict=True)
    ]
    return plot(across, points, may_be_log=True)


def compared(history: History, before: str | None, after: str | None) -> dict[str, object]:
    """As `dbnd diff`: one run alone is compared with the one before it."""
    found = diff.data(history, *diff.pair(history, before or after, before and after))
    return {
        "sides": {"before": found["before"], "after": found["after"]},
        "offered": [run.id for run in history.runs(_MOST_RUNS_OFFERED)],
        "sections": [
            (title, [(one["task"], *diff.cells(one)) for one in changes[:_MOST_CHANGES]], len(changes[_MOST_CHANGES:]))
            for title in diff.SECTIONS
            if (changes := found[title])
        ],
    }

"""`dbnd runs`. A column is an entry of `_COLUMNS`; a field of `--json` is one of `RunData`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from dbnd_like.reports.statuses import tally
from dbnd_like.reports.text import clock, duration, table, timestamp
from dbnd_like.store.runs.rows import RunSummary


class RunData(TypedDict):
    """The other reports start with these fields too."""

    run_id: str
    name: str
    status: str
    started: str | None
    duration: float
    counts: Mapping[str, int]


_COLUMNS: dict[str, Callable[[RunData], object]] = {
    "RUN": lambda run: run["run_id"],
    "NAME": lambda run: run["name"],
    "STATUS": lambda run: run["status"],
    "STARTED": lambda run: clock(run["started"]),
    "TOOK": lambda run: duration(run["duration"]),
    "TASKS": lambda run: tally(run["counts"]),
}


def run_data(run: RunSummary) -> RunData:
    return {
        "run_id": run.id,
        "name": run.name,
        "status": run.status,
        "started": timestamp(run.started),
        "duration": round(run.duration, 6),
        "counts": run.counts,
    }


def text(runs: Sequence[RunData]) -> str:
    rows = [[column(run) for column in _COLUMNS.values()] for run in runs]
    return table([list(_COLUMNS), *rows])


def headline(run: RunData) -> str:
    return f"run {run['run_id']} of {run['name']}: {run['status']}, started {clock(run['started'])}"

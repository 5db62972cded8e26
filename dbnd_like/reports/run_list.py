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
    env: str | None
    status: str
    started: str | None
    duration: float
    counts: Mapping[str, int]


_COLUMNS: dict[str, Callable[[RunData], object]] = {
    "RUN": lambda run: run["run_id"],
    "NAME": lambda run: run["name"],
    "ENV": lambda run: run["env"] or "",
    "STATUS": lambda run: run["status"],
    "STARTED": lambda run: clock(run["started"]),
    "TOOK": lambda run: duration(run["duration"]),
    "TASKS": lambda run: tally(run["counts"]),
}


def run_data(run: RunSummary) -> RunData:
    return {
        "run_id": run.id,
        "name": run.name,
        "env": run.env,
        "status": run.status,
        "started": timestamp(run.started),
        "duration": round(run.duration, 6),
        "counts": run.counts,
    }


def text(runs: Sequence[RunData]) -> str:
    columns = {name: one for name, one in _COLUMNS.items() if name != "ENV" or any(map(one, runs))}
    return table([list(columns), *([column(run) for column in columns.values()] for run in runs)])


def headline(run: RunData) -> str:
    where = f" in {run['env']}" if run["env"] else ""
    return f"run {run['run_id']} of {run['name']}{where}: {run['status']}, started {clock(run['started'])}"

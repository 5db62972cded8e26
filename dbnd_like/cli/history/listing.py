"""`dbnd runs`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dbnd_like.cli.history.output import clock, table, timestamp
from dbnd_like.runner.progress import duration
from dbnd_like.store.history_types import RunSummary

_WORDS = {"succeeded": "ran", "parent_failed": "not run"}


def run_data(run: RunSummary) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "name": run.name,
        "status": run.status,
        "started": timestamp(run.started),
        "duration": round(run.duration, 6),
        "counts": dict(run.counts),
    }


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {_WORDS.get(status, status)}" for status, count in counts.items())


def headline(run: Mapping[str, Any]) -> str:
    return f"run {run['run_id']} of {run['name']}: {run['status']}, started {clock(run['started'])}"


def text(runs: list[dict[str, Any]]) -> str:
    rows = [
        (
            run["run_id"],
            run["name"],
            run["status"],
            clock(run["started"]),
            duration(run["duration"]),
            tally(run["counts"]),
        )
        for run in runs
    ]
    return table([("RUN", "NAME", "STATUS", "STARTED", "TOOK", "TASKS"), *rows])

"""What the writer and the readers of the history agree on.

A run is one row of `runs` and several of `run_parts`: its graph, batches of jobs, and its results. A later entry for
a job replaces an earlier one. What is bulky about a job is a row of `details`, shared by all the runs that reuse it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

GRAPH, JOBS, RESULTS = "graph", "jobs", "results"


def run_lock(run_id: str) -> str:
    """The lock that a run holds for as long as it lives."""
    return f"run {run_id}"


def job_entries(batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Each is a call's number, then the fields of a JobEntry, with its times in microseconds from the run's start.

    A batch holds whole entries, and the columns of those jobs that have nothing but one small output.
    """
    entries, columns = batch
    yield from entries
    count = len(columns[0])
    for *fields, digest, data in zip(*(one if len(one) == count else one * count for one in columns), strict=True):
        yield (*fields, [data if isinstance(data, list) else (digest, "plain", data)])

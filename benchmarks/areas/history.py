"""History: what recording costs, and reading many runs"""

import json
import shutil
import sqlite3
import statistics
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Figure, dbnd, python, timed

TASKS = """
import sys
import time

from dbnd_like import pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like import api
from dbnd_like.runner.options import RunOptions


@task
def increment(n: int) -> int:
    return n + 1


@pipeline
def wide(count: int):
    return [increment(n) for n in range(count)]


@pipeline
def fanned(count: int):
    return gather(increment(branch(list(range(count)))))


if __name__ == "__main__":
    start = time.perf_counter()
    execution = api.prepare(wide.task(int(sys.argv[1])), RunOptions())
    if sys.argv[2] == "unrecorded":
        from dbnd_like.tracking.journal import Journal

        execution.listeners.clear()
        Journal.__enter__ = Journal.__exit__ = lambda *arguments: None
    total = sum(execution.run().result)
    print(total, time.perf_counter() - start)
"""


def measure(folder: Path) -> Iterator[Figure]:
    (folder / "pyproject.toml").touch()
    (folder / "tasks.py").write_text(TASKS)
    yield from _recording(folder, 1000, repeat=15)
    yield from _recording(folder, 10_000, repeat=5)

    shutil.rmtree(folder / ".dbnd")
    dbnd(folder, "run", "wide", "--set", "count=5")
    for count, limit in ((10_000, 0.2), (100_000, None)):
        _copy_the_run(folder, count)
        assert len(json.loads(dbnd(folder, "runs", "--all", "--json").stdout)) == count
        (seconds,) = timed(lambda: dbnd(folder, "runs"), repeat=9)
        yield Figure(f"`dbnd runs` with {count:,} runs stored", seconds, limit=limit)

    dbnd(folder, "run", "fanned", "--set", "count=5000")
    assert "5,000 items" in dbnd(folder, "show", "last").stdout
    yield Figure("`dbnd show` of a 5,000-item fan-out", timed(lambda: dbnd(folder, "show", "last"))[0])


def _recording(folder: Path, count: int, repeat: int) -> Iterator[Figure]:
    """From wiring to the result, without the start of Python, which would hide the difference."""
    samples: dict[tuple[str, str], list[float]] = {}
    for _ in range(repeat):
        for mode in ("recorded", "unrecorded"):
            shutil.rmtree(folder / ".dbnd", ignore_errors=True)
            for stage in ("run", "reused"):
                total, seconds = python(folder, "tasks.py", count, mode).stdout.split()
                assert int(total) == count * (count + 1) // 2
                samples.setdefault((stage, mode), []).append(float(seconds))
    for stage in ("run", "reused"):
        ours, theirs = (statistics.median(samples[stage, mode]) for mode in ("recorded", "unrecorded"))
        yield Figure(f"{count:,} tiny tasks, {stage}", ours, "without history", theirs, limit=1.1)


def _copy_the_run(folder: Path, count: int) -> None:
    with closing(sqlite3.connect(folder / ".dbnd/catalogue.sqlite")) as catalogue, catalogue:
        first, stored = catalogue.execute("SELECT min(id), count(*) FROM runs").fetchone()
        rows = [(f"{first}-{number}", first) for number in range(stored, count)]
        catalogue.executemany(
            "INSERT INTO runs SELECT NULL, ?, name, status, started, updated, counts FROM runs WHERE id = ?", rows
        )
        catalogue.executemany(
            "INSERT INTO run_parts SELECT NULL, ?, kind, checksum, body FROM run_parts WHERE run = ?", rows
        )

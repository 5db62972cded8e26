"""The web UI: the time to answer a page, with many runs and with a wide fan-out."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, dbnd, timed
from dbnd_like.web.app import create_app

TASKS = """
from dbnd_like import log_metric, pipeline, task
from dbnd_like.flow_control import branch, gather

@task
def score(number: int = 1) -> int:
    log_metric("score", number)
    return number

@task
def double(number: int) -> int:
    return 2 * number

@pipeline
def wide(items: int):
    return gather(double(branch(list(range(items)))))
"""


def measure(folder: Path) -> Iterator[Figure]:
    (folder / "tasks.py").write_text(TASKS)
    dbnd(folder, "run", "score")
    client = create_app(str(folder / ".dbnd")).test_client()

    def seconds(address: str, expected: str) -> float:
        assert expected in client.get(address).text
        return timed(lambda: client.get(address))[0]

    for runs in (1_000, 10_000):
        _copy_first_run(folder, runs)
        yield Figure(f"list of {runs:,} runs", seconds("/", f"of {runs:,}"), limit=0.2)
        yield Figure(f"metrics of {runs:,} runs", seconds("/metrics", "<circle"), limit=0.2)
    for items in (500, 5_000):
        dbnd(folder, "run", "wide", "--set", f"items={items}", "--force")
        yield Figure(f"run with a fan-out of {items:,}", seconds("/runs/last", f"{items:,} ran"), limit=0.2)


def _copy_first_run(folder: Path, total: int) -> None:
    """Until there are that many, which is much quicker than running them."""
    with contextlib.closing(sqlite3.connect(folder / ".dbnd/catalogue.sqlite")) as catalogue, catalogue:
        ((first, count),) = catalogue.execute("SELECT min(id), count(*) FROM runs")
        for table, column in (("runs", "id"), ("run_parts", "run"), ("metrics", "run")):
            names = [row[1] for row in catalogue.execute(f"PRAGMA table_info({table})") if row[1] != "number"]
            values = ", ".join("?1" if name == column else name for name in names)
            catalogue.executemany(
                f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE {column} = ?2",
                [(f"copy-{number}", first) for number in range(count, total)],
            )

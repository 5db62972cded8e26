"""Parsing an input once: against a cached loader for each file, and against keeping nothing."""

import itertools
import os
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Figure, Process, python, timed
from dbnd_like import parameter, task
from targets import target

SCRIPTS = Path(__file__).parents[1] / "race" / "parts"
CONTENDERS = ("dbnd_like", "joblib", "cash")
ROUNDS = 5
# Stage -> the first task's parameter, and the limit against the better rival.
STAGES = {"first run": (10, 0.6), "the first task's parameter changed": (11, 0.8), "one file added": (11, 0.7)}
# Name -> ending, parts, rows of each, and columns.
SHAPES = {
    "a CSV of 10 rows": ("csv", 1, 10, 4),
    "a sheet of 10 rows": ("xlsx", 1, 10, 4),
    "1,000 CSV parts of 10 rows": ("csv", 1000, 10, 4),
    "8 CSV parts of 200,000 rows": ("csv", 8, 200_000, 4),
    "a gzipped CSV of a million rows": ("csv.gz", 1, 1_000_000, 4),
    "10 gzipped parts of 1,000 columns": ("csv.gz", 10, 200, 1000),
    "20 parts of JSON Lines": ("jsonl", 20, 10_000, 4),
}


def race(folder: Path) -> Iterator[Figure]:
    shutil.copytree(SCRIPTS, folder)
    python(folder, "generate.py")
    python(folder, "with_dbnd_like.py", 1)  # compiles the bytecode
    added = folder / "sales" / "later.csv.gz"
    runs: dict[str, dict[str, list[Process]]] = {stage: {name: [] for name in CONTENDERS} for stage in STAGES}
    for _, name in itertools.product(range(ROUNDS), CONTENDERS):
        for state in ("state", ".dbnd"):
            shutil.rmtree(folder / state, ignore_errors=True)
        added.unlink(missing_ok=True)
        os.sync()
        for stage, (argument, _) in STAGES.items():
            if stage == "one file added":
                shutil.copy(folder / added.name, added)
            runs[stage][name].append(python(folder, f"with_{name}.py", argument))
    for stage, contenders in runs.items():
        answers = {process.stdout for processes in contenders.values() for process in processes}
        assert len(answers) == 1, f"{stage}: the answers differ: {answers}"
        seconds = {name: statistics.median(run.seconds for run in each) for name, each in contenders.items()}
        ours = seconds.pop("dbnd_like")
        for place, name in enumerate(sorted(seconds, key=seconds.get)):
            yield Figure(f"parts, {stage}", ours, name, seconds[name], None if place else STAGES[stage][1])


@task
def rows(data: pd.DataFrame, turn: int) -> int:
    return len(data)


@task
def rows_unkept(data: pd.DataFrame, turn=parameter(secret=True)[int]) -> int:
    """A task with a secret parameter keeps nothing that it parses."""
    return len(data)


def shape(name: str, ending: str, parts: int, height: int, width: int) -> Iterator[Figure]:
    random, folder, turns = np.random.default_rng(0), Path(name.replace(",", "")), itertools.count()
    for number in range(parts):
        frame = pd.DataFrame(random.integers(1000, size=(height, width))).add_prefix("c")
        target(folder / f"{number}.{ending}").dump(frame.assign(c0="item " + frame["c0"].astype(str), c1=frame.c1 / 8))

    def unkept() -> None:
        rows_unkept.task(folder, 0).run(store=f"stores/{next(turns)}")

    def first() -> None:
        rows.task(folder, 0).run(store=f"stores/{next(turns)}")

    def again() -> None:
        rows.task(folder, next(turns)).run(store="stores/kept")

    again()
    again()
    plain, cold, warm = timed(unkept, first, again)
    shutil.rmtree("stores")
    yield Figure(f"{name}, first run", cold, "keeping nothing", plain)
    yield Figure(f"{name}, task changed", warm, "keeping nothing", plain)


def measure(folder: Path) -> Iterator[Figure]:
    yield from race(folder / "parts")
    for name, sizes in SHAPES.items():
        yield from shape(name, *sizes)

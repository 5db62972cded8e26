"""Scale: all cores, many tasks, and large values.

Each figure is a whole process on an empty store.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Process, python, timed

STEPS = """
def spin(seed: int) -> int:
    for _ in range(13_000_000):
        seed = (seed * 31 + 7) % 1_000_003
    return seed

def increment(x: int) -> int:
    return x + 1

def total(values: list[int]) -> int:
    return sum(values)
"""
OURS = """
import sys
import steps
from dbnd_like import pipeline, task
from dbnd_like.flow_control import branch, gather

step, count, jobs = task(getattr(steps, sys.argv[1])), int(sys.argv[2]), int(sys.argv[3])
total = task(steps.total)

@pipeline
def flow():
    if "mixed" not in sys.argv:
        return total([step(x) for x in range(count)])
    items = gather(step(branch(range(count // 2))))
    return total([total(items), *(step(x) for x in range(count // 2, count))])

print(flow.task().run(jobs=jobs).result)
"""
POOL = """
import sys
from concurrent.futures import ProcessPoolExecutor
import steps

if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        print(steps.total(list(pool.map(getattr(steps, sys.argv[1]), range(int(sys.argv[2]))))))
"""
DASK = """
import sys
from distributed import Client, LocalCluster
import steps

if __name__ == "__main__":
    private = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **private) as cluster, Client(cluster) as client:
        print(client.submit(steps.total, client.map(steps.increment, range(int(sys.argv[1])))).result())
"""
CHAIN = """
import sys
import numpy as np
import pandas as pd
from dbnd_like import pipeline, task

@task
def make() -> pd.DataFrame:
    return pd.DataFrame(np.zeros((2_500_000, 10)))

@task
def shift(frame: pd.DataFrame) -> pd.DataFrame:
    return frame + 1

@task
def corner(frame: pd.DataFrame) -> int:
    return int(frame.iloc[-1, -1])

@pipeline
def chain():
    frame = make()
    for _ in range(int(sys.argv[1]) - 1):
        frame = shift(frame)
    return corner(frame)

print(chain.task().run().result)
"""


def measure(folder: Path) -> Iterator[Figure]:
    for name, source in {"steps": STEPS, "ours": OURS, "pool": POOL, "on_dask": DASK, "chain": CHAIN}.items():
        (folder / f"{name}.py").write_text(source)

    def fresh(*arguments: object) -> Process:
        process = python(folder, *arguments)
        shutil.rmtree(folder / ".dbnd", ignore_errors=True)
        return process

    def compared(*commands: tuple[object, ...], repeat: int) -> list[float]:
        answers = set()
        seconds = timed(*(lambda one=one: answers.add(fresh(*one).stdout) for one in commands), repeat=repeat)
        assert len(answers) == 1, answers
        return seconds

    two, one, pool = compared(("ours.py", "spin", 8, 2), ("ours.py", "spin", 8, 1), ("pool.py", "spin", 8), repeat=1)
    yield Figure("8 CPU-bound tasks, -j 2", two, "inline", one, limit=1 / 1.8)
    yield Figure("8 CPU-bound tasks, -j 2", two, "ProcessPoolExecutor, which keeps nothing", pool)

    ours, dask, pool = compared(
        ("ours.py", "increment", 10_000, 2), ("on_dask.py", 10_000), ("pool.py", "increment", 10_000), repeat=1
    )
    yield Figure("10,000 tiny tasks, -j 2", ours, "dask.distributed", dask, limit=0.5)
    yield Figure("10,000 tiny tasks, -j 2", ours, "ProcessPoolExecutor, which keeps nothing", pool)

    *fews, many = (fresh("ours.py", "increment", count, 1, "mixed") for count in (10_000, 10_000, 10_000, 100_000))
    few = sorted(fews)[1]
    assert int(many.stdout) == sum(range(100_001))
    yield Figure("100,000 tasks, half of them items of a branch", many.seconds, "10,000", few.seconds, limit=12)
    yield Figure("100,000 tasks, peak memory", many.megabytes, limit=500, unit="MB")

    short, long = (fresh("chain.py", steps) for steps in (3, 30))
    assert (int(short.stdout), int(long.stdout)) == (2, 29)
    yield Figure("30 steps of 200 MB frames, peak memory", long.megabytes, "3 steps", short.megabytes, 1.25, "MB")

"""Watch mode: from saving the last step of a pandas pipeline to its result.

Each peer restarts its script, and reuses the earlier steps from its cache. Only the two that restart fastest take part.
"""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import ENVIRONMENT, Figure, python, timed

STEPS = """
import pandas as pd
{setup}

{decorator}
def orders(path: str) -> pd.DataFrame:
    return pd.read_csv(path).dropna()

{decorator}
def totals(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.groupby("shop", as_index=False)["amount"].sum()

{decorator}
def report(totals: pd.DataFrame) -> int:
    return int(totals["amount"].max()) + {edit}

{main}
"""
CHAIN = "report(totals(orders('orders.csv')))"
REDUN = """
from redun import Scheduler, task
from redun.config import Config
redun_namespace = "steps"
scheduler = Scheduler(Config({"backend": {"db_uri": "sqlite:///redun.db"}}))
scheduler.load()
"""
OURS = ("from dbnd_like import pipeline, task", "@task", f"@pipeline\ndef whole():\n    return {CHAIN}")
RIVALS = {
    "joblib": ("import joblib\nmemory = joblib.Memory('cache', verbose=0)", "@memory.cache", f"print({CHAIN})"),
    "redun": (REDUN, "@task()", f"print(scheduler.run({CHAIN}))"),
    "plain script": ("", "", f"print({CHAIN})"),
}


def measure(folder: Path) -> Iterator[Figure]:
    for rows in (100_000, 1_000_000):
        random = np.random.default_rng(0)
        orders = pd.DataFrame({"shop": random.integers(0, 500, rows), "amount": random.integers(1, 100, rows)})
        ours, theirs = _compare(folder / str(rows), orders)
        name = f"save to result, {rows:,} rows"
        yield Figure(name, ours, limit=0.2)
        for rival, seconds in theirs.items():
            yield Figure(name, ours, rival, seconds, limit=None if rival == "plain script" else 0.5)


def _compare(folder: Path, orders: pd.DataFrame) -> tuple[float, dict[str, float]]:
    largest = int(orders.groupby("shop")["amount"].sum().max())
    edits = itertools.count(1000)
    sides = {"ours": OURS, **RIVALS}

    def save(side: str) -> int:
        setup, decorator, main = sides[side]
        edit = next(edits)
        (folder / side / "steps.py").write_text(STEPS.format(setup=setup, decorator=decorator, main=main, edit=edit))
        return largest + edit

    def restart(side: str) -> None:
        expected = save(side)
        assert int(python(folder / side, "-B", "steps.py").stdout) == expected

    content = orders.to_csv(index=False)
    for side in sides:
        (folder / side).mkdir(parents=True)
        (folder / side / "orders.csv").write_text(content)
    for rival in RIVALS:
        restart(rival)
    theirs = timed(*(lambda rival=rival: restart(rival) for rival in RIVALS), repeat=3)

    save("ours")
    command = [sys.executable, "-m", "dbnd_like", "run", "whole", "--watch"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder / "ours", env=ENVIRONMENT, **pipes) as watcher:

        def edit() -> None:
            expected = save("ours")
            while int(watcher.stdout.readline()) != expected:
                pass

        try:
            samples = []
            for _ in range(7):
                next(line for line in watcher.stderr if line.startswith("watching"))
                time.sleep(0.1)
                samples += timed(edit, repeat=1)
        finally:
            watcher.terminate()
    return float(np.median(samples)), dict(zip(RIVALS, theirs, strict=True))

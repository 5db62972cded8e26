"""The race: whole processes, every step stored."""

import os
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Process, python

SCRIPTS = Path(__file__).parents[1] / "race"
# Contender -> how many rounds it runs; the slow ones are far from being the best.
ROUNDS = {"dbnd_like": 11, "plain": 11, "joblib": 5, "luigi": 11, "hamilton": 1, "redun": 1}
STAGES = {
    "tables": {"first run": 10, "unchanged": 10, "last step's parameter changed": 20},
    "many": {"first run": 1000, "unchanged": 1000, "one task added": 1001},
}
AGAINST_LUIGI = {"tables, unchanged", "tables, last step's parameter changed", "many, unchanged"}


def race(folder: Path, workload: str) -> dict[str, dict[str, list[Process]]]:
    shutil.copytree(SCRIPTS / workload, folder)
    shutil.copy(SCRIPTS / "redun_scheduler.py", folder)
    if workload == "tables":  # in a child, since a process's peak memory starts from its parent's
        generate = "import sys; sys.path.append(sys.argv[1]); import orders; orders.write_orders('orders.csv')"
        python(folder, "-c", generate, SCRIPTS.parent)
    python(folder, "with_dbnd_like.py", 1)  # compiles the bytecode
    runs: dict[str, dict[str, list[Process]]] = {stage: {name: [] for name in ROUNDS} for stage in STAGES[workload]}
    for turn in range(max(ROUNDS.values())):
        for name in [name for name, rounds in ROUNDS.items() if turn < rounds]:
            for state in ("state", ".dbnd"):
                shutil.rmtree(folder / state, ignore_errors=True)
            os.sync()
            for stage, argument in STAGES[workload].items():
                runs[stage][name].append(python(folder, f"with_{name}.py", argument))
    for stage, contenders in runs.items():
        answers = {process.stdout for processes in contenders.values() for process in processes}
        assert len(answers) == 1, f"{workload}, {stage}: the answers differ: {answers}"
    return runs


def measure(folder: Path) -> Iterator[Figure]:
    for workload in STAGES:
        runs = race(folder / workload, workload)
        for stage, contenders in runs.items():
            case = f"{workload}, {stage}"
            seconds = {name: statistics.median(run.seconds for run in each) for name, each in contenders.items()}
            ours, plain = seconds.pop("dbnd_like"), seconds.pop("plain")
            judge, limit = ("luigi", 1.0) if case in AGAINST_LUIGI else (min(seconds, key=seconds.get), 0.5)
            for name in sorted(seconds, key=seconds.get):
                yield Figure(case, ours, name, seconds[name], limit if name == judge else None)
            if case == "tables, first run":
                yield Figure(case, ours, "plain script", plain)
                peaks = {name: statistics.median(run.megabytes for run in each) for name, each in contenders.items()}
                yield Figure("tables, peak memory", peaks["dbnd_like"], "plain script", peaks["plain"], 1.2, "MB")
            elif case == "many, first run":
                yield Figure("many, time added to a plain script", ours - plain, limit=0.15)

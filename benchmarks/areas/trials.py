"""Trials and curves: 100,000 steps logged and read, and a table of 5,000 trials.

MLflow is a rival if MLFLOW_PYTHON names the Python of an environment that has it. It gets fewer steps, being slow.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ENVIRONMENT, Figure, dbnd, timed
from dbnd_like import load_run
from dbnd_like.web.app import create_app

STEPS, RIVAL_STEPS, TRIALS = 100_000, 1_000, 5_000
TASKS = """
from dbnd_like import log_metric, pipeline, task
from dbnd_like.flow_control import cross, gather

@task
def train(steps: int) -> int:
    for step in range(steps):
        log_metric("loss", 1 / (step + 1), step=step)
    return steps

@task
def prepare(scale: int) -> list[int]:
    return [scale]

@task
def fit(data: list[int], params: dict) -> float:
    log_metric("loss", loss := data[0] / (params["depth"] + 1))
    return loss

@pipeline
def sweep(trials: int):
    scale, depth = cross(list(range(10)), list(range(trials // 10)))
    return gather(fit(prepare(scale), {"depth": depth, "rate": 0.1}))
"""
WITH_MLFLOW = """
import sys, time, mlflow
from mlflow.entities import Metric

mlflow.set_tracking_uri("sqlite:///mlflow.db")
steps, few = map(int, sys.argv[1:])
client, times = mlflow.MlflowClient(), []
with mlflow.start_run():
    times.append(time.perf_counter())
    for step in range(few):
        mlflow.log_metric("loss", 1 / (step + 1), step=step)
    times.append(time.perf_counter())
with mlflow.start_run() as run:
    times.append(time.perf_counter())
    client.log_batch(run.info.run_id, [Metric("loss", 1 / (step + 1), 0, step) for step in range(steps)])
    times.append(time.perf_counter())
    assert len(client.get_metric_history(run.info.run_id, "loss")) == steps
    times.append(time.perf_counter())
print([(times[1] - times[0]) / few, times[3] - times[2], times[4] - times[3]])
"""


def measure(folder: Path) -> Iterator[Figure]:
    (folder / "tasks.py").write_text(TASKS)
    dbnd(folder, "run", "train", "--set", f"steps={STEPS}")
    logging = load_run()["train"].duration  # with storing the curve
    assert len(load_run()["train"].curves["loss"]) == STEPS
    (reading,) = timed(lambda: load_run()["train"].curves["loss"])
    one, batch, read = _with_mlflow(folder)
    yield Figure("log_metric with a step, each", logging / STEPS, "MLflow", one, one and 0.5)
    yield Figure(f"{STEPS:,} steps logged", logging, "MLflow's log_batch", batch, 0.5)
    yield Figure(f"{STEPS:,} steps read", reading, "MLflow", read, 0.5)
    client = create_app(str(folder / ".dbnd")).test_client()
    yield Figure("their page in the UI", timed(lambda: client.get("/runs/last"))[0], limit=0.2)

    dbnd(folder, "run", "sweep", "--set", f"trials={TRIALS}")
    assert len(json.loads(dbnd(folder, "trials", "fit", "--json").stdout)) == TRIALS
    command, page = timed(
        lambda: dbnd(folder, "trials", "fit", "--sort", "loss", "--limit", "10"),
        lambda: client.get("/trials?name=fit&sort=loss"),
        repeat=3,
    )
    yield Figure(f"dbnd trials over {TRIALS:,} trials", command, limit=1.0)
    yield Figure("their page in the UI", page, limit=1.0)


def _with_mlflow(folder: Path) -> list[float | None]:
    """Seconds for one step, for all steps in a batch, and for reading them."""
    if not (python := os.environ.get("MLFLOW_PYTHON")):
        return [None, None, None]
    command = [python, "-c", WITH_MLFLOW, str(STEPS), str(RIVAL_STEPS)]
    quiet = {**ENVIRONMENT, "MLFLOW_DISABLE_TELEMETRY": "true"}
    return json.loads(subprocess.run(command, cwd=folder, env=quiet, capture_output=True, check=True).stdout)

"""`log_metric(step=)`."""

import math
import os
import random
import time

import numpy as np
import pytest

from dbnd_like import DbndError, RunError, load_run, log_metric, log_metrics, parameter, task


@task
def train(steps: int, fails: bool = False) -> int:
    for step in range(steps):
        log_metric("loss", 50.0 if step == 777 else math.nan if step == 888 else 1 / (step + 1), step=step)
    if fails:
        raise ValueError("diverged")
    return steps


@pytest.mark.parametrize("executor", ["inline", "threads", "processes"])
def test_a_curve_is_kept_whole_on_reuse_and_after_a_failure(executor):
    run = train.task(1000).run(executor=executor)
    curve = run["train"].curves["loss"]
    assert (list(curve), curve[3], math.isnan(curve[888])) == (list(range(1000)), 0.25, True)
    assert run["train"].metrics == {"loss": 1 / 1000}
    assert train.dbnd_run(1000)["train"].status == "reused"
    assert repr(load_run()["train"].curves["loss"]) == repr(curve)
    with pytest.raises(RunError):
        train.task(600, fails=True).run(executor=executor)
    assert len(load_run()["train"].curves["loss"]) == 600


def test_show_sketches_a_long_curve_even_after_clean_up(project, dbnd):
    train.dbnd_run(100_000)
    assert sum(file.stat().st_size for file in (project / ".dbnd").rglob("*") if file.is_file()) < 2_500_000
    assert len(dbnd.json("show", "last", "train")["curves"]["loss"]["steps"]) == 100_000
    dbnd("gc")
    assert len(load_run()["train"].curves["loss"]) == 100_000
    dbnd("gc", "--max-size", "0")
    for shown in (dbnd("show"), dbnd("show", "last", "train")):
        assert "100,000 steps from 0 to 99,999, min 1e-05 at 99,999, max 50 at 777, first NaN at 888" in shown
    with pytest.raises(DbndError, match="dropped from the cache"):
        load_run()["train"].curves["loss"]


def test_an_outline_has_the_ends_and_extremes_of_any_curve(dbnd):
    @task
    def noisy(values: list[float]) -> int:
        for step, value in enumerate(values):
            log_metric("value", value, step)
        return 1

    generator = random.Random(0)
    for count in (1, 2, 500, 501, 3001):
        values = [generator.uniform(-1, 1) * 1.7e308 for _ in range(count)]
        noisy.dbnd_run(values)
        curve = dbnd.json("show")["tasks"][0]["curves"]["value"]
        assert curve["values"] == [values[step] for step in curve["steps"]]
        assert {values[0], values[-1], min(values), max(values)} <= set(curve["values"])
        assert len(curve["steps"]) <= 602 and "Curves" in dbnd("show")


def test_steps_and_values_as_people_log_them():
    @task(token=parameter(secret=True))
    def varied(token: str) -> int:
        for step in (np.int64(2), 0, 0.5, 2):
            log_metrics({"loss": {"test": np.float32(step)}, "phase": "warm", token: 1}, step=step)
        log_metric("loss.test", 7, step=2)
        return 1

    done = varied.dbnd_run("correct-horse")["varied"]
    assert dict(done.curves) == {"loss.test": {0: 0, 0.5: 0.5, 2: 7}, "***": {0: 1, 0.5: 1, 2: 1}}
    assert done.metrics["phase"] == "warm"
    with pytest.raises(KeyError, match=r"Did you mean 'loss\.test'"):
        done.curves["loss.tst"]


@pytest.mark.parametrize("step", ["3", math.nan, 2**60, [1]])
def test_a_step_must_be_a_number(step):
    @task
    def odd(step: object) -> int:
        log_metric("loss", 1, step=step)
        return 1

    with pytest.raises(RunError, match="cannot be a step"):
        odd.dbnd_run(step)


def test_a_curve_outlives_its_process(project, dbnd):
    @task
    def crash(drafts: str) -> int:
        deadline = time.monotonic() + 30
        for end in (1000, 2000):  # the second draft adds to the first
            for step in range(end - 1000, end):
                log_metric("loss", step / 2, step=step)
            while time.monotonic() < deadline and not is_drafted(drafts, end):
                time.sleep(0.02)
        os._exit(9)

    def is_drafted(drafts, count):
        sizes = [file.stat().st_size for file in os.scandir(drafts)] if os.path.isdir(drafts) else []
        return len(sizes) == 2 and 16 * count in sizes

    with pytest.raises(RunError):
        crash.task(str(project / ".dbnd/drafts")).run(executor="processes", jobs=2)
    assert load_run()["crash"].curves["loss"] == {step: step / 2 for step in range(2000)}
    dbnd("gc", "--older-than", "0", "--history")
    assert not os.listdir(project / ".dbnd/drafts")

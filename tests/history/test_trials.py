"""`dbnd trials` and `history.trials`."""

import enum
import json
import math
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest

from dbnd_like import RunError, UsageError, history, log_metric, parameter, pipeline, task
from dbnd_like.flow_control import branch, cross, gather, ifthen, merge
from dbnd_like.store.catalogue import checksum_of

OWN = ["run_id", "task", "status", "started", "duration"]


@task
def prepare(scale: int = 1, seed: int = 0) -> list[int]:
    return [scale, seed]


@task
def fit(data: list[int], params: dict, seed: int = 0) -> list[int]:
    log_metric("loss", data[0] / params["depth"] if params["depth"] else math.nan)
    if params["depth"] > 99:
        raise MemoryError
    return [*data, params["depth"]]


@pipeline
def once(scale: int = 1, params: dict = {"depth": 2, "rate": 0.1}):  # noqa: B006
    return fit(prepare(scale), params)


@pipeline
def sweep(depths: list[int], scale: int = 1):
    return gather(fit(prepare(scale), {"depth": branch(depths), "rate": 0.1}), skip_failed=True)


@task
def score(value: object) -> int:
    log_metric("score", 1)
    return 1


def rows(name):
    """Without the columns that every table has, or the cells that are empty."""
    frame = history.trials(name)
    assert list(frame.columns[:5]) == OWN
    records = frame.drop(columns=OWN).to_dict("records")
    return [{name: value for name, value in row.items() if value == value} for row in records]


def test_runs_and_items_are_rows_of_one_table_and_a_reused_job_is_none(dbnd):
    first = once.dbnd_run()
    sweep.dbnd_run([4, 8], scale=2)
    sweep.dbnd_run([4, 8, 1], scale=2)  # in which `prepare` is reused too
    assert rows("fit") == [
        {"scale": 2, "params.depth": 1, "loss": 2},
        {"scale": 2, "params.depth": 4, "loss": 0.5},
        {"scale": 2, "params.depth": 8, "loss": 0.25},
        {"scale": 1, "params.depth": 2, "loss": 0.5},
    ]
    assert [list(row) for row in rows("sweep")] == [["params.depth", "loss"]] * 3
    assert history.trials("once").run_id.tolist() == [first.id]
    assert history.trials("once").started[0].timestamp() == pytest.approx(time.time(), abs=600)
    (best,) = dbnd.json("trials", "fit", "--sort", "loss", "--limit", "1")
    assert (best["task"], best["params.depth"], list(best)[:5]) == ("fit[1]", 8, OWN)
    heading, top, *_, same = dbnd("trials", "fit", "--sort", "loss", "--descending").splitlines()
    assert heading.split() == ["RUN", "TASK", "STATUS", "scale", "params.depth", "loss"]
    assert top.split()[1:] == ["fit[2]", "succeeded", "2", "1", "2"]
    assert "params.rate=0.1" in same


def test_neither_a_failed_trial_nor_nan_wins(dbnd):
    sweep.dbnd_run([0, 100, 1, 2])
    for options, depths in ([], [2, 1, 100, 0]), (["--descending"], [1, 2, 100, 0]):
        found = dbnd.json("trials", "sweep", "--sort", "loss", *options)
        assert [row["params.depth"] for row in found] == depths
        assert found[2]["status"] == "failed"


def test_equal_names_of_different_tasks_stay_apart_whatever_their_source(project, monkeypatch):
    once.task().run(set={"fit.seed": 1})
    monkeypatch.setenv("DBND__PREPARE__SEED", "2")
    once.task().run(set={"params.depth": 4})
    monkeypatch.delenv("DBND__PREPARE__SEED")
    once.task().run(config=str(project.write("deep.toml", "[params]\ndepth = 5\nrate = 0.1")))
    assert rows("once") == [
        {"params.depth": 5, "prepare.seed": 0, "fit.seed": 0, "loss": 0.2},
        {"params.depth": 4, "prepare.seed": 2, "fit.seed": 0, "loss": 0.25},
        {"params.depth": 2, "prepare.seed": 0, "fit.seed": 1, "loss": 0.5},
    ]


@pytest.mark.parametrize("executor", ["inline", "processes"])
def test_each_pair_of_a_cross_has_its_own_upstream_parameters(executor):
    @pipeline
    def grid():
        data, depth, seed = cross(prepare(branch([1, 3])), [1, 2], [7])
        return gather(fit(data, {"depth": depth}, seed))

    grid.task().run(executor=executor)
    assert rows("grid") == [{"scale": a, "params.depth": b, "loss": a / b} for a in (1, 3) for b in (1, 2)]
    # Release 0.1.0 made no notes for trials. Its tables lack columns, and have no wrong ones.
    with closing(sqlite3.connect(".dbnd/catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("DELETE FROM run_parts WHERE kind = 'trials'")
    assert [(row["loss"], "scale" in row) for row in rows("grid")] == [(1, 0), (0.5, 0), (3, 0), (1.5, 0)]


def test_parameters_reach_through_gathers_conditions_picks_and_loops():
    @task
    def fold(depth: int, number: int) -> list[int]:
        return [depth, number]

    @task
    def settings(rate: float) -> dict:
        return {"best": {"rate": rate * 2}, "table": np.zeros(5000)}

    @pipeline
    def folds():
        depth = branch([2, 3])
        sides = ifthen(depth, lambda depth: depth == 2)
        either = merge(prepare(sides.then, seed=5), prepare(sides.otherwise, seed=6))
        return gather(score([either, gather(fold(depth, branch([depth, 9])), within=depth)]))

    @pipeline
    def inner(rate: float, unused: str):
        return score(settings(rate)["best"], task_name=f"score at {rate}")

    @pipeline
    def loop(rates: list[float]):
        return [inner(rate, f"at {rate}") for rate in rates]

    folds.dbnd_run()
    assert rows("folds") == [
        {"scale": 2, "seed": 5, "depth": 2, "number": [2, 9], "score": 1},
        {"scale": 3, "seed": 6, "depth": 3, "number": [3, 9], "score": 1},
    ]
    loop.dbnd_run([1.0])
    loop.dbnd_run([1.0, 2.0])
    assert rows("loop") == [{"rate": n, "unused": f"at {n}", "value.rate": 2 * n, "score": 1} for n in (2.0, 1.0)]


class Loss(enum.Enum):
    L1, L2 = 1, 2


class Adam(pydantic.BaseModel):
    rate: float
    api_key: str


class Sgd(Adam):
    pass


class Ridge:
    def __init__(self, alpha):
        self._alpha = alpha

    def get_params(self, deep):
        return {"alpha": self._alpha}


@dataclass
class Model:
    optimizer: Adam
    loss: Loss
    layers: tuple[int, ...]
    heads: list[dict]
    last: Ridge
    prompt: str
    weights: np.ndarray
    signature: str = field(repr=False)


def test_records_are_flattened_and_no_secret_is_written(project):
    @task(word=parameter(secret=True))
    def train(model: Model, word: str, note: dict) -> int:
        log_metric("scores", {"f1": 0.5})
        return 1

    for n, kind, loss in (1, Adam, Loss.L1), (2, Sgd, Loss.L2):
        optimizer, last = kind(rate=n / 10, api_key=f"hunter-two-{n}"), Ridge(np.float64(n))
        model = Model(optimizer, loss, (n, 8), [{"size": n}], last, "x" * 500 * n, np.full(5000, n), f"hunter-six-{n}")
        train.dbnd_run(model, f"hunter-one-{n}", {"text": f"{n} hunter-one-{n}", "url": f"ftp://a:hunter-ten{n}@b"})
    found = rows("train")
    assert found[0].pop("model.weights") != found[1].pop("model.weights")
    assert found[0] == {
        "model.optimizer": "Sgd",
        "model.optimizer.rate": 0.2,
        "model.loss": "Loss.L2",
        "model.layers": [2, 8],
        "model.heads.0.size": 2,
        "model.last.alpha": 2,
        "model.prompt": "x" * 1000,
        "note.text": "2 ***",
        "scores.f1": 0.5,
    }
    assert not [file for file in (project / ".dbnd").rglob("*") if file.is_file() and b"hunter-" in file.read_bytes()]


def test_a_line_that_was_stored_unmasked_is_masked_unless_it_is_marked_public():
    @task(token=parameter(secret=False))
    def count(token: str, password: str) -> int:
        log_metric("count", 1)
        return 1

    for word in ("apples", "oranges"):
        count.dbnd_run(word, f"{word}-and-more")
    with closing(sqlite3.connect(".dbnd/catalogue.sqlite")) as catalogue, catalogue:
        for number, body in catalogue.execute("SELECT number, body FROM run_parts").fetchall():
            body = body.replace("***", f"'hunter-{number}'")
            catalogue.execute(
                "UPDATE run_parts SET body=?, checksum=? WHERE number=?", (body, checksum_of(body), number)
            )
    assert rows("count") == [{"token": "oranges", "count": 1}, {"token": "apples", "count": 1}]


def test_of_another_tasks_results_only_single_values_and_records_are_parameters():
    @task(result="rate,params,weights,model,table")
    def make(n: int) -> tuple:
        return n / 2, {"depth": n}, np.full(2, n), Ridge(n), pd.DataFrame({"a": [n]})

    @task
    def use(rate: float, params: dict, weights: np.ndarray, model: Ridge, table: pd.DataFrame) -> int:
        log_metric("loss", 0)
        return 1

    @pipeline
    def both(n: int):
        return use(*make(n))

    both.dbnd_run(1)
    both.dbnd_run(2)
    assert rows("use")[0] == {"n": 2, "rate": 1, "params.depth": 2, "loss": 0}


def test_a_file_of_settings_is_flattened_and_edits_of_other_files_show(project):
    @task
    def train(table: pd.DataFrame, params: dict) -> int:
        log_metric("rows", len(table))
        return 1

    for depth in (1, 2):
        project.write("orders.csv", "a\n" + "1\n" * depth)
        project.write("params.json", json.dumps({"depth": depth}))
        train.task("orders.csv").run(set={"params": "@params.json"})
    new, old = rows("train")
    assert new["table"] != old["table"] and new["table"].startswith("orders.csv #")
    assert (new["params.depth"], old["params.depth"]) == (2, 1)


def test_a_flows_step_has_its_batch_and_the_arguments_that_are_spelled_out(project, dbnd):
    project.write("steps.py", "from dbnd_like import log_metric\ndef rate(x, opts, token): log_metric('rate', x)")
    flow = """
        name: rated
        tasks:
          xs: {function: typhoon.flow_control.branch, args: {branches: [1]}}
          rate: {input: xs, function: steps.rate, args: {x: !Py $BATCH, opts: {k: 3, j: !Py $BATCH}, token: hunter3}}
    """
    for text in (flow, "\n" + flow.replace("3", "4")):
        dbnd("run", project.write("rated.yml", text))
    assert rows("rated") == [{"opts.k": 4, "rate": 1}, {"opts.k": 3, "rate": 1}]


def test_a_job_that_was_computed_under_another_name_counts_once():
    fit.dbnd_run([1, 0], {"depth": 2})

    @pipeline
    def again():
        return fit([1, 0], {"depth": 2}), fit([1, 0], {"depth": 2})

    for _ in range(2):
        again.dbnd_run()
    assert history.trials("again").status.tolist() == ["reused"]
    assert history.trials("fit").status.tolist() == ["succeeded"]


def test_a_running_and_a_stopped_job_are_trials():
    @task
    def stopped(model: Adam) -> int:
        log_metric("loss", model.rate)
        deadline = time.monotonic() + 30
        while model.rate == 2 and "model.rate" not in rows("stopped")[0]:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        raise KeyboardInterrupt

    for rate in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            stopped.dbnd_run(Adam(rate=rate, api_key=""))
    assert rows("stopped") == [{"model.rate": 2, "loss": 2}, {"model.rate": 1, "loss": 1}]
    assert history.trials("stopped").status.tolist() == ["cancelled"] * 2


def test_users_names_win_their_columns():
    @task
    def named(task: str, loss: str) -> int:
        log_metric("loss", 1)
        log_metric("duration", 2)
        return 1

    named.dbnd_run("a", "l1")
    named.dbnd_run("b", "l2")
    columns = ["run_id", "trial.task", "status", "started", "trial.duration", "task", "named.loss", "loss", "duration"]
    assert list(history.trials("named")) == columns


def test_a_long_chain_is_followed():
    @task
    def step(state: object, rate: int) -> list[int]:
        return [rate]

    @pipeline
    def chain(scale: int):
        state = prepare(scale + 1)
        for _ in range(1100):
            state = step(state, 1)
        return score([state, scale])

    for scale in (1, 2):
        chain.dbnd_run(scale)
    assert [row["prepare.scale"] for row in rows("chain")] == [3, 2]


def test_mistakes_are_explained_and_reading_needs_no_project_code(project, dbnd):
    assert "no run has a task or pipeline 'fit'" in dbnd("trials", "fit", code=2)
    assert not Path(".dbnd").exists()
    with pytest.raises(RunError):
        once.dbnd_run(params={"depth": 100})
    assert "Did you mean 'loss'?" in dbnd("trials", "fit", "--sort", "los", code=2)
    with pytest.raises(UsageError, match="Did you mean 'fit'"):
        history.trials("fitt")
    assert (rows("prepare"), dbnd.json("trials", "prepare")) == ([], [])
    assert "params.depth=100" in project.dbnd("trials", "fit").stdout


EDITED = """
from dbnd_like import log_metric

def doubled(x):
    return 2 * x

@task
def scaled(x: int) -> list:
    log_metric("x", x)
    return [doubled(x)]

@task
def judged(xs: list) -> int:
    log_metric("sum", sum(xs))
    return 0

@pipeline
def whole(x: int = 1):
    return judged(scaled(x))
"""


def test_trials_that_differ_in_code_are_told_apart(project, dbnd):
    project.tasks(EDITED)
    dbnd("run", "whole"), dbnd("run", "whole", "--set", "x=2")
    assert "code_version" not in history.trials("judged")
    project.edit("tasks.py", "2 * x", "30 * x")
    del sys.modules["tasks"]
    dbnd("run", "whole")
    assert [(row["code_version"], row["sum"]) for row in rows("judged")] == [(2, 30), (1, 4), (1, 2)]
    assert [row["code_version"] for row in rows("whole")] == [2, 2, 1, 1, 1, 1]
    assert "Code version 2: in scaled, helper doubled() changed (tasks.py" in dbnd("trials", "judged")

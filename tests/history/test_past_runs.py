import shutil
import subprocess
import sys
import threading
import time
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import DbndError, RunError, UsageError, api, history, load_run, log_metric, output, pipeline, task
from dbnd_like.flow_control import branch, gather
from dbnd_like.history.reader import History
from dbnd_like.runner.options import RunOptions
from targets import target
from tests.processes import KILLED, WINDOWS


class Halves(NamedTuple):
    low: int
    high: int


@task
def halve(n: int) -> Halves:
    log_metric("n", n)
    return Halves(n // 2, n - n // 2)


@task
def table(n: int) -> pd.DataFrame:
    return pd.DataFrame({"n": range(n)})


@task
def square(n: int) -> int:
    return n * n


@task
def count_to(n: int):
    yield from range(n)


@task
def note(text: str, file=output[Path]) -> None:
    file.write_text(text)


@pipeline
def everything(n: int):
    return {"halves": halve(n), "more": [table(n), date(2026, 3, 1)], "squares": square(count_to(n)), "note": note(str(n))}  # fmt: skip


def test_a_past_run_loads_its_own_results():
    first = everything.task(3).run()
    everything.task(500).run()
    past = load_run(first.id)
    assert (past.status, past.parameters) == ("succeeded", {"n": "3"})
    assert type(past.result["halves"]) is Halves and past.result["halves"] == (1, 2)
    assert past.result["more"][0].n.tolist() == [0, 1, 2] and past.result["more"][1] == date(2026, 3, 1)
    assert past.result["squares"] == past.outputs["squares"].load() == [0, 1, 4]
    assert past.result["note"].read_text() == past["note"].result.read_text() == "3"
    assert (past["halve"].result, past["halve"].outputs["high"].load()) == ((1, 2), 2)
    assert (past["count_to"].result, past["square[2]"].result) == ([0, 1, 2], 4)
    assert [(one.name, one.status, one.reason) for one in past.tasks] == [(one.name, one.status, one.reason) for one in first.tasks]  # fmt: skip
    assert len(load_run().result["more"][0]) == 500


def test_forcing_does_not_change_the_past():
    @task
    def drawn() -> bytes:
        import os

        return os.urandom(5000)

    results = [drawn.task().run(force=True).result for _ in range(2)]
    assert results[0] != results[1]
    assert [run.result for run in history.runs()] == results[::-1]


def test_runs_are_found_by_id_place_and_name(project):
    with pytest.raises(UsageError, match="no run is recorded"):
        load_run()
    assert history.runs() == [] and not (project / ".dbnd").exists()
    ids = [halve.task(1).run().id, halve.task(2).run().id, square.task(2).run().id]
    square.task(3).run(dry_run=True)
    assert [load_run(word).id for word in (ids[0][-6:], ids[0][:-1], "halve", "halve~1", "last", "last~1")] == [ids[n] for n in (0, 0, 1, 0, 2, 1)]  # fmt: skip
    for word in ("last~3", "", "last~x", "nothing", "\udcff"):
        with pytest.raises(UsageError, match="there is no run"):
            load_run(word)
    with pytest.raises(UsageError, match="3 runs match"):
        load_run(ids[0][:2])
    assert [(point.run_id, point.value) for point in history.metric("n", task="halve")] == [(ids[0], 1), (ids[1], 2)]


def test_another_store_has_its_own_history(project):
    name = "a store#%" if WINDOWS else "a store?#%"
    square.task(2).run(store=project / name)
    assert load_run(store=name).result == 4
    assert history.runs() == []


def test_a_failed_task_has_the_inputs_that_it_was_given(project):
    @task
    def fragile(orders: pd.DataFrame, arrow: pa.Table, mixed: dict, day: date, memo: str, path: Path, rate=0.5) -> int:
        orders["n"] = -1
        raise ValueError("no")

    @pipeline
    def main():
        return fragile("orders/", table(2), {"k": [square(3)]}, "2026-03-01", note("hi"), "settings.txt")

    project.write("orders/day=1/a.csv", "n\n7\n")
    project.write("settings.txt", "a")
    with pytest.raises(RunError):
        main.task().run()
    (failed,) = load_run().failed
    assert failed.error == "ValueError: no" and "in fragile" in failed.traceback
    before, orders = dict(failed.inputs), target("orders/").load(pd.DataFrame)
    assert before.pop("orders").equals(orders) and orders.n.tolist() == [7]
    assert before == {"arrow": pa.table({"n": [0, 1]}), "mixed": {"k": [9]}, "day": date(2026, 3, 1), "memo": "hi", "path": project / "settings.txt", "rate": 0.5}  # fmt: skip
    with pytest.raises(ValueError, match="no"):
        fragile(**failed.inputs)

    project.write("orders/day=1/a.csv", "n\n8\n")
    project.write("orders/day=2/a.csv", "n\n9\n")
    project.write("settings.txt", "b")
    assert failed.inputs["orders"].equals(orders)
    with pytest.raises(DbndError, match=r"settings\.txt has changed since"):
        failed.inputs["path"]
    with pytest.raises(DbndError, match="has no result: its status is failed"):
        load_run().result  # noqa: B018
    with pytest.raises(DbndError, match="did not fail"):
        load_run()["table"].inputs  # noqa: B018


def test_what_cannot_be_stored_is_said_to_be_missing():
    @task
    def connect() -> object:
        return threading.Lock()

    @task
    def use(made: object, given: object, n: int) -> int:
        raise ValueError(n)

    connect.task().run()
    with pytest.raises(DbndError, match="a lock cannot be stored"):
        load_run().result  # noqa: B018
    with pytest.raises(RunError):
        pipeline(lambda: use(connect(), threading.Lock(), 1)).task().run()
    assert dict(load_run()["use"].inputs) == {"n": 1}


def test_damage_is_reported_and_the_next_run_starts_anew(project, dbnd):
    square.task(2).run()
    for path in (project / ".dbnd").glob("catalogue.sqlite*"):
        path.write_bytes(b"rubbish" * 1000)
    assert "cannot read .dbnd/catalogue.sqlite" in dbnd("runs", code=2)
    assert [square.task(3).run().id] == [run.id for run in history.runs()]


def test_a_copy_of_the_project_has_the_whole_history(project):
    for n in range(40):
        square.task(n).run()
    shutil.copytree(project / ".dbnd", project / "copy")
    assert [run.result for run in history.runs(store="copy")] == [n * n for n in reversed(range(40))]


def test_a_retried_run_is_one_run(project):
    @task(retries=1)
    def picky(n: int) -> int:
        return n + int(Path("offset").read_text())

    execution = api.prepare(pipeline(lambda: gather(picky(branch([1, 2])))).task(), RunOptions())
    execution.run()
    with History() as past:
        assert past.find("last").counts == {"failed": 2}
        assert len(past.run("last").jobs[0].retries) == 1
        project.write("offset", "10")
        execution.retry()
        execution.wait()
        assert [(run.status, run.counts) for run in past.runs()] == [("succeeded", {"succeeded": 2})]
    assert load_run().result == [11, 12]


def test_a_live_run_is_seen_from_outside_and_a_killed_one_is_interrupted(project):
    project.tasks("""
        import time

        @task
        def step(n: int) -> int:
            if n == 20:
                time.sleep(120)
            return n + 1

        @pipeline
        def main():
            n = 0
            for _ in range(22):
                n = step(n)
            return n
    """)
    child = subprocess.Popen([sys.executable, "-m", "dbnd_like", "run", "main"], stderr=subprocess.DEVNULL)
    try:
        with History() as past:
            while [run.counts for run in past.runs(status="running")] != [{"succeeded": 20, "running": 1}]:
                assert child.poll() is None
                time.sleep(0.02)
            assert [job.status for job in past.run("last").jobs[-3:]] == ["succeeded", "running", "pending"]
    finally:
        child.kill()
        child.wait()
    assert [run.status for run in history.runs(status="interrupted")] == ["interrupted"]
    assert history.runs(status="running") == []
    assert [one.status for one in load_run().tasks[-3:]] == ["succeeded", "interrupted", "cancelled"]
    assert load_run()["step_20"].result == 20


def test_a_run_that_dies_at_once_tells_where_and_keeps_what_was_finished(project):
    project.tasks("""
        @task
        def fine() -> int:
            return 1

        @task
        def fatal(n: int) -> int:
            return n if os.environ.get("SPARE") else os.kill(os.getpid(), 9)

        @pipeline
        def main():
            return fatal(fine())
    """)
    assert project.dbnd("run", "main").returncode == KILLED
    assert [one.status for one in load_run().tasks] == ["succeeded", "interrupted"]
    assert project.run("main", env={"SPARE": "1"}).ran == ["fatal"]

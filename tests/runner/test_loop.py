import os
import threading

import pytest

from dbnd_like import PlanError, Run, RunError, pipeline, task
from dbnd_like.api import prepare
from dbnd_like.runner.options import RunOptions


def statuses(run):
    return {one.name: one.status for one in run.tasks}


@task
def increment(x: int) -> int:
    return x + 1


@task
def total(values: list[int]) -> int:
    return sum(values)


@task
def fragile(x: int) -> int:
    if not os.path.exists("mended"):
        raise ValueError("not yet")
    return x


@pipeline
def two_branches():
    return total([increment(fragile(1), task_name="below"), increment(10, task_name="beside")])


def test_independent_branches_go_on_and_the_next_run_resumes(project):
    with pytest.raises(RunError, match=r"fragile\(x=1\) failed: ValueError: not yet") as caught:
        two_branches.dbnd_run()
    assert isinstance(caught.value.__cause__, ValueError)
    assert statuses(caught.value.run) == {
        "fragile": "failed",
        "below": "parent_failed",
        "beside": "succeeded",
        "total": "parent_failed",
    }
    project.write("mended", "")
    run = two_branches.dbnd_run()
    assert (run.result, statuses(run)["beside"]) == (13, "reused")


def test_a_long_chain_needs_no_recursion():
    @pipeline
    def chain():
        value = 0
        for _ in range(3_000):
            value = increment(value)
        return value

    assert chain.dbnd_run().result == 3_000


def test_a_cycle_is_named():
    @pipeline
    def circle():
        first = increment(1, task_name="first")
        second = increment(first, task_name="second")
        first.task.set_upstream(second.task)

    with pytest.raises(PlanError, match="first -> second -> first"):
        circle.dbnd_run()


def test_set_upstream_orders_calls_and_defers_the_file_check():
    from pathlib import Path

    @task
    def write() -> None:
        Path("made.txt").write_text("made")

    @task
    def read(path: Path) -> str:
        return path.read_text()

    @pipeline
    def ordered():
        text = read("made.txt")
        text.task.set_upstream(write().task)
        return text

    assert ordered.dbnd_run().result == "made"


def test_equal_calls_are_computed_once():
    @pipeline
    def twice():
        return increment(1), increment(1)

    run = twice.dbnd_run()
    assert (run.result, statuses(run)) == ((2, 2), {"increment": "succeeded", "increment_2": "reused"})


def test_a_handle_retries_what_failed_and_nothing_else(project):
    execution = prepare(two_branches.task(), RunOptions(force=True)).start()
    first = execution.wait(30)
    assert first.status == "failed"
    project.write("mended", "")
    execution.retry()
    second = execution.wait(30)
    assert second.result == 13
    started = [{job.name: job.started for job in run.jobs} for run in (first, second)]
    assert started[0]["beside"] == started[1]["beside"]


def test_a_handle_cancels_what_has_not_started():
    entered, leave = threading.Event(), threading.Event()

    @task
    def waits() -> int:
        entered.set()
        return int(leave.wait(30))

    execution = prepare(pipeline(lambda: increment(waits())).task(), RunOptions()).start()
    assert entered.wait(30)
    execution.cancel()
    leave.set()
    assert statuses(Run(execution.wait(30))) == {"waits": "succeeded", "increment": "cancelled"}


def test_a_result_lost_during_the_run_is_computed_again(project):
    @task
    def large() -> bytes:
        return bytes(100_000)

    @task(cache=False)
    def lose(_: bytes) -> int:
        if not os.path.exists("lost"):
            open("lost", "w").close()
            for folder, _, names in os.walk(".dbnd/objects"):
                for name in names:
                    os.unlink(os.path.join(folder, name))
        return 0

    @task
    def measure(content: bytes, after: int) -> int:
        return len(content)

    @pipeline
    def flow():
        content = large()
        return measure(content, lose(content))

    assert flow.dbnd_run().result == 100_000


def test_a_task_that_calls_a_network_is_told_the_way_out(capsys):
    import socket

    with socket.create_server(("127.0.0.1", 0)) as server:

        def ask(port: int) -> int:
            socket.create_connection(("127.0.0.1", port)).close()
            return 1

        port = server.getsockname()[1]
        for _ in range(2):
            run = task(ask).task(port).run()
            for text in (run.tasks[0].reason, run.summary(), capsys.readouterr().err):
                assert "cache=True" in text and "ttl=" in text
        for options in ({"cache": True}, {"cache": False}):
            assert task(**options)(ask).task(port).run().summary() == ""

"""What a task logged is there while it runs, and after it was stopped or killed."""

import os
import time

import pytest

from dbnd_like import RunError, load_run, log_artifact, log_metric, parameter, pipeline, task
from dbnd_like.flow_control import branch, gather


def wait_for_draft(folder):
    deadline = time.monotonic() + 30
    while not (os.path.isdir(folder) and os.listdir(folder)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_log_of_a_task_whose_worker_died_is_kept_until_its_run_is_forgotten(project, dbnd):
    @task(token=parameter(secret=True))
    def crash(token: str, drafts: str) -> int:
        print("step 1 with", token)
        log_metric("step", 1)
        wait_for_draft(drafts)
        os._exit(9)

    drafts = project / ".dbnd/drafts"
    with pytest.raises(RunError):
        crash.task("correct-horse", str(drafts)).run(executor="processes", jobs=2)
    dbnd("gc", "--max-size", "0")
    past = load_run()["crash"]
    assert (past.status, past.log, past.metrics) == ("failed", "step 1 with ***\n", {"step": 1})
    dbnd("gc", "--older-than", "0", "--history")
    assert not os.listdir(drafts)


def test_a_running_task_shows_its_log_and_leaves_no_draft_and_no_dependency(project):
    @task
    def slow(drafts: str) -> int:
        print("so far")
        wait_for_draft(drafts)
        return 1

    @task(cache=False)
    def looking(drafts: str) -> str:
        print("so far")
        wait_for_draft(drafts)
        return load_run()["looking"].log

    drafts = project / ".dbnd/drafts"
    assert looking.dbnd_run(str(drafts)).result == "so far\n"
    assert not os.listdir(drafts)
    slow.dbnd_run(str(drafts))
    assert slow.dbnd_run(str(drafts)).tasks[0].status == "reused"


def test_the_log_is_kept_at_ctrl_c():
    @task
    def stopped() -> int:
        print("nearly there")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stopped.dbnd_run()
    assert load_run()["stopped"].log == "nearly there\n"


def test_artifacts_are_kept_at_ctrl_c_and_outlast_a_clean_up(project, dbnd):
    @task(token=parameter(secret=True))
    def stopped(token: str) -> int:
        log_artifact("model", project.write("model.bin", b"\0weights"))
        log_artifact("note", f"made with {token}")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stopped.dbnd_run("correct-horse")
    dbnd("gc")
    artifacts = load_run()["stopped"].artifacts
    assert artifacts.model.open("rb").read() == b"\0weights"
    assert artifacts.note.load() == "made with ***"


def test_a_stopped_fan_out_has_all_its_items(dbnd):
    @task
    def work(number: int) -> int:
        if number == 11:
            raise KeyboardInterrupt
        return number

    @pipeline
    def each():
        return gather(work(branch(list(range(20)))))

    with pytest.raises(KeyboardInterrupt):
        each.dbnd_run()
    assert [one.status for one in load_run().tasks] == ["succeeded"] * 11 + ["cancelled"] * 9
    assert "11 ran, 9 cancelled" in dbnd("runs")

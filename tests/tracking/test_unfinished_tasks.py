"""What a task logged is there while it runs, and after it was stopped or killed."""

import os
import time

import pytest

from dbnd_like import RunError, load_run, log_metric, parameter, task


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

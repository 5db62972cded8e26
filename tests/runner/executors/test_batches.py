"""Quick tasks travel together, and each still succeeds, fails and prints on its own."""

import pytest

from dbnd_like import RunError
from dbnd_like.api import prepare
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions

ITEMS = """
    @pipeline
    def flow():
        return gather(item(branch(range(200))))
"""


class Outstanding(Listener):
    """The most tasks that had been handed out and had not finished."""

    def __init__(self):
        self.now, self.most = set(), 0

    def job_started(self, job):
        self.now.add(job)
        self.most = max(self.most, len(self.now))

    def job_finished(self, job):
        self.now.discard(job)


def test_quick_tasks_share_round_trips(cluster, load):
    def round_trips():
        return sum(cluster.on_workers(lambda dask_worker: dask_worker.state.executed_count))

    before, tasks = round_trips(), load("\n    @task\n    def item(n: int) -> int:\n        return n\n" + ITEMS)
    assert tasks.flow.task().run(address=cluster.address).result == list(range(200))
    assert round_trips() - before < 100


def test_each_runs_once_and_has_its_own_output_and_fate(in_processes, load, project, capfd):
    source = """
    @task(retries=1)
    def item(n: int) -> int:
        with open("calls", "a") as file:
            file.write(f"{n} ")
        print(n, end="")
        if n == 120 or (n == 140 and not os.path.exists("died")):
            mark("died") if n == 140 else None
            os._exit(7)
        return 1 // (n != 160)
    """
    outstanding = Outstanding()
    run = prepare(load(source + ITEMS).flow.task(), RunOptions(**in_processes), [outstanding]).run()
    failed = {one.name: one.reason for one in run.jobs if one.status != "succeeded"}
    assert list(failed) == ["item[120]", "item[160]"]
    assert "exited with code 7" in failed["item[120]"] and "ZeroDivisionError" in failed["item[160]"]
    calls = sorted([*range(200), 120, 140, 160])
    assert sorted(map(int, (project / "calls").read_text().split())) == calls
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(f"[item[{n}]] {n}" for n in calls)
    assert outstanding.most > 10


def test_one_that_turns_slow_holds_up_neither_earlier_results_nor_later_tasks(in_processes, load, until):
    source = """
    @task
    def item(n: int) -> int:
        if n == 100:
            wait_for("never")
        return n
    """
    execution = prepare(load(source + ITEMS).flow.task(), RunOptions(**in_processes)).start()
    try:
        until(
            lambda: sum(job.status == "succeeded" for job in list(execution.schedule.jobs.values()) if job.path) == 199
        )
    finally:
        execution.cancel()
    assert [one.name for one in execution.wait(60).jobs if one.status != "succeeded"] == ["item[100]"]


def test_nothing_is_queued_behind_a_failure_that_stops_the_run(load, project):
    source = """
    @task
    def item(n: int) -> int:
        mark(f"ran-{n}")
        return 1 // (n != 50)
    """
    with pytest.raises(RunError):
        load(source + ITEMS).flow.task().run(executor="processes", jobs=1, fail_fast=True)
    assert len(list(project.root.glob("ran-*"))) == 51


@pytest.mark.posix
def test_a_worker_that_dies_between_two_tasks_fails_neither(in_processes, load):
    tasks = load("""
        @task
        def pid(after=None) -> int:
            return os.getpid()

        @task(local=True)
        def stop(victim: int) -> int:
            os.kill(victim, signal.SIGKILL)
            while "zombie" not in Path(f"/proc/{victim}/status").read_text() or len(os.listdir(f"/proc/{victim}/task")) > 1:
                time.sleep(0.01)
            return victim

        @pipeline
        def flow():
            first = pid()
            return first, pid(stop(first))
    """)
    first, second = tasks.flow.task().run(**in_processes).result
    assert first != second

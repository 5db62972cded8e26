"""What holds on every executor."""

import os

import pytest

from dbnd_like import Run, RunError, pipeline, task
from dbnd_like.api import prepare
from dbnd_like.runner.options import RunOptions


def statuses(run):
    return {one.name: one.status for one in run.tasks}


def failed(invocation, **options):
    with pytest.raises(RunError) as caught:
        invocation.run(**options)
    return caught.value


def test_results_are_the_same_and_are_reused_by_other_executors(anywhere, load, project):
    project.write("names.txt", "ada")
    tasks = load("""
        from typing import NamedTuple

        class Pair(NamedTuple):
            low: int
            high: bytes

        @task
        def numbers(count: int) -> Iterator[int]:
            yield from range(count)

        @task
        def square(x: int) -> int:
            log_metric("x", x)
            return x * x

        @task
        def pair(values: list[int], padding: bytes) -> Pair:
            return Pair(sum(values), padding * 2)

        @task(report=output[Path])
        def describe(both, source: Path, more: dict, how, report: Path) -> None:
            report.write_text(f"{type(both).__name__} {how(both.low)} {source.read_text()} {len(more['big'])}")

        @task
        def read(report: Path) -> str:
            return report.read_text()

        @pipeline
        def flow():
            both = pair(gather(square(filter(numbers(5), lambda x: x % 2))), b"x" * 300_000)
            return both, read(describe(both, "names.txt", {"big": bytes(400_000)}, lambda x: -x))
    """)
    run = tasks.flow.task().run(**anywhere)
    assert run.result == (tasks.Pair(10, b"x" * 600_000), "Pair -10 ada 400000")
    assert [one.metrics for one in run.tasks if one.name == "square[3]"] == [{"x": 3}]
    assert statuses(run)["square[2]"] == "skipped"
    assert set(statuses(tasks.flow.task().run()).values()) == {"reused", "skipped"}


def test_what_a_task_reads_is_a_dependency(anywhere, load, project, monkeypatch):
    tasks = load("""
        import functools

        @functools.cache
        def settings():
            return Path("settings.txt").read_text()

        @task
        def look(n: int) -> str:
            return f"{settings()} {os.environ['COLOUR']} {os.path.basename(os.getcwd())}"

        @pipeline
        def flow():
            return [look(n) for n in range(4)]
    """)
    project.write("settings.txt", "one")
    monkeypatch.setenv("COLOUR", "red")
    assert tasks.flow.task().run(**anywhere).result == ["one red project"] * 4
    assert set(statuses(tasks.flow.task().run(**anywhere)).values()) == {"reused"}
    project.write("settings.txt", "two")
    tasks.settings.cache_clear()
    assert tasks.flow.task().run().result == ["two red project"] * 4


def test_a_failure_is_the_tasks_own_exception_and_the_rest_goes_on(anywhere, load):
    tasks = load("""
        class Refused(Exception):
            def __init__(self, item, why):
                super().__init__(f"{item} is {why}")
                self.item = item

        @task
        def check(x: int) -> int:
            if x == 1:
                raise Refused(x, "odd")
            return x

        @task
        def total(values: list[int]) -> int:
            return sum(values)

        @task(retries=2, retry_delay=0.01)
        def flaky() -> int:
            with open("attempts", "a") as file:
                file.write("x")
            return 1 // (os.path.getsize("attempts") // 3)

        @task
        def leaves() -> int:
            sys.exit(3)

        @pipeline
        def flow():
            return total(gather(check(branch([0, 1, 2])))), flaky(), leaves()
    """)
    error = failed(tasks.flow.task(), **anywhere)
    assert "check[1](x=1) failed: Refused: 1 is odd" in str(error)
    assert statuses(error.run) == {
        "check[0]": "succeeded",
        "check[1]": "failed",
        "check[2]": "succeeded",
        "total": "parent_failed",
        "flaky": "succeeded",
        "leaves": "failed",
    }
    check = error.run.tasks[1]
    assert (type(check.exception), check.exception.item) == (tasks.Refused, 1)
    assert 'raise Refused(x, "odd")' in check.job.failure.traceback


def test_a_timeout_stops_the_task_and_what_it_started(anywhere, load, project, gone):
    tasks = load("""
        import subprocess

        @task(timeout=1)
        def hangs() -> int:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            mark("pid", os.getpid())
            mark("helper", subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
            return 9 ** 9 ** int("9")

        @task(timeout=600)
        def quick() -> Iterator[int]:
            yield from (1, 2)

        @pipeline
        def flow():
            return hangs(), gather(quick())
    """)
    error = failed(tasks.flow.task(), **anywhere)
    assert str(error) == "hangs was stopped at its timeout of 1 s."
    assert isinstance(error.__cause__, TimeoutError)
    assert statuses(error.run) == {"hangs": "failed", "quick": "succeeded"}
    assert gone(project / "pid") and gone(project / "helper")


def test_closures_work_and_a_connection_stays_in_the_main_process(anywhere):
    import sqlite3

    factor, connection = 3, sqlite3.connect(":memory:")

    @task
    def scale(x: int) -> int:
        return x * factor

    @task
    def ask(database, x: int) -> int:
        return database.execute("SELECT ? + 1", (x,)).fetchone()[0]

    @task(local=True)
    def where() -> int:
        return os.getpid()

    assert pipeline(lambda: (ask(connection, scale(2)), where())).task().run(**anywhere).result == (7, os.getpid())


def test_tasks_overlap_and_their_output_comes_once_with_their_name(side_by_side, load, capfd):
    tasks = load("""
        print("imported")

        @task
        def meet(me: str, other: str) -> str:
            mark(me)
            print("hello from", me, end="")
            wait_for(other)
            print(", é")
            print("no line end", end="", file=sys.stderr)
            return me

        @pipeline
        def flow():
            return meet("a", "b"), meet("b", "a")
    """)
    assert tasks.flow.task().run(**side_by_side).result == ("a", "b")
    out, err = capfd.readouterr()
    assert sorted(out.splitlines()) == ["[meet] hello from a, é", "[meet_2] hello from b, é", "imported"]
    assert sorted(err.splitlines()) == ["[meet] no line end", "[meet_2] no line end"]


WAITS = """
    @task
    def waits() -> int:
        mark("waiting", os.getpid())
        wait_for("go")
        return 1

    @task
    def fails() -> int:
        wait_for("waiting")
        return 1 // os.path.exists("mended")

    @task
    def add(a: int, b: int) -> int:
        return a + b

    @pipeline
    def flow():
        return add(waits(), fails())
"""


def test_fail_fast_stops_what_is_running(side_by_side, load):
    error = failed(load(WAITS).flow.task(), fail_fast=True, **side_by_side)
    assert statuses(error.run) == {"waits": "cancelled", "fails": "failed", "add": "parent_failed"}


def test_a_handle_retries_while_running_and_after_a_cancel(side_by_side, load, project, until):
    execution = prepare(load(WAITS).flow.task(), RunOptions(**side_by_side)).start()

    def status_of_fails():
        return next(job.status for job in list(execution.schedule.jobs.values()) if job.name == "fails")

    until(lambda: status_of_fails() == "failed")
    project.write("mended", "")
    execution.retry()
    until(lambda: status_of_fails() == "succeeded")
    execution.cancel()
    assert statuses(Run(execution.wait(60))) == {"waits": "cancelled", "fails": "succeeded", "add": "cancelled"}
    project.write("go", "")
    execution.retry()
    assert execution.wait(60).result == 2


def test_a_killed_worker_fails_or_retries_only_its_own_task(in_processes, load):
    tasks = load("""
        @task
        def items() -> Iterator[int]:
            yield from range(3)

        @task
        def dies(x: int) -> int:
            if x == 0:
                os.kill(os.getpid(), 9)
            return x

        @task(retries=1)
        def dies_once() -> int:
            if not os.path.exists("died"):
                mark("died")
                os._exit(7)
            return 1

        @pipeline
        def flow():
            return dies(items()), dies_once()
    """)
    error = failed(tasks.flow.task(), **in_processes)
    how = "exited with code 9" if os.name == "nt" else "was killed by SIGKILL, perhaps for want of memory"
    assert str(error) == f"dies[0] did not finish: its worker {how}."
    assert [name for name, status in statuses(error.run).items() if status != "succeeded"] == ["dies[0]"]


def test_workers_run_the_clients_code_whatever_their_files_say(in_processes, load, project):
    project.write(
        "helpers.py", "RATE = 1\nclass Box:\n    def __init__(self, x): self.x = x\ndef scale(x): return x * RATE"
    )
    project.write("late.py", "def shift(x): return x + 1")
    tasks = load("""
        import helpers, late

        @task
        def boxed(x: int):
            from late import shift
            return helpers.Box(shift(helpers.scale(x)))

        @task
        def opened(box) -> int:
            return box.x if isinstance(box, helpers.Box) else -1

        @pipeline
        def flow():
            return boxed(2), opened(boxed(2))
    """)
    tasks.helpers.RATE = 10
    project.edit("late.py", "x + 1", "x + 1000")
    project.edit("tasks.py", "return box.x", "return -box.x")
    box, x = tasks.flow.task().run(**in_processes).result
    assert (type(box), box.x, x) == (tasks.helpers.Box, 21, 21)


def test_a_result_that_cannot_leave_its_worker_is_explained(in_processes, load):
    tasks = load("""
        import sqlite3

        @task
        def connect():
            return sqlite3.connect(":memory:")
    """)
    assert "local=True" in str(failed(tasks.connect.task(), **in_processes))


def test_such_a_task_runs_in_the_main_process_if_it_has_no_effect(in_processes, load, capfd):
    tasks = load("""
        @task
        def view():
            return memoryview(b"abc")

        @task
        def length(data) -> int:
            return len(data)

        flow = pipeline(lambda: length(view()))
    """)
    assert tasks.flow.task().run(**in_processes).result == 3
    assert "view ran in the main process" in capfd.readouterr().err


def test_workers_are_busy_while_a_local_task_runs(side_by_side, load):
    tasks = load("""
        @task(local=True)
        def here() -> int:
            wait_for("begun")
            return 1

        @task
        def there() -> int:
            mark("begun")
            return 2

        @pipeline
        def flow():
            return here(), there()
    """)
    assert tasks.flow.task().run(**side_by_side).result == (1, 2)


def test_a_cancelled_coroutine_is_a_failure(anywhere):
    import asyncio

    @task
    async def fetch() -> int:
        raise asyncio.CancelledError

    assert statuses(failed(fetch.task(), **anywhere).run) == {"fetch": "failed"}

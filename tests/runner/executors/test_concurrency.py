"""Async tasks, `concurrency=`, `rate=` and the options of retries, on every executor."""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import sys
from functools import partial

import numpy
import pytest

from dbnd_like import RunError, pipeline, task
from dbnd_like.errors import UsageError
from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute

# Each call counts those that are under way. None ends until three have counted, so the last of those counts three.
MEETING = """
    import asyncio

    def arrive(i):
        mark(f"began-{i}.log")
        count = len(list(Path().glob("began-*.log"))) - len(list(Path().glob("ended-*.log")))
        mark(f"counted-{i}.log")
        return count

    def has_company():
        return len(list(Path().glob("counted-*.log"))) >= 3

    @task(concurrency=3, cache=False)
    async def awaiting(i: int) -> int:
        count = arrive(i)
        while not has_company():
            await asyncio.sleep(0.005)
        mark(f"ended-{i}.log")
        return count

    @task(concurrency=3, cache=False, local=True)
    def blocking(i: int) -> int:
        count = arrive(i)
        while not has_company():
            time.sleep(0.005)
        mark(f"ended-{i}.log")
        return count
"""


def ran(run):
    return sorted(one.name for one in run.tasks if one.status == "succeeded")


def failed(invocation, **options):
    with pytest.raises(RunError) as caught:
        invocation.run(**options)
    return caught.value


@pytest.mark.parametrize("executor", ["inline", "threads", "processes"])
@pytest.mark.parametrize("name", ["awaiting", "blocking"])
def test_so_many_calls_run_at_once_and_no_more(load, name, executor):
    called = getattr(load(MEETING), name)
    counts = pipeline(lambda: [called(i) for i in range(9)]).task().run(executor=executor, jobs=2).result
    assert max(counts) == 3


def test_a_flow_tells_how_to_reuse_a_plain_function_that_calls_a_network(project):
    source = """
        import socket

        def ask():
            with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
                return "answer"
    """
    project.write("api.py", source)
    project.write("flow.yml", "tasks: {ask: {function: api.ask}}")
    assert "every run does that again: decorate its function with @task" in project.dbnd("run", "flow.yml").stderr


def test_a_fan_out_fills_up_at_once_though_a_generator_is_seeded(load, request):
    request.addfinalizer(numpy.random.seed)
    tasks = load("""
        import numpy

        numpy.random.seed(0)

        @task(concurrency=2)
        def meet(i: int) -> int:
            mark(f"began-{i}")
            wait_for(f"began-{1 - i}")
            return int(numpy.abs(i))

        flow = pipeline(lambda: gather(meet(branch([0, 1]))))
    """)
    assert tasks.flow.task().run().result == [0, 1]


def test_on_workers_the_limits_are_caps_for_the_run(load, in_processes):
    tasks = load("""
        @task(concurrency=1, cache=False)
        def alone(i: int) -> int:
            os.mkdir("taken")
            time.sleep(0.02)
            os.rmdir("taken")
            return os.getpid()

        @task(rate="20/s", cache=False, retries=1, retry_on=lambda error: error.args == (3,))
        async def spaced(i: int) -> float:
            if i == 3 and not os.path.exists("tried"):
                mark("tried")
                raise ValueError(i)
            return time.time()

        @pipeline
        def flow():
            return time.time(), gather(alone(branch([0, 1, 2, 3]))), gather(spaced(branch([0, 1, 2, 3])))
    """)
    began, processes, starts = tasks.flow.task().run(**in_processes).result
    assert os.getpid() not in processes
    assert max(starts) - began >= 4 * 0.05


def test_retries_count_against_the_rate_and_reused_calls_do_not(load):
    tasks = load("""
        @task(rate="20/s", retries=2, concurrency=5, cache=False)
        def flaky(i: int) -> float:
            with open(f"tries-{i}", "a") as file:
                file.write("x")
            return time.time() / (os.path.getsize(f"tries-{i}") // 3)

        def echo(i: int) -> int:
            return i

        quick, hourly = task(echo), task(echo, rate="1/h")
    """)
    began = tasks.time.time()
    assert max(pipeline(lambda: [tasks.flaky(0), tasks.flaky(1)]).dbnd_run().result) - began >= 5 * 0.05
    pipeline(lambda: [tasks.quick(i) for i in range(3)]).dbnd_run()
    assert ran(pipeline(lambda: [tasks.hourly(i) for i in (0, 1, 9, 2)]).dbnd_run()) == ["echo_3"]


def test_async_tasks_share_one_loop_from_run_to_run(load, anywhere):
    tasks = load("""
        import asyncio

        turn = asyncio.Semaphore(1)  # it belongs to the first loop in which somebody waits for it

        async def part(i):
            async with turn:
                return await asyncio.sleep(0.001, i)

        @task(cache=False)
        async def both(i: int) -> int:
            return sum(await asyncio.gather(part(i), part(i)))

        flow = pipeline(lambda: [both(i) for i in range(4)])
    """)

    async def as_in_a_notebook():
        return tasks.flow.task().run(**anywhere).result

    assert tasks.flow.task().run(**anywhere).result == asyncio.run(as_in_a_notebook()) == [0, 2, 4, 6]


def test_an_async_generator_fans_out(load, project, anywhere):
    tasks = load("""
        import asyncio
        from collections.abc import AsyncIterator

        @task
        async def lines() -> AsyncIterator[str]:
            for number in range(2):
                yield await asyncio.to_thread(Path(f"{number}.txt").read_text)

        flow = pipeline(lambda: gather(lines()))
    """)
    project.write("0.txt", "a")
    for text in "bc":
        project.write("1.txt", text)
        assert tasks.flow.task().run(**anywhere).result == ["a", text]
    assert ran(tasks.flow.task().run(**anywhere)) == []


def test_the_limits_hold_in_a_flow_and_in_the_builder(load, project, dbnd):
    tasks = load(MEETING)
    graph = TaskGraphBuilder("meeting")
    nodes = [graph.udf(tasks.blocking, args(i)) for i in range(6)]
    executor = execute(graph)
    assert max(executor.node(node).result() for node in nodes) == 3

    for path in project.root.glob("*.log"):
        path.unlink()
    project.write(
        "plain.py",
        """
        import tasks

        async def numbers():
            for number in range(6):
                yield number

        async def meet(i):
            assert await tasks.awaiting(i) <= 3
    """,
    )
    project.write(
        "flow.yml",
        """
        name: meeting
        tasks:
          numbers: {function: plain.numbers}
          meet: {function: plain.meet, input: numbers, concurrency: 3, rate: 1000/s, args: {i: !Py $BATCH}}
    """,
    )
    dbnd("run", "flow.yml")
    assert len(list(project.root.glob("ended-*.log"))) == 6


@pytest.mark.parametrize("setting", ["base_url", "params", "headers"])
def test_what_a_client_adds_to_each_request_counts(load, setting):
    tasks = load("""
        import httpx
        client = None

        @task(cache=True)
        async def ask() -> str:
            request = client.build_request("GET", "/")
            return f"{request.url} {request.headers}"
    """)
    for model, names in (("small", ["ask"]), ("large", ["ask"]), ("small", [])):
        value = f"http://{model}" if setting == "base_url" else {"model": model}
        tasks.client = tasks.httpx.AsyncClient(verify=False, **{setting: value})
        run = tasks.ask.dbnd_run()
        assert model in run.result and ran(run) == names


def test_an_async_task_may_use_objects_of_the_main_thread_and_start_a_run(project):
    project.tasks("""
        import sqlite3
        database = sqlite3.connect(":memory:")

        @task
        async def inner() -> int:
            return 2

        @task
        async def outer() -> int:
            return database.execute("select 1").fetchone()[0] + inner.dbnd_run().result
    """)
    assert project.run("outer").result == 3


def test_what_each_call_reads_and_prints_stays_its_own(load, project, dbnd, capfd):
    tasks = load("""
        import asyncio, functools, logging

        turns = asyncio.Semaphore(2)

        @functools.cache
        def settings():
            return {"prefix": Path("prefix.txt").read_text()}

        async def part(i):
            async with turns:
                await asyncio.sleep(0.001)
                await asyncio.get_running_loop().run_in_executor(None, print, "reading", i)
                return await asyncio.to_thread(Path(f"{i}.txt").read_text)

        @task(concurrency=4)
        async def read(i: int) -> str:
            prefix = settings()["prefix"]
            await asyncio.sleep(0.05 if i == 0 else 0)  # the call that filled the cache ends last
            (text,) = await asyncio.gather(part(i))
            log_metric("item", i)
            logging.getLogger().warning("done with %s", i)
            return prefix + text

        flow = pipeline(lambda: gather(read(branch([0, 1, 2, 3]))))
    """)
    for name in (0, 1, 2, 3, "prefix"):
        project.write(f"{name}.txt", str(name))
    run = tasks.flow.dbnd_run()
    assert run.result == ["prefix0", "prefix1", "prefix2", "prefix3"]
    assert sorted(capfd.readouterr().out.splitlines()) == [f"[read[{i}]] reading {i}" for i in range(4)]
    shown = dbnd("show", run.id, "read[2]")
    assert "reading 2" in shown and "done with 2" in shown and "reading 1" not in shown and "with 3" not in shown
    project.write("2.txt", "two")
    assert ran(tasks.flow.dbnd_run()) == ["read[2]"]
    project.write("prefix.txt", "new")
    tasks.settings.cache_clear()
    assert tasks.flow.dbnd_run().result == ["new0", "new1", "newtwo", "new3"]


def test_a_later_task_depends_on_what_all_the_calls_changed(project):
    project.tasks("""
        import asyncio
        from dbnd_like.flow_control import branch
        SEEN = []

        @task(concurrency=3, cache=True)
        async def note(word: str) -> int:
            SEEN.append(word)
            while len(SEEN) < int(Path("company.txt").read_text()):
                await asyncio.sleep(0.005)
            return 1

        @task
        def seen() -> list[str]:
            return sorted(SEEN)

        @pipeline
        def flow(words: list[str]):
            note(branch(words))
            return seen()
    """)
    project.write("company.txt", "1")
    assert project.run("flow", "--set", "words=a,b,c").result == ["a", "b", "c"]
    assert project.run("flow", "--set", "words=a,b,c").ran == []
    assert project.run("flow", "--set", "words=x,b,c").result == ["b", "c", "x"]
    project.write("company.txt", "3")
    assert project.run("flow", "--set", "words=a,b,c").result == ["a", "b", "c"]


def test_overlapping_calls_find_what_the_plain_script_would(load):
    tasks = load("""
        import asyncio, random
        import pandas as pd
        import numpy as np

        @task(concurrency=4)
        async def read(i: int) -> str:
            await asyncio.sleep(0.002 * i)
            return os.environ["COLOUR"]

        @task(concurrency=4)
        def draw(i: int) -> float:
            time.sleep(0.01 - 0.002 * i)
            return random.random()

        @task(concurrency=4)
        def sample(i: int) -> int:
            time.sleep(0.01 - 0.002 * i)
            return int(pd.Series(range(1000)).sample(1).iloc[0])

        @pipeline
        def flow():
            random.seed(1)
            np.random.seed(1)
            found = []
            for colour in ("red", "blue"):
                os.environ["COLOUR"] = colour
                found += [read(i) for i in range(4)]
            del os.environ["COLOUR"]
            return found, [draw(i) for i in range(4)], [sample(i) for i in range(4)]
    """)
    colours, draws, samples = tasks.flow.dbnd_run().result
    random.seed(1)
    tasks.np.random.seed(1)
    assert colours == ["red"] * 4 + ["blue"] * 4
    assert (draws, samples) == ([tasks.draw(i) for i in range(4)], [tasks.sample(i) for i in range(4)])
    random.seed()
    tasks.np.random.seed()


def test_a_timeout_cancels_one_call_and_its_late_result_is_not_kept(load, project):
    tasks = load("""
        import asyncio

        @task(concurrency=3, timeout=0.5)
        async def wait(seconds: int) -> int:
            try:
                await asyncio.sleep(seconds)
            except asyncio.CancelledError:
                mark("cancelled")
            return seconds

        flow = pipeline(lambda: gather(wait(branch([0, 1000]))))
    """)
    error = failed(tasks.flow.task())
    assert isinstance(error.__cause__, TimeoutError) and (project / "cancelled").exists()
    assert [one.status for one in error.run.tasks if one.name.startswith("wait[")] == ["succeeded", "failed"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_calls_are_stored_as_they_end_while_the_main_thread_runs_a_task(project, kind):
    project.tasks(f"""
        import time

        @task(concurrency=4, cache=True)
        {kind} ask(i: int) -> int:
            time.sleep(0.3)  # to wait for a file of the other task would make its absence a dependency
            return i

        @task
        def crash() -> int:
            time.sleep(100)

        @pipeline
        def both():
            return [ask(i) for i in range(3)], crash()
    """)
    command = [sys.executable, "-m", "dbnd_like", "run", "both"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert len(list(itertools.islice((line for line in process.stderr if line.startswith("ran")), 3))) == 3
        finally:
            process.kill()
    assert "3 reused, 1 would run" in project.dbnd("run", "both", "--dry-run").stderr


def test_ctrl_c_cancels_the_calls_and_keeps_what_has_ended(load, project, request):
    tasks = load("""
        import _thread, asyncio

        @task(concurrency=2)
        async def wait(i: int) -> int:
            if i and not os.path.exists("cleaned-1"):
                try:
                    if i == 2:
                        _thread.interrupt_main()
                    await asyncio.sleep(1000)
                finally:
                    mark(f"cleaned-{i}")
            return i

        flow = pipeline(lambda: gather(wait(branch([0, 1, 2, 3]))))
    """)
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    with pytest.raises(KeyboardInterrupt):
        tasks.flow.dbnd_run()
    assert (project / "cleaned-1").exists()
    assert ran(tasks.flow.dbnd_run()) == ["wait[1]", "wait[2]", "wait[3]"]


@pytest.mark.parametrize(
    ("retry_on", "attempts"),
    [(OSError, 3), ([KeyError, ConnectionError], 3), ("OSError", 3), (KeyError, 1), (lambda error: error.status, 1)],
)
def test_only_the_chosen_failures_are_tried_again(project, retry_on, attempts):
    @task(retries=2, retry_on=retry_on)
    def refused() -> int:
        with open("tries", "a") as file:
            file.write("x")
        raise ConnectionError

    assert isinstance(failed(refused.task()).__cause__, ConnectionError)
    assert len((project / "tries").read_text()) == attempts


def test_the_delay_grows_and_its_jitter_draws_from_no_generator_of_the_user(load, project):
    tasks = load("""
        @task(retries=3, retry_delay=0.02, retry_backoff=3)
        def refused() -> int:
            with open("tries", "a") as file:
                print(time.monotonic(), file=file)
            raise ConnectionError
    """)
    state = random.getstate()
    failed(tasks.refused.task())
    gaps = [b - a for a, b in itertools.pairwise(map(float, (project / "tries").read_text().split()))]
    assert all(gap >= least for gap, least in zip(gaps, (0.02, 0.06, 0.18), strict=True))
    assert random.getstate() == state


@pytest.mark.parametrize(
    "option",
    [{"concurrency": one} for one in (0, 1.5, "4", True)]
    + [{"rate": one} for one in (60, "60", "0/s", "-1/s", "5/fortnight", "5/", "1/2", "nan/s")]
    + [{"retry_on": one} for one in (int, [], "NoSuchError", ValueError("x"), [ValueError, 3])]
    + [{"retry_backoff": one} for one in (0.5, "2", True)],
    ids=str,
)
def test_a_bad_option_says_what_to_give(option):
    with pytest.raises(UsageError, match=f"cannot use {next(iter(option))}=.*Give "):
        task(lambda: 1, **option)

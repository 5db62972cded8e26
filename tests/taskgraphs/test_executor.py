import functools
import operator
import os
import shutil
import threading
import time
from concurrent.futures import CancelledError
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import PlanError, output, pipeline, task
from dbnd_like.errors import DbndError
from dbnd_like.taskgraphs import ParentFailedError, Status, TaskGraphBuilder, args, as_pipeline, execute


def add(a, b=0):
    return a + b


def needs(file):
    return Path(file).read_text()


@pytest.fixture
def gate():
    """A function that says when it has started, and ends when it is let go."""
    started, release = threading.Event(), threading.Event()

    def held():
        started.set()
        return release.wait(60)

    yield held, started, release
    release.set()


def statuses(executor):
    return {node.name: node.status for node in executor.nodes}


def test_inputs_defaults_and_reuse():
    graph = TaskGraphBuilder("sums")
    first = graph.udf(add, args(graph.input("a"), b=1), name="first")
    graph.udf(add, args(first, graph.input("b", 10)), name="sums")
    run = execute(graph, a=1)
    assert (run.node("sums").result(), run.node(first).result(), run.node("b").result()) == (12, 2, 10)
    assert [one.name for one in run.wait().tasks] == ["first", "sums"]
    assert run.status is Status.SUCCEEDED and run.node(first).exception() is None
    run = execute(graph, a=1, b=20)
    assert run.wait().result == 22
    assert (run.node(first).status, run.node("sums").status) == ("reused", "succeeded")


def test_missing_and_extra_inputs_are_type_errors():
    graph = TaskGraphBuilder()
    graph.input("year")
    with pytest.raises(TypeError, match=r"needs the input 'year'.*no input 'yaer'.*Did you mean 'year'"):
        execute(graph, yaer=1)
    with pytest.raises(TypeError, match="options as a dict"):
        execute(graph, year=1, jobs=2)
    with pytest.raises(TypeError, match="no option 'job'"):
        execute(graph, {"job": 2}, year=1)


def test_an_input_may_have_any_name_and_arrives_unchanged(tmp_path):
    names = ["graph", "options", "jobs", "store", "result", "task_name", "class", "my-input", "my_input", "1st"]
    graph = TaskGraphBuilder()
    node = graph.udf(lambda *values: values, args(*(graph.input(name, 0) for name in names)))
    run = execute(graph, {"store": tmp_path / "other"}, **{name: f"@{name}" for name in names})
    assert run.node(node).result() == tuple(f"@{name}" for name in names)
    assert (tmp_path / "other").is_dir()


def test_execute_does_not_block_and_waits_can_time_out(gate):
    held, started, release = gate
    graph = TaskGraphBuilder()
    early = graph.udf(add, args(1))
    slow = graph.udf(held)
    late = graph.udf(add, args(slow))
    run = execute(graph)
    assert started.wait(60) and run.node(early).result() == 1
    assert (run.status, run.node(slow).status, run.node(late).status) == ("running", "running", "pending")
    for wait in (run.wait, run.node(late).result, run.node(late).exception):
        with pytest.raises(TimeoutError):
            wait(0.001)
    release.set()
    assert run.node(late).result(60) == 1


def test_a_failure_stops_only_what_is_below_and_can_be_retried(project):
    graph = TaskGraphBuilder()
    a, b = (graph.udf(needs, args(name), name=name) for name in "ab")
    below = graph.udf(add, args(graph.udf(add, args(a, "!"), name="middle"), "?"), name="below")
    graph.udf(add, args(a, b), name="both")
    graph.udf(add, args(1), name="apart")
    run = execute(graph)
    run.wait()
    assert (run.status, run.node("apart").result()) == ("failed", 1)
    with pytest.raises(FileNotFoundError):
        run.node(a).result()
    with pytest.raises(ParentFailedError, match="below did not run, because a failed") as raised:
        run.node(below).result()
    assert raised.value.cause is run.node(a).exception() and raised.value.node is run.node(a)
    project.write("a", "A")
    project.write("b", "B")
    assert not run.retry("apart") and run.retry(a)
    assert run.node(below).result() == "A!?"
    run.wait()
    assert (run.node(b).status, run.node("both").status) == ("failed", "parent_failed")
    assert run.node("both").exception().node is run.node(b)
    assert run.retry_all() and run.node("both").result() == "AB"
    run.wait()
    assert run.status == "succeeded" and not run.retry_all()


def test_retry_while_others_still_run(project, gate):
    held, started, release = gate
    graph = TaskGraphBuilder()
    below = graph.udf(add, args(graph.udf(needs, args("a")), "!"))
    graph.udf(held)
    run = execute(graph)
    assert started.wait(60) and isinstance(run.node(below).exception(), ParentFailedError)
    project.write("a", "A")
    assert run.retry(below) and run.node(below).status == "pending"
    release.set()
    assert run.node(below).result(60) == "A!"


def test_cancel_then_retry(gate):
    held, started, release = gate
    graph = TaskGraphBuilder()
    late = graph.udf(add, args(graph.udf(held), 1))
    run = execute(graph)
    assert started.wait(60) and run.cancel() and run.status == "cancelled"
    release.set()
    with pytest.raises(CancelledError):
        run.node(late).result(60)
    assert run.retry_all() and run.node(late).result(60) == 2
    run.wait()
    assert run.status == "succeeded" and not run.cancel()


def test_a_run_that_cannot_start_ends_its_nodes(project):
    graph = TaskGraphBuilder()
    node = graph.udf(add, args(1))
    with pytest.raises(DbndError):
        execute(graph, {"store": project.write("file", "")}).node(node).result(60)


def test_add_dep_orders_nodes_against_the_order_they_were_added(project):
    graph = TaskGraphBuilder()
    reader = graph.udf(needs, args("note"))
    graph.add_dep(graph.udf(lambda: Path("note").write_text("first")), reader)
    assert execute(graph).node(reader).result() == "first"


def test_every_kind_of_callable(project):
    project.write("graph_helpers.py", "def shout(text): return text.upper()")
    project.write("t.csv", "a\n1\n2\n")

    @task(result="low,high")
    def ends(data: pd.DataFrame) -> tuple[int, int]:
        return int(data.a.min()), int(data.a.max())

    @task(note=output[Path])
    def writes(note) -> None:
        note.write_text("hi")

    def counts(stop):
        yield from range(stop)

    def parsed(number: int):
        return number + 1

    graph = TaskGraphBuilder()
    expected = {
        graph.udf("graph_helpers.shout", args("a")): "A",
        graph.udf("math:sqrt", args(9), result_format="bytes"): 3.0,
        graph.udf(ends, args("t.csv")): (1, 2),
        graph.udf(lambda note: note.read_text(), args(graph.udf(writes))): "hi",
        graph.udf(parsed, args("41")): 42,
        (counted := graph.udf(counts, args(3))): [0, 1, 2],
        graph.udf(sum, args(counted)): 3,
        graph.udf(functools.partial(add, b=2), args(1)): 3,
        graph.udf(operator.itemgetter(1), args("ab")): "b",
        graph.udf("-".join, args(["a", "b"])): "a-b",
        graph.udf(lambda **given: given, args(result=1, task_name=2)): {"result": 1, "task_name": 2},
        graph.udf(lambda: None): None,
    }
    for _ in ("first run", "reuse"):
        run = execute(graph)
        assert {node: run.node(node).result() for node in expected} == expected
        run.wait()
    assert run.node(counted).status == "reused"


def test_a_plain_function_gets_what_it_is_given_and_tables_as_it_asks():
    def save(data: pd.DataFrame, path: Path, digits: int, label=0):
        path.write_text(data.to_csv(index=False))
        return digits, label

    graph = TaskGraphBuilder()
    node = graph.udf(save, args(graph.sql("select 1 as a"), Path("new.csv"), 2.5, label="x"))
    assert execute(graph).node(node).result() == (2.5, "x")
    assert Path("new.csv").read_text() == "a\n1\n"


def test_a_library_function_that_sees_the_world_is_not_reused(project):
    graph = TaskGraphBuilder()
    exists, now, pure = graph.udf(os.path.exists, args("x")), graph.udf(datetime.now), graph.udf(abs, args(-1))
    execute(graph).wait()
    project.write("x", "")
    run = execute(graph)
    run.wait()
    assert run.node(exists).result() is True
    assert (run.node(now).status, run.node(pure).status) == ("succeeded", "reused")


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [(add, {"image_name": "geo"}, "last: cannot run in the image 'geo'"), ("math.sqr", {}, "Did you mean 'sqrt'")],
)
def test_what_cannot_run_is_refused_before_anything_does(project, function, settings, message):
    graph = TaskGraphBuilder()
    graph.udf(function, args(graph.udf(lambda: Path("ran").touch())), name="last", **settings)
    with pytest.raises(PlanError, match=message):
        execute(graph)
    assert not (project / "ran").exists()


def test_results_are_loaded_eagerly_or_lazily(project):
    graph = TaskGraphBuilder()

    def big(seed, **settings):
        return graph.udf(lambda seed: [seed] * 100_000, args(seed), **settings)

    inner, asked, for_local, last, lazy_last = (
        big(1),
        big(2, download_results=True),
        big(3),
        big(4),
        big(5, download_results=False),
    )
    graph.udf(len, args([inner, asked]))
    graph.udf(len, args(for_local), local=True)
    run = execute(graph)
    run.wait()
    shutil.rmtree(project / ".dbnd")
    assert [run.node(node).result()[0] for node in (asked, for_local, last)] == [2, 3, 4]
    for node in (inner, lazy_last):
        with pytest.raises(DbndError):
            run.node(node).result()


def test_timeout_ends_a_call():
    graph = TaskGraphBuilder()
    node = graph.udf(lambda: time.sleep(60), timeout=0.2)
    run = execute(graph)
    assert run.node(node).exception(50) and "0.2" in run.node(node).reason


def test_local_stays_in_this_process_and_resources_reach_the_call():
    graph = TaskGraphBuilder()
    here, there = graph.udf(os.getpid, local=True), graph.udf(os.getpid, resource_class="large")
    run = execute(graph, {"jobs": 2, "executor": "processes"})
    assert run.node(here).result() == os.getpid() != run.node(there).result()
    assert [call.options.resources for call in run.wait().plan.calls[:2]] == [None, {"large": 1}]


def test_a_graph_is_a_step_of_a_pipeline():
    graph = TaskGraphBuilder("increment")
    graph.udf(add, args(graph.input("n"), graph.input("by", 1)))
    increment = as_pipeline(graph)

    @pipeline
    def twice(n: int):
        return increment(n=increment(n=n), by=10)

    assert twice.task(n=1).run().result == 12
    assert increment(n=1) == 2

import json
import random
import shutil
import sqlite3
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from dbnd_like import UsageError
from dbnd_like.errors import StoreError
from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute, load, register, register_udf, registration

SCRIPT = """
import dataclasses
from dbnd_like import task
from dbnd_like.taskgraphs import TaskGraphBuilder, args, register
import rates

OFFSET = 100

@dataclasses.dataclass
class Amount:
    cents: int

@task
def wrapped(n: int) -> Amount:
    return Amount(n + OFFSET)

graph = TaskGraphBuilder()
amount = graph.udf(wrapped, args(graph.input("n")))
cents = graph.udf(lambda amount, by: amount.cents * by, args(amount, graph.input("by", 2)))
graph.udf(rates.taxed, args(cents))
register(graph, "billing", namespace="team")
"""


def constant(value):
    graph = TaskGraphBuilder()
    graph.udf("copy.copy", args(value), name="value")
    return graph


def value_of(graph):
    return execute(graph).node("value").result()


def test_a_scripts_graph_runs_in_another_process_after_the_script_and_the_store_are_gone(project):
    project.write("jobs/rates.py", "def taxed(cents): return cents + 1")
    script = project.write("jobs/make.py", SCRIPT)
    made = project.python(script)
    assert made.returncode == 0, made.stderr
    script.unlink()
    shutil.rmtree(project / ".dbnd", ignore_errors=True)
    project.root = Path(shutil.copytree(project.root, project.root.parent / "moved"))
    assert project.run("team/billing", "--set", "n=1").result == 203
    project.edit("jobs/rates.py", "+ 1", "+ 20")
    report = project.run("team/billing", "--set", "n=1", "--set", "by=3")
    assert (report.result, report.statuses["wrapped"]) == (323, "reused")
    assert "needs a value for 'n'" in project.run("team/billing", code=2).stderr
    assert json.loads(project.dbnd("graphs", "list", "--json").stdout) == [{"name": "team/billing", "version": 1}]
    assert len(json.loads(project.dbnd("graphs", "show", "team/billing").stdout)["nodes"]) == 5
    assert project.dbnd("graphs", "delete", "team/billing").returncode == 0
    assert not list(project.root.glob("dbnd-data/graphs/**/*.json"))


def test_a_loaded_graph_is_the_same_graph():
    graph = TaskGraphBuilder("same")
    late = graph.udf("operator.neg", args(graph.input("n", 1)), timeout=5, image_name="geo", local=True)
    graph.add_dep(graph.sql("select ?", parameters=[graph.array_read("x", layout="C")]), late)
    assert load(register(graph)).to_registration_json() == graph.to_registration_json()


@pytest.mark.parametrize("seed", range(3))
def test_values_come_back_exactly(seed):
    draw = random.Random(seed)
    leaves = [None, True, -0.0, float("inf"), 10**30, "é\ud800", b"\0", date(2026, 3, 1), Decimal("1.10"), {1}]

    def value(depth):
        members = [value(depth - 1) for _ in range(draw.randrange(4))] if depth else []
        keys = draw.sample(["a", "__dbnd__", 1, (2,)], len(members))
        return draw.choice([members, tuple(members), dict(zip(keys, members, strict=True))] if depth else leaves)

    given = [value(3) for _ in range(20)]
    assert repr(value_of(register(constant(given), "values"))) == repr(given)


def test_registering_again_keeps_earlier_versions_and_adds_none_for_the_same_graph():
    for number in (1, 2, 2):
        register(constant(number), "numbers")
    assert (value_of("numbers"), value_of(load("numbers", version=1))) == (2, 1)
    with pytest.raises(UsageError, match="Choose from 1 to 2"):
        load("numbers", version=3)


def test_namespaces_keep_names_apart():
    for space, number in ((None, 0), ("a", 1), ("b", 2)):
        register(constant(number), "g", namespace=space)
        register_udf(lambda number=number: number, "f", namespace=space)
    assert registration.list_registered() == ["a/g", "b/g", "g"]
    assert [value_of(one) for one in ("g", "a/g", load("g", namespace="b"))] == [0, 1, 2]
    graph = TaskGraphBuilder()
    nodes = [graph.udf("f"), graph.udf("a/f"), graph.udf("f", namespace="b")]
    run = execute(graph.to_registration_json())
    assert [run.node(node).result() for node in nodes] == [0, 1, 2]


def test_bad_names_and_values_are_refused_and_nothing_is_written(project):
    for name in ("../up", "a/b/c", ".hidden", "x" * 300):
        with pytest.raises(UsageError, match="NAMESPACE/NAME"):
            register(constant(1), name)
    with pytest.raises(UsageError, match="node value: a Connection in it cannot be stored"):
        register(constant(sqlite3.connect(":memory:")), "open")
    assert not (project / "dbnd-data").exists()
    register(constant(1), "numbers")
    with pytest.raises(UsageError, match="Did you mean 'numbers'"):
        load("number")


def test_a_file_that_cannot_be_used_says_why(project):
    register(constant(lambda: 1), "g")
    (file,) = project.root.glob("dbnd-data/graphs/default/g/*")
    text = file.read_text()
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert value_of("g")() == 1
    for changed, error, message in [
        (text[:50], StoreError, "Register the graph again"),
        (text.replace('"format": 1', '"format": 2'), StoreError, "later release"),
        (text.replace('"python": "3.', '"python": "2.'), UsageError, "stored by Python 2"),
    ]:
        file.write_text(changed)
        with pytest.raises(error, match=message):
            load("g")


def test_a_graph_in_the_first_format_still_loads(project):
    settings = {"result_format": "tiledb_json", "include_source": True, "image_name": None, "timeout": None}
    settings |= {"resource_class": None, "namespace": None, "local": False, "download_results": None}
    ids = [f"00000000-0000-0000-0000-00000000000{n}" for n in (1, 2)]
    call = {"function": "operator.neg", "args": [{"__dbnd__": "node", "client_node_id": ids[0]}], "kwargs": {}}
    nodes = [
        {"client_node_id": ids[0], "name": "n", "depends_on": [], "input_node": {"default_value": 3}},
        {"client_node_id": ids[1], "name": "value", "depends_on": ids[:1], "udf_node": settings | call},
    ]
    project.write(
        "dbnd-data/graphs/default/old/1-00.json", json.dumps({"format": 1, "content": {"name": "old", "nodes": nodes}})
    )
    assert value_of("old") == -3

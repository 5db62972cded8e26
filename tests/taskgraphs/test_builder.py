import dataclasses
import json
import random
import sqlite3
import tracemalloc
from collections import namedtuple
from datetime import timedelta

import numpy as np
import pytest

from dbnd_like.taskgraphs import GraphError, TaskGraphBuilder, args, execute

Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Box:
    content: object


def same(value):
    return value


def test_nodes_in_any_container_are_dependencies():
    graph = TaskGraphBuilder()
    one, two, three, four = (graph.udf(same, args(number)) for number in (1, 2, 3, 4))
    last = graph.udf(same, args({"a": [(one, {two})], three: Pair(Box(four), None)}))
    assert last.to_registration_json(set())["depends_on"] == [str(node.id) for node in (one, two, three, four)]
    assert execute(graph).node(last).result() == {"a": [(1, {2})], 3: Pair(Box(4), None)}


def test_a_node_beside_a_value_that_cannot_be_copied_is_found():
    graph = TaskGraphBuilder()
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    last = graph.udf(
        lambda both: both[0].execute("select ?", both[1]).fetchone(), args([connection, [graph.input("n")]])
    )
    assert execute(graph, n=7).node(last).result() == (7,)


def test_a_node_is_immutable_and_keeps_its_arguments_as_they_were():
    graph, values = TaskGraphBuilder(), [[1]]
    node = graph.udf(same, args(values), name="kept")
    values[0].append(2)
    with pytest.raises(AttributeError, match="immutable"):
        node.name = "other"
    assert (node.owner, node.name, node.display_name) == (graph, "kept", "kept")
    assert execute(graph).node("kept").result() == [[1]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph, a, b: graph.input("a"), "already has a node called 'a'"),
        (lambda graph, a, b: graph.udf(same, args([TaskGraphBuilder().input("x")]), name="c"), "another builder"),
        (lambda graph, a, b: graph.add_dep(TaskGraphBuilder().input("x"), a), "another builder"),
        (lambda graph, a, b: graph.add_dep(b, a), "cycle: a -> b -> a"),
        (lambda graph, a, b: graph.add_dep(a, a), "cycle: a -> a"),
        (lambda graph, a, b: graph.udf(same, [1]), r"args\(\.\.\.\)"),
        (lambda graph, a, b: graph.udf(3), "cannot call 3"),
        (lambda graph, a, b: graph.udf(same, timeout=-1), "timeout=-1"),
        (lambda graph, a, b: graph.udf(same, name=""), "name=''"),
        (lambda graph, a, b: graph.input("x", [a]), "holds a node"),
        (lambda graph, a, b: graph.sql(a), "cannot come from a node"),
        (lambda graph, a, b: graph.sql("select 1", "set threads=1"), "must be a list"),
        (lambda graph, a, b: graph.sql("select 1", result_format="csv"), "arrow.*json"),
        (lambda graph, a, b: graph.array_read("grid", layout="F"), "not a layout"),
    ],
)
def test_a_mistake_is_refused_at_once_and_changes_nothing(mistake, message):
    graph = TaskGraphBuilder()
    a = graph.udf(same, args(1), name="a")
    b = graph.udf(same, args(a), name="b")
    before = graph.to_registration_json()
    with pytest.raises(GraphError, match=message):
        mistake(graph, a, b)
    assert graph.to_registration_json() == before


def test_the_registration_describes_each_kind_of_node():
    graph = TaskGraphBuilder("all")
    uri = graph.input("uri", "grid")
    cells = graph.array_read(uri, raw_ranges=[[1, 2]], layout="C")
    rows = graph.sql("select ?", ["set threads=1"], [uri], tables={"t": cells}, result_format="json")
    graph.udf(same, args(rows), timeout=timedelta(minutes=1), image_name="geo", result_format="bytes")
    graph.udf(same, args(1), include_source=False, timeout=0)
    document = json.loads(json.dumps(graph.to_registration_json()))
    nodes = document["nodes"]
    assert document["name"] == "all"
    assert [node["name"] for node in nodes] == ["uri", "array_read", "sql", "same", "same_2"]
    assert [list(node)[3:] for node in nodes] == [[f"{kind}_node"] for kind in ("input", "array", "sql", "udf", "udf")]
    assert nodes[0]["input_node"] == {"default_value": "grid"}
    assert nodes[2]["depends_on"] == [str(uri.id), str(cells.id)]
    first, second = nodes[3]["udf_node"], nodes[4]["udf_node"]
    assert (first["timeout"], first["image_name"], first["result_format"]) == (60, "geo", "bytes")
    assert first["source_text"].startswith("def same(value):")
    assert "source_text" not in second and second["timeout"] is None


def test_a_generated_name_avoids_those_in_use():
    used = {"same"}
    assert TaskGraphBuilder().udf(same).to_registration_json(used)["name"] == "same_2"
    assert used == {"same", "same_2"}


@pytest.mark.parametrize("seed", range(5))
def test_any_edges_leave_an_order_and_only_cycles_are_refused(seed):
    draw, graph = random.Random(seed), TaskGraphBuilder()
    nodes = [graph.udf("operator.pos") for _ in range(12)]
    below = {node: {node} for node in nodes}
    for _ in range(40):
        parent, child = draw.choices(nodes, k=2)
        if parent in below[child]:
            with pytest.raises(GraphError, match="cycle"):
                graph.add_dep(parent, child)
        else:
            graph.add_dep(parent, child)
            below = {node: found | below[child] if parent in found else found for node, found in below.items()}
    seen = set()
    for entry in graph.to_registration_json()["nodes"]:
        assert seen.issuperset(entry["depends_on"])
        seen.add(entry["client_node_id"])
    assert len(seen) == len(nodes)


def test_a_value_given_to_many_nodes_is_held_once_and_each_gets_its_own():
    def bump(cells, by):
        cells += by
        return cells[0]

    graph, cells = TaskGraphBuilder(), np.zeros(500_000)
    tracemalloc.start()
    nodes = [graph.udf(bump, args(cells, by)) for by in range(30)]
    run = execute(graph)
    run.wait()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [run.node(node).result() for node in nodes] == list(range(30))
    assert peak < 15 * cells.nbytes

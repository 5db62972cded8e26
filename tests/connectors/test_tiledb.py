import os

import numpy as np
import pytest
import tiledb

from dbnd_like import UsageError, array_read
from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute

GRID = np.arange(16, dtype=np.int32).reshape(4, 4)


def create(path, sparse):
    domain = tiledb.Domain(*(tiledb.Dim(name, (1, 4), 2, dtype=np.int32) for name in ("row", "col")))
    attributes = [tiledb.Attr(name, dtype=np.int32) for name in "ab"]
    tiledb.Array.create(os.path.abspath(path), tiledb.ArraySchema(domain, attributes, sparse=sparse))


def write(path, cells):
    with tiledb.open(os.path.abspath(path), "w") as array:
        array[:] = {"a": cells, "b": -cells}


@pytest.fixture
def grid(project):
    create("grid", sparse=False)
    write("grid", GRID)


def lists(result):
    return {name: cells.tolist() for name, cells in result.items()}


def test_ranges_include_both_ends_and_an_empty_one_takes_all(grid):
    assert lists(array_read("grid")) == {"a": GRID.tolist(), "b": (-GRID).tolist()}
    assert lists(array_read("grid", raw_ranges=[[1, 1, 3, 4], []], buffers=["a"])) == {"a": GRID[[0, 2, 3]].tolist()}
    assert lists(array_read("grid", raw_ranges="[[2, 2], [3, 4]]", buffers="col,a")) == {"col": [[3, 4]], "a": [[6, 7]]}


def test_layouts_of_a_dense_array(grid):
    by_row, by_column = (array_read("grid", raw_ranges=[[1, 2], [1, 3]], layout=layout)["a"] for layout in "RC")
    assert by_row.tolist() == [[0, 1, 2], [4, 5, 6]]
    assert by_column.tolist() == [[0, 4], [1, 5], [2, 6]]


def test_layouts_of_a_sparse_array():
    create("points", sparse=True)
    with tiledb.open(os.path.abspath("points"), "w") as array:
        array[[1, 1, 2, 2], [1, 2, 1, 2]] = {"a": np.arange(4), "b": np.arange(4)}
    assert list(array_read("points")) == ["row", "col", "a", "b"]
    assert [array_read("points", layout=layout)["a"].tolist() for layout in "RC"] == [[0, 1, 2, 3], [0, 2, 1, 3]]


@pytest.mark.parametrize("sparse", [False, True])
def test_an_array_that_was_never_written_is_empty(sparse):
    create("empty", sparse)
    assert array_read("empty")["a"].size == 0


def test_arguments_may_be_nodes_and_a_write_reruns_it(grid):
    graph = TaskGraphBuilder()
    cells = graph.array_read(
        graph.udf(lambda: "grid"), raw_ranges=[[1, graph.input("last")], []], buffers=graph.udf(list, args("a"))
    )
    total = graph.sql("select sum(a) as n from cells", tables={"cells": cells}, result_format="json")

    def again():
        run = execute(graph, last=2)
        run.wait()
        return run.node(total).result()[0]["n"], run.node(cells).status

    assert [again(), again()] == [(28, "succeeded"), (28, "reused")]
    write("grid", GRID + 1)
    assert again() == (36, "succeeded")


def test_names_are_mapped_in_the_settings(project, grid, monkeypatch):
    project.write("pyproject.toml", '[tool.dbnd.tiledb]\n"team/cells" = "grid"\nall = "."\n')
    monkeypatch.chdir(project.write("sub/x", "").parent)
    graph = TaskGraphBuilder()
    reads = [
        graph.array_read(uri)
        for uri in ("tiledb://team/cells", graph.udf(lambda: "tiledb://all/grid"), "tiledb://cells")
    ]
    graph.udf(len, args(reads[2]), namespace="team")
    run = execute(graph)
    assert [run.node(read).result()["a"].tolist() for read in reads] == [GRID.tolist()] * 3


@pytest.mark.parametrize("uri", ["tiledb://team/other", "TileDB://team/other", "tiledb://team/loop"])
def test_a_name_with_no_path_never_reaches_the_library(project, monkeypatch, uri):
    project.write("pyproject.toml", '[tool.dbnd.tiledb]\n"team/loop" = "tiledb://team/other"\n')
    for name in ("open", "object_type"):
        monkeypatch.setattr(tiledb, name, lambda *given: pytest.fail("the library was asked"))
    with pytest.raises(UsageError, match="a path"):
        array_read(uri)


@pytest.mark.parametrize(
    ("uri", "settings", "message"),
    [
        ("absent", {}, "no TileDB array at absent"),
        ("grid", {"raw_ranges": [1, 2]}, r"each of the array's dimensions \(row, col\)"),
        ("grid", {"raw_ranges": [[1], []]}, "start with no end"),
        ("grid", {"raw_ranges": [[0, 9], []]}, "out of domain bounds"),
        ("grid", {"buffers": ["rows"]}, "Did you mean 'row'"),
    ],
)
def test_a_bad_read_says_why(grid, uri, settings, message):
    with pytest.raises(UsageError, match=message):
        array_read(uri, **settings)


@pytest.mark.parametrize("sparse", [False, True])
def test_nulls_stay_nulls(project, sparse):
    domain = tiledb.Domain(*(tiledb.Dim(name, (1, 4), 2, dtype=np.int32) for name in ("row", "col")))
    attributes = [tiledb.Attr("n", dtype=np.int32, nullable=True), tiledb.Attr("s", dtype=str, nullable=True)]
    tiledb.Array.create(str(project / "gaps"), tiledb.ArraySchema(domain, attributes, sparse=sparse))
    cells = {"n": np.ma.masked_equal(np.int32([1, 2, 3, 4]), 2), "s": np.array(["a", "b", None, "d"], dtype=object)}
    if sparse:  # the library writes such an array's nulls from None
        cells["n"] = np.array([1, None, 3, 4], dtype=object)
    with tiledb.open(str(project / "gaps"), "w") as array:
        array[([1, 1, 2, 2], [1, 2, 1, 2]) if sparse else (slice(1, 3), slice(1, 3))] = cells
    graph = TaskGraphBuilder()
    read = graph.array_read("gaps", raw_ranges=[[1, 2], [1, 2]], layout="C")
    rows = graph.sql("select n, s from t", tables={"t": read}, result_format="json")
    for _ in range(2):
        done = execute(graph)
        assert done.node(read).result()["n"].ravel().tolist() == [1, 3, None, 4]
        assert [tuple(row.values()) for row in done.node(rows).result()] == [(1, "a"), (3, None), (None, "b"), (4, "d")]
    assert not array_read("gaps", raw_ranges=[[4, 4], [4, 4]])["n"].count()

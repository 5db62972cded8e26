"""Built graphs, SQL and arrays: against a decorated pipeline and the plain library calls."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, python, timed

CHAIN = """
import sys
from dbnd_like import pipeline, task

@task
def increment(number):
    return number + 1

@pipeline
def chain(length: int):
    number = 0
    for _ in range(length):
        number = increment(number)
    return number

if sys.argv[1] == "pipeline":
    print(chain.task(int(sys.argv[2])).run().result)
else:
    from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute

    graph = TaskGraphBuilder()
    number = graph.input("start", 0)
    for _ in range(int(sys.argv[2])):
        number = graph.udf(increment, args(number))
    print(execute(graph).node(number).result())
"""
QUERY = """
import sys
query = f"SELECT shop, sum(cents) AS cents FROM 'orders_{sys.argv[2]}.csv' GROUP BY shop ORDER BY shop"
if sys.argv[1] == "make":
    import duckdb

    rows = f"SELECT i % 7 AS shop, i * 31 % 9973 AS cents, md5(i::TEXT) AS note FROM range({sys.argv[2]}) t(i)"
    duckdb.sql(f"COPY ({rows}) TO 'orders_{sys.argv[2]}.csv'")
elif sys.argv[1] == "plain":
    import duckdb

    print([dict(shop=shop, cents=cents) for shop, cents in duckdb.sql(query).fetchall()])
else:
    from dbnd_like.taskgraphs import TaskGraphBuilder, execute

    graph = TaskGraphBuilder()
    node = graph.sql(query, result_format="json")
    print(execute(graph).node(node).result())
"""
SLICE = """
import sys
path = f"grid_{sys.argv[2]}"
if sys.argv[1] == "make":
    import numpy, tiledb

    rows = int(sys.argv[2])
    sizes = {"row": rows, "col": 1000}
    domain = tiledb.Domain(*(tiledb.Dim(name, (0, size - 1), 100, dtype="i8") for name, size in sizes.items()))
    tiledb.Array.create(path, tiledb.ArraySchema(domain, [tiledb.Attr("a", dtype="i8")]))
    with tiledb.open(path, "w") as array:
        array[:] = numpy.arange(rows * 1000).reshape(rows, 1000)
elif sys.argv[1] == "plain":
    import tiledb

    with tiledb.open(path) as array:
        print(array.multi_index[0:499, :]["a"].sum())
else:
    from dbnd_like.taskgraphs import TaskGraphBuilder, execute

    graph = TaskGraphBuilder()
    node = graph.array_read(path, raw_ranges=[[0, 499], []])
    print(execute(graph).node(node).result()["a"].sum())
"""


def compare(folder: Path, script: str, size: int, rival: str) -> list[float]:
    """Whole processes: the graph's first run, the graph unchanged, and the rival with nothing stored."""
    answers = set()

    def run(side: str, is_first: bool) -> None:
        if is_first:
            (folder / ".dbnd").rename(folder / f".old-{len(list(folder.iterdir()))}")  # removing it would be timed
            (folder / ".dbnd").mkdir()
        answers.add(python(folder, script, side, size).stdout)

    (folder / ".dbnd").mkdir(exist_ok=True)
    seconds = timed(lambda: run("graph", True), lambda: run("graph", False), lambda: run(rival, True), repeat=3)
    assert len(answers) == 1, f"{script}: the answers differ: {answers}"
    for old in folder.glob(".old-*"):
        shutil.rmtree(old)
    return seconds


def measure(folder: Path) -> Iterator[Figure]:
    for name, text in (("chain.py", CHAIN), ("query.py", QUERY), ("cells.py", SLICE)):
        (folder / name).write_text(text)
    for length in (1_000, 10_000):
        first, _, decorated = compare(folder, "chain.py", length, "pipeline")
        yield Figure(f"a chain of {length:,} nodes, first run", first, "decorated pipeline", decorated)
    for script, sizes, title, rival in (
        ("query.py", (500_000, 5_000_000), "a query over {:,} rows of CSV", "plain DuckDB"),
        ("cells.py", (2_000, 20_000), "500 rows of a dense array of {:,}", "plain TileDB"),
    ):
        for size in sizes:
            python(folder, script, "make", size)
            first, again, plain = compare(folder, script, size, "plain")
            yield Figure(f"{title.format(size)}, first run", first, rival, plain)
            yield Figure(f"{title.format(size)}, unchanged", again, rival, plain)

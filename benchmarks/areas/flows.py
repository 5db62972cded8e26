"""YAML flows

A flow against the same steps as a decorated pipeline, and a table copied in batches against the sqlite3 module.
Each side is a whole process.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Figure, dbnd, python, timed

FILES = {
    "steps.py": """
from dbnd_like import pipeline, task
from dbnd_like.flow_control import branch

def square(n):
    return n * n

uncached = task(square, cache=False)

@pipeline
def squares(count: int):
    return uncached(branch(list(range(count))))
""",
    "squares.yml": """
tasks:
  numbers:
    function: typhoon.flow_control.branch
    args:
      branches: !Py range($VARIABLE.count)
  square:
    input: numbers
    function: steps.square
    args:
      n: !Py $BATCH
output: square
""",
    "copy.yml": """
tasks:
  rows:
    function: typhoon.relational.execute_query
    args:
      hook: !Hook source
      query: SELECT * FROM orders WHERE id < ?
      query_params: [!Var count]
      batch_size: 10000
  write:
    input: rows
    function: typhoon.relational.write_table
    args:
      hook: !Hook copy
      table_name: orders
      data: !Py $BATCH
""",
    "copy_by_hand.py": """
import sqlite3, sys

rows = sqlite3.connect("source.db").execute("SELECT * FROM orders WHERE id < ?", [int(sys.argv[1])])
copy = sqlite3.connect("copy.db")
copy.execute("CREATE TABLE orders (id INTEGER, customer TEXT, amount REAL)")
while batch := rows.fetchmany(10000):
    with copy:
        copy.executemany("INSERT INTO orders VALUES (?, ?, ?)", batch)
""",
    "variables.yml": "count: 1",
    "connections.yml": """
source: {local: {conn_type: sqlite, extra: {database: source.db}}}
copy: {local: {conn_type: sqlite, extra: {database: copy.db}}}
""",
}


def measure(folder: Path) -> Iterator[Figure]:
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for count in (1, 1_000, 10_000):
        yield _batches(folder, count)
    with closing(sqlite3.connect(folder / "source.db")) as source, source:
        source.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, amount REAL)")
        source.executemany("INSERT INTO orders VALUES (?, ?, ?)", ((n, f"c{n % 997}", n / 8) for n in range(1_000_000)))
    peaks = []
    for count in (100_000, 1_000_000):
        figure, peak = _copy(folder, count)
        peaks.append(peak)
        yield figure
    yield Figure("memory to copy 1,000,000 rows", peaks[1], "100,000 rows", peaks[0], limit=1.5, unit="MB")


def _batches(folder: Path, count: int) -> Figure:
    def run(name: str) -> None:
        assert dbnd(folder, "run", name, "--set", f"count={count}").stdout == f"{[n * n for n in range(count)]}\n"

    ours, theirs = timed(lambda: run("squares.yml"), lambda: run("steps.py:squares"), repeat=3)
    return Figure(f"a flow of {count:,} batch{'es' * (count > 1)}", ours, "a decorated pipeline", theirs)


def _copy(folder: Path, count: int) -> tuple[Figure, float]:
    peaks, copies = [], [folder / "ours.db", folder / "theirs.db"]

    def with_flow() -> None:
        peaks.append(dbnd(folder, "run", "copy.yml", "--set", f"count={count}").megabytes)
        (folder / "copy.db").replace(copies[0])

    def by_hand() -> None:
        python(folder, "copy_by_hand.py", count)
        (folder / "copy.db").replace(copies[1])

    ours, theirs = timed(with_flow, by_hand, repeat=3)
    totals = []
    for path in copies:
        with closing(sqlite3.connect(path)) as copy:
            totals += copy.execute("SELECT count(*), sum(id * length(customer)), sum(amount) FROM orders")
    assert totals[0] == totals[1] and totals[0][0] == count, totals
    return Figure(f"copy {count:,} rows between SQLite files", ours, "sqlite3 by hand", theirs), max(peaks)

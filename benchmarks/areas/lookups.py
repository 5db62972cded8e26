"""Keyed lookups.

Every side gives a dict for each record. Each round asks for new random keys, after as many lookups of other keys to
warm up. SQLite is timed both ways for a batch, and its better time counts.
"""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import Figure, timed
from targets.sharded import Database, RecordRetriever

ROWS = 2_000_000
BATCH = 10_000
ROUNDS = 7


def orders(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)

    def text(*choices: str) -> pd.Series:
        return pa.array(choices, pa.large_string()).take(random.integers(0, len(choices), rows)).to_pandas()

    ids = random.permutation(rows)
    return pd.DataFrame(
        {
            "id": ids,
            "code": "order-" + pa.array(ids).cast(pa.large_string()).to_pandas(),
            "customer": random.integers(0, rows // 10, rows),
            "quantity": random.integers(1, 20, rows),
            "price": random.random(rows) * 100,
            "discount": random.random(rows),
            "weight": random.random(rows) * 30,
            "region": text("north", "south", "east", "west"),
            "status": text("open", "paid", "shipped", "returned"),
        }
    )


def build_sqlite(path: Path, frame: pd.DataFrame) -> None:
    path.unlink(missing_ok=True)
    connection = sqlite3.connect(path)
    with connection:
        connection.execute(f"CREATE TABLE orders ({', '.join(frame.columns)})")
        rows = zip(*(frame[name].tolist() for name in frame), strict=True)
        connection.executemany(f"INSERT INTO orders VALUES ({', '.join('?' * frame.shape[1])})", rows)
        connection.execute("CREATE INDEX by_id ON orders (id)")
    connection.close()


def asking(lookup, count: int, rows: int = ROWS):
    """An action that gives `lookup` a new list of keys each time. All actions get the same lists."""
    lists = np.random.default_rng(1).integers(0, rows, (2 * ROUNDS, count)).tolist()
    for _ in range(ROUNDS):
        lookup(lists.pop())
    return lambda: lookup(lists.pop())


def one_by_one(retriever: RecordRetriever):
    return lambda keys: [retriever.get_records_by_key([key]) for key in keys]


def measure(folder: Path) -> Iterator[Figure]:
    frame = orders(ROWS)
    names = list(frame.columns)
    db = Database(folder / "tables")
    ours, by_text, theirs, parquet = timed(
        lambda: db.write_table("orders", frame, ["id"]),
        lambda: db.write_table("by_code", frame, ["code"]),
        lambda: build_sqlite(folder / "orders.sqlite", frame),
        lambda: frame.to_parquet(folder / "orders.parquet"),
        repeat=3,
    )
    yield Figure("build, 2 million rows", ours, "indexed SQLite", theirs, 0.5)
    yield Figure("build, with a text key", by_text, "indexed SQLite", theirs, 0.5)
    yield Figure("build, 2 million rows", ours, "to_parquet", parquet)

    lite = sqlite3.connect(folder / "orders.sqlite")
    lite.execute("PRAGMA mmap_size = 1000000000")
    duck = duckdb.connect(folder / "orders.duckdb")
    duck.execute("CREATE TABLE orders AS FROM frame; CREATE INDEX by_id ON orders (id); CHECKPOINT")
    retriever = RecordRetriever(db, "orders")

    def by_query(connection):
        query = "SELECT * FROM orders WHERE id = ?"
        return lambda keys: [
            [dict(zip(names, row, strict=False)) for row in connection.execute(query, (key,)).fetchall()]
            for key in keys
        ]

    def lite_batch(keys):
        found = {key: [] for key in keys}
        query = "SELECT * FROM orders WHERE id IN (SELECT value FROM json_each(?))"
        for row in lite.execute(query, (json.dumps(keys),)):
            found[row[0]].append(dict(zip(names, row, strict=False)))
        return [found[key] for key in keys]

    our_batch = retriever.get_records_by_keys
    sample = [*range(0, ROWS, ROWS // 200), -1]
    sides = [one_by_one(retriever), by_query(duck), by_query(lite), our_batch, lite_batch]
    assert all(side(sample) == our_batch(sample) for side in sides)

    ours, in_duck, in_lite = timed(asking(sides[0], 5000), asking(sides[1], 300), asking(sides[2], 5000), repeat=ROUNDS)
    yield Figure("one key", ours / 5000, "indexed DuckDB", in_duck / 300, 0.1)
    yield Figure("one key", ours / 5000, "indexed SQLite", in_lite / 5000)

    ours, *theirs = timed(*(asking(side, BATCH) for side in (our_batch, lite_batch, sides[2])), repeat=ROUNDS)
    yield Figure("10,000 keys", ours, "indexed SQLite", min(theirs), 0.5)

    db.write_table("large", orders(10 * ROWS), ["id"])
    large = one_by_one(RecordRetriever(db, "large"))
    at_large, at_small = timed(asking(large, 5000, 10 * ROWS), asking(sides[0], 5000), repeat=ROUNDS)
    yield Figure("one key, 20 million rows", at_large / 5000, "2 million rows", at_small / 5000, 1.5)

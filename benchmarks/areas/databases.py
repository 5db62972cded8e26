"""A million mixed rows to and from PostgreSQL on loopback."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import connectorx
import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy
from adbc_driver_postgresql import dbapi as adbc

from benchmarks import servers
from benchmarks.harness import Figure, timed
from dbnd_like import task
from targets import target

PASSWORD = "benchmark-password"


def mixed_rows(count: int) -> pd.DataFrame:
    draw = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "customer": pd.Series(draw.integers(0, 50_000, count)).map("customer-{}".format),
            "country": draw.choice(["NO", "DE", "US", "BR"], count),
            "units": pd.Series(draw.integers(1, 20, count), dtype="Int64").mask(draw.random(count) < 0.05),
            "price": draw.integers(100, 100_000, count) / 100,
            "is_paid": draw.random(count) < 0.9,
            "at": np.datetime64("2026-01-01", "us") + draw.integers(0, 90 * 86_400, count).astype("timedelta64[s]"),
        }
    )


@task
def count_rows(orders: pd.DataFrame) -> int:
    return len(orders)


def measure(folder: Path, count: int = 1_000_000, repeat: int = 3) -> Iterator[Figure]:
    with servers.postgres(PASSWORD) as fields:
        connection = {"conn_type": "postgres", "schema": "postgres", **fields}
        (folder / "connections.yml").write_text(json.dumps({"wh": {"local": connection}}))
        url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{fields['port']}/postgres"
        frame = mixed_rows(count)
        engine = sqlalchemy.create_engine(url.replace("postgresql", "postgresql+psycopg", 1))
        target("db://wh/orders").dump(frame)
        pd.testing.assert_frame_equal(target("db://wh/orders").load(), frame)
        yield from loads(url, engine, repeat)
        yield from exports(url, engine, frame, repeat)


def loads(url: str, engine: sqlalchemy.Engine, repeat: int) -> Iterator[Figure]:
    query = "SELECT * FROM orders"

    def with_adbc() -> pd.DataFrame:
        with adbc.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetch_df()

    ours, in_a_run, by_pandas, by_adbc, by_connectorx = timed(
        target("db://wh/orders").load,
        lambda: count_rows.task("db://wh/orders").run(force=True),
        lambda: pd.read_sql(query, engine),
        with_adbc,
        lambda: connectorx.read_sql(url, query),
        repeat=repeat,
    )
    yield Figure("load", ours, "`pd.read_sql`", by_pandas, 0.5)
    yield Figure("load", ours, "ADBC", by_adbc)
    yield Figure("load", ours, "connectorx", by_connectorx)
    yield Figure("a whole run that loads it, keyed by content", in_a_run, "`pd.read_sql`", by_pandas)


def exports(url: str, engine: sqlalchemy.Engine, frame: pd.DataFrame, repeat: int) -> Iterator[Figure]:
    names = (f"copy_{number}" for number in itertools.count())

    def with_adbc() -> None:
        with adbc.connect(url) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(next(names), pa.Table.from_pandas(frame))
            connection.commit()

    ours, again, by_pandas, by_adbc = timed(
        lambda: target(f"db://wh/{next(names)}").dump(frame),
        lambda: target("db://wh/orders").dump(frame),
        lambda: frame.to_sql(next(names), engine, index=False),
        with_adbc,
        repeat=repeat,
    )
    yield Figure("export to a new table", ours, "`to_sql`", by_pandas, 0.25)
    yield Figure("export to a new table", ours, "ADBC, which only appends", by_adbc)
    yield Figure("export in place of its earlier rows", again, "`to_sql` to a new table", by_pandas)

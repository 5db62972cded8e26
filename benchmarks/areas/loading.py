"""Loading and writing tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

from benchmarks.harness import Figure, dbnd, python, timed
from benchmarks.orders import write_orders
from targets import target

ROWS = 2_000_000
STREAMED_BYTES = 2_000_000_000

STREAMING = """
from pandas import DataFrame
from dbnd_like import task
from targets import Chunks

@task
def bulk_orders(data: Chunks[DataFrame]) -> Chunks[DataFrame]:
    for chunk in data:
        yield chunk[chunk["units"] >= 15]
"""

MAKING = """
import sys; sys.path.insert(0, r"{root}")
from benchmarks.areas.loading import ROWS, sales, target
target("sales.csv").dump(sales(ROWS))
"""


@dataclass
class Sale:
    id: int
    price: float
    city: str
    day: date


def sales(rows: int) -> pd.DataFrame:
    chance = np.random.default_rng(0)

    def words(choices: list[str]) -> pd.Series:
        return pd.Series(choices, dtype="str").take(chance.integers(0, len(choices), rows)).reset_index(drop=True)

    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "customer": chance.integers(0, 100_000, rows),
            "units": chance.integers(0, 20, rows),
            "price": (chance.random(rows) * 1000).round(2),
            "score": chance.normal(size=rows),
            "weight": chance.random(rows).round(3),
            "city": words(["Paris", "New York", "Berlin", "Lagos"]),
            "day": words([f"2026-01-{day:02}" for day in range(1, 29)]),
            "sku": words([f"SKU-{n:07}-standard-box" for n in range(50_000)]),
        }
    )


def measure(folder: Path) -> Iterator[Figure]:
    # Memory comes first: a child's peak is never below that of this process when it was started.
    python(folder, "-c", MAKING.format(root=Path(__file__).parents[2]))
    yield from _memory(folder)
    yield from _one_file(folder)
    yield from _many_parts(folder)
    yield from _many_columns(folder)


def _memory(folder: Path) -> Iterator[Figure]:
    ours = python(folder, "-c", "import targets; print(targets.target('sales.csv').load().shape)")
    theirs = python(folder, "-c", "import pandas; print(pandas.read_csv('sales.csv').shape)")
    assert ours.stdout == theirs.stdout
    yield Figure("Peak memory, loading a clean CSV", ours.megabytes, "pd.read_csv", theirs.megabytes, 1.25, "MB")

    copies = -(-STREAMED_BYTES // (folder / "sales.csv").stat().st_size)
    with open(folder / "huge.csv", "wb") as huge:
        for copy in range(copies):
            with open(folder / "sales.csv", "rb") as source:
                if copy:
                    source.readline()
                huge.writelines(iter(lambda: source.read(1 << 20), b""))
    (folder / "streaming.py").write_text(STREAMING)
    run = dbnd(folder, "run", "streaming.py:bulk_orders", "--set", "data=huge.csv", "--set", "result=bulk.csv")
    (folder / "huge.csv").unlink()
    expected = copies * int((pd.read_csv(folder / "sales.csv", usecols=["units"])["units"] >= 15).sum())
    assert len(pd.read_csv(folder / "bulk.csv", usecols=["units"])) == expected
    yield Figure("Peak memory, 2 GB of CSV through a task in chunks", run.megabytes, limit=600, unit="MB")


def _one_file(folder: Path) -> Iterator[Figure]:
    path, small, messy = (folder / f"{name}.csv" for name in ("sales", "small", "messy"))
    frame = pd.read_csv(path)
    assert_frame_equal(target(path).load(), frame)
    tenth = frame[: ROWS // 10]
    target(small).dump(tenth)
    assert_frame_equal(target(small).load(), tenth, check_exact=True)
    ours, theirs, ours_small = timed(target(path).load, lambda: pd.read_csv(path), target(small).load, repeat=15)
    yield Figure("Load a clean CSV, 2 million rows", ours, "pd.read_csv", theirs, 1.25)
    yield Figure("Load a clean CSV, 2 million rows", ours, "a tenth of the rows", ours_small, 15)

    write_orders(orders := folder / "orders.csv")
    assert_frame_equal(target(orders).load(), pd.read_csv(orders), check_exact=True)
    ours, theirs = timed(target(orders).load, lambda: pd.read_csv(orders), repeat=15)
    yield Figure("Load a clean CSV of mostly text, 2 million rows", ours, "pd.read_csv", theirs, 1.25)

    packed = folder / "small.csv.gz"
    target(packed).dump(tenth)
    assert_frame_equal(target(packed).load(), pd.read_csv(packed))
    ours, theirs = timed(target(packed).load, lambda: pd.read_csv(packed), repeat=5)
    yield Figure("Load a clean gzipped CSV, 200,000 rows", ours, "pd.read_csv", theirs, 1.25)

    messy.write_bytes(b"Sales by shop\n\n" + small.read_bytes().replace(b",", b";").replace(b".", b","))

    def told() -> pd.DataFrame:
        return pd.read_csv(messy, sep=";", decimal=",", skiprows=2)

    assert_frame_equal(target(messy).load(), told())
    ours, theirs = timed(target(messy).load, told, repeat=3)
    yield Figure("Load 200,000 rows with a title and decimal commas", ours, "pd.read_csv with options", theirs)

    def typed() -> pd.DataFrame:
        return target(path).load(Annotated[pd.DataFrame, Sale])

    def parsed() -> pd.DataFrame:
        return pd.read_csv(path, usecols=["id", "price", "city", "day"], parse_dates=["day"])

    assert_frame_equal(typed(), parsed())
    ours, theirs = timed(typed, parsed, repeat=3)
    yield Figure("Load 4 typed columns of 2 million rows", ours, "pd.read_csv with options", theirs)

    part = frame[: ROWS // 4]
    ours, theirs = timed(lambda: target(small).dump(part), lambda: part.to_csv(messy, index=False), repeat=3)
    assert_frame_equal(pd.read_csv(small), pd.read_csv(messy), check_exact=True)
    yield Figure("Write CSV, 500,000 rows", ours, "to_csv", theirs, 0.25)


def _many_parts(folder: Path) -> Iterator[Figure]:
    text = sales(20).to_csv(index=False)
    for count in (1_000, 10_000):
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / str(count) / f"{number}.csv").write_text(text)

    def looped() -> pd.DataFrame:
        return pd.concat([pd.read_csv(folder / "1000" / f"{n}.csv") for n in range(1_000)], ignore_index=True)

    assert_frame_equal(target(folder / "1000").load(), looped())
    usual, theirs = timed(target(folder / "1000").load, looped, repeat=3)
    [large] = timed(target(folder / "10000").load, repeat=1)
    yield Figure("Load 1,000 small CSV parts", usual, "pd.read_csv and concat", theirs)
    yield Figure("Load 10,000 small CSV parts", large, "1,000 parts", usual, 15)


def _many_columns(folder: Path) -> Iterator[Figure]:
    frame = pd.DataFrame(np.random.default_rng(0).random((2_000, 5_000)).round(3)).add_prefix("c")
    wide, usual = target(folder / "wide.csv"), target(folder / "usual.csv")
    wide.dump(frame)
    usual.dump(frame.iloc[:, :500])
    assert_frame_equal(wide.load(), frame)
    ours, narrower, theirs = timed(wide.load, usual.load, lambda: pd.read_csv(wide.path), repeat=3)
    yield Figure("Load 5,000 columns", ours, "pd.read_csv", theirs)
    yield Figure("Load 5,000 columns", ours, "500 columns", narrower, 15)

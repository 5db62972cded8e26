"""Scenarios: filtering a Parquet data node, and what storing and submitting cost."""

import contextlib
import os
import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import dbnd_like.scenarios as tp
from benchmarks.harness import Figure, timed
from dbnd_like.scenarios import Config, Operator


def total(sales: pd.DataFrame, factor: float) -> float:
    return float(sales["price"].sum() * factor)


def _scenario(**sales: object) -> tp.Scenario:
    inputs = [Config.configure_data_node("sales", "parquet", **sales), Config.configure_data_node("f", default_data=2)]
    task = Config.configure_task("summing", total, inputs, Config.configure_data_node("total"))
    return tp.create_scenario(Config.configure_scenario_from_tasks("shop", [task]))


def _sales(rows: int) -> pd.DataFrame:
    """Clustered by `day`, which has 100 values."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "day": np.arange(rows) // (rows // 100),
            "customer": random.integers(0, 1_000_000, rows),
            "product": pd.array([f"product {n}" for n in range(500)], dtype="str").take(random.integers(0, 500, rows)),
            "price": random.random(rows),
        }
    )


def _filtering(name: str, node: tp.DataNode, limit: float | None) -> Iterator[Figure]:
    def ours() -> pd.DataFrame:
        return node.filter(("day", 55, Operator.EQUAL))

    def masked() -> pd.DataFrame:
        frame = pd.read_parquet(node.path)
        return frame[frame["day"] == 55].reset_index(drop=True)

    def pushed_down() -> pd.DataFrame:
        return pd.read_parquet(node.path, filters=[("day", "==", 55)])

    pd.testing.assert_frame_equal(ours(), masked())
    pd.testing.assert_frame_equal(ours(), pushed_down())
    seconds = timed(ours, masked, pushed_down)
    yield Figure(name, seconds[0], "read and mask", seconds[1], limit)
    yield Figure(name, seconds[0], "read_parquet(filters=)", seconds[2])


def _synced_pickle(value: object) -> None:
    with open("plain.pickle", "wb") as file:
        pickle.dump(value, file)
        file.flush()
        os.fsync(file.fileno())


def measure(folder: Path) -> Iterator[Figure]:
    (folder / "dbnd-data").mkdir()
    with contextlib.chdir(folder):
        for rows, limit in ((1_000_000, None), (10_000_000, 0.1)):
            frame, scenario = _sales(rows), _scenario()
            scenario.sales.write(frame)
            yield from _filtering(f"filter 1% of {rows:,} rows, written by the node", scenario.sales, limit)
        frame.to_parquet("sales.parquet")
        started = _scenario(default_path="sales.parquet")
        yield from _filtering(f"filter 1% of {rows:,} rows, written by pandas", started.sales, 0.1)

        scenario.submit()
        assert scenario.total.read() == total(frame, 2)
        seconds = timed(scenario.submit, lambda: total(pd.read_parquet(scenario.sales.path), 2))
        yield Figure(f"submit again, {rows:,} rows unchanged", seconds[0], "read and compute", seconds[1])
        seconds = timed(lambda: scenario.f.write(3), lambda: _synced_pickle(3), repeat=50)
        yield Figure("write a small value", seconds[0], "pickle and fsync", seconds[1])
        for count in (30, 300):
            while len(tp.get_scenarios()) < count:
                _scenario()
            yield Figure(f"create a scenario beside {count} others", timed(_scenario)[0])

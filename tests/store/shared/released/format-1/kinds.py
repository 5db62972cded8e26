"""Results whose pickles name each of our own functions and classes that stored data may hold."""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from dbnd_like.connectors.rows import QueryResult

from dbnd_like import output, parameter, pipeline, task
from dbnd_like.connectors.connections import Connections, find_hook
from dbnd_like.fingerprint import snapshots
from dbnd_like.params.builder import MISSING
from targets import Target
from targets.sharded import Database, RecordRetriever
from targets.target_config import TargetConfig


@dataclass
class Total:
    units: int


def double(n):
    return 2 * n


def tables():
    database = Database("memory://released")
    database.write_table("shops", [{"shop": "north", "units": 3}], shard_key=["shop"])
    return database


@task(cache=True)
def data():
    return {
        "record": Total(11),
        "days": np.arange(1000).astype("datetime64[D]"),
        "texts": pd.Series(["a", None], dtype="string[pyarrow]"),
        "rows": QueryResult("meta", ["n"], [(1,), (2,)]),
        "odd rows": QueryResult(None, ["f"], [(sys.modules[__name__],)]),
        "snapshot": functools.partial(snapshots.restore, snapshots.take([1, 2]).pickled, []),
    }


@task(cache=True)
def places():
    return {
        "hook": Connections("connections.yml").hook("shop"),
        "finder": functools.partial(find_hook, "shop"),
        "target": Target(["orders.xyz"], TargetConfig(format="csv")),
        "database": tables(),
        "retriever": RecordRetriever(tables(), "shops"),
    }


@task(cache=True)
def definitions():
    return {
        "task": task(n=parameter.value(4)[int])(double),
        "pipeline": pipeline(double),
        "missing": MISSING,
    }


@task(page=output[Path])
def render(page: Path) -> None:
    page.write_text("11 units")


@pipeline
def everything():
    return data(), places(), definitions(), render(page="page.txt")

"""However a task gets a frame, it may change it in place. pandas 2 has no copy-on-write to see to that."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import pytest

import dbnd_like.scenarios as tp
from dbnd_like import pipeline, task
from targets import Chunks, tables, target
from targets.sharded import Database

pytestmark = pytest.mark.filterwarnings(r"error:\s*A value is trying to be set on a copy")


@dataclass
class Row:
    n: int
    x: float
    name: str


def rows(count=4):
    return pd.DataFrame({"n": np.arange(count), "x": np.arange(count) / 2, "name": ["a", "b"] * (count // 2)})


def spoil(frame):
    """Gives what the frame held."""
    held = int(frame["n"].sum()), float(frame["x"].sum()), str(frame["name"].iloc[0])
    frame.loc[:, "n"] = -1
    frame.iloc[0, frame.columns.get_loc("name")] = "b"
    frame.iloc[0, frame.columns.get_loc("x")] = -1.0
    frame["new"] = 1
    return held


@task
def plain(frame: pd.DataFrame, turn: int):
    return spoil(frame)


@task
def typed(frame: Annotated[pd.DataFrame, Row], turn: int):
    return spoil(frame)


@task
def chunked(chunks: Chunks[pd.DataFrame], turn: int):
    return spoil(next(iter(chunks)))


@task
def twice(first: pd.DataFrame, second: pd.DataFrame):
    return [spoil(first), spoil(second)]


@task
def made(count: int) -> pd.DataFrame:
    return rows(count)


@pipeline
def everyone(frame):
    return [[one(frame, turn) for one in (plain, typed, chunked) for turn in (1, 2)], twice(frame, frame)]


@pytest.mark.parametrize("source", ["code", "small result", "mapped result", "t.csv", "t.parquet", "t.feather"])
def test_a_change_reaches_no_other_task_and_not_the_caller(source):
    count = 200_000 if source == "mapped result" else 4
    frame, expected = rows(count), spoil(rows(count))
    if "." in source:
        target(source).dump(frame)

    @pipeline
    def flow():
        return everyone(frame if source == "code" else source if "." in source else made(count))

    assert [tuple(one) for group in flow.task().run().result for one in group] == [expected] * 8
    pd.testing.assert_frame_equal(frame, rows(count))


@pytest.mark.parametrize("hint", [pd.DataFrame, Annotated[pd.DataFrame, Row]])
@pytest.mark.parametrize("selection", [{}, {"columns": ["x", "name", "n"]}, {"filters": [("n", "<", 3)]}])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.feather", "t.xlsx", "t.json", "t.pickle"])
def test_what_is_loaded_is_the_callers_own(name, hint, selection):
    target(name).dump(rows().set_axis(pd.Index([5, 6, 7, 8], name="id")))
    assert spoil(target(name).load(hint, **selection)) == spoil(target(name).load(hint, **selection))
    options = {"csv": {"chunksize": 2}}
    chunks = target(name, load_options=options).load(Chunks[hint], **selection)
    assert sum(spoil(chunk)[0] for chunk in chunks) == (3 if "filters" in selection else 6)


@pytest.mark.parametrize("selection", [{}, {"columns": ["x", "name", "n"]}, {"filters": [("n", "<", 3)]}])
def test_a_converted_frame_shares_nothing_with_its_original(selection):
    frame = rows().set_axis([5, 6, 7, 9])
    for hint in [Annotated[pd.DataFrame, Row], *([pd.DataFrame] if selection else [])]:
        spoil(tables.convert(frame, hint, **selection))
    pd.testing.assert_frame_equal(frame, rows().set_axis([5, 6, 7, 9]))


def test_keyed_tables_data_nodes_and_results_give_copies():
    database = Database("tables")
    database.write_table("t", rows(), "n")
    scenario = tp.create_scenario(everyone, frame=rows())
    run = made.task(4).run()
    for read in (lambda: database.read_table("t"), scenario.frame.read, lambda: run.task.result.load(pd.DataFrame)):
        assert spoil(read()) == spoil(read()) == spoil(rows())

"""Parquet and Feather, as pandas and polars write them."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from targets import Chunks, target


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
def test_an_index_that_pandas_stores_as_a_range(name):
    frame = pd.DataFrame({"a": [1, 2, 3]}, index=pd.RangeIndex(10, 16, 2, name="id"))
    frame.to_parquet(name, row_group_size=1) if "parquet" in name else frame.to_feather(name, chunksize=1)
    assert_frame_equal(target(name).load(), frame)
    assert_frame_equal(target(name).load(filters=[("a", ">", 1)]), frame[1:])
    assert_frame_equal(target(name).load(columns=["a"], filters=[("id", "==", 12)]), frame[1:2])
    assert_frame_equal(target([name, name]).load(), pd.concat([frame, frame]))
    assert_frame_equal(pd.concat(target(name).load(Chunks[pd.DataFrame])), frame)
    assert target(name).load(pa.Table)["id"].to_pylist() == [10, 12, 14]


def test_a_range_that_no_longer_fits_the_rows_is_no_index():
    pq.write_table(pa.table(pd.DataFrame({"a": [1, 2]}, index=pd.RangeIndex(5, 7, name="id"))).slice(1), "t.parquet")
    assert target("t.parquet").load(pa.Table).to_pydict() == {"a": [2]}


def test_feather_as_polars_writes_it():
    columns = {"a": ["x", None], "kind": ["p", "q"], "list": [["a"], []], "record": [{"k": b"1"}, None]}
    pl.DataFrame(columns, schema_overrides={"kind": pl.Categorical}).write_ipc("t.feather")
    assert target("t.feather").load(pa.Table).to_pydict() == columns
    assert target("t.feather").load(filters=[("a", "==", "x"), ("kind", "==", "p")])["list"][0] == ["a"]
    assert sum(map(len, target("t.feather").load(Chunks[pd.DataFrame]))) == 2

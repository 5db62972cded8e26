"""Cases in which pandas, Arrow, numpy or a spreadsheet library would change a value without a word."""

from datetime import UTC, date, datetime, time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from targets import TargetError, tables, target
from targets.sharded import Database

LONG = 2**53 + 1
NOON = datetime(2026, 1, 2, 12)


@pytest.mark.parametrize(
    "values",
    [
        [date(2026, 1, 1), NOON],
        [NOON, NOON.replace(tzinfo=UTC)],
        [NOON, 5],
        [1.5, True],
        ["a", b"b"],
        [time(1, tzinfo=UTC)],
        [pd.Timestamp(1)],
        [pd.Timedelta(1)],
    ],
)
def test_objects_are_kept_or_refused(values):
    assert tables.convert([{"a": value} for value in values], pd.DataFrame)["a"].tolist() == values
    with pytest.raises(TargetError, match="column 'a' has no single type"):
        target("t.parquet").dump(pd.DataFrame({"a": pd.Series(values, dtype=object)}))


@pytest.mark.parametrize("values", [[[LONG, None]], [{"k": LONG}, None], [{"k": [LONG]}, {"k": [None]}]])
def test_long_integers_inside_cells(values):
    table = pa.table({"a": values})
    target("t.parquet").dump(table)
    Database("db").write_table("t", table)
    assert target("t.parquet").load()["a"].tolist() == Database("db").read_table("t")["a"].tolist() == values


def test_long_integers_in_an_index_with_gaps():
    frame = pd.DataFrame({"a": [1, 2]}, index=pd.Index([LONG, None], dtype="Int64", name="id"))
    target("t.parquet").dump(frame)
    assert_frame_equal(target("t.parquet").load(), frame, check_exact=True)


def test_arrays_keep_their_values(load):
    assert load('[1, "a"]', np.ndarray, "a.json").tolist() == [1, "a"]
    with pytest.raises(TargetError, match="Object arrays"):
        target("a.npy").dump([LONG, 0.5])
    target("a.json").dump({"at": np.array(["2026-01-01"], "M8[ns]")})
    assert target("a.json").load() == {"at": ["2026-01-01T00:00:00.000000000"]}
    target("a.csv").dump(pd.DataFrame({"a": [np.arange(2000)], "b": pd.arrays.SparseArray([1])}))
    assert target("a.csv").load(list) == [{"a": str(list(range(2000))), "b": 1}]

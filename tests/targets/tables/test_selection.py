"""Columns and filters, which mean the same in every format."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, tables, target

LONG = 2**53 + 1


@pytest.mark.parametrize(
    ("column", "op", "value", "rows"),
    [
        (pa.array([LONG - 1, LONG]), "in", [LONG, 1.5, 2**63], [1]),
        (pa.array([LONG - 1, LONG, None]), "not in", [LONG, 1.5], [0, 2]),
        (pa.array([LONG - 1, LONG]), "<=", float(LONG - 1), [0]),
        (pa.array([0.1, 0.2], pa.float32()), "in", [0.1], [0]),
        (pa.array([0.1, np.nan, None]), "==", None, [1, 2]),
        (pa.array([timedelta(seconds=5)]), "<", np.timedelta64(6, "s"), [0]),
    ],
)
@pytest.mark.parametrize("hint", [pd.DataFrame, pa.Table])
def test_filters_compare_exactly(column, op, value, rows, hint):
    target("t.parquet").dump(pa.table({"a": column, "row": range(len(column))}))
    assert list(np.asarray(target("t.parquet").load(hint, filters=[("a", op, value)])["row"])) == rows


ROWS = pd.DataFrame(
    {
        "id": [0, 1, 2, 3, 4, 4],
        "x": [1.5, None, 3.0, 1.5, 9.0, 9.0],
        "s": ["a", "b", None, "a", "c", "c"],
        "day": pd.to_datetime(["2026-01-01", "2026-01-02", None, "2026-02-01", "2026-03-01", "2026-03-01"]),
    }
)


@pytest.mark.parametrize("ending", ["csv", "parquet", "feather", "jsonl", "pkl"])
@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ([("x", "!=", 1.5)], [1, 2, 4, 4]),
        ([("x", "<", 3), ("id", ">", 0)], [3]),
        ([[("s", "==", "c")], [("x", "==", None)]], [1, 4, 4]),
        ([("s", "not in", ["a", "c"])], [1, 2]),
        ([("s", "in", ["b", None])], [1, 2]),
        ([("day", ">=", date(2026, 2, 1))], [3, 4, 4]),
        ([("day", "<=", "2026-01-03")], [0, 1]),
        ([("id", "in", [])], []),
    ],
)
def test_filters_find_the_same_rows_in_every_format(cells, ending, filters, ids):
    file = target(f"t.{ending}", save_options={"parquet": {"row_group_size": 2}})
    file.dump(ROWS)
    assert cells(file.load(pd.DataFrame, columns=["id"], filters=filters)) == {"id": ids}
    chunks = file.load(Chunks[pa.Table], columns=["id"], filters=filters)
    assert pa.concat_tables(chunks).to_pydict() == {"id": ids}
    assert cells(tables.convert(ROWS, pd.DataFrame, columns=["id"], filters=filters)) == {"id": ids}


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_chosen_columns_keep_a_named_index(ending):
    target(f"t.{ending}").dump(frame := ROWS.set_index("id"))
    assert_frame_equal(target(f"t.{ending}").load(columns=["x"], filters=[("id", ">", 2)]), frame.iloc[3:, :1])


def test_what_filters_rule_out_is_not_read(project, cells):
    project.write("d/year=2025/p.parquet", "not parquet")
    (project / "d/year=2026").mkdir()
    path = project / "d/year=2026/p.parquet"
    pq.write_table(pa.table({"a": [1, 2], "b": [3, 4]}), path, row_group_size=1)
    metadata, content = pq.read_metadata(path), bytearray(path.read_bytes())
    for group, column in [(0, 0), (0, 1), (1, 1)]:
        start = metadata.row_group(group).column(column).data_page_offset
        content[start : start + 10] = b"\xff" * 10
    path.write_bytes(content)
    found = target("d").load(pd.DataFrame, columns=["year", "a"], filters=[("year", "==", 2026), ("a", ">", 1)])
    assert cells(found) == {"year": [2026], "a": [2]}


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"columns": ["dya"]}, "no column 'dya'. Did you mean 'day'"),
        ({"filters": [("s", ">", 1)]}, "cannot be compared with 1"),
        ({"filters": [("s", "like", "a")]}, "not a filter operator"),
        ({"filters": [("s", "in", "a")]}, "Give it a list"),
    ],
)
def test_bad_selections(selection, message):
    target("t.parquet").dump(ROWS)
    with pytest.raises(TargetError, match=message):
        target("t.parquet").load(pd.DataFrame, **selection)


@pytest.mark.parametrize(
    "filters",
    [
        [("id", ">=", 70_000), ("id", "<", 70_005)],
        [[("id", "==", 3)], [("x", "in", [59_999.5, 60_000.5])]],
        [("day", "==", date(2026, 2, 1)), ("s", "!=", "7")],
        [("x", "!=", 0.5), ("id", "<", 9)],
        [("x", "==", 10.25)],
    ],
)
def test_large_row_groups_give_the_same_rows(filters):
    ids = pd.Series(range(120_000))
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(ids // 1_000, "D")
    frame = pd.DataFrame({"id": ids, "x": (ids + 0.5).mask(ids == 5), "s": (ids % 10).astype(str), "day": days})
    target("t.parquet", save_options={"parquet": {"row_group_size": 60_000}}).dump(frame)
    expected = tables.convert(frame, pd.DataFrame, filters=filters)
    pd.testing.assert_frame_equal(target("t.parquet").load(filters=filters), expected)

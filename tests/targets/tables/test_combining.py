"""Several tables as one."""

from datetime import UTC, date, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, tables, target

LONG = 2**53 + 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([Decimal("1.000000000000000001")], [0.5], ["1.000000000000000001", "0.5"]),
        ([Decimal("1.250000000000000000")], [0.5], [1.25, 0.5]),
        ([Decimal("1.5")], [LONG], [Decimal("1.5"), LONG]),
        (*(pa.array([0], pa.timestamp("ms", zone)) for zone in ("UTC", "Asia/Tokyo")), [pd.Timestamp(0, tz=UTC)] * 2),
    ],
)
def test_parts_of_different_types(first, second, expected):
    target("d/1.parquet").dump(pa.table({"a": first}))
    target("d/2.parquet").dump(pa.table({"a": second}))
    assert target("d").load()["a"].tolist() == expected


@pytest.mark.parametrize("hint", [pd.DataFrame, pa.Table, Chunks[pd.DataFrame]])
@pytest.mark.parametrize(
    ("first", "second"),
    [([7], [date(2026, 1, 1)]), ([7], [[7]]), (["x"], [{"b": 1}]), ([[1]], [["x"]]), ([1.5], [timedelta(1)])],
)
def test_parts_that_clash_are_named(first, second, hint):
    for number, values in enumerate([first, [None], second]):
        target(f"d/{number}.parquet").dump(pa.table({"a": values, "n": [number]}))
    with pytest.raises(TargetError, match=r"column 'a' holds .* in d.0.parquet, and .* in d.2.parquet.*columns="):
        list(target("d").load(hint))
    assert target("d").load(columns=["n"])["n"].tolist() == [0, 1, 2]


def test_integers_that_no_one_type_holds():
    parts = [pd.DataFrame({"a": [value]}) for value in (-LONG, 2**63)]
    assert tables.concatenate(parts)["a"].tolist() == [str(-LONG), str(2**63)]


@pytest.mark.parametrize("first", ["csv", "tsv", "parquet", "json", "pkl"])
def test_union_and_text_in_all(project, cells, first):
    target(f"d/1.{first}").dump(pd.DataFrame({"code": ["x"], "id": [2**53 + 1], "n": [1]}))
    project.write("d/2.csv", "code;n;more\n1,50;2,5;x\nNA;3;\n")
    target("d/3.parquet").dump(pd.DataFrame({"code": [12]}))
    frame = target("d").load(pd.DataFrame)
    assert cells(frame) == {
        "code": ["x", "1,50", "NA", "12"],
        "id": [2**53 + 1, None, None, None],
        "n": [1, 2.5, 3, None],
        "more": [None, "x", None, None],
    }
    chunks = list(target("d").load(Chunks[pd.DataFrame]))
    assert all(chunk.dtypes.equals(frame.dtypes) for chunk in chunks)
    assert_frame_equal(pd.concat(chunks), frame)


def test_frames_in_memory_combine_by_the_same_rules(cells):
    pieces = [pd.DataFrame({"a": [1], "id": [2**53 + 1]}), pd.DataFrame({"a": ["x"]})]
    assert cells(tables.concatenate(pieces)) == {"a": ["1", "x"], "id": [2**53 + 1, None]}
    assert tables.concatenate([pd.DataFrame({"a": [1]}, [5])] * 2).index.tolist() == [0, 1]

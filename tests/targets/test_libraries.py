"""Cases in which pandas, Arrow, numpy or a spreadsheet library would change a value without a word."""

import os
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, tables, target
from targets.errors import UnknownFormatError
from targets.sharded import Database, RecordRetriever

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


def test_integers_that_no_one_type_holds():
    parts = [pd.DataFrame({"a": [value]}) for value in (-LONG, 2**63)]
    assert tables.concatenate(parts)["a"].tolist() == [str(-LONG), str(2**63)]


def test_arrays_keep_their_values(load):
    assert load('[1, "a"]', np.ndarray, "a.json").tolist() == [1, "a"]
    with pytest.raises(TargetError, match="Object arrays"):
        target("a.npy").dump([LONG, 0.5])
    target("a.json").dump({"at": np.array(["2026-01-01"], "M8[ns]")})
    assert target("a.json").load() == {"at": ["2026-01-01T00:00:00.000000000"]}
    target("a.csv").dump(pd.DataFrame({"a": [np.arange(2000)], "b": pd.arrays.SparseArray([1])}))
    assert target("a.csv").load(list) == [{"a": str(list(range(2000))), "b": 1}]


def test_a_number_among_na_values_matches_by_value(load, cells):
    assert cells(load("a,b\n-999,-999.00\n2,2.5\n", na_values=[-999.0])) == {"a": [None, 2], "b": [None, 2.5]}


def test_a_byte_order_mark_inside_is_kept_wherever_a_block_starts(load, tiny_blocks):
    assert set(load("a,b\n" + "\ufeffx,1\n" * 100)["a"]) == {"\ufeffx"}


def test_a_pattern_does_not_pass_over_a_folder_that_cannot_be_listed(project, monkeypatch):
    for name in ("open", "shut"):
        project.write(f"d/{name}/t.csv", "a\n1\n")

    def scandir(path, listed=os.scandir):
        if "shut" in str(path):
            raise PermissionError(13, "Permission denied", path)
        return listed(path)

    with monkeypatch.context() as patch, pytest.raises(TargetError, match="Permission denied"):
        patch.setattr(os, "scandir", scandir)
        target("d/*/t*.csv").load()


def test_a_member_of_a_chained_url():
    target("t.csv.zip").write("a\n1\n")
    assert target("zip://t.csv::t.csv.zip").load(list) == [{"a": 1}]


def test_an_unknown_format_has_its_own_error(project):
    project.write("t.xyz", "")
    with pytest.raises(UnknownFormatError):
        target("t.xyz").load()


@pytest.mark.parametrize("zone", ["UTC", "-03:30", "Europe/Oslo"])
def test_zones_in_lookups(zone):
    Database("db").write_table("t", pa.table({"k": [1], "at": pa.array([0], pa.timestamp("s", zone))}), "k")
    [record] = RecordRetriever("db", "t").get_records_by_key([1])
    assert record["at"].isoformat() == pd.Timestamp(0, tz=zone).isoformat()


def sheet(rows, **options):
    """A workbook as Excel saves it, where text that starts with # is an error."""
    with xlsxwriter.Workbook("t.xlsx") as book:
        cells = book.add_worksheet()
        for number, row in enumerate(rows):
            for index, cell in enumerate(row):
                is_error = str(cell).startswith("#")
                cells.write(number, index, *(("=1/0", None, cell) if is_error else (cell,)))
    return target("t.xlsx", load_options={"excel": options})


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#REF!"])
def test_excel_errors(cells, error):
    rows = [["Sales by shop"], [], ["shop", "share"], ["a", 0.5], ["b", error]]
    for options in ({}, {"header": 2}, {"dtype": {"shop": str}}, {"index_col": 1}):
        with pytest.raises(TargetError, match=f"cell B5 holds the error {error}.*na_values="):
            sheet(rows, **options).load()
    for options in ({}, {"dtype": {"shop": str}}):
        assert cells(sheet(rows, na_values=[error], **options).load()) == {"shop": ["a", "b"], "share": [0.5, None]}
    assert cells(sheet(rows).load(columns=["shop"])) == cells(sheet(rows, usecols="A").load()) == {"shop": ["a", "b"]}
    assert len(sheet(rows, nrows=1).load()) == len(sheet(rows, skipfooter=1).load()) == 1


def test_excel_units_and_totals(cells):
    rows = [[], ["", "shop", "weight"], ["", "", "kg"], ["", "a", 1], ["", "b", 2], ["", "Total", 3]]
    with pytest.raises(TargetError, match="skipfooter=1 "):
        sheet(rows).load()
    assert cells(sheet(rows, skipfooter=1).load()) == {"shop": ["a", "b"], "weight": [1, 2]}
    kept = sheet(rows, skipfooter=0).load()
    target("out.xlsx").dump(kept)
    assert target("out.xlsx").load()["weight"].tolist() == [1, 2, 3]


def test_excel_reads_the_first_sheet_that_shows_cells():
    with xlsxwriter.Workbook("t.xlsx") as book:
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=shown!$A$2:$A$2"})
        book.add_chartsheet().set_chart(chart)
        hidden, shown = book.add_worksheet("hidden"), book.add_worksheet("shown")
        hidden.write_column(0, 0, ["a", 1])
        shown.write_column(0, 0, ["a", 2])
        shown.activate()
        hidden.hide()
    assert target("t.xlsx").load(list) == [{"a": 2}]


def test_excel_keeps_every_digit_of_a_float():
    target("t.xlsx").dump(pd.DataFrame({"a": [0.1 + 0.2, 1e-300, 1e22]}))
    assert target("t.xlsx").load()["a"].tolist() == [0.1 + 0.2, 1e-300, 1e22]


def test_a_sheet_of_notes_before_the_table_is_asked_about():
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["Sales", "See the next sheet"])
        book.add_worksheet("Data").write_row(0, 0, ["a", "b"])
    with pytest.raises(TargetError, match="sheet_name='Data'"):
        target("t.xlsx").load()
    assert target("t.xlsx", load_options={"excel": {"sheet_name": 0}}).load().shape == (1, 1)


def typed(kind, values):
    target("t.parquet").dump(pa.table({"a": values}))
    return [row.a for row in target("t.parquet").load(list[make_dataclass("Row", [("a", kind)])])]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        (datetime, ["2 Jan 2026 14:00 GMT+2", "Fri Jan 02 2026 07:00:00 GMT-0500"], [NOON.replace(tzinfo=UTC)] * 2),
        (datetime, ["2026-01-02 14:00 UTC+02:00", "2026-01-02 12:00:00 UTC"], [NOON.replace(tzinfo=UTC)] * 2),
        (date, ["Fri 03/04/2026", "Monday, 13/04/2026"], [date(2026, 4, 3), date(2026, 4, 13)]),
        (date, ["05-Jan-70", "05-Jan-68"], [date(1970, 1, 5), date(2068, 1, 5)]),
        (timedelta, ["PT1.5H", "P0DT1H30M0S", "90 min", "01:30:00"], [timedelta(minutes=90)] * 4),
        (timedelta, ["-P1W", "-1 day, 23:00:00"], [timedelta(days=-7), timedelta(hours=-1)]),
        (str | None, [np.nan, 1.5], [None, "1.5"]),
        (str, ["é".encode()], ["é"]),
    ],
)
def test_typed_values_as_people_mean_them(kind, values, expected):
    assert typed(kind, values) == expected


@pytest.mark.parametrize(("kind", "value"), [(timedelta, "P1M"), (timedelta, "1,5 h"), (date, "Fri 03/04/2026")])
def test_typed_values_are_not_guessed(kind, value):
    with pytest.raises(TargetError, match="row 1, column 'a'"):
        typed(kind, [value])


def test_two_dots_after_a_link_lead_where_open_would(project, tiny_blocks):
    project.write("t.csv", "a,b\n" + "1,1\n" * 200)
    project.write("real/t.csv", "a,b\n" + "2,2\n" * 200)
    (project / "real/inner").mkdir()
    os.symlink("real/inner", "link")
    assert set(target("link/../t.csv").load()["a"]) == set(target("link/../*.csv").load()["a"]) == {2}
    target("link/../k.sharded").dump(pd.DataFrame({"a": [1]}))
    assert os.path.isdir("real/k.sharded")


def test_our_sheet_keeps_a_row_of_missing_values():
    frame = pd.DataFrame({"a": [1.5, None, 2.5]})
    target("gap.xlsx").dump(frame)
    pd.testing.assert_frame_equal(target("gap.xlsx").load(), frame)

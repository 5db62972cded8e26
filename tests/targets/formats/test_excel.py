"""Spreadsheets, as people lay them out and as libraries write them."""

import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

from targets import TargetError, target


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
    with pytest.raises(TargetError, match="count twice"):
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


def test_our_sheet_keeps_a_row_of_missing_values():
    frame = pd.DataFrame({"a": [1.5, None, 2.5]})
    target("gap.xlsx").dump(frame)
    pd.testing.assert_frame_equal(target("gap.xlsx").load(), frame)


def test_excel_text_stays_text(cells):
    values = ["=1+1", "{=A1}", "http://example.com", "007", "12", "<r>x</r>"]
    target("t.xlsx").dump(pd.DataFrame({"=head": values, "id": 2**60 + 1}))
    assert cells(target("t.xlsx").load()) == {"=head": values, "id": [str(2**60 + 1)] * 6}
    assert b"<f" not in zipfile.ZipFile("t.xlsx").read("xl/worksheets/sheet1.xml")


def test_excel_as_people_lay_it_out(cells):
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        rows = [["Sales by shop"], [], ["shop ", "units", "day"], ["US", 3, date(2026, 1, 31)], [], [7, "n/a"]]
        sheet = book.add_worksheet("Sales")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    expected = {"shop": ["US", "7"], "units": [3, None], "day": [datetime(2026, 1, 31), None]}
    assert cells(target("t.xlsx").load()) == expected
    assert cells(target("t.xlsx", load_options={"excel": {"header": 2, "nrows": 1}}).load())["shop "] == ["US"]
    with pytest.raises(TargetError, match="Did you mean 'Sales'"):
        target("t.xlsx", load_options={"excel": {"sheet_name": "sales"}}).load()


def test_infinity_comes_back_from_excel():
    frame = pd.DataFrame({"x": [np.inf, 1.5, -np.inf]})
    target("a.xlsx").dump(frame)
    assert_frame_equal(target("a.xlsx").load(), frame)


def test_an_empty_first_sheet_points_to_the_next():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet("Cover")
        book.add_worksheet("Data").write_column(0, 0, ["a", 1])
    with pytest.raises(TargetError, match=r"'Cover' is empty.*sheet_name=.*'Data'"):
        target("a.xlsx").load(pd.DataFrame)


def rewrite_sheet(old, new):
    with zipfile.ZipFile("t.xlsx") as book:
        members = {name: book.read(name) for name in book.namelist()}
    assert old in members["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile("t.xlsx", "w") as book:
        for name, content in members.items():
            book.writestr(name, content.replace(old, new))


@pytest.mark.parametrize("saved", [b"<v>0</v>", b"<v></v>", b"<v/>", b""])
def test_a_formula_that_was_never_computed_is_an_error(cells, saved):
    for options in {}, {"dtype": {"n": int}}:
        file = sheet([["n", "twice"], [1, "=A2*2"], [2, "=A3*2"]], **options)
        rewrite_sheet(b"</f><v>0</v>", b"</f>" + saved)
        with pytest.raises(TargetError, match="cell B2 holds a formula whose result was never computed"):
            file.load()
    assert cells(target("t.xlsx").load(columns=["n"])) == {"n": [1, 2]}


def test_a_formula_gives_its_saved_result(cells):
    with xlsxwriter.Workbook("t.xlsx") as book:
        first = book.add_worksheet()
        first.write_column(0, 0, ["n", 1, 2, 3])
        first.write("B1", "less")
        for row, result in enumerate([0, 1, "nothing"], 1):
            first.write_formula(row, 1, f"=A{row + 1}-1", None, result)
        book.add_worksheet().write("A1", "=1+1")
    rewrite_sheet(b"<v>nothing</v>", b"<v></v>")
    assert cells(target("t.xlsx").load()) == {"n": [1, 2, 3], "less": [0, 1, None]}


@pytest.mark.parametrize("options", [{}, {"header": 0}])
def test_zeros_that_a_format_shows_are_kept(cells, options):
    columns = {"00000": [501, 10001], "00000\\-0000": [5010001, None], "000": [100, 200], "0.00": [1, 2.5]}
    with xlsxwriter.Workbook("t.xlsx") as book:
        first = book.add_worksheet()
        first.write_row(0, 0, [*"abcd", "day"])
        for index, (code, values) in enumerate(columns.items()):
            first.write_column(1, index, values, book.add_format({"num_format": code}))
        first.write_column(1, 4, [datetime(2026, 1, 2)] * 2, book.add_format({"num_format": "yyyy-mm-dd"}))
    assert cells(target("t.xlsx", load_options={"excel": options}).load()) == {
        "a": ["00501", "10001"],
        "b": ["00501-0001", None],
        "c": [100, 200],
        "d": [1, 2.5],
        "day": [datetime(2026, 1, 2)] * 2,
    }


def test_our_sheet_keeps_last_rows_of_missing_values():
    frame = pd.DataFrame({"a": [1.5, None, None], "b": [2.5, None, None]})
    target("t.xlsx").dump(frame)
    pd.testing.assert_frame_equal(target("t.xlsx").load(), frame)


def test_what_a_sheet_cannot_hold_is_refused():
    with pytest.raises(TargetError, match="row 2, column 'a' has more than the 32,767 characters"):
        target("t.xlsx").dump(pd.DataFrame({"a": ["x", "x" * 40_000]}))
    with pytest.raises(TargetError, match="written only as xlsx"):
        target("t.ods").dump(pd.DataFrame({"a": [1]}))

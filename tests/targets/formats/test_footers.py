"""Rows of totals, and `skipfooter`."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from targets import Chunks, TargetError, target


@pytest.mark.parametrize(
    ("rows", "footer"),
    [
        ("a,3,1.5\nb,4,2.5\nc,5,2\nTotal,12,2\n", 1),
        ("a,3,1\nb,4,1\nTotal,7,2\n,,\nSource: ERP,,\n", 3),
        ("a,3,\nb,4,\nSubtotal,7,\nc,1,\nd,2,\nSubtotal,3,\nGrand Total,10,\n", 1),
        ("a,$3.00,\nb,$4.00,\nTotal,$7.00,\n", 1),
    ],
)
def test_totals_beside_averages_notes_subtotals_and_currency(load, rows, footer):
    with pytest.raises(TargetError, match='skipfooter="totals"'):
        load(f"shop,x,y\n{rows}")
    assert len(load(f"shop,x,y\n{rows}", skipfooter="totals")) == rows.count("\n") - footer


@pytest.mark.parametrize("rows", ["", "a,\nb,\n"])
def test_a_column_called_total_is_no_row_of_totals(load, rows):
    assert load(f"name,total\n{rows}").shape == (rows.count("\n"), 2)


def test_ids_that_add_up_make_no_total(load):
    assert len(load("id,company,revenue\n1,Shell,380\n2,BP,210\n3,Total,200\n")) == 3


@pytest.mark.parametrize("label", ["Total", " Grand total:", "SUM"])
@pytest.mark.parametrize("count", [2, 200])
def test_a_row_of_totals_is_asked_about(load, tiny_blocks, label, count):
    text = "shop,n,price\n" + "a,1,2.5\n" * count + f"{label},{count},{2.5 * count}\n"
    with pytest.raises(TargetError, match="count twice"):
        load(text)
    with pytest.raises(TargetError, match="count twice"):
        list(load(text + "\n,,\n", Chunks[pd.DataFrame]))
    assert (len(load(text + "\n,,\n", skipfooter=3)), len(load(text, skipfooter=0))) == (count, count + 1)
    assert len(load(text.replace("a,1,2.5", "a,9,9", 1))) == count + 1  # a firm of that name


ENDINGS = {
    "1": [["a", 1], ["b", 2], ["Total", 3]],
    "2": [["c", 4], ["d", 5]],
    "3": [["e", 6], ["Total", 6], [], ["Source: ERP"]],
    "4": [["Total", 0]],
    "5": [],
}


def write_parts(format, parts):
    for name, rows in parts.items():
        (path := Path(f"d/k={name}/part.{format}")).parent.mkdir(parents=True)
        if format == "csv":
            path.write_text("".join(",".join(map(str, row)) + "\n" for row in [["shop", "total"], *rows]))
            continue
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([["shop", "total"], *rows]):
                sheet.write_row(number, 0, row)
    return lambda skipfooter: target("d", load_options={format: {"skipfooter": skipfooter}})


@dataclass
class Sale:
    total: int


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_each_part_loses_just_its_own_totals(format):
    folder = write_parts(format, ENDINGS)("totals")
    assert folder.load()["total"].tolist() == [1, 2, 4, 5, 6]
    assert pd.concat(folder.load(Chunks[pd.DataFrame]))["total"].tolist() == [1, 2, 4, 5, 6]
    assert [sale.total for sale in folder.load(list[Sale])] == [1, 2, 4, 5, 6]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
@pytest.mark.parametrize("other", ["2", "3"])
@pytest.mark.parametrize("count", [1, 3])
def test_one_count_is_refused_for_parts_that_end_differently(format, other, count):
    folder = write_parts(format, {name: ENDINGS[name] for name in ("1", other)})(count)
    for filters in None, [("k", "==", int(other))]:
        with pytest.raises(TargetError, match=f'k={other}/part.*does not end in totals as d/k=1/.*skipfooter="totals"'):
            folder.load(filters=filters)


@pytest.mark.parametrize("format", ["csv", "xlsx"])
@pytest.mark.parametrize("lasts", [(["Total", 3], ["Total", 3]), (["Total", 3], ["none"]), (["Mean", 2], ["Mean", 2])])
def test_one_count_suits_parts_that_end_alike(format, lasts):
    folder = write_parts(format, {number: [["a", 1], ["b", 2], last] for number, last in enumerate(lasts)})
    assert folder(1).load()["total"].tolist() == [1, 2, 1, 2]


def test_a_total_that_does_not_add_up_is_neither_dropped_nor_kept(load):
    with pytest.raises(TargetError, match="is not the sum of the others.*skipfooter=1 "):
        load("shop,n\na,1\nb,2\nTotal,9\n", skipfooter="totals")
    with pytest.raises(TargetError, match='Give a number of rows, or "totals"'):
        load("shop,n\na,1\n", skipfooter="total")


def test_the_total_of_one_row_is_a_total(load):
    with pytest.raises(TargetError, match="count twice"):
        load("shop,n\na,5\nTotal,5\n")

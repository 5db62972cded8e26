from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from targets import Chunks, TargetError, tables, target
from targets.tables.compat import text_dtype


class Size(Enum):
    small = "S"
    large = "L"


@attrs.define
class Order:
    order_id: str
    units: int = attrs.field(validator=attrs.validators.ge(0))
    day: date
    price: Decimal | None
    size: Size = Size.small


@dataclass
class Units:
    units: int


Orders = Annotated[pd.DataFrame, Order]
TEXT = "Order ID;UNITS;extra;Day;Price\n007;1.200;x;31/01/2026;1,50\n12;3;y;03/04/2026;\n"
ORDERS = [Order("007", 1200, date(2026, 1, 31), Decimal("1.50")), Order("12", 3, date(2026, 4, 3), None)]


def column(load, kind, *values, **options):
    record = make_dataclass("Row", [("x", kind)])
    text = "n\tx\n" + "".join(f"0\t{value}\n" for value in values)
    return [row.x for row in load(text, list[record], **options)]


def test_frames_objects_and_arrow(load):
    assert load(TEXT, list[Order]) == ORDERS
    frame = load(TEXT, Orders)
    assert frame.dtypes.astype(str).to_dict() == {
        "order_id": str(text_dtype()), "units": "int64", "day": "datetime64[us]", "price": "object", "size": str(text_dtype()),
    }  # fmt: skip
    assert load(TEXT, Annotated[pa.Table, Order]).schema.field("day").type == pa.date32()
    assert tables.convert(frame, list[Order]) == ORDERS
    assert_frame_equal(tables.convert(ORDERS, Orders), frame)
    assert load("order_id,units,day,price\n", list[Order]) == tables.convert([], list[Order]) == []


@pytest.mark.parametrize("ending", ["csv", "parquet", "feather", "json", "jsonl", "yaml", "xlsx", "pkl"])
def test_records_round_trip(ending):
    target(f"t.{ending}").dump(ORDERS)
    assert target(f"t.{ending}").load(list[Order]) == ORDERS


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        (int, ["007", "+5", "3.0", "1e3", " 4 "], [7, 5, 3, 1000, 4]),
        (int, ["1,234", "5"], [1234, 5]),
        (int | None, ["9007199254740993", "NA", ""], [2**53 + 1, None, None]),
        (float, ["$1,234.50", "($2.00)", "3-"], [1234.5, -2, -3]),
        (float, ["1.234,5 €", "2"], [1234.5, 2]),
        (str, ["NA", "1.50"], ["NA", "1.50"]),
        (bool, ["yes", "N", "TRUE", "0"], [True, False, True, False]),
        (
            date,
            ["2026-03-04", "2026/3/4", "4 March 2026", "Mar 4, 2026", "20260304", "04.03.2026"],
            [date(2026, 3, 4)] * 6,
        ),
        (date, ["03/04/2026", "03/14/26"], [date(2026, 3, 4), date(2026, 3, 14)]),
        (datetime, ["2026-03-04T15:30:00", "3/14/2026 3:30 PM"], [datetime(2026, 3, n, 15, 30) for n in (4, 14)]),
        (datetime, ["2026-03-04T10:00Z", "2026-03-04 11:00+01:00"], [datetime(2026, 3, 4, 10, tzinfo=UTC)] * 2),
        (time, ["09:30", "3:30 pm"], [time(9, 30), time(15, 30)]),
        (timedelta, ["01:30:00", "2 days"], [timedelta(minutes=90), timedelta(2)]),
        (Size, ["S", "large"], [Size.small, Size.large]),
        (Literal["NA", "US"], ["NA", "us"], ["NA", "US"]),
    ],
)
def test_usual_spellings(load, kind, values, expected):
    assert column(load, kind, *values) == expected


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (int, ["1", "x"], "row 2, column 'x': 'x' is not a whole number"),
        (int, ["1", "1.5"], "row 2, column 'x': '1.5' is not a whole number"),
        (int, ["1", ""], "row 2, column 'x': the value is missing"),
        (float, ["1,234"], "'1,234'.*decimal="),
        (float, ["$1", "€1"], "row 2.*'€1'"),
        (date, ["01/01/2026", "03/04/2026"], "row 2, column 'x'.*'03/04/2026'.*date_format="),
        (date, ["13/04/2026", "04/13/2026"], "row 2.*'04/13/2026'.*other order"),
        (date, ["2026-02-30"], "'2026-02-30' is not a date"),
        (date, ["March 2026"], "is not a date"),
        (date, ["2026-03-04 10:30"], "is not a date"),
        (datetime, ["2026-03-04T10:00Z", "2026-03-04T10:00"], "row 2.*time zone"),
        (Size, ["M"], "'M' is not one of S, L"),
    ],
)
def test_errors_name_file_row_column_and_value(load, kind, values, message):
    with pytest.raises(TargetError, match=f"data.csv: .*{message}"):
        column(load, kind, *values)


def test_the_format_can_be_given(load):
    @dataclass
    class Row:
        day: date = field(metadata={"format": "%m/%d/%Y", "column": "When (US)"})

    assert load("When (US)\n03/04/2026\n", list[Row]) == [Row(date(2026, 3, 4))]
    assert column(load, date, "03/04/2026", date_format="%d/%m/%Y") == [date(2026, 4, 3)]
    assert column(load, date, "03/04/2026", dayfirst=False) == [date(2026, 3, 4)]


def test_missing_columns_and_validators(load):
    with pytest.raises(TargetError, match=r"no column 'units', which Units needs\. Did you mean 'unit'"):
        load("unit,b\n1,2\n", list[Units])
    with pytest.raises(TargetError, match=r"data\.csv: row 2 is not a valid Order"):
        load(TEXT.replace(";3;", ";-3;"), list[Order])


def test_a_late_value_settles_every_chunk(load, tiny_blocks):
    text = "order_id,units,day,price\n" + "a,1,03/04/2026,1\n" * 200 + "b,1,13/04/2026,\n"
    chunks = list(load(text, Chunks[Orders]))
    assert len(chunks) > 2
    assert_frame_equal(pd.concat(chunks), load(text, Orders))
    assert chunks[0]["day"][0] == pd.Timestamp("2026-04-03")
    with pytest.raises(TargetError, match="row 202, column 'units'"):
        list(load(text + "c,x,13/04/2026,\n", Chunks[Orders]))


def test_partitions_follow_the_schema(project):
    project.write("d/Order ID=12/p.csv", "units,day,price\n1,03/04/2026,1\n")
    project.write("d/Order ID=13/p.csv", "units,day,price\n2,13/04/2026,1\n")
    assert [(one.order_id, one.day.month) for one in target("d").load(list[Order])] == [("12", 4), ("13", 4)]
    project.write("d/Order ID=14/p.csv", "broken")
    assert target("d").load(Orders, columns=["units"], filters=[("order_id", "==", "13")]).to_dict("list") == {
        "units": [2]
    }


def test_results_are_checked():
    hint = Annotated[pd.DataFrame, Units]
    tables.check_result(pd.DataFrame({"units": [1.0], "more": ["x"]}), hint)
    for bad, message in [
        ({"n": [1]}, "no column 'units'"),
        ({"units": [1, 1.5]}, "row 2"),
        ({"units": ["1"]}, "type int"),
    ]:
        with pytest.raises(TargetError, match=message):
            tables.check_result(pd.DataFrame(bad), hint)


def test_a_lacking_column_is_known_from_the_hints():
    assert tables.schema_mismatch(Orders, list[Units]) is None
    assert tables.schema_mismatch(pd.DataFrame, Orders) is None
    assert "'order_id', 'day', 'price'" in tables.schema_mismatch(Chunks[Annotated[pd.DataFrame, Units]], Orders)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (int, "x\ty\n1.000\t1\n", "decimal= or thousands="),
        (int, "x\n99999999999999999999\n", "64 bits"),
    ],
)
def test_a_refusal_names_its_cause(load, kind, text, message):
    with pytest.raises(TargetError, match=message):
        load(text, list[make_dataclass("Row", [("x", kind)])])


NOON = datetime(2026, 1, 2, 12)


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


def test_records_keep_nanoseconds():
    moment = pd.Timestamp("2026-01-02 12:00:00.000000001")
    assert typed(datetime, pa.array([moment], pa.timestamp("ns"))) == [moment]
    assert type(typed(datetime, pa.array([NOON], pa.timestamp("ns")))[0]) is datetime


def test_a_record_inside_a_record():
    Point = make_dataclass("Point", [("x", int)])
    assert typed(Point, [{"x": "7"}]) == [Point(7)]

"""Every column type comes back as it went in: from one lookup, from a batch, and from reading the whole table."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from targets.sharded import Database, RecordRetriever, TableError

PARIS = ZoneInfo("Europe/Paris")
AMBIGUOUS = [datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=fold) for fold in (0, 1)]
NANO = pd.Timestamp("2026-01-01 00:00:00.000000001")

KEYS = {
    "int64": ([-(2**63), 2**63 - 1, 0], "int64"),
    "uint64": ([2**64 - 1, 0, 7], "uint64"),
    "int8": ([-128, 127, 0], "int8"),
    "nullable int": ([2**62 + 1, None, -1], "Int64"),
    "float": ([0.1, float("inf"), float("nan")], "float64"),
    "float32": ([0.5, -2.0, 0.0], "float32"),
    "float16": ([0.5, -2.0, 0.0], "float16"),
    "nullable float": ([0.1, None, 2.0], "Float64"),
    "bool": ([True, False], "bool"),
    "nullable bool": ([True, None, False], "boolean"),
    "str": (["", None, "naïve ☃\0'; --"], "str"),
    "string": (["007", None, "7"], "string"),
    "empty text": ([""], "str"),
    "object text": (["a", None, "A"], object),
    "object int": ([1, None, 2**62 + 1], object),
    "bytes": ([b"\xff\0", None, b""], object),
    "decimal": ([Decimal("1.50"), None, Decimal("-12345678901234567890123456789.01")], object),
    "uuid": ([UUID(int=1), None, UUID(int=2**127)], object),
    "date": ([date(1, 1, 1), None, date(9999, 12, 31)], object),
    "time": ([time(0), None, time(23, 59, 59, 999999)], object),
    "seconds": ([datetime(1500, 1, 1), None, datetime(9000, 1, 1)], "datetime64[s]"),
    "microseconds": ([datetime(1969, 12, 31, 23, 59, 59, 1), None, datetime(2026, 1, 1)], "datetime64[us]"),
    "nanoseconds": ([NANO, None, NANO + pd.Timedelta(1)], "datetime64[ns]"),
    "zoned": ([*AMBIGUOUS, None], "datetime64[us, Europe/Paris]"),
    "zoned nanoseconds": ([NANO.tz_localize(UTC), None], "datetime64[ns, UTC]"),
    "duration": ([timedelta(days=-1), None, timedelta(microseconds=1)], "timedelta64[us]"),
    "nanosecond duration": ([pd.Timedelta(-1), None, pd.Timedelta(1)], "timedelta64[ns]"),
    "category": (["b", None, "a"], pd.CategoricalDtype(["z", "b", "a"], ordered=True)),
    "int category": ([10, None, 20], pd.CategoricalDtype([20, 10])),
    "arrow backed": ([1, None, 3], "int32[pyarrow]"),
    "all missing": ([None], object),
}
OTHERS = {
    "lists": ([[1, 2.5], None, []], object),
    "dicts": ([{"a": 1}, {"b": {2: (3,)}}, {"tuple": []}], object),
    "mixed": ([1, "1", 1.0, True, None, b"1", {1}, date(2026, 1, 1), Decimal("1.0"), NANO, AMBIGUOUS[1]], object),
    "huge": ([2**100, 1], object),
    "arrays": ([np.array([1.5, 2], "f4"), np.array(["a", None], object), np.int8(3)], object),
    "complex": ([1 + 2j, -1j], "complex128"),
    "period": ([pd.Period("2026-01", "M"), pd.Period("2026-02", "M")], "period[M]"),
    "interval": ([pd.Interval(0, 1), pd.Interval(1, 5)], "interval[int64, right]"),
    "bins": ([pd.Interval(1, 5), None], pd.CategoricalDtype(pd.interval_range(1, 9, freq=4), ordered=True)),
}


def spelled(value):
    """Tells apart what == does not, such as 1 and 1.0, or two zones."""
    return (type(value), value.isoformat()) if isinstance(value, datetime) else repr(value)


@pytest.fixture
def db():
    return Database("db")


@pytest.mark.parametrize(("values", "dtype"), (KEYS | OTHERS).values(), ids=KEYS | OTHERS)
def test_a_column_comes_back_as_it_went_in(db, values, dtype):
    frame = pd.DataFrame({"id": range(len(values)), "value": pd.Series(values, dtype=dtype)})
    db.write_table("t", frame, ["id"], shards=2)
    retriever = RecordRetriever(db, "t")
    keys = [[n] for n in range(len(values))]
    for found in (map(retriever.get_records_by_key, keys), retriever.get_records_by_keys(keys)):
        assert [spelled(record["value"]) for [record] in found] == list(map(spelled, values))
    back = db.read_table("t")
    pd.testing.assert_frame_equal(back, frame)
    back.iloc[0, 0] = 5  # it is the caller's own


@pytest.mark.parametrize(("values", "dtype"), KEYS.values(), ids=KEYS)
def test_a_column_serves_as_a_key(db, values, dtype):
    frame = pd.DataFrame({"value": pd.Series(values, dtype=dtype), "id": range(len(values))})
    db.write_table("t", frame, ["value"], shards=3)
    retriever = RecordRetriever(db, "t")
    for given in (values, list(frame["value"].array)):  # Python's values, and those of numpy and pandas
        keys = [[value] for value in given]
        for found in (map(retriever.get_records_by_key, keys), retriever.get_records_by_keys(keys)):
            assert [record["id"] for [record] in found] == list(range(len(values)))
        assert [record["id"] for [record] in retriever.get_records_by_keys(keys[:1])] == [0]
    ordered = retriever.get_records_by_keys([[values[0]]] * 2, "value IS NULL OR id = 0", {"sort_by": "value"})
    assert [record["id"] for [record] in ordered] == [0, 0]


@pytest.mark.parametrize(("values", "dtype"), (KEYS | OTHERS).values(), ids=KEYS | OTHERS)
def test_an_empty_table_keeps_its_types(db, values, dtype):
    frame = pd.DataFrame({"id": range(len(values)), "value": pd.Series(values, dtype=dtype)}).iloc[:0]
    db.write_table("t", frame, ["id"], shards=2)
    retriever = RecordRetriever(db, "t")
    assert retriever.get_records_by_key([1]) == []
    assert retriever.get_records_by_keys([[1], [2]]) == [[], []]
    pd.testing.assert_frame_equal(db.read_table("t"), frame)


@pytest.mark.parametrize(
    ("stored", "same", "other"),
    [
        (0.0, -0.0, 5e-324),
        (2.0**53, 2**53, 2**53 + 1),
        (np.float32(0.1), 0.1, 1e300),
        (-1, np.int8(-1), 2**64 - 1),
        (Decimal("2.00"), 2, Decimal("1e999999999")),
        (datetime(2026, 1, 1), date(2026, 1, 1), NANO),
        (datetime(2026, 1, 1), np.datetime64("2026-01-01"), datetime.max),
        (datetime(2026, 1, 1, 1, tzinfo=PARIS), datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, 1, tzinfo=UTC)),
        ("a", np.str_("a"), "\ud800"),
    ],
)
def test_keys_are_compared_by_value(db, stored, same, other):
    db.write_table("t", pd.DataFrame({"key": [stored]}), ["key"], shards=4)
    retriever = RecordRetriever(db, "t")
    assert [len(retriever.get_records_by_key([key])) for key in (same, other)] == [1, 0]
    assert [len(retriever.get_records_by_keys([[key]])[0]) for key in (same, other)] == [1, 0]


def test_arrow_and_polars_tables_come_back(db):
    table = pa.table(
        {
            "key": pa.chunked_array([["a"], ["b", None]]),
            "view": pa.array(["x", None, "y" * 40], pa.string_view()),
            "nested": [[{"a": 1}], [], None],
            "kind": pa.chunked_array([pa.array(part).dictionary_encode() for part in (["p"], ["q", "p"])]),
            "big": [2**62 + 1, None, 0],
        }
    )
    db.write_table("t", table, ["key", "kind"], shards=2)
    assert db.read_table("t", pa.Table).to_pylist() == db.read_table("t", list[dict]) == table.to_pylist()
    assert db.read_table("t", pa.Table).schema == table.schema
    assert db.read_table("t")["big"][0] == 2**62 + 1
    retriever = RecordRetriever(db, "t")
    assert [
        retriever.get_records_by_key([row["key"], row["kind"]])[0] for row in table.to_pylist()
    ] == table.to_pylist()

    frame = pl.DataFrame({"key": ["a", "b"], "tags": [["x"], []], "kind": pl.Series(["u", "v"], dtype=pl.Categorical)})
    db.write_table("t", frame.lazy(), "kind")
    assert db.read_table("t", pl.DataFrame).equals(frame)
    assert retriever.get_records_by_key(["u"]) == frame.to_dicts()[:1]


def test_a_named_index_is_a_column_and_any_index_is_kept(db):
    frame = pd.DataFrame({"shop": ["a", "b", "a"], "day": [1, 1, 2], "sold": [3, 4, 5]})
    totals = frame.groupby(["shop", "day"]).sum()
    for written in (totals, frame.iloc[::-1]):
        db.write_table("t", written, ["shop"], shards=2)
        assert RecordRetriever(db, "t").get_records_by_key(["b"]) == [{"shop": "b", "day": 1, "sold": 4}]
        pd.testing.assert_frame_equal(db.read_table("t"), written)
    indexed = frame.set_index(["shop", "day"], drop=False)
    db.write_table("t", indexed, ["shop"])
    assert RecordRetriever(db, "t").get_records_by_key(["b"]) == [{"shop": "b", "day": 1, "sold": 4}]
    pd.testing.assert_frame_equal(db.read_table("t"), indexed)


def test_any_text_names_a_column(db):
    row = {"__tag__": 1, "a'}): \"": 2, "__row__": 3, "": None, "value0": 4}
    db.write_table("t", [row], ["__tag__"])
    assert RecordRetriever(db, "t").get_records_by_key([1], "__row__ = 3") == db.read_table("t", list) == [row]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"k": [1], "v": [object()]}), "column 'v' cannot be stored: it holds a value of type object"),
        (pd.DataFrame({"k": [1], 5: [1]}), "name 5 is not text"),
        (pd.DataFrame([[1, 2]], columns=["k", "k"]), "several columns"),
        (pd.DataFrame({"k": [1, "1"]}), "cannot be part of a key"),
        (pd.DataFrame({"k": np.array(["12000-01-01"], "M8[s]")}), "years 1 to 9999"),
        (pd.DataFrame(), "no columns"),
        ("text", "str is not a table"),
        ([1], "int is not a record"),
    ],
)
def test_what_cannot_be_stored_is_refused_and_the_table_stays(db, frame, message):
    db.write_table("t", [{"k": 1}], ["k"])
    with pytest.raises(TableError, match=message):
        db.write_table("t", frame, ["k"])
    assert db.read_table("t", list) == [{"k": 1}]


@pytest.mark.parametrize("seed", range(6))
def test_lookups_agree_with_a_scan(db, seed):
    draw = random.Random(seed)
    pools = {"n": [None, *range(seed * 3 + 1)], "s": [None, "", "a", "ab", "b"], "d": [None, date(2026, 1, 1)]}
    rows = [{"row": n} | {name: draw.choice(pool) for name, pool in pools.items()} for n in range(400)]
    key = draw.sample(list(pools), draw.randint(1, 3))
    db.write_table("t", rows, key, shards=draw.randint(1, 9))
    keys = [[draw.choice(pools[name]) for name in key] for _ in range(60)]
    expected = [[row for row in rows if [row[name] for name in key] == values] for values in keys]
    retriever = RecordRetriever(db, "t")
    assert list(map(retriever.get_records_by_key, keys)) == retriever.get_records_by_keys(keys) == expected
    assert db.read_table("t", list) == rows


NOON = datetime(2026, 1, 2, 12)


@pytest.mark.parametrize("zone", ["UTC", "-03:30", "Europe/Oslo"])
def test_zones_in_lookups(zone):
    Database("db").write_table("t", pa.table({"k": [1], "at": pa.array([0], pa.timestamp("s", zone))}), "k")
    [record] = RecordRetriever("db", "t").get_records_by_key([1])
    assert record["at"].isoformat() == pd.Timestamp(0, tz=zone).isoformat()

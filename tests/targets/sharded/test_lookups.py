"""Keys, expressions, options and record types."""

import logging
import pickle
from dataclasses import dataclass, make_dataclass
from datetime import date
from pathlib import Path

import attrs
import pandas as pd
import pytest

from targets.sharded import BadLookupError, Database, MissingTableError, RecordRetriever, TableError

ORDERS = pd.DataFrame(
    {
        "id": [0, 1, 2, 3, 4, 5],
        "shop": ["a", "b", "a", "a", "a", "x' OR '1'='1"],
        "day": [date(2026, 1, 1)] * 5 + [None],
        "amount": [10.0, 99.0, float("nan"), 30.0, 10.0, 1.0],
        "size": pd.Categorical(["low", "low", "high", None, "mid", "low"], ["low", "mid", "high"], ordered=True),
        "tags": [["x"], [], ["y", "x"], None, ["z"], []],
    }
)
A = ["a", date(2026, 1, 1)]
B = ["b", date(2026, 1, 1)]


def ids(records):
    return [record["id"] for record in records]


@pytest.fixture
def db():
    db = Database("db")
    db.write_table("orders", ORDERS, shard_key=["shop", "day"], shards=4)
    return db


@pytest.fixture
def orders(db):
    return RecordRetriever(db, "orders")


def test_a_key_is_a_list_or_a_dict(orders):
    assert ids(orders.get_records_by_key(A)) == [0, 2, 3, 4]
    assert ids(orders.get_records_by_key({"day": A[1], "shop": "b"})) == [1]
    assert ids(orders.get_records_by_key(("x' OR '1'='1", None), "true")) == [5]
    assert orders.get_records_by_key(["a", None]) == []


def test_a_batch_answers_each_key_in_turn_with_records_of_its_own(orders):
    found = orders.get_records_by_keys(iter([B, ["c", None], {"shop": "a", "day": A[1]}, B]))
    assert list(map(ids, found)) == [[1], [], [0, 2, 3, 4], [1]]
    found[0][0]["tags"].append("changed")
    assert found[3][0]["tags"] == orders.get_records_by_key(B)[0]["tags"] == []
    assert orders.get_records_by_keys([]) == []


def test_a_batch_takes_the_plain_values_of_one_column(db):
    db.write_table("t", ORDERS, ["id"], shards=2)
    retriever = RecordRetriever(db, "t")
    for keys in ([4, 9, 0], pd.Series([4, 9, 0]), pd.Series([4, None, 0], dtype="Int64"), pd.Index([4, 9, 0]).values):
        assert list(map(ids, retriever.get_records_by_keys(keys))) == [[4], [], [0]]
    for keys, message in [(["4"], "takes int"), ([[4], 0], "neither a list nor a dict"), (ORDERS, "keys is a table")]:
        with pytest.raises(BadLookupError, match=message):
            retriever.get_records_by_keys(keys)
    with pytest.raises(BadLookupError, match="neither a list nor a dict"):
        retriever.get_records_by_key(4, "true")


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (["a"], "has 1 value. Give a list or dict with a value for each of: shop, day"),
        ([*A, 1], "has 3 values"),
        ({"shop": "a"}, "lacks 'day'"),
        ({"shop": "a", "day": None, "id": 1}, "has the extra 'id'"),
        ("ab", "neither a list nor a dict"),
        ([1, None], "'shop' takes str, but 1 is int"),
        ([["a"], None], "'shop' takes str"),
        (["a", "2026-01-01"], "'day' takes date, but '2026-01-01' is str"),
        (["a", pd.Timestamp("2026-01-01 12:00")], "'day' takes date"),
    ],
)
def test_a_bad_key_is_explained(orders, key, message):
    with pytest.raises(BadLookupError, match=f"orders: .*{message}"):
        orders.get_records_by_key(key)
    with pytest.raises(BadLookupError, match=message):
        orders.get_records_by_keys([A, key])


@pytest.mark.parametrize(
    ("stored", "given"),
    [(1, True), (1, 1.0), (1, "1"), (True, 1), (pd.Timestamp(0, tz="UTC"), pd.Timestamp(0)), (b"a", "a")],
)
def test_a_value_of_a_similar_type_is_not_a_key(db, stored, given):
    db.write_table("t", pd.DataFrame({"key": [stored]}), ["key"])
    with pytest.raises(BadLookupError, match="'key' takes"):
        RecordRetriever(db, "t").get_records_by_key([given])


@pytest.mark.parametrize("kind", [int, str, float])
def test_keys_with_the_same_hash_stay_apart(db, kind):
    every = pd.DataFrame({"key": pd.Series(range(300_000)).astype(kind), "id": range(300_000)})
    db.write_table("all", every, ["key"], shards=1)
    [shard] = Path(db.path).glob("all.sharded/*.arrow")
    rows = pd.read_feather(shard)
    pairs = rows[rows["__tag__"].duplicated(keep=False)]  # among so many, a few tags of 32 bits are there twice
    keys, expected = [[key] for key in pairs["key"]], [[n] for n in pairs["id"]]
    assert keys
    db.write_table("half", pairs[["key", "id"]][::2], ["key"], shards=1)
    for name, found in ("all", expected), ("half", [[] if n % 2 else one for n, one in enumerate(expected)]):
        retriever = RecordRetriever(db, name)
        assert [ids(retriever.get_records_by_key(key)) for key in keys] == found
        assert list(map(ids, retriever.get_records_by_keys(keys, "true", {"limit": 1}))) == found
        assert list(map(ids, retriever.get_records_by_keys([[None], *keys]))) == [[], *found]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("amount > 10", [3]),
        ("amount IS NULL", [2]),
        ("AMOUNT = 10 AND size <> 'low' -- a comment", [4]),
        ("day >= DATE '2026-01-01' AND shop LIKE 'a%'", [0, 2, 3, 4]),
        ("list_contains(tags, 'x')", [0, 2]),
        ("shop = 'b' OR 1 = 1", [0, 2, 3, 4]),
        ("shop = 'b'", []),
        ("  ", [0, 2, 3, 4]),
    ],
)
def test_an_expression_narrows_the_rows_of_the_key(orders, expression, expected):
    assert ids(orders.get_records_by_key(A, expression)) == expected
    assert orders.get_records_by_key(["c", None], expression) == []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("amuont > 1", "Did you mean 'amount'"),
        ("amount >", "syntax error"),
        ("1 = 1) OR (1 = 1", "syntax error"),
        ("true; SELECT 1", "more than a condition"),
        ("true UNION SELECT true", "more than a condition"),
        ("true FROM 'secret.csv'", "more than a condition"),
        ("true, false", "more than a condition"),
        ("EXISTS (FROM read_csv('secret.csv'))", "more than a condition"),
        ("id IN (SELECT id FROM ORDERS)", "more than a condition"),
        ("sum(amount) > 1", "aggregate"),
        ("-- nothing", "expression"),
        (5, "Give a SQL condition as text"),
    ],
)
def test_anything_but_a_condition_is_refused(orders, project, expression, message):
    project.write("secret.csv", "a\n1\n")
    for key in (A, ["absent", None]):
        with pytest.raises(BadLookupError, match=message):
            orders.get_records_by_key(key, expression)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 2, 3, 4]),
        ({"sort_by": "amount"}, [0, 4, 3, 2]),
        ({"sort_by": "amount", "sort_order": "descending"}, [3, 0, 4, 2]),
        ({"sort_by": ["amount", "id"], "sort_order": "descending", "limit": "2"}, [3, 4]),
        ({"sort_by": "size"}, [0, 4, 2, 3]),
        ({"sort_by": "tags", "sort_order": "DESC"}, [4, 2, 0, 3]),
        ({"limit": 0}, []),
        ({"limit": 10**30}, [0, 2, 3, 4]),
    ],
)
def test_options_apply_to_each_key(orders, options, expected):
    assert ids(orders.get_records_by_key(A, options=options)) == expected
    assert list(map(ids, orders.get_records_by_keys([A, B, A], options=options)))[::2] == [expected, expected]


def test_the_limit_comes_after_the_expression(orders):
    assert ids(orders.get_records_by_key(A, "id > 2", {"limit": 1})) == [3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limt": 1}, "Did you mean 'limit'"),
        ({"limit": -1}, "0 or more"),
        ({"limit": 1.5}, "whole number"),
        ({"sort_by": "id; DROP"}, "not a column"),
        ({"sort_by": "id", "sort_order": "up"}, "'ascending' or 'descending'"),
        ({"sort_order": "descending"}, "Give sort_by"),
        ("limit", "Give a dict"),
    ],
)
def test_a_bad_option_is_explained(orders, options, message):
    with pytest.raises(BadLookupError, match=message):
        orders.get_records_by_key(A, options=options)


@attrs.frozen(kw_only=True)
class Stock:
    _code: str
    count: "int | None"


@dataclass
class Price:
    price: float
    code: str


def test_records_of_a_class(db):
    db.write_table("stock", [Stock(code="a", count=None), Stock(code="b", count=2)], ["_code"])
    assert RecordRetriever(db, "stock", Stock).get_records_by_key(["b"]) == [Stock(code="b", count=2)]
    db.write_table("prices", [{"code": "a", "price": 1.5}], ["code"])
    prices = pickle.loads(pickle.dumps(RecordRetriever(db, "prices", Price)))
    assert prices.get_records_by_keys([["a"]]) == [db.read_table("prices", list[Price])] == [[Price(1.5, "a")]]

    db.write_table("prices", [{"code": "a", "price": "1.5"}], ["code"])
    with pytest.raises(BadLookupError, match="'price' is float, but the column holds str"):
        prices.get_records_by_key(["a"])


def test_every_mismatch_of_a_record_type_is_reported(db):
    with pytest.raises(BadLookupError, match=r"no field for the column 'day'.*'extra' is not a column.*'id' is str"):
        RecordRetriever(db, "orders", make_dataclass("Wrong", [("id", "str"), ("shop", "Unknown"), ("extra", int)]))
    with pytest.raises(BadLookupError, match="attrs class or a dataclass"):
        RecordRetriever(db, "orders", int)


def test_a_replicated_table_is_one_copy(db):
    db.write_table("copy", ORDERS, ["shop", "day"], shards=4, replicated=True)
    assert (db.describe("copy").shards, db.describe("copy").replicated) == (1, True)
    for flag in (True, False):
        assert ids(RecordRetriever(db, "copy", is_table_replicated=flag).get_records_by_key(B)) == [1]


def test_a_table_without_a_key_is_searched_by_any_columns(db):
    db.write_table("plain", ORDERS)
    plain = RecordRetriever(db, "plain")
    assert ids(plain.get_records_by_key({"amount": 10, "shop": "a"})) == [0, 4]
    assert list(map(ids, plain.get_records_by_keys([{"id": 3}, {"id": 9}]))) == [[3], []]
    assert ids(plain.get_records_by_key([])) == list(range(6))
    assert ids(plain.get_records_by_key([], "amount > 50")) == [1]
    with pytest.raises(BadLookupError, match="no shard key: give a dict"):
        plain.get_records_by_key([1])
    with pytest.raises(BadLookupError, match="Did you mean 'shop'"):
        plain.get_records_by_key({"shp": "a"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shard_key": ["shp"]}, "Did you mean 'shop'"),
        ({"shard_key": ["id", "id"]}, "twice"),
        ({"shard_key": ["id"], "shards": 0}, "from 1 to 4096"),
        ({"shard_key": ["id"], "shards": 10**9}, "from 1 to 4096"),
        ({"shards": 2}, "Give shard_key"),
        ({"shard_key": ["id"], "workers": "disk"}, "list of folders"),
        ({"shard_key": ["id"], "workers": ["memory://me:hunter2@here"]}, r"password in memory://\*\*\*@here"),
    ],
)
def test_bad_arguments_to_write_table_are_explained(db, arguments, message):
    with pytest.raises(TableError, match=message):
        db.write_table("new", ORDERS, **arguments)
    assert db.table_names() == ["orders"]


def test_table_names(db):
    with pytest.raises(MissingTableError, match="Did you mean 'orders'"):
        RecordRetriever(db, "order")
    for name in ("", "../up", "a/b", ".hidden", None):
        with pytest.raises(TableError, match="cannot name a table"):
            db.write_table(name, ORDERS)


def test_the_log_level(orders, caplog):
    orders.set_logger_level("debug")
    try:
        orders.get_records_by_key(A)
    finally:
        orders.set_logger_level(logging.NOTSET)
    assert [record.levelname for record in caplog.records] == ["INFO", "DEBUG"]
    with pytest.raises(BadLookupError, match="not a log level"):
        orders.set_logger_level("loud")

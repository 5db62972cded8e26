import operator
import pickle
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd
import pytest

import dbnd_like.scenarios as tp
from dbnd_like import UsageError
from dbnd_like.scenarios import JoinOperator, Operator
from targets import target

FORMATS = ["pickle", "csv", "csv.gz", "tsv", "parquet", "feather", "json", "jsonl", "yaml", "excel", "sql", "sharded"]
COMPARE = dict(
    zip(Operator, (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge), strict=True)
)


@attrs.define
class Sale:
    product: str
    qty: int


def sample():
    draw = random.Random(3)
    return [
        {"row": n, "qty": draw.choice([1.0, 2.5, 7.0, None]), "code": draw.choice(["a", "b", "zz", None])}
        for n in range(40)
    ] * 2


def conditions():
    draw = random.Random(4)
    choices = {"row": [0, 17, 39], "qty": [1, 2.5, 3], "code": ["a", "b", "c"]}
    for _ in range(25):
        fields = draw.choices(list(choices), k=draw.randint(1, 3))
        yield (
            [(field, draw.choice(choices[field]), draw.choice(list(Operator))) for field in fields],
            draw.choice(list(JoinOperator)),
        )


def expected_rows(filters, join):
    def passes(row, field, value, op):
        return op is Operator.NOT_EQUAL if row[field] is None else COMPARE[op](row[field], value)

    combine = all if join is JoinOperator.AND else any
    return [row["row"] for row in sample() if combine(passes(row, *one) for one in filters)]


@pytest.mark.parametrize("storage_type", FORMATS)
def test_filters_give_the_same_rows_in_every_format(node, storage_type):
    data = node(storage_type, **({"shard_key": ["code"], "shards": 3} if storage_type == "sharded" else {}))
    data.write(pd.DataFrame(sample()))
    pd.testing.assert_frame_equal(data.read(), pd.DataFrame(sample()))
    for filters, join in conditions():
        assert data.filter(filters, join)["row"].tolist() == expected_rows(filters, join), (filters, join)
    assert data.filter(("qty", None, Operator.EQUAL))["row"].tolist() == [
        row["row"] for row in sample() if row["qty"] is None
    ]
    column = data["row"]
    assert column[(column == 14) | (column == 10)].tolist() == [10, 14, 10, 14]
    with pytest.raises(UsageError, match="Did you mean 'qty'"):
        data.filter(("qtty", 1, Operator.EQUAL))


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
def test_filters_give_those_rows_from_a_default_path(node, ending):
    frame = pd.DataFrame(sample())
    getattr(frame, f"to_{ending}")(
        f"start.{ending}", **({"orient": "records"} if ending == "json" else {"index": False})
    )
    data = node(default_path=f"start.{ending}")
    for filters, join in conditions():
        assert list(pd.DataFrame(data.filter(filters, join)).get("row", [])) == expected_rows(filters, join)


@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_filters_on_lists_give_the_items_themselves(node, make):
    data = node(default_data=[make(**row) for row in sample()])
    for filters, join in conditions():
        assert data.filter(filters, join) == [make(**sample()[n]) for n in expected_rows(filters, join)]
    assert data[data["row"] == 3] == [data[3]] * 2 and data.filter([]) == data.read()


def test_filters_on_odd_lists(node):
    data = node(default_data=[{"id": 2**60}, {"id": 2**60 + 1}, {"other": 1}])
    assert data.filter(("id", 2**60 + 1, Operator.EQUAL)) == [{"id": 2**60 + 1}]
    data.write([{"id": 1}, {"id": "1"}])
    assert data.filter(("id", "1", Operator.EQUAL)) == [{"id": "1"}]
    data.write([])
    assert data.filter(("id", 1, Operator.EQUAL)) == []
    with pytest.raises(UsageError, match="is not a filter"):
        data.filter(("id", Operator.EQUAL, 1))
    data.write({"id": 5})
    assert data["id"] == 5
    with pytest.raises(UsageError, match="has no rows"):
        data.filter(("id", 1, Operator.EQUAL))


@pytest.mark.parametrize("value", [[{"product": "a", "qty": "2"}], "text", {1: (2, 3)}, None, 0, b"\0", {1, 2}])
def test_what_is_written_is_read(node, value):
    data = node()
    data.write(value)
    assert data.read() == value == pickle.loads(Path(data.path).read_bytes()) and data.is_written


def test_a_value_is_the_readers_own(node):
    data = node(default_data=np.arange(3))
    data.read()[0] = 9
    assert data.read().tolist() == [0, 1, 2]


def test_a_csv_node_keeps_types_and_is_a_plain_csv_file(node):
    frame = pd.DataFrame(
        {"zip": ["007", "NA", ""], "day": pd.to_datetime(["2026-01-02"] * 3), "n": pd.array([1, None, 3])}
    )
    data = node("csv", default_data=frame)
    pd.testing.assert_frame_equal(data.read(), frame)
    assert list(pd.read_csv(data.path)) == ["zip", "day", "n"]
    Path(data.path).write_bytes(b"\xef\xbb\xbfzip,day,n\r\n17,2026-03-04,5\r\n")
    assert data.read().to_dict("records") == [{"zip": "17", "day": pd.Timestamp(2026, 3, 4), "n": 5}]
    Path(data.path).write_text("other\n1\n")
    assert data.read().to_dict("records") == [{"other": 1}]


def test_options_and_exposed_types(node, project):
    project.write("odd.txt", "product|qty\na|2\n")
    data = node("csv", default_path="odd.txt", load_options={"sep": "|"}, exposed_type=Sale)
    assert data.read() == [Sale("a", 2)]
    data.write([Sale("b", 3), Sale("c", 4)])
    assert data.filter(("qty", 3, Operator.GREATER_THAN)) == [Sale("c", 4)]
    assert node("parquet", default_data={"a": [1, 2]}, exposed_type="numpy").read().tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("storage_type", "bad"),
    [
        ("pickle", (n for n in "")),
        ("json", {"a": object()}),
        ("parquet", [{"a": 1}, {"a": "x"}]),
        ("sql", [{"a": {1}}]),
    ],
)
def test_a_refused_write_loses_nothing(node, storage_type, bad):
    data = node(storage_type, default_data=pd.DataFrame({"a": [1]}))
    with pytest.raises(UsageError, match="cannot write data node 'data'"):
        data.write(bad)
    assert data["a"].tolist() == [1] and len(data.edits) == 1


def test_reading_an_unwritten_node_is_an_error(node):
    with pytest.raises(UsageError, match="'data': it has not been written"):
        node().read()


def test_a_sql_table_is_a_start_that_scenarios_do_not_change(node, project, ran):
    def sql(statement):
        with closing(sqlite3.connect("shop.db")) as connection, connection:
            return connection.execute(statement).fetchall()

    project.write("connections.yml", "shop:\n  local:\n    conn_type: sqlite\n    extra: {database: shop.db}\n")
    a, b = (
        node("sql", connection="shop", table_name='my "sales"'),
        node("sql_table", database="shop.db", table_name='my "sales"'),
    )
    assert a.last_edit_date is None
    sql('CREATE TABLE "my ""sales""" AS SELECT 1 AS qty')
    b.write([{"qty": 5}, {"qty": 6}])
    assert (a["qty"].tolist(), b["qty"].tolist()) == ([1], [5, 6])
    scenario = tp.get(a.parent_id)
    assert (ran(scenario.submit()), ran(scenario.submit())) == (["count"], [])
    sql('INSERT INTO "my ""sales""" VALUES (2), (3)')
    assert ran(scenario.submit()) == ["count"] and scenario.size.read() == 3
    tp.delete(b.parent_id), tp.delete(a.parent_id)
    assert sql("SELECT name FROM sqlite_master") == [('my "sales"',)]
    node("sql", scope="GLOBAL", database="shop.db", table_name='my "sales"').write([{"qty": 9}])
    assert sql('SELECT * FROM "my ""sales"""') == [(9,)]


def test_a_result_whose_file_or_table_is_gone_is_written_again(ran):
    rows = tp.Config.configure_data_node("rows", "sql", "GLOBAL", database="shop.db")
    size = tp.Config.configure_data_node("size")
    tasks = [
        tp.Config.configure_task("a", lambda: [{"n": 1}], None, rows),
        tp.Config.configure_task("b", len, rows, size),
    ]
    scenario = tp.create_scenario(tp.Config.configure_scenario_from_tasks("s", tasks))
    scenario.submit()
    Path("shop.db").unlink(), Path(scenario.size.path).unlink()
    assert not scenario.rows.is_written and scenario.size.last_edit_date is None
    assert ran(scenario.submit()) == [] and (scenario.rows["n"].tolist(), scenario.size.read()) == ([1], 1)


def test_a_keyed_table_answers_lookups(node, ran):
    from targets.sharded import Database, RecordRetriever

    data = node("sharded", shard_key=["id"], default_data=[{"id": 1, "v": "a"}])
    scenario, path = tp.get(data.parent_id), Path(data.path)
    retriever = RecordRetriever(Database(path.parent), "data")
    scenario.submit()
    data.write([{"id": 1, "v": "b"}, {"id": 2, "v": "c"}])
    assert retriever.get_records_by_key([1]) == [{"id": 1, "v": "b"}]
    assert ran(scenario.submit()) == ["count"] and scenario.size.read() == 2
    assert [edit.source for edit in data.edits] == ["default", "write"]


@pytest.mark.parametrize("scope", ["GLOBAL", "SCENARIO"])
def test_an_outside_edit_of_a_sql_table_has_a_date(node, scope):
    def sql(statement):
        with closing(sqlite3.connect("shop.db")) as connection, connection:
            connection.execute(statement)

    sql("CREATE TABLE sales AS SELECT 1 AS qty")
    data = node("sql", scope=scope, database="shop.db", table_name="sales")
    dates = [data.last_edit_date]
    sql("UPDATE sales SET qty = 2")
    dates.append(data.last_edit_date)
    data.write([{"qty": 3}])
    dates.append(data.last_edit_date)
    sql(f"UPDATE {data.table_name} SET qty = 4")
    dates.append(data.last_edit_date)
    sql("CREATE TABLE unrelated (x)")
    assert dates == sorted(set(dates)) and data.last_edit_date == dates[-1]
    sql(f"UPDATE {data.table_name} SET qty = 5")
    data.write([{"qty": 6}])
    assert [edit.source for edit in data.edits] == ["write", "outside", "outside", "write"]


def test_a_change_at_a_url_has_a_date(node, project):
    remote = target(f"memory://{project.root}/sales.csv")
    remote.write("qty\n1\n")
    data = node(default_path=remote.path)
    before = data.last_edit_date
    assert data.last_edit_date == before
    remote.write("qty\n2\n")
    assert data.last_edit_date > before and data["qty"].tolist() == [2]


def test_a_log_that_an_editor_left_is_not_applied_to_the_next_write(node, project):
    data = node("sql", default_data=[{"n": 1}])
    edit = "PRAGMA journal_mode = WAL; UPDATE data SET n = 2"
    killed = f"import os, sqlite3; c = sqlite3.connect({data.path!r}); c.executescript({edit!r}); os._exit(0)"
    assert project.python("-c", killed).returncode == 0
    data.write([{"n": 3}])
    assert data["n"].tolist() == [3]
    with closing(sqlite3.connect(data.path)) as editor:
        editor.executescript(edit)
        with pytest.raises(UsageError, match="another program has open"):
            data.write([{"n": 4}])
    assert data["n"].tolist() == [2]

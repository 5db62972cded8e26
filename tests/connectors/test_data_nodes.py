"""Data nodes of scenarios in PostgreSQL."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pytest

import dbnd_like.scenarios as tp
from dbnd_like import UsageError
from dbnd_like.connectors.hooks.postgres import PostgresHook
from dbnd_like.scenarios import Config, Operator


@pytest.fixture
def shop(project, postgres):
    project.write("connections.yml", json.dumps({"shop": {"test": {"conn_type": "postgres", **postgres}}}))
    hook = PostgresHook(**postgres)
    hook.execute('CREATE TABLE "Sales" (qty integer PRIMARY KEY); INSERT INTO "Sales" VALUES (1)')
    return hook


def scenario(scope="SCENARIO"):
    sales = Config.configure_data_node("sales", "sql", scope, connection="shop", table_name="Sales")
    counting = Config.configure_task("count", len, sales, Config.configure_data_node("size"))
    return tp.create_scenario(Config.configure_scenario_from_tasks("shop", [counting]))


def submitted(one):
    return [task.name for task in one.submit().tasks if task.status == "succeeded"], one.size.read()


def test_each_scenario_writes_a_table_of_its_own_and_takes_it_along(shop, project):
    kept, changed = scenario(), scenario()
    changed.sales.write([{"qty": 5}, {"qty": 6}])
    assert (kept.sales["qty"].tolist(), changed.sales["qty"].tolist()) == ([1], [5, 6])
    assert [submitted(one) for one in (kept, changed, kept)] == [(["count"], 1), (["count"], 2), ([], 1)]
    own = changed.sales.table_name
    assert own != "Sales" and shop.has_table(own)
    tp.delete(kept.id), tp.delete(changed.id)
    assert not shop.has_table(own) and shop.execute('TABLE "Sales"') == [(1,)]
    files = [path for folder in ("dbnd-data", ".dbnd") for path in (project / folder).rglob("*") if path.is_file()]
    assert not [path for path in files if shop.password.encode() in path.read_bytes()]


def test_a_global_node_keeps_the_tables_keys_and_sees_outside_edits(shop):
    one = scenario("GLOBAL")
    one.sales.write([{"qty": 2}])
    with pytest.raises(UsageError, match="duplicate key"):
        one.sales.write([{"qty": 3}, {"qty": 3}])
    assert shop.execute('TABLE "Sales"') == [(2,)] and submitted(one) == (["count"], 1)
    shop.execute('INSERT INTO "Sales" VALUES (4)')
    assert submitted(one) == (["count"], 2)
    assert [edit.source for edit in one.sales.edits] == ["write", "outside"]


def test_values_and_their_order_come_back_in_any_zone(shop, monkeypatch):
    frame = pd.DataFrame(
        {
            "n": pd.array([2**62 + 1, None, 3] * 200, dtype="Int64"),
            "code": ["007" * 600, None, ""] * 200,
            "price": [Decimal("0.10"), None, Decimal("2")] * 200,
            "at": [datetime(2026, 1, 2, tzinfo=UTC)] * 600,
        }
    )
    node = scenario().sales
    node.write(frame)
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    read = node.read()
    pd.testing.assert_frame_equal(read.assign(at=read["at"].dt.tz_convert(UTC)), frame)
    assert node.filter(("n", 3, Operator.NOT_EQUAL)).code.isna().tolist() == [False, True] * 200
    assert [edit.source for edit in node.edits] == ["write"]

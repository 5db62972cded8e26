"""`dbnd lookup`, and tables as the outputs and inputs of tasks."""

import json
import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import typer
from typer.testing import CliRunner

from dbnd_like import task
from dbnd_like.cli.commands import lookup as command
from targets import TargetError, target
from targets.sharded import Database, RecordRetriever

ROWS = [
    {"code": "007", "day": date(2026, 1, 1), "n": 1, "price": Decimal("1.50"), "share": float("nan")},
    {"code": "007", "day": date(2026, 1, 1), "n": 2, "price": Decimal("2.50"), "share": 0.5},
    {"code": "a=\x1b[2J", "day": None, "n": 3, "price": None, "share": 1.0},
]


@pytest.fixture
def db():
    db = Database("dbnd-data/tables")
    db.write_table("sales", ROWS, ["code", "day"], shards=2)
    return db


def lookup(*arguments):
    app = typer.Typer()
    command.register(app)
    return CliRunner().invoke(app, arguments)


def found(*arguments):
    result = lookup(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_values_are_read_by_the_type_of_their_column(db, project, monkeypatch):
    monkeypatch.chdir(project.write("below/file", "").parent)
    first = {"code": "007", "day": "2026-01-01", "n": 1, "price": "1.50", "share": None}
    assert found("sales", "007", "2026-01-01", "--limit", "1") == [first]
    assert found("sales", "day=2026-01-01", "007", "--where", "price < 2") == [first]
    assert found("sales", "007", "2026-01-01", "--sort-by", "n", "--sort-order", "descending")[1] == first
    assert found("sales", "7", "2026-01-01", "--db", db.path) == []
    assert found("sales", "code=a=\x1b[2J", "--null", "day")[0]["n"] == 3


def test_a_duration_is_read_as_it_is_meant(db):
    db.write_table("waits", pd.DataFrame({"wait": pd.to_timedelta([90 * 60 * 10**9, 90]), "n": [1, 2]}), ["wait"])
    for spelling, n in ("PT1.5H", 1), ("90min", 1), ("90ns", 2), ("0 days 00:00:00.000000090", 2):
        assert [record["n"] for record in found("waits", spelling)] == [n]
    assert "Give a duration such as 90min" in lookup("waits", "90").stderr


def test_records_are_shown_as_a_table_without_control_codes(db):
    assert lookup("sales", "007", "2026-01-01").stdout.splitlines() == [
        "code  day         n  price  share",
        "007   2026-01-01  1  1.50",
        "007   2026-01-01  2  2.50   0.5",
    ]
    assert r"'a=\x1b[2J'" in lookup("sales", "code=a=\x1b[2J", "--null", "day").stdout


def test_tables_are_listed_and_described(db):
    assert found() == [found("sales")]
    assert found("sales").items() >= {"rows": 3, "shard_key": ["code", "day"], "shards": 2}.items()
    assert lookup().stdout.splitlines()[1].startswith("sales  3")
    assert lookup("sales").stdout.splitlines()[2].split() == ["day", "date", "2"]
    assert "no tables" in lookup("--db", "elsewhere").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sale", "1"], "Did you mean 'sales'"),
        (["sales", "007"], "lacks 'day'"),
        (["sales", "007", "today"], "'day' cannot take 'today'. Give a date"),
        (["sales", "007", "2026-01-01", "x"], "no key column for the value 'x'"),
        (["sales", "cod=007"], "Did you mean 'code'"),
        (["sales", "code=1", "code=2"], "given twice"),
        (["sales", "007", "2026-01-01", "--where", "n >"], "syntax error"),
    ],
)
def test_bad_usage_is_explained(db, arguments, message):
    result = lookup(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_table_is_a_target():
    frame = pd.DataFrame({"key": [3, 1, 2], "tags": [["c"], ["a"], ["b"]]})
    table = target("db/t.sharded", save_options={"sharded": {"shard_key": ["key"], "shards": 2}})
    table.dump(frame)
    assert RecordRetriever("db", "t").get_records_by_key([1]) == [{"key": 1, "tags": ["a"]}]
    pd.testing.assert_frame_equal(table.load(pd.DataFrame), frame)
    selection = {"columns": ["tags"], "filters": [("key", ">", 1)]}
    assert table.load(pd.DataFrame, **selection).to_dict("list") == {"tags": [["c"], ["b"]]}
    assert table.load(pa.Table, **selection).to_pydict() == {"tags": [["c"], ["b"]]}
    with pytest.raises(TargetError, match="Did you mean 'shard_key'"):
        target("db/t.sharded", save_options={"sharded": {"shardkey": ["key"]}}).dump(frame)


def test_tasks_that_read_a_table_rerun_when_it_changes(db):
    retriever = RecordRetriever(db, "sales")

    @task
    def by_loading(sales: pd.DataFrame) -> int:
        return len(sales)

    @task
    def by_retriever() -> int:
        return len(retriever.get_records_by_key(["007", date(2026, 1, 1)]))

    @task
    def by_name(name: str) -> int:
        return len(RecordRetriever("dbnd-data/tables", name).get_records_by_key(["007", date(2026, 1, 1)]))

    def run_all():
        calls = [by_loading.task("dbnd-data/tables/sales.sharded"), by_retriever.task(), by_name.task("sales")]
        return [(run.result, run.tasks[0].status) for run in (call.run() for call in calls)]

    assert run_all() == [(3, "succeeded"), (2, "succeeded"), (2, "succeeded")]
    assert run_all() == [(3, "reused"), (2, "reused"), (2, "reused")]
    db.write_table("sales", ROWS[:1], ["code", "day"])
    assert run_all() == [(1, "succeeded")] * 3


def test_the_example_outlives_the_cache(project):
    shutil.copy(Path(__file__).parents[3] / "examples/customer_lookup.py", project.root)
    project.run("monthly_spending")
    shutil.rmtree(project / ".dbnd")
    months = json.loads(project.dbnd("lookup", "monthly_spending", "7", "--json").stdout)
    best = max(months, key=lambda month: month["spent"])
    assert len(months) == 12
    assert project.python("customer_lookup.py", 7, 100).stdout.splitlines() == [
        f"Customer 7 spent most in month {best['month']}: {best['spent']}",
        "Customer 100 bought nothing",
    ]

import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas import DataFrame

from dbnd_like import PlanError, RunError, load_run, parameter, pipeline, scenarios, sql, task
from targets import Chunks, Target, TargetError, target


def mixed():
    return DataFrame(
        {
            "n": [1, 2, 3],
            "gaps": pd.array([2**62 + 1, None, 0], dtype="Int64"),
            "x": [0.1, None, float("inf")],
            'a "b" 100%': ["\ufeff007", None, ""],
            "lines": ['a,"b"\n\\.', "NULL", "é\r"],
            "flag": pd.array([True, None, False], dtype="boolean"),
            "day": [date(2026, 1, 2), None, date(1, 1, 2)],
            "at": pd.Series([datetime(2026, 1, 2, 3, 4, 5, 6), None, datetime(1900, 1, 1)], dtype="datetime64[us]"),
            "instant": pd.Series([datetime(2026, 1, 2, 3, tzinfo=UTC), None, None], dtype="datetime64[us, UTC]"),
            "clock": [time(1, 2, 3, 4), None, time()],
            "took": pd.Series([timedelta(days=-40, seconds=1.5), None, timedelta()], dtype="timedelta64[us]"),
            "price": [Decimal("0.10"), Decimal("12345678901234567890.1"), None],
            "id": [UUID(int=7), None, UUID(int=8)],
            "tags": [{"a": [1, None]}, ["é"], None],
            "raw": [b"\0\xff", None, b""],
        }
    )


def test_every_type_comes_back_as_it_was_written(wh):
    table = target('db://wh/"my.table; 5%"')
    assert not table.exists()
    table.dump(mixed())
    pd.testing.assert_frame_equal(table.load(), mixed())
    assert wh.has_table("my.table; 5%") and wh.read_table("my.table; 5%")["tags"][0] == {"a": [1, None]}
    arrow = table.load(pa.Table)
    assert arrow["price"].to_pylist() == list(mixed()["price"]) and arrow["id"].to_pylist() == list(mixed()["id"])
    assert table.load(pl.DataFrame, columns=["gaps"])["gaps"].to_list() == [2**62 + 1, None, 0]
    target("db://wh/copy").dump(arrow)
    pd.testing.assert_frame_equal(target("db://wh/copy").load(), mixed())
    empty = table.load(DataFrame, filters=[("n", ">", 5)])
    assert list(empty) == list(mixed()) and empty.empty and empty["n"].dtype == "int64"


def test_filters_give_the_rows_that_they_give_in_a_file(wh):
    draw = random.Random(1)
    values = {
        "n": [-1, 0, 3, 2**53 + 1],
        "x": [0.1, 0.3, -2.0, 1e300],
        "s": ["a", "A", "b ", "é", "", "o'x", "10%"],
        "b": [True, False],
        "d": [date(2026, 3, day) for day in (1, 2, 9)],
        "t": [datetime(2026, 3, 1), datetime(2026, 3, 1, 23, 59, 59, 5)],
        "z": [datetime(2026, 3, 1, hour, tzinfo=UTC) for hour in (0, 23)],
        "m": [Decimal("1.50"), Decimal("10"), Decimal("-0.01")],
    }
    rows = pa.table({"row": range(40)} | {k: draw.choices([*some, None], k=40) for k, some in values.items()})
    for place in ("rows.parquet", "db://wh/t"):
        target(place).dump(rows)
    values["n"] += [2.5, "3"]
    values["d"] += ["2026-03-02", datetime(2026, 3, 1, 12)]
    values["z"] += ["2026-03-02T00:00+01:00"]
    values["m"] += [1.5, 10]

    def condition():
        name, op = draw.choice(list(values)), draw.choice(["==", "!=", "<", "<=", ">", ">=", "in", "not in"])
        choices = values[name] + [None] * (op[0] not in "<>")
        return name, op, draw.sample(choices, 2) if "in" in op else draw.choice(choices)

    for _ in range(50):
        filters = [[condition() for _ in range(draw.choice([1, 1, 2]))] for _ in range(draw.choice([1, 1, 2]))]
        found, wanted = (
            target(one).load(pa.Table, columns=["row"], filters=filters) for one in ("db://wh/t", "rows.parquet")
        )
        assert found["row"].to_pylist() == wanted["row"].to_pylist(), filters


def test_the_database_is_not_asked_for_what_is_left_out(wh):
    wh.write_table("t", [{"n": 1}, {"n": -(2**63)}])
    wh.execute("CREATE VIEW v AS SELECT n, abs(n) AS size FROM t")
    with pytest.raises(TargetError, match=r"cannot read db://wh/v: .*(?i:overflow|out of range)"):
        target("db://wh/v").load()

    @dataclass
    class Row:
        N: int
        size: int

    assert len(target("db://wh/v").load(DataFrame, columns=["n"])) == 2
    assert target("db://wh/v").load(DataFrame, filters=[("n", ">", 0)])["size"].tolist() == [1]
    assert target("db://wh/v").load(list[Row], filters=[("N", "==", 1)]) == [Row(1, 1)]


def test_a_query_takes_parameters_as_values(wh):
    wh.write_table(
        "t", [{"day": date(2026, 3, day), "name": name} for day, name in ((1, "a"), (2, "x' OR '1'='1"), (3, "c"))]
    )
    query = "SELECT day, ':day;' AS kept FROM t WHERE (name = :name OR day > :day) AND name LIKE '%' ORDER BY day DESC; -- :x"
    options = {"query": query, "params": {"name": "x' OR '1'='1", "day": date(2026, 3, 2)}}
    found = target("db://wh", load_options={"db": options}).load()
    assert found.to_dict("list") == {"day": [date(2026, 3, 3), date(2026, 3, 2)], "kept": [":day;"] * 2}
    for bad in ("DELETE FROM t", "SELECT 1; DELETE FROM t"):
        with pytest.raises(TargetError):
            target("db://wh", load_options={"db": {"query": bad}}).load()
    assert len(wh.read_table("t")) == 3


@dataclass
class Order:
    order_id: str
    units: int


@task
def units(orders: Annotated[DataFrame, Order]) -> int:
    return int(orders["units"].sum())


@task
def large(orders: Target, least: int = 2) -> list:
    return orders.load(DataFrame, columns=["units"], filters=[("units", ">=", least)])["units"].tolist()


def outcome(call):
    run = call.run()
    [job] = run.tasks
    return run.result, job.status, job.reason


def test_the_same_rows_rerun_nothing(wh):
    rows = [{"Order ID": 1, "units": 2, "note": "a"}, {"Order ID": 2, "units": 3, "note": "b"}]
    wh.write_table("orders", rows)
    assert outcome(units.task("db://wh/orders"))[:2] == (5, "succeeded")
    wh.write_table("orders", [row | {"note": "not in the schema"} for row in rows[::-1]], if_exists="replace")
    assert outcome(units.task("db://wh/orders"))[:2] == (5, "reused")
    wh.execute("UPDATE orders SET units = 5 - units")
    result, status, reason = outcome(units.task("db://wh/orders"))
    assert (result, status) == (5, "succeeded") and "db://wh/orders" in reason
    assert not list(Path(".dbnd/tmp").iterdir())


def test_a_task_depends_on_just_the_rows_that_it_loads(wh):
    wh.write_table("orders", [{"units": 1}, {"units": 2}])
    assert outcome(large.task("db://wh/orders"))[:2] == ([2], "succeeded")
    wh.write_table("orders", [{"units": 0}])
    assert outcome(large.task("db://wh/orders"))[:2] == ([2], "reused")
    wh.write_table("orders", [{"units": 7}])
    assert outcome(large.task("db://wh/orders")) == ([2, 7], "succeeded", "db://wh/orders changed")


def test_chunks_all_have_the_same_dtypes(wh, monkeypatch):
    monkeypatch.setattr("targets.limits.BLOCK_BYTES", 1000)
    count = 70_000
    target("db://wh/t").dump(pa.table({"n": [*range(count), None]}))

    @task
    def sizes(rows: Chunks[DataFrame]) -> list:
        return [(len(chunk), str(chunk["n"].dtype)) for chunk in rows]

    lengths, dtypes = zip(*sizes.task("db://wh/t").run().result, strict=True)
    assert len(lengths) > 1 and sum(lengths) == count + 1 and set(dtypes) == {"Int64"}


def test_a_table_that_the_run_has_exported_is_read_anew(connect):
    connect("sqlite").write_table("orders", [{"order_id": "a", "units": 1}])

    @task(result=parameter.save_options("db", if_exists="replace"))
    def refill(before: int) -> DataFrame:
        return DataFrame({"order_id": ["b"], "units": [before + 10]})

    @pipeline
    def both():
        filled = refill(units("db://wh/orders"), result="db://wh/orders")
        after = units("db://wh/orders", task_name="after")
        after.task.set_upstream(filled.task)
        return after

    assert both.task().run(jobs=2).result == 11


def test_lists_and_options_on_the_command_line(connect, project, dbnd):
    connect("sqlite").write_table("t", [{"n": 1}, {"n": 2}])
    project.write("more.csv", "n\n10\n")
    project.tasks("import pandas as pd\n@task\ndef total(rows: pd.DataFrame) -> int:\n    return int(rows['n'].sum())")
    assert dbnd.json("run", "total", "--set", "rows=db://wh/main.t,more.csv")["result"] == 13
    options = 'rows__options={"query": "SELECT * FROM t WHERE n > ?", "params": [1]}'
    assert dbnd.json("run", "total", "--set", "rows=db://wh", "--set", options)["result"] == 2
    assert (
        dbnd.json("run", "total", "--set", "rows=db://wh/t", "--set", 'rows__options={"filters": [["n", "<", 2]]}')[
            "result"
        ]
        == 1
    )


def test_a_query_on_duckdb_takes_a_table(connect):
    hook = connect("sqlite")

    @pipeline
    def total():
        return sql("SELECT sum(n) AS n FROM t", tables={"t": "db://wh/t"})

    for more, wanted in (([1], (1, "succeeded")), ([], (1, "reused")), ([2], (3, "succeeded"))):
        hook.write_table("t", [{"n": n} for n in more])
        result, status, _ = outcome(total.task())
        assert (result["n"][0].as_py(), status) == wanted


def test_a_scenario_starts_from_a_table_and_sees_it_change(connect):
    hook = connect("duckdb")
    hook.write_table("orders", [{"order_id": "a", "units": 1}])
    scenario = scenarios.create_scenario(units, orders="db://wh/orders")
    scenarios.submit(scenario)
    assert scenario.result.read() == 1 and not scenario.is_stale
    hook.write_table("orders", [{"order_id": "b", "units": 2}])
    assert scenario.is_stale
    scenarios.submit(scenario)
    assert scenario.result.read() == 3


def test_the_input_of_a_failed_task_can_be_had_again(connect):
    connect("sqlite").write_table("t", [{"n": 1}])

    @task
    def fails(rows: DataFrame) -> int:
        raise ValueError

    with pytest.raises(RunError) as raised:
        fails.task("db://wh/t").run()
    assert load_run(raised.value.run.id)["fails"].inputs["rows"]["n"].tolist() == [1]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("db://wh/nope", "db://wh/nope does not exist"),
        ("db://hw/t", "no connection 'hw'"),
        ("db://wh", "names no table"),
        ("db://wh/a.b.c", "db://CONNECTION/SCHEMA.TABLE"),
        ("db://me:sesame-42@host/t", r"db://\*\*\*@host/t: a table is written"),
    ],
)
def test_a_bad_address_stops_the_run_before_it_starts(connect, url, message):
    connect("sqlite")
    with pytest.raises(PlanError, match=message):
        units.task(url).run()
    assert not Path("data").exists()


def test_a_table_is_no_file(connect):
    connect("sqlite").write_table("t", [{"n": 1}])

    @task
    def size(file: Path) -> int:
        return file.stat().st_size

    with pytest.raises(PlanError, match="is a table, not a file"):
        size.task("db://wh/t").run()
    with pytest.raises(TargetError, match="is a table, not a file"):
        target("db://wh/t").read()


def test_postgres_own_types(connect):
    hook = connect("pgbouncer")
    hook.execute(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t AS SELECT 'ok'::mood m, ARRAY[1, NULL] a, 'NaN'::numeric n, "
        "'infinity'::date d, '0044-03-15 BC'::date bc, '10.0.0.1'::inet i, 0.1::real r, '1 mon'::interval v, "
        "'1890-01-01 00:00Z'::timestamptz z"
    )
    [row] = target(f"db://wh/{hook.schema}.t").load(list)
    assert row == {
        "m": "ok", "a": [1, None], "n": None, "d": date.max, "bc": "0044-03-15 BC", "i": "10.0.0.1", "r": 0.1,
        "v": timedelta(days=30), "z": datetime(1890, 1, 1, tzinfo=UTC),
    }  # fmt: skip


def test_no_password_reaches_an_error_or_the_store(connect, project):
    hook = connect("postgres")
    hook.write_table("orders", [{"order_id": "a", "units": 1}])

    @task(token=parameter(secret=True))
    def signed(token: str) -> int:
        return len(target("db://wh", load_options={"db": {"query": "SELECT %s", "params": [token]}}).load())

    assert units.task("db://wh/orders").run().result == signed.task('sesame-"42').run().result == 1
    with pytest.raises(TargetError, match=r"\*\*\*") as raised:
        target("db://wh", load_options={"db": {"query": f"SELECT '{hook.password}'::int"}}).load()
    kept = str(raised.value).encode() + b"".join(one.read_bytes() for one in Path(".dbnd").rglob("*") if one.is_file())
    assert hook.password.encode() not in kept and b"sesame" not in kept

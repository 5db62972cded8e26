import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import pytest
from pandas import DataFrame, Timestamp

from dbnd_like import PlanError, RunError, output, pipeline, task
from dbnd_like.connectors.errors import HookError
from dbnd_like.flows import load_flow
from targets import Chunks, TargetError, target
from targets.slices import Slice


@task
def rows(records: list, task_target_date: date | None = None, region: str | None = None) -> DataFrame:
    return DataFrame(records)


def export(records, day=None, region=None, to="db://wh/t", **options):
    when = day and date(2026, 3, day)
    return rows.task(records, when, region).run(set={"result": to, "result__options": options})


def numbers(*values, **others):
    return [{"n": value, **others} for value in values]


def held(hook, columns="n"):
    found = sorted(hook.execute(f"SELECT {columns} FROM t"), key=repr)
    return found if "," in columns else [value for (value,) in found]


def test_after_a_b_and_a_the_table_holds_a(wh):
    for values in ((1, 2, 2), (3,), (1, 2, 2), (1, 2, 2)):
        export(numbers(*values))
        assert held(wh) == list(values)
    shutil.rmtree(".dbnd")
    export(numbers(4))
    assert held(wh) == [4] and list(wh.read_table("t")) == ["n"]


def test_rows_of_other_intervals_and_programs_stay_even_if_they_are_equal(wh, capsys):
    wh.write_table("t", numbers(1, 9))
    export(numbers(1, 2), day=1)
    assert "had 2 rows that no export wrote" in capsys.readouterr().err
    export(numbers(1, 2, more="b"), day=2)
    export(numbers(3), day=1)
    assert held(wh, "n, more") == [(1, "b"), (1, None), (2, "b"), (3, None), (9, None)]
    export([], day=2)
    assert held(wh) == [1, 3, 9]


def test_rows_that_were_deleted_come_back_and_edited_ones_are_not_doubled(wh):
    export(numbers(1, 2))
    for statement in ("DELETE FROM t WHERE n = 1", "DELETE FROM t", "DROP TABLE t"):
        wh.execute(statement)
        export(numbers(1, 2))
        assert held(wh) == [1, 2]
    wh.execute("UPDATE t SET n = 7 WHERE n = 1")
    with pytest.raises(RunError, match="have been edited since"):
        export(numbers(1, 2))
    assert held(wh) == [2, 7]
    export(numbers(1, 2), if_exists="replace")
    assert held(wh) == [1, 2]


def test_the_definition_stays_and_rows_with_a_primary_key_change_in_place(wh):
    wh.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER CHECK (n > 0), seen TEXT DEFAULT 'no')")
    wh.execute("INSERT INTO t VALUES (9, 9, 'theirs')")
    export([{"id": 1, "n": 1}, {"id": 2, "n": 2}])
    wh.execute("UPDATE t SET seen = 'yes', n = 5 WHERE id = 1")
    export([{"id": 1, "n": 1}, {"id": 3, "n": 3}])
    after = [(1, 1, "yes"), (3, 3, "no"), (9, 9, "theirs")]
    assert held(wh, "id, n, seen") == after
    for record, message in (({"id": 9, "n": 1}, "did not write"), ({"id": 4, "n": -1, "new": 1}, "(?i)check")):
        with pytest.raises(RunError, match=message):
            export([record])
        assert held(wh, "id, n, seen") == after and "new" not in wh.read_table("t")


def test_replace_empties_the_table_and_makes_it_anew_only_if_it_must(wh):
    wh.execute("CREATE TABLE t (n INTEGER CHECK (n > 0)); INSERT INTO t VALUES (9)")
    export(numbers(1), if_exists="replace")
    with pytest.raises(HookError, match="(?i)check"):
        wh.execute("INSERT INTO t VALUES (0)")
    export([{"word": "a"}], if_exists="replace")
    assert wh.read_table("t").to_dict("list") == {"word": ["a"]}


def test_a_key_upserts(wh):
    wh.write_table("t", [{"id": 1, "n": 1}, {"id": 2, "n": 2}])
    for _ in range(2):
        export([{"id": 2, "n": 20}, {"id": 3, "n": 30}], key=["id"])
    export([{"id": 4, "n": 40}], key="id")
    for records, message in (
        ([{"id": 5}, {"id": 5}], "repeat the id"),
        ([{"id": None}], "missing value"),
        (numbers(1), "no column 'id'"),
    ):
        with pytest.raises(RunError, match=message):
            export(records, key=["id"])
    assert held(wh, "id, n") == [(1, 1), (2, 20), (3, 30), (4, 40)]


def test_a_row_that_has_moved_to_another_partition_stays(wh):
    options = {"key": ["id"], "partition_cols": ["day"]}
    export([{"id": 1, "day": "a"}, {"id": 2, "day": "a"}], day=1, **options)
    export([{"id": 1, "day": "b"}], day=2, **options)
    export([{"id": 3, "day": "a"}], day=1, **options)
    assert held(wh, "id, day") == [(1, "b"), (3, "a")]


def test_partitions_are_replaced_as_in_a_folder(wh):
    steps = [
        (None, None, numbers(1, region="eu") + numbers(2, region="us")),
        (None, "eu", numbers(3, region="eu")),
        (1, "eu", numbers(4, region="eu")),
        (None, "asia", numbers(5, region="asia")),
        (None, None, numbers(6, region="eu")),
        (1, "eu", numbers(7, region="eu")),
    ]
    for day, region, records in steps:
        for place in ("lake/", "db://wh/t"):
            export(records, day, region, place, partition_cols=["region"])
        assert held(wh) == sorted(target("lake/").load()["n"])
    assert held(wh) == [5, 6, 7]


def test_a_result_that_is_reused_between_intervals_is_written_once(connect):
    hook = connect("sqlite")

    @task
    def shops() -> DataFrame:
        return DataFrame(numbers(1))

    @pipeline
    def daily(interval_start: datetime):
        return shops(result="db://wh/t")

    for day in (1, 2, 1):
        daily.task(datetime(2026, 3, day)).run()
    assert held(hook) == [1]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_value_that_would_change_is_refused(connect, kind):
    hook = connect(kind)
    hook.execute("CREATE TABLE t (n INTEGER, m NUMERIC(6, 2), r REAL, d DATE, s TIMESTAMP(0), b BOOLEAN)")
    good = {"n": 2.0, "m": 0.1 + 0.2, "r": 0.1, "d": "2026-03-01", "s": datetime(2026, 3, 1, 5), "b": True}
    target("db://wh/t").dump([good])
    bad = [
        ("n", 1.5), ("n", "007"), ("n", "1.5"), ("n", 2**40), ("m", Decimal("1.005")), ("m", 1.234), ("r", 0.123456789012),
        ("d", datetime(2026, 3, 1, 5)), ("d", "2026-03-01 05:00"), ("s", datetime(2026, 3, 1, 5, 0, 0, 5)), ("b", 2),
    ]  # fmt: skip
    for name, value in bad:
        with pytest.raises(TargetError, match="cannot write db://wh/t"):
            target("db://wh/t").dump([good | {name: value}])
    assert held(hook, "n, m") == [(2, Decimal("0.30"))]


def test_a_column_that_was_empty_takes_its_type_from_its_first_value(wh):
    export(numbers(1, note=float("nan"), size=None), day=1)
    export(numbers(2, note="late", size=5), day=2)
    export(numbers(3, note="x", size=6), day=1)
    assert held(wh, "n, note, size") == [(2, "late", 5), (3, "x", 6)]


def test_one_address_with_a_schema_serves_on_every_database(wh):
    schema = f"new_{wh.schema}"
    for value in (1, 2):
        export(numbers(value), to=f"db://wh/{schema}.t")
    export(numbers(3))
    assert target(f"db://wh/{schema}.t").load(list) == numbers(2) and held(wh) == [3]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_midnight_keeps_its_day_in_any_zone(connect, kind):
    hook = connect(kind)
    hook.execute("CREATE TABLE t (n DATE)")
    target("db://wh/t").dump(DataFrame({"n": [Timestamp("2026-03-01", tz="Europe/Oslo")]}))
    assert held(hook) == [date(2026, 3, 1)]


def test_chunks_are_one_transaction(wh):
    @task(result=output.save_options("db", key=["n"]))
    def pieces(values: list) -> Chunks[DataFrame]:
        for value in values:
            yield DataFrame(numbers(value))

    pieces.task([1, 2]).run(set={"result": "db://wh/t"})
    with pytest.raises(RunError, match="repeat the n"):
        pieces.task([3, 4, 3]).run(set={"result": "db://wh/t"})
    assert held(wh) == [1, 2]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "pgbouncer"])
def test_writers_at_the_same_time_take_turns(connect, kind):
    hook = connect(kind)

    def write(number):
        target(f"db://wh/{'tu'[number % 2]}").dump(DataFrame(numbers(number % 4, 9)), slice=Slice(str(number % 4)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    assert held(hook) == [0, 2, 9, 9]


def test_what_cannot_be_meant_is_refused(connect):
    hook = connect("sqlite")
    hook.execute("CREATE VIEW t AS SELECT 1 AS n")
    with pytest.raises(RunError, match="it is a view"):
        export(numbers(1))
    for options, message in (
        ({"to": "db://hw/t"}, "no connection 'hw'"),
        ({"keys": ["n"]}, "Did you mean 'key'"),
        ({"if_exists": "append"}, "replace"),
    ):
        with pytest.raises(PlanError, match=message):
            export(numbers(1), **options)
    with pytest.raises(PlanError, match="has nowhere to go"):
        rows.task([]).run(set={"result__options": {"key": ["n"]}})


def test_save_options_on_the_command_line_serve_files_too(project, dbnd):
    project.tasks(
        "import pandas as pd\n@task\ndef pair() -> pd.DataFrame:\n    return pd.DataFrame({'a': [1], 'b': [2]})"
    )
    dbnd("run", "pair", "--set", "result=out.csv", "--set", 'result__options={"sep": ";"}')
    assert (project / "out.csv").read_text().split() == ["a;b", "1;2"]


FLOW = """
schedule_interval: "@daily"
tasks:
  read:
    function: typhoon.relational.execute_query
    args: {hook: !Hook wh, query: !Py "f'SELECT n + {$VARIABLE.plus} AS n FROM source'", batch_size: 2}
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py $BATCH, keep_earlier: !Py $VARIABLE.keep}
  check:
    input: write
    function: typhoon.relational.execute_query
    args: {hook: !Hook wh, query: SELECT * FROM ready}
"""


def test_a_flow_that_runs_an_interval_again_does_not_double_its_rows(wh, project):
    project.write("variables.yml", "plus: 0\nkeep: false")
    flow = load_flow(project.write("copy.yml", FLOW))
    wh.write_table("source", numbers(1, 1, 1, 2, 3))

    def run(day, **variables):
        flow.run(set={"interval_start": datetime(2026, 3, day), **variables})

    with pytest.raises(RunError):
        run(1)
    assert held(wh)
    wh.execute("CREATE TABLE ready (n INTEGER)")
    run(1)
    assert held(wh) == [1, 1, 1, 2, 3]
    wh.execute("DELETE FROM source WHERE n < 3")
    run(2)
    run(1)
    run(1, plus=1)
    assert held(wh) == [3, 3, 4]
    run(1, keep=True)
    run(1, keep=True)
    assert held(wh) == [3, 3, 3, 3, 4]


def copying(query, more=""):
    return f"""
schedule_interval: "@daily"
tasks:
  read:
    function: typhoon.relational.execute_query
    args: {{hook: !Hook wh, query: !Py "f'{query}'", batch_size: 2}}
  write:
    input: read
    function: typhoon.relational.write_table
    args: {{hook: !Hook wh, table_name: t, data: !Py $BATCH}}
{more}"""


DATED = "SELECT n FROM source WHERE n >= {$DAG_CONTEXT.interval_start.day}"
CONSUME = """
  consume:
    input: write
    function: typhoon.relational.execute_query
    args: {hook: !Hook wh, query: DELETE FROM source}
"""


@pytest.mark.filterwarnings("ignore:t keeps the rows")
@pytest.mark.parametrize(
    ("flow", "removed", "wanted"),
    [
        (copying(DATED), 2, [1, 3, 4]),
        (copying("SELECT n FROM source"), 0, [1, 2, 3, 4]),
        (copying("SELECT n FROM source WHERE n > (SELECT max(n) - 1 FROM t)"), 0, [1, 2, 3, 4]),
        (copying(f"{DATED} AND n NOT IN (SELECT n FROM t)"), 0, [1, 2, 3, 4]),
        (copying(DATED, CONSUME), 0, [1, 2, 3, 4]),
    ],
    ids=["by interval", "all", "watermark", "missing", "consumed"],
)
def test_by_default_a_flow_removes_only_rows_that_it_can_read_again(wh, project, flow, removed, wanted):
    flow = load_flow(project.write("copy.yml", flow))
    wh.write_table("t", numbers(0))
    wh.write_table("source", numbers(1, 2, 3))
    flow.run(set={"interval_start": datetime(2026, 3, 1)})
    wh.execute(f"DELETE FROM source WHERE n = {removed}")
    wh.write_table("source", numbers(4))
    flow.run(set={"interval_start": datetime(2026, 3, 1)})
    assert held(wh) == [0, *wanted]


def test_a_flow_that_deletes_its_rows_first_keeps_all_that_it_then_adds(wh, project):
    flow = load_flow(project.write("copy.yml", copying("SELECT n FROM source")))
    wh.write_table("t", numbers(0))
    for source in ([1, 2], [1, 1, 1, 2]):
        wh.execute("DELETE FROM t WHERE n > 0")
        wh.write_table("source", numbers(*source), if_exists="replace")
        flow.run(set={"interval_start": datetime(2026, 3, 1)})
        assert held(wh) == [0, *source]


@pytest.mark.parametrize(
    ("start", "end", "jobs"),
    [("def", "return", 1), ("def", "return", 2), ("def", "yield", 1), ("async def", "return", 1)],
)
def test_a_task_in_a_flow_does_not_double_its_rows_either(connect, project, start, end, jobs):
    hook = connect("sqlite")
    code = f"@task\n{start} load(hook, n: int):\n    {end} hook.write_table('t', [{{'n': n}}])"
    project.write("loading.py", f"from dbnd_like import task\n{code}")
    steps = """
schedule_interval: "@daily"
tasks:
  each: {function: typhoon.flow_control.branch, args: {branches: [1, 1, 2]}}
  load: {input: each, function: loading.load, args: {hook: !Hook wh, n: !Py $BATCH}}
"""
    flow = load_flow(project.write("load.yml", steps))
    for _ in range(2):
        flow.run(set={"interval_start": datetime(2026, 3, 1)}, jobs=jobs)
    hook.write_table("t", numbers(2))  # outside the flow, it just appends
    assert held(hook) == [1, 1, 2, 2]


DROPS = """
schedule_interval: "@daily"
tasks:
  files:
    function: typhoon.filesystem.list_directory
    args: {hook: !Hook drops}
  read:
    input: files
    function: typhoon.filesystem.read_data
    args: {hook: !Hook drops, path: !Py $BATCH}
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py "[{'n': int($BATCH.data)}]", keep_earlier: false}
"""


def test_a_recheck_of_one_changed_batch_keeps_the_rows_of_the_others(connect, project, dbnd):
    hook = connect("sqlite")
    project.edit(
        "connections.yml",
        '{"wh"',
        '{"drops": {"local": {"conn_type": "local_storage", "extra": {"base_path": "in"}}}, "wh"',
    )
    project.write("drops.yml", DROPS)
    for files, wanted in (
        ({"a": 1, "b": 2, "c": 3}, [1, 2, 3]),
        ({}, [1, 2, 3]),
        ({"b": 5}, [1, 3, 5]),
        ({"d": 7}, [1, 3, 5, 7]),
    ):
        for name, value in files.items():
            project.write(f"in/{name}", str(value))
        dbnd("schedule", "drops.yml", "--from", "2026-03-01", "--to", "2026-03-02", "--recheck", "3650d")
        assert held(hook) == wanted

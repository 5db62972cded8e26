from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dbnd_like import task
from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.postgres import PostgresHook
from dbnd_like.connectors.hooks.sqlite import SqliteHook


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def hook(request):
    if request.param == "sqlite":
        return SqliteHook("data/a.db")
    database = "wide" if request.param == "pgbouncer" else "postgres"
    return PostgresHook(**request.getfixturevalue(request.param) | {"extra": {"database": database}})


def mark(hook):
    return "?" if isinstance(hook, SqliteHook) else "%s"


def test_a_frame_comes_back_as_it_was_written(hook):
    frame = pd.DataFrame(
        {
            "n": [1, 2],
            "gaps": pd.array([2**62 + 1, None], dtype="Int64"),
            "x": [0.1, None],
            "code": ["007", None],
            "flag": [True, False],
            "day": [date(2026, 1, 2), None],
            "at": [datetime(2026, 1, 2, 3, 4, 5, 6), None],
            "took": [timedelta(seconds=1.5), None],
            "price": [Decimal("0.10"), Decimal("12345678901234567890.1")],
            "tags": [{"a": [1]}, ["é"]],
            "raw": [b"\0\xff", None],
        }
    )
    assert hook.write_table("t", frame) == 2
    pd.testing.assert_frame_equal(hook.read_table("t"), frame)


def test_decimals_compare_as_numbers(hook):
    prices = [Decimal(text) for text in ("9.50", "10.25", "100.00")]
    hook.write_table("t", [{"price": price} for price in prices])
    assert hook.execute("SELECT count(*), min(price) FROM t WHERE price > 10") == [(2, 10.25)]
    assert hook.read_table("t").price.tolist() == prices


def test_names_and_values_stay_text(hook):
    name, value = 'a"; DROP TABLE other; -- %s ?', "'); DROP TABLE other; --\t\\N"
    hook.write_table("other", [{"n": 1}])
    hook.write_table(name, [{name: value, "json": {"a": 1}}])
    assert hook.read_table(name)[name].tolist() == [value]
    assert hook.execute(f"SELECT {mark(hook)}", [value]) == [(value,)]
    assert hook.has_table("other")


def test_rows_may_come_in_any_form(hook):
    hook.write_table("t", [{"a": 1, "b": "x"}, {"a": 2}])
    hook.write_table("t", [("y", 3)], columns=["b", "a"])
    hook.write_table("t", pa.table({"a": [4], "b": ["z"]}))
    hook.write_table("t", pd.DataFrame({"a": [5], "b": ["i"]}).set_index("a"))
    hook.write_table("t", next(hook.query("SELECT 6 AS a, 'q' AS b")))
    assert hook.execute("SELECT * FROM t") == [(1, "x"), (2, None), (3, "y"), (4, "z"), (5, "i"), (6, "q")]


def test_what_becomes_of_an_existing_table(hook):
    hook.execute("CREATE TABLE t (a integer PRIMARY KEY); INSERT INTO t VALUES (1)")
    with pytest.raises(HookError, match="the table t exists"):
        hook.write_table("t", [{"a": 2}], if_exists="fail")
    with pytest.raises(HookError, match="cannot write the table t"):
        hook.write_table("t", [{"a": 2}, {"a": 2}], if_exists="delete_rows")
    with pytest.raises(HookError, match="cannot write the table t"):
        hook.write_table("t", [(1, 2)], columns=["twice", "twice"], if_exists="replace")
    assert hook.execute("SELECT * FROM t") == [(1,)]
    hook.write_table("t", [{"b": "new"}], if_exists="replace")
    assert hook.read_table("t").to_dict("records") == [{"b": "new"}]
    hook.write_table("t", [], if_exists="replace")
    assert hook.read_table("t").shape == (0, 1)


def test_a_database_can_be_written_while_a_query_streams_from_it(hook):
    hook.write_table("t", [(n,) for n in range(25)], columns=["n"])
    sizes = []
    for result in hook.query(f"SELECT n FROM t WHERE n >= {mark(hook)}", [2], batch_size=10, metadata="m"):
        assert (result.metadata, result.columns) == ("m", ["n"])
        sizes.append(hook.write_table("t", result))
    assert sizes == [10, 10, 3]


def test_writes_commit_before_their_rows_are_given(hook):
    hook.execute("CREATE TABLE t (n integer)")
    results = hook.query("WITH v(n) AS (VALUES (1), (2)) INSERT INTO t SELECT n FROM v RETURNING n", batch_size=1)
    assert next(results).batch == [(1,)]
    assert hook.execute("SELECT count(*) FROM t") == [(2,)]


def test_a_block_commits_only_if_it_succeeds(hook):
    hook.execute("CREATE TABLE t (n integer)")
    with hook as connection:
        connection.execute("INSERT INTO t VALUES (1)")
    with pytest.raises(KeyError), hook as connection:
        connection.execute("INSERT INTO t VALUES (2)")
        raise KeyError
    with pytest.raises(HookError, match="missing"):
        hook.execute("INSERT INTO t VALUES (3); INSERT INTO missing VALUES (4)")
    assert hook.execute("SELECT * FROM t") == [(1,)]


def test_writers_may_race_to_make_a_table(hook):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: hook.write_table("t", [{"n": n}]), range(8)))
    assert sorted(hook.read_table("t").n) == list(range(8))


def test_postgres_gives_rows_before_the_query_has_ended(postgres):
    results = PostgresHook(**postgres).query("SELECT 1 / (50 - n) FROM generate_series(1, 99) n", batch_size=10)
    assert len(next(results).batch) == 10
    with pytest.raises(HookError, match="division by zero"):
        list(results)


def test_postgres_keeps_instants_and_arrays(postgres):
    hook, row = PostgresHook(**postgres), {"at": datetime(2026, 1, 2, tzinfo=UTC), "list": [1, 2]}
    hook.execute("CREATE TABLE t (at timestamptz, list int[])")
    for table in ("t", "new"):
        hook.write_table(table, [row])
        assert hook.read_table(table).to_dict("records") == [row]
    with pytest.raises(HookError, match="would cut the name"):
        hook.write_table("x" * 64, [row])


def test_a_wrong_password_is_named_and_not_shown(postgres):
    with pytest.raises(HookError, match=r"postgres: cannot connect.*password authentication failed") as caught:
        PostgresHook(**{**postgres, "password": "not-the-one"}).execute("SELECT 1")
    assert "not-the-one" not in str(caught.value)


def test_a_column_that_starts_with_nulls_keeps_the_type_of_later_values(hook):
    for value in (None, None, 7, None, 8):
        hook.write_table("t", [{"n": value}])
    assert hook.execute("SELECT n FROM t WHERE n IS NOT NULL") == [(7,), (8,)]


def test_an_interval_selects_from_its_start_up_to_its_end(hook):
    hook.write_table("t", [{"at": datetime(2026, 1, 2, hour, tzinfo=UTC), "hour": hour} for hour in range(4)])
    interval = [datetime.fromisoformat(f"2026-01-02T0{hour}:00+02:00") for hour in (3, 5)]
    assert hook.execute(f"SELECT hour FROM t WHERE at >= {mark(hook)} AND at < {mark(hook)}", interval) == [(1,), (2,)]


@pytest.mark.parametrize(("first", "later"), [(1, "007"), (0.5, 2**60 + 1)])
def test_a_later_batch_is_not_changed_to_fit_the_table(hook, first, later):
    hook.write_table("t", [{"v": first}])
    with pytest.raises(HookError, match=f"column 'v' would change '{later}'"):
        hook.write_table("t", [{"v": later}])
    assert hook.execute("SELECT v FROM t") == [(first,)]


def test_whole_numbers_with_gaps_join_an_integer_column(hook):
    for values in ([1], [2, None]):
        hook.write_table("t", pd.DataFrame({"v": values}))
    assert hook.execute("SELECT v FROM t") == [(1,), (2,), (None,)]


def test_postgres_drops_neither_a_time_nor_a_zone(postgres):
    hook, noon = PostgresHook(**postgres), datetime(2026, 1, 2, 12)
    hook.write_table("t", [{"day": noon.date(), "at": noon}])
    hook.write_table("t", [{"at": datetime.fromisoformat("2026-01-02T15:00+03:00")}])
    assert hook.execute("SELECT DISTINCT at FROM t") == [(noon,)]
    with pytest.raises(HookError, match="would change '2026-01-02 12:00:00'"):
        hook.write_table("t", [{"day": noon}])


def test_a_column_given_twice_and_a_query_that_is_no_text_are_refused(hook):
    hook.write_table("t", [{"v": 1}])
    with pytest.raises(HookError, match=r"two columns|more than once"):
        hook.write_table("t", [(1, 2)], columns=["v", "v"])
    with pytest.raises(HookError, match="Give the SQL as text"):
        hook.execute(["SELECT 1"])


def test_a_task_sees_a_database_appear():
    @task
    def is_ready(hook) -> bool:
        return hook.has_table("t")

    hook = SqliteHook("later.db")
    assert not is_ready.task(hook).run().result
    hook.write_table("t", [{"v": 1}])
    assert is_ready.task(hook).run().result


def test_many_rows_arrive_in_order(hook):
    rows = [(n, f"r{n}", date(2026, 1, 1) + timedelta(n)) for n in range(1001)]
    hook.write_table("t", rows, columns=["n", "text", "day"])
    assert list(hook.read_table("t").itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize(
    "statement",
    ["/* a */ DROP TABLE t", "ALTER TABLE t ADD m integer", "WITH v(n) AS (VALUES (2)) INSERT INTO t SELECT n FROM v"],
)
def test_a_failed_block_undoes_any_first_statement(hook, statement):
    hook.write_table("t", [{"n": 1}])
    for run in (lambda connection: connection.execute, lambda connection: connection.cursor().execute):
        with pytest.raises(KeyError), hook as connection:
            run(connection)(statement)
            raise KeyError
        assert hook.execute("SELECT * FROM t") == [(1,)]


def test_the_last_statement_of_a_script_answers(hook):
    script = (
        "-- it's; a dump\nBEGIN; CREATE TABLE t (a text); INSERT INTO t VALUES (';'); COMMIT; SELECT * FROM t; -- end"
    )
    assert hook.execute(script) == [(";",)]


def test_a_sqlite_script_may_set_a_pragma_and_make_a_trigger():
    hook = SqliteHook("a.db")
    hook.execute(
        "CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE c (p REFERENCES p);"
        "CREATE TRIGGER noted AFTER DELETE ON p BEGIN SELECT 1; SELECT 2; END"
    )
    with pytest.raises(HookError, match="FOREIGN KEY"):
        hook.execute("PRAGMA foreign_keys = ON; INSERT INTO c VALUES (1)")


def test_sqlite_reads_beside_a_writer_without_waiting():
    hook = SqliteHook("a.db")
    with hook as connection:
        connection.execute("CREATE TABLE t (a)")
        assert hook.execute("WITH v AS (SELECT replace('a', 'a', 'update')) SELECT * FROM v") == [("update",)]


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("NUMERIC", "007"),
        ("STRING", "+4915112345678"),
        ("INTEGER", "12E3"),
        ("INTEGER", "12345678901234567891"),
        ("DECIMAL(30, 1)", Decimal("12345678901234567890.1")),
        ("REAL", Decimal("0.12345678901234567891")),
    ],
)
def test_sqlite_may_not_convert_a_value_by_the_name_of_its_type(declared, value):
    hook = SqliteHook("a.db")
    hook.execute(f"CREATE TABLE t (v {declared})")
    with pytest.raises(HookError, match="column 'v' would change"):
        hook.write_table("t", [{"v": value}])
    hook.write_table("t", [{"v": "12"}, {"v": Decimal("0.10")}, {"v": "x"}])
    assert hook.execute("SELECT v FROM t") == [(12,), (0.1,), ("x",)]


def test_no_digit_is_lost_between_floats_text_and_long_integers(hook):
    hook.write_table("t", [{"v": "a"}])
    hook.write_table("t", [{"v": 0.1 + 0.2}])
    assert hook.read_table("t").v.tolist() == ["a", "0.30000000000000004"]
    with pytest.raises(HookError, match="would change '1152921504606846977'"):
        hook.write_table("new", [{"v": 0.5}, {"v": 2**60 + 1}])
    hook.execute(f"CREATE TABLE n (v numeric); INSERT INTO n VALUES (0.5), ({2**60 + 1})")
    assert hook.read_table("n").v.tolist() == [0.5, 2**60 + 1]


def test_nanoseconds_are_neither_dropped_nor_taken_for_a_number(hook):
    hook.write_table("t", [{"took": np.timedelta64(10**9, "ns")}])
    assert hook.read_table("t").took.tolist() == [timedelta(seconds=1)]
    for values in (pd.to_datetime([1]), pd.to_timedelta([1])):
        with pytest.raises(HookError, match="would lose the nanoseconds"):
            hook.write_table("new", pd.DataFrame({"v": values}))


def test_postgres_gives_a_table_in_utc_whatever_the_zone_of_the_session(postgres, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    hook, frame = PostgresHook(**postgres), pd.DataFrame({"at": [datetime(2026, 1, 2, tzinfo=UTC)]})
    hook.write_table("t", frame)
    assert hook.read_table("t")["at"].dt.hour.tolist() == [0]

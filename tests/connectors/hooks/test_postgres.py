"""What is peculiar to PostgreSQL: poolers, and times that Python lacks."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.postgres import PostgresHook
from dbnd_like.connectors.hooks.sqlite import SqliteHook

SESSION = """
SELECT pg_backend_pid(), (SELECT array_agg(name || setting ORDER BY name) FROM pg_settings),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors WHERE name <> '')
"""


def tables_of(fields):
    rows = PostgresHook(**fields).execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [fields["schema"]])
    return sorted(name for (name,) in rows)


def test_nothing_is_left_for_the_next_client_of_a_pooler(pgbouncer):
    hook, other = PostgresHook(**pgbouncer), PostgresHook(**pgbouncer | {"schema": None})
    before = other.execute(SESSION)
    hook.write_table("t", [{"n": n} for n in range(3)])
    assert len(hook.read_table("t")) == len(list(hook.query("SELECT * FROM t", batch_size=1))) == 3
    with hook as connection:
        for n in range(10):
            connection.execute("INSERT INTO t VALUES (%s)", [n])
        connection.cursor().executemany("INSERT INTO t VALUES (%s)", [[1], [2]])
    assert other.execute(SESSION) == before
    assert not other.has_table("t")


@pytest.mark.parametrize("way", ["postgres", "pgbouncer"])
def test_every_transaction_has_the_schema(request, way):
    fields = request.getfixturevalue(way)
    hook = PostgresHook(**fields)
    script = "BEGIN; CREATE TABLE a (); /* ; */ COMMIT; CREATE TABLE b (); SELECT '; commit; ', $x$; end; $x$"
    assert hook.execute(script) == [("; commit; ", "; end; ")]
    with hook as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE c (n int)")
        connection.commit()
        cursor.executemany("INSERT INTO c VALUES (%s)", [[1]])
        cursor.execute("COMMIT")
        with connection.transaction():
            cursor.execute("CREATE TABLE d ()")
        with cursor.copy("COPY c FROM STDIN") as copy:
            copy.write_row([2])
        connection.commit()
        connection.autocommit = True
        assert list(cursor.stream("SELECT * FROM c")) == [(1,), (2,)]
        for statement in ("CREATE TABLE e ()", "BEGIN", "CREATE TABLE undone ()", "ROLLBACK", "CREATE TABLE f ()"):
            cursor.execute(statement)
    assert tables_of(fields) == list("abcdef")


def test_what_cannot_run_in_a_transaction(postgres, pgbouncer):
    PostgresHook(**postgres).execute("CREATE TABLE t ()")
    PostgresHook(**postgres).execute("VACUUM t")
    with pytest.raises(HookError, match="behind a pooler only a transaction can have the schema"):
        PostgresHook(**pgbouncer).execute("VACUUM t")
    for schema in (None, "public"):
        assert PostgresHook(**pgbouncer | {"schema": schema}).execute(f"VACUUM {postgres['schema']}.t") == []


def test_writers_take_turns_whatever_the_servers_isolation(postgres):
    extra = {"database": "postgres", "options": "-c default_transaction_isolation=serializable"}
    hook = PostgresHook(**postgres | {"extra": extra})
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: hook.write_table("t", [{"n": n}], if_exists="delete_rows"), range(12)))
    assert len(hook.read_table("t")) == 1


def test_infinite_times_are_read_and_written_back(postgres):
    hook = PostgresHook(**postgres)
    hook.execute("""
        CREATE TABLE t (day date, at timestamp, zoned timestamptz);
        INSERT INTO t VALUES ('infinity', 'infinity', 'infinity'), ('-infinity', '-infinity', '-infinity'),
            ('9999-12-31', '9999-12-31', '2026-03-01Z'), (NULL, NULL, NULL)
    """)
    frame = hook.read_table("t")
    assert frame.iloc[0].tolist() == [date.max, datetime.max, datetime.max.replace(tzinfo=UTC)]
    assert frame.iloc[1].tolist() == [date.min, datetime.min, datetime.min.replace(tzinfo=UTC)]
    for data in (frame, next(hook.query("SELECT * FROM t", batch_size=9))):
        hook.write_table("copy", pickle.loads(pickle.dumps(data)), if_exists="replace")
        assert hook.execute("SELECT * FROM t EXCEPT SELECT * FROM copy") == []
        assert SqliteHook("a.db").write_table("t", data) == 4


def test_other_times_that_python_lacks_stay_text(postgres):
    extra = {"database": "postgres", "options": "-c DateStyle=German -c IntervalStyle=iso_8601 -c extra_float_digits=0"}
    hook = PostgresHook(**postgres | {"extra": extra})
    hook.execute("""
        CREATE TABLE t (day date, at timestamptz, clock time, took interval, days date[], x float8);
        INSERT INTO t VALUES
            ('0044-03-15 BC', '10000-01-01Z', '24:00', '100000000 years', '{infinity}', 0.30000000000000004)
    """)
    texts = ["0044-03-15 BC", "10000-01-01 00:00:00+00", "24:00:00", "100000000 years"]
    assert hook.read_table("t").iloc[0].tolist() == [*texts, [date.max], 0.1 + 0.2]

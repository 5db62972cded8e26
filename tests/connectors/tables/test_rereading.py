"""A flow that runs an interval again removes its earlier rows only if it can read them again."""

import json
from datetime import datetime

import pytest

from dbnd_like import RunError
from dbnd_like.connectors.connections import find_hook
from dbnd_like.flows import load_flow

pytestmark = pytest.mark.filterwarnings("ignore:t keeps the rows")

FILES = """
schedule_interval: "@daily"
tasks:
  files:
    function: typhoon.filesystem.glob
    args: {hook: !Hook drops, pattern: !Py "$DAG_CONTEXT.ds + '*'"}
  read:
    input: files
    function: typhoon.filesystem.read_data
    args: {hook: !Hook drops, path: !Py $BATCH}
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py "[{'n': int($BATCH.data)}]"}
"""
OWN = """
import glob, os, sqlite3
from pathlib import Path

def remove(fails=False):
    for path in glob.glob("in/*"):
        os.remove(path)
    assert not fails

def report():
    Path("report.txt").write_text("done")

def parse(name):
    return [{"n": int(Path("in" + name).read_text())}]

def empty():
    for path in glob.glob("in/*"):
        Path(path).write_text("")

def fetch(day):
    return [{"n": int(Path(path).read_text())} for path in glob.glob(f"in/{day}*")]

def run(sql):
    with sqlite3.connect("source.db") as connection:
        connection.execute(sql)
    connection.close()
"""
EMPTY = "function: typhoon.filesystem.write_data, args: {hook: !Hook drops, path: '2026-03-01', data: ''}"
LISTED = """
schedule_interval: "@daily"
tasks:
  files:
    function: typhoon.filesystem.glob
    args: {hook: !Hook drops, pattern: !Py "$DAG_CONTEXT.ds + '*'"}
  read: {input: files, function: own.parse, args: {name: !Py $BATCH}}
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py $BATCH}
"""
FETCHED = """
schedule_interval: "@daily"
tasks:
  read: {function: own.fetch, read_only: true, args: {day: !Py $DAG_CONTEXT.ds}}
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py $BATCH}
"""
QUERIED = """
schedule_interval: "@daily"
tasks:
  read:
    function: typhoon.relational.execute_query
    args:
      hook: !Hook source
      query: SELECT sum(n) AS n FROM s WHERE n >= ?
      query_params: [!Py $DAG_CONTEXT.ts.day]
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py $BATCH}
"""


@pytest.fixture
def run(project, connect):
    """Runs 1 March of a flow, with a step after the write. Gives the table's numbers."""
    wh = connect("sqlite")
    more = {
        "drops": {"local": {"conn_type": "local_storage", "extra": {"base_path": "in"}}},
        "source": {"local": {"conn_type": "sqlite", "extra": {"database": "source.db"}}},
    }
    project.edit("connections.yml", '{"wh"', f'{json.dumps(more)[:-1]}, "wh"')
    project.write("own.py", OWN)

    def run(flow, last="function: own.report", **options):
        path = project.write("load.yml", f"{flow}  last: {{input: write, {last}}}")
        load_flow(path).run(set={"interval_start": datetime(2026, 3, 1)}, **options)
        return sorted(wh.read_table("t").n)

    return run


@pytest.mark.parametrize(
    ("flow", "last", "wanted"),
    [
        (FILES, "function: own.report", [2]),
        (FILES, "function: own.remove", [1, 2]),
        (FILES, "function: typhoon.debug.echo, args: {data: !Py own.remove()}", [1, 2]),
        (FILES, EMPTY, [1, 2]),
        (LISTED, "function: own.report", [2]),
        (LISTED, "function: own.empty", [1, 2]),
        (FETCHED, "function: own.report", [2]),
        (FETCHED, "function: own.remove", [1, 2]),
    ],
    ids=["kept", "removed", "by an expression", "emptied", "listed", "listed, emptied", "fetched", "fetched, removed"],
)
def test_a_new_file_of_the_same_name_is_a_correction_unless_the_flow_took_the_last_away(
    run, project, flow, last, wanted
):
    project.write("in/2026-03-01", "1")
    run(flow, last)
    project.write("in/2026-03-01", "2")
    assert run(flow, last) == wanted


def test_a_run_that_removes_its_files_and_fails_keeps_its_rows(run, project):
    project.write("in/2026-03-01", "1")
    with pytest.raises(RunError):
        run(FILES, "function: own.remove, args: {fails: true}")
    project.write("in/2026-03-01", "2")
    assert run(FILES) == [1, 2]


@pytest.mark.parametrize(("flow", "options"), [(FILES, {"jobs": 2}), (FETCHED, {})], ids=["built-in", "own"])
def test_rows_stay_if_somebody_else_has_removed_their_file(run, project, flow, options):
    project.write("in/2026-03-01a", "1")
    run(flow, **options)
    (project / "in/2026-03-01a").unlink()
    project.write("in/2026-03-01b", "2")
    assert run(flow, **options) == [1, 2]
    project.write("in/2026-03-01b", "3")
    assert run(flow) == [1, 3]


@pytest.mark.parametrize(("sql", "wanted"), [("DELETE FROM s", [1, 2]), ("CREATE TABLE IF NOT EXISTS log (n)", [3])])
def test_rows_stay_if_the_flow_deletes_their_source_by_a_connection_of_its_own(run, sql, wanted):
    for n in (1, 2):
        find_hook("source").write_table("s", [{"n": n}])
        found = run(QUERIED, f"function: own.run, args: {{sql: '{sql}'}}")
    assert found == wanted


ASKING = """
schedule_interval: "@daily"
tasks:
  ask:
    function: typhoon.relational.execute_query
    args: {hook: !Hook wh, query: QUERY, batch_size: SIZE}
  write:
    input: ask
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: t, data: !Py $BATCH, keep_earlier: false}
"""
TAKE = "CREATE FUNCTION take() RETURNS SETOF bigint LANGUAGE sql AS 'DELETE FROM s RETURNING n'"


@pytest.mark.parametrize(
    ("kind", "set_up", "query", "size", "is_repeated"),
    [
        ("postgres", TAKE, "SELECT n FROM take() AS n", None, False),
        ("postgres", TAKE, "SELECT n FROM take() AS n", 5, False),
        ("postgres", "SELECT 1", "SELECT max(n) AS n, pg_notify('c', 'x')::text AS sent FROM s", None, False),
        ("postgres", "SELECT 1", "SELECT max(n) AS n, 'drop' AS update FROM s", 5, True),
        ("pgbouncer", "SELECT 1", "SELECT max(n) AS n FROM s", None, True),
        ("duckdb", "CREATE SEQUENCE q; CREATE MACRO next() AS nextval('q')", "SELECT next() AS n", None, False),
        ("duckdb", "SELECT 1", "WITH a AS (SELECT 1) DELETE FROM s RETURNING n", None, False),
        ("duckdb", "SELECT 1", "FROM s SELECT max(n) AS n", None, True),
        ("sqlite", "SELECT 1", "WITH a AS (SELECT 1) DELETE FROM s RETURNING n", None, False),
        ("sqlite", "SELECT 1", "SELECT max(n) AS n FROM s WHERE 'a' <> 'delete'", None, True),
    ],
)
def test_a_recheck_repeats_a_query_only_if_it_wrote_nothing(
    connect, project, dbnd, kind, set_up, query, size, is_repeated
):
    wh = connect(kind)
    project.write("ask.yml", ASKING.replace("QUERY", json.dumps(query)).replace("SIZE", json.dumps(size)))
    for n in (1, 2):
        wh.write_table("s", [{"n": n}])
        wh.execute(set_up if n == 1 else "SELECT 1")
        dbnd("schedule", "ask.yml", "--from", "2026-03-01", "--to", "2026-03-02", "--recheck", "3650d")
    assert wh.read_table("t").n.tolist() == [2 if is_repeated else 1]

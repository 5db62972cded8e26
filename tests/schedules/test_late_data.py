"""`--recheck`, and what a schedule keeps for each interval."""

import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import datetime

import pytest
from typer.testing import CliRunner

from dbnd_like.cli.app import make_app

TASKS = """
import os, sqlite3
from contextlib import closing, suppress
from datetime import date, datetime
from pandas import DataFrame
from dbnd_like.flow_control import branch

def execute(*arguments):
    with closing(sqlite3.connect("wh.db")) as connection, connection:
        return connection.execute(*arguments).fetchall()

@task
def total(orders: DataFrame) -> int: return int(orders.units.sum())

@task
def clear(day: date): execute("delete from sales where day = ?", [str(day)])

@task
def insert(day: date, units: int): execute("insert into sales values (?, ?)", [str(day), units])

@task
def announce(day: date) -> str:
    with open("sent.txt", "a") as file:
        file.write(f"{day:%d} ")
    return "sent"

@pipeline
def daily(interval_start: date, execution_time: datetime):
    announce(interval_start)
    clear(interval_start)
    insert(interval_start, total(f"drops/{interval_start}.csv"))

@task
def sized(interval_start: date):
    with suppress(FileNotFoundError):
        execute("insert into sales values (?, ?)", [str(interval_start), os.path.getsize(f"extra/{interval_start}")])
    execute("select 1")

@task(result=output.csv)
def kept(orders: DataFrame) -> DataFrame: return orders

@pipeline
def exported(interval_start: date): return kept(f"drops/{interval_start}.csv")

@task
def extract(day: date) -> list: return [units for (units,) in execute("select units from source where day = ?", [str(day)])]

@pipeline
def copied(interval_start: date):
    clear(interval_start)
    insert(interval_start, branch(extract(interval_start)))
"""
FLOW = """
schedule_interval: "@daily"
tasks:
  read:
    function: typhoon.relational.execute_query
    args:
      hook: !Hook wh
      batch_size: 1
      query: !Py f"select day, units from source where day = '{$DAG_CONTEXT.ds}'"
  write:
    input: read
    function: typhoon.relational.write_table
    args: {hook: !Hook wh, table_name: sales, data: !Py $BATCH}
  tell:
    input: read
    function: functions.tell
    args: {row: !Py $BATCH.batch}
"""


def sql(query):
    with closing(sqlite3.connect("wh.db")) as connection, connection:
        return connection.execute(query).fetchall()


def sales():
    return [units for (units,) in sql("select units from sales order by day, units")]


@pytest.fixture
def schedule(project, time_machine):
    """`dbnd schedule` on 4 March. Gives all that it printed."""
    project.tasks(TASKS)
    sql("create table sales (day text, units integer)")
    sql("create table source (day text, units integer)")
    for day in (1, 2, 3):
        project.write(f"drops/2026-03-0{day}.csv", f"units\n{day}")
        sql(f"insert into source values ('2026-03-0{day}', {day})")
    time_machine.move_to(datetime.fromisoformat("2026-03-04T06:00Z").timestamp())

    def run(name, *arguments, code=0):
        time_machine.shift(60)
        arguments = arguments or ("--once", "--recheck", "7d")
        result = CliRunner().invoke(make_app(), ["schedule", name, "--every", "@daily", *arguments])
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_only_a_day_that_changed_does_work(schedule, project):
    schedule("daily", "--from", "2026-03-01")
    assert schedule("daily") == ""
    for units in (20, 2):  # the second time, every result is in the store, and the table is still out of date
        project.write("drops/2026-03-02.csv", f"units\n{units}")
        said = schedule("daily")
        assert sales() == [1, units, 3]
        assert said.count("rechecked") == 1
        assert "drops/2026-03-02.csv changed" in said or units == 2
        assert schedule("daily") == ""
    shutil.rmtree(project / ".dbnd")
    schedule("daily")
    assert (project / "sent.txt").read_text() == "01 02 03 "


def test_an_idle_recheck_leaves_no_run_in_the_history(schedule, project, dbnd):
    schedule("exported", "--from", "2026-03-01")
    schedule("exported")
    assert len(dbnd.json("runs")) == 3
    project.write("drops/2026-03-03.csv", "units\n30")
    schedule("exported")
    assert len(dbnd.json("runs")) == 4


def test_a_step_that_looked_at_the_size_of_a_file_sees_it_come(schedule, project):
    schedule("sized", "--from", "2026-03-03")
    project.write("extra/2026-03-03", "12345")
    schedule("sized")
    assert schedule("sized") == ""
    assert sales() == [5]


def test_the_period_and_a_dry_run(schedule, project):
    schedule("daily", "--from", "2026-03-01")
    project.write("drops/2026-03-01.csv", "units\n10")
    assert schedule("daily", "--once", "--recheck", "2d") == ""
    assert schedule("daily", "--dry-run", "--recheck", "2d").count("to recheck") == 2
    assert "such as 7d" in schedule("daily", "--once", "--recheck", "7", code=2)
    schedule("daily", "--once", "--recheck", "3d")
    assert sales() == [10, 2, 3]


def test_a_day_that_was_passed_over_runs_when_its_file_comes(schedule, project):
    (project / "drops/2026-03-02.csv").rename("late.csv")
    schedule("daily", "--from", "2026-03-01", "--keep-going", code=2)
    assert "tried again" in schedule("daily", code=2)
    (project / "late.csv").rename("drops/2026-03-02.csv")
    schedule("daily")
    assert (sales(), (project / "sent.txt").read_text()) == ([1, 2, 3], "01 03 02 ")


def test_a_recheck_that_failed_half_way_is_done_again_in_full(schedule, project):
    schedule("daily", "--from", "2026-03-01")
    project.write("drops/2026-03-02.csv", "units\n20")
    sql("create trigger refuse before insert on sales begin select raise(abort, 'no'); end")
    schedule("daily", code=1)
    assert sales() == [1, 3]
    sql("drop trigger refuse")
    project.write("drops/2026-03-02.csv", "units\n2")
    schedule("daily")
    assert (sales(), (project / "sent.txt").read_text()) == ([1, 2, 3], "01 02 03 ")


def test_nothing_is_repeated_for_want_of_a_trace(schedule, project):
    schedule("daily", "--from", "2026-03-01")
    for path in (project / "dbnd-data/schedules").glob("daily-*/*.json"):
        path.unlink()
    assert "insert is not repeated" in schedule("daily")
    assert schedule("daily") == ""
    assert (sales(), (project / "sent.txt").read_text()) == ([1, 2, 3], "01 02 03 ")
    project.write("drops/2026-03-02.csv", "units\n20")
    schedule("daily")
    assert sales() == [1, 20, 3]


def test_a_task_that_reads_is_repeated_once_it_says_so(schedule, project):
    schedule("copied", "--from", "2026-03-01")
    sql("insert into source values ('2026-03-02', 7)")
    assert "read_only=True" in schedule("copied")
    project.edit("tasks.py", "@task\ndef extract", "@task(read_only=True)\ndef extract")
    del sys.modules["tasks"]
    schedule("copied")
    assert sales() == [1, 2, 7, 3]
    assert schedule("copied") == ""
    sql("delete from source where units = 7")
    schedule("copied")
    assert sales() == [1, 2, 3]


def test_a_flow(schedule, project):
    project.write("flow.yml", FLOW)
    project.write("functions.py", "def tell(row): print('told', row[0][1])")
    project.write("connections.yml", "wh: {local: {conn_type: sqlite, extra: {database: wh.db}}}")
    assert schedule("flow.yml", "--from", "2026-03-01").count("told") == 3
    assert schedule("flow.yml") == ""
    sql("insert into source values ('2026-03-02', 7)")
    assert [line for line in schedule("flow.yml").splitlines() if "told" in line] == ["told 7"]
    assert sales() == [1, 2, 7, 3]


def test_exports_are_kept_for_each_interval_and_a_shared_one_stays_the_newest(schedule, project):
    latest = ("--set", "result=latest.csv")
    schedule("exported", "--from", "2026-03-01", *latest)
    written = (project / "latest.csv").stat().st_ino, (project / "latest.csv").stat().st_ctime_ns
    assert schedule("exported", "--once", "--recheck", "7d", *latest) == ""
    assert ((project / "latest.csv").stat().st_ino, (project / "latest.csv").stat().st_ctime_ns) == written
    project.write("drops/2026-03-01.csv", "units\n10")
    schedule("exported", "--once", "--recheck", "7d", *latest)
    files = [*sorted(project.root.glob("outputs/kept/2026-03-0?/result.csv")), project / "latest.csv"]
    assert [file.read_text().split()[1] for file in files] == ["10", "2", "3", "3"]


def test_a_reason_names_the_file_though_other_days_ran_since(schedule, project, dbnd):
    def reason(day):
        return dbnd.json("run", "total", "--orders", f"drops/2026-03-0{day}.csv")["tasks"][0]["reason"]

    reason(1), reason(2)
    project.write("drops/2026-03-01.csv", "units\n10")
    assert reason(1) == "drops/2026-03-01.csv changed"

import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dbnd_like.cli.app import make_app
from tests.processes import WINDOWS, InTerminal

FLOW = """\
schedule_interval: rate(1 hour)
tasks:
  note:
    function: functions.note
    args: {start: !Py $DAG_CONTEXT.interval_start, end: !Py $DAG_CONTEXT.interval_end}
"""
FUNCTIONS = """
def note(start, end):
    assert not os.path.exists(f"fail-{start:%H}")
    print(f"{start:%d %H}-{end:%H}{start:%z}".removesuffix("+0000"), flush=True)
"""


@pytest.fixture
def schedule(project, time_machine):
    """`dbnd schedule` at a time of March 2026. Gives the intervals that ran."""
    project.write("flow.yml", FLOW)
    project.tasks(FUNCTIONS, "functions.py")

    def at(now, *arguments, code=0, name="flow.yml", says=""):
        time_machine.move_to(datetime.fromisoformat(f"2026-03-{now}Z").timestamp())
        result = CliRunner().invoke(make_app(), ["schedule", name, *arguments])
        assert result.exit_code == code, result.stderr
        assert says in result.stderr
        return result.stdout.splitlines()

    return at


def test_each_interval_runs_once_and_missed_ones_are_caught_up(schedule, project):
    assert schedule("01T10:20", "--once") == ["01 09-10"]
    assert schedule("01T10:59", "--once") == []
    shutil.rmtree(project / ".dbnd")
    assert len(schedule("01T13:00", "--dry-run")) == 3
    assert schedule("01T13:00", "--once") == ["01 10-11", "01 11-12", "01 12-13"]
    assert schedule("01T08:00", "--once") == []


def test_a_failed_interval_is_tried_again_before_later_ones(schedule, project):
    marker = project.write("fail-09", "")
    assert schedule("01T10:20", "--once", code=1) == []
    assert schedule("01T11:20", "--once", code=1) == []
    marker.rename("fail-11")
    assert schedule("01T13:20", "--once", "--keep-going", code=1) == ["01 09-10", "01 10-11", "01 12-13"]
    assert schedule("01T13:30", "--once") == []


def test_a_backfill_runs_complete_intervals_that_have_not_run(schedule):
    assert schedule("09T10:20", "--from", "2026-03-01T00:30", "--to", "2026-03-01T03:30") == ["01 01-02", "01 02-03"]
    wider = ("--from", "2026-03-01", "--to", "2026-03-01T04:00")
    assert schedule("09T10:20", *wider) == ["01 00-01", "01 03-04"]
    assert len(schedule("09T10:20", *wider, "--force")) == 4
    assert schedule("09T10:20", "--once") == ["09 09-10"]
    assert schedule("09T10:20", "--from", "2026-03-09T08:00", "--to", "2027-01-01") == ["09 08-09"]


def test_a_changed_schedule_covers_no_time_twice(schedule):
    schedule("01T10:20", "--once")
    assert schedule("03T01:00", "--once", "--every", "@daily") == ["01 10-00", "02 00-00"]


def test_a_time_zone(schedule):
    assert schedule("02T03:00", "--once", "--every", "1d", "--timezone", "America/New_York") == ["28 00-00-0500"]


def test_a_decorated_pipeline(schedule, project):
    source = """
    from datetime import date, datetime

    @task
    def labelled(end: datetime, task_target_date: date) -> str:
        return f"{task_target_date} until {end:%d}"

    @pipeline
    def nightly(interval_end: datetime):
        return labelled(interval_end)
    """
    project.tasks(source, "nightly_tasks.py")
    schedule("09T10:20", "--once", name="nightly", code=2, says="Give --every")
    lines = schedule("03T10:20", "--every", "@daily", "--from", "2026-03-01", name="nightly")
    assert lines == ["2026-03-01 until 02", "2026-03-02 until 03"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--to", "2026-03-01"], "--to needs --from"),
        (["--from", "yesterday"], "--from cannot be 'yesterday'"),
        (["--from", "2026-03-02", "--to", "2026-03-01"], "no complete interval"),
        (["--set", "nothing=1", "--keep-going"], "has no parameter 'nothing'"),
    ],
)
def test_bad_usage(schedule, arguments, words):
    assert schedule("09T10:20", *arguments, code=2, says=words) == []


def test_state_of_format_1_opens_and_other_state_is_left_alone(schedule, project):
    path = project.write(
        "dbnd-data/schedules/flow-53758d94337d.json",
        '{"format": 1, "name": "flow", "since": "2026-03-01T07:00:00+00:00",'
        ' "done": [["2026-03-01T07:00:00+00:00", "2026-03-01T08:00:00+00:00"]]}',
    )
    assert schedule("01T10:20", "--once") == ["01 08-09", "01 09-10"]
    for content, words in ((json.dumps({"format": 2}), "a newer release"), ("{", "Restore it")):
        path.write_text(content)
        assert schedule("01T12:20", "--once", code=2, says=words) == []
        assert path.read_text() == content


LOADING = """
from datetime import datetime

@task
def load(start: datetime, table: str = "sales", rate: float = 1.0, threads=parameter(significant=False, default=1)):
    return f"{start:%H} {table}"

@task
def other(n: int = 1): ...

@pipeline
def hourly(interval_start: datetime, note: str = ""):
    return load(interval_start)
"""


@pytest.fixture
def hourly(schedule, project):
    project.tasks(LOADING, "loading.py")
    for name in ("dev", "prod"):
        project.write(f"{name}.toml", f"[load]\ntable = '{name}'")
    return lambda now, *more, **options: schedule(now, "--every", "1h", "--once", *more, name="hourly", **options)


def test_other_settings_have_their_own_record_wherever_they_come_from(hourly, project, monkeypatch):
    assert hourly("01T10:20", "--config", "dev.toml") == ["09 dev"]
    assert hourly("01T10:20", "--config", "prod.toml", says="these settings are new") == ["09 prod"]
    assert hourly("01T10:20") == ["09 sales"]
    assert hourly("01T10:20", "--store", "elsewhere") == ["09 sales"]
    project.write("pyproject.toml", "[tool.dbnd.load]\ntable = 'toml'")
    assert hourly("01T10:20") == ["09 toml"]
    monkeypatch.setenv("DBND__LOAD__TABLE", "variable")
    assert hourly("01T10:20") == ["09 variable"]
    assert hourly("01T12:20", "--set", "load.table=prod") == ["10 prod", "11 prod"]


def test_the_same_settings_share_a_record_however_they_are_given(hourly, project, monkeypatch):
    assert hourly("01T10:20", "--config", "prod.toml", "--set", "load.rate=2") == ["09 prod"]
    project.write("conf/same.yml", "jobs: 1\nnote: ''\nload: {rate: 2.0, table: prod, threads: 8}\nother: {n: 2}")
    assert hourly("01T10:20", "--config", "conf/same.yml") == []
    project.write("pyproject.toml", "[tool.dbnd.load]\ntable = 'overruled'\nrate = 2")
    monkeypatch.setenv("DBND__LOAD__TABLE", "prod")
    assert hourly("01T12:20") == ["10 prod", "11 prod"]
    project.write("typo.toml", "[laod]\nrate = 3")
    assert hourly("01T13:20", "--config", "typo.toml", code=2, says="Did you mean 'load'") == []
    assert len(list((project / "dbnd-data/schedules").glob("*.json"))) == 1


def test_what_the_first_release_ran_runs_under_no_settings_again(hourly, project):
    shutil.copytree(Path(__file__).with_name("released"), project / "dbnd-data/schedules")  # 08 to 10 have run
    assert len(hourly("01T11:20", "--config", "dev.toml", "--dry-run")) == 1
    assert hourly("01T10:20", "--config", "dev.toml") == []
    assert hourly("01T12:20", "--config", "prod.toml") == ["10 prod", "11 prod"]
    assert hourly("01T12:20", "--config", "dev.toml") == ["10 dev", "11 dev"]
    assert hourly("20T12:20", "--set", "load.table=late") == ["11 late"]
    backfill = ("--from", "2026-03-01T07:00", "--to", "2026-03-01T10:00")
    assert hourly("20T12:20", "--set", "note=x", "--config", "dev.toml", *backfill) == ["07 dev", "08 dev", "09 dev"]
    assert hourly("20T12:20", *backfill) == ["07 sales"]


def test_a_scheduler_waits_for_ticks_and_keeps_a_second_one_out(project):
    project.write("flow.yml", FLOW.replace("1 hour", "1 second"))
    project.write("functions.py", "def note(start, end):\n    print(start, end, sep=',', flush=True)\n    input()\n")
    command = [sys.executable, "-m", "dbnd_like", "schedule", "flow.yml"]
    with InTerminal(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
        try:
            end = first.stdout.readline().strip().split(",")[1]
            second = project.dbnd("schedule", "flow.yml", "--once")
            assert (second.returncode, second.stdout) == (0, "")
            assert "another scheduler" in second.stderr
            print(file=first.stdin, flush=True)
            assert first.stdout.readline().startswith(end)
            first.ctrl_c()
            if WINDOWS:  # where Ctrl-C does not break into a read from a pipe
                first.communicate("\n", 60)
            assert first.wait(60) == 130
        finally:
            first.kill()


def test_a_ledger_does_not_let_a_password_be_guessed_and_outlives_the_store(schedule, project):
    project.write("variables.yml", "password: ''\nregion: north")
    folder = project / "dbnd-data/schedules"

    def digests(setting):
        """In a copy of the project that has neither the ledgers nor their key."""
        shutil.rmtree(folder, ignore_errors=True)
        schedule("01T10:20", "--once", "--set", setting)
        (file,) = folder.glob("*.json")
        return {file.name, *(json.loads(file.read_text())[name] for name in ("given", "effective"))}

    assert digests("password=abc123").isdisjoint(digests("password=abc123"))
    shutil.rmtree(project / ".dbnd")
    assert schedule("01T12:20", "--once", "--set", "password=abc123") == ["01 10-11", "01 11-12"]
    assert schedule("01T12:20", "--once", "--set", "password=abc124", says="settings are new") == ["01 11-12"]

    digests("region=south")
    shutil.rmtree(folder / ".key")
    assert schedule("01T12:20", "--once", "--set", "region=south") == ["01 10-11", "01 11-12"]

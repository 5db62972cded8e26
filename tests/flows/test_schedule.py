import json
import shutil
import signal
import subprocess
import sys
from datetime import datetime

import pytest
from typer.testing import CliRunner

from dbnd_like.cli import scheduling
from dbnd_like.cli.app import make_app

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
def schedule(project, monkeypatch):
    """`dbnd schedule` at a time of March 2026. Gives the intervals that ran."""
    project.write("flow.yml", FLOW)
    project.tasks(FUNCTIONS, "functions.py")

    def at(now, *arguments, code=0, name="flow.yml", says=""):
        monkeypatch.setattr(scheduling, "_now", lambda: datetime.fromisoformat(f"2026-03-{now}Z"))
        result = CliRunner().invoke(make_app(), ["schedule", name, *arguments])
        assert result.exit_code == code, result.stderr
        assert says in result.stderr
        return result.stdout.splitlines()

    return at


def test_each_interval_runs_once_and_missed_ones_are_caught_up(schedule, project):
    assert schedule("01T10:20", "--once") == ["01 09-10"]
    assert schedule("01T10:59", "--once", says="nothing is due") == []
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


def test_a_scheduler_waits_for_ticks_and_keeps_a_second_one_out(project):
    project.write("flow.yml", FLOW.replace("1 hour", "1 second"))
    project.write("functions.py", "def note(start, end):\n    print(start, end, sep=',', flush=True)\n    input()\n")
    command = [sys.executable, "-m", "dbnd_like", "schedule", "flow.yml"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        try:
            end = first.stdout.readline().strip().split(",")[1]
            second = project.dbnd("schedule", "flow.yml", "--once")
            assert (second.returncode, second.stdout) == (0, "")
            assert "another scheduler" in second.stderr
            print(file=first.stdin, flush=True)
            assert first.stdout.readline().startswith(end)
            first.send_signal(signal.SIGINT)
            assert first.wait(60) == 130
        finally:
            first.kill()

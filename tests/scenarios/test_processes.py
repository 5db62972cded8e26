"""Other processes, crashes, and what earlier releases wrote."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

import dbnd_like.scenarios as tp
from dbnd_like import UsageError
from dbnd_like.errors import StoreError
from dbnd_like.project.root import Project
from dbnd_like.scenarios.overview import overview

UNGUARDED = """
import dataclasses
import dbnd_like.scenarios as tp

@dataclasses.dataclass
class Plan:
    size: int

def grow(plan):
    assert type(plan) is Plan
    return Plan(plan.size * 2)

first, second, third = (tp.Config.configure_data_node(name) for name in ("first", "second", "third"))
tasks = [tp.Config.configure_task("grow", grow, first, second), tp.Config.configure_task("size", lambda plan: plan.size, second, third)]
config = tp.Config.configure_scenario_from_tasks("plans", tasks)
scenario = tp.create_scenario(config, first=Plan(2))
tp.submit(scenario)
assert all(type(one.second.read()) is Plan for one in tp.get_scenarios())
"""


def start(code):
    return subprocess.Popen(
        [sys.executable, "-c", f"import dbnd_like.scenarios as tp\n{code}"], stdout=subprocess.PIPE, text=True
    )


def test_a_scripts_scenario_is_read_and_submitted_elsewhere_with_todays_code(project, script):
    project.write("work/plans.py", UNGUARDED)
    assert project.python("work/plans.py").stderr == ""
    assert script("[one] = tp.get_scenarios(); print(one.second.read())") == "Plan(size=4)"
    assert script("print(*(task.status for task in tp.submit(tp.get_scenarios()[0]).tasks))") == "reused reused"
    project.edit("work/plans.py", "* 2", "* 30")
    assert script("[one] = tp.get_scenarios(); tp.submit(tp.get(one.id), jobs=2); print(one.third.read())") == "60"
    assert len(tp.get_scenarios()) == 1
    assert project.python("work/plans.py").stderr == ""
    project.edit("work/plans.py", "grow", "expand")
    with pytest.raises(UsageError, match=r"cannot find plans\.grow, the function of task 'grow'"):
        tp.submit(tp.get_scenarios()[0])


SCRIPT = """
from __future__ import annotations
import logging, os, pathlib
import dbnd_like.scenarios as tp
from dbnd_like import pipeline, task

log, RATE, EXTRA = logging.getLogger("demo"), 2, {"fee": 0}
print("starting")
pathlib.Path("sample.txt").write_text("sample")
if "NATIVE" in os.environ:
    __import__("pandas").DataFrame({"a": [1]}).to_parquet("sample.txt")
with open("runs.txt", "a") as file:
    file.write("ran ")
os.system("echo started>> runs.txt")

def waive():
    EXTRA["fee"] = 1

@task
def cost(units: int) -> int:
    log.debug("costing")
    return units * RATE + EXTRA["fee"]

@pipeline
def costs(units: int):
    return cost(units)

units = tp.create_scenario(costs, units=1, name="early")
log.info("made")
LATE = 10

@pipeline
def later(units: int):
    return cost(units + LATE)

tp.create_scenario(later, units=1, name="late")
"""


def test_a_scripts_own_work_is_not_done_again(project, script, monkeypatch):
    project.write("demo.py", SCRIPT)
    assert project.python("demo.py").stdout == "starting\n"
    project.write("sample.txt", "edited")
    monkeypatch.setenv("NATIVE", "1")
    assert script("print(*(tp.submit(one).result for one in tp.get_scenarios()))") == "2 22"
    made = project.python("-m", "dbnd_like", "scenarios", "create", "costs", "--set", "units=3")
    assert made.stdout.split() == [tp.get_scenarios()[2].id] and len(tp.get_scenarios()) == 3
    assert [(project / name).read_text() for name in ("sample.txt", "runs.txt")] == ["edited", "ran started\n"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("RATE = 3", "RATE"),
        ("for RATE in (3, 4): pass", "RATE"),
        ("EXTRA.update(fee=1)", "EXTRA"),
        ("fee = EXTRA.setdefault(1, 2)", "EXTRA"),
        ("waive()", "EXTRA"),
        ("def cost(units): return 0", "cost"),
    ],
)
def test_a_function_that_needs_the_rest_of_its_script_is_refused(project, change, name):
    project.write("demo.py", SCRIPT)
    import demo

    scenario = demo.units
    del sys.modules["demo"], demo
    project.write("demo.py", SCRIPT + change)
    with pytest.raises(UsageError, match=rf"need {name}, which demo\.py:{len(SCRIPT.splitlines()) + 1} changes"):
        tp.submit(scenario)
    assert scenario.units.read() == 1


def test_a_file_that_a_task_wrote_moves_with_the_project(project, monkeypatch, tmp_path):
    project.write(
        "reports.py",
        "from pathlib import Path\nfrom dbnd_like import output, pipeline, task\n"
        "@task(file=output[Path])\ndef report(n: int, file: Path):\n    file.write_text(str(n))\n"
        "@pipeline\ndef reports(n: int):\n    return {'one': report(n)}\n",
    )
    import reports

    scenario = tp.create_scenario(reports.reports, n=1)
    scenario.submit()
    first = scenario.one.read()
    scenario.n.write(2)
    scenario.submit()
    assert not first.exists()
    moved = shutil.copytree(project.root, tmp_path / "moved")
    monkeypatch.chdir(moved)
    monkeypatch.setenv("DBND_HOME", str(moved))
    for path in (tp.get(scenario.id).one.read(), tp.get(scenario.id).result.read()["one"]):
        assert path.is_relative_to(moved) and path.read_text() == "2"


def test_a_keyed_table_is_unchanged_by_a_killed_writer(node):
    data = node("sharded", shard_key=["k"])
    folder = Path(data.path)
    folder.mkdir(parents=True)
    litter = folder / f"shard-0000-{'0' * 32}.arrow"
    litter.write_bytes(b"half")
    assert not data.is_written and data.last_edit_date is None
    data.write([{"k": 1}])
    edits = data.edits
    litter.write_bytes(b"half")
    assert data.edits == edits and [edit.source for edit in edits] == ["write"]


def test_data_outlives_the_cache_and_a_move(my_config, project, script, tmp_path):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    tp.submit(scenario)
    shutil.rmtree(project / ".dbnd")
    moved = shutil.copytree(project.root, tmp_path / "moved")
    edited = scenario.orders.last_edit_date
    project.edit("sales.csv", "a,2", "a,200")
    code = f"one = tp.get({scenario.id!r}); print(one.orders.read(), one.orders.last_edit_date); one.days.write(1); one.submit(); print(one.orders.read())"
    assert script(code, cwd=moved) == f"30.0 {edited}\n3.0"


def test_edit_in_progress_is_seen_from_outside_and_clears_after_a_crash(project):
    project.write("slow.py", "import time\ndef wait(n):\n    print('started', flush=True)\n    time.sleep(60)\n")
    import slow

    n, late = (
        tp.Config.configure_data_node("n", default_data=1),
        tp.Config.configure_data_node("late", default_data="old"),
    )
    scenario = tp.create_scenario(
        tp.Config.configure_scenario_from_tasks("s", [tp.Config.configure_task("t", slow.wait, n, late)])
    )
    with start(f"tp.submit(tp.get({scenario.id!r}))") as child:
        try:
            assert child.stdout.readline() == "started\n"
            assert scenario.late.edit_in_progress and not scenario.n.edit_in_progress and scenario.late.read() == "old"
        finally:
            child.kill()
    assert not scenario.late.edit_in_progress and scenario.late.read() == "old"


@pytest.mark.parametrize("storage_type", ["pickle", "json"])
def test_killed_writers_leave_a_whole_value(node, storage_type):
    data = node(storage_type, default_data=(0,) * 20_000)
    for pause in (0.001, 0.011, 0.023):
        with start(
            f"node = tp.get({data.id!r})\nfor n in range(10**6):\n    node.write((n,) * 20_000)\n    print(n, flush=True)"
        ) as child:
            done = [child.stdout.readline()]
            time.sleep(pause)
            child.kill()
            done += child.stdout.readlines()
        value = data.read()
        assert value in [(int(done[-1]) + step,) * 20_000 for step in (0, 1)]
    data.write(())
    assert not list(Path(data.path).parent.glob(".draft*"))


def test_a_result_left_by_a_crash_is_no_hand_edit(my_config):
    scenario = tp.create_scenario(my_config.monthly_scenario_cfg)
    tp.submit(scenario)
    scenario.capacity.write(7)
    # Only at this node: those above it are written again too, if this process has other pandas options than a new one.
    is_last = f"os.path.abspath(b) == {os.path.abspath(scenario.orders.path)!r}"
    crash = f"import os\nreplace = os.replace\nos.replace = lambda a, b: (replace(a, b), {is_last} and os._exit(9))"
    with start(f"{crash}\ntp.submit(tp.get({scenario.id!r}))") as child:
        assert child.wait() == 9 and scenario.orders.read() == 7
    scenario.capacity.write(100)
    tp.submit(scenario)
    assert scenario.orders.read() == 30


def test_concurrent_writers_lose_nothing_though_a_task_reads_their_files():
    code = """
import os, pathlib, threading, time
def back_up():
    while not time.sleep(0.001):
        for path in pathlib.Path().glob("dbnd-data/scenarios/[cl]*[es]"):
            path.read_bytes()
threading.Thread(target=back_up, daemon=True).start()
log = tp.Config.configure_data_node("log", "json", scope="GLOBAL", default_data=(0, 0))
config = tp.Config.configure_scenario_from_tasks("s", [tp.Config.configure_task("t", len, log)], frequency="YEARLY")
for n in range(8):
    node = tp.create_scenario(config).log
    node.write((os.getpid(), n))
    assert type(node.read()) is tuple and node.edits[-1].source == "write"
"""
    children = [start(code) for _ in range(3)]
    assert [(child.communicate(), child.returncode)[1] for child in children] == [0, 0, 0]
    [log] = tp.get_data_nodes()
    assert len(tp.get_scenarios()) == 24 and sum(one.is_primary for one in tp.get_scenarios()) == 1
    assert len(log.edits) == 25 and log.edits[-1].summary == repr(log.read())


@pytest.mark.posix
def test_a_write_is_synced_before_it_returns(node, monkeypatch):
    data, synced, fsync = node(), [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    data.write(1)
    assert os.stat(os.path.dirname(data.path)).st_ino in synced[synced.index(os.stat(data.path).st_ino) :]


def test_a_newer_or_damaged_catalogue_is_left_alone(node, project):
    node()
    path = project / "dbnd-data/scenarios/catalogue.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="newer dbnd_like"):
        node()
    path.write_bytes(b"x" * 5000)
    with pytest.raises(StoreError, match="Restore it"):
        node()
    assert path.read_bytes() == b"x" * 5000


def test_the_overview_is_plain_and_touches_nothing(my_config, project, script):
    assert overview(Project.find()) == tp.get_scenarios() == [] and not (project / "dbnd-data").exists()
    a, b = (tp.create_scenario(my_config.monthly_scenario_cfg, datetime(2026, 3, 1), name) for name in "ab")
    tp.submit(a)
    b.sales_history.write([{"product": "c", "qty": 1}])
    before = {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}
    first, second = json.loads(
        script("""
import json, sys
from dbnd_like.project.root import Project
from dbnd_like.scenarios.overview import overview
import pickle
pickle.load = pickle.loads = None
print(json.dumps(overview(Project.find())))
assert not {"my_config", "pandas"} & set(sys.modules)
""")
    )
    assert before == {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}
    assert (first["name"], first["is_primary"], first["cycle"]["name"], second["is_primary"]) == (
        "a",
        True,
        "2026-03",
        False,
    )
    assert [one["data_nodes"]["orders"]["text"] for one in (first, second)] == ["30.0", "not written"]
    assert first["data_nodes"]["sales_history"]["text"] == "from sales.csv"
    assert second["data_nodes"]["sales_history"]["preview"]["rows"] == [["c", "1"]]


def test_data_of_format_1_opens(project):
    """Never write this fixture again: add one for each new format."""
    fixture = Path(__file__).parent / "format_1"
    shutil.copytree(fixture, project.root, dirs_exist_ok=True)
    (project / "data").rename(project / "dbnd-data")
    base, other, direct = tp.get_scenarios()
    assert (base.name, base.is_primary, other.is_primary, base.cycle.name) == ("base", False, True, "2026-Q1")
    assert base.start["qty"].tolist() == [2, 4] and other.start["qty"].tolist() == ["007"]
    for label in ("as_parquet", "as_sql", "as_pickle"):
        assert base.data_node(label).read().to_dict("records") == [{"id": 1, "word": "a"}]
    assert base.limit.properties == {"unit": "kg"} and base.limit.read() == {"most": 5}
    assert [(edit.source, edit.comment) for edit in base.limit.edits] == [("default", ""), ("write", "lower")]
    assert type(base.stock.read()).__name__ == "Stock" and base.stock.read().counts.tolist() == [2, 5]
    assert tp.get(base.stock.job_ids[0]).task_name == "stocking" and direct.result.read() == 6
    assert overview(Project.find())[0]["data_nodes"]["limit"]["text"] == "{'most': 5}"
    base.limit.write({"most": 9}), direct.factor.write(10)
    tp.submit(base), tp.submit(direct)
    assert base.stock.read().counts.tolist() == [2, 9] and direct.result.read() == 20
    assert tp.compare_scenarios(base, other) == {"start": {"count_rows": [2, 1]}}

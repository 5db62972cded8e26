"""Each folder in released/ is a project with the store that a release wrote. They are never regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dbnd_like.store.local import Store

RELEASED = sorted((Path(__file__).parent / "released").iterdir())


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name, autouse=True)
def released(request, project):
    shutil.copytree(request.param, project.root, dirs_exist_ok=True)
    (project / "store").rename(project / ".dbnd")


def test_its_history_and_results_load(project):
    shown = json.loads(project.dbnd("show", "last", "--json").stdout)
    assert [(task["name"], task["metrics"]) for task in shown["tasks"]] == [
        ("load", {}),
        ("total", {"rows": 2}),
        ("render", {}),
    ]
    assert "adding up" in project.dbnd("show", "last", "total").stdout
    code = "from dbnd_like import history; a, b, c = history.load_run().result; print(a.zip.tolist(), a.day[0].year, b, len(c))"
    assert project.python("-c", code).stdout == "['00501', '10001'] 2027 Total(units=11) 3000\n"


def test_its_runs_are_trials(dbnd):
    (trial,) = dbnd.json("trials", "report")
    assert (trial["task"], trial["status"], trial["rows"]) == ("total", "succeeded", 2)
    assert "orders=orders.csv" in dbnd("trials", "total")


def test_every_record_is_whole():
    with closing(sqlite3.connect(".dbnd/catalogue.sqlite")) as catalogue:
        keys = [key for (key,) in catalogue.execute("SELECT key FROM records")]
    with Store(".dbnd") as store:
        records = [record for key in keys for record in store.get(key)]
        assert len(records) == 3
        assert all(store.holds(stored) for record in records for stored in record.stored())


def test_new_runs_join_it(project):
    assert project.run("report").result[1] == {"units": 11}
    assert (project / "page.txt").read_text() == "11 units"
    assert len(json.loads(project.dbnd("runs", "--json").stdout)) == 2

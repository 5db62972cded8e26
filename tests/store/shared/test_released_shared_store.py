"""Each folder in released/ is a project with the shared store that a release wrote. They are never regenerated."""

import pickle
import shutil
import sys
from pathlib import Path

import pytest

from dbnd_like.graph.definitions import Pipeline
from dbnd_like.params.builder import MISSING
from dbnd_like.project.root import Project
from dbnd_like.store.opening import open_store

RELEASED = sorted((Path(__file__).parent / "released").iterdir())


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name)
def url(request, project, monkeypatch):
    shutil.copytree(request.param, project.root, dirs_exist_ok=True)
    project.edit("kinds.py", "connectors.rows", "connectors.hooks.rows")  # not a documented path; its pickles stay
    monkeypatch.syspath_prepend(project.root)
    return f"file://{project / 'shared'}"


@pytest.fixture
def values(project, url):
    """All that its tasks gave, as a machine loads it that has never used the store."""
    import kinds

    database, found = kinds.tables(), {}
    with open_store(Project.find(), url) as store:
        for file in (project / "shared/records").glob("*/*"):
            (record,) = store.get(file.name)
            for value in map(store.values.load, record.stored()):
                found |= {"page": value.read_text()} if isinstance(value, Path) else value or {}
    yield found
    database.drop_table("shops")


def test_data_loads(values):
    assert values["record"] == sys.modules["kinds"].Total(11)
    assert (len(values["days"]), str(values["days"][365])) == (1000, "1971-01-01")
    assert (values["texts"].dtype, values["texts"].fillna("").tolist()) == ("string[pyarrow]", ["a", ""])
    assert (values["rows"].metadata, values["rows"].columns, values["rows"].batch) == ("meta", ["n"], [(1,), (2,)])
    assert values["odd rows"].batch == [(sys.modules["kinds"],)]
    assert values["snapshot"]() == [1, 2]
    assert values["page"] == "11 units"


def test_hooks_targets_and_keyed_tables_load(values, project):
    values["hook"].write_table("t", [{"n": 1}])
    assert values["finder"]().execute("SELECT n FROM t") == [(1,)]
    project.write("orders.xyz", "units\n3\n")
    assert values["target"].load().units.tolist() == [3]
    assert values["database"].table_names() == ["shops"]
    assert values["retriever"].get_records_by_key(["north"]) == [{"shop": "north", "units": 3}]


def test_tasks_and_pipelines_load(values):
    assert values["task"].dbnd_run().result == 8
    assert pickle.loads(pickle.dumps(values["task"]))(5) == 10
    assert isinstance(values["pipeline"], Pipeline) and values["pipeline"].dbnd_run(3).result == 6
    assert values["missing"] is MISSING


def test_new_runs_join_it(project, url):
    before = {file for file in (project / "shared").rglob("*") if file.is_file()}
    project.run("render", "--set", "page=page.txt", "--store", url)
    assert (project / "page.txt").read_text() == "11 units"
    shutil.rmtree(project / ".dbnd")
    assert project.run("render", "--set", "page=page.txt", "--store", url).ran == []
    assert all(file.exists() for file in before)

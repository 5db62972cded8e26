"""One store serves a team whose Pythons and libraries differ."""

import os
import pickle
import runpy
import sys
from pathlib import Path

import pytest

from dbnd_like.fingerprint import snapshots
from targets import target

FOLDER = Path(__file__).parent / "other_versions"


def content(value):
    if isinstance(value, list):
        return list(map(content, value))
    return value.to_csv() if hasattr(value, "to_csv") else repr(value)


@pytest.mark.parametrize("name", ["python-3.11-pandas-2.2", "python-3.14-pandas-3.1"])
def test_values_that_other_versions_stored_load(project, name):
    python, kept, whole = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    from_file = target(project.write("whole.pickle", whole)).load()
    for key, value in runpy.run_path(str(FOLDER / "values.py"))["VALUES"].items():
        restored = snapshots.restore(kept[key][0], map(bytearray, kept[key][1]))
        if key == "scalars":  # a path of another system is a pure one
            value[-1], restored[-1], from_file[key][-1] = (one[-1].name for one in (value, restored, from_file[key]))
        assert content(restored) == content(from_file[key]) == content(value), key
    if python == sys.version_info[:2]:
        assert snapshots.restore(*kept["code"])() == 1
    else:
        with pytest.raises(pickle.UnpicklingError, match="compiled by Python"):
            snapshots.restore(*kept["code"])


def test_a_result_counts_on_the_libraries_of_its_objects(project, tmp_path):
    """As with `duckdb.sql(...).df()`: the task names one library, and returns an object of another."""

    def run(version):
        site = tmp_path / version / "site-packages"
        files = {
            "engine.py": "def frame():\n    import frames\n    return frames.make()",
            "engine-1.dist-info/METADATA": "",
            "frames.py": f"class Frame{version}: ...\nmake = Frame{version}",
            f"frames-{version}.dist-info/METADATA": "",
        }
        for name, text in files.items():
            project.write(site / name, text)
        return project.run("flow", env={"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])})

    project.tasks(
        """
        import engine
        @task
        def made(): return engine.frame()
        @task
        def named(frame): return type(frame).__name__
        @pipeline
        def flow(): return named(made())
        """
    )
    assert [run(version).result for version in "12"] == ["Frame1", "Frame2"]
    again = run("1")
    assert (again.result, again.ran) == ("Frame1", [])

"""A pytest plugin with one fixture, `dbnd_store`. It changes nothing in a test that does not ask for that."""

from pathlib import Path

import pytest


@pytest.fixture
def dbnd_store(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty store for this test's runs, and for processes that it starts. Gives the store's folder.

    The project's own results, history and `dbnd-data/` are not changed. Of those, only registered graphs are used.
    """
    import shutil

    from dbnd_like.project.root import Project

    real, data = Path(Project.find().data_folder), tmp_path_factory.mktemp("dbnd-data")
    for registered in ("graphs", "udfs"):
        if (real / registered).is_dir():
            shutil.copytree(real / registered, data / registered)
    monkeypatch.setenv("DBND_DATA", str(data))
    folder = tmp_path_factory.mktemp("dbnd-store")
    monkeypatch.setenv("DBND__STORE", str(folder))
    return folder

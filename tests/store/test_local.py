"""Records that were read ahead never hide newer ones."""

import pytest

from dbnd_like.store import batch, local
from dbnd_like.store.local import Store
from dbnd_like.store.records import Record


def record(run_id, key="key"):
    return Record(key, "task", run_id, 1.0, 0.0, "code", "", {}, [], (), "", None)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_AHEAD_SECONDS", 60)
    with Store(str(tmp_path / "store")) as store:
        store.put(record("old"))
        store.flush()
        yield store


@pytest.mark.parametrize("is_put_first", [False, True])
def test_a_record_that_this_run_replaces(store, monkeypatch, is_put_first):
    monkeypatch.setattr(batch, "_QUICK_IN_A_ROW", 0)  # so that it waits for its commit
    if is_put_first:
        store.put(record("new"))
    store.read_ahead(["key"])
    if not is_put_first:
        store.put(record("new"))
    assert [one.run_id for one in store.get("key")] == ["new"]


@pytest.mark.parametrize("is_locked", [False, True])
def test_a_record_that_another_run_replaces_shows_soon_and_under_the_lock(store, monkeypatch, is_locked):
    if not is_locked:
        monkeypatch.setattr(local, "_AHEAD_SECONDS", -1)
    store.read_ahead(["key", "absent"])
    with Store(store.folder) as other:
        other.put(record("new"))
        other.put(record("new", "absent"))
    if is_locked:
        assert store.lock("key")
    assert [one.run_id for one in store.get("key") + store.get("absent")] == ["new", "new"]

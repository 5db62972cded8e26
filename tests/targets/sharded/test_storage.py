"""Replacing tables under readers, crashes, damage, workers and URLs."""

import errno
import functools
import http.server
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from dbnd_like import RunError, output, task
from targets.sharded import DamagedTableError, Database, MissingTableError, RecordRetriever, TableError, format
from tests.processes import KILLED, WINDOWS

KEYS = [[n] for n in range(40)]


def write(db, version, name="t", **options):
    db.write_table(name, pd.DataFrame({"key": range(40), "version": version}), ["key"], **{"shards": 4, **options})


def versions(retriever):
    return {record["version"] for [record] in retriever.get_records_by_keys(KEYS)}


def files(folder="db"):
    return {path.name: path.read_bytes() for path in sorted(Path(folder, "t.sharded").iterdir())}


@pytest.fixture
def db():
    db = Database("db")
    write(db, 0)
    return db


def test_the_database_may_be_given_as_gpudb(db):
    assert RecordRetriever(gpudb=db, table_name="t").get_records_by_key([7]) == [{"key": 7, "version": 0}]
    with pytest.raises(TypeError, match="both db and gpudb"):
        RecordRetriever(db, "t", gpudb=db)


def test_a_lookup_needs_only_the_shard_that_owns_the_key(db):
    retriever = RecordRetriever(db, "t")
    for path in Path("db/t.sharded").glob("shard-*"):
        if not path.name.startswith(f"shard-{retriever.shard_of([7]):04}"):
            path.unlink()
    assert retriever.get_records_by_key([7]) == retriever.get_records_by_key([7], "true") == [{"key": 7, "version": 0}]
    with pytest.raises(DamagedTableError, match=r"shard-.*it is gone"):
        versions(retriever)


def test_a_retriever_follows_the_table(db, monkeypatch, tmp_path):
    retriever, patient = RecordRetriever(db, "t"), RecordRetriever(db, "t", max_staleness=3600)
    unopened = RecordRetriever(db, "t", max_staleness=3600)
    assert versions(retriever) == versions(patient) == {0}
    monkeypatch.chdir(tmp_path)
    write(db, 1, shards=7)
    assert (versions(retriever), versions(patient), versions(unopened)) == ({1}, {0}, {1})
    db.drop_table("t")
    assert os.listdir(db.path) == []
    with pytest.raises(MissingTableError):
        retriever.get_records_by_key([1])
    write(db, 2)
    assert retriever.get_records_by_key([1]) == [{"key": 1, "version": 2}]


def test_equal_tables_are_equal_folders_and_other_files_are_left_alone(db):
    first = files()
    Path("db/t.sharded/notes.txt").write_bytes(b"mine")
    write(db, 1, shards=9)
    write(db, 0)
    assert files() == first | {"notes.txt": b"mine"}


def race(db, rounds):
    shared, done = RecordRetriever(db, "t"), threading.Event()

    def read(ask):
        seen = [ask()]
        while not done.wait(0.001):
            seen.append(ask())
        return seen

    def rewrite(version):
        for shards in range(1, rounds + 1):
            write(db, version, shards=shards)

    asks = [lambda: versions(shared), lambda: versions(shared), lambda: set(db.read_table("t")["version"])]
    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read, ask) for ask in asks]
        try:
            list(pool.map(rewrite, [1, 2]))
        finally:
            done.set()
    assert all(len(seen) == 1 for reader in readers for seen in reader.result())
    assert versions(shared) in ({1}, {2})


def test_readers_see_whole_versions_while_writers_race(db):
    race(db, rounds=8)
    assert len(files()) == 8 + 1


KILLED_WRITER = """
    import os, sys
    import pyarrow as pa
    from targets.sharded import Database

    def replace(draft, path, replace=os.replace):
        if sys.argv[1] in path and sys.argv[2] == "before":
            os.kill(os.getpid(), 9)
        replace(draft, path)
        if sys.argv[1] in path:
            os.kill(os.getpid(), 9)

    os.replace = replace
    Database("db").write_table("t", pa.table({"key": range(40), "version": [1] * 40}), ["key"], shards=4)
"""


@pytest.mark.parametrize(
    ("file", "moment", "survivor"),
    [("shard-0002", "after", 0), ("table.json", "before", 0), ("table.json", "after", 1)],
)
def test_a_killed_writer_leaves_a_whole_table_and_the_next_clears_up(db, project, file, moment, survivor):
    assert project.python(project.write("writer.py", KILLED_WRITER), file, moment).returncode == KILLED
    assert versions(RecordRetriever(db, "t")) == {survivor}
    write(db, 2)
    assert len(files()) == 4 + 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc to name descriptors")
@pytest.mark.posix
def test_each_file_is_synced_before_the_table_points_to_it(monkeypatch, project):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.readlink(f"/proc/self/fd/{fd}")), fsync(fd)))
    monkeypatch.setattr(os, "replace", lambda old, new: (events.append((old, new)), replace(old, new)))
    write(Database("new/db"), 0, shards=1)
    folder = str(project / "new/db/t.sharded")
    shard, manifest = [event for event in events if isinstance(event, tuple)]
    assert manifest[1].endswith("table.json")
    assert events[:3] == [str(project.root), str(project / "new"), str(project / "new/db")]
    assert events[3:9] == [shard[0], shard, folder, manifest[0], manifest, folder]


def test_a_full_disk_loses_nothing(db, monkeypatch):
    before, replace = files(), os.replace

    def fill(old, new):
        if "shard-0003" in new:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(old, new)

    monkeypatch.setattr(os, "replace", fill)
    for version in (0, 1):
        with pytest.raises(TableError, match=r"cannot write .*No space left"):
            write(db, version)
        assert files() == before


def test_damage_is_reported_and_a_write_repairs_it(db, project):
    name, content = next(iter(files().items()))
    project.write(f"db/t.sharded/{name}", content[:-20])
    with pytest.raises(DamagedTableError, match=f"{name}: it is not as it was written"):
        versions(RecordRetriever(db, "t"))
    project.write(f"db/t.sharded/{name}", content.replace(b"ARROW1", b"ARROW2", 1))
    with pytest.raises(DamagedTableError):
        db.read_table("t")
    project.edit("db/t.sharded/table.json", '"replicated": false', '"replicated": true')
    with pytest.raises(DamagedTableError, match=r"table\.json is damaged"):
        RecordRetriever(db, "t")
    write(db, 0)
    assert versions(RecordRetriever(db, "t")) == {0}


def test_a_shard_with_one_changed_value_gives_no_answer(project):
    db = Database("other")
    db.write_table("t", [{"key": 1, "city": "Oslo"}], ["key"])
    [shard] = (project / "other").rglob("*.arrow")
    earlier = RecordRetriever(db, "t")
    assert earlier.get_records_by_key([1]) == [{"key": 1, "city": "Oslo"}]
    time.sleep(0.02)  # a tick of the file system's clock
    shard.write_bytes(shard.read_bytes().replace(b"Oslo", b"Rome"))
    for retriever in (earlier, RecordRetriever(db, "t")):
        with pytest.raises(DamagedTableError, match="not as it was written"):
            retriever.get_records_by_key([1])


def test_a_manifest_may_have_passed_through_windows(db, project):
    project.write("db/t.sharded/table.json", b"\xef\xbb\xbf" + files()["table.json"].replace(b"\n", b"\r\n"))
    assert versions(RecordRetriever(db, "t")) == {0}


def test_a_newer_format_is_neither_read_nor_replaced(db, project):
    project.edit("db/t.sharded/table.json", '"format": 1', '"format": 2')
    before = files()
    for action in (lambda: RecordRetriever(db, "t"), lambda: write(db, 1)):
        with pytest.raises(TableError, match=r"format 2.*Upgrade"):
            action()
    assert files() == before


def test_workers_hold_the_shards(db):
    write(db, 1, workers=["one", "two"])
    write(db, 2, workers=["one", "two"])
    assert [len(files(folder)) for folder in ("db", "one", "two")] == [1, 2, 2]
    assert versions(RecordRetriever(db, "t")) == {2}

    shutil.copytree("db", "copy")
    write(Database("copy"), 3, workers=["one", "two"])
    assert versions(RecordRetriever(db, "t")) == {2}

    os.rename("two", "moved")
    assert versions(RecordRetriever(db, "t", workers=["moved", "one"])) == {2}
    with pytest.raises(DamagedTableError, match=r"two/t\.sharded/shard-0001"):
        versions(RecordRetriever(db, "t"))


def test_a_worker_that_is_behind_gives_no_old_records(db, caplog):
    shutil.copytree("db", "mirror")
    write(db, 1)
    assert versions(RecordRetriever(db, "t", workers=["mirror"])) == {1}
    assert "no worker has shard" in caplog.text


def test_each_worker_has_a_copy_of_a_replicated_table(db):
    write(db, 1, workers=["one", "two"], replicated=True)
    assert files("one") == files("two") != {}
    shutil.rmtree("one")
    assert versions(RecordRetriever(db, "t", workers=["two"])) == {1}
    db.drop_table("t")
    assert files("two") == {}


def test_a_database_in_s3(s3):
    import s3fs

    db = Database(s3)
    assert db.table_names() == []
    write(db, 0)
    retriever = RecordRetriever(db, "t")
    assert versions(retriever) == {0}
    write(db, 3, shards=2)
    assert versions(retriever) == {3}
    assert len(s3fs.S3FileSystem(skip_instance_cache=True).find(s3)) == 2 + 1
    race(db, rounds=3)
    assert db.table_names() == ["t"]
    db.drop_table("t")
    with pytest.raises(MissingTableError):
        retriever.get_records_by_key([1])


def test_in_s3_only_old_leftovers_are_cleared_away(s3, monkeypatch):
    import s3fs

    fs, leftover = s3fs.S3FileSystem(use_listings_cache=False), f"{s3}/t.sharded/shard-0000-{'0' * 32}.arrow"
    fs.pipe(leftover, b"of a writer that may still be at work")
    write(Database(s3), 0)
    assert fs.exists(leftover)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9 + 25 * 3600)
    write(Database(s3), 1)
    assert not fs.exists(leftover)
    assert versions(RecordRetriever(s3, "t")) == {1}


def test_a_database_on_a_web_server(db):
    asked, odd = [], "odd #1" if WINDOWS else "odd #1?"

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path.rpartition("/")[2][:10])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=db.path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            remote = Database(f"http://127.0.0.1:{server.server_port}/")
            write(db, 0, odd)
            retriever = RecordRetriever(remote, odd)
            for version in (0, 0, 1):
                write(db, version, odd)
                assert retriever.get_records_by_key([7]) == [{"key": 7, "version": version}]
            assert [name for name in asked if name != "table.json"] == [f"shard-{retriever.shard_of([7]):04}"] * 2
            assert remote.table_names() == [odd, "t"]
            with pytest.raises(MissingTableError):
                RecordRetriever(remote, "absent")
            with pytest.raises(TableError, match="only read"):
                write(remote, 2)
        finally:
            server.shutdown()


def test_workers_move_with_their_project(project):
    write(Database("old/tables"), 1, workers=["old/disk1", "old/disk2"])
    os.rename("old", "new")
    assert versions(RecordRetriever("new/tables", "t")) == {1}


@task(result=output.sharded.save_options("sharded", shard_key=["key"]))
def versioned(version: int) -> pd.DataFrame:
    return pd.DataFrame({"key": range(40), "version": version})


def test_a_task_replaces_its_own_table_without_the_cache_and_keeps_a_users(project):
    db = Database("dbnd-data/tables")
    versioned.task(1).run()
    shutil.rmtree(project / ".dbnd")
    versioned.task(2).run()
    assert versions(RecordRetriever(db, "versioned")) == {2}
    write(db, 3, "versioned")
    with pytest.raises(RunError, match="so it is kept"):
        versioned.task(2).run()
    assert versions(RecordRetriever(db, "versioned")) == {3}
    versioned.task(2).run(set={"result": "dbnd-data/tables/versioned.sharded"})
    assert versions(RecordRetriever(db, "versioned")) == {2}


def test_a_writer_replaces_only_its_own_table():
    def dump(version, writer):
        frame = pd.DataFrame({"key": range(40), "version": version})
        format.dump(frame, "db/t.sharded", shard_key=["key"], writer=writer)

    dump(1, "a"), dump(2, "a")
    with pytest.raises(TableError, match="comes from a, so it is kept"):
        dump(3, "b")
    assert versions(RecordRetriever("db", "t")) == {2}
    write(Database("db"), 4)
    with pytest.raises(TableError, match="was not written by a"):
        dump(5, "a")
    assert versions(RecordRetriever("db", "t")) == {4}


@pytest.mark.parametrize(("place", "name", "message"), [(None, "t", "no place for tables"), ("db", "x" * 300, "short")])
def test_an_impossible_place_or_name_is_explained(place, name, message):
    with pytest.raises(TableError, match=message):
        RecordRetriever(place, name)

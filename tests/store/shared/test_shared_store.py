import itertools
import json
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from dbnd_like import DbndError, pipeline, task
from dbnd_like.api import prepare
from dbnd_like.runner.options import RunOptions
from dbnd_like.store.shared_remote import Remote, overlapped


@task
def letters(count: int) -> bytes:
    return b"a" * count


@task(cache=False)
def length(content: bytes) -> int:
    return len(content)


@pipeline
def flow():
    return length(letters(50_000))


@pytest.fixture(params=["s3", "file"])
def url(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else f"file://{tmp_path}/shared[1]"


def files(url, below=""):
    fs, path = fsspec.url_to_fs(url)
    fs.invalidate_cache()
    return fs, fs.find(f"{path}/{below}")


def on_a_new_machine(project, url, invocation=None, **options):
    shutil.rmtree(project / ".dbnd", ignore_errors=True)
    return (invocation or flow.task()).run(store=url, **options)


def test_a_teammates_checkout_reuses_results_and_their_files(project, s3, tmp_path):
    project.write("pyproject.toml", f'[tool.dbnd]\nstore = "{s3}"')
    project.write("words.txt", "word ")
    project.tasks("""
        @task(copy=output[Path])
        def repeat(copy: Path) -> None:
            copy.write_text(Path("words.txt").read_text() * 2000)

        @task
        def count(copy: Path) -> int:
            return len(copy.read_text().split())

        @pipeline
        def flow():
            return count(repeat())
    """)
    theirs = shutil.copytree(project.root, tmp_path / "theirs")
    assert project.run("flow", "-j", "2").ran == ["repeat", "count"]
    report = project.run("flow", cwd=theirs)
    assert (report.result, report.ran) == (2000, [])
    assert (theirs / "outputs/repeat/copy").read_text() == "word " * 2000
    assert not [name for name in files(s3)[1] if "sqlite" in name]


def test_two_machines_at_once_duplicate_work_and_leave_a_sound_result(project, tmp_path):
    project.tasks("""
        @task(cache=True)
        def draw(meeting: str = parameter(significant=False)) -> str:
            Path(meeting, os.path.basename(os.getcwd())).write_text("")
            # Unwatched, or the record of whoever comes first would depend on the other's file being missing.
            os.system(f"until [ -e '{meeting}/a' -a -e '{meeting}/b' ]; do sleep 0.01; done")
            return os.urandom(20_000).hex()
    """)
    (tmp_path / "meeting").mkdir()
    checkouts = [shutil.copytree(project.root, tmp_path / name) for name in "ab"]
    arguments = ("draw", "--set", f"meeting={tmp_path}/meeting", "--store", f"file://{tmp_path}/shared")
    with ThreadPoolExecutor() as pool:
        drawn = {one.result for one in pool.map(lambda folder: project.run(*arguments, cwd=folder), checkouts)}
    third = project.run(*arguments)
    assert (len(drawn), third.result in drawn, third.ran) == (2, True, [])


@pytest.mark.parametrize("part", ["objects", "records"])
@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[::-1], lambda _: b""])
def test_damage_is_a_miss_and_is_mended(project, url, part, damage):
    flow.task().run(store=url)
    fs, names = files(url, part)
    for name in names:
        fs.pipe_file(name, damage(fs.cat_file(name)))
    for status in ("succeeded", "reused"):
        run = on_a_new_machine(project, url)
        assert (run.result, run.tasks[0].status) == (50_000, status)


def test_a_damaged_final_result_is_computed_again(project, url):
    letters.task(9000).run(store=url)
    fs, (name,) = files(url, "objects")
    fs.pipe_file(name, fs.cat_file(name)[::-1])
    assert on_a_new_machine(project, url, letters.task(9000)).result == b"a" * 9000


def test_all_the_damaged_files_of_one_result_are_mended_at_once(project, tmp_path):
    import numpy as np

    @task
    def columns():
        return {"a": np.zeros(1_000_000), "b": np.ones(1_000_000)}

    @task(cache=False)
    def add(table) -> float:
        return float(table["a"].sum() + table["b"].sum())

    @pipeline
    def both():
        return add(columns())

    both.task().run(store=(url := f"file://{tmp_path}/shared"))
    fs, names = files(url, "objects")
    assert len(names) == 3
    for name in names:
        fs.pipe_file(name, b"x" * fs.size(name))
    for status in ("succeeded", "reused"):
        run = on_a_new_machine(project, url, both.task())
        assert (run.result, run.tasks[0].status) == (1_000_000, status)


def test_machines_that_read_different_files_each_keep_a_record(project, url):
    @task
    def read() -> str:
        with open("local.txt") as file:
            return file.read()

    seen = []
    for text in ("mine", "yours", "mine", "yours"):
        project.write("local.txt", text)
        run = on_a_new_machine(project, url, read.task())
        seen.append((run.result, run.tasks[0].status))
    assert seen == [("mine", "succeeded"), ("yours", "succeeded"), ("mine", "reused"), ("yours", "reused")]


def test_fetching_chunks_does_not_count_as_a_task_using_the_network(project, s3):
    import pandas as pd

    from targets import Chunks

    @task
    def pieces() -> Chunks[pd.DataFrame]:
        yield from (pd.DataFrame({"x": range(n, 1000)}) for n in range(2))

    @task
    def rows(table: Chunks[pd.DataFrame]) -> int:
        return sum(map(len, table))

    pieces.task().run(store=s3)
    both = pipeline(lambda: rows(pieces()))
    assert on_a_new_machine(project, s3, both.task()).result == 1999
    assert [one.status for one in both.task().run(store=s3).tasks] == ["reused", "reused"]


def test_a_store_out_of_reach_fails_before_any_task_and_hides_its_password(project, free_port):
    with pytest.raises(DbndError, match=r"cannot open the store ftp://.*127\.0\.0\.1.* Check the address") as caught:
        flow.task().run(store=f"ftp://me:hunter2@127.0.0.1:{free_port()}/results")
    assert "hunter2" not in str(caught.value)


def test_a_newer_format_is_refused(project, tmp_path):
    (tmp_path / "dbnd-store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(DbndError, match="written by a newer dbnd_like"):
        flow.task().run(store=f"file://{tmp_path}")


def test_a_store_that_takes_no_writes_costs_only_reuse(tmp_path, capfd):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/objects").write_text("in the way")
    assert flow.task().run(store=f"file://{tmp_path}/shared", jobs=2).result == 50_000
    assert "the result of letters is not kept for later runs: cannot" in capfd.readouterr().err


def test_a_folder_on_a_network_share_gets_no_sqlite_file(tmp_path, system_file):
    share = tmp_path.resolve() / "team share"
    point = str(share).replace(" ", "\\040")
    system_file("/proc/self/mounts", f"/dev/a / ext4 rw 0 0\nserver:/x {point} nfs4 rw 0 0\n")
    flow.task().run(store=share / "store")
    assert sorted(one.name for one in (share / "store").iterdir()) == ["dbnd-store.json", "objects", "records"]


@task
def square(n: int) -> int:
    return n * n


@pipeline
def squares():
    return [square(n) for n in range(40)]


SQUARES = [n * n for n in range(40)]


def test_a_small_task_costs_one_request_to_reuse_and_two_to_keep(project, s3, caplog):
    for requests in ({"get_object": 42, "put_object": 41}, {"get_object": 41}):
        caplog.clear()
        with caplog.at_level("DEBUG", "s3fs"):
            assert on_a_new_machine(project, s3, squares.task()).result == SQUARES
        made = Counter(one.args[0] for one in caplog.records if one.msg.startswith("CALL"))
        assert made.keys() == requests.keys() and all(made[name] <= most for name, most in requests.items())


@pytest.fixture
def server(tmp_path):
    """A file system at `server.url`, which calls `before_read()` and `before_write()` for each request."""

    class Server(LocalFileSystem):
        protocol = "hooked"
        cachable = False
        url = f"hooked://{tmp_path}/shared"
        before_read = before_write = staticmethod(lambda: None)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("hooked://"))

        def cat_file(self, *arguments, **options):
            Server.before_read()
            return super().cat_file(*arguments, **options)

        def pipe_file(self, *arguments, **options):
            Server.before_write()
            return super().pipe_file(*arguments, **options)

    fsspec.register_implementation("hooked", Server, clobber=True)
    return Server


def test_lookups_and_writes_overlap_and_all_are_kept(project, server):
    def meeting(wanted):
        """Each of two calls waits for the other."""
        calls, barrier = itertools.count(), threading.Barrier(2, timeout=60)
        return lambda: next(calls) in wanted and barrier.wait()

    server.before_read, server.before_write = meeting((5, 6)), meeting((20, 21))
    squares.task().run(store=(url := server.url))
    assert {one.status for one in on_a_new_machine(project, url, squares.task()).tasks} == {"reused"}


def test_a_write_that_fails_in_the_background_is_reported(project, server, capfd):
    calls = itertools.count()

    def fail_once():
        if next(calls) == 20:
            raise OSError("the bucket is full")

    server.before_write = fail_once
    assert squares.task().run(store=(url := server.url)).result == SQUARES
    warning = capfd.readouterr().err
    assert "the results of 1 of the tasks are not kept for later runs" in warning and "the bucket is full." in warning
    assert [one.status for one in on_a_new_machine(project, url, squares.task()).tasks].count("succeeded") == 1


def test_two_runs_on_one_machine_compute_each_task_once(server):
    server.before_write = lambda: time.sleep(0.02)
    options = RunOptions(store=server.url)
    runs = [one.wait(60) for one in [prepare(squares.task(), options).start() for _ in range(2)]]
    assert [run.result for run in runs] == [SQUARES] * 2
    assert [one.status for run in runs for one in run.jobs].count("succeeded") == 40


def test_refused_credentials_are_no_miss_and_are_not_shown(project, s3):
    project.tasks("@task\ndef one() -> int:\n    return 1")
    done = project.dbnd("run", "one", "--store", s3, env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    assert done.returncode and "cannot open the store" in done.stderr and "not-the-secret" not in done.stderr


@pytest.mark.filterwarnings("ignore:The async.* module is deprecated")
def test_a_store_on_ftp_survives_threads_a_dropped_connection_and_a_missing_file(project, tmp_path):
    pytest.importorskip("pyftpdlib")
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    (folder := tmp_path / "ftp").mkdir()
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer(), "timeout": 0.3})
    handler.authorizer.add_user("me", "word", str(folder), "elradfmw")
    server = FTPServer(("127.0.0.1", 0), handler)
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.serve_forever(0.01, blocking=False, handle_exit=False)
        server.close_all()

    thread = threading.Thread(target=serve, name="dbnd-test-ftp")
    thread.start()
    try:
        url = f"ftp://me:word@127.0.0.1:{server.address[1]}/store"
        remote = Remote(url)
        remote.check()
        time.sleep(0.6)
        overlapped(lambda name: remote.write(name, name.encode()), names := [f"a/{n}" for n in range(8)])
        assert [remote.read(name).decode() for name in names] == names
        assert (remote.download("a/none", str(tmp_path / "copy")), remote.size("a/1")) == (False, 3)
        for status in ("succeeded", "reused"):
            run = on_a_new_machine(project, url)
            assert (run.result, run.tasks[0].status) == (50_000, status)
    finally:
        stop.set()
        thread.join()

"""What is particular to Dask. The contract suite covers the rest."""

import os

import pytest

from dbnd_like import RunError, UsageError
from dbnd_like.runner.api import prepare
from dbnd_like.runner.options import RunOptions

pytest.importorskip("distributed")


@pytest.fixture
def other_disk(monkeypatch):
    """Workers find neither the client's project nor its store."""
    from dbnd_like.runner.executors import hosting

    def unseen(self, *fields):
        visit = original(self, *fields)
        setup = visit.setup._replace(store_folder="/nowhere", project_path=[])
        return visit._replace(mark="/nowhere/mark", setup=setup)

    original = hosting.Visit.__new__
    monkeypatch.setattr(hosting.Visit, "__new__", unseen)


def test_workers_with_no_shared_disk_and_other_code_work_through_the_store(
    cluster, s3, other_disk, load, project, handed_back
):
    stale = cluster.folder / "first" / "rates.py"
    stale.write_text("import os\nos.environ['BONUS'] = '5'\ndef rate(): return 1000")
    project.write("rates.py", "import os\ndef rate(): return 2 + int(os.environ.get('BONUS', 0))")
    project.write("seed.txt", "ab")
    tasks = load("""
        from rates import rate

        @task
        def read(path: Path) -> bytes:
            return path.read_bytes() * 100_000

        @task
        def grow(content: bytes, me: str, other: str, meeting: str, padding: list) -> tuple[bytes, str]:
            mark(meeting + me)
            wait_for(meeting + other)
            return content * rate(), os.path.basename(os.getcwd())

        @task
        def size(parts: list) -> int:
            return sum(map(len, parts))

        @pipeline
        def flow(meeting: str):
            content, padding = read("seed.txt"), [bytes(400_000)]
            (a, here), (b, there) = grow(content, "a", "b", meeting, padding), grow(content, "b", "a", meeting, padding)
            return size([a, b]), a, [here, there]
    """)
    try:
        size, content, folders = tasks.flow.task(f"{project.root}/").run(address=cluster.address, store=s3).result
    finally:
        stale.unlink()
    assert (size, content, sorted(folders)) == (800_000, b"ab" * 200_000, ["first", "second"])
    assert handed_back == ["the workers cannot see the local file given as 'path'"]
    handed_back.clear()
    import s3fs

    sizes = [one["size"] for one in s3fs.S3FileSystem().find(f"{s3}/objects", detail=True).values()]
    assert len(sizes) == 2, "the large literal is removed after the run"


def test_workers_that_cannot_see_the_store_say_so(cluster, other_disk, load):
    tasks = load("@task\ndef one() -> int:\n    return 1")
    with pytest.raises(RunError, match=r"cannot see the store .* --store s3://"):
        tasks.one.task().run(address=cluster.address)


def test_other_library_versions_are_refused(cluster, load, monkeypatch):
    tasks = load("import xxhash\n\n@task\ndef one() -> str:\n    return xxhash.VERSION")
    monkeypatch.setattr("dbnd_like.fingerprint.libraries._version", lambda folder: "0.0.1")
    with pytest.raises(RunError, match=r"and the client xxhash=0\.0\.1\. Install the same versions"):
        tasks.one.task().run(address=cluster.address)


def test_dasks_own_traffic_is_not_taken_for_that_of_a_task_in_the_client(cluster, load):
    tasks = load("""
        @task
        def remote() -> int:
            wait_for("begun")
            mark("ended")
            return 1

        @task(local=True)
        def here() -> int:
            mark("begun")
            wait_for("ended")
            return 2

        @pipeline
        def flow():
            return remote(), here()
    """)
    run = tasks.flow.task().run(address=cluster.address)
    assert [job.record.volatile for job in run.jobs] == ["", ""]


def test_resources_choose_the_worker(cluster, load):
    tasks = load("""
        @task(resources={"GPU": 1})
        def host(n: int) -> int:
            return os.getppid()

        @task(resources={"TPU": 1})
        def exotic() -> int:
            return 1

        @pipeline
        def flow():
            return gather(host(branch(range(3))))
    """)
    assert set(tasks.flow.task().run(address=cluster.address).result) == {cluster.processes["first"].pid}
    with pytest.raises(RunError, match="exotic found no Dask worker with the resources"):
        tasks.exotic.task().run(address=cluster.address)


def test_a_scheduler_that_is_not_there_is_named(load, free_port, monkeypatch):
    monkeypatch.setattr("dbnd_like.runner.executors.cluster.CONNECT_SECONDS", 0.2)
    tasks = load("@task\ndef one() -> int:\n    return 1")
    with pytest.raises(UsageError, match=r"cannot reach a Dask scheduler at tcp://127\.0\.0\.1"):
        tasks.one.task().run(address=f"tcp://127.0.0.1:{free_port()}")


def test_a_dask_worker_killed_mid_task_costs_only_that_task_an_attempt(cluster, s3, load, project, until, gone):
    tasks = load("""
        @task(retries=1)
        def work(n: int) -> bytes:
            mark(f"on-{os.getppid()}", os.getpid())
            wait_for("go")
            return bytes([n]) * 50_000

        @pipeline
        def flow():
            return gather(work(branch([1, 2])))
    """)
    execution = prepare(tasks.flow.task(), RunOptions(address=cluster.address, store=s3)).start()
    victim = cluster.processes["second"]
    until(lambda: all((project / f"on-{cluster.processes[name].pid}").exists() for name in ("first", "second")))
    victim.kill()
    victim.wait()
    assert gone(project / f"on-{victim.pid}")
    project.write("go", "")
    run = execution.wait(90)
    cluster.add_worker("second")
    cluster.wait()
    assert run.result == [b"\1" * 50_000, b"\2" * 50_000]
    assert sorted(job.attempts for job in run.jobs) == [1, 2]
    assert os.listdir(project / ".dbnd/tmp") == []

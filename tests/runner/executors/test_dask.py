"""What is particular to Dask. The contract suite covers the rest."""

import asyncio
import os
import sys

import pytest

from dbnd_like import RunError, UsageError
from dbnd_like.api import prepare
from dbnd_like.flows import load_flow
from dbnd_like.runner.options import RunOptions
from dbnd_like.taskgraphs import TaskGraphBuilder, args, execute

pytest.importorskip("distributed")


@pytest.fixture
def other_disk(cluster, project):
    """The Dask workers find neither the client's project nor its store."""

    def hide(root):
        def blind(look):
            return lambda path: not str(path).startswith(root) and look(path)

        os.path.sighted = os.path.exists, os.path.isdir
        os.path.exists, os.path.isdir = map(blind, os.path.sighted)

    def show():
        os.path.exists, os.path.isdir = os.path.sighted

    cluster.on_workers(hide, str(project.root))
    yield
    cluster.on_workers(show)


def test_workers_with_no_shared_disk_and_other_code_work_through_the_store(
    cluster, s3, other_disk, load, project, capfd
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
        size, content, folders = (
            tasks.flow.task(f"{project.root}/").run(address=cluster.address, store=s3, worker_env=["AWS_*"]).result
        )
    finally:
        stale.unlink()
    assert (size, content, sorted(folders)) == (800_000, b"ab" * 200_000, ["first", "second"])
    (warning,) = [line for line in capfd.readouterr().err.splitlines() if "main process" in line]
    assert "read ran in the main process, since the workers cannot see the local file given as 'path'" in warning
    import s3fs

    sizes = [one["size"] for one in s3fs.S3FileSystem().find(f"{s3}/objects", detail=True).values()]
    assert len(sizes) == 2, "the large literal is removed after the run"


def test_workers_that_cannot_see_the_store_say_so(cluster, other_disk, load):
    tasks = load("@task\ndef one() -> int:\n    return 1")
    with pytest.raises(RunError, match=r"cannot see the store .* --store s3://"):
        tasks.one.task().run(address=cluster.address)


def test_other_library_versions_are_refused(cluster, load, tmp_path, monkeypatch):
    def install(version):
        folder = tmp_path / version / "site-packages"
        (folder / f"gauge-{version}.dist-info").mkdir(parents=True)
        (folder / f"gauge-{version}.dist-info/METADATA").write_text(f"Name: gauge\nVersion: {version}\n")
        (folder / f"gauge-{version}.dist-info/RECORD").write_text("gauge.py,,\n")
        (folder / "gauge.py").write_text("def read(): return 1")
        return str(folder)

    monkeypatch.syspath_prepend(install("1.0"))
    tasks = load("import gauge\n\n@task\ndef one() -> int:\n    return gauge.read()")
    cluster.on_workers(lambda folder: sys.path.append(folder), install("2.0"))
    try:
        with pytest.raises(RunError, match=r"has gauge=2\.0, and the client gauge=1\.0\. Install the same versions"):
            tasks.one.task().run(address=cluster.address)
    finally:
        cluster.on_workers(lambda: sys.path.pop())
        del sys.modules["gauge"]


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
    assert [one.job.record.volatile for one in run.tasks] == ["", ""]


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


def test_a_scheduler_that_is_not_there_is_named(load, free_port):
    impatient = pytest.importorskip("dask.config").set({"distributed.comm.timeouts.connect": "200ms"})
    tasks = load("@task\ndef one() -> int:\n    return 1")
    with impatient, pytest.raises(UsageError, match=r"cannot reach a Dask scheduler at tcp://127\.0\.0\.1"):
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
    execution = prepare(tasks.flow.task(), RunOptions(address=cluster.address, store=s3, worker_env=["AWS_*"])).start()
    victim = cluster.processes["second"]
    until(lambda: all((project / f"on-{cluster.processes[name].pid}").exists() for name in ("first", "second")))
    victim.kill()
    victim.wait()
    assert gone(project / f"on-{victim.pid}")
    project.write("go", "")
    run = execution.wait(90)
    cluster.restart("second")
    assert run.result == [b"\1" * 50_000, b"\2" * 50_000]
    assert sorted(job.attempts for job in run.jobs) == [1, 2]
    assert os.listdir(project / ".dbnd/tmp") == []


def test_a_worker_that_comes_back_at_the_same_address_does_not_repeat_a_task(cluster, load, project, until):
    def out_of_date(identity):
        workers = identity(n_workers=-1)
        return lambda **_: workers

    tasks = load("""
        @task
        def once() -> int:
            if not os.path.exists("began"):
                mark("began", os.getppid())
                wait_for("never")
            return 1
    """)
    with cluster.scheduler_answers("identity", out_of_date):  # so it is back before it is missed
        execution = prepare(tasks.once.task(), RunOptions(address=cluster.address)).start()
        until((project / "began").exists)
        pid = int((project / "began").read_text())
        cluster.restart(next(name for name, one in cluster.processes.items() if one.pid == pid))
        (report,) = execution.wait(90).jobs
    assert report.status == "failed" and "was restarted" in report.reason


def test_a_paused_worker_is_given_nothing(cluster, load):
    from distributed import Client, Status

    def set_status(status, dask_worker):
        dask_worker.periodic_callbacks["memory_monitor"].stop()
        dask_worker.status = status

    tasks = load("@task\ndef host() -> int:\n    return os.getppid()")
    with Client(cluster.address, set_as_default=False) as client:
        workers = client.scheduler_info()["workers"]
        paused, other = workers
        client.run(set_status, Status.paused, workers=[paused])
        try:
            while client.scheduler_info()["workers"][paused]["status"] != "paused":
                pass
            run = prepare(tasks.host.task(), RunOptions(address=cluster.address)).start().wait(60)
        finally:
            client.run(set_status, Status.running, workers=[paused])
    assert run.result == cluster.processes[workers[other]["name"]].pid


def test_a_slow_link_and_a_failed_survey_lose_no_task(cluster, load, project, until):
    def slowly(gather):
        async def handler(keys, serializers=None):
            await asyncio.sleep(0.7)
            return await gather(keys, serializers)

        return handler

    def failing(identity):
        def handler(n_workers=None):
            open(failed, "w").close()
            raise ConnectionError

        return handler

    failed = str(project / "failed")
    tasks = load("@task\ndef one() -> int:\n    mark('began')\n    wait_for('failed')\n    return 1")
    execution = prepare(tasks.one.task(), RunOptions(address=cluster.address)).start()
    until((project / "began").exists)
    with cluster.scheduler_answers("gather", slowly), cluster.scheduler_answers("identity", failing):
        assert execution.wait(60).result == 1


def test_a_built_graph_runs_there_and_its_resource_class_chooses_the_worker(cluster):
    graph = TaskGraphBuilder("hosts")
    hosts = [graph.udf(lambda n: os.getppid(), args(n), resource_class="GPU") for n in range(3)]
    executor = execute(graph, {"address": cluster.address})
    assert {executor.node(one).result() for one in hosts} == {cluster.processes["first"].pid}


def test_a_flow_runs_there(cluster, project):
    source = """
        def count(n):
            yield from range(n)

        def host(n):
            return f"{n} on {os.getppid()}"
    """
    project.tasks(source, "functions/places.py")
    flow = """
        name: places
        tasks:
          count: {function: functions.places.count, args: {n: 3}}
          host: {input: count, function: functions.places.host, args: {n: !Py $BATCH}}
        output: host
    """
    found = load_flow(project.write("flow.yml", flow)).run(address=cluster.address).result
    numbers, hosts = zip(*(one.split(" on ") for one in found), strict=True)
    assert numbers == ("0", "1", "2")
    assert set(map(int, hosts)) <= {cluster.processes[name].pid for name in ("first", "second")}

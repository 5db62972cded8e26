"""Secrets on every executor, and what a Dask cluster is told."""

import os
import pickle
import urllib.error
import urllib.request

import pytest

from dbnd_like import RunError

pytest.importorskip("distributed")


def test_values_that_hold_a_secret_pass_between_workers_and_are_never_written(anywhere, load, project, monkeypatch):
    tasks = load("""
        @task
        def issue() -> Iterator[str]:
            yield from (f"{os.environ['PREFIX']}-{n}" for n in range(2))

        @task
        def header(token: str, padded: list) -> dict:
            return {"X-Login": f"me {token} {os.environ['SHOP_PASSWORD']}", "padding": padded}

        @task
        def size(headers: dict) -> int:
            stored = (path for path in Path().rglob("objects/*/*") if path.is_file())
            assert not any(os.environ["PREFIX"].encode() in path.read_bytes() for path in stored)
            return len(headers["X-Login"])

        @pipeline
        def flow():
            return gather(size(header(issue(), [os.environ["SHOP_PASSWORD"], bytes(300_000)])))
    """)
    monkeypatch.setenv("PREFIX", "hush")
    monkeypatch.setenv("SHOP_PASSWORD", "hush-shop")
    run = tasks.flow.task().run(**anywhere, store=f"file://{project.root}/shared")
    assert run.result == [19, 19]
    assert [one.name for one in run.tasks if "holds a secret" in one.reason] == ["issue", "header[0]", "header[1]"]
    files = [path for folder in (".dbnd", "shared") for path in (project / folder).rglob("*") if path.is_file()]
    assert [path for path in files if b"hush" in path.read_bytes()] == []


@pytest.fixture
def received(cluster):
    """Gives all that the Dask workers have been asked to run."""
    from distributed import WorkerPlugin

    class Recorder(WorkerPlugin):
        name = "recorder"

        def setup(self, worker):
            self.worker, worker.received = worker, []

        def transition(self, key, start, finish, **_):
            if finish == "executing":
                self.worker.received.append(pickle.dumps(self.worker.state.tasks[key].run_spec))

    cluster.client.register_plugin(Recorder())
    yield lambda: b"".join(cluster.on_workers(lambda dask_worker: b"".join(dask_worker.received)))
    cluster.client.unregister_worker_plugin("recorder")


def test_remote_workers_get_only_the_variables_that_are_read_or_listed(cluster, received, load, project, monkeypatch):
    tasks = load("""
        import subprocess
        EARLY, NAME = os.getenv("V_ON_IMPORT", "here"), "V_IN_CONSTANT"

        def setting(name):
            return os.environ.get(name)

        @task
        def look(name: str, more: list) -> list:
            assert all([EARLY, os.environ["V_PLAIN"], setting("V_BY_HELPER"), *map(setting, [NAME, name, *more])])
            lines = subprocess.run(["env"], capture_output=True, text=True).stdout.splitlines()
            return sorted(line.partition("=")[0] for line in lines if line.startswith("V_"))

        @task
        def build() -> str:
            return setting("v_profile".upper())
    """)
    wanted = ["V_ARGUMENT", "V_BY_HELPER", "V_IN_CONSTANT", "V_IN_LIST", "V_LISTED_1", "V_ON_IMPORT", "V_PLAIN"]
    for name in (*wanted, "V_PROFILE"):
        monkeypatch.setenv(name, "here")
    monkeypatch.setenv("V_TOKEN", "hush-of-the-client")
    project.write("pyproject.toml", '[tool.dbnd]\nworker_env = ["V_LISTED_*"]')
    assert tasks.look.task("V_ARGUMENT", ["V_IN_LIST"]).run(address=cluster.address).result == wanted
    assert b"V_LISTED_1" in received() and b"hush" not in received()
    with pytest.raises(RunError, match=r'V_PROFILE, which was not sent .* worker_env = \["V_PROFILE"\]'):
        tasks.build.task().run(address=cluster.address)
    assert tasks.build.task().run(address=cluster.address, worker_env=["V_PROFILE"]).result == "here"


def test_the_variables_of_a_connection_go_with_its_hook(cluster, load, project, monkeypatch):
    project.write("connections.yml", "files: {dev: {conn_type: local_storage, extra: {base_path: '${V_BASE}'}}}")
    monkeypatch.setenv("V_BASE", "somewhere")
    tasks = load("""
        from dbnd_like.connectors.connections import find_hook

        @task
        def given(hook) -> str:
            return os.path.basename(hook.extra["base_path"])

        @task
        def found() -> str:
            return os.path.basename(find_hook("files").extra["base_path"])
    """)
    for call in (tasks.given.task(tasks.find_hook("files")), tasks.found.task()):
        assert call.run(address=cluster.address).result == "somewhere"


def test_the_local_cluster_answers_only_to_its_owner(load, monkeypatch):
    from distributed import Client, LocalCluster, Security

    def knock(**options):
        local = LocalCluster(**options)
        for server in (local.scheduler, *local.workers.values()):
            assert server.address.startswith("tls://127.0.0.1:")
            with pytest.raises(urllib.error.HTTPError, match="404"):
                opener.open(f"http://127.0.0.1:{server.http_server.port}/metrics")
        stranger = Security.temporary()
        stranger.tls_ca_file = local.security.tls_ca_file  # it trusts the cluster, which does not trust it
        with pytest.raises(OSError):
            Client(local.scheduler_address, security=stranger, timeout=0.5, set_as_default=False)
        return local

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    monkeypatch.setattr("distributed.LocalCluster", knock)
    tasks = load("@task\ndef pid() -> int:\n    return os.getpid()")
    assert tasks.pid.task().run(executor="dask").result != os.getpid()

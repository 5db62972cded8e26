"""Executors as a parameter, a real Dask cluster, and project modules imported into the test's process."""

import importlib
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager

import pytest

from tests.processes import is_gone

IMPORTS = """\
import signal, sys, time
from collections.abc import Iterator
from dbnd_like import log_metric
from dbnd_like.flow_control import branch, cross, filter, gather, ifthen, merge

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def mark(name, text=""):
    Path(name + ".part").write_text(str(text))
    os.replace(name + ".part", name)
"""
_NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true"}  # a worker that lacks credentials must not ask the network for them


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def gone():
    """Waits for the process whose id a task wrote to a file to end."""
    return lambda path: wait_until(lambda: is_gone(int(path.read_text())))


@pytest.fixture
def write(project):
    return lambda source, name="tasks.py": project.tasks(IMPORTS + textwrap.dedent(source), name)


@pytest.fixture
def load(project, write, monkeypatch):
    """Write tasks.py, and import it."""
    monkeypatch.syspath_prepend(project.root)

    def load(source):
        write(source)
        importlib.invalidate_caches()
        return importlib.import_module("tasks")

    return load


@pytest.fixture(autouse=True)
def no_silent_fallback(capfd):
    """Work that stays in the main process still gives the right result, so a test has to read the warning."""
    yield
    assert "ran in the main process" not in capfd.readouterr().err


class Cluster:
    """A scheduler and worker processes on loopback, each in a folder of its own."""

    def __init__(self, folder, free_port):
        from distributed import Client

        self.folder = folder
        self.processes = {}
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "scheduler", "--port", port)
        self._workers = {"first": [free_port(), "--resources", "GPU=1"], "second": [free_port()]}
        for name in self._workers:
            self._start_worker(name)
        self.client = Client(self.address, timeout=90, set_as_default=False)
        self.wait()

    def restart(self, name):
        """At the same address."""
        self.processes[name].kill()
        self.processes[name].wait()
        self.wait(1)
        self._start_worker(name)
        self.wait()

    def wait(self, count=2):
        wait_until(lambda: len(self.client.nthreads()) == count)

    def on_workers(self, function, *arguments):
        """Give a local function, since the workers cannot import a test."""
        return list(self.client.run(function, *arguments).values())

    @contextmanager
    def scheduler_answers(self, request, wrap):
        """Meanwhile the scheduler's handler for that request is `wrap(handler)`."""

        def replace(dask_scheduler):
            dask_scheduler.handlers[f"real {request}"] = dask_scheduler.handlers[request]
            dask_scheduler.handlers[request] = wrap(dask_scheduler.handlers[request])

        def restore(dask_scheduler):
            dask_scheduler.handlers[request] = dask_scheduler.handlers.pop(f"real {request}")

        self.client.run_on_scheduler(replace)
        try:
            yield
        finally:
            self.client.run_on_scheduler(restore)

    def _start_worker(self, name):
        options = ["--no-nanny", "--nthreads", 1, "--name", name, "--worker-port", *self._workers[name]]
        self._start(name, "worker", self.address, *options)

    def _start(self, name, kind, *arguments):
        (self.folder / name).mkdir(exist_ok=True)
        private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with open(self.folder / f"{name}.log", "w") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{kind}", *map(str, arguments), *private],
                cwd=self.folder / name,
                env={**os.environ, "DASK_TEMPORARY_DIRECTORY": str(self.folder / name), **_NO_CLOUD},
                stdout=log,
                stderr=log,
            )

    def close(self):
        self.client.close()
        for process in self.processes.values():
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, free_port):
    pytest.importorskip("distributed")
    started = Cluster(tmp_path_factory.mktemp("cluster"), free_port)
    yield started
    started.close()


def options_for(request):
    if request.param == "dask":
        return {"address": request.getfixturevalue("cluster").address}
    return {"executor": request.param, "jobs": 2}


anywhere = pytest.fixture(params=["inline", "threads", "processes", "dask"], name="anywhere")(
    lambda request: options_for(request)
)
side_by_side = pytest.fixture(params=["threads", "processes", "dask"], name="side_by_side")(
    lambda request: options_for(request)
)
in_processes = pytest.fixture(params=["processes", "dask"], name="in_processes")(lambda request: options_for(request))

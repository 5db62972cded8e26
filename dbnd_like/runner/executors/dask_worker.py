"""Worker processes on a Dask cluster: the Dask worker's side.

Each run gets fresh processes. So a long-lived Dask worker never serves one run the modules, folder or environment of
another, and a task that is killed, hangs or runs out of memory takes nothing else with it.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from dbnd_like import __version__
from dbnd_like.errors import DbndError
from dbnd_like.observe.watch import this_thread
from dbnd_like.runner.executors.messages import Reply, Setup
from dbnd_like.runner.executors.worker_process import WorkerProcess, thread_limits
from dbnd_like.store.blobs import remove_tree
from targets.system.processes import host_name

LEASE_SECONDS = 120.0  # a run's processes are stopped once the scheduler has been silent for so long
_CHECK_SECONDS = 1.0
VERSIONS = f"dbnd_like {__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"


class RunInfo(NamedTuple):
    """One run's use of the cluster."""

    id: str
    setup: Setup
    environment: Mapping[str, str]
    mark: str  # a file in the store; a worker that finds it has the same disk
    host: str
    is_local_cluster: bool
    versions: str


class Sealed:
    """Arguments that Dask neither looks into nor shows in its logs."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


class _Processes:
    """Those of one run, beside this Dask worker."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.by_name: dict[str, WorkerProcess] = {}
        self.ended = threading.Event()


_guard = threading.Lock()
_runs: dict[str, _Processes] = {}
_ended_runs: set[str] = set()


def start(sealed: Sealed) -> None:
    this_thread.watch = False
    run, name = sealed.arguments
    with _guard:
        if run.id not in _ended_runs:
            _start(run, name)


def exchange(sealed: Sealed) -> list[Reply] | None:
    """None if the process is not here. Dask repeats an exchange on a worker that comes back at the same address."""
    this_thread.watch = False
    run_id, name, *arguments = sealed.arguments
    with _guard:
        process = _runs[run_id].by_name.get(name) if run_id in _runs else None
    return process.exchange(*arguments) if process else None


def presence(run_id: str) -> str:
    """The key of a Dask task that the client holds. The scheduler forgets it as soon as the client is gone."""
    return f"dbnd-{run_id}"


def end_run(run_id: str) -> None:
    with _guard:
        _ended_runs.add(run_id)
        processes = _runs.pop(run_id, None)
    if processes:
        processes.ended.set()
        WorkerProcess.stop_all(list(processes.by_name.values()))
        remove_tree(processes.folder)


def _start(run: RunInfo, name: str) -> None:
    from distributed import get_worker

    worker, setup = get_worker(), run.setup
    if run.versions != VERSIONS:
        raise DbndError(f"the Dask worker {worker.address} has {VERSIONS}. Install {run.versions}, as in the client.")
    sees_disk = os.path.exists(run.mark) and os.path.isdir(setup.folder)
    if not setup.store_url and not os.path.exists(run.mark):
        raise DbndError(
            f"the Dask worker {worker.address} cannot see the store {setup.store_folder}. "
            "Give one that all machines reach, such as --store s3://bucket/prefix."
        )
    if run.id not in _runs:
        processes = _runs[run.id] = _Processes(os.path.join(worker.local_directory, f"dbnd-{run.id}"))
        threading.Thread(target=_expire, args=(run.id, processes, worker), name="dbnd-lease", daemon=True).start()
    processes = _runs[run.id]
    is_here = sees_disk and host_name() == run.host
    shares_catalogue = is_here and (run.is_local_cluster or not setup.store_url)
    setup = setup._replace(own_folder=None if shares_catalogue else processes.folder, sees_disk=sees_disk)
    limits = thread_limits(worker.state.nthreads)
    # The client's code comes first; the folder that this worker was started in may hold another copy.
    path = [*(setup.project_path if sees_disk else ()), *map(os.path.abspath, sys.path)]
    home = {"DBND_HOME": setup.root} if sees_disk and not run.is_local_cluster else {}
    processes.by_name[name] = WorkerProcess({**limits, **os.environ, **home, **run.environment}, setup, path)


def _expire(run_id: str, processes: _Processes, worker: Any) -> None:
    from distributed.utils import sync

    key, heard = presence(run_id), time.monotonic()
    while not processes.ended.wait(_CHECK_SECONDS):
        with suppress(Exception):
            found = sync(worker.loop, worker.scheduler.get_task_status, keys=[key], callback_timeout=LEASE_SECONDS)
            heard = time.monotonic() if found[key] else -math.inf
        if time.monotonic() - heard > LEASE_SECONDS:
            end_run(run_id)

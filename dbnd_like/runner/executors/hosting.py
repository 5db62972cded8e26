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
from dbnd_like.runner.executors import child
from dbnd_like.runner.executors.child import Child, Reply
from dbnd_like.runner.executors.messages import Setup
from dbnd_like.store.blobs import remove_tree

LEASE_SECONDS = 120.0  # a run's processes are stopped once the scheduler has been silent for so long
_CHECK_SECONDS = 1.0


class Visit(NamedTuple):
    """One run's use of the cluster."""

    id: str
    setup: Setup
    environment: Mapping[str, str]
    mark: str
    host: str
    is_local_cluster: bool
    versions: str


class Sealed:
    """Arguments that Dask neither looks into nor shows in its logs."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


class _Guest:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.children: dict[str, Child] = {}
        self.left = threading.Event()


_guard = threading.Lock()
_guests: dict[str, _Guest] = {}
_gone: set[str] = set()


def start(sealed: Sealed) -> None:
    this_thread.watch = False
    visit, name = sealed.arguments
    with _guard:
        if visit.id not in _gone:
            _start(visit, name)


def exchange(sealed: Sealed) -> list[Reply] | None:
    """None if the process is not here. Dask repeats an exchange on a worker that comes back at the same address."""
    this_thread.watch = False
    visit_id, name, *arguments = sealed.arguments
    with _guard:
        process = _guests[visit_id].children.get(name) if visit_id in _guests else None
    return process.exchange(*arguments) if process else None


def presence(visit_id: str) -> str:
    """The key of a Dask task that the client holds. The scheduler forgets it as soon as the client is gone."""
    return f"dbnd-{visit_id}"


def leave(visit_id: str) -> None:
    with _guard:
        _gone.add(visit_id)
        guest = _guests.pop(visit_id, None)
    if guest:
        guest.left.set()
        Child.stop_all(list(guest.children.values()))
        remove_tree(guest.folder)


def _start(visit: Visit, name: str) -> None:
    from distributed import get_worker

    worker, setup = get_worker(), visit.setup
    versions = f"dbnd_like {__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"
    if versions != visit.versions:
        raise DbndError(f"the Dask worker {worker.address} has {versions}. Install {visit.versions}, as in the client.")
    sees_disk = os.path.exists(visit.mark) and os.path.isdir(setup.folder)
    if not setup.store_url and not os.path.exists(visit.mark):
        raise DbndError(
            f"the Dask worker {worker.address} cannot see the store {setup.store_folder}. "
            "Give one that all machines reach, such as --store s3://bucket/prefix."
        )
    if visit.id not in _guests:
        guest = _guests[visit.id] = _Guest(os.path.join(worker.local_directory, f"dbnd-{visit.id}"))
        threading.Thread(target=_expire, args=(visit.id, guest, worker), name="dbnd-lease", daemon=True).start()
    guest = _guests[visit.id]
    is_here = sees_disk and os.uname().nodename == visit.host
    shares_catalogue = is_here and (visit.is_local_cluster or not setup.store_url)
    setup = setup._replace(own_folder=None if shares_catalogue else guest.folder, sees_disk=sees_disk)
    limits = child.thread_limits(worker.state.nthreads)
    # The client's code comes first; the folder that this worker was started in may hold another copy.
    path = [*(setup.project_path if sees_disk else ()), *map(os.path.abspath, sys.path)]
    home = {"DBND_HOME": setup.root} if sees_disk and not visit.is_local_cluster else {}
    guest.children[name] = Child(setup, {**limits, **os.environ, **home, **visit.environment}, path)


def _expire(visit_id: str, guest: _Guest, worker: Any) -> None:
    from distributed.utils import sync

    key, heard = presence(visit_id), time.monotonic()
    while not guest.left.wait(_CHECK_SECONDS):
        with suppress(Exception):
            found = sync(worker.loop, worker.scheduler.get_task_status, keys=[key], callback_timeout=LEASE_SECONDS)
            heard = time.monotonic() if found[key] else -math.inf
        if time.monotonic() - heard > LEASE_SECONDS:
            leave(visit_id)

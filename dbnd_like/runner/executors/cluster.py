"""Worker processes on a Dask cluster: the client's side.

A Dask task here is one exchange with a process that `hosting` keeps beside a Dask worker. It is pinned to that
worker, so Dask never runs a task again on its own: that is for `retries=` to say.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from dbnd_like import __version__
from dbnd_like.errors import DbndError, UsageError
from dbnd_like.observe.watch import this_thread
from dbnd_like.redaction import redact
from dbnd_like.runner.executors import child, hosting
from dbnd_like.runner.executors.child import Reply
from dbnd_like.runner.executors.messages import Setup, project_sources
from dbnd_like.runner.executors.processes import Link
from dbnd_like.runner.work import Site, Work
from targets import TargetError
from targets.extras import require

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 60.0  # how long a cluster may be without workers
_SURVEY_SECONDS = 0.5
_CLOSE_SECONDS = 1.0


class _Place:
    """One process beside one Dask worker."""

    def __init__(self, cluster: Cluster, address: str) -> None:
        self.cluster = cluster
        self.address = address
        self.name = os.urandom(8).hex()
        self.link = Link(self.exchange, set())
        self.resources: Mapping[str, float] | None = None
        self.is_active = True
        setup = cluster.visit.setup._replace(sources=project_sources())
        self._visit: hosting.Visit | None = cluster.visit._replace(setup=setup)  # sent with the first request

    def exchange(self, request: bytes | None, limit: float | None) -> Reply:
        self.is_active, reply = True, Reply(child.LOST)
        visit, self._visit = self._visit, None
        # While it holds resources, the Dask task must last as long as ours, so its output comes at the end.
        patience = float("inf") if self.resources else 0.25
        try:
            reply = self.cluster.call(self, (self.cluster.visit.id, self.name, visit, request, limit, patience))
            return reply
        finally:
            self.is_active = reply.kind == child.WAITING


class Cluster:
    def __init__(self, site: Site, address: str | None, jobs: int | None) -> None:
        try:
            self._distributed = require("distributed", "dask")
        except TargetError as error:
            raise UsageError(f"cannot use the dask executor: {error}") from None
        self.is_remote = True
        self._address = address
        self._jobs = jobs
        self._guard = threading.Condition()
        self._places: dict[int, _Place] = {}
        self._idle: dict[str, list[_Place]] = {}
        self._workers: dict[str, dict[str, Any]] = {}
        self._last_staffed = time.monotonic()
        self._closed = threading.Event()
        with ExitStack() as stack:
            mark = site.store.blobs.scratch()  # a worker that finds it has the same disk
            open(mark, "w").close()
            stack.callback(os.unlink, mark)
            versions = f"dbnd_like {__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"
            self.visit = hosting.Visit(
                os.urandom(8).hex(), Setup.of(site), dict(os.environ), mark, os.uname().nodename, not address, versions
            )
            site.store.catalogue.flush()
            self._connect(stack)
            self._presence = self._client.submit(int, key=hosting.presence(self.visit.id))
            self._survey()
            self._resources = stack.pop_all()
        threading.Thread(target=self._keep_surveying, name="dbnd-cluster", daemon=True).start()

    @property
    def capacity(self) -> int:
        threads: int = sum(worker["nthreads"] for worker in self._workers.values())
        return max(1, min(threads, self._jobs or threads))

    def take(self, work: Work) -> Link:
        wanted = work.options.resources or {}
        with self._guard:
            patience = 0 if self._workers else max(0, self._last_staffed + WORKER_SECONDS - time.monotonic())
            self._guard.wait_for(lambda: self._workers or self._closed.is_set(), patience)
            if not (addresses := self._offering(wanted)):
                need = f" with the resources {dict(wanted)}" if wanted else ""
                raise DbndError(f"{work.name} found no Dask worker{need}. Start one, and run again.")
            active = [place.address for place in self._places.values() if place.is_active]
            address = min(addresses, key=lambda one: active.count(one) / self._workers[one]["nthreads"])
            place = self._idle[address].pop() if self._idle.get(address) else _Place(self, address)
            place.is_active, place.resources = True, (wanted or None) if self._address else None
            self._places[id(place.link)] = place
            return place.link

    def give_back(self, link: Link) -> None:
        with self._guard:
            place = self._places.pop(id(link))
            self._idle.setdefault(place.address, []).append(place)

    def call(self, place: _Place, arguments: tuple[Any, ...]) -> Reply:
        """One exchange, or LOST if the Dask worker goes away meanwhile."""
        future = self._client.submit(
            hosting.exchange,
            hosting.Sealed(arguments),
            key=f"dbnd-{os.urandom(12).hex()}",
            workers=[place.address],
            resources=place.resources,
        )
        try:
            while place.address in self._workers and not self._closed.is_set():
                with suppress(TimeoutError):
                    return future.result(_SURVEY_SECONDS)  # type: ignore[no-any-return]
        except (self._distributed.KilledWorker, self._distributed.CancelledError):
            pass
        except Exception as error:
            if isinstance(error, DbndError):
                raise
            raise DbndError(
                f"the Dask worker {place.address} cannot run it ({error}). Install {self.visit.versions} there."
            ) from error
        finally:
            future.release()
        return Reply(child.LOST, f"{place.address} was lost")

    def close(self) -> None:
        self._closed.set()
        with self._guard:
            self._guard.notify_all()
        with self._resources, suppress(Exception):  # processes that are out of reach end when they find us gone
            self._client.run(hosting.leave, self.visit.id, on_error="ignore", callback_timeout=_CLOSE_SECONDS)

    def _connect(self, stack: ExitStack) -> None:
        chatter = logging.getLogger("distributed")  # else a script's basicConfig shows Dask's every step
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.DEBUG if chatter.level == logging.DEBUG else logging.ERROR)
        target: Any = self._address
        if not target:
            # Its worker can be threads of this process, as tasks get processes of their own in any case.
            target = self._distributed.LocalCluster(
                n_workers=1,
                threads_per_worker=self._jobs or child.cores(),
                processes=False,
                protocol="tcp",
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=50,
            )
            stack.callback(_close_quickly, target)
        try:
            if self._address:  # a Client that is given a malformed address hangs when Python exits
                self._distributed.comm.get_address_host_port(self._address)
            self._client = self._distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, NotImplementedError) as error:
            raise UsageError(
                f"cannot reach a Dask scheduler at {redact(str(self._address))}: {redact(str(error))}. Check --address."
            ) from None
        stack.callback(_close_quickly, self._client)
        # What Dask's own thread does on the network is not the doing of a task that runs in this process.
        self._client.loop.add_callback(setattr, this_thread, "watch", False)

    def _offering(self, wanted: Mapping[str, float]) -> list[str]:
        """A local cluster has no resources to ration."""
        return [
            address
            for address, worker in self._workers.items()
            if not self._address or all(worker["resources"].get(name, 0) >= amount for name, amount in wanted.items())
        ]

    def _survey(self) -> None:
        found = self._client.sync(self._client.scheduler.identity, n_workers=-1, callback_timeout=WORKER_SECONDS)
        with self._guard:
            self._workers = found["workers"]
            if self._workers:
                self._last_staffed = time.monotonic()
            self._guard.notify_all()

    def _keep_surveying(self) -> None:
        while not self._closed.wait(_SURVEY_SECONDS):
            try:
                self._survey()
            except Exception:
                self._workers = {}


def _close_quickly(resource: Any) -> None:
    with suppress(Exception):
        resource.close(timeout=_CLOSE_SECONDS)

"""Worker processes on a Dask cluster: the client's side.

A Dask task here is one exchange with a process that `dask_worker` keeps beside a Dask worker. It is pinned to that
worker and needs that process, so Dask never runs a task of ours again on its own: that is for `retries=` to say.
"""

from __future__ import annotations

import asyncio
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, suppress
from typing import Any

from dbnd_like.errors import DbndError, UsageError
from dbnd_like.observe.watch import this_thread
from dbnd_like.redaction import redact
from dbnd_like.runner.executors import dask_worker
from dbnd_like.runner.executors.messages import Kind, Reply, Setup, project_sources
from dbnd_like.runner.executors.pool import Report
from dbnd_like.runner.executors.process_pool import ProcessPool
from dbnd_like.runner.executors.submission import Submission
from dbnd_like.runner.executors.variables import RemoteVariables
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.work import Outcome, Site, Work
from targets import TargetError
from targets.extras import require
from targets.system import processes
from targets.threads import cores

_CONNECT_SECONDS = 10.0  # unless Dask's own setting is shorter
WORKER_SECONDS = 60.0  # how long a cluster may be without workers
_SURVEY_SECONDS = 0.5
_CLOSE_SECONDS = 1.0


class _Lost(Exception):
    """The message says what became of a Dask worker."""


class _RemoteProcess:
    """One process beside one Dask worker."""

    def __init__(self, pool: DaskPool, address: str, folder: str) -> None:
        self._pool = pool
        self.address = address
        self.folder = folder  # the worker's own, which tells it from another that comes up at the same address
        self.bundles: set[int] = set()
        self.resources: Mapping[str, float] | None = None
        self.is_active = True
        self._name = ""

    def exchange(self, requests: Sequence[bytes], limit: float | None) -> list[Reply]:
        run, replies = self._pool.run, None
        self.is_active = True
        # While it holds resources, the Dask task must last as long as ours, so its output comes at the end.
        patience = math.inf if self.resources else 0.25
        try:
            if not self._name:
                self._name = os.urandom(8).hex()
                setup = run.setup._replace(sources=project_sources())
                self._pool.call(self, dask_worker.start, (run._replace(setup=setup), self._name))
            replies = self._pool.call(self, dask_worker.exchange, (run.id, self._name, requests, limit, patience))
            fate = f"{self.address} was restarted"
        except _Lost as lost:
            fate = str(lost)
        finally:
            self.is_active = bool(replies and replies[-1].kind == Kind.WAITING)
        return replies or [Reply(Kind.LOST, fate) for _ in range(len(requests) or 1)]  # any of them may have run


class DaskPool(ProcessPool[_RemoteProcess]):
    def __init__(self, site: Site, options: RunOptions, report: Report) -> None:
        super().__init__(site, options, report, is_remote=True)
        try:
            self._distributed = require("distributed", "dask")
            if not options.address:
                require("cryptography", "dask")
        except TargetError as error:
            raise UsageError(f"cannot use the dask executor: {error}") from None
        self._address = options.address
        self._jobs = options.jobs
        self._variables = RemoteVariables(site.project, options.worker_env) if options.address else None
        self._guard = threading.Condition()
        self._taken: set[_RemoteProcess] = set()
        self._idle: dict[str, list[_RemoteProcess]] = {}
        self._workers: dict[str, dict[str, Any]] = {}
        self._last_had_workers = self._last_heard = time.monotonic()
        self._closed = threading.Event()
        with ExitStack() as stack:
            mark = site.store.blobs.scratch()
            open(mark, "w").close()
            stack.callback(os.unlink, mark)
            environment = self._variables.for_all if self._variables else dict(os.environ)
            self.run = dask_worker.RunInfo(
                id=os.urandom(8).hex(),
                setup=Setup.of(site),
                environment=environment,
                mark=mark,
                host=processes.host_name(),
                is_local_cluster=not options.address,
                versions=dask_worker.VERSIONS,
            )
            self._connect(stack)
            self._presence = self._client.submit(int, key=dask_worker.presence(self.run.id))
            self._survey()
            self._resources = stack.pop_all()
        threading.Thread(target=self._keep_surveying, name="dbnd-cluster", daemon=True).start()

    @property
    def size(self) -> int:
        threads: int = sum(worker["nthreads"] for worker in self._workers.values() if worker["status"] == "running")
        return max(1, min(threads, self._jobs or threads))

    def take(self, submission: Submission) -> _RemoteProcess:
        work = submission.work
        wanted = work.options.resources or {}
        with self._guard:
            patience = 0 if self._workers else max(0, self._last_had_workers + WORKER_SECONDS - time.monotonic())
            self._guard.wait_for(lambda: self._workers or self._closed.is_set(), patience)
            if not (addresses := self._offering(wanted)):
                need = f" with the resources {dict(wanted)}" if wanted else ""
                raise DbndError(f"{work.name} found no Dask worker{need}. Start one, and run again.")
            active = [process.address for process in self._taken if process.is_active]
            address = min(addresses, key=lambda one: self._load(one, active))
            idle = self._idle[address] = list(filter(self._is_there, self._idle.get(address, ())))
            process = idle.pop() if idle else _RemoteProcess(self, address, self._workers[address]["local_directory"])
            process.is_active, process.resources = True, (wanted or None) if self._address else None
            self._taken.add(process)
            return process

    def give_back(self, worker: _RemoteProcess) -> None:
        with self._guard:
            self._taken.remove(worker)
            self._idle.setdefault(worker.address, []).append(worker)

    def prepared(self, submission: Submission) -> tuple[Work, dict[str, str]]:
        return self._variables.prepared(*submission) if self._variables else super().prepared(submission)

    def checked(self, work: Work, outcome: Outcome) -> Outcome:
        return self._variables.checked(work, outcome) if self._variables else outcome

    def call(
        self, process: _RemoteProcess, function: Callable[[dask_worker.Sealed], Any], arguments: tuple[Any, ...]
    ) -> Any:
        """Raises _Lost if the Dask worker goes away meanwhile."""
        try:
            future = self._client.submit(
                function,
                dask_worker.Sealed(arguments),
                key=f"dbnd-{os.urandom(12).hex()}",
                workers=[process.address],
                resources=process.resources,
            )
            with ExitStack() as stack:
                stack.callback(future.release)
                # A timeout of Dask's own would cancel the transfer of the result, and of those that travel with it.
                fetching = asyncio.run_coroutine_threadsafe(_result_of(future), self._client.loop.asyncio_loop)
                while self._is_there(process) and not self._closed.is_set():
                    if wait([fetching], _SURVEY_SECONDS).done:
                        return fetching.result()
        except DbndError:
            raise
        except Exception as error:
            if self._client.status != "running":
                raise _Lost(f"{process.address} was lost with the scheduler") from error
            if not isinstance(error, self._distributed.KilledWorker | CancelledError):
                raise _Lost(f"{process.address} cannot run it ({error}). Install {self.run.versions} there") from error
        raise _Lost(f"{process.address} was lost")

    def _stop_workers(self) -> None:
        self._closed.set()
        with self._guard:
            self._guard.notify_all()
        with self._resources, suppress(Exception):  # processes that are out of reach end when they find us gone
            self._client.run(dask_worker.end_run, self.run.id, on_error="ignore", callback_timeout=_CLOSE_SECONDS)

    def _connect(self, stack: ExitStack) -> None:
        chatter = logging.getLogger("distributed")  # else a script's basicConfig shows Dask's every step
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.DEBUG if chatter.level == logging.DEBUG else logging.ERROR)
        target: Any = self._address
        if not target:
            target = self._local_cluster()
            stack.callback(_close_quickly, target)
        try:
            if self._address:  # a Client that is given a malformed address hangs when Python exits
                self._distributed.comm.get_address_host_port(self._address)
            self._client = self._distributed.Client(target, timeout=_connect_seconds(), set_as_default=False)
        except (OSError, ValueError, NotImplementedError) as error:
            raise UsageError(
                f"cannot reach a Dask scheduler at {redact(str(self._address))}: {redact(str(error))}. Check --address."
            ) from None
        stack.callback(_close_quickly, self._client)
        # What Dask's own thread does on the network is not the doing of a task that runs in this process.
        self._client.loop.add_callback(setattr, this_thread, "watch", False)

    def _local_cluster(self) -> Any:
        """Any user of the machine can reach a port on loopback, so it answers only to a certificate of this process."""
        import dask

        no_pages: dict[str, list[str]] = {f"distributed.{server}.http.routes": [] for server in ("scheduler", "worker")}
        with dask.config.set(no_pages):
            # Its worker can be threads of this process, as tasks get processes of their own in any case.
            return self._distributed.LocalCluster(
                n_workers=1,
                threads_per_worker=self._jobs or cores(),
                processes=False,
                security=self._distributed.Security.temporary(),
                protocol="tls",
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=50,
            )

    def _is_there(self, process: _RemoteProcess) -> bool:
        return bool(self._workers.get(process.address, {}).get("local_directory") == process.folder)

    def _load(self, address: str, active: list[str]) -> tuple[bool, float]:
        """A worker that is paused for want of memory, or is retiring, is still listed, but starts nothing."""
        worker = self._workers[address]
        return worker["status"] != "running", active.count(address) / worker["nthreads"]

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
            self._workers, self._last_heard = found["workers"], time.monotonic()
            if self._workers:
                self._last_had_workers = time.monotonic()
            self._guard.notify_all()

    def _keep_surveying(self) -> None:
        while not self._closed.wait(_SURVEY_SECONDS):
            try:
                self._survey()
            except Exception:  # one broken connection loses no worker, and its tasks go on
                if self._client.status != "running" or time.monotonic() > self._last_heard + WORKER_SECONDS:
                    with self._guard:
                        self._workers = {}


async def _result_of(future: Any) -> Any:
    return await future


def _connect_seconds() -> float:
    from dask import config, utils

    return min(_CONNECT_SECONDS, float(utils.parse_timedelta(config.get("distributed.comm.timeouts.connect"))))


def _close_quickly(resource: Any) -> None:
    with suppress(Exception):
        resource.close(timeout=_CLOSE_SECONDS)

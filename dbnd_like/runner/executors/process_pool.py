"""Pools of worker processes: what the client says to one, wherever it is, and the pool on this machine."""

from __future__ import annotations

import pickle
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, Protocol, TypeVar

from dbnd_like.errors import DbndError
from dbnd_like.runner.executors import head_start, messages
from dbnd_like.runner.executors.messages import Kind, Reply
from dbnd_like.runner.executors.packing import Packer, libraries_of
from dbnd_like.runner.executors.pool import Pool, Report, Step
from dbnd_like.runner.executors.submission import CannotLeave, Submission
from dbnd_like.runner.executors.worker_process import WorkerProcess, environment_among
from dbnd_like.runner.jobs import Failure
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.work import Item, Outcome, Site, Work, timed_out
from dbnd_like.tracking.labelled import Labelled
from targets.threads import cores

_BATCH_BYTES = 1 << 20
_AHEAD_SECONDS = 1.0  # after which a second worker starts unasked; sooner, it would slow a short run down
_RESUME = pickle.dumps(None)


class Worker(Protocol):
    """A `WorkerProcess`, or what stands for one on another machine."""

    bundles: set[int]  # the code that it has been sent

    def exchange(self, requests: Sequence[bytes], limit: float | None) -> list[Reply]: ...


W = TypeVar("W", bound=Worker)


class ProcessPool(Pool, Generic[W]):
    """A kind of process pool says where its workers come from."""

    has_processes = True

    def __init__(self, site: Site, options: RunOptions, report: Report, *, is_remote: bool) -> None:
        # Queued work starts without the loop's word, which would be too late to stop at a failure.
        super().__init__(report, may_batch=not options.fail_fast)
        self.packer = Packer(site.store, is_remote=is_remote)
        site.store.catalogue.flush()  # workers then find the analysis of the code there

    @abstractmethod
    def take(self, submission: Submission) -> W: ...

    @abstractmethod
    def give_back(self, worker: W) -> None:
        """One that has died is not given back."""

    def prepared(self, submission: Submission) -> tuple[Work, dict[str, str]]:
        """The work as it is sent, and environment variables to send with it."""
        return submission.work, {}

    def checked(self, work: Work, outcome: Outcome) -> Outcome:
        return outcome

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.packer.close()

    def _start(self, batch: Sequence[Submission]) -> list[Step]:
        worker = self.take(batch[0])  # first, so that a new worker starts up while its work is packed
        try:
            calls = [_RemoteCall(self, batch[0])]
            requests = [calls[0].request(worker)]
        except BaseException:
            self.give_back(worker)
            raise
        size = len(requests[0])
        with suppress(CannotLeave, DbndError):  # it is met again when that one comes first
            for submission in batch[1:]:
                if size > _BATCH_BYTES or (call := _RemoteCall(self, submission)).bundle.number not in worker.bundles:
                    break
                requests.append(call.request(worker))
                calls.append(call)
                size += len(requests[-1])
        replies = worker.exchange(requests, batch[0].work.options.timeout)
        return [
            call.begun(reply, worker if reply is replies[-1] else None)
            for call, reply in zip(calls, replies, strict=False)
            if reply.kind != Kind.GONE  # to die between two tasks is the fault of neither
        ]


class LocalPool(ProcessPool[WorkerProcess]):
    """Processes on this machine. Libraries are slow to import, so work goes to whichever worker is free first: one
    that was started for it, or one that has finished meanwhile."""

    def __init__(self, site: Site, options: RunOptions, report: Report) -> None:
        super().__init__(site, options, report, is_remote=False)
        self._size = options.jobs or cores()
        self._setup = messages.Setup.of(site)
        self._environment = environment_among(self._size)
        self._guard = threading.Condition()
        self._workers: list[WorkerProcess] = []
        self._idle: list[WorkerProcess] = []
        self._starting = self._waiting = 0
        self._ahead: threading.Timer | None = None

    @property
    def size(self) -> int:
        return self._size

    def take(self, submission: Submission) -> WorkerProcess:
        with self._guard:
            self._waiting += 1
            try:
                while not self._idle and not self._is_closed:
                    if not self._workers:
                        return self._first_worker(submission)
                    if self._starting < self._waiting:
                        self._start_worker(submission)
                    self._guard.wait()
            finally:
                self._waiting -= 1
            if self._is_closed:
                raise DbndError("the run has ended.")
            return self._idle.pop()

    def give_back(self, worker: WorkerProcess) -> None:
        with self._guard:
            self._idle.append(worker)
            self._guard.notify_all()

    def _first_worker(self, submission: Submission) -> WorkerProcess:
        self._workers.append(worker := head_start.claim() or WorkerProcess(self._environment))
        worker.setup = self._setup
        worker.preload((), self._environment)
        if self._size > 1 and _libraries(submission):
            self._ahead = threading.Timer(_AHEAD_SECONDS, self._start_ahead, [submission])
            self._ahead.name, self._ahead.daemon = "dbnd-pool", True
            self._ahead.start()
        return worker

    def _start_ahead(self, submission: Submission) -> None:
        with self._guard, suppress(OSError):
            if len(self._workers) == 1 and not self._is_closed:
                self._start_worker(submission)

    def _start_worker(self, submission: Submission) -> None:
        def offer() -> None:
            try:
                worker.preload(_libraries(submission), self._environment, waits=True)
            finally:
                with self._guard:
                    self._starting -= 1
                    self._idle.insert(0, worker)  # behind those that have the tasks' code
                    self._guard.notify_all()

        self._workers.append(worker := WorkerProcess(self._environment, self._setup))
        self._starting += 1
        threading.Thread(target=offer, name="dbnd-pool", daemon=True).start()

    def _stop_workers(self) -> None:
        if self._ahead:
            self._ahead.cancel()
        with self._guard:  # a worker that is being started is stopped too
            WorkerProcess.stop_all(self._workers)
            self._guard.notify_all()


def _libraries(submission: Submission) -> list[str]:
    loaded = libraries_of(submission.code).keys() & sys.modules.keys()
    return sorted(loaded - sys.stdlib_module_names - {"dbnd_like", "targets"})


class _RemoteCall(Generic[W]):
    """One piece of work in one worker process, from its request to its outcome."""

    def __init__(self, pool: ProcessPool[W], submission: Submission) -> None:
        self._pool = pool
        self._code = submission.code
        pool.packer.secrets.update(submission.work.secrets)
        self._work, self._variables = pool.prepared(submission)
        self.bundle = pool.packer.bundle(self._work.task, self._code)
        self._worker: W | None = None
        self._first_reply: Reply | None = None
        self._started = time.monotonic()
        self._time_left = self._work.options.timeout
        self._output: dict[str, Labelled] = {}

    def request(self, worker: W) -> bytes:
        return pickle.dumps(self._pool.packer.request(self._work, self.bundle, worker.bundles, self._variables), 5)

    def begun(self, reply: Reply, worker: W | None) -> Step:
        """There is no worker if it has gone on to other work."""
        self._first_reply, self._worker = reply, worker
        return self._step

    def _step(self) -> Item | Outcome:
        first, self._first_reply = self._first_reply, None
        reply = self._accepted(self._awaited(first)) if first else self._ask(_RESUME)
        if reply.kind == Kind.ANSWER:
            result = messages.unpack_result(reply.body)
            if isinstance(result, Item):
                return result
            if self._worker:
                self._pool.give_back(self._worker)
            return self._pool.checked(self._work, result)
        error: Exception
        if reply.kind == Kind.TIMED_OUT:
            error = timed_out(self._work)
        else:
            error = DbndError(f"{self._work.name} did not finish: its worker {reply.body}.")
        return Outcome(failure=Failure(str(error), error), duration=reply.seconds or time.monotonic() - self._started)

    def _accepted(self, reply: Reply) -> Reply:
        """A worker that has other code is sent the client's."""
        if self._worker is None:
            return reply
        try:
            if reply.kind == Kind.DIFFERS and not self.bundle.is_whole:
                self.bundle = self._pool.packer.bundle(self._work.task, self._code, whole=True)
                reply = self._ask(self.request(self._worker))
            if reply.kind in (Kind.DIFFERS, Kind.REFUSED):
                raise CannotLeave(reply.body)
        except CannotLeave:
            self._pool.give_back(self._worker)
            raise
        self._worker.bundles.add(self.bundle.number)
        return reply

    def _ask(self, request: bytes) -> Reply:
        assert self._worker is not None
        return self._awaited(self._worker.exchange([request], self._time_left)[0])

    def _awaited(self, reply: Reply) -> Reply:
        """Show what the task prints, until there is a reply other than WAITING."""
        while True:
            for name, text in reply.output:
                if name not in self._output:
                    self._output[name] = Labelled(self._work.name, partial(getattr, sys, name))
                self._output[name].write(text)
            if reply.kind != Kind.WAITING:
                break
            assert self._worker is not None
            (reply,) = self._worker.exchange([], self._time_left)
        for stream in self._output.values():
            stream.finish()
        if self._time_left is not None:
            self._time_left -= reply.seconds
        return reply

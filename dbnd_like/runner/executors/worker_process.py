"""A worker process as its parent sees it: requests go in, and replies and printed text come out.

The parent is the client, or a Dask worker on its behalf.
Stopping a worker stops whatever its task started.
"""

from __future__ import annotations

import codecs
import math
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dbnd_like.runner.executors.child import Child
from dbnd_like.runner.executors.messages import Kind, Preload, Reply, Setup
from targets.system import processes
from targets.threads import cores

_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
_GRACE_SECONDS = 0.5
_LIVENESS_SECONDS = 0.5
_BATCH_SECONDS = 0.1


def thread_limits(neighbours: int) -> dict[str, str]:
    """Variables that give BLAS, OpenMP, Arrow and polars their share of the cores, among so many workers."""
    names = [*(f"{name}_NUM_THREADS" for name in _THREAD_LIMITS), "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"]
    is_wanted = neighbours > 1 and "OMP_NUM_THREADS" not in os.environ
    return dict.fromkeys(names, str(max(1, cores() // neighbours))) if is_wanted else {}


def environment_among(neighbours: int) -> dict[str, str]:
    return {**thread_limits(neighbours), **os.environ}


def _surroundings(environment: Mapping[str, str], path: Iterable[str]) -> tuple[Mapping[str, str], list[str], str]:
    return environment, list(map(os.path.abspath, path)), os.getcwd()


class WorkerProcess:
    """`exchange` is for one thread at a time; `stop_all` may come from another."""

    def __init__(self, environment: Mapping[str, str], setup: Setup | None = None, path: Sequence[str] = ()) -> None:
        self.bundles: set[int] = set()  # the code that it has been sent
        self.setup = setup  # it goes with the first request
        self._surroundings = _surroundings(environment, path or sys.path)
        self._child = Child("dbnd_like.runner.executors.worker", "", *self._surroundings[:2], is_apart=True)
        self._channel, self._process = self._child.channel, self._child.process
        self._replies = self._channel.incoming
        self._decoders = {pipe: codecs.getincrementaldecoder("utf-8")("replace") for pipe in self._child.output}
        self._pipes = processes.Pipes([self._replies, *self._child.output])
        self._is_new = True
        self._in_use = threading.Lock()
        self._is_busy = self._is_closed = False
        self._limit: float | None = None
        self._started = 0.0

    def preload(self, modules: Sequence[str], environment: Mapping[str, str], *, waits: bool = False) -> None:
        """Before any request. With `waits`, it returns once the worker has imported them, or has died."""
        with self._in_use:
            if self._is_closed:
                return
            before, self._surroundings = self._surroundings, _surroundings(environment, sys.path)
            news = self._surroundings if self._surroundings != before else None
            self._channel.send(pickle.dumps(Preload(modules, news, waits)))
            while waits and self._process.exit_code() is None:
                if processes.Pipes([self._replies]).ready(_LIVENESS_SECONDS):
                    return

    def exchange(self, requests: Sequence[bytes], limit: float | None, patience: float = 0.0) -> list[Reply]:
        """Send requests, each once the last is answered, or with none go on waiting. One reply for each that was sent.

        Printed text comes early, as WAITING, after `patience`. So does a request that holds up others of its batch.
        """
        with self._in_use:
            if self._is_closed:
                return [Reply(Kind.LOST, "was stopped")]
            cutoff = time.monotonic() + _BATCH_SECONDS if len(requests) > 1 else math.inf
            replies = []
            for request in requests or [b""]:
                replies.append(self._exchange(request or None, limit, patience, cutoff))
                if replies[-1].kind != Kind.ANSWER or time.monotonic() >= cutoff:
                    break
            return replies

    def _exchange(self, request: bytes | None, limit: float | None, patience: float, cutoff: float) -> Reply:
        output: list[tuple[str, str]] = []
        if request is not None and not self._is_new and self._process.exit_code() is not None:
            kind, body = Kind.GONE, None
        else:
            if request is not None:
                self._is_busy, self._limit, self._started = True, limit, 0.0
                if self._is_new:
                    self._channel.send(pickle.dumps(self.setup))
                    self._is_new = False
                self._channel.send(request)
            kind, body = self._wait(output, time.monotonic() + patience, cutoff)
        self._is_busy = kind == Kind.WAITING
        if kind in (Kind.LOST, Kind.GONE, Kind.TIMED_OUT):
            self._process.kill()
            self._drain(output)
            body = processes.describe_exit(self._process.exit_code() or 0)
            self._close()
        return Reply(kind, body, output, time.monotonic() - self._started if self._started else 0.0)

    def _wait(self, output: list[tuple[str, str]], hand_over: float, cutoff: float) -> tuple[Kind, Any]:
        while True:
            now = time.monotonic()
            deadline = self._started + self._limit if self._started and self._limit is not None else math.inf
            until = min(now + _LIVENESS_SECONDS, deadline, cutoff, hand_over if output else deadline)
            ready = self._pipes.ready(until - now)
            if self._replies in ready:
                try:
                    kind, body = pickle.loads(self._channel.receive())
                except EOFError:
                    self._process.exit_code(_GRACE_SECONDS)
                    return Kind.LOST, None
                if kind == Kind.READY:
                    continue
                if kind != Kind.STARTED:
                    self._drain(output)
                    return kind, body
                self._started = time.monotonic()
                continue
            self._read_output(ready, output)
            if time.monotonic() >= deadline:
                return Kind.TIMED_OUT, None
            if self._process.exit_code() is not None:  # a process that it forked may keep the pipe open
                return Kind.LOST, None
            if time.monotonic() >= (min(hand_over, cutoff) if output else cutoff):
                return Kind.WAITING, None

    def _drain(self, output: list[tuple[str, str]]) -> None:
        """What is in the pipes now; one read takes all that a pipe can hold."""
        self._read_output([one for one in self._pipes.ready(0) if one != self._replies], output)

    def _read_output(self, ready: Iterable[int], output: list[tuple[str, str]]) -> None:
        for descriptor in ready:
            if content := os.read(descriptor, 1 << 20):
                output.append((self._child.output[descriptor], self._decoders[descriptor].decode(content)))
            else:
                self._pipes.forget(descriptor)

    def _close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._child.close()

    def _dismiss(self) -> None:
        """An idle worker may run its exit handlers; one that is busy, or was never used, is killed."""
        if not (self._is_closed or self._is_busy or self._is_new) and self._in_use.acquire(blocking=False):
            self._channel.send(b"")
            self._in_use.release()
        elif not self._is_closed:
            self._process.kill()

    def _await_end(self, deadline: float) -> None:
        with self._in_use:
            if self._is_closed:
                return
            is_alive = self._process.exit_code() is None
            if is_alive and not processes.Pipes([self._replies]).ready(deadline - time.monotonic()):
                self._process.kill()
            self._process.exit_code(None)
            self._close()

    @staticmethod
    def stop_all(workers: Sequence[WorkerProcess]) -> None:
        for worker in workers:
            worker._dismiss()
        deadline = time.monotonic() + _GRACE_SECONDS
        for worker in workers:
            worker._await_end(deadline)

"""A first worker that starts before the project is imported, and imports each library while the client does."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from dbnd_like.project import origins
from dbnd_like.runner.executors.worker_process import WorkerProcess, environment_among

_unclaimed: list[WorkerProcess] = []


class _Follower:
    """A finder that finds nothing."""

    def __init__(self, worker: WorkerProcess, neighbours: int) -> None:
        self._worker = worker
        self._neighbours = neighbours

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        is_asked = frame and origins.is_project_file(frame.f_code.co_filename) and self._worker in _unclaimed
        if is_asked and name.partition(".")[0] not in sys.stdlib_module_names and not origins.is_project_name(name):
            self._worker.preload([name], environment_among(self._neighbours))


@contextmanager
def started(neighbours: int) -> Iterator[None]:
    """A pool that is made within the block can `claim` the worker."""
    try:
        _unclaimed.append(worker := WorkerProcess(environment_among(neighbours)))
    except OSError:  # the pool will meet it again, and tell
        yield
        return
    sys.meta_path.insert(0, follower := _Follower(worker, neighbours))
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(follower)
        if unused := claim():
            WorkerProcess.stop_all([unused])


def claim() -> WorkerProcess | None:
    with suppress(IndexError):
        return _unclaimed.pop()
    return None

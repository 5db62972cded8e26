"""Named locks between threads, processes and containers. The system frees them when their holder dies.

Each is a byte of one empty file. Since a lock tells whether its holder lives, nothing needs a process id for that.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self, TypeVar

from xxhash import xxh3_64_intdigest

from targets import system
from targets.fs import atomic

T = TypeVar("T")
_FOLDER_LOCK = ".dbnd-lock"
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.02
_instances: weakref.WeakSet[Locks] = weakref.WeakSet()


class Locks:
    """A `read_only` one creates nothing. It can ask about locks, and hold shared ones."""

    def __init__(self, path: str, *, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        self._guard = threading.RLock()
        self._held: set[int] = set()  # the system does not keep apart threads that use one descriptor
        self._descriptor: int | None = None
        _instances.add(self)
        self._opened()

    def acquire(self, name: str, *, shared: bool = False) -> bool:
        """Take a lock if it is free. It is not reentrant."""
        offset = _offset(name)
        with self._guard:
            if offset in self._held:
                return False
            descriptor = self._opened()
            self._held.add(offset)  # first, so that `release` undoes whatever an interrupt leaves
            try:
                if descriptor is None or system.try_lock(descriptor, offset, shared=shared):
                    return True
            except OSError:
                self._held.remove(offset)
                raise
            self._held.remove(offset)
            return False

    def release(self, name: str) -> None:
        offset = _offset(name)
        with self._guard:
            if offset in self._held and self._descriptor is not None:
                system.unlock(self._descriptor, offset)
            self._held.discard(offset)

    @contextmanager
    def hold(self, name: str, *, shared: bool = False, timeout: float | None = None) -> Iterator[None]:
        """Wait for a lock, and keep it for the block. Raises TimeoutError."""
        wait_until(lambda: self.acquire(name, shared=shared), timeout)
        try:
            yield
        finally:
            self.release(name)

    def is_held(self, name: str) -> bool:
        """Whether anyone who lives has it, other than as a shared lock."""
        offset = _offset(name)
        with self._guard:
            descriptor = self._opened()
            return offset in self._held or (descriptor is not None and system.is_locked(descriptor, offset))

    def is_deleted(self) -> bool:
        """Whether the path no longer leads to the open file, so that its locks keep nobody out."""
        with suppress(FileNotFoundError):
            return self._descriptor is None or not os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
        return True

    def close(self) -> None:
        """Release all that it holds."""
        with self._guard:
            if self._descriptor is not None:
                for offset in self._held:  # a child that is just starting may have a copy of the descriptor
                    system.unlock(self._descriptor, offset)
            self._forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _opened(self) -> int | None:
        if self._descriptor is None and self._read_only:
            with suppress(OSError):  # then nobody holds anything
                self._descriptor = os.open(self.path, os.O_RDONLY)
        elif self._descriptor is None:
            # With O_TRUNC, whoever watches a task does not take this for a file that it changes in place.
            self._descriptor = system.patiently(os.open, self.path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o666)
        return self._descriptor

    def _forget(self) -> None:
        descriptor, self._descriptor, self._held = self._descriptor, None, set()
        if descriptor is not None:
            os.close(descriptor)


def wait_until(condition: Callable[[], T | None], timeout: float | None = None) -> T:
    """Gives the first true answer. It polls: a thread that waits in the system can be neither timed out nor stopped."""
    started, pause = time.monotonic(), _SHORTEST_PAUSE
    while not (answer := condition()):
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError(f"another process has kept it locked for {timeout:g} s")
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return answer


@contextmanager
def hold_folder(path: str) -> Iterator[None]:
    """Make a folder, and keep out all others who ask for it. No file of ours stays, nor the folder if it is empty."""
    file = os.path.join(path, _FOLDER_LOCK)
    while True:
        atomic.make_folder(path)
        try:
            locks = Locks(file)
        except FileNotFoundError:  # its last holder has just removed the folder
            continue
        with locks, locks.hold(""):
            if locks.is_deleted():
                continue
            try:
                yield
            finally:
                if system.HOLDS_OPEN_FILES:  # so that the removal fails just if another is waiting
                    locks.close()
                with suppress(OSError):
                    os.unlink(file)
                    os.rmdir(path)
            return


def _offset(name: str) -> int:
    return 1 + (xxh3_64_intdigest(name.encode(errors="surrogatepass")) >> 2)


def _after_fork() -> None:
    """A child's copy of a descriptor would keep the locks of a parent that has died."""
    for locks in _instances:
        locks._guard = threading.RLock()
        locks._forget()


system.on_fork(after_in_child=_after_fork)

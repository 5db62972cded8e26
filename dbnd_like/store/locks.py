"""Locks between processes: byte ranges of one file, which the system frees when their holder dies."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from xxhash import xxh3_64_intdigest

_SETUP_BYTE = 0
_guard = threading.RLock()
_open: dict[tuple[int, int], Locks] = {}


class Locks:
    """One instance a file and process: closing any descriptor of a file would drop all the process's locks on it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._users = 0
        self._held: set[int] = set()  # the system does not keep threads of one process apart

    @classmethod
    def open(cls, path: str) -> Locks:
        with _guard:
            locks = _open.get(_identity(os.stat(path))) if os.path.exists(path) else None
            if locks is None:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                locks = _open[_identity(os.fstat(descriptor))] = cls(descriptor)
            locks._users += 1
            return locks

    def close(self) -> None:
        with _guard:
            self._users -= 1
            if not self._users:
                del _open[_identity(os.fstat(self._descriptor))]
                os.close(self._descriptor)

    def acquire(self, name: str) -> bool:
        """Take a lock if it is free."""
        offset = _offset(name)
        with _guard:
            if offset in self._held:
                return False
            try:
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
            except (BlockingIOError, PermissionError):
                return False
            self._held.add(offset)
            return True

    def release(self, name: str) -> None:
        offset = _offset(name)
        with _guard:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, offset)
            self._held.discard(offset)

    def is_held(self, name: str) -> bool:
        """Whether a live process, this one included, holds the lock."""
        offset = _offset(name)
        with _guard:
            if offset in self._held:
                return True
            try:  # shared, so that two who ask at once do not take each other for the holder
                fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, offset)
            except (BlockingIOError, PermissionError):
                return True
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, offset)
            return False

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        with _guard:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _SETUP_BYTE)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _SETUP_BYTE)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _offset(name: str) -> int:
    return 1 + (xxh3_64_intdigest(name.encode()) >> 2)

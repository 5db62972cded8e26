"""What keeps the catalogue safe from a task that reads its files, as one that zips the project does.

SQLite's locks belong to the process, which loses them when any of its code closes the same file. Others then take
themselves for the only user, and delete or reset the write-ahead log. So we double those locks with ours, which stay:
the two that a connection keeps while it is open are repeated here, and writers take turns through `TURN`.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import Counter
from contextlib import suppress

from targets import system
from targets.fs.locks import wait_until

TURN = "catalogue"
WAIT_SECONDS = 60
# As the file format lays them down: the shared lock of the database, and the "in use" byte of the log's index.
_DATABASE_BYTES = (0x40000002, 510)
_INDEX_BYTE = (128, 1)

_guard = threading.RLock()
# One set of descriptors for each file, since closing one would drop the locks of this process's other connections.
_descriptors: dict[tuple[int, int], list[int]] = {}
_users: Counter[tuple[int, int]] = Counter()


class LogClaim:
    """Tells other processes that a database's log is in use. Made after connecting, and closed after the connection."""

    def __init__(self, path: str) -> None:
        status = os.stat(path)
        self._file = status.st_dev, status.st_ino
        self._finalizer = weakref.finalize(self, _leave, self._file, os.getpid())
        with _guard:
            _users[self._file] += 1
            if self._file not in _descriptors:
                _descriptors[self._file] = []
                if system.HOLDS_OPEN_FILES:  # SQLite's own locks then stay
                    return
                with suppress(OSError):  # on a disk that is only read there may be no index, and no writer
                    self._lock(path, *_DATABASE_BYTES)
                    self._lock(f"{path}-shm", *_INDEX_BYTE)

    def allow_removal(self) -> None:
        """Let the connection move the log into the file as it closes, if it is the last. The caller holds `TURN`."""
        with _guard:
            if _users[self._file] == 1 and _descriptors[self._file]:
                system.unlock(_descriptors[self._file][0], *_DATABASE_BYTES)

    def close(self) -> None:
        self._finalizer()

    def _lock(self, path: str, start: int, length: int) -> None:
        _descriptors[self._file].append(descriptor := os.open(path, os.O_RDONLY))
        wait_until(lambda: system.try_lock(descriptor, start, length, shared=True), WAIT_SECONDS)


def _leave(file: tuple[int, int], process: int) -> None:
    if process != os.getpid():  # a forked child has left them all
        return
    with _guard:
        _users[file] -= 1
        if not _users[file]:
            del _users[file]
            for descriptor in _descriptors.pop(file):
                os.close(descriptor)


def _after_fork() -> None:
    global _guard
    _guard = threading.RLock()
    for descriptors in _descriptors.values():
        for descriptor in descriptors:
            os.close(descriptor)
    _descriptors.clear()
    _users.clear()


system.on_fork(after_in_child=_after_fork)

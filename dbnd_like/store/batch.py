"""Records of tasks so quick that a commit each would cost more than they do.

They are committed a few hundred at a time. Until then each is a line in a file of this process, which the next run
commits if this one is killed, and its key stays locked, so that no other run computes it again.
"""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from dbnd_like.errors import StoreError
from dbnd_like.store.blobs import Blobs
from dbnd_like.store.catalogue import Catalogue
from targets.fs.locks import Locks
from targets.system import BINARY

ENDING = ".records"
_INSERT = "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)"
_QUICK_SECONDS = 0.005
_QUICK_IN_A_ROW = 3
_MOST_WAITING = 256

RecordRow = tuple[str, str, float, str, str]  # key, variant, when it was made, checksum and body


class Batch:
    def __init__(self, catalogue: Catalogue, locks: Locks, blobs: Blobs) -> None:
        self.waiting: dict[str, RecordRow] = {}  # key -> its row
        self._catalogue = catalogue
        self._locks = locks
        self._path = blobs.scratch() + ENDING
        self._descriptor: int | None = None
        self._unlocked: list[str] = []
        self._guard = threading.RLock()
        self._last = 0.0
        self._quick = 0

    def add(self, row: RecordRow) -> None:
        previous, self._last = self._last, time.monotonic()
        self._quick = self._quick + 1 if self._last - previous < _QUICK_SECONDS else 0
        with self._guard:
            if row[0] in self.waiting:
                self.commit()
            self.waiting[row[0]] = row
            if self._quick < _QUICK_IN_A_ROW or len(self.waiting) >= _MOST_WAITING or not self._noted(row):
                self.commit()

    def unlock(self, key: str) -> None:
        with self._guard:
            if key in self.waiting:
                self._unlocked.append(key)
            else:
                self._locks.release(key)

    def commit(self) -> None:
        with self._guard:
            if not self.waiting:
                return
            try:
                self._catalogue.execute_many(_INSERT, [self.waiting[key] for key in sorted(self.waiting)])
            finally:
                self.waiting = {}
                while self._unlocked:
                    self._locks.release(self._unlocked.pop())
                if self._descriptor is not None:
                    os.close(self._descriptor)
                    self._descriptor = None
                    with suppress(OSError):
                        os.unlink(self._path)
                self._last = time.monotonic()

    def take_over(self, path: str) -> None:
        """Commit what a killed process noted. A line that it did not finish fails its checksum when it is read."""
        with suppress(OSError, ValueError, StoreError), open(path, encoding="utf-8") as file:
            rows = [line[:-1].split(" ", 4) for line in file if line.endswith("\n")]
            self._catalogue.execute_many(_INSERT.replace("REPLACE", "IGNORE"), [row for row in rows if len(row) == 5])

    def _noted(self, row: RecordRow) -> bool:
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | BINARY, 0o600)
            line = f"{row[0]} {row[1]} {row[2]:.6f} {row[3]} {row[4]}\n".encode()
            return os.write(self._descriptor, line) == len(line)
        except OSError:
            return False

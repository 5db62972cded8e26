"""How a live run keeps clean-up away from the files that it reuses.

A run notes a file's name and only then looks for the file; clean-up reads the notes and removes files under one lock,
which a run waits for in between. So the run either finds the file gone, and computes it anew, or it stays.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from dbnd_like.store.blobs import Blobs
from targets.fs.locks import Locks, wait_until
from targets.system import BINARY

_LOCK = "removing files"
_ENDING = ".pins"


class Pins:
    def __init__(self, blobs: Blobs, locks: Locks) -> None:
        self._blobs = blobs
        self._locks = locks
        self._path = blobs.scratch() + _ENDING
        self._descriptor: int | None = None

    def add(self, names: Sequence[str]) -> None:
        if not names:
            return
        with suppress(OSError):  # on a full disk a run can still reuse; a file that it then loses is computed again
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | BINARY, 0o600)
            os.write(self._descriptor, "\n".join([*names, ""]).encode())
        wait_until(lambda: not self._locks.is_held(_LOCK))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            with suppress(OSError):
                os.unlink(self._path)


@contextmanager
def pinned(blobs: Blobs, locks: Locks) -> Iterator[set[str]]:
    """The files that live runs use. No run starts to use another until the block ends."""
    with locks.hold(_LOCK):
        dead = blobs.abandoned(locks)
        names: set[str] = set()
        for entry in os.scandir(f"{blobs.folder}/tmp"):
            if entry.name.endswith(_ENDING) and f"{blobs.folder}/tmp/{entry.name}" not in dead:
                with suppress(FileNotFoundError), open(entry.path, encoding="utf-8") as file:
                    names.update(file.read().split())
        yield names

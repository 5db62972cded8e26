"""The store in a folder on this machine."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from dbnd_like.errors import StoreError
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.store import batch
from dbnd_like.store.batch import Batch
from dbnd_like.store.blobs import Blobs, remove_tree
from dbnd_like.store.catalogue import Catalogue, checksum_of
from dbnd_like.store.pins import Pins
from dbnd_like.store.records import Record
from dbnd_like.store.stored import PLAIN, Stored
from dbnd_like.store.values import Values
from targets.fs.locks import Locks

if TYPE_CHECKING:
    from dbnd_like.store.parsed import ParsedFiles

_NEWEST = "SELECT checksum, body FROM records WHERE key = ? ORDER BY created DESC LIMIT ?"
_MOST_VARIANTS = 32  # a task that misses at every run adds one each time
_AHEAD_SECONDS = 0.05  # for how long rows that were read ahead count as current


class Store:
    """A key maps to records, and records name blobs. Opening a store creates it."""

    cache_size: int | None = None  # the budget, if one is configured

    def __init__(self, folder: str, blobs: Blobs | None = None) -> None:
        self.folder = os.path.abspath(folder)
        self.process = os.getpid()  # a forked child must not use it
        try:
            if not (os.path.isdir(f"{self.folder}/tmp") and os.path.exists(f"{self.folder}/catalogue.sqlite")):
                self._create()
            self.locks = Locks(f"{self.folder}/locks")
        except OSError as error:
            raise StoreError(
                f"cannot open the store {self.folder}: {error.strerror}. Choose another with --store."
            ) from error
        try:
            self.catalogue = Catalogue(f"{self.folder}/catalogue.sqlite", self.locks)
        except BaseException:
            self.locks.close()
            raise
        self.files = FileDigests(self.catalogue)
        self.blobs = blobs or Blobs(self.folder)
        self.locks.acquire(self.blobs.owner)
        self.values = Values(self.blobs)
        self.pins = Pins(self.blobs, self.locks)
        self.batch = Batch(self.catalogue, self.locks, self.blobs)
        self._ahead: dict[str, tuple[float, list[tuple[str, str]]]] = {}  # by key: until when, and its rows

    @cached_property
    def parsed(self) -> ParsedFiles:
        from dbnd_like.store.parsed import ParsedFiles

        return ParsedFiles(self.blobs, self.catalogue, self.cache_size)

    def get(self, key: str) -> list[Record]:
        """Newest first. A damaged record is left out."""
        if key in self.batch.waiting:
            self.flush()
        until, rows = self._ahead.pop(key, (0.0, []))
        if not rows or time.monotonic() > until:
            rows = self.catalogue.execute("SELECT checksum, body FROM records WHERE key = ? LIMIT 2", (key,))
        if len(rows) > 1:  # seldom, and sorting costs as much as the search
            rows = self.catalogue.execute(_NEWEST, (key, _MOST_VARIANTS))
        records = []
        for checksum, body in rows:
            if checksum == checksum_of(f"{key}{body}"):
                records.append(Record.decode(body))
        return records

    def read_ahead(self, keys: Sequence[str]) -> None:
        """Read in one query what `get` may be asked for in the next moment. After `lock` or `put`, it reads again."""
        until = time.monotonic() + _AHEAD_SECONDS
        keys = [key for key in keys if key not in self.batch.waiting]  # their rows are about to change
        query = f"SELECT key, checksum, body FROM records WHERE key IN ({','.join('?' * len(keys))})"
        for key, checksum, body in self.catalogue.execute(query, keys):
            self._ahead.setdefault(key, (until, []))[1].append((checksum, body))

    def records_of(self, task: str) -> list[Record]:
        """All that this machine has of a task, under any key. It reads the whole table."""
        self.flush()
        rows = self.catalogue.execute(
            "SELECT key, checksum, body FROM records WHERE instr(body, ?)", (json.dumps(task),)
        )
        records = (Record.decode(body) for key, checksum, body in rows if checksum == checksum_of(f"{key}{body}"))
        return [record for record in records if record.task == task]

    def recall(self, key: str) -> list[Record]:
        """As `get`, to explain and not to reuse: a shared store answers from this machine if it can."""
        return self.get(key)

    def expect(self, key: str) -> None:
        """A hint that `get` will soon be asked for this key."""

    def settle(self, seconds: float | None = None) -> str:
        """Wait, at most so long, for writes that go on in the background. Says what went wrong with them."""
        return ""

    def put(self, record: Record) -> None:
        for stored in record.stored():
            if stored.codec != PLAIN:
                for name in stored.blobs():
                    self.files.vouch(self.blobs.path(name), name)
        body = record.encode()
        self._ahead.pop(record.key, None)
        self.batch.add((record.key, record.variant, record.created, checksum_of(record.key + body), body))

    def lock(self, key: str) -> bool:
        """Claim a key, if nobody else is computing it."""
        if key in self.batch.waiting:
            self.flush()
        self._ahead.pop(key, None)
        return self.locks.acquire(key)

    def unlock(self, key: str) -> None:
        self.batch.unlock(key)

    def flush(self) -> None:
        """Let other processes see all that was put and remembered."""
        with suppress(StoreError):  # on a full disk those tasks run again
            self.batch.commit()
        self.catalogue.flush()

    def clear_abandoned(self) -> None:
        """Keep the records, and drop the drafts, that killed processes left."""
        for path in self.blobs.abandoned(self.locks):
            if path.endswith(batch.ENDING):
                self.batch.take_over(path)
            remove_tree(path)

    def holds(self, stored: Stored) -> bool:
        """Whether a value's files are there and sound. It reads only those that were touched since last time."""
        if stored.codec == PLAIN:
            return True
        names = stored.blobs()
        self.pins.add(names)
        return all(self.files.of_file(self.blobs.path(name)) == name for name in names)

    def close(self) -> None:
        try:
            self.flush()
            self.pins.close()
            self.catalogue.close()
        finally:
            self.locks.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _create(self) -> None:
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        names = os.listdir(self.folder)
        if names and not os.path.isfile(f"{self.folder}/locks") and os.path.basename(self.folder) != ".dbnd":
            raise StoreError(f"{self.folder} holds other files, and is no store. Give a new or empty folder.")
        with suppress(FileExistsError):  # first, since it is what marks the folder as a store
            os.close(os.open(f"{self.folder}/locks", os.O_CREAT | os.O_EXCL, 0o600))
        os.chmod(self.folder, 0o700)
        with open(f"{self.folder}/.gitignore", "wb") as file:
            file.write(b"*\n")
        os.makedirs(f"{self.folder}/tmp", exist_ok=True)

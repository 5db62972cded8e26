"""A store that several machines use.

Records and blobs are on the far side; the local folder keeps the catalogue, the locks and a cache of blobs. Blobs go
up before the record that names them. Nothing is locked between machines: when two write one key at once, one's
record may be lost, which costs a rerun and no more.

A round trip can take longer than a task. So records are asked for ahead, and those of quick tasks go up in the
background, while their keys stay locked for the other runs on this machine.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dbnd_like.errors import StoreError
from dbnd_like.store.blobs import Blobs, Damaged
from dbnd_like.store.catalogue import checksum_of
from dbnd_like.store.local import Store
from dbnd_like.store.records import Record
from dbnd_like.store.shared_remote import AT_ONCE, BackgroundCall, Remote, overlapped
from dbnd_like.store.stored import CHUNKS, Stored
from dbnd_like.store.values import Values
from targets.fs import streams

_MOST_VARIANTS = 32
_SMALL = 1 << 20  # sending so much costs about as much as asking whether it is there
_LARGE = 16 << 20  # s3fs holds what it uploads in memory, so larger files go one at a time
_DOWNLOADS = 4  # at once; each may hold 500 MB
_QUICK_SECONDS = 1.0
_FRESH_SECONDS = 5.0  # how long an answer stands for what another machine may have added since
_MOST_ANSWERS = 1024


class SharedBlobs(Blobs):
    is_shared = True

    def __init__(self, folder: str, remote: Remote) -> None:
        super().__init__(folder)
        self._remote = remote
        self._published: set[str] = set()
        self._written: set[str] = set()
        self._new: list[str] = []

    def adopt(self, draft: str, name: str) -> None:
        super().adopt(draft, name)
        self._written.add(name)
        self._new.append(name)

    def fetched(self, name: str) -> str:
        path = self.path(name)
        if os.path.exists(path):
            return path
        with self.draft() as draft:  # a run's result may be loaded long after the run
            if self._remote.download(_object(name), draft):
                if streams.digest(draft) == name:
                    super().adopt(draft, name)
                else:  # so that whoever computes it next puts a sound one there
                    self._published.discard(name)
                    self._remote.remove(_object(name))
        return path

    def fetch_all(self, names: Iterable[str]) -> None:
        """Every one is tried: a damaged copy that stayed on the far side would be taken for published."""
        absent = [name for name in dict.fromkeys(names) if not os.path.exists(self.path(name))]
        overlapped(self.fetched, absent, _DOWNLOADS)
        for name in absent:
            if not os.path.exists(self.path(name)):
                raise Damaged(name)

    def is_published(self, name: str, size: int) -> bool:
        """`size` is 0 if it is not known."""
        if name not in self._published:
            found = self._remote.size(_object(name))
            if found is not None and size in (0, found):
                self._published.add(name)
        return name in self._published

    def publish(self, names: Iterable[str]) -> None:
        sizes = self.unpublished(names)
        overlapped(self._publish, [name for name in sizes if sizes[name] <= _LARGE])
        for name in [name for name in sizes if sizes[name] > _LARGE]:
            self._publish(name)

    def publish_new(self) -> None:
        self.publish(self.take_new())

    def take_new(self) -> list[str]:
        new, self._new = self._new, []
        self._published.difference_update(new)  # it may be here because the far copy proved damaged
        return new

    def unpublished(self, names: Iterable[str]) -> dict[str, int]:
        """The sizes of those that are here, and are not known to be on the far side."""
        sizes = {}
        for name in names:
            if name not in self._published:
                with suppress(FileNotFoundError):
                    sizes[name] = os.path.getsize(self.path(name))
        return sizes

    def _publish(self, name: str) -> None:
        for size in self.unpublished([name]).values():
            if (name in self._written and size < _SMALL) or not self.is_published(name, size):
                self._remote.upload(_object(name), self.path(name))
                self._published.add(name)

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            super().discard([name])
            if name in self._published:
                self._remote.remove(_object(name))


class SharedValues(Values):
    def load(self, stored: Stored, place: Callable[[Stored], object] | None = None, *, mapped: bool = False) -> Any:
        if stored.apart or (stored.parts and stored.codec != CHUNKS):
            self.blobs.fetch_all(stored.blobs())
        return super().load(stored, place, mapped=mapped)


class _Answer(NamedTuple):
    """What the far side holds for a key, asked for ahead."""

    bodies: BackgroundCall[list[str]]
    asked: float
    here: list[Record]  # this machine's records at that time


class SharedStore(Store):
    blobs: SharedBlobs

    def __init__(self, folder: str, remote: Remote) -> None:
        super().__init__(folder, SharedBlobs(os.path.abspath(folder), remote))
        self.url = remote.url
        self._remote = remote
        self.values = SharedValues(self.blobs)
        self._answers: dict[str, _Answer] = {}
        self._guard = threading.Lock()
        self._writes: dict[str, BackgroundCall[None]] = {}
        self._unlock_later: set[str] = set()
        self._takes_writes = False
        self._unsent: list[str] = []  # why, for each record

    def expect(self, key: str) -> None:
        # Another run on this machine either holds the lock now, or will have changed these records by `get`.
        here = super().get(key)
        if key not in self._writes and not self.locks.is_held(key):
            self._answers[key] = _Answer(BackgroundCall(partial(self._look_ahead, key)), time.monotonic(), here)
        if len(self._answers) > _MOST_ANSWERS:
            del self._answers[next(iter(self._answers))]

    def get(self, key: str) -> list[Record]:
        self._await_write(key)
        answer = self._answers.pop(key, None)
        if answer and time.monotonic() < answer.asked + _FRESH_SECONDS and answer.here == super().get(key):
            return list(map(Record.decode, answer.bodies.result()))
        return list(map(Record.decode, self._bodies(key)))

    def recall(self, key: str) -> list[Record]:
        return super().get(key) or self.get(key)

    def put(self, record: Record) -> None:
        super().put(record)
        self._await_write(record.key)
        blobs = self.blobs.unpublished([*self.blobs.take_new(), *record.blobs()])
        if self._takes_writes and record.duration < _QUICK_SECONDS and sum(blobs.values()) < _SMALL:
            for key in list(self._writes)[: -AT_ONCE + 1]:
                self._await_write(key)
            with self._guard:
                self._writes[record.key] = BackgroundCall(partial(self._send_behind, record, blobs))
        else:  # so a store that refuses writes is reported with each task
            self._takes_writes = False
            self._send(record, blobs)
            self._takes_writes = True

    def lock(self, key: str) -> bool:
        self._await_write(key)
        return super().lock(key)

    def unlock(self, key: str) -> None:
        with self._guard:
            if key in self._writes:
                self._unlock_later.add(key)
            else:
                super().unlock(key)

    def settle(self, seconds: float | None = None) -> str:
        deadline = None if seconds is None else time.monotonic() + seconds
        for key, write in list(self._writes.items()):
            try:
                write.result(deadline and max(0, deadline - time.monotonic()))
            except TimeoutError:
                self._written(key, "the run ended before they reached the store.")
        unsent, self._unsent = self._unsent, []
        return f"the results of {len(unsent):,} of the tasks are not kept for later runs: {unsent[0]}" if unsent else ""

    def close(self) -> None:
        self.settle(0)
        super().close()

    def holds(self, stored: Stored) -> bool:
        """It downloads nothing: a blob is checked when it is loaded."""
        self.pins.add(stored.blobs())
        for name, size in stored.files():
            is_here = self.files.of_file(self.blobs.path(name)) == name
            if not is_here:
                Blobs.discard(self.blobs, [name])
            if not self.blobs.is_published(name, size):
                if not is_here:
                    return False
                with suppress(StoreError):
                    self.blobs.publish([name])
        return True

    def _look_ahead(self, key: str) -> list[str]:
        bodies = self._bodies(key)
        if not bodies:
            return bodies
        with suppress(StoreError):  # what `holds` is about to ask
            for stored in Record.decode(bodies[0]).stored():
                for name, size in stored.files():
                    self.blobs.is_published(name, size)
        return bodies

    def _send(self, record: Record, blobs: Iterable[str]) -> None:
        self.blobs.publish(blobs)
        # A record that holds everywhere comes first, so no other would be looked at.
        earlier = self._bodies(record.key) if record.variant or record.volatile else []
        others = [body for body in earlier if Record.decode(body).variant != record.variant]
        lines = [f"{checksum_of(record.key + body)} {body}\n" for body in (record.encode(), *others)]
        self._remote.write(_records(record.key), "".join(lines[:_MOST_VARIANTS]).encode())

    def _send_behind(self, record: Record, blobs: Iterable[str]) -> None:
        problem = ""
        try:
            self._send(record, blobs)
        except StoreError as error:
            problem, self._takes_writes = str(error), False
        finally:
            self._written(record.key, problem)

    def _written(self, key: str, problem: str) -> None:
        with self._guard:
            if self._writes.pop(key, None) and problem:
                self._unsent.append(problem)
            if key in self._unlock_later:
                self._unlock_later.remove(key)
                super().unlock(key)

    def _await_write(self, key: str) -> None:
        if write := self._writes.get(key):
            write.result()

    def _bodies(self, key: str) -> list[str]:
        lines = (self._remote.read(_records(key)) or b"").decode(errors="replace").split("\n")
        entries = (line.partition(" ") for line in lines)
        return [body for checksum, _, body in entries if checksum == checksum_of(key + body)]


def _object(name: str) -> str:
    return f"objects/{name[:2]}/{name}"


def _records(key: str) -> str:
    return f"records/{key[:2]}/{key}"

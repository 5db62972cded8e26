"""A store that several machines use.

Records and blobs are on the far side; the local folder keeps the catalogue, the locks and a cache of blobs. Blobs go
up before the record that names them. Nothing is locked between machines: when two write one key at once, one's
record may be lost, which costs a rerun and no more.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from dbnd_like.errors import StoreError
from dbnd_like.store.blobs import Blobs, Damaged
from dbnd_like.store.catalogue import checksum_of
from dbnd_like.store.local import Store
from dbnd_like.store.records import Record
from dbnd_like.store.shared_remote import Remote
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values
from targets import streams

_MOST_VARIANTS = 32


class SharedBlobs(Blobs):
    is_shared = True

    def __init__(self, folder: str, remote: Remote) -> None:
        super().__init__(folder)
        self._remote = remote
        self._published: set[str] = set()
        self._new: list[str] = []

    def adopt(self, draft: str, name: str) -> None:
        super().adopt(draft, name)
        self._new.append(name)

    def fetched(self, name: str) -> str:
        path, draft = self.path(name), self.scratch()
        try:
            if not os.path.exists(path) and self._remote.download(_object(name), draft):
                if streams.digest(draft) == name:
                    super().adopt(draft, name)
                else:  # so that whoever computes it next puts a sound one there
                    self._published.discard(name)
                    self._remote.remove(_object(name))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
        return path

    def fetch_all(self, names: Iterable[str]) -> None:
        """Every one is tried: a damaged copy that stayed on the far side would be taken for published."""
        for name in [name for name in names if not os.path.exists(self.fetched(name))]:
            raise Damaged(name)

    def is_published(self, name: str, size: int) -> bool:
        """`size` is 0 if it is not known."""
        if name not in self._published and (found := self._remote.size(_object(name))) is not None:
            self._published.update([name] if not size or found == size else [])
        return name in self._published

    def publish(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.path(name)
            if os.path.exists(path) and not self.is_published(name, os.path.getsize(path)):
                self._remote.upload(_object(name), path)
                self._published.add(name)

    def publish_new(self) -> None:
        new, self._new = self._new, []
        self._published.difference_update(new)  # it may be here because the far copy proved damaged
        self.publish(new)

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            super().discard([name])
            if name in self._published:
                self._remote.remove(_object(name))


class SharedValues(Values):
    def load(self, stored: Stored, place: Callable[[Stored], Any] | None = None, *, mapped: bool = False) -> Any:
        if stored.apart:
            self.blobs.fetch_all(stored.blobs())
        return super().load(stored, place, mapped=mapped)


class SharedStore(Store):
    blobs: SharedBlobs

    def __init__(self, folder: str, remote: Remote) -> None:
        super().__init__(folder)
        self.url = remote.url
        self._remote = remote
        self.blobs = SharedBlobs(self.folder, remote)
        self.values = SharedValues(self.blobs)

    def get(self, key: str) -> list[Record]:
        return [Record.decode(body) for body in self._bodies(key)]

    def put(self, record: Record) -> None:
        super().put(record)
        self.blobs.publish_new()
        self.blobs.publish(name for stored in record.stored() for name in stored.blobs())
        others = [body for body in self._bodies(record.key) if Record.decode(body).variant != record.variant]
        lines = [f"{checksum_of(record.key + body)} {body}\n" for body in (record.encode(), *others)]
        self._remote.write(_records(record.key), "".join(lines[:_MOST_VARIANTS]).encode())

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

    def _bodies(self, key: str) -> list[str]:
        lines = (self._remote.read(_records(key)) or b"").decode(errors="replace").split("\n")
        entries = (line.partition(" ") for line in lines)
        return [body for checksum, _, body in entries if checksum == checksum_of(key + body)]


def _object(name: str) -> str:
    return f"objects/{name[:2]}/{name}"


def _records(key: str) -> str:
    return f"records/{key[:2]}/{key}"

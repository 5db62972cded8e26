"""Files named by the checksum of their bytes. They appear whole, never change, and are checked before use."""

from __future__ import annotations

import mmap
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from xxhash import xxh3_128, xxh3_128_hexdigest

from dbnd_like.errors import StoreError
from dbnd_like.fingerprint.files import stamp
from targets import system
from targets.fs import atomic, streams
from targets.fs.locks import Locks

T = TypeVar("T")
Piece = bytes | memoryview
LARGE = 4 << 20
_MOST_MAPS = 0 if system.HOLDS_OPEN_FILES else 64  # each holds a file descriptor, and on Windows the file
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Damaged(StoreError):
    def __init__(self, blob: str) -> None:
        super().__init__(blob)
        self.blob = blob

    def __str__(self) -> str:
        return "a stored result is damaged, or was dropped from the cache. Run again to compute it anew."


class Blobs:
    is_shared = False

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.owner = os.urandom(8).hex()  # the name of a lock, which the store holds while it is open
        self._sound: dict[str, str] = {}  # name -> the file's stamp when its bytes were last known to be right

    def path(self, name: str) -> str:
        return f"{self.folder}/objects/{name[:2]}/{name}"

    def fetched(self, name: str) -> str:
        """The path, for reading: a shared store brings the file here first, if it has it."""
        return self.path(name)

    def fetch_all(self, names: Iterable[str]) -> None:
        for name in names:
            if not os.path.exists(self.fetched(name)):
                raise Damaged(name)

    def scratch(self) -> str:
        """A new path on the store's disk. Once the store is closed or killed, a later run clears what is there."""
        return f"{self.folder}/tmp/{self.owner}-{os.urandom(8).hex()}"

    @contextmanager
    def draft(self) -> Iterator[str]:
        """As `scratch`, for the length of the block, whether or not the store is still open."""
        owner = os.urandom(8).hex()
        with Locks(f"{self.folder}/locks") as locks, locks.hold(owner):
            try:
                yield (path := f"{self.folder}/tmp/{owner}-{owner}")
            finally:
                remove_tree(path)

    def write(self, files: Sequence[Sequence[Piece]], meanwhile: Callable[[], T]) -> tuple[list[str], T]:
        """Store files, each given as pieces, and call `meanwhile`. Large ones are written on two cores at once.

        A file that this process has already read or written is not written again.
        """
        names = [""] * len(files)
        pending = sorted(range(len(files)), key=lambda number: sum(map(len, files[number])))
        errors: list[OSError] = []

        def work() -> None:
            with suppress(IndexError):
                while not errors:
                    number = pending.pop()
                    try:
                        names[number] = self._write(files[number])
                    except OSError as error:
                        errors.append(error)

        is_large = sum(map(len, files[pending[-1]])) > LARGE
        helper = threading.Thread(target=work, name="dbnd-write") if is_large else None
        if helper:
            helper.start()
        try:
            outcome = meanwhile()
            work()
        finally:
            pending.clear()
            if helper:
                helper.join()
        if errors:
            advice = "Free some space, and run again."
            raise StoreError(f"cannot write to {self.folder}: {errors[0].strerror}. {advice}") from errors[0]
        return names, outcome

    def _write(self, pieces: Sequence[Piece]) -> str:
        name = checksum_of(pieces)
        if self._sound.get(name) != stamp(self.path(name)):
            draft = self.scratch()
            try:
                with open(draft, "wb") as file:
                    if (size := sum(map(len, pieces))) > LARGE:
                        system.reserve(file.fileno(), size)
                    file.writelines(pieces)
                self.adopt(draft, name)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft)
        return name

    def adopt(self, draft: str, name: str) -> None:
        """Move in a finished file whose checksum is `name`."""
        path = self.path(name)
        if name in self._sound and self._sound[name] == stamp(path):
            return
        # Where a reader holds the file, it cannot be replaced, and need not be.
        if not (system.HOLDS_OPEN_FILES and os.path.exists(path) and streams.digest(path) == name):
            atomic.move(draft, path)
        self._sound[name] = stamp(path)

    def read(self, name: str, *, mapped: bool = False) -> memoryview:
        """Bytes that the caller owns. `mapped` allows a copy-on-write map, which copies only what is changed."""
        path = self.fetched(name)
        before = stamp(path)
        try:
            with system.open_to_read(path) as file:
                size = os.fstat(file.fileno()).st_size
                content: mmap.mmap | bytearray
                if mapped and size > LARGE and len(_maps) < _MOST_MAPS:
                    _maps.add(content := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
                else:
                    content, filled = bytearray(size), 0
                    while count := file.readinto(memoryview(content)[filled:]):
                        filled += count
        except FileNotFoundError:
            raise Damaged(name) from None
        if self._sound.get(name) != before:
            if xxh3_128_hexdigest(content) != name:
                with suppress(OSError):
                    os.unlink(path)
                raise Damaged(name)
            self._sound[name] = before
        return memoryview(content)

    def publish(self, names: Iterable[str]) -> None:
        """Make blobs available to other machines, if the store is shared."""

    def publish_new(self) -> None:
        """Publish all that were written here since the last time."""

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                system.remove(self.path(name))

    def abandoned(self, locks: Locks) -> list[str]:
        """The scratch paths whose owners are gone."""
        matches = map(re.compile(r"([0-9a-f]+)-[0-9a-f]{16}.*").fullmatch, os.listdir(f"{self.folder}/tmp"))
        return [f"{self.folder}/tmp/{match[0]}" for match in matches if match and not locks.is_held(match[1])]


def remove_tree(path: str) -> None:
    import shutil

    def again(call: object, inner: str, error: object) -> None:
        if call is os.unlink:
            system.remove(inner)

    with suppress(OSError):
        if os.path.isdir(path):
            shutil.rmtree(path, onerror=again)
        else:
            system.remove(path)


def checksum_of(pieces: Iterable[Piece]) -> str:
    state = xxh3_128()
    for piece in pieces:
        state.update(piece)
    return state.hexdigest()

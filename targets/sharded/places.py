"""A folder that holds a table's files, on this machine or behind a URL."""

from __future__ import annotations

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from targets import durable
from targets.locations import filesystem, is_url
from targets.masking import redact
from targets.sharded.errors import TableError

DRAFT = re.compile(durable.DRAFT_PATTERN)
_LONGEST_WRITE = 24 * 3600  # seconds


def place(location: str | os.PathLike[str]) -> Place:
    if not isinstance(location, str | os.PathLike):
        raise TableError(f"{location!r:.80} is no place for tables. Give the path of a folder, or a URL.")
    path = os.fspath(location).removeprefix("file://")
    if is_url(path):
        return RemotePlace(path.rstrip("/"))
    # After a link, `..` is the parent of what it points to.
    above, dots, rest = os.path.expanduser(path).rpartition("/../")
    return LocalPlace(os.path.abspath(f"{os.path.realpath(above + dots)}/./{rest}" if dots else rest))


class LocalPlace:
    """What is put here is on disk when the call returns."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __str__(self) -> str:
        return self.path

    def child(self, name: str) -> LocalPlace:
        return LocalPlace(os.path.join(self.path, name))

    def names(self) -> list[str]:
        return os.listdir(self.path)

    def read(self, name: str) -> bytes:
        with open(f"{self.path}/{name}", "rb") as file:
            return file.read()

    def head(self, name: str, size: int) -> bytes:
        # An open, unlike a stat, gets past NFS's cache, and is seen by whoever watches what a task reads.
        descriptor = os.open(f"{self.path}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def map(self, name: str) -> pa.Buffer:
        return _mapped(f"{self.path}/{name}")

    def put(self, name: str, content: bytes | pa.Buffer) -> None:
        durable.write_file(f"{self.path}/{name}", content)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.path}/{name}")

    def settled(self) -> list[str]:
        """The files that no writer can still be about to publish. Under `writing`, that is all of them."""
        return self.names()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Writers take turns. The lock is on the folder itself, and ends with the process."""
        while True:
            durable.make_folder(self.path)
            with suppress(FileNotFoundError):
                descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.fstat(descriptor).st_nlink:  # else the table was dropped while we waited
                    break
                os.close(descriptor)
        try:
            yield
        finally:
            os.fsync(descriptor)
            with suppress(OSError):
                os.rmdir(self.path)  # only if it is empty
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
            os.close(descriptor)


class RemotePlace:
    """An object store, where one object appears whole or not at all; or a web server, which is only read."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._is_web = path.startswith(("http://", "https://"))
        self._connected: tuple[int, Any, str] | None = None

    def __str__(self) -> str:
        return redact(self.path)

    def child(self, name: str) -> RemotePlace:
        return RemotePlace(f"{self.path}/{quote(name) if self._is_web else name}")

    def names(self) -> list[str]:
        with self._reached("list") as (fs, folder):
            fs.invalidate_cache()
            names = [path.rstrip("/").rpartition("/")[2] for path in fs.ls(f"{folder}/", detail=False)]
        return list(map(unquote, names)) if self._is_web else names

    def read(self, name: str) -> bytes:
        with self._reached("read") as (fs, folder):
            return bytes(fs.cat_file(f"{folder}/{name}"))

    def head(self, name: str, size: int) -> bytes:
        if self._is_web:  # ranges and compression do not mix well
            return self.read(name)[:size]
        with self._reached("read") as (fs, folder):
            return bytes(fs.cat_file(f"{folder}/{name}", start=0, end=size))

    def map(self, name: str) -> pa.Buffer:
        """A private copy on disk, which is gone as soon as nothing uses it."""
        with tempfile.TemporaryDirectory() as scratch, self._reached("read") as (fs, folder):
            fs.get_file(f"{folder}/{name}", f"{scratch}/copy")
            return _mapped(f"{scratch}/copy")

    def put(self, name: str, content: bytes | pa.Buffer) -> None:
        if self._is_web:
            raise TableError(f"{self} is a web address, which is only read. Write to the folder or bucket behind it.")
        with self._reached("write") as (fs, folder):
            if "s3" not in fs.protocol:  # there it would make a bucket
                fs.makedirs(folder, exist_ok=True)
            fs.pipe_file(f"{folder}/{name}", bytes(content))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._reached("write") as (fs, folder):
            fs.rm_file(f"{folder}/{name}")

    def settled(self) -> list[str]:
        """The files that no writer can still be about to publish. There is no lock, so only age tells."""
        with self._reached("list") as (fs, folder):
            fs.invalidate_cache()
            return [
                info["name"].rpartition("/")[2]
                for info in fs.ls(folder, detail=True)
                if "LastModified" in info and time.time() - info["LastModified"].timestamp() > _LONGEST_WRITE
            ]

    @contextmanager
    def writing(self) -> Iterator[None]:
        yield

    @contextmanager
    def _reached(self, verb: str) -> Iterator[tuple[Any, str]]:
        try:
            if not self._connected or self._connected[0] != os.getpid():  # a client does not survive a fork
                self._connected = (os.getpid(), *filesystem(self.path))
            yield self._connected[1:]
        except FileNotFoundError:
            raise FileNotFoundError(f"{self} does not exist") from None
        except Exception as error:  # each file system has errors of its own
            cause = str(error).rstrip(".")
            raise TableError(f"cannot {verb} {self}: {cause}. Check the address and your access to it.") from None


Place = LocalPlace | RemotePlace


def _mapped(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:  # the mapping outlives the descriptor, and the file's name
        return file.read_buffer()

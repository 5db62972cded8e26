"""A folder that holds a table's files, on this machine or behind a URL."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import pyarrow as pa

from targets import system
from targets.fs import atomic, remote_at, streams
from targets.fs.locks import hold_folder
from targets.fs.masking import redact
from targets.fs.paths import is_url, is_web, join, spelled
from targets.sharded.errors import TableError

_LONGEST_WRITE = 24 * 3600  # seconds


def directory_at(location: str | os.PathLike[str]) -> Directory:
    if not isinstance(location, str | os.PathLike):
        raise TableError(f"{location!r:.80} is no place for tables. Give the path of a folder, or a URL.")
    path = spelled(os.fspath(location))
    if is_url(path):
        return RemoteDirectory(path.rstrip("/"))
    return LocalDirectory(system.absolute(os.path.expanduser(path)))


class LocalDirectory:
    """What is put here is on disk when the call returns."""

    def __init__(self, path: str) -> None:
        self.path = system.slashed(path)

    def __str__(self) -> str:
        return self.path

    def child(self, name: str) -> LocalDirectory:
        return LocalDirectory(os.path.join(self.path, name))

    def names(self) -> list[str]:
        return os.listdir(self.path)

    def read(self, name: str) -> bytes:
        with streams.reading(f"{self.path}/{name}") as file:
            return file.read()

    def head(self, name: str, size: int) -> bytes:
        # An open, unlike a stat, gets past NFS's cache, and is seen by whoever watches what a task reads.
        descriptor = system.patiently(os.open, f"{self.path}/{name}", os.O_RDONLY | system.BINARY)
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def map(self, name: str) -> pa.Buffer:
        """Where a mapping would keep every writer from replacing or dropping the table, it is a copy."""
        return pa.py_buffer(self.read(name)) if system.HOLDS_OPEN_FILES else _mapped(f"{self.path}/{name}")

    def stamp(self, name: str) -> tuple[int, int] | None:
        """What changes if the file is written in place, which a mapping of it would show. None if it is gone."""
        try:
            status = os.stat(path := f"{self.path}/{name}")
        except OSError:
            return None
        return status.st_size, system.changed_at(path, status)

    def put(self, name: str, content: bytes | pa.Buffer) -> None:
        atomic.write_file(f"{self.path}/{name}", memoryview(content), durable=True)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            system.remove(f"{self.path}/{name}")

    def is_settled(self, name: str) -> bool:
        """Whether no writer can still be about to publish the file. Under `writing`, none can."""
        return True

    def writing(self) -> AbstractContextManager[None]:
        """Writers take turns."""
        return hold_folder(self.path)


class RemoteDirectory:
    """A folder behind a URL. One on a web server is only read."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._remote = remote_at(path)

    def __str__(self) -> str:
        return redact(self.path)

    def child(self, name: str) -> RemoteDirectory:
        return RemoteDirectory(join(self.path, name))

    def names(self) -> list[str]:
        with self._reached("list"):
            return [entry.name for entry in self._remote.entries()]

    def read(self, name: str) -> bytes:
        with self._reached("read"):
            return self._remote.read(name)

    def head(self, name: str, size: int) -> bytes:
        with self._reached("read"):
            return self._remote.read(name, size)

    def map(self, name: str) -> pa.Buffer:
        """A private copy on disk, which is gone as soon as nothing uses it."""
        if system.HOLDS_OPEN_FILES:
            return pa.py_buffer(self.read(name))
        with tempfile.TemporaryDirectory() as scratch, self._reached("read"):
            self._remote.download(name, f"{scratch}/copy")
            return _mapped(f"{scratch}/copy")

    def stamp(self, name: str) -> None:
        """Nobody can write to a private copy."""

    def put(self, name: str, content: bytes | pa.Buffer) -> None:
        with self._changed():
            self._remote.write(name, bytes(content))

    def remove(self, name: str) -> None:
        with self._changed():
            self._remote.remove(name)

    def is_settled(self, name: str) -> bool:
        """There is no lock, so only age tells."""
        with suppress(FileNotFoundError), self._reached("list"):
            modified = self._remote.modified(name)
            return modified is not None and time.time() - modified.timestamp() > _LONGEST_WRITE
        return False

    def writing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _changed(self) -> AbstractContextManager[None]:
        if is_web(self.path):
            raise TableError(f"{self} is a web address, which is only read. Write to the folder or bucket behind it.")
        return self._reached("write")

    @contextmanager
    def _reached(self, verb: str) -> Iterator[None]:
        try:
            with self._remote.turn():
                yield
        except FileNotFoundError:
            raise FileNotFoundError(f"{self} does not exist") from None
        except Exception as error:  # each file system has errors of its own
            cause = str(error).rstrip(".")
            raise TableError.about(verb, str(self), f"{cause}. Check the address and your access to it.") from None


Directory = LocalDirectory | RemoteDirectory


def _mapped(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:  # the mapping outlives the descriptor, and the file's name
        return file.read_buffer()

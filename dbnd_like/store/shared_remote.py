"""The far side of a shared store: any fsspec file system, holding files that are only ever replaced whole.

dbnd-store.json        the format version
records/ab/<key>       the records of one key, newest first, each on a line after its checksum
objects/ab/<name>      blobs, as in a local store
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from dbnd_like.errors import StoreError
from dbnd_like.redaction import redact
from targets.locations import filesystem

T = TypeVar("T")
FORMAT_VERSION = 1
OPEN_SECONDS = 15.0
_RECORD_SECONDS = 120.0
_MARK = "dbnd-store.json"


class Remote:
    """Names are relative to the store. Every fault becomes a StoreError."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._fs: Any = None
        self._root = ""
        self._unreachable = ""

    def check(self) -> None:
        """Fail before any task starts if the store is out of reach or too new. A new one is marked."""
        self._call("open", self._connect)  # imports take time that is not the store's fault
        content = self._call("open", lambda: self._read(_MARK), OPEN_SECONDS)
        if content is None:
            self.write(_MARK, json.dumps({"format": FORMAT_VERSION}).encode())
            return
        with suppress(ValueError, LookupError, TypeError):  # records have checksums of their own
            if (version := json.loads(content)["format"]) > FORMAT_VERSION:
                raise StoreError(
                    f"{redact(self.url)} was written by a newer dbnd_like (format {version}). "
                    "Upgrade, or use another store."
                )

    def read(self, name: str) -> bytes | None:
        return self._call("read from", lambda: self._read(name), _RECORD_SECONDS)

    def size(self, name: str) -> int | None:
        def ask() -> int | None:
            with suppress(FileNotFoundError):
                return int(self._fs.info(self._path(name))["size"])
            return None

        return self._call("read from", ask, _RECORD_SECONDS)

    def download(self, name: str, path: str) -> bool:
        def copy() -> bool:
            with suppress(FileNotFoundError):
                self._fs.get_file(self._path(name), path)
                return True
            return False

        return self._call("read from", copy)

    def write(self, name: str, content: bytes) -> None:
        self._call("write to", lambda: self._put(name, lambda to: self._fs.pipe_file(to, content)), _RECORD_SECONDS)

    def upload(self, name: str, path: str) -> None:
        self._call("write to", lambda: self._put(name, lambda to: self._fs.put_file(path, to)))

    def remove(self, name: str) -> None:
        def delete() -> None:
            with suppress(OSError):
                self._fs.rm_file(self._path(name))

        with suppress(StoreError):
            self._call("write to", delete, OPEN_SECONDS)

    def _connect(self) -> None:
        if self._fs is None:
            fs, root = filesystem(self.url)
            self._root, self._fs = root.rstrip("/"), fs

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._fs.cat_file(self._path(name)))
        return None

    def _put(self, name: str, send: Callable[[str], None]) -> None:
        path = self._path(name)
        if self._fs.async_impl:  # an object store, where a file appears whole or not at all
            send(path)
            return
        self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        send(draft := f"{path}.{os.urandom(6).hex()}.part")
        self._fs.mv(draft, path)

    def _call(self, verb: str, action: Callable[[], T], limit: float | None = None) -> T:
        """In a thread of ours: the wait has an end, and no running task is taken to have used the network."""
        if self._unreachable:  # the rest of the run need not wait to learn the same
            raise StoreError(self._unreachable)
        ending: list[Any] = []

        def act() -> None:
            try:
                self._connect()
                self._fs.invalidate_cache()
                ending.append(action())
            except Exception as error:
                ending.append(error)

        thread = threading.Thread(target=act, name="dbnd-store", daemon=True)
        thread.start()
        thread.join(limit)
        outcome = ending[0] if ending else TimeoutError(f"no answer within {limit:g} s")
        if isinstance(outcome, StoreError):
            raise outcome
        if isinstance(outcome, Exception):
            cause = (str(outcome) or type(outcome).__name__).rstrip(".")
            problem = redact(
                f"cannot {verb} the store {self.url}: {cause}. "
                "Check the address, the network and your credentials, or choose another with --store."
            )
            if isinstance(outcome, TimeoutError | ConnectionError) or not isinstance(outcome, OSError):
                self._unreachable = problem
            raise StoreError(problem) from None
        return outcome  # type: ignore[no-any-return]

"""The far side of a shared store: any fsspec file system, holding files that are only ever replaced whole.

dbnd-store.json        the format version
records/ab/<key>       the records of one key, newest first, each on a line after its checksum
objects/ab/<name>      blobs, as in a local store
"""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from dbnd_like.errors import StoreError
from dbnd_like.redaction import redact
from targets.fs import remote_at

T = TypeVar("T")
FORMAT_VERSION = 1
OPEN_SECONDS = 15.0
_RECORD_SECONDS = 120.0
_MARK = "dbnd-store.json"
AT_ONCE = 16


class BackgroundCall(Generic[T]):
    """Done in a thread of ours: no running task is taken to have used the network, and Ctrl-C does not wait for it."""

    def __init__(self, action: Callable[[], T]) -> None:
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._do, args=(action,), name="dbnd-store", daemon=True)
        self._thread.start()

    def _do(self, action: Callable[[], T]) -> None:
        try:
            self._result = action()
        except Exception as error:
            self._error = error

    def result(self, limit: float | None = None) -> T:
        self._thread.join(limit)
        if self._thread.is_alive():
            raise TimeoutError(f"no answer within {limit:g} s")
        if self._error:
            raise self._error
        return self._result


def overlapped(action: Callable[[str], object], names: Iterable[str], at_once: int = AT_ONCE) -> None:
    calls: deque[BackgroundCall[object]] = deque()
    for name in names:
        if len(calls) == at_once:
            calls.popleft().result()
        calls.append(BackgroundCall(partial(action, name)))
    for call in calls:
        call.result()


class Remote:
    """Names are relative to the store. Every fault becomes a StoreError."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._files = remote_at(self.url)
        self._is_connected = False
        self._unreachable = ""

    def check(self) -> None:
        """Fail before any task starts if the store is out of reach or too new. A new one is marked."""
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
                return self._files.entry(name).size
            return None

        return self._call("read from", ask, _RECORD_SECONDS)

    def download(self, name: str, path: str) -> bool:
        def copy() -> bool:
            with suppress(FileNotFoundError):
                self._files.download(name, path)
                return True
            return False

        return self._call("read from", copy)

    def write(self, name: str, content: bytes) -> None:
        self._call("write to", lambda: self._files.write(name, content), _RECORD_SECONDS)

    def upload(self, name: str, path: str) -> None:
        self._call("write to", lambda: self._files.upload(name, path))

    def remove(self, name: str) -> None:
        def delete() -> None:
            with suppress(Exception):  # a store may well refuse this, and still serve
                self._files.remove(name)

        with suppress(StoreError):
            self._call("write to", delete, OPEN_SECONDS)

    def _read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._files.read(name)
        return None

    def _call(self, verb: str, action: Callable[[], T], limit: float | None = None) -> T:
        try:
            if not self._is_connected:
                BackgroundCall(self._files.connect).result()  # imports take time that is not the store's fault
                self._is_connected = True
            with self._files.turn():
                if self._unreachable:  # the rest of the run need not wait to learn the same
                    raise StoreError(self._unreachable)
                return BackgroundCall(action).result(limit)
        except StoreError:
            raise
        except Exception as error:
            cause = (str(error) or type(error).__name__).rstrip(".")
            problem = redact(
                f"cannot {verb} the store {self.url}: {cause}. "
                "Check the address, the network and your credentials, or choose another with --store."
            )
            is_refusal = isinstance(error, OSError) or hasattr(error, "status")  # the latter from a web server
            if isinstance(error, TimeoutError | ConnectionError) or not is_refusal:
                self._unreachable = problem
            raise StoreError(problem) from None

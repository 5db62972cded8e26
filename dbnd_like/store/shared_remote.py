"""The far side of a shared store: any fsspec file system, holding files that are only ever replaced whole.

dbnd-store.json        the format version
records/ab/<key>       the records of one key, newest first, each on a line after its checksum
objects/ab/<name>      blobs, as in a local store
"""

from __future__ import annotations

import errno
import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from dbnd_like.errors import StoreError
from dbnd_like.redaction import redact
from targets.locations import filesystem

T = TypeVar("T")
FORMAT_VERSION = 1
OPEN_SECONDS = 15.0
_RECORD_SECONDS = 120.0
_MARK = "dbnd-store.json"
AT_ONCE = 16
_one_connection = threading.Lock()  # fsspec shares instances, and those of FTP and the like do one thing at a time


class Errand(Generic[T]):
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
    errands: deque[Errand[object]] = deque()
    for name in names:
        if len(errands) == at_once:
            errands.popleft().result()
        errands.append(Errand(partial(action, name)))
    for errand in errands:
        errand.result()


class Remote:
    """Names are relative to the store. Every fault becomes a StoreError."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._fs: Any = None
        self._root = ""
        self._unreachable = ""
        self._is_connection = False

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
                return int(self._fs.info(self._path(name))["size"])
            return None

        return self._call("read from", ask, _RECORD_SECONDS)

    def download(self, name: str, path: str) -> bool:
        def copy() -> bool:
            with suppress(FileNotFoundError):
                try:
                    self._fs.get_file(self._path(name), path)
                except Exception:
                    if self._is_connection:  # FTP, for one, has an error of its own for a missing file
                        self._fs.info(self._path(name))
                    raise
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
            self._is_connection = not fs.async_impl and not getattr(fs, "local_file", False)
            self._root, self._fs = root.rstrip("/"), fs

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _read(self, name: str) -> bytes | None:
        try:
            return bytes(self._fs.cat_file(self._path(name), start=0))  # with no start, s3fs first asks for the size
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno == errno.EINVAL and not self._fs.size(self._path(name)):  # an empty object has no byte 0
                return b""
            raise

    def _put(self, name: str, send: Callable[[str], None]) -> None:
        path = self._path(name)
        if self._fs.async_impl:  # an object store, where a file appears whole or not at all
            send(path)
            return
        self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        send(draft := f"{path}.{os.urandom(6).hex()}.part")
        self._fs.mv(draft, path)

    def _call(self, verb: str, action: Callable[[], T], limit: float | None = None) -> T:
        try:
            if self._fs is None:
                Errand(self._connect).result()  # imports take time that is not the store's fault
            with _one_connection if self._is_connection else nullcontext():
                if self._unreachable:  # the rest of the run need not wait to learn the same
                    raise StoreError(self._unreachable)
                return Errand(partial(self._attempt, action)).result(limit)
        except StoreError:
            raise
        except Exception as error:
            cause = (str(error) or type(error).__name__).rstrip(".")
            problem = redact(
                f"cannot {verb} the store {self.url}: {cause}. "
                "Check the address, the network and your credentials, or choose another with --store."
            )
            if isinstance(error, TimeoutError | ConnectionError) or not isinstance(error, OSError):
                self._unreachable = problem
            raise StoreError(problem) from None

    def _attempt(self, action: Callable[[], T]) -> T:
        self._fs.invalidate_cache()
        try:
            return action()
        except Exception:
            if not self._is_connection:
                raise
        # Servers drop a connection that lies idle during a long task, and fsspec does not open it again.
        self._fs.clear_instance_cache()
        self._fs = filesystem(self.url)[0]
        return action()

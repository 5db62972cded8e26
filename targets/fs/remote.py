"""Files behind a URL, through fsspec, with the ways of each kind of server evened out."""

from __future__ import annotations

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

from targets import private_apis, system
from targets.extras import require
from targets.fs.drafts import drafted

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

T = TypeVar("T")

# Known to show an object only once it is whole, and to give it a new mark with each write.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "abfss", "oss"}
_MARKS = ("ETag", "etag", "generation", "VersionId", "version_id", "md5Hash")
_one_connection = threading.RLock()  # fsspec shares instances, and those of FTP and the like do one thing at a time


class Entry(NamedTuple):
    """A file or folder. A link is described by what it leads to."""

    name: str
    is_folder: bool
    size: int | None = None
    mark: str | None = None  # equal marks mean equal content
    is_link: bool = False
    stamp: str = ""  # tells it from others of the same name and size, as far as the server allows


class Remote:
    """A file or folder at a URL, as `remote_at` gives it. Names count from it, and the empty name is itself.

    It connects when it is first used. What is missing raises FileNotFoundError, and a file is only replaced whole.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._connected: tuple[int, AbstractFileSystem, str] | None = None

    def __reduce__(self) -> tuple[type[Remote], tuple[str]]:
        return type(self), (self.url,)

    def connect(self) -> tuple[AbstractFileSystem, str]:
        """The fsspec file system, and the path in it."""
        if not self._connected or self._connected[0] != os.getpid():  # a client does not survive a fork
            self._connected = (os.getpid(), *self._filesystem())
        return self._connected[1:]

    @property
    def is_object_store(self) -> bool:
        """It has no real folders, and lists a whole tree at once."""
        return not _OBJECT_STORES.isdisjoint(_protocols(self.connect()[0]))

    def turn(self) -> AbstractContextManager[object]:
        """Threads that share this instance enter this around each call."""
        fs = self.connect()[0]
        return nullcontext() if fs.async_impl or private_apis.is_local(fs) else _one_connection

    def entry(self, name: str = "") -> Entry:
        return self._call(name, lambda fs, path: self._entry(name, fs.info(path)))

    def entries(self, name: str = "") -> list[Entry]:
        """What lies directly in a folder."""

        def listed(fs: AbstractFileSystem, folder: str) -> list[Entry]:
            found = []
            for info in fs.ls(folder, detail=True):
                path = info["name"].rstrip("/")
                if path.strip("/") == folder.strip("/"):  # the folder's own marker, or it is a file
                    continue
                is_link = info["type"] == "link" or bool(info.get("islink"))
                if is_link:
                    with suppress(OSError):  # a broken link fails when it is read
                        info = fs.info(path)
                found.append(self._entry(path.rpartition("/")[2], info)._replace(is_link=is_link))
            if not found:
                _check_listable(fs, folder)
            return found

        return self._call(name, listed)

    def tree(self, name: str = "", prefix: str = "") -> list[Entry]:
        """All the files in a folder of an object store, or at least those whose names start with `prefix`."""

        def found(fs: AbstractFileSystem, folder: str) -> list[Entry]:
            start = f"{folder.strip('/')}/"
            options = {"prefix": prefix} if prefix and "s3" in _protocols(fs) else {}
            infos = fs.find(folder, detail=True, **options)
            return [
                self._entry(path.lstrip("/").removeprefix(start), info)
                for path, info in infos.items()
                if info["type"] == "file" and path.lstrip("/").startswith(start) and not path.endswith("/")
            ]

        return self._call(name, found)

    def modified(self, name: str) -> datetime | None:
        def ask(fs: AbstractFileSystem, path: str) -> datetime | None:
            with suppress(NotImplementedError):
                moment: datetime = fs.modified(path)
                return moment
            info = fs.info(path)
            if isinstance(listed := info.get("mtime"), datetime):  # SFTP, in an older fsspec
                return listed
            spelled = str(info.get("modify"))[:14]  # FTP
            return datetime.strptime(spelled, "%Y%m%d%H%M%S").replace(tzinfo=UTC) if spelled.isdigit() else None

        return self._call(name, ask)

    @contextmanager
    def open(self, name: str = "") -> Iterator[IO[bytes]]:
        """A file to read, which can seek."""
        with self._fetch(name, lambda fs, path: fs.open(path, "rb")) as file:  # an archive closes once `self` is gone
            yield file

    def read(self, name: str, size: int | None = None) -> bytes:
        """The content, or its first `size` bytes."""

        def content(fs: AbstractFileSystem, path: str) -> bytes:
            try:
                return bytes(fs.cat_file(path, start=0, end=size))  # with no start, s3fs first asks for the size
            except OSError as error:
                if error.errno == errno.EINVAL and not fs.size(path):  # an empty object has no byte 0
                    return b""
                raise

        return self._fetch(name, content)

    def download(self, name: str, local: str) -> None:
        self._fetch(name, lambda fs, path: fs.get_file(path, local))

    def write(self, name: str, content: bytes) -> None:
        self._put(name, lambda fs, path: fs.pipe_file(path, content))

    def upload(self, name: str, local: str) -> None:
        self._put(name, lambda fs, path: fs.put_file(local, path))

    def remove(self, name: str = "") -> None:
        """Remove a file, if it is there."""
        with suppress(FileNotFoundError):
            self._fetch(name, lambda fs, path: fs.rm_file(path))

    def remove_folder(self, name: str = "") -> None:
        """Remove a folder, if it is empty."""
        if not self.is_object_store:
            with suppress(Exception):  # each file system has an error of its own for one that is not
                if not self.entries(name):
                    self._call(name, lambda fs, path: fs.rmdir(path))

    def _filesystem(self) -> tuple[AbstractFileSystem, str]:
        import fsspec

        if self.url.lower().startswith(("s3://", "s3a://")):
            require("s3fs", "s3")
        fs, path = fsspec.url_to_fs(self.url)
        return fs, path

    def _entry(self, name: str, info: Mapping[str, Any]) -> Entry:
        # "null" is the version of an unversioned object.
        marks = (str(info[key]).strip('"') for key in _MARKS if info.get(key) not in (None, "", "null"))
        mark = next((mark for mark in marks if self.is_object_store or is_checksum(mark)), None)
        stamp = str(info.get("unique") or info.get("mtime") or info.get("modify") or "")
        return Entry(name, info["type"] == "directory", info.get("size"), mark, stamp=stamp)

    def _fetch(self, name: str, action: Callable[[AbstractFileSystem, str], T]) -> T:
        """As `_call`, for what needs the file to exist. FTP, for one, has an error of its own if it does not."""
        try:
            return self._call(name, action)
        except FileNotFoundError:
            raise
        except Exception:
            if not self.is_object_store:
                self.entry(name)
            raise

    def _put(self, name: str, send: Callable[[AbstractFileSystem, str], object]) -> None:
        def beside(fs: AbstractFileSystem, path: str) -> None:
            folder = path.rpartition("/")[0] or "/"
            try:
                fs.makedirs(folder, exist_ok=True)
            except Exception:  # another writer may have been making it too
                fs.makedirs(folder, exist_ok=True)
            rename = system.replace if private_apis.is_local(fs) else fs.mv  # on Windows, `mv` copies over a file
            with drafted(path, rename, fs.rm_file) as draft:
                send(fs, draft)

        self._call(name, send if self.is_object_store else beside)

    def _call(self, name: str, action: Callable[[AbstractFileSystem, str], T]) -> T:
        def attempt() -> T:
            fs, root = self.connect()
            fs.invalidate_cache()
            return action(fs, f"{root.rstrip('/')}/{name}" if root and name else root or name)

        fs = self.connect()[0]
        try:
            return attempt()
        except (FileNotFoundError, PermissionError):
            raise
        except Exception:
            if self.is_object_store or private_apis.is_local(fs):
                raise
        # Servers drop a connection that lies idle during a long task, and fsspec does not open it again.
        fs.clear_instance_cache()
        self._connected = (os.getpid(), *self._filesystem())
        return attempt()


def is_checksum(tag: str) -> bool:
    """Whether an ETag has the form of a hash of the content. That of a file server is its time and size."""
    return re.fullmatch(r"(?:\w+[:-])?[0-9a-fA-F]{32,}(?:-\d+)?", tag) is not None


def _protocols(fs: AbstractFileSystem) -> set[str]:
    return {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)


def _check_listable(fs: AbstractFileSystem, folder: str) -> None:
    """Over FTP, a folder that may not be listed looks empty."""
    if "ftp" in _protocols(fs):
        from ftplib import error_perm

        try:
            private_apis.ftp_list(fs, folder)
        except error_perm as error:
            fs.info(folder)
            raise PermissionError(f"{folder} cannot be listed ({str(error).rstrip('.')})") from None

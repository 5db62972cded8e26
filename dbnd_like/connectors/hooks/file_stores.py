"""Hooks of file stores. A path counts from the hook's base, with or without a leading slash, and never leaves it."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import IO, TYPE_CHECKING, Any, Self

from dbnd_like.analysis.effects import NETWORK
from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.observe.hooks import always_run
from targets.extras import require
from targets.fs.atomic import write_file
from targets.fs.drafts import drafted, is_draft
from targets.fs.paths import natural_order

if TYPE_CHECKING:
    from ftplib import FTP

    from s3fs import S3FileSystem

Location = str | os.PathLike[str]
_FTP_SECONDS = 60


class StorageHook(Hook):
    """`with hook as files:` gives the hook itself."""

    def read_bytes(self, path: Location) -> bytes:
        with self.explained(f"read {path}", *self._errors()):
            return self._read(self._located(path))

    def read_text(self, path: Location, encoding: str = "utf-8-sig") -> str:
        return self.read_bytes(path).decode(encoding)

    def write_bytes(self, path: Location, data: bytes, *, append: bool = False) -> None:
        """A new file appears whole or not at all, and its folders are made."""
        if os.fspath(path).endswith("/") or self.normalised(path) == "/":
            raise HookError(f"{self.conn_id}: cannot write {path!r}, which names a folder. Add a file name.")
        with self.explained(f"write {path}", *self._errors()):
            write = self._append if append and self._is_file(self._located(path)) else self._write
            write(self._located(path), data)

    def write_text(self, path: Location, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(path, text.encode(encoding))

    def list_directory(self, path: Location = "/") -> list[str]:
        """What is in a folder, in natural order, as paths from the base: `/a.csv`."""
        with self.explained(f"list {path}", *self._errors()):
            names = {posixpath.basename(name.rstrip("/")) for name in self._list(self._located(path))}
        listed = [name for name in names - {"", ".", ".."} if not is_draft(name)]
        return [posixpath.join(self.normalised(path), name) for name in sorted(sorted(listed), key=natural_order)]

    def glob(self, pattern: str, path: Location = "/") -> list[str]:
        """The files under a folder that match, as `list_directory` gives them. `**` stands for any folders."""
        with self.explained(f"search {path}", *self._errors()):
            return sorted(set(self._matching(path, self.normalised(pattern)[1:].split("/"))), key=natural_order)

    def _matching(self, folder: Location, steps: list[str]) -> Iterator[str]:
        step, *rest = steps
        if step == "**":
            yield from self._matching(folder, rest or ["*"])
            step, rest = "*", steps
        for entry in self.list_directory(folder):
            name = posixpath.basename(entry)
            if not fnmatchcase(name, step) or (name.startswith(".") and not step.startswith(".")):
                continue
            is_file = self._is_file(self._located(entry))
            if is_file and not rest:
                yield entry
            elif rest and not is_file:
                yield from self._matching(entry, rest)

    def exists(self, path: Location) -> bool:
        wanted = self.normalised(path)
        folder = posixpath.dirname(wanted)
        return wanted == "/" or (self.exists(folder) and wanted in self.list_directory(folder))

    def open(self, path: Location, mode: str = "r", encoding: str | None = None) -> Any:
        """A file to read, or one to write in a `with` block. It is held in memory."""
        if mode in ("r", "rt", "rb"):
            stream = io.BytesIO(self.read_bytes(path))
            return stream if mode == "rb" else io.TextIOWrapper(stream, encoding or "utf-8-sig")
        if mode not in ("w", "wt", "wb"):
            raise HookError(f"{self.conn_id}: cannot open {path} with mode {mode!r}. Use r, rb, w or wb.")
        return self._collecting(path, None if mode == "wb" else encoding or "utf-8")

    def normalised(self, path: Location) -> str:
        text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
        if text is None or any(char in text for char in "\0\r\n"):
            raise HookError(f"{self.conn_id}: {path!r:.60} is not a path. Give text on one line, such as '/a.csv'.")
        inner = posixpath.normpath(text.lstrip("/"))
        # Some servers take a backslash for a separator.
        if ".." in inner.replace("\\", "/").split("/"):
            raise self._outside(text)
        return "/" if inner == "." else f"/{inner}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    @contextmanager
    def _collecting(self, path: Location, encoding: str | None) -> Iterator[IO[Any]]:
        stream = io.BytesIO()
        file: IO[Any] = io.TextIOWrapper(stream, encoding, newline="") if encoding else stream
        yield file
        file.flush()
        self.write_bytes(path, stream.getvalue())

    def _outside(self, path: Location) -> HookError:
        return HookError(f"{self.conn_id}: {path} lies outside the connection's base. Give a path inside it.")

    def _located(self, path: Location) -> str:
        return posixpath.normpath(posixpath.join(self.extra.get("base_path") or ".", self.normalised(path)[1:]))

    def _errors(self) -> tuple[type[BaseException], ...]:
        return (OSError,)

    def _read(self, path: str) -> bytes:
        raise NotImplementedError

    def _write(self, path: str, data: bytes) -> None:
        raise NotImplementedError

    def _append(self, path: str, data: bytes) -> None:
        self._write(path, self._read(path) + data)

    def _list(self, path: str) -> list[str]:
        raise NotImplementedError

    def _is_file(self, path: str) -> bool:
        raise NotImplementedError


class LocalStorageHook(StorageHook):
    conn_type = "local_storage"
    required = ("extra.base_path",)

    def local_path(self, path: Location) -> str:
        """Where a file lies on this machine, for libraries that want a path."""
        return self._located(path)

    def exists(self, path: Location) -> bool:
        return self.normalised(path) == "/" or os.path.lexists(self._located(path))

    def _located(self, path: Location) -> str:
        located, base = super()._located(path), os.path.realpath(self.extra["base_path"])
        if os.path.commonpath([os.path.realpath(located), base]) != base:
            raise self._outside(path)
        return located

    def _read(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def _write(self, path: str, data: bytes) -> None:
        write_file(path, data)

    def _list(self, path: str) -> list[str]:
        return os.listdir(path)

    def _append(self, path: str, data: bytes) -> None:
        with open(path, "ab") as file:
            file.write(data)

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(path)


class FtpHook(StorageHook):
    """With `extra.tls`, commands and data are encrypted, and the server's certificate is checked."""

    conn_type = "ftp"
    required = ("host",)

    @contextmanager
    def _session(self) -> Iterator[FTP]:
        import ftplib
        import ssl

        is_secure = str(self.extra.get("tls") or "false").lower() not in ("false", "no", "off", "0")
        with ftplib.FTP_TLS(context=ssl.create_default_context()) if is_secure else ftplib.FTP() as ftp:
            ftp.connect(self.host or "", self.port or ftplib.FTP_PORT, _FTP_SECONDS)
            ftp.login(self.login or "", self.password or "")
            if isinstance(ftp, ftplib.FTP_TLS):
                ftp.prot_p()
            yield ftp

    def _errors(self) -> tuple[type[BaseException], ...]:
        import ftplib

        return (*ftplib.all_errors, ValueError)

    def _read(self, path: str) -> bytes:
        stream = io.BytesIO()
        with self._session() as ftp:
            ftp.retrbinary(f"RETR {path}", stream.write, 1 << 18)
        return stream.getvalue()

    def _write(self, path: str, data: bytes) -> None:
        from ftplib import error_perm

        steps = path.split("/")
        with self._session() as ftp:
            for folder in filter(None, ("/".join(steps[:depth]) for depth in range(1, len(steps)))):
                with suppress(error_perm):  # it is there; if not, storing fails
                    ftp.mkd(folder)
            with drafted(path, ftp.rename, ftp.delete) as draft:
                ftp.storbinary(f"STOR {draft}", io.BytesIO(data), 1 << 18)

    def _append(self, path: str, data: bytes) -> None:
        with self._session() as ftp:
            ftp.storbinary(f"APPE {path}", io.BytesIO(data), 1 << 18)

    def _is_file(self, path: str) -> bool:
        from ftplib import error_perm

        with self._session() as ftp:
            with suppress(error_perm):  # only a folder can be entered
                ftp.cwd(path)
                return False
            try:
                ftp.cwd(posixpath.dirname(path) or ".")
                return posixpath.basename(path) in map(posixpath.basename, ftp.nlst())
            except error_perm:  # its folder is missing, or empty
                return False

    def _list(self, path: str) -> list[str]:
        from ftplib import Error

        with self._session() as ftp:
            ftp.cwd(path)  # NLST would take its argument for a pattern
            try:
                return ftp.nlst()
            except Error as error:
                if "no files" in str(error).lower():  # how some servers say that a folder is empty
                    return []
                raise


class S3Hook(StorageHook):
    """`login` and `password` are the access key and its secret; without them, the usual AWS settings apply."""

    conn_type = "s3"
    required = ("extra.bucket",)

    def _filesystem(self) -> S3FileSystem:
        always_run(NETWORK)
        endpoint = self.extra.get("endpoint_url") or self.host
        if endpoint and not self.extra.get("endpoint_url"):
            endpoint = ("" if "://" in endpoint else "https://") + endpoint + (f":{self.port}" if self.port else "")
        region = self.extra.get("region_name") or self.extra.get("region")
        return require("s3fs", "s3").S3FileSystem(
            key=self.login,
            secret=self.password,
            token=self.extra.get("session_token"),
            endpoint_url=endpoint,
            client_kwargs={"region_name": region} if region else {},
            use_listings_cache=False,
        )

    def _errors(self) -> tuple[type[BaseException], ...]:
        return OSError, require("botocore.exceptions", "s3").BotoCoreError

    def _located(self, path: Location) -> str:
        if "?versionId=" in os.fspath(path):  # s3fs would cut it off, and use another file
            raise HookError(f"{self.conn_id}: cannot use {path}, as S3 takes ?versionId= for a version. Rename it.")
        return posixpath.normpath(f"{self.extra['bucket']}/{super()._located(path)}")

    def _read(self, path: str) -> bytes:
        return self._filesystem().cat_file(path)  # type: ignore[no-any-return]

    def _write(self, path: str, data: bytes) -> None:
        self._filesystem().pipe_file(path, data)

    def _is_file(self, path: str) -> bool:
        try:
            return bool(self._filesystem().info(path)["type"] == "file")
        except FileNotFoundError:  # `isfile` would take a failed request for this too
            return False

    def _list(self, path: str) -> list[str]:
        filesystem = self._filesystem()
        try:
            entries = filesystem.ls(path, detail=True)
        except FileNotFoundError:  # a prefix with nothing under it is an empty folder
            if filesystem.exists(self.extra["bucket"]):
                return []
            raise
        if [(entry["name"], entry["type"]) for entry in entries] == [(path, "file")]:
            raise NotADirectoryError("Not a directory")
        return [entry["name"] for entry in entries if entry["name"].rstrip("/") != path]

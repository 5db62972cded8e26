"""`typhoon.filesystem`."""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.file_stores import StorageHook
from dbnd_like.flows.readings import note_files

__all__ = ["glob", "list_directory", "read_data", "write_data"]


class FileInfo(dict[str, Any]):
    """By keys, and as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a file's info has no {name!r}, but {', '.join(self)}")
        return self[name]


class FilePath(str):
    """A path from a hook's base, with the attributes that Typhoon's flows take of it."""

    metadata: object = None

    def carrying(self, metadata: object) -> Self:
        self.metadata = metadata
        return self

    @property
    def path(self) -> str:
        return str(self)

    @property
    def info(self) -> FileInfo:
        return FileInfo(path=self.path, name=posixpath.basename(self))


class Lines(str):
    """Lines with no line end after the last, as Typhoon gives them. Appending adds it, so that batches stay apart."""


class ReadResult(NamedTuple):
    data: bytes
    info: FileInfo


def read_data(hook: StorageHook, path: str) -> ReadResult:
    """A file's bytes, and its `path`, `name` and `size`."""
    data, path = hook.read_bytes(path), hook.normalised(path)
    note_files(hook, [path], data)
    return ReadResult(data, FileInfo(FilePath(path).info, size=len(data)))


def write_data(
    hook: StorageHook,
    path: str,
    data: Any,
    create_intermediate_dirs: bool = True,
    metadata: object = None,
    append: bool = False,
) -> str:
    """Write text, bytes or what `read_data` gave. Gives the path, which carries any `metadata`."""
    content, written = bytes_of(data, f"write to {path}"), hook.normalised(path)
    if not create_intermediate_dirs and not hook.exists(folder := posixpath.dirname(written)):
        raise HookError(f"{hook.conn_id}: there is no folder {folder}. Make it, or set create_intermediate_dirs.")
    if append and content and isinstance(data, Lines):
        content += b"\n"
    hook.write_bytes(path, content, append=append)
    return written if metadata is None else FilePath(written).carrying(metadata)


def bytes_of(data: Any, purpose: str) -> bytes:
    if isinstance(data, tuple) and len(data) == 2:
        data = data[0]
    if hasattr(data, "getvalue"):
        data = data.getvalue()
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise HookError(
            f"a {type(data).__name__} is nothing to {purpose}. "
            "Give text or bytes, such as `!Py $BATCH.to_csv(index=False)` or `!Py json.dumps($BATCH)`."
        )
    return data.encode() if isinstance(data, str) else bytes(data)


def glob(hook: StorageHook, pattern: str, path: str = "/") -> Iterator[FilePath]:
    """Each file under `path` that matches."""
    note_files(hook, paths := hook.glob(pattern, path))
    yield from map(FilePath, paths)


def list_directory(hook: StorageHook, path: str = "/") -> Iterator[str]:
    """Each entry of a folder, as a path from the hook's base."""
    note_files(hook, paths := hook.list_directory(path))
    yield from paths

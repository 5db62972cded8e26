"""`typhoon.filesystem`."""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.file_stores import StorageHook

__all__ = ["list_directory", "read_data", "write_data"]


class ReadResult(NamedTuple):
    data: bytes
    info: dict[str, Any]


def read_data(hook: StorageHook, path: str) -> ReadResult:
    """A file's bytes, and its `path`, `name` and `size`."""
    data, path = hook.read_bytes(path), hook.normalised(path)
    return ReadResult(data, {"path": path, "name": posixpath.basename(path), "size": len(data)})


def write_data(hook: StorageHook, path: str, data: Any) -> str:
    """Write text, bytes or what `read_data` gave. Gives the path."""
    if isinstance(data, tuple) and len(data) == 2:
        data = data[0]
    if hasattr(data, "getvalue"):
        data = data.getvalue()
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise HookError(
            f"cannot write a {type(data).__name__} to {path}. "
            "Give text or bytes, such as `!Py $BATCH.to_csv(index=False)` or `!Py json.dumps($BATCH)`."
        )
    hook.write_bytes(path, data.encode() if isinstance(data, str) else bytes(data))
    return hook.normalised(path)


def list_directory(hook: StorageHook, path: str = "/") -> Iterator[str]:
    """Each entry of a folder, as a path from the hook's base."""
    yield from hook.list_directory(path)

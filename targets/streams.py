"""Byte streams over local and remote files. A write becomes visible whole, or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

from targets.locations import filesystem, is_url


@contextmanager
def reading(path: str, compression: str | None = None) -> Iterator[IO[bytes]]:
    fs, inner = filesystem(path) if is_url(path) else (None, path)
    with fs.open(inner, "rb") if fs else open(path, "rb") as raw, _compressed(raw, compression, "rb") as stream:
        yield stream


@contextmanager
def writing(path: str, compression: str | None = None) -> Iterator[IO[bytes]]:
    with staged(path) as draft, open(draft, "wb") as raw, _compressed(raw, compression, "wb") as stream:
        yield stream


@contextmanager
def staged(path: str) -> Iterator[str]:
    """A local path to fill, which replaces `path` if the block succeeds."""
    if is_url(path):
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            draft = os.path.join(folder, "draft")
            yield draft
            fs, inner = filesystem(path)
            fs.put_file(draft, inner)
        return
    folder, name = os.path.split(os.path.realpath(path))
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{os.urandom(6).hex()}.part")
    try:
        yield draft
        os.replace(draft, os.path.join(folder, name))
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


@contextmanager
def _compressed(raw: IO[bytes], compression: str | None, mode: str) -> Iterator[IO[bytes]]:
    if compression is None:
        yield raw
        return
    import gzip

    # No name and no time in the header, so that equal content gives equal bytes.
    with gzip.GzipFile(filename="", mode=mode, fileobj=raw, mtime=0, compresslevel=6) as stream:
        yield cast("IO[bytes]", stream)

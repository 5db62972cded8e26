"""Compressed streams. Equal content gives equal bytes, and a file that expands absurdly is refused."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, Literal

from targets import limits
from targets.errors import TargetError
from targets.fs.paths import is_data, natural_order

if TYPE_CHECKING:
    from zipfile import ZipFile

BY_EXTENSION = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "xz": "xz", "zst": "zstd", "zstd": "zstd", "zip": "zip"}
_STEP = 1 << 20


@contextmanager
def decompressing(raw: IO[bytes], compression: str) -> Iterator[IO[bytes]]:
    if compression != "zip":
        with _codec(raw, compression, "rb") as stream:
            yield io.BufferedReader(_Bounded(stream, raw), _STEP)
        return
    with archive(raw) as found:
        names = members(found)
        if len(names) != 1:
            raise TargetError(f"it holds {len(names)} files, and one is needed. Load it as a table, or unpack it.")
        with found.open(names[0]) as stream:
            yield stream


@contextmanager
def compressing(raw: IO[bytes], compression: str, member: str) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if compression != "zip":
            yield stack.enter_context(_codec(raw, compression, "wb"))
            return
        import zipfile

        entry = zipfile.ZipInfo(member)
        entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
        yield stack.enter_context(stack.enter_context(zipfile.ZipFile(raw, "w")).open(entry, "w", force_zip64=True))


def archive(raw: IO[bytes]) -> ZipFile:
    """An open zip file. Its members never give more bytes than they declare, so the sizes can be checked first."""
    import zipfile

    size = raw.seek(0, io.SEEK_END)
    found = zipfile.ZipFile(raw)
    _check_growth(size, sum(entry.file_size for entry in found.infolist()))
    return found


def members(found: ZipFile) -> list[str]:
    return sorted((name for name in found.namelist() if not name.endswith("/") and is_data(name)), key=natural_order)


def _check_growth(packed: int, unpacked: int) -> None:
    if unpacked > max(limits.FREE_BYTES, limits.EXPANSION * packed):
        raise TargetError(
            f"it expands past {limits.FREE_BYTES >> 20} MiB and the limit of {limits.EXPANSION} times its size. "
            "If you trust it, decompress it first."
        )


def _codec(raw: IO[bytes], compression: str, mode: Literal["rb", "wb"]) -> Any:
    if compression == "gzip" and mode == "rb":
        with suppress(ImportError):  # it is three times as fast, and is built only for the usual processors
            from isal.igzip import IGzipFile

            return IGzipFile(filename="", mode=mode, fileobj=raw)  # type: ignore[no-untyped-call]
    if compression == "gzip":
        import gzip

        return gzip.GzipFile(filename="", mode=mode, fileobj=raw, mtime=0, compresslevel=6)
    if compression == "bz2":
        import bz2

        return bz2.BZ2File(raw, mode)
    if compression == "xz":
        import lzma

        return lzma.LZMAFile(raw, mode)
    import pyarrow as pa

    return pa.CompressedInputStream(raw, "zstd") if mode == "rb" else pa.CompressedOutputStream(raw, "zstd")


class _Bounded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], raw: IO[bytes]) -> None:
        self._stream = stream
        self._raw = raw
        self._given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._step(min(len(buffer), _STEP))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._step(_STEP), b""))

    def _step(self, most: int) -> bytes:
        data = self._stream.read(most)
        self._given += len(data)
        if self._given > limits.FREE_BYTES:
            _check_growth(self._raw.tell(), self._given)
        return data

"""Values into the store and out again. Whoever loads one gets a writable copy of their own."""

from __future__ import annotations

import binascii
import os
import struct
from collections.abc import Callable
from typing import Any

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import Hasher, Unhashable, scalar_digest, text_digest
from dbnd_like.graph.description import describe
from dbnd_like.params.source import is_location
from dbnd_like.redaction import MASK, redact
from dbnd_like.store import stored as codecs
from dbnd_like.store.blobs import LARGE, Blobs, Damaged, Piece
from dbnd_like.store.preview import preview
from dbnd_like.store.screening import ABSENT, Held, Screen, masked_preview
from dbnd_like.store.stored import Stored
from targets import system
from targets.fs import streams
from targets.fs.atomic import staged
from targets.tables import type_name
from targets.types import Chunks

LAZY_FRAME = "polars.LazyFrame"  # a kind whose value is kept collected
_LARGEST_INLINE = 2048
_ALIGNMENT = 64


class Values:
    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs

    def save(self, value: Any, notice: Callable[[bytes], None] | None = None, screen: Screen | None = None) -> Stored:
        """Snapshot and hash a value. Raises Unhashable if it cannot be kept. `notice` is shown its pickle.

        If `screen` finds a secret in it, nothing is written, and the snapshot is held in memory.
        """
        cls = type(value)
        is_number = cls is float or (cls is int and value.bit_length() < 64)
        if cls is bool or value is None or (is_number and not (screen and screen.is_secret)):
            return Stored(scalar_digest(value), codecs.PLAIN, value)
        is_short = cls is str and len(value) < _LARGEST_INLINE and value.isascii()
        if is_short and not (screen and screen.secrets_of(value, value.encode())):
            if notice:
                notice(value.encode())
            return Stored(scalar_digest(value), codecs.PLAIN, value)
        if type_name(cls) == LAZY_FRAME:
            collected = self.save(value.collect(), notice, screen)
            return collected._replace(digest=text_digest(f"lazy {collected.digest}"), kind=LAZY_FRAME)
        if hasattr(cls, "__dask_graph__") and cls.__module__.startswith("dask"):
            value = value.compute()
        try:
            snapshot = snapshots.take(value)
        except Exception as error:
            raise Unhashable(str(error)) from error
        if notice:
            notice(os.fsencode(value) if isinstance(value, os.PathLike) else snapshot.pickled)
        # Each large buffer is a file of its own, so that the columns that a step passes on are stored once.
        large = {number: buffer for number, buffer in enumerate(snapshot.buffers) if len(buffer) > LARGE}
        pieces = _pack([snapshot.pickled, *(b"" if n in large else one for n, one in enumerate(snapshot.buffers))])
        size = sum(map(len, [*pieces, *large.values()]))
        apart = []

        def digest() -> str:
            hasher = Hasher()
            content = hasher.digest(value)
            if snapshot.holds_code:  # its code is nowhere but in the pickle
                return scalar_digest(content.encode() + snapshot.pickled)
            names = [f"{getattr(one, '__qualname__', None) or getattr(one, '__name__', '')}" for one in hasher.reached]
            return text_digest(f"{content} {names}") if names else content

        kind = "path" if is_location(value) else type_name(type(value))
        references = sorted(snapshot.references)
        if screen and (secrets := screen.secrets_of(value, snapshot.pickled, snapshot.buffers)):
            held = Held.of(b"".join(_pack([snapshot.pickled, *snapshot.buffers])), secrets)
            shown = MASK if screen.is_secret else redact(describe(value), secrets)
            table = None if screen.is_secret else preview(value)
            if table:
                table = masked_preview(table, secrets)
            return Stored(digest(), codecs.INLINE, held, kind, shown, size, references, (), table)
        if size <= _LARGEST_INLINE:
            codec, data, found = codecs.INLINE, binascii.b2a_base64(b"".join(pieces), newline=False).decode(), digest()
        else:
            (data, *names), found = self.blobs.write([pieces, *([buffer] for buffer in large.values())], digest)
            codec, apart = codecs.BLOB, [(n, name, len(large[n])) for n, name in zip(large, names, strict=True)]
        return Stored(found, codec, data, kind, describe(value), size, references, (), preview(value), apart)

    def save_written(self, path: str, name: str, screen: Screen | None = None) -> Stored:
        """Move in the file or folder that a task wrote."""
        if os.path.isdir(path):
            files = sorted(
                system.slashed(os.path.join(folder, one)) for folder, _, names in os.walk(path) for one in names
            )
            parts = [self.save_written(file, system.relative(file, path), screen) for file in files]
            return Stored.of_parts(codecs.FOLDER, parts, kind=name)
        status, is_executable = os.lstat(path), system.is_executable(path)
        if os.path.islink(path) or status.st_nlink > 1:  # the bytes belong to another file too
            import shutil

            path = shutil.copyfile(path, self.blobs.scratch())
        checksum, size = streams.digest(path), os.path.getsize(path)
        if screen and (secrets := screen.secrets_of_file(path)):
            with open(path, "rb") as file:
                checksum = Held.of(file.read(), secrets, checksum)
        else:
            self.blobs.adopt(path, checksum)
        digest = text_digest(f"{name} {checksum} executable" if is_executable else f"{name} {checksum}")
        return Stored(digest, codecs.FILE, checksum, name, f"<file {name}>", size, is_executable=is_executable)

    def load(self, stored: Stored, place: Callable[[Stored], Any] | None = None, *, mapped: bool = False) -> Any:
        """`place` gives what stands for a file or folder; by default, the path of a copy under the store."""
        codec = stored.codec
        if codec == codecs.PLAIN or codec == codecs.LIVE:
            return stored.data
        if codec == codecs.INLINE:
            content = stored.data.content if type(stored.data) is Held else binascii.a2b_base64(stored.data)
            return _unpack(memoryview(bytearray(content)), {})
        if codec == ABSENT:
            raise DbndError(f"it was not kept, because {stored.data}.")
        if codec == codecs.BLOB:
            apart = {number: self.blobs.read(name, mapped=mapped) for number, name, _ in stored.apart}
            return _unpack(self.blobs.read(stored.data, mapped=mapped), apart)
        if codec in (codecs.FILE, codecs.FOLDER):
            from pathlib import Path

            return place(stored) if place else Path(self.copy_out(stored, f"{self.blobs.folder}/views/{stored.digest}"))
        parts = (self.load(part, place, mapped=mapped) for part in stored.parts)
        if codec == codecs.CHUNKS:
            return Chunks(parts)
        if codec == codecs.TEMPLATE:
            frozen, holes = stored.data
            filling = dict(zip(holes, parts, strict=True))
            return frozen.thaw(lambda hole: filling[id(hole)])
        if codec == codecs.LIST:
            return list(parts)
        return stored.data(*parts) if stored.data else tuple(parts)

    def copy_out(self, stored: Stored, folder: str) -> str:
        """Copy a stored file or folder into `folder`, under its own name."""
        import shutil

        path = os.path.join(folder, stored.kind)
        os.makedirs(path if stored.codec == codecs.FOLDER else os.path.dirname(path), exist_ok=True)
        for part in stored.parts:
            self.copy_out(part, path)
        if type(stored.data) is Held:
            with open(path, "wb") as file:
                file.write(stored.data.content)
        elif stored.codec == codecs.FILE:
            source = self.blobs.fetched(stored.data)
            with staged(path) as draft:  # another process may be reading the same view
                if not os.path.exists(source) or streams.digest(shutil.copyfile(source, draft)) != stored.data:
                    self.blobs.read(stored.data)
                    raise Damaged(stored.data)
        if stored.codec == codecs.FILE:
            system.set_executable(path, stored.is_executable)
        return path


def _pack(sections: list[Piece]) -> list[Piece]:
    """A count, that many lengths, the pickle, then each buffer at an aligned offset."""
    pieces: list[Piece] = [struct.pack(f"<{len(sections) + 1}Q", len(sections), *map(len, sections)), sections[0]]
    offset = len(pieces[0]) + len(sections[0])
    for section in sections[1:]:
        padding = -offset % _ALIGNMENT
        pieces += (bytes(padding), section)
        offset += padding + len(section)
    return pieces


def _unpack(content: memoryview, apart: dict[int, memoryview]) -> Any:
    (count,) = struct.unpack_from("<Q", content)
    offset = 8 * (count + 1)
    sections: list[memoryview] = []
    for length in struct.unpack_from(f"<{count}Q", content, 8):
        offset += -offset % _ALIGNMENT if sections else 0
        sections.append(content[offset : offset + length])
        offset += length
    return snapshots.restore(sections[0], [apart.get(number, one) for number, one in enumerate(sections[1:])])

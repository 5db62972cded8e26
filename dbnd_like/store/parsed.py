"""Files that hold what inputs were parsed to. They only save time: any may be missing, and none is ever shared.

Each is named by its key, and has a checksum, the length of an index, the index, and aligned buffers. The time of its
last change is that of its last use.
"""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from dbnd_like.fingerprint.snapshots import Snapshot
from dbnd_like.store import budget
from dbnd_like.store.blobs import Blobs, Piece, checksum_of, remove_tree
from dbnd_like.store.catalogue import Catalogue
from targets.fs import atomic
from targets.system import HOLDS_OPEN_FILES

_CHECKSUM, _HEADER = 16, 24
_ALIGNMENT = 64
_LEAST_MAPPED = 1 << 18
_SHARE = 0.5  # of the store's budget
_TRIMMED_AFTER = 0.1  # of that share has been written


class ParsedFiles:
    def __init__(self, blobs: Blobs, catalogue: Catalogue, cache_size: int | None) -> None:
        self.room = _SHARE * budget.budget(cache_size, blobs.folder, 0)  # for all of them together
        self._blobs = blobs
        self._catalogue = catalogue
        self._folder = os.path.join(blobs.folder, "parsed")
        self._guard = threading.Lock()
        self._untrimmed = 0

    def __contains__(self, key: str) -> bool:
        return os.path.exists(os.path.join(self._folder, key))

    def read(self, key: str, *, is_checked: bool = True) -> tuple[Any, int] | None:
        """A value that the caller owns, and its file's size. Arrow's data, which nobody can change, is not copied."""
        path = os.path.join(self._folder, key)
        try:
            if HOLDS_OPEN_FILES or os.path.getsize(path) < _LEAST_MAPPED:
                with open(path, "rb") as file:
                    content = memoryview(file.read())
            else:
                with pa.memory_map(path) as mapped:  # unlike Python's maps, it holds no descriptor
                    content = memoryview(mapped.read_buffer()).cast("B")
        except OSError:
            return None
        if is_checked and content[:_CHECKSUM] != _checksum(key, [content[_CHECKSUM:]]):
            return None
        with suppress(OSError):
            os.utime(path)
        offset = _HEADER + int.from_bytes(content[_CHECKSUM:_HEADER], "little")
        pickled, sections = pickle.loads(content[_HEADER:offset])
        buffers: list[memoryview | bytearray] = []
        for length, is_arrow in sections:
            offset += -offset % _ALIGNMENT
            section = content[offset : offset + length]
            buffers.append(section if is_arrow else bytearray(section))
            offset += length
        return pickle.loads(pickled, buffers=buffers), len(content)

    def write(self, key: str, snapshot: Snapshot) -> bool:
        """Says whether it could. A full disk fails no load."""
        index = pickle.dumps((snapshot.pickled, [(len(one), _is_arrow(one)) for one in snapshot.buffers]))
        pieces: list[Piece] = [len(index).to_bytes(_HEADER - _CHECKSUM, "little"), index]
        size = _HEADER + len(index)
        for buffer in snapshot.buffers:
            pieces += (bytes(-size % _ALIGNMENT), buffer)
            size += -size % _ALIGNMENT + len(buffer)
        draft = self._blobs.scratch()
        try:
            with open(draft, "wb") as file:
                file.writelines([_checksum(key, pieces), *pieces])
            atomic.move(draft, os.path.join(self._folder, key))
        except OSError:
            remove_tree(draft)
            return False
        self._catalogue.count(size)
        with self._guard:
            self._untrimmed += size
            if self._untrimmed > _TRIMMED_AFTER * self.room:
                self._untrimmed = 0
                self._trim()
        return True

    def _trim(self) -> None:
        """Clean-up comes at the end of a run, and one run may load more than the disk holds."""
        from dbnd_like.store.cleanup_survey import parsed_files

        room = self.room
        for file in sorted(parsed_files(self._blobs.folder), key=lambda file: -file.written):
            if (room := room - file.size) < 0:
                remove_tree(file.path)


def is_mappable(snapshot: Snapshot) -> bool:
    """Whether reading it back would copy next to nothing."""
    return all(map(_is_arrow, snapshot.buffers)) and sum(map(len, snapshot.buffers)) > _LEAST_MAPPED


def _is_arrow(buffer: memoryview) -> bool:
    return isinstance(buffer.obj, pa.Buffer)


def _checksum(key: str, pieces: Iterable[Piece]) -> bytes:
    return bytes.fromhex(checksum_of([key.encode(), *pieces]))

"""A digest of rows that does not depend on how they were cut into pieces, nor on their order unless that counts."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dbnd_like.fingerprint.values import text_digest
from targets.formats.table_copies import kind_marked
from targets.tables.frames import is_text

Hashes = NDArray[np.uint64]
_NULL = np.uint64(0x9E3779B97F4A7C15)


class RowsDigest:
    def __init__(self, *, is_ordered: bool) -> None:
        self._is_ordered = is_ordered
        self._count = 0
        self._total = 0
        self._fields: set[tuple[int, str, str, str]] = set()

    def add(self, piece: pa.Table) -> None:
        positions = np.arange(self._count, self._count + len(piece), dtype=np.uint64)
        rows = _mixed(positions) if self._is_ordered else np.zeros_like(positions)
        for number, (field, column) in enumerate(zip(piece.schema, piece.columns, strict=True)):
            self._fields.add((number, field.name, str(field.type), kind_marked(field) or ""))
            rows = _mixed(rows + _hashes(column.combine_chunks()))
        self._count += len(piece)
        self._total += int(rows.sum(dtype=np.uint64))

    def text(self) -> str:
        return text_digest(repr((sorted(self._fields), self._count, self._total % 2**64)))


def _hashes(column: pa.Array) -> Hashes:
    kind = column.type
    if not len(column) or kind == pa.null():
        return np.full(len(column), _NULL)
    if kind != pa.bool_() and pa.types.is_primitive(kind) and kind.byte_width <= 8:
        raw = np.frombuffer(column.buffers()[1], f"u{kind.byte_width}", len(column), column.offset * kind.byte_width)
        hashes = _mixed(raw.astype(np.uint64))
    elif is_text(kind) or kind == pa.bool_():
        coded = pc.dictionary_encode(column.cast(pa.large_string()).fill_null("").cast(pa.large_binary()))
        hashes = np.fromiter(map(xxh3_64_intdigest, coded.dictionary.to_pylist()), np.uint64)[coded.indices.to_numpy()]
    else:
        hashes = np.fromiter((xxh3_64_intdigest(ascii(value).encode()) for value in column.to_pylist()), np.uint64)
    return np.where(column.is_null().to_numpy(zero_copy_only=False), _NULL, hashes) if column.null_count else hashes


def _mixed(numbers: Hashes) -> Hashes:
    """The finaliser of SplitMix64, after which each bit depends on all."""
    numbers = numbers + np.uint64(0x632BE59BD9B4E019)
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))

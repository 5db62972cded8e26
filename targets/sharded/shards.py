"""A shard: an Arrow IPC file of one batch, sorted by tag, with the rows of a key in their first order.

After the table's own columns come two more: each row's tag, and its position in the table that was written.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from targets.sharded import columns, routing
from targets.sharded.routing import KeyColumn
from targets.tables import compat

MAX_ROWS = 2**32 - 1


def whole_columns(table: pa.Table) -> pa.RecordBatch:
    """The table with each column in one piece, which takes 64-bit offsets."""
    arrays = [compat.cast_views(column, _wide(column.type)) for column in table.columns]
    arrays = [array.chunk(0) if array.num_chunks == 1 else array.combine_chunks() for array in arrays]
    return pa.RecordBatch.from_arrays(arrays, names=table.column_names)


def _wide(kind: pa.DataType) -> pa.DataType:
    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    return pa.large_binary() if kind in (pa.binary(), pa.binary_view()) else kind


class Split:
    """Deals a table's rows out to shards. Each is put together only when asked for, to hold down memory."""

    def __init__(self, rows: pa.RecordBatch, key: Sequence[KeyColumn], count: int) -> None:
        self._rows = rows
        hashes = routing.fold(one.stored_words(rows[one.name]) for one in key) if key else np.zeros(len(rows), "u8")
        owners = routing.shard_of(hashes, count).astype(np.uint16)
        # With the tag above the position, a plain sort is a stable one, and several times faster than argsort.
        self._positions = (hashes << 32 | np.arange(len(rows), dtype=np.uint64))[np.argsort(owners, kind="stable")]
        self._starts = np.append(0, np.bincount(owners, minlength=count).cumsum())

    def shard(self, number: int) -> pa.RecordBatch:
        tagged = np.sort(self._positions[self._starts[number] : self._starts[number + 1]])
        tags, positions = pa.array((tagged >> 32).astype(np.uint32)), pa.array(tagged.astype(np.uint32))
        return self._rows.take(positions).append_column("__tag__", tags).append_column("__row__", positions)


def serialise(batch: pa.RecordBatch) -> pa.Buffer:
    def write(sink: pa.NativeFile) -> None:
        with pa.ipc.new_file(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)

    options = pa.ipc.IpcWriteOptions(allow_64bit=True, metadata_version=pa.ipc.MetadataVersion.V5)
    write(measure := pa.MockOutputStream())
    write(pa.FixedSizeBufferWriter(content := pa.allocate_buffer(measure.size())))
    return content


def parse(content: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_file(content).get_batch(0)


def reassemble(batches: Sequence[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """All rows, in the order and the types in which they were written."""
    table = pa.Table.from_batches(batches)
    order = np.empty(len(table), np.uint32)
    order[table.column(len(schema) + 1).to_numpy()] = np.arange(len(table), dtype=np.uint32)
    arrays = [column.take(order) for column in table.columns[: len(schema)]]
    # Narrow offsets reach only so far: a column beyond that stays wide.
    fields = [
        field if array.nbytes < 2**31 or types.is_nested(field.type) else field.with_type(array.type)
        for field, array in zip(schema, arrays, strict=True)
    ]
    arrays = [compat.cast_views(array, field.type) for array, field in zip(arrays, fields, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields, schema.metadata))


class Opened(NamedTuple):
    batch: pa.RecordBatch
    is_intact: Callable[[], bool] = lambda: True  # whether its file is still as it was checked


class Shard:
    """Finds rows by tag. It never changes, so threads share it freely."""

    def __init__(self, opened: Opened, fields: Sequence[pa.Field]) -> None:
        self.batch, self.is_intact = opened
        self._fields = fields
        self._tags = columns.numbers(self.batch.column(self.batch.num_columns - 2), "u4")
        self._tag_view = self._tags.data

    @cached_property
    def readers(self) -> list[Callable[[int], Any]]:
        return [columns.value_reader(self.batch.column(n), field) for n, field in enumerate(self._fields)]

    def span(self, tag: int) -> range:
        tags = self._tag_view
        start = bisect_left(tags, tag)
        near = start + 8  # most keys have few rows
        return range(
            start, bisect_right(tags, tag, start, near if near < len(tags) and tags[near] > tag else len(tags))
        )

    def gather(self, tags: np.ndarray) -> tuple[pa.RecordBatch, np.ndarray]:
        """The rows of each tag in turn, and how many each has."""
        starts = self._tags.searchsorted(tags)
        counts = np.zeros(len(tags), np.int64)
        if len(self._tags):
            # Most keys have one row, which their neighbour shows without a second search.
            counts += self._tags.take(starts, mode="clip") == tags
            several = np.flatnonzero(self._tags.take(starts + 1, mode="clip") == tags)
            counts[several] = self._tags.searchsorted(tags[several], "right") - starts[several]
        positions = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        return self.batch.select(range(len(self._fields))).take(positions), counts

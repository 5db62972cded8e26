"""Parquet and Feather (Arrow IPC)."""

from __future__ import annotations

import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from targets import private_apis, tables
from targets.formats import categories
from targets.formats.base import Request
from targets.fs.streams import spooled
from targets.tables import combining, compat, frames
from targets.tables.frames import Table
from targets.tables.selection import COMPARISONS, Condition, Selection
from targets.types import Chunks

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_CELLS_A_CHUNK = 2_000_000
_LEAST_TO_NARROW = 50_000  # rows in a group, for which reading the tested columns twice may pay


def scan_parquet(stream: IO[bytes], request: Request, **options: Any) -> Iterator[Table]:
    import pyarrow.parquet as pq

    with _seekable(stream) as source:
        if options:
            yield pd.read_parquet(source, **options).copy()
            return
        file = pq.ParquetFile(source, pre_buffer=private_apis.is_fsspec_file(source) and not request.streamed)
        index = _range_index(file.schema_arrow, lambda: file.metadata.num_rows)
        pieces = _parquet_pieces(file, request._replace(filters=()) if index else request)
        notes = file.metadata.metadata or {}
        yield from _completed((categories.restored(piece, notes) for piece in pieces), index)


def _parquet_pieces(file: pq.ParquetFile, request: Request) -> Iterator[pa.Table]:
    names = request.among(file.schema_arrow.names)
    groups = [n for n in range(file.num_row_groups) if _may_match(file.metadata.row_group(n), request)]
    if request.filters and groups and not request.streamed:
        yield pa.concat_tables(_matching_stretch(file, group, names, request) for group in groups)
    elif not request.streamed or not groups or not file.metadata.num_rows:
        yield file.read_row_groups(groups, names, use_pandas_metadata=True)
    else:
        for group in groups:
            for batch in file.iter_batches(_rows_a_chunk(names), [group], names, use_pandas_metadata=True):
                yield pa.Table.from_batches([batch])


def write_parquet(value: object, stream: IO[bytes], index: bool | None = None, **options: Any) -> None:
    import pyarrow.parquet as pq

    options.pop("engine", None)
    rows = options.pop("row_group_size", None)
    with conformed(value, index) as (schema, pieces), pq.ParquetWriter(stream, schema, **options) as writer:
        found = categories.Categories()
        for piece in pieces:
            writer.write_table(piece, rows)
            found.add(piece)
        if notes := found.notes():
            writer.add_key_value_metadata(notes)


def scan_feather(stream: IO[bytes], request: Request, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with _seekable(stream) as source:
        is_file = source.read(6) == b"ARROW1"

        def pieces(streamed: bool) -> Iterator[pa.Table]:
            source.seek(0)
            reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
            if not streamed:
                yield reader.read_all()
                return
            yield pa.Table.from_batches([], reader.schema)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            for batch in batches:
                yield pa.Table.from_batches([batch])

        schema = next(pieces(True)).schema
        index = _range_index(schema, lambda: sum(map(len, pieces(True))))
        names = list(dict.fromkeys([*request.among(columns or schema.names), *frames.index_of(schema)]))
        kept = (table.select(names) if request.wanted or columns else table for table in pieces(request.streamed))
        yield from _completed(kept, index)


def write_feather(value: object, stream: IO[bytes], compression: str | None = None, chunksize: int = 65_536) -> None:
    options = pa.ipc.IpcWriteOptions(compression=None if compression == "uncompressed" else compression)
    with conformed(value, None) as (schema, pieces):
        if isinstance(value, Chunks):  # the file format allows one dictionary a column
            plain = [one.with_type(one.type.value_type) if pa.types.is_dictionary(one.type) else one for one in schema]
            schema = pa.schema(plain, schema.metadata)
        with pa.ipc.new_file(stream, schema, options=options) as writer:
            for piece in pieces:
                writer.write_table(piece.cast(schema).unify_dictionaries(), chunksize)


def _range_index(schema: pa.Schema, count_rows: Callable[[], int]) -> tuple[str, range] | None:
    """pandas stores an index of evenly spaced integers, such as ids, as a note that fits only the whole table."""
    for note in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(note, dict) and note.get("kind") == "range" and note["name"] not in (None, *schema.names):
            labels = range(note["start"], note["stop"], note["step"])
            return (str(note["name"]), labels) if len(labels) == count_rows() else None
    return None


def _completed(pieces: Iterator[pa.Table], index: tuple[str, range] | None) -> Iterator[pa.Table]:
    """The pieces in types that Arrow's functions take, and with `index` as a column."""
    start = 0
    for table in pieces:
        plain = pa.schema([one.with_type(frames.without_views(one.type)) for one in table.schema])
        if not plain.equals(table.schema):
            columns = list(map(compat.cast_views, table.columns, plain.types))
            table = pa.table(columns, schema=plain.with_metadata(table.schema.metadata or {}))
        if index:
            name, labels = index[0], index[1][start : start + len(table)]
            notes = table.schema.pandas_metadata | {"index_columns": [name]}
            kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            notes["columns"].append({"name": name, "field_name": name, **kinds})
            table = table.append_column(name, pa.array(np.arange(labels.start, labels.stop, labels.step)))
            table = table.replace_schema_metadata({**table.schema.metadata, b"pandas": json.dumps(notes)})
        start += len(table)
        yield table


def _rows_a_chunk(names: list[str]) -> int:
    return max(1_000, _CELLS_A_CHUNK // max(len(names), 8))


@contextmanager
def _seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    if isinstance(getattr(stream, "raw", None), io.FileIO):
        with pa.OSFile(stream.name) as file:
            yield file
    elif private_apis.is_fsspec_file(stream):
        with private_apis.reopened_without_cache(stream) as file:
            yield file
    else:
        with spooled(stream) as copy, pa.OSFile(copy) as file:
            yield file


@contextmanager
def conformed(value: object, index: bool | None) -> Iterator[tuple[pa.Schema, Iterator[pa.Table]]]:
    """A schema, and tables that have it. Chunks wait on disk, since a later one may widen a column's type."""
    if not isinstance(value, Chunks):
        table = frames.to_arrow(value, index)
        categories.check(table.schema)
        yield table.schema, iter([table])
        return
    with tempfile.TemporaryDirectory() as folder:
        sample, count = pa.table({}), 0
        for count, piece in enumerate(tables.pieces_of(value), 1):
            table = frames.to_arrow(piece, index)
            categories.check(table.schema)
            sample = combining.type_sample(combining.combine([sample, table]))
            with pa.OSFile(f"{folder}/{count}", "w") as file, pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)

        def piece_at(number: int) -> pa.Table:
            with pa.OSFile(f"{folder}/{number}") as file:
                both: pa.Table = combining.combine([sample, pa.ipc.open_stream(file).read_all()])
            return both.slice(len(sample))

        yield sample.schema, map(piece_at, range(1, count + 1))


def _matching_stretch(file: pq.ParquetFile, group: int, names: list[str], request: Request) -> pa.Table:
    """A row group from its first row that may pass the filters to its last. What lies after is not decoded."""
    metadata = file.metadata.row_group(group)
    filters = [[one for one in conditions if _is_numeric_test(one, file)] for conditions in request.filters]
    if metadata.num_rows < _LEAST_TO_NARROW or not all(filters):
        return file.read_row_group(group, names, use_pandas_metadata=True)
    selection = Selection(None, tuple(map(tuple, filters)))
    tested = file.read_row_group(group, selection.tested)
    rows = selection.mask({name: frames.to_series(tested[name]) for name in selection.tested}).nonzero()[0]
    start, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
    batches = file.iter_batches(max(stop, 1), [group], names, use_pandas_metadata=True)
    found = [next(batches)]
    while sum(map(len, found)) < stop:
        found.append(next(batches))
    return pa.Table.from_batches(found).slice(start, stop - start)


def _is_numeric_test(condition: Condition, file: pq.ParquetFile) -> bool:
    """Whether the answer is the same whatever type the other parts give this column."""
    schema = file.schema_arrow
    if condition.column not in schema.names or condition.column in frames.index_of(schema):
        return False
    kind = schema.field(condition.column).type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return all(isinstance(value, date) for value in condition.values)
    is_numeric = kind in (pa.int32(), pa.int64(), pa.float64())
    return is_numeric and all(type(value) in (int, float) for value in condition.values)


def _may_match(group: pq.RowGroupMetaData, request: Request) -> bool:
    """False only if a row group's statistics prove that no row in it passes the filters."""
    if not request.filters:
        return True
    tested = {condition.column for conditions in request.filters for condition in conditions}
    columns = (group.column(index) for index in range(group.num_columns))
    known = {column.path_in_schema: column.statistics for column in columns if column.path_in_schema in tested}
    return any(all(_in_range(one, known.get(one.column)) for one in conditions) for conditions in request.filters)


def _in_range(condition: Condition, statistics: pq.Statistics | None) -> bool:
    op, values = condition.op, condition.values
    if op in ("!=", "not in") or statistics is None or not statistics.has_min_max or any(map(pd.isna, values)):
        return True
    low, high = statistics.min, statistics.max
    if statistics.physical_type == "FLOAT" or any(isinstance(one, Decimal | np.timedelta64) for one in (low, *values)):
        return True  # Python compares these otherwise than pandas will
    try:
        if isinstance(low, date):
            low, high, *values = (pd.Timestamp(str(one)) for one in (low, high, *values))
        if op in ("==", "in"):
            return any(low <= value <= high for value in values)
        return bool(COMPARISONS[op](low if op in ("<", "<=") else high, values[0]))
    except (TypeError, ValueError):
        return True

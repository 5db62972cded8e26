"""The local copy of a database table: Arrow streams, end to end. As with parts, their types may differ.

Decimals, UUIDs and JSON are text with a mark, since only all rows together tell whether Arrow can hold them.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import IO, Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.base import Request
from targets.tables import combining, compat, frames
from targets.tables.frames import ArrowColumn, Table

_MARK = b"targets.kind"
_DECODERS: dict[str, Callable[[str], object]] = {"decimal": Decimal, "uuid": UUID, "json": json.loads}


def field(name: str, column: ArrowColumn, kind: str | None) -> pa.Field:
    return pa.field(name, column.type, metadata={_MARK: kind} if kind in _DECODERS else None)


def kind_marked(field: pa.Field) -> str | None:
    mark: bytes | None = (field.metadata or {}).get(_MARK)
    return mark.decode() if mark and frames.is_text(field.type) else None


def append(piece: pa.Table, stream: IO[bytes]) -> None:
    with pa.ipc.new_stream(stream, piece.schema) as writer:
        writer.write_table(piece)


def scan_copy(stream: IO[bytes], request: Request, chunksize: int | None = None) -> Iterator[Table]:
    if not request.streamed:
        pieces = list(_pieces(stream, request))
        yield _finished(combining.combine(pieces), _marks(iter(pieces)), request)
        return
    marks = _marks(_pieces(stream, request))
    for piece in _pieces(stream, request):
        yield _finished(piece, marks, request)


def decoded(column: ArrowColumn, mark: str | None) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return [None if text is None else _DECODERS[mark](text) for text in values] if mark else values


def as_series(column: ArrowColumn, mark: str | None) -> pd.Series:
    if mark or column.type.num_fields or column.type == pa.null():  # in a list, pandas would make floats of integers
        return pd.Series(np.fromiter(decoded(column, mark), object, len(column)), dtype=object)
    return frames.to_nullable(column) if column.null_count else frames.to_series(column)


def _pieces(stream: IO[bytes], request: Request) -> Iterator[pa.Table]:
    end = stream.seek(0, 2)
    stream.seek(0)
    while stream.tell() < end:
        piece = pa.ipc.open_stream(stream).read_all()
        yield piece.select(request.among(piece.column_names))


def _marks(pieces: Iterator[pa.Table]) -> dict[str, str | None]:
    """Those on which all pieces agree. In SQLite, any column may hold anything."""
    marks: dict[str, str | None] = {}
    for piece in pieces:
        for one, column in zip(piece.schema, piece.columns, strict=True):
            if column.null_count < len(column) and marks.setdefault(one.name, kind_marked(one)) != kind_marked(one):
                marks[one.name] = None
    return marks


def _finished(table: pa.Table, marks: dict[str, str | None], request: Request) -> Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if request.wants_pandas:
        return pd.DataFrame({name: as_series(one, marks.get(name)) for name, one in columns.items()}, copy=False)
    arrays = [_as_arrow(one, marks.get(name)) for name, one in columns.items()]
    kinds = ["json" if marks.get(name) == "json" else None for name in columns]  # so that it is written as JSON again
    return pa.table(arrays, schema=pa.schema(map(field, columns, arrays, kinds)))


def _as_arrow(column: Any, mark: str | None) -> ArrowColumn:
    if mark == "uuid":
        raw = [None if text is None else UUID(text).bytes for text in column.to_pylist()]
        return pa.ExtensionArray.from_storage(compat.uuid_type(), pa.array(raw, pa.binary(16)))
    if mark == "decimal":
        column = column.cast(frames.TEXT)
        scale = pc.max(pc.binary_length(pc.replace_substring_regex(column, r"^[^.]*\.?", ""))).as_py() or 0
        for kind, digits in ((pa.decimal128, 38), (pa.decimal256, 76)):
            with suppress(pa.ArrowException, ValueError):  # as for NaN, which leaves it text
                return column.cast(kind(digits, scale))
    return column

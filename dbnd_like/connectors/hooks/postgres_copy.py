"""Whole tables to and from PostgreSQL, as the CSV of COPY, which Arrow parses and writes with no Python for a value."""

from __future__ import annotations

import selectors
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.adapt import Transformer
from psycopg.pq import Format
from pyarrow import csv

from dbnd_like.connectors.hooks import arrow_rows
from dbnd_like.connectors.hooks.arrow_types import TYPES
from dbnd_like.connectors.hooks.definitions import ColumnType
from dbnd_like.connectors.hooks.rows import ArrowValues, Column
from dbnd_like.connectors.quoting import quoted
from targets import limits
from targets.tables.frames import TEXT
from targets.threads import in_order

_PARSED = ("bool", "int", "float")
_KEPT_AS_TEXT = ("text", "decimal", "uuid", "json")
_ENDS = {
    "date": (date.min, date.max),
    "datetime": (datetime.min, datetime.max),
    "instant": (datetime.min, datetime.max),
}
_WRITTEN_AS_TEXT = (*_PARSED, *_KEPT_AS_TEXT, *_ENDS, "time")
_ROWS_A_WRITE = 20_000


def scan(connection: psycopg.Connection[Any], columns: Sequence[ColumnType], source: str) -> Generator[pa.Table]:
    listed = ", ".join(quoted(one.name) + (" AT TIME ZONE 'UTC'" if one.kind == "instant" else "") for one in columns)
    query = f"SELECT {listed} FROM {source}"
    oids = [one.type_code for one in connection.execute(f"{query} LIMIT 0").description or ()]
    loaders = [Transformer(connection).get_loader(oid, Format.TEXT).load for oid in oids]
    with connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv)") as copy:
        yield from in_order(partial(_parsed, columns, loaders), _blocks(copy))


def _blocks(copy: psycopg.Copy) -> Iterator[bytearray]:
    """Whole rows, below a line that Arrow skips: it would take a value's first character for a byte order mark.

    Rows come from libpq itself, as psycopg's own loop takes longer for each than the server does.
    """
    server, block = copy.connection.pgconn, bytearray(b"-\n")
    next_row, most = server.get_copy_data, limits.BLOCK_BYTES
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)
        while True:
            size, row = next_row(1)
            if size > 0:
                block += row
            elif size == 0:
                if len(block) > most:
                    yield block
                    block = bytearray(b"-\n")
                selector.select()
                server.consume_input()
            else:
                break
    while result := server.get_result():
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.DatabaseError(result.get_error_message())
    yield block


def _parsed(columns: Sequence[ColumnType], loaders: Sequence[Any], block: bytearray) -> pa.Table:
    types = {str(n): TYPES[one.kind] if one.kind in _PARSED else TEXT for n, one in enumerate(columns)}
    table = pa.schema(types).empty_table()
    if len(block) > 2:
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=list(types), skip_rows=1, block_size=len(block) + 1, use_threads=False),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=types, null_values=[""], true_values=["t"], false_values=["f"],
                strings_can_be_null=True, quoted_strings_can_be_null=False,
            ),
        )  # fmt: skip
    return arrow_rows.table_of([one.name for one in columns], list(map(_typed, table.columns, columns, loaders)))


def _typed(array: Any, column: ColumnType, load: Any) -> arrow_rows.Typed:
    kind = column.kind
    if kind in (*_PARSED, *_KEPT_AS_TEXT):
        return array, kind
    if kind not in _ENDS:
        return arrow_rows.typed([None if text is None else load(text.encode()) for text in array.to_pylist()], kind)
    wanted = TYPES["datetime" if kind == "instant" else kind]
    with suppress(pa.ArrowInvalid):
        return array.cast(wanted).cast(TYPES[kind]), kind
    finite = array
    for word, value in zip(("-infinity", "infinity"), _ENDS[kind], strict=True):
        finite = pc.if_else(pc.equal(finite, word), pa.scalar(str(value), TEXT), finite)
    with suppress(pa.ArrowInvalid):
        return finite.cast(wanted).cast(TYPES[kind]), kind
    return array, "text"  # as for a year BC


def insert(connection: psycopg.Connection[Any], table: str, columns: Sequence[Column]) -> None:
    names = ", ".join(quoted(one.name) for one in columns)
    if not any(isinstance(one.values, ArrowValues) for one in columns) or not all(
        one.kind in _WRITTEN_AS_TEXT or one.is_blank for one in columns
    ):
        with connection.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
            for row in zip(*(one.values for one in columns), strict=True):
                copy.write_row(row)
        return
    rows = pa.table([_array(one) for one in columns], [str(number) for number in range(len(columns))])
    with connection.cursor().copy(f"COPY {table} ({names}) FROM STDIN (FORMAT csv)") as copy:
        for start in range(0, len(rows), _ROWS_A_WRITE):
            sink = pa.BufferOutputStream()
            csv.write_csv(rows.slice(start, _ROWS_A_WRITE), sink, csv.WriteOptions(include_header=False))
            copy.write(sink.getvalue().to_pybytes())


def _array(column: Column) -> Any:
    if not isinstance(column.values, ArrowValues):
        return pa.array([None if one is None else str(one) for one in column.values], TEXT)
    if column.kind == "instant":  # Arrow would look UTC up among the zones, which Windows lacks
        return pc.binary_join_element_wise(column.values.array.cast(TYPES["datetime"]).cast(pa.string()), "+00", "")
    return column.values.array

"""DuckDB databases in files."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dbnd_like.connectors import private_apis
from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.databases import (
    ROWS_A_PIECE,
    Batch,
    FileDatabaseHook,
    Params,
    Signal,
    fetched,
    with_names,
)
from dbnd_like.connectors.hooks.definitions import ColumnType, Definition
from dbnd_like.connectors.hooks.rows import ArrowValues, Column
from dbnd_like.connectors.quoting import quoted
from targets.extras import require
from targets.fs.locks import wait_until
from targets.sql import literal

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

_BUSY_SECONDS = 120
_DIGITS = 38
_LEAST_SCALE = 9  # later rows may have more digits than the first
_KINDS = {
    "BOOLEAN": "bool", "U?(TINY|SMALL|BIG)?INT(EGER)?": "int", "FLOAT|DOUBLE": "float", "VARCHAR": "text",
    r"DECIMAL\(\d+, ?\d+\)|U?HUGEINT": "decimal", "DATE": "date", "TIMESTAMP(_[MN]?S)?": "datetime", "TIME": "time",
    "TIMESTAMP WITH TIME ZONE": "instant", "INTERVAL": "duration", "UUID": "uuid", "JSON": "json", "BLOB": "bytes",
}  # fmt: skip
_SCALES = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "HUGEINT": 0, "UHUGEINT": 0}
_PARTS = ("year", "month", "day", "hour", "minute", "microsecond")
_READ_AS_TEXT = r"ENUM\(.*\)|BIT|BIGNUM|TIME WITH TIME ZONE"
_SEQUENCES = "SELECT sequence_oid, last_value FROM duckdb_sequences() ORDER BY ALL"  # all that a SELECT can change
_READING = {"SELECT", "SET", "VARIABLE_SET", "ATTACH", "LOAD", "CREATE"}  # PIVOT creates a temporary type
_turns: dict[str, threading.RLock] = {}  # by file: DuckDB fails the second of two writers, where others make it wait


class DuckDbHook(FileDatabaseHook["DuckDBPyConnection"]):
    """While one process writes the file, DuckDB lets no other open it. So it is open only for a transaction."""

    conn_type = "duckdb"
    bytewise = '"binary"'
    sql_types = {
        "bool": "BOOLEAN", "int": "BIGINT", "float": "DOUBLE", "text": "VARCHAR", "bytes": "BLOB", "date": "DATE",
        "datetime": "TIMESTAMP", "instant": "TIMESTAMPTZ", "time": "TIME", "duration": "INTERVAL", "uuid": "UUID",
        "json": "JSON", "any": "VARCHAR",
    }  # fmt: skip

    @contextmanager
    def transaction(self, *, only_reads: bool = False) -> Iterator[DuckDBPyConnection]:
        with (
            _turns.setdefault(os.path.realpath(self.database), threading.RLock()),
            super().transaction(only_reads=only_reads) as connection,
        ):
            yield connection

    def describe(self, connection: DuckDBPyConnection, table: str, schema: str | None) -> Definition | None:
        schema = schema or self.default_schema(connection)
        here = "database_name = current_database() AND lower(schema_name) = lower($1)"
        found = connection.execute(
            f"SELECT table_name, schema_name, false FROM duckdb_tables() WHERE {here} "
            "AND lower(table_name) = lower($2) "
            f"UNION ALL SELECT view_name, schema_name, true FROM duckdb_views() WHERE {here} "
            "AND lower(view_name) = lower($2)",
            [schema, table],
        ).fetchall()
        if not (found := [row for row in found if self.folded(row[0]) == self.folded(table)]):
            return None
        name, schema, is_view = found[0]
        keys = connection.execute(
            f"SELECT constraint_column_names FROM duckdb_constraints() WHERE {here} AND table_name = $2 "
            "AND constraint_type = 'PRIMARY KEY'",
            [schema, name],
        ).fetchall()
        columns = self.column_types(connection, quoted(name, schema), None)
        return Definition(name, schema, is_view, self._by_name(columns), keys[0][0] if keys else [])

    def create_schema(self, connection: DuckDBPyConnection, schema: str) -> None:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}")

    def default_schema(self, connection: DuckDBPyConnection) -> str:
        return self.schema or "main"

    def column_types(self, connection: DuckDBPyConnection, source: str, params: Params) -> list[ColumnType]:
        described = connection.execute(f"SELECT * FROM {source} LIMIT 0", params).description
        return [_column_type(name, str(kind)) for name, kind, *_ in described]

    def bound(self, connection: DuckDBPyConnection, query: str, params: Params) -> tuple[str, Params]:
        return with_names(query, params, "${}")

    def scan(
        self, connection: DuckDBPyConnection, columns: Sequence[ColumnType], source: str, params: Params
    ) -> Generator[pa.Table]:
        import pyarrow as pa

        from dbnd_like.connectors.hooks.arrow_rows import table_of

        query = f"SELECT {', '.join(map(_as_read, columns))} FROM {source}"
        reader: Any = connection.sql(query, params=params).to_arrow_reader(ROWS_A_PIECE)
        names, is_empty = [one.name for one in columns], True
        for batch in reader:
            is_empty = False
            yield table_of(names, list(map(_typed, pa.table(batch).columns, columns)))
        if is_empty:
            yield table_of(names, list(map(_typed, reader.schema.empty_table().columns, columns)))

    def row_hash(self, columns: Sequence[tuple[str, ColumnType]]) -> str:
        """Not by `hash`, which may differ between releases."""
        texts = (f"coalesce(length({name}::VARCHAR) || ':' || {name}::VARCHAR, '-')" for name, _ in columns)
        return f"(md5_number_lower(concat({', '.join(texts)})) >> 1)::BIGINT"

    def insert(self, connection: DuckDBPyConnection, table: str, columns: list[Column]) -> None:
        import pyarrow as pa

        kinds = {self.folded(one.name): one.kind for one in self.column_types(connection, table, None)}
        arrays = [_array(one, kinds.get(self.folded(one.name))) for one in columns]
        connection.register("_dbnd_rows", pa.table(arrays, [f"c{number}" for number in range(len(arrays))]))
        connection.execute(f"INSERT INTO {table} ({', '.join(quoted(one.name) for one in columns)}) FROM _dbnd_rows")
        connection.unregister("_dbnd_rows")

    def _sql_type(self, column: Column) -> str:
        if column.kind != "decimal":
            return super()._sql_type(column)
        numbers = [Decimal(one) for one in column.values if one is not None and Decimal(one).is_finite()]
        whole = max((one.adjusted() + 1 for one in numbers), default=0)
        scale = max((-int(one.as_tuple().exponent) for one in numbers), default=0)
        return f"DECIMAL({_DIGITS}, {min(max(scale, min(_LEAST_SCALE, _DIGITS - whole), 0), _DIGITS)})"

    def _driver(self) -> ModuleType:
        driver: ModuleType = require("duckdb", "sql")
        return driver

    def _connect(self, *, only_reads: bool) -> DuckDBPyConnection:
        self._make_folder()
        connection = wait_until(lambda: self._opened(only_reads=only_reads), _BUSY_SECONDS)
        connection.execute(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false"
        )
        if self.schema:
            connection.execute(f"SET schema = {literal(quoted(self.schema))}")
        return connection.begin()

    def _opened(self, *, only_reads: bool) -> DuckDBPyConnection | None:
        """None while another process has the file."""
        duckdb = self._driver()
        try:
            connection: DuckDBPyConnection = duckdb.connect(self.database, read_only=only_reads)
        except duckdb.ConnectionException:  # this process has it open for writing, and DuckDB wants all alike
            if not only_reads:
                raise
            return self._opened(only_reads=False)
        except duckdb.IOException as error:
            if not private_apis.duckdb_is_locked(error):
                raise
            return None
        return connection

    def _batches(self, sql: str, params: Params, size: int | None, if_only_read: Signal | None) -> Iterator[Batch]:
        def run(connection: DuckDBPyConnection) -> Iterator[Batch]:
            before = if_only_read and connection.execute(_SEQUENCES).fetchall()
            yield from fetched(connection.execute(sql, params), size)
            if if_only_read and connection.execute(_SEQUENCES).fetchall() == before:
                kinds = {one.type.name for one in connection.extract_statements(sql)}
                if kinds <= _READING:
                    if_only_read()

        return self._spooled(run)

    def _whole_table(self, connection: DuckDBPyConnection, name: str) -> Batch:
        """As `scan` gives them, which needs no pytz for times and decodes JSON."""
        from targets.formats.table_copies import decoded, kind_marked

        columns = self.column_types(connection, name, None)
        rows = [
            row
            for piece in self.scan(connection, columns, name, None)
            for row in zip(*map(decoded, piece.columns, map(kind_marked, piece.schema)), strict=True)
        ]
        return [one.name for one in columns], rows

    def _untyped_columns(self, connection: DuckDBPyConnection, table: Definition, mark: str) -> set[str]:
        query = (
            "SELECT column_name FROM duckdb_columns() "
            "WHERE database_name = current_database() AND schema_name = ? AND table_name = ? AND comment = ?"
        )
        return {name for (name,) in connection.execute(query, [table.schema, table.name, mark]).fetchall()}

    def row_id(self, table: Definition) -> list[str]:
        if not table.key and "rowid" in table.columns:
            raise HookError(f"the column rowid of {table.name} hides DuckDB's own. Rename it, or add a primary key.")
        return list(map(quoted, table.key)) or ["rowid"]


def _column_type(name: str, sql: str) -> ColumnType:
    kind = next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, sql)), None)
    scale = int(found[1]) if (found := re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", sql)) else _SCALES.get(sql)
    is_comparable = sql not in ("FLOAT", "TIMESTAMP_S")
    return ColumnType(name, kind, sql, scale, is_single=sql == "FLOAT", is_comparable=is_comparable)


def _as_read(column: ColumnType) -> str:
    name = quoted(column.name)
    if column.kind in ("decimal", "uuid", "json") or column.is_single or re.fullmatch(_READ_AS_TEXT, column.sql):
        return f"{name}::VARCHAR"
    if column.kind == "duration":  # a month has 30 days, as in the drivers
        year, month, day, hour, minute, rest = (f"datepart('{part}', {name})" for part in _PARTS)
        return f"(((({year} * 12 + {month}) * 30 + {day}) * 24 + {hour}) * 60 + {minute}) * 60000000 + {rest}"
    if column.sql in ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"):
        ends = "'0001-01-01 00:00:00'", "'9999-12-31 23:59:59.999999'"
        low, high = (f"{end}::{column.sql}" for end in ends)
        return f"CASE WHEN {name} = 'infinity' THEN {high} WHEN {name} = '-infinity' THEN {low} ELSE {name} END"
    return name


def _typed(array: Any, column: ColumnType) -> tuple[Any, str | None]:
    from dbnd_like.connectors.hooks.arrow_types import TYPES

    keeps_type = column.kind is None or column.sql in ("UBIGINT", "TIMESTAMP_NS")
    return array if keeps_type else array.cast(TYPES[column.kind]), column.kind


def _array(column: Column, held: str | None) -> Any:
    """`held` is the kind of the table's column. DuckDB reads text as any type."""
    import pyarrow as pa

    from dbnd_like.connectors.hooks.arrow_rows import typed

    if isinstance(column.values, ArrowValues):
        return column.values.array
    if column.kind in ("json", "any") and held in ("json", "text"):
        as_json = (one is not None and (held == "json" or isinstance(one, dict | list)) for one in column.values)
        texts = [json.dumps(one) if is_json else one for one, is_json in zip(column.values, as_json, strict=True)]
        return pa.array([None if one is None else str(one) for one in texts], pa.large_string())
    return typed(column.values, None)[0]

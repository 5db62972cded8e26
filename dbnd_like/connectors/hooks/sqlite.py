"""SQLite databases."""

from __future__ import annotations

import json
import os
import re
import sqlite3
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from xxhash import xxh3_64_intdigest

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.databases import ROWS_A_PIECE, Batch, FileDatabaseHook, Params, Signal, fetched
from dbnd_like.connectors.hooks.definitions import ColumnType, Definition
from dbnd_like.connectors.hooks.rows import Column
from dbnd_like.connectors.quoting import LITERAL_OR_COMMENT, SPACE, quoted

if TYPE_CHECKING:
    import pyarrow as pa

_BUSY_SECONDS = 600
_SETTLING_SECONDS = 5
_MOST_ARGUMENTS = 100
_VALUES_A_STATEMENT = 900
_NATIVE = (int, float, str, bytes, memoryview, type(None))
# How a value comes back from a column of a declared type that SQLite lacks.
_READERS: dict[str, Callable[[Any], Any]] = {
    "BOOLEAN": {0: False, 1: True}.__getitem__,
    "TIMESTAMP": datetime.fromisoformat,
    "DATE": date.fromisoformat,
    "TIME": time.fromisoformat,
    "DURATION_REAL": lambda seconds: timedelta(seconds=seconds),
    "DECIMAL": lambda number: Decimal(str(number)),
    "DECIMAL_TEXT": Decimal,
    "UUID_TEXT": UUID,
    "JSON_TEXT": json.loads,
}
_KINDS = {
    "BOOLEAN": "bool", "TIMESTAMP": "datetime", "DATETIME": "datetime", "DATE": "date", "TIME": "time",
    "DURATION_REAL": "duration", "DECIMAL": "decimal", "DECIMAL_TEXT": "decimal", "UUID_TEXT": "uuid",
    "JSON_TEXT": "json", "BLOB": "bytes",
}  # fmt: skip

_OTHER_WRITE = re.compile(
    rf"(?is){SPACE}(create\s++(?!temp)|drop\b|alter\b"
    rf"|with\b(?>{LITERAL_OR_COMMENT}|.)*?\b(insert|update|delete|replace\s+into)\b)"
)


class _BeginningCursor(sqlite3.Cursor):
    """Python begins a transaction only before INSERT and the like, so a failed block would not undo its DROP TABLE."""

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        self._begin_for(sql)
        return super().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Self:
        self._begin_for(sql)
        return super().executemany(sql, parameters)

    def _begin_for(self, sql: str) -> None:
        if not self.connection.in_transaction and self.connection.isolation_level and _OTHER_WRITE.match(sql):
            super().execute("BEGIN IMMEDIATE")


class _BeginningConnection(sqlite3.Connection):
    def cursor(self, factory: Any = _BeginningCursor) -> Any:
        return super().cursor(factory)

    def execute(self, sql: str, parameters: object = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: object, /) -> Any:
        return self.cursor().executemany(sql, parameters)


class SqliteHook(FileDatabaseHook[sqlite3.Connection]):
    conn_type = "sqlite"
    bytewise = "BINARY"
    keeps_times_as_text = True
    sql_types = {
        "bool": "BOOLEAN", "int": "INTEGER", "float": "REAL", "text": "TEXT", "bytes": "BLOB", "date": "DATE",
        "decimal": "DECIMAL_TEXT", "datetime": "TIMESTAMP", "instant": "TIMESTAMP", "time": "TIME",
        "duration": "DURATION_REAL", "uuid": "UUID_TEXT", "json": "JSON_TEXT", "any": "",
    }  # fmt: skip

    def settle(self) -> None:
        """Before the file is replaced: SQLite would apply a journal or log that lies beside it to the new one."""
        if any(os.path.exists(self.database + ending) for ending in ("-wal", "-journal")):
            with (
                self.explained("replace a database that another program has open", sqlite3.OperationalError),
                closing(sqlite3.connect(self.database, timeout=_SETTLING_SECONDS)) as connection,
            ):
                connection.executescript("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE; COMMIT")

    def _sql_type(self, column: Column) -> str:
        """Decimals are numbers, which queries can compare, unless they have more digits than SQLite's numbers hold."""
        if column.kind == "decimal":
            with suppress(HookError):
                column.fitted("number")
                return "DECIMAL"
        return super()._sql_type(column)

    def _driver(self) -> ModuleType:
        return sqlite3

    def _connect(self, *, only_reads: bool) -> sqlite3.Connection:
        self._make_folder()
        connection = sqlite3.connect(
            self.database, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE", factory=_BeginningConnection
        )
        # By default, a power cut can bring back the journal of a commit, which then undoes it.
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        connection.create_function("dbnd_hash", -1, _hash, deterministic=True)
        return connection

    def _batches(self, sql: str, params: Params, size: int | None, if_only_read: Signal | None) -> Iterator[Batch]:
        is_new = not os.path.exists(self.database)

        def run(connection: sqlite3.Connection) -> Iterator[Batch]:
            yield from fetched(self._run(connection, sql, _bindable(params), is_new), size)
            if if_only_read and not (connection.in_transaction or connection.total_changes):  # a write begins one
                if_only_read()

        return self._spooled(run)

    def _run(self, connection: sqlite3.Connection, sql: str, bound: Any, is_new: bool) -> sqlite3.Cursor:
        """Of several statements, the last one answers."""
        cursor = connection.cursor()
        try:
            for statement in [sql] if bound else _statements(sql):
                cursor.execute(statement, bound)
        except sqlite3.OperationalError as error:
            if is_new:
                raise sqlite3.OperationalError(f"{error}. There was no database at {self.database}.") from None
            raise
        return cursor

    def describe(self, connection: sqlite3.Connection, table: str, schema: str | None) -> Definition | None:
        catalogue = quoted("sqlite_master", schema)
        sql = f"SELECT name, type = 'view' FROM {catalogue} WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE"
        found = connection.execute(sql, [table]).fetchall()
        if not found:
            return None
        name, is_view = found[0]
        described = _described(connection, quoted(name))
        columns = self._by_name([one for one, _ in described])
        return Definition(name, "main", bool(is_view), columns, [one.name for one, is_key in described if is_key])

    def located(self, table: str, schema: str | None) -> tuple[str, str | None]:
        """SQLite has no schemas. With one as part of the name, an address serves in every environment."""
        return table if schema is None or schema.lower() == "main" else f"{schema}.{table}", None

    def default_schema(self, connection: sqlite3.Connection) -> str:
        return "main"

    def bound(self, connection: sqlite3.Connection, query: str, params: Params) -> tuple[str, Params]:
        return query, _bindable(params)

    def column_types(self, connection: sqlite3.Connection, source: str, params: Params) -> list[ColumnType]:
        """Only a view tells the declared types of a query's columns, and a view may have no parameters."""
        blank = re.sub(
            rf"{LITERAL_OR_COMMENT}|(?P<mark>\?\d*|(?<!\w)[:@$]\w+)",
            lambda one: "NULL" if one["mark"] else one[0],
            source,
        )
        names = [one[0] for one in connection.execute(f"SELECT * FROM {source} LIMIT 0", params or ()).description]
        connection.execute(f"CREATE TEMP VIEW _dbnd_answer AS SELECT * FROM {blank}")
        described = _described(connection, "_dbnd_answer")
        return [one._replace(name=name) for name, (one, _) in zip(names, described, strict=True)]

    def scan(
        self, connection: sqlite3.Connection, columns: Sequence[ColumnType], source: str, params: Params
    ) -> Generator[pa.Table]:
        from dbnd_like.connectors.hooks.arrow_rows import table_of, typed

        def column(values: tuple[object, ...], held: ColumnType) -> Any:
            restored = _restored(_READERS.get("TIMESTAMP" if held.kind == "datetime" else held.sql), values)
            return typed(restored, None if restored is values and held.kind == "json" else held.kind)

        names = [one.name for one in columns]
        cursor = connection.execute(f"SELECT {', '.join(map(quoted, names))} FROM {source}", params or ())
        while True:
            rows = cursor.fetchmany(ROWS_A_PIECE)
            yield table_of(names, list(map(column, zip(*rows, strict=True) if rows else [()] * len(names), columns)))
            if len(rows) < ROWS_A_PIECE:
                return

    def row_hash(self, columns: Sequence[tuple[str, ColumnType]]) -> str:
        # SQLite stores a whole float as an integer, and RETURNING may give it as one.
        values = [
            f"CASE typeof({name}) WHEN 'integer' THEN {name} + 0.0 ELSE {name} END"
            if _affinity(one.sql) == "float"
            else name
            for name, one in columns
        ]
        while len(values) > _MOST_ARGUMENTS:
            values = [f"dbnd_hash({', '.join(values[:_MOST_ARGUMENTS])})", *values[_MOST_ARGUMENTS:]]
        return f"dbnd_hash({', '.join(values)})"

    def row_id(self, table: Definition) -> list[str]:
        return list(map(quoted, table.key)) or ["_rowid_"]

    def _whole_table(self, connection: sqlite3.Connection, name: str) -> Batch:
        names, rows = super()._whole_table(connection, name)
        bare = name.removeprefix('"main".')  # the only schema here, and PRAGMA takes none
        readers = [_READERS.get(one.sql) for one, _ in _described(connection, bare)]
        if rows and any(readers):
            rows = list(zip(*map(_restored, readers, zip(*rows, strict=True)), strict=True))
        return names, rows

    def begin_writing(self, connection: sqlite3.Connection, table: str) -> None:
        if not connection.in_transaction:
            connection.execute("BEGIN IMMEDIATE")

    def _fitted(self, column: Column, held: ColumnType) -> Column:
        is_days = held.kind == "date" and column.kind == "datetime"  # as pandas holds dates
        if is_days and all(one is None or one.time() == time() for one in column.values):
            return Column(column.name, "date", [one and one.date() for one in column.values])
        if held.kind == "json" and column.kind in ("json", "any"):  # also a bare number or text among them
            texts = [None if one is None else json.dumps(one, ensure_ascii=False) for one in column.values]
            return Column(column.name, "text", texts)
        return _fitted(column, _affinity(held.sql))

    def insert(self, connection: sqlite3.Connection, table: str, columns: list[Column]) -> None:
        names = ", ".join(quoted(one.name) for one in columns)
        is_native = ("bool", "int", "float", "text", "bytes")
        values = [one.values if one.kind in is_native else map(_storable, one.values) for one in columns]
        width, flat = len(columns), [None] * (len(columns) * len(columns[0].values))
        for index, one in enumerate(values):
            flat[index::width] = one
        # A statement for many rows takes half the time of one for each.
        row, step = f"({', '.join('?' * width)})", max(1, _VALUES_A_STATEMENT // width) * width
        for start in range(0, len(flat), step):
            some = flat[start : start + step]
            connection.execute(f"INSERT INTO {table} ({names}) VALUES {','.join([row] * (len(some) // width))}", some)


def _statements(script: str) -> Iterator[str]:
    start = 0
    for found in re.finditer(rf"{LITERAL_OR_COMMENT}|;|\Z", script):
        statement = script[start : found.end()]
        if not found[0] or (found[0] == ";" and sqlite3.complete_statement(statement)):
            start = found.end()
            if not re.fullmatch(f"{SPACE};?", statement):
                yield statement


def _affinity(declared: str) -> str | None:
    """What SQLite converts a column's values to, by its rules in their order. Any unknown type means numbers."""
    for kind, words in (("number", "INT"), ("text", "CHAR|CLOB|TEXT"), (None, "BLOB|^$"), ("float", "REAL|FLOA|DOUB")):
        if re.search(words, declared):
            return kind
    return "number"


def _fitted(column: Column, affinity: str | None) -> Column:
    if affinity == "text" and column.kind in ("float", "any"):  # SQLite would keep 15 digits
        return column._replace(
            values=[repr(one) if type(one) is float and one == one else one for one in column.values]
        )
    return column.fitted(affinity)


def _described(connection: sqlite3.Connection, table: str) -> list[tuple[ColumnType, bool]]:
    """The columns that `*` gives, each with whether it is in the primary key."""
    rows = connection.execute(f"PRAGMA table_xinfo({table})").fetchall()
    return [(_column_type(name, kind.upper()), key > 0) for _, name, kind, _, _, key, hidden in rows if hidden != 1]


def _column_type(name: str, declared: str) -> ColumnType:
    affinity = _affinity(declared)
    kind = _KINDS.get(declared) or ("int" if "INT" in declared else None if affinity == "number" else affinity)
    return ColumnType(name, kind, declared, is_comparable=kind != "decimal")


def _hash(*values: object) -> int:
    return xxh3_64_intdigest(ascii(values).encode()) >> 1


def _bindable(params: Params) -> Params:
    if isinstance(params, Mapping):
        return {name: _parameter(value) for name, value in params.items()}
    return [_parameter(value) for value in params or ()]


def _parameter(value: object) -> object:
    """SQLite compares times as text, and its own are in UTC with no offset."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return _storable(value)


def _storable(value: Any) -> Any:
    if isinstance(value, _NATIVE):
        return value
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(UTC))
    if isinstance(value, date | time | Decimal | UUID):
        return str(value)
    return value.item() if type(value).__module__ == "numpy" else value


def _restored(reader: Callable[[Any], object] | None, values: tuple[object, ...]) -> Sequence[object]:
    try:
        return [None if value is None else reader(value) for value in values] if reader else values
    except (ValueError, TypeError, KeyError, ArithmeticError):  # any column may hold anything
        return values

"""SQLite databases."""

from __future__ import annotations

import json
import os
import pickle
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import ModuleType
from typing import Any, Self
from uuid import UUID

from dbnd_like.analysis.effects import DATABASE
from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.databases import Batch, Params, RelationalHook, fetched
from dbnd_like.connectors.hooks.rows import Column, packed
from dbnd_like.connectors.quoting import quoted
from dbnd_like.observe.hooks import always_run

_BUSY_SECONDS = 600
_SETTLING_SECONDS = 5
_SPOOLED_IN_MEMORY = 4 << 20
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

_LEADING = r"(?is)(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
_QUOTED = r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
_OTHER_WRITE = re.compile(
    rf"{_LEADING}(create\s++(?!temp)|drop\b|alter\b|with\b(?>{_QUOTED}|.)*?\b(insert|update|delete|replace\s+into)\b)"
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


class SqliteHook(RelationalHook[sqlite3.Connection]):
    conn_type = "sqlite"
    required = ("extra.database",)
    sql_types = {
        "bool": "BOOLEAN", "int": "INTEGER", "float": "REAL", "text": "TEXT", "bytes": "BLOB", "date": "DATE",
        "decimal": "DECIMAL_TEXT", "datetime": "TIMESTAMP", "instant": "TIMESTAMP", "time": "TIME",
        "duration": "DURATION_REAL", "uuid": "UUID_TEXT", "json": "JSON_TEXT", "any": "",
    }  # fmt: skip

    def __init__(self, database: str | os.PathLike[str] | None = None, **fields: Any) -> None:
        super().__init__(**fields)
        self.database = self.extra["database"] = os.path.abspath(database or self.extra["database"])
        if os.path.basename(self.database) == ":memory:":
            raise HookError(f"{self.conn_id}: tasks cannot share a database in memory. Give the path of a file.")

    def has_table(self, table: str, schema: str | None = None) -> bool:
        always_run(DATABASE)  # also if there is no file yet
        return os.path.exists(self.database) and super().has_table(table, schema)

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

    def _connect(self) -> sqlite3.Connection:
        os.makedirs(os.path.dirname(self.database), exist_ok=True)
        connection = sqlite3.connect(
            self.database, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE", factory=_BeginningConnection
        )
        # By default, a power cut can bring back the journal of a commit, which then undoes it.
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        return connection

    def _batches(self, sql: str, params: Params, size: int | None) -> Iterator[Batch]:
        """An open cursor would lock out the tasks that write its rows to the same file, so rows wait in a spool."""
        from tempfile import SpooledTemporaryFile

        is_new = not os.path.exists(self.database)
        bound: object = [_parameter(value) for value in params or ()]
        if isinstance(params, Mapping):
            bound = {name: _parameter(value) for name, value in params.items()}
        with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
            count = 0
            with self.transaction() as connection:
                for batch in fetched(self._run(connection, sql, bound, is_new), size):
                    spool.write(packed(batch))
                    count += 1
            spool.seek(0)
            for _ in range(count):
                yield pickle.load(spool)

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

    def _has_table(self, connection: sqlite3.Connection, table: str, schema: str | None) -> bool:
        catalogue = quoted("sqlite_master", schema)
        sql = f"SELECT 1 FROM {catalogue} WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE"
        return connection.execute(sql, [table]).fetchone() is not None

    def _whole_table(self, connection: sqlite3.Connection, name: str) -> Batch:
        names, rows = super()._whole_table(connection, name)
        declared = _declared_types(connection, name)
        readers = [_READERS.get(declared.get(column.lower(), "")) for column in names]
        if rows and any(readers):
            rows = list(zip(*map(_restored, readers, zip(*rows, strict=True)), strict=True))
        return names, rows

    def _begin_writing(
        self, connection: sqlite3.Connection, table: str, schema: str | None, columns: list[Column]
    ) -> None:
        names = [column.name.encode().lower() for column in columns]  # SQLite ignores the case of ASCII letters
        if twice := [column.name for column, name in zip(columns, names, strict=True) if names.count(name) > 1]:
            raise HookError(f"cannot write the table {table}: two columns are called {twice[0]!r}. Rename one.")
        connection.execute("BEGIN IMMEDIATE")

    def _fitted(self, connection: sqlite3.Connection, table: str, columns: list[Column]) -> list[Column]:
        affinities = {name: _affinity(declared) for name, declared in _declared_types(connection, table).items()}
        return [_fitted(column, affinities.get(column.name.lower())) for column in columns]

    def _insert(self, connection: sqlite3.Connection, table: str, names: str, columns: list[Column]) -> None:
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
    for found in re.finditer(f"(?s){_QUOTED}|;|\\Z", script):
        statement = script[start : found.end()]
        if not found[0] or (found[0] == ";" and sqlite3.complete_statement(statement)):
            start = found.end()
            if not re.fullmatch(f"{_LEADING}(;|--.*)?", statement):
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


def _declared_types(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    bare = table.removeprefix('"main".')  # the only schema here, and PRAGMA takes none
    return {row[1].lower(): row[2].upper() for row in connection.execute(f"PRAGMA table_info({bare})")}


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


def _restored(reader: Callable[[Any], object] | None, values: tuple[object, ...]) -> object:
    try:
        return [None if value is None else reader(value) for value in values] if reader else values
    except (ValueError, TypeError, KeyError, ArithmeticError):  # any column may hold anything
        return values

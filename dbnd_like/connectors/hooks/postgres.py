"""PostgreSQL databases."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.databases import Batch, Params, RelationalHook, fetched
from dbnd_like.connectors.hooks.rows import Column
from dbnd_like.connectors.quoting import quoted
from targets.extras import require

if TYPE_CHECKING:
    from dbnd_like.connectors.hooks.postgres_pool import SchemaConnection

_LONGEST_NAME = 63
_CONNECT_SECONDS = 15
_NO_TYPE_YET = "dbnd_like: typed by its first value"
_LOOKS_LIKE_QUERY = re.compile(r"(?is)(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|values|table)\b")
# Else a large table's rows come from wherever another scan has got to, and values as the server likes to show them.
_READING = (
    "synchronize_seqscans = off", "max_parallel_workers_per_gather = 0", "TimeZone = UTC", "DateStyle = ISO",
    "IntervalStyle = postgres", "extra_float_digits = 3",
)  # fmt: skip
_KINDS = {
    "int2": "int", "int4": "int", "int8": "int", "float4": "float", "float8": "float",
    "numeric": "decimal", "date": "date", "timestamp": "datetime",
}  # fmt: skip


class PostgresHook(RelationalHook["SchemaConnection"]):
    """`schema` is the database; or, if `extra` names a `database`, the schema in it. The rest of `extra` is libpq's."""

    conn_type = "postgres"
    required = ("host",)
    sql_types = {
        "bool": "boolean", "int": "bigint", "float": "double precision", "text": "text", "bytes": "bytea",
        "decimal": "numeric", "datetime": "timestamp", "instant": "timestamptz", "date": "date", "time": "time",
        "duration": "interval", "uuid": "uuid", "json": "jsonb", "any": "text",
    }  # fmt: skip

    def _driver(self) -> ModuleType:
        driver: ModuleType = require("psycopg", "postgres")
        return driver

    def _connect(self) -> SchemaConnection:
        from dbnd_like.connectors.hooks.postgres_pool import SchemaConnection
        from dbnd_like.connectors.hooks.postgres_times import read_all_times

        options: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS, "client_encoding": "utf8", **self.extra}
        database = options.pop("database", None) or options.pop("dbname", None)
        fields = {"host": self.host, "port": self.port, "user": self.login, "password": self.password}
        # Nothing is prepared: behind a pooler, the statement would stay in a session that other clients get.
        connection = SchemaConnection.connect(
            **{**fields, "dbname": database or self.schema, "prepare_threshold": None, **options}
        )
        read_all_times(connection)
        if database and self.schema:
            connection.use_schema(self.schema)
        return connection

    def _batches(self, sql: str, params: Params, size: int | None) -> Iterator[Batch]:
        errors = self._driver().errors
        with self.transaction() as connection:
            if size and _LOOKS_LIKE_QUERY.match(sql):
                with connection.cursor("batches") as cursor:
                    try:
                        cursor.execute(sql, params)
                    except (errors.SyntaxError, errors.FeatureNotSupported):  # it writes, so it cannot be a cursor
                        connection.rollback()
                    else:
                        yield from fetched(cursor, size)
                        return
            connection.autocommit = True  # what it wrote is there before any task sees its rows
            answer = connection.execute(sql, params)
            while answer.nextset():  # of several statements, the last one answers
                pass
            yield from fetched(answer, size)

    def _has_table(self, connection: SchemaConnection, table: str, schema: str | None) -> bool:
        # Opening a catalogue makes the session drop what it remembers of tables that others have changed since.
        query = "SELECT to_regclass(%s) FROM pg_catalog.pg_class LIMIT 1"
        return connection.execute(query, [quoted(table, schema)]).fetchall() != [(None,)]

    def _whole_table(self, connection: SchemaConnection, name: str) -> Batch:
        connection.execute("; ".join(f"SET LOCAL {setting}" for setting in _READING))
        return super()._whole_table(connection, name)

    def _begin_writing(
        self, connection: SchemaConnection, table: str, schema: str | None, columns: list[Column]
    ) -> None:
        for name in (table, *(column.name for column in columns)):
            if len(name.encode()) > _LONGEST_NAME:
                raise HookError(f"PostgreSQL would cut the name {name!r} to {_LONGEST_NAME} bytes. Shorten it.")
        # Whatever the server's default, so that it sees the work of the writer that it has waited for.
        connection.isolation_level = self._driver().IsolationLevel.READ_COMMITTED
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [quoted(table, schema)])

    def _settle_types(self, connection: SchemaConnection, table: str, columns: list[Column], is_new: bool) -> None:
        """Such a column gets its type from the first batch with a value in it. As text, it would swallow numbers."""
        marked = (
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND col_description(attrelid, attnum) = %s"
        )
        waiting = {row[0] for row in connection.execute(marked, [table, _NO_TYPE_YET])}
        for column in columns:
            name = quoted(column.name)
            if is_new and column.is_blank:
                connection.execute(f"COMMENT ON COLUMN {table}.{name} IS '{_NO_TYPE_YET}'")
            elif column.name in waiting and not column.is_blank:
                sql_type = self.sql_types[column.kind]
                connection.execute(f"ALTER TABLE {table} ALTER {name} TYPE {sql_type} USING {name}::{sql_type}")
                connection.execute(f"COMMENT ON COLUMN {table}.{name} IS NULL")

    def _fitted(self, connection: SchemaConnection, table: str, columns: list[Column]) -> list[Column]:
        described = connection.execute(f"SELECT * FROM {table} LIMIT 0").description or []
        kinds = {one.name: _KINDS.get(one.type_display.partition("(")[0]) for one in described}
        return [column.fitted(kinds.get(column.name)) for column in columns]

    def _insert(self, connection: SchemaConnection, table: str, names: str, columns: list[Column]) -> None:
        from dbnd_like.connectors.hooks.postgres_times import with_infinities

        with_times = ("date", "datetime", "instant", "any")
        values = [with_infinities(one.values) if one.kind in with_times else one.values for one in columns]
        # A list is an array or JSON, as the column says.
        if any(one.kind in ("json", "any") for one in columns):
            described = connection.execute(f"SELECT {names} FROM {table} LIMIT 0").description or []
            for index, column in enumerate(described):
                if columns[index].kind in ("json", "any") and not column.type_display.endswith("[]"):
                    is_json = column.type_display.startswith("json")
                    values[index] = [_as_json(value, is_json) for value in values[index]]
        with connection.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
            for row in zip(*values, strict=True):
                copy.write_row(row)


def _as_json(value: object, always: bool) -> object:
    return json.dumps(value) if value is not None and (always or isinstance(value, dict | list)) else value

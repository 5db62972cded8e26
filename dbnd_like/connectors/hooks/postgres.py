"""PostgreSQL databases."""

from __future__ import annotations

import json
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.databases import Batch, Params, RelationalHook, Signal, fetched, with_names
from dbnd_like.connectors.hooks.definitions import ColumnType, Definition
from dbnd_like.connectors.hooks.rows import Column
from dbnd_like.connectors.quoting import SPACE, called_in, quoted
from targets.extras import require

if TYPE_CHECKING:
    import pyarrow as pa
    from psycopg import Column as Described

    from dbnd_like.connectors.hooks.postgres_pool import SchemaConnection

_LONGEST_NAME = 63
_CONNECT_SECONDS = 15
_LOOKS_LIKE_QUERY = re.compile(rf"(?i){SPACE}(\({SPACE})*(select|with|values|table)\b")
# Else a large table's rows come from wherever another scan has got to, and values as the server likes to show them.
_IN_ORDER = ("synchronize_seqscans = off", "max_parallel_workers_per_gather = 0")
_SPELLING = (
    "DateStyle = ISO", "IntervalStyle = postgres", "extra_float_digits = 3", "bytea_output = hex",
    "standard_conforming_strings = on",
)  # fmt: skip
_KINDS = {
    "int2": "int", "int4": "int", "int8": "int", "float4": "float", "float8": "float", "numeric": "decimal",
    "bool": "bool", "text": "text", "varchar": "text", "bpchar": "text", "name": "text", "date": "date",
    "timestamp": "datetime", "timestamptz": "instant", "time": "time", "interval": "duration", "uuid": "uuid",
    "json": "json", "jsonb": "json", "bytea": "bytes",
}  # fmt: skip
# Opening a catalogue makes the session drop what it remembers of tables that others have changed since.
_DESCRIPTION = """
    SELECT c.relname, n.nspname, c.relkind IN ('v', 'm'), ARRAY(
        SELECT a.attname::text FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_attribute a
        ON a.attrelid = c.oid AND a.attnum = ANY(k.conkey)
        WHERE k.conrelid = c.oid AND k.contype = 'p' ORDER BY a.attnum
    ) FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = to_regclass(%s)
"""
# A write takes a lock even if it finds no row. Only native functions, such as pg_notify, can act without one.
_HAS_WRITTEN = """
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND locktype <> 'virtualxid'
        AND mode NOT IN ('AccessShareLock', 'SIReadLock')
    ) OR EXISTS (
        SELECT FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
        WHERE p.proname = ANY(%s::name[]) AND p.provolatile = 'v' AND p.proparallel <> 's'
        AND l.lanname NOT IN ('sql', 'plpgsql')
    )
"""


class PostgresHook(RelationalHook["SchemaConnection"]):
    """`schema` is the database; or, if `extra` names a `database`, the schema in it. The rest of `extra` is libpq's."""

    conn_type = "postgres"
    required = ("host",)
    bytewise = '"C"'
    placeholder = "%s"
    overriding = "OVERRIDING SYSTEM VALUE"
    sql_types = {
        "bool": "boolean", "int": "bigint", "float": "double precision", "text": "text", "bytes": "bytea",
        "decimal": "numeric", "datetime": "timestamp", "instant": "timestamptz", "date": "date", "time": "time",
        "duration": "interval", "uuid": "uuid", "json": "jsonb", "any": "text",
    }  # fmt: skip

    def _driver(self) -> ModuleType:
        driver: ModuleType = require("psycopg", "postgres")
        return driver

    def _connect(self, *, only_reads: bool) -> SchemaConnection:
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
        if only_reads:
            connection.read_only = True
            _set(connection, *_IN_ORDER, *_SPELLING)
        return connection

    def _batches(self, sql: str, params: Params, size: int | None, if_only_read: Signal | None) -> Iterator[Batch]:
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
                        if if_only_read and not _has_written(connection, sql):
                            if_only_read()
                        return
            connection.autocommit = not if_only_read  # some statements cannot be in a transaction
            answer = connection.execute(sql, params)
            if if_only_read and not _has_written(connection, sql):
                if_only_read()
            connection.commit()  # what it wrote is there before any task sees its rows
            while answer.nextset():  # of several statements, the last one answers
                pass
            yield from fetched(answer, size)

    def beside_placeholders(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def describe(self, connection: SchemaConnection, table: str, schema: str | None) -> Definition | None:
        found = connection.execute(_DESCRIPTION, [quoted(table, schema)]).fetchone()
        if found is None:
            return None
        name, held_in, is_view, key = found
        columns = self.column_types(connection, quoted(name, held_in), None)
        return Definition(name, held_in, is_view, self._by_name(columns), key)

    def create_schema(self, connection: SchemaConnection, schema: str) -> None:
        if not connection.execute("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = %s", [schema]).fetchall():
            self._check_names([schema])
            self.lock(connection, schema)
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}")

    def default_schema(self, connection: SchemaConnection) -> str:
        [(schema,)] = connection.execute("SELECT current_schema()").fetchall()
        if schema is None:
            raise HookError(
                f"{self.conn_id}: its schema does not exist, or may not be used. Create it, or name another."
            )
        return str(schema)

    def bound(self, connection: SchemaConnection, query: str, params: Params) -> tuple[str, Params]:
        """COPY takes no parameters, so the driver quotes them."""
        if isinstance(params, Mapping) and with_names(query, params, "")[0] != query:
            query = with_names(self.beside_placeholders(query), params, "%({})s")[0]
        return self._driver().ClientCursor(connection).mogrify(query, params), None

    def column_types(self, connection: SchemaConnection, source: str, params: Params) -> list[ColumnType]:
        return list(map(_column_type, connection.execute(f"SELECT * FROM {source} LIMIT 0").description or ()))

    def scan(
        self, connection: SchemaConnection, columns: Sequence[ColumnType], source: str, params: Params
    ) -> Generator[pa.Table]:
        from dbnd_like.connectors.hooks import postgres_copy

        return postgres_copy.scan(connection, columns, source)

    def begin_writing(self, connection: SchemaConnection, table: str) -> None:
        # Whatever the server's default, so that it sees the work of the writer that it has waited for.
        if connection.isolation_level is None:
            connection.isolation_level = self._driver().IsolationLevel.READ_COMMITTED
        self.lock(connection, table)

    def lock(self, connection: SchemaConnection, table: str) -> None:
        # Without the schema, which one writer may name and another leave to its connection.
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [quoted(table)])

    def keep_out_other_programs(self, connection: SchemaConnection, table: str) -> None:
        connection.execute(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")

    def insert(self, connection: SchemaConnection, table: str, columns: list[Column]) -> None:
        from dbnd_like.connectors.hooks import postgres_copy
        from dbnd_like.connectors.hooks.postgres_times import with_infinities

        has_json = any(one.kind in ("json", "any") for one in columns)
        types = self._by_name(self.column_types(connection, table, None)) if has_json else {}

        def writable(column: Column) -> Column:
            if column.kind in ("date", "datetime", "instant", "any"):
                column = column._replace(values=with_infinities(column.values))
            held = types.get(column.name) if column.kind in ("json", "any") else None
            if held and not held.sql.endswith("[]"):  # a list is an array or JSON, as the column says
                values = [_as_json(value, held.kind == "json") for value in column.values]
                return Column(column.name, "text" if column.kind == "json" else "any", values)
            return column._replace(kind="any") if held else column

        postgres_copy.insert(connection, table, list(map(writable, columns)))

    def spell_values_alike(self, connection: SchemaConnection) -> None:
        _set(connection, *_SPELLING)

    def row_hash(self, columns: Sequence[tuple[str, ColumnType]]) -> str:
        """With the function that hash partitions lie by, which the server therefore cannot change."""
        values = (f"{name} AT TIME ZONE 'UTC'" if one.kind == "instant" else name for name, one in columns)
        return f'hashtextextended(ROW({", ".join(values)})::text COLLATE "C", 0)'

    def row_id(self, table: Definition) -> list[str]:
        return ["tableoid", "ctid"]

    def _whole_table(self, connection: SchemaConnection, name: str) -> Batch:
        _set(connection, "TimeZone = UTC")
        return super()._whole_table(connection, name)

    def _check_names(self, names: Sequence[str]) -> None:
        for name in names:
            if len(name.encode()) > _LONGEST_NAME:
                raise HookError(f"PostgreSQL would cut the name {name!r} to {_LONGEST_NAME} bytes. Shorten it.")

    def _untyped_columns(self, connection: SchemaConnection, table: Definition, mark: str) -> set[str]:
        marked = (
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND col_description(attrelid, attnum) = %s"
        )
        return {name for (name,) in connection.execute(marked, [quoted(table.name, table.schema), mark])}


def _has_written(connection: SchemaConnection, sql: str) -> bool:
    """In the transaction that ran `sql`. To try it read-only first would not do: a function may catch the refusal."""
    [(has_written,)] = connection.execute(_HAS_WRITTEN, [called_in(sql)]).fetchall()
    return bool(has_written)


def _set(connection: SchemaConnection, *settings: str) -> None:
    connection.execute("; ".join(f"SET LOCAL {setting}" for setting in settings))


def _column_type(column: Described) -> ColumnType:
    sql = column.type_display
    base = re.sub(r"\(.*\)", "", sql)
    scale = column.scale if base == "numeric" else column.precision if base.startswith("time") else None
    # We read a single's few digits as a double, and the spaces that pad a char(n), which the server ignores.
    is_comparable = base not in ("float4", "bpchar", "name")
    return ColumnType(column.name, _KINDS.get(base), sql, scale, base == "float4", is_comparable)


def _as_json(value: object, always: bool) -> object:
    return json.dumps(value) if value is not None and (always or isinstance(value, dict | list)) else value

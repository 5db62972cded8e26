"""Data nodes that are SQL tables: in a database of the user's, or else in a SQLite file of their own."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.errors import UsageError
from dbnd_like.scenarios.stored_fields import EntityFields

if TYPE_CHECKING:
    from pandas import DataFrame

    from dbnd_like.connectors.hooks.databases import RelationalHook

STORAGE_TYPE = "sql"
_BATCH = 10_000
_LONGEST_PREFIX = 48  # with the node's 13 characters, within PostgreSQL's 63 bytes


class Table(NamedTuple):
    name: str
    database: str | None = None  # a SQLite file
    connection: str | None = None  # an id in connections.yml
    env: str | None = None
    schema: str | None = None

    @property
    def hook(self) -> RelationalHook[Any]:
        from dbnd_like.connectors.hooks.databases import RelationalHook

        if self.connection is None:
            from dbnd_like.connectors.hooks.sqlite import SqliteHook

            return SqliteHook(self.database)
        from dbnd_like.connectors.connections import find_hook

        found = find_hook(self.connection, self.env)
        if not isinstance(found, RelationalHook):
            raise UsageError(
                f"the connection {self.connection!r} is no database. Name a sqlite, postgres or duckdb one."
            )
        return found

    def exists(self) -> bool:
        return self.hook.has_table(self.name, self.schema)

    def read(self) -> DataFrame:
        return self.hook.read_table(self.name, self.schema)

    def checksum(self) -> str:
        """Of the columns and the rows, in any order: a database may give the same rows in another."""
        from xxhash import xxh3_128_intdigest

        from dbnd_like.connectors.quoting import quoted

        total, names = 0, []
        for _, columns, rows in self.hook.query(f"SELECT * FROM {quoted(self.name, self.schema)}", None, _BATCH):
            names = columns
            total += sum(xxh3_128_intdigest(_text_of(row).encode()) for row in rows)
        return f"{(total + xxh3_128_intdigest(ascii(names).encode())) % 2**128:032x}"

    def changed_by(self) -> float:
        """A time no earlier than its last change. Databases keep none for a table, but SQLite's files have one."""
        database = str(getattr(self.hook, "database", ""))
        files = [file for file in (database, f"{database}-wal") if os.path.isabs(file) and os.path.isfile(file)]
        return max(map(os.path.getmtime, files), default=time.time())

    def write(self, frame: DataFrame, *, keeps_definition: bool = False) -> None:
        if not len(frame.columns) and not self.exists():
            raise UsageError("a SQL table needs columns. Give an empty DataFrame that has some.")
        if_exists = "delete_rows" if keeps_definition else "replace"
        self.hook.write_table(self.name, frame, if_exists=if_exists, schema=self.schema)

    def settle(self) -> None:
        """Before its SQLite file is replaced."""
        from dbnd_like.connectors.hooks.sqlite import SqliteHook

        SqliteHook(self.database).settle()

    def drop(self) -> None:
        from dbnd_like.connectors.quoting import quoted

        if self.exists():
            self.hook.execute(f"DROP TABLE {quoted(self.name, self.schema)}")

    def copy_for(self, node_id: str) -> Table:
        prefix = self.name.encode()[:_LONGEST_PREFIX].decode(errors="ignore")
        return self._replace(name=f"{prefix}_{node_id.rpartition('_')[2]}")


def _text_of(row: tuple[object, ...]) -> str:
    """The same in any session, though PostgreSQL gives times in the session's zone."""
    if "tzinfo=" in (text := ascii(row)):
        return ascii(tuple(one.astimezone(UTC) if isinstance(one, datetime) and one.tzinfo else one for one in row))
    return text


def check(properties: Mapping[str, object], owner: str) -> None:
    for name in ("table_name", "database", "connection"):
        if not isinstance(properties.get(name, ""), str | os.PathLike):
            raise UsageError(f"{owner}: cannot use {name}={properties[name]!r}. Give text.")
    foreign = [name for name in properties if name.startswith("db_") or name.endswith(("_query", "_query_builder"))]
    if foreign or ("connection" in properties and "database" in properties):
        raise UsageError(
            f"{owner} cannot use {foreign[0] if foreign else 'both connection and database'}. Give table_name, and "
            "either database='file.sqlite' or connection='an id in connections.yml', which keeps passwords out of it."
        )


def is_external(fields: EntityFields) -> bool:
    return fields.get("table") is not None

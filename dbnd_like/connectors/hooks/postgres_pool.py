"""A connection that keeps its schema behind a pooler, such as PgBouncer in transaction mode.

There, each transaction may get another session, and what it sets for the session reaches other clients. So each one
sets the search path for itself alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL, Composable, Identifier

from dbnd_like.connectors.quoting import LITERAL_OR_COMMENT, SPACE

_STATEMENT = re.compile(rf"(?>(?:{LITERAL_OR_COMMENT}|[^;])*);")
_ENDS_TRANSACTION = re.compile(rf"{SPACE}(commit|rollback|end|abort)\b", re.IGNORECASE)


class SchemaConnection(psycopg.Connection[Any]):
    local_schema: str | None = None  # set only behind a pooler

    def use_schema(self, schema: str) -> None:
        # A pooler makes up the process id that it tells its clients.
        if self.execute("SELECT pg_backend_pid()").fetchall() == [(self.info.backend_pid,)]:
            self.execute(SQL("SET search_path = {}").format(Identifier(schema)))
            self.commit()
        else:
            self.commit()
            self.local_schema, self.cursor_factory, self.server_cursor_factory = schema, _Cursor, _ServerCursor

    @contextmanager
    def transaction(self, *args: Any, **kwargs: Any) -> Iterator[psycopg.Transaction]:
        with super().transaction(*args, **kwargs) as transaction:
            if self.local_schema:
                psycopg.Cursor(self).execute(self._setting())
            yield transaction

    @contextmanager
    def in_schema(self) -> Iterator[None]:
        """Around a statement, which may be the first of its transaction."""
        if self.info.transaction_status is not TransactionStatus.IDLE:
            yield
        elif self.autocommit:
            with self.transaction():
                yield
        else:
            psycopg.Cursor(self).execute(self._setting())
            yield

    def script_in_schema(self, query: object) -> Any:
        """Several statements, with the schema set again after each that ends a transaction."""
        text = query.as_string(self) if isinstance(query, Composable) else query
        if not isinstance(text, str):
            return query
        script, position = "", 0
        while match := _STATEMENT.match(text, position):
            script, position = script + match[0], match.end()
            if _ENDS_TRANSACTION.match(match[0]) and not re.fullmatch(SPACE, text[position:]):
                script += f"{self._setting()};"
        return script + text[position:]

    def _setting(self) -> str:
        return SQL("SET LOCAL search_path = {}").format(Identifier(self.local_schema or "")).as_string(self)


class _Cursor(psycopg.Cursor[Any]):
    connection: SchemaConnection

    def execute(self, query: object, params: Any = None, **options: Any) -> Self:
        connection = self.connection
        is_alone = connection.autocommit and connection.info.transaction_status is TransactionStatus.IDLE
        if is_alone and isinstance(query, str) and re.fullmatch(rf"(?i){SPACE}(begin|start)\b[^;]*;?\s*", query):
            super().execute(query, params, **options)
            psycopg.Cursor(connection).execute(connection._setting())
            return self
        try:
            with connection.in_schema():
                return super().execute(connection.script_in_schema(query), params, **options)
        except (psycopg.errors.ActiveSqlTransaction, psycopg.errors.InvalidTransactionTermination) as error:
            if not is_alone or not isinstance(query, str) or connection.script_in_schema(query) != query:
                raise
            if psycopg.Cursor(connection).execute("SELECT current_schema()").fetchall() != [(connection.local_schema,)]:
                raise psycopg.NotSupportedError(
                    f"{error.diag.message_primary}, and behind a pooler only a transaction can have the schema "
                    f"{connection.local_schema}. Use a connection with no schema and name the tables in full, "
                    "or connect to the server itself."
                ) from None
        return super().execute(query, params, **options)

    def executemany(self, *args: Any, **options: Any) -> None:
        with self.connection.in_schema():
            super().executemany(*args, **options)

    def stream(self, *args: Any, **options: Any) -> Iterator[Any]:
        with self.connection.in_schema():
            yield from super().stream(*args, **options)

    @contextmanager
    def copy(self, *args: Any, **options: Any) -> Iterator[psycopg.Copy]:
        with self.connection.in_schema(), super().copy(*args, **options) as copy:
            yield copy


class _ServerCursor(psycopg.ServerCursor[Any]):
    connection: SchemaConnection

    def execute(self, *args: Any, **options: Any) -> Self:
        with self.connection.in_schema():
            return super().execute(*args, **options)

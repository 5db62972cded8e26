"""What hooks of SQL databases share: transactions, queries in batches, and whole tables."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from dbnd_like.analysis.effects import DATABASE
from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.connectors.hooks.rows import Column, QueryResult, columns_of
from dbnd_like.connectors.quoting import quoted
from dbnd_like.errors import suggestion
from dbnd_like.observe.hooks import always_run

if TYPE_CHECKING:
    from pandas import DataFrame

Params = Sequence[Any] | Mapping[str, Any] | None
Batch = tuple[list[str], list[tuple[Any, ...]]]
IF_EXISTS = ("append", "replace", "delete_rows", "fail")
_entered: dict[tuple[int, int], list[AbstractContextManager[object]]] = {}  # by hook and thread


class DriverCursor(Protocol):
    @property
    def description(self) -> Sequence[Sequence[Any]] | None: ...
    def fetchall(self) -> list[tuple[Any, ...]]: ...
    def fetchmany(self, size: int, /) -> list[tuple[Any, ...]]: ...


class DriverConnection(Protocol):
    def execute(self, sql: str, /) -> DriverCursor: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...


C = TypeVar("C", bound=DriverConnection)


class RelationalHook(Hook, Generic[C]):
    """`with hook as connection:` gives the driver's connection, and commits if the block succeeds."""

    sql_types: ClassVar[Mapping[str, str]]

    @contextmanager
    def transaction(self) -> Iterator[C]:
        always_run(DATABASE)
        with self.explained("connect", self._driver().Error, OSError):
            connection = self._connect()
        with closing(connection):
            yield connection
            connection.commit()

    def __enter__(self) -> C:
        transaction = self.transaction()
        connection = transaction.__enter__()
        _entered.setdefault((id(self), threading.get_ident()), []).append(transaction)
        return connection

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        key = (id(self), threading.get_ident())
        transaction = _entered[key].pop()
        if not _entered[key]:
            del _entered[key]
        transaction.__exit__(kind, error, traceback)

    def query(
        self, sql: str, params: Params = None, batch_size: int | None = None, metadata: object = None
    ) -> Iterator[QueryResult]:
        """The answer, `batch_size` rows at a time, or else as one batch. With no answer, that batch is empty."""
        if not isinstance(sql, str) or not sql.strip():
            raise HookError(f"cannot run {sql!r:.60} as a query. Give the SQL as text.")
        if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
            raise HookError(f"cannot use batch_size={batch_size!r}. Give a whole number above 0.")
        if not isinstance(params, list | tuple | Mapping | None):
            raise HookError(f"a query's parameters cannot be a {type(params).__name__}. Give a list or a mapping.")
        with self.explained("run the query", self._driver().Error, OverflowError):
            for columns, rows in self._batches(sql, params or None, batch_size):
                yield QueryResult(metadata, columns, rows)

    def execute(self, sql: str, params: Params = None) -> list[tuple[Any, ...]]:
        """Run a statement and commit. Gives all its rows."""
        return [row for result in self.query(sql, params) for row in result.batch]

    def has_table(self, table: str, schema: str | None = None) -> bool:
        with self.explained(f"look for the table {table}", self._driver().Error), self.transaction() as connection:
            return self._has_table(connection, table, schema)

    def read_table(self, table: str, schema: str | None = None) -> DataFrame:
        import pandas as pd

        with self.explained(f"read the table {table}", self._driver().Error), self.transaction() as connection:
            names, rows = self._whole_table(connection, quoted(table, schema))
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        series = (pd.Series(list(values), dtype=_exact_dtype(values)) for values in columns)
        return pd.DataFrame(dict(zip(names, series, strict=True)))

    def write_table(
        self,
        table: str,
        data: object,
        *,
        columns: Sequence[str] | None = None,
        if_exists: str = "append",
        schema: str | None = None,
    ) -> int:
        """Write rows, all or none, and give their number. A missing table is made.

        `replace` makes the table anew; `delete_rows` keeps its types, keys and indexes.
        """
        if if_exists not in IF_EXISTS:
            raise HookError(f"cannot use if_exists={if_exists!r}. {suggestion(str(if_exists), IF_EXISTS)}")
        found, name = columns_of(data, columns), quoted(table, schema)
        kinds = (self._driver().Error, OverflowError, UnicodeError)
        with self.explained(f"write the table {table}", *kinds), self.transaction() as connection:
            self._begin_writing(connection, table, schema, found)
            exists = self._has_table(connection, table, schema)
            if exists and if_exists == "fail":
                raise HookError(f"{self.conn_id}: the table {table} exists. Use if_exists: append or replace.")
            if exists and if_exists == "replace" and found:
                connection.execute(f"DROP TABLE {name}")
                exists = False
            elif exists and if_exists != "append":
                connection.execute(f"DELETE FROM {name}")
            if not found:
                return 0
            if not exists:
                definitions = ", ".join(f"{quoted(one.name)} {self._sql_type(one)}" for one in found)
                connection.execute(f"CREATE TABLE {name} ({definitions})")
            self._settle_types(connection, name, found, is_new=not exists)
            found = self._fitted(connection, name, found)
            self._insert(connection, name, ", ".join(quoted(one.name) for one in found), found)
        return len(found[0].values)

    def _sql_type(self, column: Column) -> str:
        return self.sql_types[column.kind]

    def _driver(self) -> ModuleType:
        raise NotImplementedError

    def _connect(self) -> C:
        raise NotImplementedError

    def _batches(self, sql: str, params: Params, size: int | None) -> Iterator[Batch]:
        raise NotImplementedError

    def _has_table(self, connection: C, table: str, schema: str | None) -> bool:
        raise NotImplementedError

    def _whole_table(self, connection: C, name: str) -> Batch:
        return next(fetched(connection.execute(f"SELECT * FROM {name}"), None))

    def _begin_writing(self, connection: C, table: str, schema: str | None, columns: list[Column]) -> None:
        """Start a transaction in which no other writer can make or drop the table."""
        raise NotImplementedError

    def _settle_types(self, connection: C, table: str, columns: list[Column], is_new: bool) -> None:
        """Deal with columns that held only nulls when the table was made."""

    def _fitted(self, connection: C, table: str, columns: list[Column]) -> list[Column]:
        """The columns, each fitted to the type that it has in the table."""
        raise NotImplementedError

    def _insert(self, connection: C, table: str, names: str, columns: list[Column]) -> None:
        raise NotImplementedError


def _exact_dtype(values: Sequence[object]) -> str | None:
    """Left to pandas, whole numbers beside gaps or floats would become floats, and lose digits."""
    types = set(map(type, values))
    if {int, float} <= types and any(type(one) is int and float(one) != one for one in values):
        return "object"
    if types == {int, type(None)}:
        return "Int64"
    return "boolean" if types == {bool, type(None)} else None


def fetched(cursor: DriverCursor, size: int | None) -> Iterator[Batch]:
    if cursor.description is None:
        yield [], []
        return
    columns = [column[0] for column in cursor.description]
    if size is None:
        yield columns, cursor.fetchall()
    while size and (rows := cursor.fetchmany(size)):
        yield columns, rows

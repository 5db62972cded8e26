"""What hooks of SQL databases share: transactions, queries in batches, and whole tables."""

from __future__ import annotations

import os
import pickle
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from dbnd_like.analysis.effects import DATABASE
from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.appending import appender
from dbnd_like.connectors.hooks.definitions import ColumnType, Definition
from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.connectors.hooks.rows import Column, QueryResult, columns_of, packed
from dbnd_like.connectors.quoting import LITERAL_OR_COMMENT, blanked, quoted
from dbnd_like.errors import suggestion
from dbnd_like.observe.hooks import always_run

if TYPE_CHECKING:
    import pyarrow as pa
    from pandas import DataFrame

Params = Sequence[Any] | Mapping[str, Any] | None
Batch = tuple[list[str], list[tuple[Any, ...]]]
Signal = Callable[[], object]
IF_EXISTS = ("append", "replace", "delete_rows", "fail")
ROWS_A_PIECE = 65_536
_NO_TYPE_YET = "dbnd_like: typed by its first value"
_SPOOLED_IN_MEMORY = 4 << 20
# Other statements can end the transaction, or act outside it, as COPY does. So it would not show what they did.
_MAY_ONLY_READ = re.compile(
    r"(?i)[\s(]*(\Z|(select|with|values|table|from|pivot|unpivot|set|use|attach|install|load)\b)"
)
_entered: dict[tuple[int, int], list[AbstractContextManager[object]]] = {}  # by hook and thread


class DriverCursor(Protocol):
    @property
    def description(self) -> Sequence[Sequence[Any]] | None: ...
    def fetchall(self) -> list[tuple[Any, ...]]: ...
    def fetchmany(self, size: int, /) -> list[tuple[Any, ...]]: ...


class DriverConnection(Protocol):
    def execute(self, sql: str, /) -> DriverCursor: ...
    def commit(self) -> object: ...
    def close(self) -> None: ...


C = TypeVar("C", bound=DriverConnection)


class RelationalHook(Hook, Generic[C]):
    """`with hook as connection:` gives the driver's connection, and commits if the block succeeds."""

    sql_types: ClassVar[Mapping[str, str]]
    bytewise: ClassVar[str]  # the collation that orders text as Python does
    placeholder: ClassVar[str] = "?"
    overriding: ClassVar[str] = ""  # lets an INSERT give values to a column that numbers itself
    keeps_times_as_text: ClassVar[bool] = False

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        """What the driver raises for SQL or for values."""
        return self._driver().Error, OverflowError, UnicodeError

    @contextmanager
    def transaction(self, *, only_reads: bool = False) -> Iterator[C]:
        always_run(DATABASE)
        with self.explained("connect", self._driver().Error, OSError):
            connection = self._connect(only_reads=only_reads)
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
        self,
        sql: str,
        params: Params = None,
        batch_size: int | None = None,
        metadata: object = None,
        *,
        if_only_read: Signal | None = None,
    ) -> Iterator[QueryResult]:
        """The answer, `batch_size` rows at a time, or else as one batch. With no answer, that batch is empty.

        `if_only_read` is called if the database shows that the query has not tried to change anything.
        """
        if not isinstance(sql, str) or not sql.strip():
            raise HookError(f"cannot run {sql!r:.60} as a query. Give the SQL as text.")
        if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
            raise HookError(f"cannot use batch_size={batch_size!r}. Give a whole number above 0.")
        if not isinstance(params, list | tuple | Mapping | None):
            raise HookError(f"a query's parameters cannot be a {type(params).__name__}. Give a list or a mapping.")
        if if_only_read and not may_only_read(sql):
            if_only_read = None
        with self.explained("run the query", self._driver().Error, OverflowError):
            for columns, rows in self._batches(sql, params or None, batch_size, if_only_read):
                yield QueryResult(metadata, columns, rows)

    def execute(self, sql: str, params: Params = None) -> list[tuple[Any, ...]]:
        """Run a statement and commit. Gives all its rows."""
        return [row for result in self.query(sql, params) for row in result.batch]

    def has_table(self, table: str, schema: str | None = None) -> bool:
        with self.explained(f"look for the table {table}", self._driver().Error), self.reading() as connection:
            return self.describe(connection, table, schema) is not None

    def read_table(self, table: str, schema: str | None = None) -> DataFrame:
        import pandas as pd

        with self.explained(f"read the table {table}", self._driver().Error), self.reading() as connection:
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
        keep_earlier: bool | None = None,
    ) -> int:
        """Write rows, all or none, and give their number. A missing table is made.

        `replace` makes the table anew; `delete_rows` keeps its types, keys and indexes. In a flow,
        `keep_earlier` says whether the rows that the step added in an earlier run of the interval stay. By default,
        they go only if they can be read again.
        """
        if if_exists not in IF_EXISTS:
            raise HookError(f"cannot use if_exists={if_exists!r}. {suggestion(str(if_exists), IF_EXISTS)}")
        found, name = columns_of(data, columns), quoted(table, schema)
        with self.explained(f"write the table {table}", *self.errors), self.transaction() as connection:
            self.begin_writing(connection, table)
            held = self.describe(connection, table, schema)
            if held and if_exists == "fail":
                raise HookError(f"{self.conn_id}: the table {table} exists. Use if_exists: append or replace.")
            if held and if_exists != "append":
                connection.execute(f"DROP TABLE {name}" if if_exists == "replace" and found else f"DELETE FROM {name}")
            if if_exists == "append" and not (keep_earlier or (held and held.is_view)) and (step := appender.get()):
                step.append(self, connection, table, schema, found, replaces=keep_earlier is not None)
            elif found:
                self.insert(connection, name, self.prepare(connection, table, schema, found)[1])
        return len(found[0].values) if found else 0

    # What `write_table` and the tables at db:// addresses are built of. Each works within a transaction.

    def reading(self) -> AbstractContextManager[C]:
        return self.transaction(only_reads=True)

    def prepare(
        self,
        connection: C,
        table: str,
        schema: str | None,
        columns: list[Column],
        *,
        key: Sequence[str] = (),
        adds_columns: bool = False,
    ) -> tuple[Definition, list[Column]]:
        """Make the table ready for the columns. Gives it, and them as it can take them. `key` is for a new table."""
        name, names = quoted(table, schema), [self.folded(one.name) for one in columns]
        if twice := [one.name for one, folded in zip(columns, names, strict=True) if names.count(folded) > 1]:
            raise HookError(f"cannot write the table {table}: two columns are called {twice[0]!r}. Rename one.")
        self._check_names([table, *names])
        before = self.describe(connection, table, schema)
        new = [one for one in columns if not before or (adds_columns and self.folded(one.name) not in before.columns)]
        if before:
            for column in new:
                connection.execute(f"ALTER TABLE {name} ADD COLUMN {quoted(column.name)} {self._sql_type(column)}")
        else:
            is_typed = not any(one.is_blank for one in columns if one.name in key)  # a key's type cannot be changed
            self.create(connection, name, columns, key if is_typed else ())
        is_changed = self._settle_types(connection, name, before, columns, new) or new
        after = self.describe(connection, table, schema) if is_changed else before
        assert after
        types = [after.columns.get(folded) for folded in names]
        return after, [self._fitted(one, held) if held else one for one, held in zip(columns, types, strict=True)]

    def create(self, connection: C, table: str, columns: Sequence[Column], key: Sequence[str] = ()) -> None:
        parts = [f"{quoted(one.name)} {self._sql_type(one)}" for one in columns]
        parts += [f"PRIMARY KEY ({', '.join(map(quoted, key))})"] if key else []
        connection.execute(f"CREATE TABLE {table} ({', '.join(parts)})")

    def located(self, table: str, schema: str | None) -> tuple[str, str | None]:
        """The table and the schema that an address with these stands for."""
        return table, schema

    def create_schema(self, connection: C, schema: str) -> None:
        """Unless it is there: that may be all that the user is allowed."""

    def folded(self, name: str) -> str:
        """One spelling for all that the database takes for the same name."""
        return name

    def beside_placeholders(self, sql: str) -> str:
        """SQL as it must be written in a statement that has parameters."""
        return sql

    def describe(self, connection: C, table: str, schema: str | None) -> Definition | None:
        raise NotImplementedError

    def default_schema(self, connection: C) -> str:
        raise NotImplementedError

    def bound(self, connection: C, query: str, params: Params) -> tuple[str, Params]:
        """A query whose parameters may be written `:name`, and those, as `column_types` and `scan` take them."""
        raise NotImplementedError

    def column_types(self, connection: C, source: str, params: Params) -> list[ColumnType]:
        """`source` is what follows FROM."""
        raise NotImplementedError

    def scan(self, connection: C, columns: Sequence[ColumnType], source: str, params: Params) -> Generator[pa.Table]:
        """At least one piece, as `targets.formats.table_copies` wants them."""
        raise NotImplementedError

    def begin_writing(self, connection: C, table: str) -> None:
        """Start a transaction in which none of our writers can make, change or drop the table."""

    def lock(self, connection: C, table: str) -> None:
        """Likewise for a further table. Nothing is left to do where a writer has the whole database."""

    def keep_out_other_programs(self, connection: C, table: str) -> None:
        """They may go on reading the table, and must wait to change it."""

    def insert(self, connection: C, table: str, columns: list[Column]) -> None:
        raise NotImplementedError

    def spell_values_alike(self, connection: C) -> None:
        """Make the text of a value the same in any session."""

    def row_hash(self, columns: Sequence[tuple[str, ColumnType]]) -> str:
        """SQL for a 64-bit hash of the values that these expressions give. It is stored, so it must never change."""
        raise NotImplementedError

    def row_id(self, table: Definition) -> list[str]:
        """Expressions that tell equal rows apart."""
        raise NotImplementedError

    def _by_name(self, columns: Sequence[ColumnType]) -> dict[str, ColumnType]:
        return {self.folded(one.name): one for one in columns}

    def _sql_type(self, column: Column) -> str:
        return self.sql_types[column.kind]

    def _driver(self) -> ModuleType:
        raise NotImplementedError

    def _connect(self, *, only_reads: bool) -> C:
        raise NotImplementedError

    def _batches(self, sql: str, params: Params, size: int | None, if_only_read: Signal | None) -> Iterator[Batch]:
        raise NotImplementedError

    def _whole_table(self, connection: C, name: str) -> Batch:
        return next(fetched(connection.execute(f"SELECT * FROM {name}"), None))

    def _check_names(self, names: Sequence[str]) -> None:
        """Refuse those that the database would not keep."""

    def _settle_types(
        self, connection: C, table: str, before: Definition | None, columns: list[Column], new: list[Column]
    ) -> bool:
        """A column made of nulls gets its type from the first value. As text, it would swallow numbers."""
        if not self.sql_types["any"]:  # the database has columns with no type
            return False
        for column in new:
            if column.is_blank:
                connection.execute(f"COMMENT ON COLUMN {table}.{quoted(column.name)} IS '{_NO_TYPE_YET}'")
        waiting = set(map(self.folded, self._untyped_columns(connection, before, _NO_TYPE_YET))) if before else set()
        settled = [one for one in columns if self.folded(one.name) in waiting and not one.is_blank]
        for column in settled:
            name, sql_type = quoted(column.name), self._sql_type(column)
            connection.execute(f"ALTER TABLE {table} ALTER {name} TYPE {sql_type} USING {name}::{sql_type}")
            connection.execute(f"COMMENT ON COLUMN {table}.{name} IS NULL")
        return bool(settled)

    def _untyped_columns(self, connection: C, table: Definition, mark: str) -> set[str]:
        """Those whose comment is `mark`."""
        raise NotImplementedError

    def _fitted(self, column: Column, held: ColumnType) -> Column:
        return held.fitted(column)


Database = RelationalHook[Any]


class FileDatabaseHook(RelationalHook[C]):
    """A database that is one local file, which the first write makes."""

    required = ("extra.database",)

    def __init__(self, database: str | os.PathLike[str] | None = None, **fields: Any) -> None:
        super().__init__(**fields)
        self.database = self.extra["database"] = os.path.abspath(database or self.extra["database"])
        if os.path.basename(self.database) == ":memory:":
            raise HookError(f"{self.conn_id}: tasks cannot share a database in memory. Give the path of a file.")

    def has_table(self, table: str, schema: str | None = None) -> bool:
        always_run(DATABASE)  # also if there is no file yet
        return os.path.exists(self.database) and super().has_table(table, schema)

    def reading(self) -> AbstractContextManager[C]:
        if not os.path.exists(self.database):
            always_run(DATABASE)
            raise HookError(f"{self.conn_id}: there is no database at {self.database}. Check the path.")
        return super().reading()

    def folded(self, name: str) -> str:
        return name.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")  # only ASCII letters

    def _make_folder(self) -> None:
        os.makedirs(os.path.dirname(self.database), exist_ok=True)

    def _spooled(self, run: Callable[[C], Iterator[Batch]]) -> Iterator[Batch]:
        """An open cursor would lock out the tasks that write its rows to the same file, so rows wait in a spool."""
        from tempfile import SpooledTemporaryFile

        with SpooledTemporaryFile(_SPOOLED_IN_MEMORY) as spool:
            count = 0
            with self.transaction() as connection:
                for batch in run(connection):
                    spool.write(packed(batch))
                    count += 1
            spool.seek(0)
            for _ in range(count):
                yield pickle.load(spool)


def may_only_read(sql: str) -> bool:
    return all(_MAY_ONLY_READ.match(statement) for statement in blanked(sql).split(";"))


def with_names(query: str, params: Params, spelling: str) -> tuple[str, Params]:
    """Each `:name` of the parameters in the driver's `spelling`."""
    if not isinstance(params, Mapping):
        return query, params

    def respelled(found: re.Match[str]) -> str:
        return spelling.format(found["name"]) if found["name"] in params else found[0]

    return re.sub(rf"{LITERAL_OR_COMMENT}|(?<![:\w]):(?P<name>[^\W\d]\w*)", respelled, query), params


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

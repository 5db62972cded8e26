"""The steps of a write to one table, in SQL that all the databases share. Rows come in through a temporary table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dbnd_like.connectors.hooks.databases import Database
from dbnd_like.connectors.hooks.definitions import ColumnType, Definition
from dbnd_like.connectors.hooks.rows import ArrowValues, Column
from dbnd_like.connectors.quoting import quoted
from dbnd_like.connectors.tables.ledger import LEDGER, Bound, Entry, Hashes, Ledger
from targets.errors import TargetError
from targets.slices import Slice
from targets.sql import literal

_STAGE, _DOOMED = quoted("_dbnd_stage"), quoted("_dbnd_doomed")
_TIMES = ("date", "datetime", "instant")
_MOST_BOUNDS = 4


class TableEditor:
    """Holds the table's lock from when it is made until the transaction ends."""

    def __init__(
        self, hook: Database, connection: Any, table: str, schema: str | None, only: Slice | None = None
    ) -> None:
        """`only` spares reading the entries of all other slices."""
        self._hook = hook
        self._connection = connection
        if hook.folded(table) == LEDGER:
            raise TargetError("that table says which rows each export wrote. Choose another name.")
        hook.begin_writing(connection, table)
        hook.spell_values_alike(connection)
        self.definition: Definition | None = hook.describe(connection, table, schema)
        if self.definition and self.definition.is_view:
            raise TargetError("it is a view. Write to a table.")
        if schema and not self.definition:
            hook.create_schema(connection, schema)
        self._table = table
        self._schema = self.definition.schema if self.definition else schema or hook.default_schema(connection)
        self._name = quoted(table, self._schema)
        self.ledger = Ledger(hook, connection, table, self._schema, only)
        if not self.definition or not self._rows(f"SELECT 1 FROM {self._name} LIMIT 1"):
            self.ledger.clear()  # someone has dropped or emptied it

    def count(self, bounds: Sequence[Bound] = ()) -> int:
        return int(self._rows(f"SELECT count(*) FROM {self._name} WHERE {self._within(bounds)}")[0][0])

    def empty(self, *, drops: bool) -> None:
        self._connection.execute(f"DROP TABLE {self._name}" if drops else f"DELETE FROM {self._name}")
        self.ledger.clear()
        self.definition = None if drops else self.definition

    def column(self, name: str) -> ColumnType | None:
        return self.definition.columns.get(self._hook.folded(name)) if self.definition else None

    def prepare(self, columns: list[Column], key: Sequence[str] = (), *, adds_columns: bool) -> list[Column]:
        """Make the table ready for the columns, and give them as it can take them."""
        self.definition, fitted = self._hook.prepare(
            self._connection, self._table, self._schema, columns, key=key, adds_columns=adds_columns
        )
        return fitted

    @contextmanager
    def staged(self, columns: list[Column]) -> Iterator[None]:
        """If the block fails, the rollback takes the stage away."""
        names = _listed(one.name for one in columns)
        self._connection.execute(f"CREATE TEMP TABLE {_STAGE} AS SELECT {names} FROM {self._name} LIMIT 0")
        self._hook.insert(self._connection, _STAGE, columns)
        yield
        self._connection.execute(f"DROP TABLE {_STAGE}")

    def insert(self, names: Sequence[str]) -> Hashes:
        """The staged rows. They are hashed as the table holds them, after its casts and triggers."""
        listed = _listed(names)
        return self._hashes(f"{self._into(names)} SELECT {listed} FROM {_STAGE} RETURNING {self._hash(names)}")

    def upsert(self, names: Sequence[str], key: Sequence[str]) -> None:
        """Not by ON CONFLICT, which needs a unique index. Rows that would stay the same are not touched."""
        if others := [name for name in names if name not in key]:
            changes = ", ".join(f"{quoted(name)} = s.{quoted(name)}" for name in others)
            differs = f"{self._hash(others, 't.')} <> {self._hash(others, 's.')}"
            self._connection.execute(
                f"UPDATE {self._name} AS t SET {changes} FROM {_STAGE} AS s WHERE {_joined(key)} AND {differs}"
            )
        self._connection.execute(
            f"{self._into(names)} SELECT {_listed(names, 's.')} FROM {_STAGE} AS s "
            f"LEFT JOIN {self._name} AS t ON {_joined(key)} WHERE t.{quoted(key[0])} IS NULL"
        )

    def staged_hashes(self, names: Sequence[str]) -> Hashes:
        return self._hashes(f"SELECT {self._hash(names)} FROM {_STAGE}")

    def taken_keys(self, key: Sequence[str]) -> Hashes:
        """Those of the staged rows that the table has already."""
        return self._hashes(f"SELECT {self._hash(key, 't.')} FROM {self._name} t JOIN {_STAGE} s ON {_joined(key)}")

    def in_staged_partitions(self, names: Sequence[str]) -> str:
        return f"{self._hash(names)} IN (SELECT {self._hash(names)} FROM {_STAGE})"

    def staged_bounds(self, columns: Sequence[Column], partitions: Sequence[str]) -> list[Bound]:
        alike = [one for one in columns if (held := self.column(one.name)) and held.kind == one.kind]
        stable = [
            one.name for one in alike if one.kind in _TIMES or (one.name in partitions and one.kind in ("int", "text"))
        ]
        days = [one.name for one in alike if one.kind == "date"]
        numbers = [one.name for one in alike if one.kind == "int" and one.name not in stable]
        if not (names := [*stable[: _MOST_BOUNDS - 1], *numbers[:1]]):
            return []
        asked = (f"CAST(min({n}) AS TEXT), CAST(max({n}) AS TEXT), count(*) - count({n})" for n in map(quoted, names))
        [row] = self._rows(f"SELECT {', '.join(asked)} FROM {_STAGE}")
        return [
            Bound(name, low, high, name in partitions or name in days)
            for name, low, high, gaps in zip(names, row[::3], row[1::3], row[2::3], strict=True)
            if low is not None and not gaps and (low + high).isprintable()
        ]

    def present(self, entry: Entry, hashes: Hashes) -> Hashes:
        """Those of an entry's rows that the table still has."""
        return _common(hashes, self._candidates(entry, self._within(entry.bounds)))

    def delete(self, entry: Entry, hashes: Hashes, condition: str = "TRUE") -> Hashes:
        """Delete one row for each of `hashes`, and give those for which there was one."""
        if not len(hashes):
            return hashes
        self._hook.keep_out_other_programs(self._connection, self._name)
        where = f"{self._within(entry.bounds)} AND {condition}"
        candidates = self._candidates(entry, where)
        found = _common(hashes, candidates)
        if len(found) and len(found) == len(candidates):
            self._connection.execute(f"DELETE FROM {self._name} WHERE {where}")
        elif len(found):
            self._delete_some(entry, found, where, has_twins=np.isin(candidates, found).sum() > len(found))
        return found

    def _delete_some(self, entry: Entry, hashes: Hashes, where: str, *, has_twins: bool) -> None:
        """`has_twins`: other rows have the same values in the entry's columns."""
        assert self.definition
        values, counts = np.unique(hashes, return_counts=True)
        self._connection.execute(f"CREATE TEMP TABLE {_DOOMED} (_dbnd_hash BIGINT, _dbnd_count BIGINT)")
        doomed = {"_dbnd_hash": values, "_dbnd_count": counts}
        columns = [Column(name, "int", ArrowValues(pa.chunked_array([one]))) for name, one in doomed.items()]
        self._hook.insert(self._connection, _DOOMED, columns)
        hashed = self._hash(entry.columns)
        test = f"{hashed} IN (SELECT _dbnd_hash FROM {_DOOMED})"
        if has_twins:  # ours have nothing but defaults in the columns that we did not write
            ids, written = self._hook.row_id(self.definition), set(map(self._hook.folded, entry.columns))
            others = [quoted(one.name) for name, one in self.definition.columns.items() if name not in written]
            filled = " + ".join(["0", *(f"CAST({name} IS NOT NULL AS INTEGER)" for name in others)])
            aliases = [f"id{number}" for number in range(len(ids))]
            named = ", ".join(f"{one} AS {alias}" for one, alias in zip(ids, aliases, strict=True))
            test = (
                f"({', '.join(ids)}) IN (SELECT {', '.join(aliases)} FROM ("
                "SELECT *, row_number() OVER (PARTITION BY _dbnd_hash ORDER BY filled) AS place FROM "
                f"(SELECT {named}, {hashed} AS _dbnd_hash, {filled} AS filled FROM {self._name} WHERE {where}) AS c "
                f"JOIN {_DOOMED} USING (_dbnd_hash)) AS ranked WHERE place <= _dbnd_count)"
            )
        self._connection.execute(f"DELETE FROM {self._name} WHERE {where} AND {test}")
        self._connection.execute(f"DROP TABLE {_DOOMED}")

    def _into(self, names: Sequence[str]) -> str:
        return f"INSERT INTO {self._name} ({_listed(names)}) {self._hook.overriding}"

    def _candidates(self, entry: Entry, where: str) -> Hashes:
        if not entry.columns or not all(map(self.column, entry.columns)):  # one has been dropped or renamed
            return np.empty(0, np.int64)
        return self._hashes(f"SELECT {self._hash(entry.columns)} FROM {self._name} WHERE {where}")

    def _within(self, bounds: Sequence[Bound]) -> str:
        kept = [one for one in bounds if self.column(one.column)]
        return (
            " AND ".join(f"{quoted(n)} BETWEEN {literal(low)} AND {literal(high)}" for n, low, high, _ in kept)
            or "TRUE"
        )

    def _hash(self, names: Sequence[str], prefix: str = "") -> str:
        columns = [column for name in names if (column := self.column(name))]
        return self._hook.row_hash([(prefix + quoted(one.name), one) for one in columns])

    def _hashes(self, sql: str) -> Hashes:
        cursor, found = self._connection.execute(sql), [np.empty(0, np.int64)]
        while rows := cursor.fetchmany(50_000):
            found.append(np.fromiter(map(itemgetter(0), rows), np.int64, len(rows)))
        return np.concatenate(found)

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(self._connection.execute(sql).fetchall())


def without(hashes: Hashes, others: Hashes) -> Hashes:
    """The difference of two multisets."""
    values, counts = np.unique(hashes, return_counts=True)
    theirs = np.sort(others)
    held = np.searchsorted(theirs, values, "right") - np.searchsorted(theirs, values, "left")
    return np.repeat(values, np.maximum(counts - held, 0))


def _common(hashes: Hashes, others: Hashes) -> Hashes:
    return without(hashes, without(hashes, others))


def _listed(names: Sequence[str] | Iterator[str], prefix: str = "") -> str:
    return ", ".join(prefix + quoted(name) for name in names)


def _joined(key: Sequence[str]) -> str:
    return " AND ".join(f"t.{name} = s.{name}" for name in map(quoted, key))

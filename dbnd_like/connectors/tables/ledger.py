"""Which rows of a table each export wrote.

The ledger is a table beside the others, changed in the same transaction as they are. So it holds after a crash, on
every machine, and in a restored backup. A row is known by a hash of its values, which the database computes: no column
is added to the user's table, and rows may move on the disk.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbnd_like.connectors.hooks.databases import Database
from dbnd_like.connectors.hooks.rows import Column
from dbnd_like.connectors.quoting import quoted
from targets.errors import TargetError
from targets.slices import WHOLE, Slice
from targets.sql import literal

LEDGER = "_dbnd_exports"
Hashes = NDArray[np.int64]
_VERSION = 1
_COLUMNS = {"table_name": "text", "slice": "text", "id": "text", "details": "text", "hashes": "bytes"}


class Bound(NamedTuple):
    """All of an entry's rows have values in this range, so that a search for them can use an index."""

    column: str
    low: str
    high: str
    is_partition: bool  # a date or a partition column, which an edit of the row is taken to leave as it is


class Entry(NamedTuple):
    """Rows that were written together."""

    slice: Slice = WHOLE
    writer: str = ""  # a flow's step; empty for an export
    recipe: str = ""  # what an export was made from, or the run of a flow
    rows: int = 0
    columns: Sequence[str] = ()  # those that are hashed
    is_by_key: bool = False  # they are the table's key, and not all that was written
    bounds: Sequence[Bound] = ()
    id: str = ""
    sample: int = 0  # one of the hashes of a step's batch, to tell cheaply that another does not repeat it


class Ledger:
    """The entries of one table. Use it within the transaction that holds that table's lock."""

    def __init__(self, hook: Database, connection: Any, table: str, schema: str, only: Slice | None) -> None:
        self._hook = hook
        self._connection = connection
        self._schema = schema
        self._name = quoted(LEDGER, schema)
        self._table = hook.folded(table)
        self._exists = hook.describe(connection, LEDGER, schema) is not None
        query = f"SELECT id, details FROM {self._name} WHERE table_name = {literal(self._table)}"
        query += f" AND slice = {literal(only.label)}" if only else ""
        self.entries = [_entry(*row) for row in connection.execute(query).fetchall()] if self._exists else []

    def hashes(self, entry: Entry) -> Hashes:
        [(packed,)] = self._connection.execute(f"SELECT hashes FROM {self._name} WHERE {self._is(entry)}").fetchall()
        return np.frombuffer(packed, "<i8")

    def add(self, entry: Entry, hashes: Hashes | None = None) -> None:
        """Without `hashes`, the entry only counts rows."""
        self._create()
        entry = entry._replace(id=uuid.uuid4().hex, rows=entry.rows if hashes is None else len(hashes))
        details = json.dumps({"version": _VERSION, **entry._asdict()})
        packed = b"" if hashes is None else hashes.astype("<i8").tobytes()
        values = self._table, entry.slice.label, entry.id, details, packed
        marks = ", ".join([self._hook.placeholder] * len(values))
        self._connection.execute(f"INSERT INTO {self._hook.beside_placeholders(self._name)} VALUES ({marks})", values)
        self.entries.append(entry)

    def remove(self, entries: Iterable[Entry]) -> None:
        for entry in list(entries):
            self._connection.execute(f"DELETE FROM {self._name} WHERE {self._is(entry)}")
            self.entries.remove(entry)

    def clear(self) -> None:
        if self._exists:
            self._connection.execute(f"DELETE FROM {self._name} WHERE table_name = {literal(self._table)}")
        self.entries.clear()

    def _is(self, entry: Entry) -> str:
        return f"table_name = {literal(self._table)} AND id = {literal(entry.id)}"

    def _create(self) -> None:
        if not self._exists:
            self._hook.lock(self._connection, LEDGER)  # the writer of another table may be making it too
            if not self._hook.describe(self._connection, LEDGER, self._schema):
                columns = [Column(name, kind, ()) for name, kind in _COLUMNS.items()]
                with self._hook.explained(f"create {LEDGER}, which notes the rows that we write", *self._hook.errors):
                    self._hook.create(self._connection, self._name, columns, key=("table_name", "id"))
            self._exists = True


def _entry(id: str, details: str) -> Entry:
    fields = json.loads(details)
    if fields.pop("version") > _VERSION:
        raise TargetError(f"its entries in {LEDGER} were written by a newer release. Upgrade dbnd_like.")
    period, parameters = fields["slice"]
    bounds = [Bound(*one) for one in fields["bounds"]]
    return Entry(**fields | {"slice": Slice(period, tuple(map(tuple, parameters))), "bounds": bounds, "id": id})

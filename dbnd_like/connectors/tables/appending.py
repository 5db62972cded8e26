"""Rows that a flow's step adds to a table. They take the place of those from earlier runs of the same interval."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.connectors.errors import HookError
from targets.slices import Slice

if TYPE_CHECKING:
    from dbnd_like.connectors.hooks.databases import Database
    from dbnd_like.connectors.hooks.rows import Column


class StepRun(NamedTuple):
    writer: str  # the flow and the step
    slice: Slice
    run: str  # the same for all batches of one run

    def __fingerprint__(self) -> object:
        return self.writer, self.slice

    def append(self, hook: Database, connection: Any, table: str, schema: str | None, columns: list[Column]) -> None:
        from dbnd_like.connectors.tables.editor import TableEditor
        from dbnd_like.connectors.tables.ledger import Entry

        editor = TableEditor(hook, connection, table, schema, self.slice)
        ledger = editor.ledger
        own = [one for one in ledger.entries if one.writer == self.writer and one.slice == self.slice]
        if any(one.recipe == self.run and not one.rows for one in own):
            raise HookError(f"another run of this interval has taken over the table {table}. Let that one finish.")
        columns = editor.prepare(columns, adds_columns=False) if columns else []
        if earlier := [one for one in own if one.recipe != self.run and one.rows]:
            for entry in earlier:
                editor.delete(entry, ledger.hashes(entry))
            ledger.remove(one for one in own if one.recipe != self.run)
            for run in {one.recipe for one in earlier}:  # an entry with no rows stops that run, if it is still going
                ledger.add(Entry(self.slice, self.writer, run))
        if columns and columns[0].values:
            names = [one.name for one in columns]
            with editor.staged(columns):
                hashes, bounds = editor.insert(names), editor.staged_bounds(columns, ())
            if len(hashes):  # a trigger may have sent them elsewhere
                ledger.add(Entry(self.slice, self.writer, self.run, 0, names, False, bounds), hashes)

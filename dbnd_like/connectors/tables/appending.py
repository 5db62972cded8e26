"""Rows that a flow's step adds to a table, and what becomes of those from earlier runs of the same interval."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.appending import step_account
from targets.slices import Slice

if TYPE_CHECKING:
    from dbnd_like.connectors.hooks.databases import Database
    from dbnd_like.connectors.hooks.rows import Column
    from dbnd_like.connectors.tables.editor import TableEditor
    from dbnd_like.connectors.tables.ledger import Entry, Hashes


class StepRun(NamedTuple):
    writer: str  # the flow and the step
    slice: Slice
    run: str  # the same for all batches of one run
    reread: frozenset[str]  # the earlier runs whose data this one gets again
    queried: frozenset[tuple[str, str]]  # each word of the queries above the step, after its connection

    def append(
        self, hook: Database, connection: Any, table: str, schema: str | None, columns: list[Column], *, replaces: bool
    ) -> None:
        """Unless it `replaces` or rereads them, earlier rows may have no other copy. Then only repeated batches go."""
        from dbnd_like.connectors.tables.editor import TableEditor
        from dbnd_like.connectors.tables.ledger import Entry

        editor = TableEditor(hook, connection, table, schema, self.slice)
        own = [one for one in editor.ledger.entries if one.writer == self.writer and one.slice == self.slice]
        if any(one.recipe == self.run and not one.rows for one in own):
            raise HookError(f"another run of this interval has taken over the table {table}. Let that one finish.")
        columns = editor.prepare(columns, adds_columns=False) if columns else []
        if not replaces and (account := step_account.get()) and self not in account.notes:
            account.notes.append(self)
        earlier = [one for one in own if one.recipe != self.run and one.rows]
        # A query that looks at the table may leave out what it has.
        is_queried = all((hook.conn_id, word) in self.queried for word in words_of(table))
        if runs := {one.recipe for one in earlier if replaces or (one.recipe in self.reread and not is_queried)}:
            _delete(editor, [one for one in own if one.recipe in runs or not one.rows])
            for run in runs:  # an entry with no rows stops that run, if it is still going
                editor.ledger.add(Entry(self.slice, self.writer, run))
            earlier = [one for one in earlier if one.recipe not in runs]
        if all(one.recipe != self.run for one in own):
            earlier = _still_there(editor, earlier)
        if not (columns and columns[0].values):
            return
        names = [one.name for one in columns]
        with editor.staged(columns):
            if repeated := earlier and _within(editor, earlier, editor.staged_hashes(names)):
                _delete(editor, repeated)
            elif earlier:
                warnings.warn(
                    f"{table} keeps the rows from an earlier run of this interval, as their source may not give them "
                    "again. Give write_table keep_earlier: false to replace them, or true to end this warning.",
                    stacklevel=1,
                )
            hashes, bounds = editor.insert(names), editor.staged_bounds(columns, ())
        if len(hashes):  # a trigger may have sent them elsewhere
            entry = Entry(self.slice, self.writer, self.run, columns=names, bounds=bounds, sample=int(hashes[0]))
            editor.ledger.add(entry, hashes)


def words_of(sql: str) -> list[str]:
    return re.findall(r"\w+", sql.lower())


def _within(editor: TableEditor, entries: Iterable[Entry], batch: Hashes) -> list[Entry]:
    """The entries that the batch repeats in full. A few equal rows may be chance."""
    from dbnd_like.connectors.tables.editor import without

    found, samples = [], set(batch.tolist())
    for entry in entries:
        if entry.sample in samples and len(batch) >= entry.rows:
            rest = without(batch, editor.ledger.hashes(entry))
            if len(rest) == len(batch) - entry.rows:
                found.append(entry)
                batch = rest
    return found


def _still_there(editor: TableEditor, entries: list[Entry]) -> list[Entry]:
    """Forget the rows that somebody has deleted, so that equal ones of this run are not taken for them."""
    found = []
    for entry in entries:
        present = editor.present(entry, editor.ledger.hashes(entry))
        if len(present) == entry.rows:
            found.append(entry)
            continue
        editor.ledger.remove([entry])
        if len(present):
            editor.ledger.add(entry._replace(sample=int(present[0])), present)
            found.append(editor.ledger.entries[-1])
    return found


def _delete(editor: TableEditor, entries: list[Entry]) -> None:
    for entry in entries:
        editor.delete(entry, editor.ledger.hashes(entry))
    editor.ledger.remove(entries)

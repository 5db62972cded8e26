"""An export to a table: which rows it replaces. It follows the rules of a folder of parts, in `targets/folders.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.rows import Column, columns_of
from dbnd_like.connectors.tables.editor import TableEditor, without
from dbnd_like.connectors.tables.ledger import LEDGER, Entry, Hashes
from targets import tables
from targets.errors import TargetError, closest
from targets.slices import Slice
from targets.sql import literal
from targets.tables import frames
from targets.tables.selection import Selection

_OPTIONS = ("key", "partition_cols", "if_exists")
_IF_EXISTS = ("replace", "delete_rows")
_OTHERS = "others"  # as a writer: the rows that the table had before the first export


class SaveOptions(NamedTuple):
    key: list[str]
    partitions: list[str]
    if_exists: str | None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> SaveOptions:
        if unknown := [name for name in given if name not in _OPTIONS]:
            raise TargetError(f"a table has no save option {unknown[0]!r}. {closest(unknown[0], _OPTIONS)}")
        if given.get("if_exists") not in (None, *_IF_EXISTS):
            raise TargetError(
                f'if_exists cannot be {given["if_exists"]!r}. Give "replace" or "delete_rows"; '
                "without it, an export adds its rows in place of those that it wrote before."
            )
        return cls(_names(given, "key"), _names(given, "partition_cols"), given.get("if_exists"))


def _names(given: Mapping[str, Any], option: str) -> list[str]:
    names = [given[option]] if isinstance(given.get(option), str) else given.get(option) or []
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TargetError(f"{option} cannot be {names!r:.60}. Give a list of column names.")
    return list(dict.fromkeys(names))


class Export:
    def __init__(self, editor: TableEditor, options: SaveOptions, slice: Slice, recipe: str) -> None:
        self.warnings: list[str] = []
        self._editor = editor
        self._ledger = editor.ledger
        self._options = options
        self._slice = slice
        self._recipe = recipe
        self._only_upserts = bool(options.key and not options.partitions)  # it removes nothing, so it keeps no entry

    def write(self, value: Callable[[], object]) -> None:
        if (holder := self._holder()) is not None:
            self._remove([] if holder == self._slice else self._own())
            return
        pieces = _pieces(value())
        first = next(pieces, [])
        self._make_room(first)
        key = self._options.key or self._primary_key(first)
        identity = list(dict.fromkeys([*key, *self._options.partitions])) if self._options.key else key
        earlier = [] if self._only_upserts else self._own()
        # Rows that keep their key are changed in place, so that whatever refers to them stays.
        kept = [one for one in earlier if one.is_by_key and list(one.columns) == identity]
        self._remove([one for one in earlier if one not in kept])
        ours = _joined([self._ledger.hashes(one) for one in kept])
        written = [self._add(piece, key, identity, ours) for piece in chain([first], pieces) if piece]
        if key:
            _refuse_repeated(key, _joined([keys for keys, _ in written]))
        for entry in kept:
            self._editor.delete(entry, without(self._ledger.hashes(entry), _joined([rows for _, rows in written])))
        self._ledger.remove(kept)

    def _own(self) -> list[Entry]:
        return [one for one in self._ledger.entries if not one.writer and one.slice == self._slice]

    def _holder(self) -> Slice | None:
        """The slice that has these very rows in the table already: this one, or one from which the result is reused."""
        if not self._recipe or self._options.key:
            return None
        same = [one for one in self._ledger.entries if not one.writer and one.recipe == self._recipe]
        holder = self._slice if not same or any(one.slice == self._slice for one in same) else same[0].slice
        entries = [one for one in same if one.slice == holder]
        if not entries or (holder == self._slice and any(one.is_by_key for one in entries)):
            return None  # keys do not tell whether the other values are still the same
        if self._options.if_exists and (holder != self._slice or self._editor.count() != sum(e.rows for e in entries)):
            return None
        is_whole = all(len(self._editor.present(one, self._ledger.hashes(one))) == one.rows for one in entries)
        return holder if is_whole else None

    def _make_room(self, first: list[Column]) -> None:
        if not self._editor.definition:
            if not first:
                raise TargetError(
                    "the result has no columns, and a new table needs some. Give an empty table that has."
                )
        elif self._options.if_exists:
            self._editor.empty(drops=self._options.if_exists == "replace" and bool(first) and not self._takes(first))
        elif not self._ledger.entries and not self._only_upserts and (count := self._editor.count()):
            self._ledger.add(Entry(writer=_OTHERS, rows=count))
            self.warnings.append(
                f"had {count:,} {'row' if count == 1 else 'rows'} that no export wrote, and keeps such rows. "
                'To replace them, give the save option key=[...] or if_exists="replace".'
            )

    def _takes(self, columns: list[Column]) -> bool:
        """Whether the table has just these columns, of types that hold their values as they are."""
        assert self._editor.definition
        held = [self._editor.column(one.name) for one in columns]
        if len(columns) != len(self._editor.definition.columns):
            return False
        try:
            return all(kind and kind.takes(one) for one, kind in zip(columns, held, strict=True))
        except HookError:
            return False

    def _primary_key(self, columns: list[Column]) -> list[str]:
        """As the result spells it. Empty unless the result has all of it."""
        key = self._editor.definition.key if self._editor.definition else []
        spelled = {
            held.name: one.name for one in columns if (held := self._editor.column(one.name)) and not one.has_gaps
        }
        return [spelled[name] for name in key] if spelled.keys() >= set(key) else []

    def _add(self, columns: list[Column], key: list[str], identity: list[str], ours: Hashes) -> tuple[Hashes, Hashes]:
        """Gives the hashes of the piece's keys, and those by which its rows are known."""
        editor, partitions, names = self._editor, self._options.partitions, [one.name for one in columns]
        Selection.of([*key, *partitions]).check(names)
        if gaps := [one.name for one in columns if one.name in key and one.has_gaps]:
            raise TargetError(f"the key column {gaps[0]!r} has a missing value. Fill it, or drop the row.")
        columns = editor.prepare(columns, key, adds_columns=True)
        with editor.staged(columns):
            if partitions:
                self._remove_covered(partitions)
            if key:
                keys = editor.staged_hashes(key)
                _refuse_repeated(key, keys)
                if not self._options.key and len(taken := without(editor.taken_keys(key), ours)):
                    raise TargetError(
                        f"the {', '.join(key)} of {len(taken):,} of the rows is taken by rows that this export did not "
                        f"write. To update those, give the save option key={key}."
                    )
                editor.upsert(names, key)
                rows = keys if identity == key else editor.staged_hashes(identity)
            else:
                keys = rows = editor.insert(names)
            if len(rows) and not self._only_upserts:
                bounds = editor.staged_bounds([one for one in columns if one.name in (identity or names)], partitions)
                entry = Entry(self._slice, "", self._recipe, 0, identity or names, bool(key), bounds)
                self._ledger.add(entry, rows)
        return keys, rows

    def _remove_covered(self, partitions: list[str]) -> None:
        """The rows in the staged partitions that a wider or a narrower slice left: they are the same rows."""
        for entry in list(self._ledger.entries):
            if not entry.writer and entry.slice != self._slice and entry.slice.overlaps(self._slice):
                hashes = self._ledger.hashes(entry)
                if len(gone := self._editor.delete(entry, hashes, self._editor.in_staged_partitions(partitions))):
                    self._ledger.remove([entry])
                    if len(rest := without(hashes, gone)):
                        self._ledger.add(entry._replace(recipe=""), rest)

    def _remove(self, entries: Sequence[Entry]) -> None:
        """Refuses if rows were edited rather than deleted: unrecognised, they would stay beside the new ones."""
        short = [one for one in entries if len(self._editor.delete(one, self._ledger.hashes(one))) < one.rows]
        self._ledger.remove(entries)
        short = [one for one in short if self._editor.count([bound for bound in one.bounds if bound.is_partition])]
        if short and self._editor.count() > sum(one.rows for one in self._ledger.entries):
            raise TargetError(
                "rows that this export wrote have been edited since, and would be there twice. Delete them, or give "
                'the save option key=[...] or if_exists="replace". To keep them, delete this table\'s entries with '
                f"slice = {literal(self._slice.label)} from {LEDGER}."
            )


def _pieces(value: object) -> Iterator[list[Column]]:
    for piece in tables.pieces_of(value):
        table = frames.to_table(piece)
        if columns := columns_of(frames.to_flat_frame(table) if hasattr(table, "iloc") else table):
            yield [one._replace(kind="any") if _is_untyped(one) else one for one in columns]


def _is_untyped(column: Column) -> bool:
    """pandas makes floats of a column that is empty in a file."""
    return column.kind == "float" and bool(column.values) and column.is_null


def _joined(hashes: Sequence[Hashes]) -> Hashes:
    return np.concatenate([np.empty(0, np.int64), *hashes])


def _refuse_repeated(key: Sequence[str], hashes: Hashes) -> None:
    if count := len(hashes) - len(np.unique(hashes)):
        raise TargetError(
            f"{count:,} of the rows repeat the {', '.join(key)} of another. Keep one row for each key, "
            "as with drop_duplicates."
        )

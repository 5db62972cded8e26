"""A table, or the answer to a query, read into a local file."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa

from dbnd_like.connectors.hooks.databases import Database, Params
from dbnd_like.connectors.hooks.definitions import ColumnType
from dbnd_like.connectors.quoting import blanked, quoted
from dbnd_like.connectors.tables.digest import RowsDigest
from dbnd_like.connectors.tables.pushdown import predicate
from targets.databases import Wanted
from targets.errors import MissingTargetError, TargetError, closest
from targets.formats import table_copies
from targets.formats.base import Copy
from targets.tables.schema import loose_name
from targets.tables.selection import Selection

_OPTIONS = ("query", "params", "columns", "filters", "chunksize")


class LoadOptions(NamedTuple):
    query: str | None
    params: Params
    selection: Selection

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> LoadOptions:
        if unknown := [name for name in given if name not in _OPTIONS]:
            raise TargetError(f"a table has no load option {unknown[0]!r}. {closest(unknown[0], _OPTIONS)}")
        query, params = given.get("query"), given.get("params")
        if query is not None and not (isinstance(query, str) and query.strip()):
            raise TargetError(f"query= cannot be {query!r:.60}. Give the SQL as text.")
        if not isinstance(params, list | tuple | Mapping | None) or (params and not query):
            raise TargetError(
                "params= holds the values for a query=. Give both, and the values as a mapping or a list."
            )
        return cls(query, params or None, Selection.of(given.get("columns"), given.get("filters")))


def copy_rows(
    hook: Database,
    what: str | tuple[str, str | None],
    options: LoadOptions,
    wanted: Wanted,
    path: str,
    *,
    needs_digest: bool,
) -> Copy:
    """`what` is a query, or a table with its schema."""
    with hook.reading() as connection, open(path, "wb") as file:
        if isinstance(what, str):
            query, params = hook.bound(connection, _without_ending(what), options.params)
            source, is_ordered = f"({query}\n) AS answer", bool(re.search(r"(?i)\border\b", query))
            columns = hook.column_types(connection, source, params)
        else:
            if not (table := hook.describe(connection, *what)):
                raise MissingTargetError("there is no such table. Check its name, and the connection.")
            source, params, is_ordered = quoted(table.name, table.schema), None, table.is_view
            columns = list(table.columns.values())
        read, where = _narrowed(columns, options.selection, wanted, hook)
        digest = RowsDigest(is_ordered=is_ordered)
        with closing(hook.scan(connection, read, source + where, params)) as pieces:
            for number, piece in enumerate(pieces):
                piece = _selected(piece, options.selection)
                if len(piece) or not number:
                    table_copies.append(piece, file)
                    if needs_digest:
                        digest.add(piece)
    return Copy(path, digest.text() if needs_digest else "")


def _without_ending(query: str) -> str:
    """It goes between brackets, where a semicolon cannot stand."""
    code = blanked(query).rstrip("; \t\r\n")
    if ";" in code:
        raise TargetError("query= holds several statements. Give one SELECT.")
    return query[: len(code)]


def _narrowed(
    columns: Sequence[ColumnType], own: Selection, wanted: Wanted, hook: Database
) -> tuple[list[ColumnType], str]:
    """The columns to ask for, and a WHERE clause. `own` is the selection in the load options, which comes first."""
    names = [one.name for one in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise TargetError(f"the query gives two columns called {twice[0]!r}. Rename one with AS.")
    own.check(names)
    by_name = {one.name: one for one in columns}
    offered = {name: by_name[name] for name in own.columns or names}
    kept = list(offered)
    if wanted.field_types is None:
        Selection(wanted.columns, wanted.filters).check(offered)
        kept = kept if wanted.columns is None else [name for name in kept if name in wanted.columns]
    elif wanted.columns:
        kept = [name for name in kept if loose_name(name) in set(map(loose_name, wanted.columns))]
    tests = predicate(Wanted(filters=own.filters), by_name, hook), predicate(wanted, offered, hook)
    where = " AND ".join(f"({test})" for test in tests if test)
    read = dict.fromkeys([*(kept or offered), *own.tested])
    return [by_name[name] for name in read], where and f" WHERE {where}"


def _selected(piece: pa.Table, selection: Selection) -> pa.Table:
    if selection.filters:
        marks = {name: table_copies.kind_marked(piece.field(name)) for name in selection.tested}
        piece = piece.filter(selection.mask({name: table_copies.as_series(piece[name], marks[name]) for name in marks}))
    return piece.select([name for name in piece.column_names if name in (selection.columns or [name])])

"""What `targets` uses for a `db://` address: the table behind a connection in connections.yml."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dbnd_like.analysis.effects import DATABASE
from dbnd_like.connectors.connections import find_hook
from dbnd_like.connectors.hooks.databases import Database, RelationalHook
from dbnd_like.connectors.tables.editor import TableEditor
from dbnd_like.connectors.tables.exporting import Export, SaveOptions
from dbnd_like.connectors.tables.reading import LoadOptions, copy_rows
from dbnd_like.errors import DbndError
from dbnd_like.observe import table_reads
from dbnd_like.observe.hooks import always_run
from targets.databases import Address, Wanted
from targets.errors import TargetError, explained
from targets.formats.base import Copy
from targets.slices import Slice


class ConnectedTable:
    def __init__(self, address: Address, load_options: Mapping[str, Any], save_options: Mapping[str, Any]) -> None:
        self._address = address
        self._load_options = load_options
        self._save_options = save_options

    def exists(self) -> bool:
        always_run(DATABASE)
        with self._hook("reach") as hook:
            if self._load_options.get("query"):
                return True
            return hook.has_table(*self._table(hook, "give the load option query="))

    def copy(self, path: str, wanted: Wanted, *, needs_digest: bool) -> Copy:
        with table_reads.noted(self._address.url, self._load_options, wanted) as note, self._hook("read") as hook:
            options = LoadOptions.of(self._load_options)
            source = options.query or self._table(hook, "give the load option query=")
            copy = copy_rows(hook, source, options, wanted, path, needs_digest=needs_digest or bool(note))
            if note:
                note(copy.digest)
            return copy

    def check_writing(self) -> None:
        with self._hook("write") as hook:
            SaveOptions.of(self._save_options)
            self._table(hook, "write to a file")

    def write(self, value: Callable[[], object], slice: Slice, recipe: str = "") -> list[str]:
        with self._hook("write") as hook:
            options, table = SaveOptions.of(self._save_options), self._table(hook, "write to a file")
            with hook.transaction() as connection:
                export = Export(TableEditor(hook, connection, *table), options, slice, recipe)
                export.write(value)
        return [f"{self._address.url} {warning}" for warning in export.warnings]

    def _table(self, hook: Database, otherwise: str) -> tuple[str, str | None]:
        if self._address.table is None:
            raise TargetError(f"it names no table. Write db://{self._address.connection}/TABLE, or {otherwise}.")
        return hook.located(self._address.table, self._address.schema)

    @contextmanager
    def _hook(self, verb: str) -> Iterator[Database]:
        """Whatever goes wrong in the block is a TargetError that names the table, and holds no password."""
        with explained(verb, self._address.url):
            try:
                hook = find_hook(self._address.connection)
                if not isinstance(hook, RelationalHook):
                    raise TargetError(f"{hook.conn_id} is no database. Name a postgres, sqlite or duckdb connection.")
                with hook.explained("", *hook.errors):
                    yield hook
            except DbndError as error:
                raise TargetError(str(error)) from None

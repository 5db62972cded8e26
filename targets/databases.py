"""Tables at `db://CONNECTION/TABLE`. The connections are a project's, so its code is loaded when one is first used."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from targets.errors import TargetError
from targets.formats.base import Copy, resolve
from targets.slices import Slice
from targets.target_config import TargetConfig

if TYPE_CHECKING:
    from targets.tables.selection import Condition, Selection

FORMAT = "db"
_PROVIDER = "dbnd_like.connectors.tables.table:ConnectedTable"
_NAME = r'(?:"(?:[^"\0]|"")+"|[^."/\0]+)'
_URL = re.compile(rf"(?i)db://(?P<connection>[^/:@]+)(?:/(?:(?:(?P<schema>{_NAME})\.)?(?P<table>{_NAME}))?)?")


class Address(NamedTuple):
    url: str
    connection: str
    schema: str | None
    table: str | None  # a query needs none


class Wanted(NamedTuple):
    """What a database may leave out of its answer. It is free to give more."""

    columns: tuple[str, ...] | None = None
    filters: tuple[tuple[Condition, ...], ...] = ()
    # With a schema, names match loosely, and a filter holds only for a column that has its field's type already.
    field_types: Mapping[str, str] | None = None

    @classmethod
    def by(cls, hint: object, selection: Selection) -> Wanted:
        from targets.tables.schema import schema_of

        if (schema := schema_of(hint)) is None:
            return cls(None if selection.needed is None else tuple(selection.needed), selection.filters)
        fields = [one for one in schema.fields if selection.needed is None or one.name in selection.needed]
        plain = {one.name: one for one in fields if one.default is None}
        filters = tuple(
            tuple(one._replace(column=plain[one.column].heading) for one in group if one.column in plain)
            for group in selection.filters
        )
        names = tuple(name for one in fields for name in (one.name, one.heading))
        return cls(names, filters, {one.heading: one.type_name for one in plain.values()})


class DatabaseTable(Protocol):
    def exists(self) -> bool: ...

    def copy(self, path: str, wanted: Wanted, *, needs_digest: bool) -> Copy: ...

    def check_writing(self) -> None:
        """Raise for a connection or options that cannot serve. Nothing is opened."""

    def write(self, value: Callable[[], object], slice: Slice, recipe: str = "") -> list[str]:
        """Gives warnings. Equal recipes mean the same work, so rows that are there already need no `value`."""


def table_at(url: str, config: TargetConfig) -> DatabaseTable:
    """Nothing is opened."""
    options: list[Mapping[str, Any]] = [one.get(FORMAT, {}) for one in (config.load_options, config.save_options)]
    table: DatabaseTable = resolve(_PROVIDER)(_address(url), *options)
    return table


def _address(url: str) -> Address:
    if not (found := _URL.fullmatch(url)):
        raise TargetError.about(
            "use",
            url,
            "a table is written db://CONNECTION/TABLE or db://CONNECTION/SCHEMA.TABLE, with a connection from "
            "connections.yml. Put a name that holds a dot or a slash in double quotes.",
        )
    schema, table = (name and _unquoted(name) for name in (found["schema"], found["table"]))
    return Address(url, found["connection"], schema, table)


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name

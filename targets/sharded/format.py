"""Keyed tables as the format `sharded` of `targets`."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from targets.errors import closest
from targets.extras import require
from targets.sharded import columns, records
from targets.sharded.directories import directory_at
from targets.sharded.errors import TableError
from targets.sharded.folder import Location, TableFolder
from targets.tables import hints
from targets.tables.schema import is_record
from targets.tables.selection import Selection

_SAVE_OPTIONS = ("shard_key", "shards", "replicated", "workers", "writer")
_LOAD_OPTIONS = ("columns", "filters")


def dump(value: object, path: Location, **options: Any) -> None:
    """Replace the table in the folder `path`. The options are those of `Database.write_table`, and `writer`."""
    _check_options("write", path, options, _SAVE_OPTIONS)
    TableFolder(directory_at(path)).write(value, count=options.pop("shards", None), **options)


def load(path: Location, hint: object = None, **options: Any) -> Any:
    """The table, as a DataFrame unless `hint` asks for Arrow, polars or a list of records."""
    _check_options("read", path, options, _LOAD_OPTIONS)
    return as_hinted(TableFolder(directory_at(path)).read(), hint, Selection.of(**options))


def _check_options(verb: str, path: Location, given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise TableError.about(
                verb, str(directory_at(path)), f"there is no option {name!r}. {closest(name, known)}"
            )


def as_hinted(table: pa.Table, hint: object, selection: Selection) -> Any:
    from targets.sharded import conversion

    as_records = list in (hint, typing.get_origin(hint))
    if not as_records and not hints.holds_arrow(hint):
        return selection.apply(conversion.to_frame(table))
    table = table.select(range(len(columns.record_fields(table.schema))))
    selection.check(table.column_names)
    if selection.filters:
        table = table.filter(selection.mask(conversion.series_by_name(table.select(selection.tested))))
    table = table if selection.columns is None else table.select(selection.columns)
    fields = list(table.schema)
    if as_records:
        [item] = typing.get_args(hint) or [dict]
        make = records.record_maker(fields, item if is_record(item) else None)
        return list(map(make, *(columns.all_values(table[field.name].combine_chunks(), field) for field in fields)))
    plain = pa.table({field.name: conversion.plain_arrow(table[field.name], field) for field in fields})
    if hints.library_of(hint) == "pyarrow":
        return plain
    frame = require("polars", "polars").from_arrow(plain)
    return frame.lazy() if hints.type_name(hint) == "polars.LazyFrame" else frame

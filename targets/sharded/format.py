"""Keyed tables as the format `sharded` of `targets`."""

from __future__ import annotations

import typing
from typing import Any

import pyarrow as pa

from targets.errors import closest
from targets.extras import require
from targets.sharded import columns, records
from targets.sharded.errors import TableError
from targets.sharded.folder import Location, TableFolder
from targets.sharded.places import place
from targets.tables.selection import Selection

_SAVE_OPTIONS = ("shard_key", "shards", "replicated", "workers", "writer")
_LOAD_OPTIONS = ("columns", "filters")


def dump(value: Any, path: Location, **options: Any) -> None:
    """Replace the table in the folder `path`. The options are those of `Database.write_table`, and `writer`."""
    for name in options.keys() - _SAVE_OPTIONS:
        raise TableError(f"cannot write {place(path)}: there is no option {name!r}. {closest(name, _SAVE_OPTIONS)}")
    TableFolder(place(path)).write(value, count=options.pop("shards", None), **options)


def load(path: Location, hint: Any = None, **options: Any) -> Any:
    """The table, as a DataFrame unless `hint` asks for Arrow, polars or a list of records."""
    for name in options.keys() - _LOAD_OPTIONS:
        raise TableError(f"cannot read {place(path)}: there is no option {name!r}. {closest(name, _LOAD_OPTIONS)}")
    return as_hinted(TableFolder(place(path)).read(), hint, Selection.of(**options))


def as_hinted(table: pa.Table, hint: Any, selection: Selection) -> Any:
    from targets.sharded import frames

    library = getattr(hint, "__module__", "").partition(".")[0]
    as_records = list in (hint, typing.get_origin(hint))
    if not as_records and library not in ("pyarrow", "polars"):
        return selection.apply(frames.to_frame(table))
    table = table.select(range(len(columns.record_fields(table.schema))))
    selection.check(table.column_names)
    if selection.filters:
        table = table.filter(selection.mask(frames.to_series(table.select(selection.tested))))
    table = table if selection.columns is None else table.select(selection.columns)
    fields = list(table.schema)
    if as_records:
        [item] = typing.get_args(hint) or [dict]
        make = records.record_maker(fields, item if records.is_record_type(item) else None)
        return list(map(make, *(columns.all_values(table[field.name].combine_chunks(), field) for field in fields)))
    plain = pa.table({field.name: frames.plain_arrow(table[field.name], field) for field in fields})
    if library == "pyarrow":
        return plain
    frame = require("polars", "polars").from_arrow(plain)
    return frame.lazy() if hint.__name__ == "LazyFrame" else frame

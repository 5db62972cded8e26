"""Keyed tables as the format `sharded` of `targets`."""

from __future__ import annotations

import typing
from typing import Any

import pyarrow as pa

from targets.extras import require
from targets.sharded import columns, records
from targets.sharded.errors import TableError, choices
from targets.sharded.folder import Location, TableFolder
from targets.sharded.places import place

_SAVE_OPTIONS = ("shard_key", "shards", "replicated", "workers")


def dump(value: Any, path: Location, **options: Any) -> None:
    """Replace the table in the folder `path`. The options are those of `Database.write_table`."""
    for name in options.keys() - _SAVE_OPTIONS:
        raise TableError(f"cannot write {place(path)}: there is no option {name!r}. {choices(name, _SAVE_OPTIONS)}")
    TableFolder(place(path)).write(
        value, options.get("shard_key"), options.get("shards"), options.get("replicated", False), options.get("workers")
    )


def load(path: Location, hint: Any = None, **options: Any) -> Any:
    """The whole table: a DataFrame, unless `hint` asks for Arrow, polars or a list of records."""
    for name in options:
        raise TableError(
            f"cannot read {place(path)}: there is no option {name!r}. A keyed table is loaded without any."
        )
    return as_hinted(TableFolder(place(path)).read(), hint)


def as_hinted(table: pa.Table, hint: Any) -> Any:
    from targets.sharded import frames

    library = getattr(hint, "__module__", "").partition(".")[0]
    fields = columns.record_fields(table.schema)
    if list in (hint, typing.get_origin(hint)):
        [item] = typing.get_args(hint) or [dict]
        make = records.record_maker(fields, item if records.is_record_type(item) else None)
        return list(map(make, *(columns.all_values(table[field.name].combine_chunks(), field) for field in fields)))
    if library not in ("pyarrow", "polars"):
        return frames.to_frame(table)
    plain = pa.table({field.name: frames.plain_arrow(table[field.name], field) for field in fields})
    if library == "pyarrow":
        return plain
    frame = require("polars", "polars").from_arrow(plain)
    return frame.lazy() if hint.__name__ == "LazyFrame" else frame

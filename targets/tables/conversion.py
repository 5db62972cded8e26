"""A user's table as what a hint asks for. A value that already fits is given back with nothing imported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from targets.errors import TargetError
from targets.tables.hints import chunk_type, class_of, is_table
from targets.tables.schema import is_record, schema_of
from targets.types import Chunks

if TYPE_CHECKING:
    from targets.tables.selection import Columns, Filters


def pieces_of(value: object) -> Iterable[Any]:
    return value if isinstance(value, Iterator) else [value]


def concatenate(tables: Sequence[Any]) -> Any:
    """Several tables as one, of the first one's type."""
    import numpy as np
    import pandas as pd

    from targets.tables import combining, frames

    if not tables:
        return pd.DataFrame()
    if all(isinstance(table, list) for table in tables):
        return [row for table in tables for row in table]
    if all(isinstance(table, np.ndarray) for table in tables):
        return np.concatenate(tables)
    if all(isinstance(table, pd.Series) for table in tables):
        return pd.concat(tables, ignore_index=not all(map(frames.has_labels, tables)))
    whole = combining.combine([frames.to_table(table) for table in tables])
    return frames.to_type(whole, type(tables[0]) if is_table(tables[0]) else pd.DataFrame)


def convert(value: Any, hint: object, columns: Columns = None, filters: Filters = None) -> Any:
    """A table, or a list or stream of them, as what `hint` names: its type, and its schema if it has one."""
    schema, piece_hint = schema_of(hint), chunk_type(hint)
    is_whole = columns is None and not filters
    if is_whole and schema is None and piece_hint is None and isinstance(value, class_of(hint)):
        return value
    if is_whole and schema and class_of(hint) is list and _are_records(value, schema.record):
        return value
    from targets.tables.selection import Selection
    from targets.tables.shaping import Shaper

    shaper = Shaper(piece_hint or hint, Selection.of(columns, filters))
    are_tables = isinstance(value, list | tuple) and bool(value) and all(map(is_table, value))
    is_in_pieces = isinstance(value, Chunks) or are_tables
    if piece_hint is not None:
        return Chunks(map(shaper.of_value, value if is_in_pieces else [value]))
    return shaper.of_value(concatenate(list(value)) if is_in_pieces else value)


def check_result(value: object, hint: object) -> None:
    """Raise TargetError if a table that a function gave is not what its hint promises."""
    piece_hint = chunk_type(hint)
    wants_records = class_of(piece_hint or hint) is list
    if piece_hint is not None and not (is_table(value) or (wants_records and isinstance(value, list))):
        raise TargetError(f"a chunk must be a table, not {type(value).__name__}. Yield tables.")
    if (schema := schema_of(hint)) is None or _are_records(value, schema.record):
        return
    if isinstance(value, list) and not all(isinstance(row, dict) or is_record(type(row)) for row in value):
        raise TargetError(f"not every item is a {schema.record.__name__}. Return only those, or change the hint.")
    from targets.tables.typed_table import check

    check(value, schema)


def _are_records(value: object, cls: type) -> bool:
    return isinstance(value, list) and all(isinstance(row, cls) for row in value)

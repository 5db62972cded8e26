"""The in-memory types that tables load as, recognised without importing their libraries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from targets.errors import TargetError
from targets.tables import schema as schemas
from targets.types import Chunks

_TABLE_TYPES = {
    "pandas.DataFrame",
    "pandas.Series",
    "pyarrow.Table",
    "numpy.ndarray",
    "polars.DataFrame",
    "polars.LazyFrame",
    "polars.Series",
}


class TableType(NamedTuple):
    from_frame: Callable[[Any], Any]
    to_frame: Callable[[Any], Any] | None


_REGISTERED: dict[type, TableType] = {}


def register_type(cls: type, from_frame: Callable[[Any], Any], to_frame: Callable[[Any], Any] | None = None) -> None:
    """Let `cls` load from every table format, given a DataFrame; with `to_frame`, be written to them too."""
    _REGISTERED[cls] = TableType(from_frame, to_frame)


def registered(cls: Any) -> TableType | None:
    return _REGISTERED.get(cls) if isinstance(cls, type) else None


def converters() -> list[TableType]:
    """Users' code that may decide what a table loads as."""
    return list(_REGISTERED.values())


def class_of(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    while (origin := get_origin(hint)) is not None or hasattr(hint, "__value__"):  # NDArray is an alias
        hint = origin or hint.__value__
    return hint


def type_name(hint: Any) -> str:
    """`library.Class` for a class or a hint built on one."""
    cls = hint if type(hint) is type else class_of(hint)
    return f"{(getattr(cls, '__module__', None) or '').partition('.')[0]}.{getattr(cls, '__name__', '')}"


def is_table_type(hint: Any) -> bool:
    """Whether a path given for this hint is loaded."""
    if type_name(hint) in _TABLE_TYPES or chunk_type(hint) is not None or registered(class_of(hint)):
        return True
    return class_of(hint) is list and schemas.record_of(hint) is not None


def is_table(value: object) -> bool:
    return type(value) in _REGISTERED or any(type_name(cls) in _TABLE_TYPES for cls in type(value).__mro__)


def chunk_type(hint: Any) -> Any:
    """`T` for `Chunks[T]`, else None."""
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        return Annotated[(chunk_type(inner), *notes)] if get_origin(inner) is Chunks else None
    return get_args(hint)[0] if get_origin(hint) is Chunks else None


def pieces_of(value: Any) -> Iterable[Any]:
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


def convert(value: Any, hint: Any, columns: Any = None, filters: Any = None) -> Any:
    """A table, or a list or stream of them, as what `hint` names: its type, and its schema if it has one."""
    schema = schemas.schema_of(hint)
    is_whole = columns is None and not filters
    if is_whole and schema is None and chunk_type(hint) is None and isinstance(value, class_of(hint)):
        return value
    if is_whole and schema and class_of(hint) is list and _are_records(value, schema.record):
        return value
    from targets.loading import Shaper
    from targets.tables.selection import Selection

    are_tables = isinstance(value, list | tuple) and bool(value) and all(map(is_table, value))
    pieces = value if isinstance(value, Chunks) or are_tables else [value]
    if (piece_hint := chunk_type(hint)) is not None:
        return Chunks(map(Shaper(piece_hint, Selection.of(columns, filters)).of_value, pieces))
    whole = concatenate(list(pieces)) if pieces is value else value
    return Shaper(hint, Selection.of(columns, filters)).of_value(whole)


def check_result(value: Any, hint: Any) -> None:
    """Raise TargetError if a table that a function gave is not what its hint promises."""
    piece_hint = chunk_type(hint)
    wants_records = class_of(piece_hint or hint) is list
    if piece_hint is not None and not (is_table(value) or (wants_records and isinstance(value, list))):
        raise TargetError(f"a chunk must be a table, not {type(value).__name__}. Yield tables.")
    if (schema := schemas.schema_of(hint)) is None or _are_records(value, schema.record):
        return
    if isinstance(value, list) and not all(isinstance(row, dict) or schemas.is_record(type(row)) for row in value):
        raise TargetError(f"not every item is a {schema.record.__name__}. Return only those, or change the hint.")
    from targets.tables.typed_table import check

    check(value, schema)


def schema_mismatch(produced: Any, consumed: Any) -> str | None:
    """Why a table of the first hint lacks what the second needs; None if it does not, or nobody can tell."""
    return schemas.mismatch(produced, consumed)


def _are_records(value: Any, cls: type) -> bool:
    return isinstance(value, list) and all(isinstance(row, cls) for row in value)

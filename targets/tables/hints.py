"""The in-memory types that tables load as, recognised without importing their libraries."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from targets.named_tuple import NamedTuple
from targets.tables.schema import record_of
from targets.types import Chunks

if TYPE_CHECKING:
    import pandas as pd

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
    from_frame: Callable[[pd.DataFrame], object]
    to_frame: Callable[[Any], object] | None


_REGISTERED: dict[type, TableType] = {}


def register_type(
    cls: type, from_frame: Callable[[pd.DataFrame], object], to_frame: Callable[[Any], object] | None = None
) -> None:
    """Let `cls` load from every table format, given a DataFrame; with `to_frame`, be written to them too."""
    _REGISTERED[cls] = TableType(from_frame, to_frame)


def registered(cls: object) -> TableType | None:
    return _REGISTERED.get(cls) if isinstance(cls, type) else None


def registered_types() -> dict[type, TableType]:
    """For `add_types` in another process."""
    return dict(_REGISTERED)


def add_types(added: Mapping[type, TableType]) -> None:
    _REGISTERED.update(added)


def converters() -> list[TableType]:
    """Users' code that may decide what a table loads as."""
    return list(_REGISTERED.values())


def class_of(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    while (origin := get_origin(hint)) is not None or hasattr(hint, "__value__"):  # NDArray is an alias
        hint = origin or hint.__value__
    return hint


def type_name(hint: object) -> str:
    """`library.Class` for a class or a hint built on one."""
    cls = hint if type(hint) is type else class_of(hint)
    return f"{(getattr(cls, '__module__', None) or '').partition('.')[0]}.{getattr(cls, '__name__', '')}"


def library_of(hint: object) -> str:
    return type_name(hint).partition(".")[0]


def holds_arrow(hint: object) -> bool:
    """Whether the type keeps its data as Arrow. Every other type of table is made from a pandas frame."""
    return library_of(hint) in ("pyarrow", "polars")


def is_table_type(hint: object) -> bool:
    """Whether a path given for this hint is loaded."""
    if type_name(hint) in _TABLE_TYPES or chunk_type(hint) is not None or registered(class_of(hint)):
        return True
    return class_of(hint) is list and record_of(hint) is not None


def is_table(value: object) -> bool:
    return type(value) in _REGISTERED or any(type_name(cls) in _TABLE_TYPES for cls in type(value).__mro__)


def chunk_type(hint: object) -> Any:
    """`T` for `Chunks[T]`, else None."""
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        return Annotated[(chunk_type(inner), *notes)] if get_origin(inner) is Chunks else None
    return get_args(hint)[0] if get_origin(hint) is Chunks else None

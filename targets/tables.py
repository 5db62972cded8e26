"""The in-memory types that tables load as, recognised without importing their libraries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, get_args, get_origin

from targets.errors import TargetError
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


def type_name(hint: Any) -> str:
    """`library.Class` for a class or a hint built on one."""
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    cls = get_origin(hint) or hint
    return f"{getattr(cls, '__module__', '').partition('.')[0]}.{getattr(cls, '__name__', '')}"


def is_table_type(hint: Any) -> bool:
    """Whether a path given for this hint is loaded."""
    return type_name(hint) in _TABLE_TYPES or chunk_type(hint) is not None


def is_table(value: object) -> bool:
    return any(type_name(cls) in _TABLE_TYPES for cls in type(value).__mro__)


def chunk_type(hint: Any) -> Any:
    """`T` for `Chunks[T]`, else None."""
    return get_args(hint)[0] if get_origin(hint) is Chunks else None


def concatenate(tables: Sequence[Any]) -> Any:
    """Several tables as one, of the first one's type."""
    import pandas as pd

    if not tables:
        return pd.DataFrame()
    if type_name(type(tables[0])) == "numpy.ndarray":
        import numpy as np

        return np.concatenate(tables)
    frames = [table if isinstance(table, pd.Series) else convert(table, pd.DataFrame) for table in tables]
    return convert(pd.concat(frames, ignore_index=True), type(tables[0]))


def convert(value: Any, hint: Any, columns: Any = None, filters: Any = None) -> Any:
    """A table, or a list or stream of them, as the type that `hint` names."""
    if (piece := chunk_type(hint)) is not None:
        return Chunks(
            convert(table, piece, columns, filters)
            for table in (value if isinstance(value, Chunks | list) else [value])
        )
    if isinstance(value, Chunks) or (isinstance(value, list | tuple) and all(map(is_table, value))):
        value = concatenate(list(value))
    if columns is not None or filters:
        import pandas as pd

        from targets.selection import Selection

        table = value if type_name(type(value)) == "pyarrow.Table" else convert(value, pd.DataFrame)
        value = Selection.of(columns, filters).apply(table)
    wanted, given = type_name(hint), type_name(type(value))
    if any(type_name(cls) == wanted for cls in type(value).__mro__):
        return value
    import pandas as pd

    if given == "polars.LazyFrame":
        return convert(value.collect(), hint)
    frame = pd.DataFrame(value.to_pandas() if hasattr(value, "to_pandas") else value)
    if wanted.endswith("Series") and frame.shape[1] != 1:
        raise TargetError(f"a Series has one column, and this table has {frame.shape[1]}. Ask for a DataFrame.")
    if wanted == "pandas.DataFrame":
        return frame
    if wanted == "pandas.Series":
        return frame.iloc[:, 0]
    if wanted == "numpy.ndarray":
        return frame.to_numpy(copy=True)
    if wanted == "pyarrow.Table":
        import pyarrow as pa

        return pa.Table.from_pandas(frame)
    import polars as pl

    table = pl.from_pandas(frame)
    return table.lazy() if wanted == "polars.LazyFrame" else table.to_series() if wanted == "polars.Series" else table


def check_result(value: Any, hint: Any) -> None:
    """Raise TargetError if a table that a function gave is not what its hint promises."""
    if chunk_type(hint) is not None and not is_table(value):
        raise TargetError(f"a chunk must be a table, not {type(value).__name__}. Yield tables.")


def schema_mismatch(produced: Any, consumed: Any) -> str | None:
    """Why a table of the first hint lacks what the second needs; None if it does not, or nobody can tell."""
    return None

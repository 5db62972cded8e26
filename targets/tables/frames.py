"""Tables between pandas, Arrow, numpy, polars and plain Python, with no value changed on the way."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from enum import Enum
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetError
from targets.tables import compat, hints
from targets.tables.schema import is_record, values_of

Table: TypeAlias = pd.DataFrame | pa.Table  # what every other type of table is converted through
ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray

EXACT = 2**53  # a float holds every integer up to here
TEXT = pa.large_string()
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
_FAMILIES = (bool | np.bool_, str, datetime, date, time, timedelta, Number, list | tuple | set | np.ndarray, dict)


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_long(column: ArrowColumn) -> bool:
    """Whether an Arrow column has an integer that a float would round."""
    if not pa.types.is_integer(column.type):
        return False
    return any(abs(bound or 0) > EXACT for bound in pc.min_max(column).as_py().values())


def _holds_long(column: ArrowColumn) -> bool:
    """`is_long`, at any depth."""
    kind = column.type
    if pa.types.is_map(kind):
        column = column.cast(pa.list_(kind.field(0)))
    if pa.types.is_struct(kind):
        return any(map(_holds_long, column.flatten()))
    return _holds_long(pc.list_flatten(column)) if hasattr(column.type, "value_field") else is_long(column)


def without_views(kind: pa.DataType) -> pa.DataType:
    """The type with plain text and bytes for views, which polars writes and most of Arrow's functions do not take."""
    if kind == pa.string_view():
        return TEXT
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    inner = [kind.field(n).with_type(without_views(kind.field(n).type)) for n in range(kind.num_fields)]
    if all(one.type == kind.field(n).type for n, one in enumerate(inner)):
        return pa.large_binary() if kind == pa.binary_view() else kind
    if pa.types.is_map(kind):
        return pa.map_(*inner[0].type)
    return pa.struct(inner) if pa.types.is_struct(kind) else pa.large_list(inner[0])


def names_of(table: Table) -> list[Any]:
    return list(table.columns if isinstance(table, pd.DataFrame) else table.column_names)


def index_of(schema: pa.Schema) -> list[str]:
    """The columns of an Arrow table that were the index of a frame."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if type(name) is str]


def to_table(value: Any) -> Table:
    """A pandas frame or an Arrow table, whichever is nearer."""
    if isinstance(value, pd.DataFrame | pa.Table):
        return value
    if registered := hints.registered(type(value)):
        if registered.to_frame is None:
            raise TargetError(f"a {type(value).__name__} cannot be made a table. Give register_type a to_frame.")
        return to_table(registered.to_frame(value))
    if hints.library_of(type(value)) == "polars":
        value = value.collect() if hasattr(value, "collect") else value
        return (value.to_frame() if hasattr(value, "to_frame") else value).to_arrow()
    if isinstance(value, pd.Series | np.ndarray):
        return pd.DataFrame(value)
    return from_plain(value)


def from_plain(value: object) -> Table:
    """A table from rows, or from a mapping of columns."""
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if not isinstance(value, list | tuple):
        found = "nothing" if value is None else f"a {type(value).__name__}"
        raise TargetError(f"it holds {found}, not a table. Give a table, or a list of records.")
    rows = [row if type(row) is dict or not is_record(type(row)) else values_of(row) for row in value]
    if all(type(row) is dict for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return _from_columns({name: [row.get(name) for row in rows] for name in names})
    if any(type(row) is dict for row in rows):
        number, odd = next((n, row) for n, row in enumerate(rows, 1) if type(row) is not dict)
        raise TargetError(f"row {number:,} is {odd!r:.40}, and others are records. Fix or remove it.")
    return _from_rows(rows)


def _from_mapping(columns: Mapping[Any, Any]) -> Table:
    if columns and all(isinstance(column, Mapping) for column in columns.values()):
        labels = list(dict.fromkeys(label for column in columns.values() for label in column))
        table = _from_columns({name: [column.get(label) for label in labels] for name, column in columns.items()})
        if all(re.fullmatch("0|[1-9][0-9]{0,17}", str(label)) for label in labels):
            labels = list(map(int, labels))
        return table if labels == list(range(len(labels))) else to_pandas(table).set_axis(labels)
    if not all(map(pd.api.types.is_list_like, columns.values())):
        raise TargetError("it is one mapping, not a table. Give a list of records, or a mapping of columns.")
    if not all(type(column) is list for column in columns.values()):
        return pd.DataFrame(columns)
    if len(set(map(len, columns.values()))) > 1:
        short, *_, long = sorted(columns, key=lambda name: len(columns[name]))
        raise TargetError(f"column {short!r} has fewer values than {long!r}. Give every column one for each row.")
    return _from_columns(columns)


def _from_columns(columns: Mapping[Hashable, list[Any]]) -> Table:
    arrays = {name: _array(cells) for name, cells in columns.items()}
    if all(isinstance(name, str) and isinstance(array, pa.Array) for name, array in arrays.items()):
        return pa.table(arrays)
    return pd.DataFrame({name: to_series(one) if isinstance(one, pa.Array) else one for name, one in arrays.items()})


def _from_rows(rows: list[object]) -> pd.DataFrame:
    """A frame from rows without names: each a list of values, or one value."""
    frame = pd.DataFrame(rows)
    rounded = [name for name, one in frame.items() if one.dtype.kind == "f" and (one.abs() >= EXACT).any()]
    cells = pd.DataFrame(rows, dtype=object) if rounded else frame
    for name in rounded:
        exact = _array(cells[name].tolist())
        frame[name] = (to_series(exact) if isinstance(exact, pa.Array) else exact).array
    return frame


def _array(cells: list[Any]) -> pa.Array | pd.Series:
    """An Arrow array if that holds the cells exactly, else a column of the objects themselves."""
    kinds = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, Enum) for kind in kinds):
        return _array([cell.value if isinstance(cell, Enum) else cell for cell in cells])
    is_flat = len(kinds) < 2 and not any(issubclass(kind, dict | list | tuple | set) for kind in kinds)
    if kinds == {int, float} or (is_flat and not _arrow_would_change(cells, kinds)):
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            return pa.array(cells, TEXT if kinds == {str} else None)
    return pd.Series(cells, dtype=None if kinds in ({pd.Timestamp}, {pd.Timedelta}) else object)


def _arrow_would_change(cells: Iterable[object], kinds: set[type]) -> bool:
    """Arrow fits cells to the first one's type: it takes 5 for a date, and drops a time, a zone or nanoseconds."""
    families = {next((family for family in _FAMILIES if issubclass(kind, family)), kind) for kind in kinds}
    if len(families) != 1 or not families & {datetime, time, timedelta}:
        return len(families) > 1
    present = [cell for cell in cells if cell is not None]
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in present}
    is_finer = any(getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0) for cell in present)
    return is_finer or (True in zoned and (False in zoned or time in families))


def to_series(column: ArrowColumn) -> pd.Series:
    return to_pandas(pa.table({"": column})).iloc[:, 0].rename(None)


def to_nullable(column: ArrowColumn) -> pd.Series:
    """A pandas column whose integers or truth values stay such beside gaps."""
    if column.type not in NULLABLE:
        return to_series(column)
    series: pd.Series = column.to_pandas(types_mapper=NULLABLE.get)
    return series.copy()


def to_pandas(value: object) -> pd.DataFrame:
    """A writable frame, with the dtypes that pandas would choose unless they would round an integer."""
    table = to_table(value)
    if isinstance(table, pd.DataFrame):
        return table
    kinds = set(table.schema.types)
    if pa.null() in kinds and len(table) and not table.schema.pandas_metadata:
        fields = (one.with_type(pa.float64()) if one.type == pa.null() else one for one in table.schema)
        table = table.cast(pa.schema(fields))
    frame: pd.DataFrame = compat.with_signed_codes(table).to_pandas()
    if not kinds <= {pa.int64(), pa.float64(), pa.bool_(), pa.string(), TEXT, pa.null()} or table.schema.metadata:
        frame = frame.copy()  # other types may still point into Arrow's read-only memory
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and is_long(column) and name in frame and frame[name].dtype.kind == "f":
            frame[name] = to_nullable(column).array
        elif column.type.num_fields and name in frame and frame[name].dtype == object and _holds_long(column):
            frame[name] = np.fromiter(column.to_pylist(), object)
    levels = [table[name] for name in index_of(table.schema) if name in table.column_names]
    if any(level.null_count and is_long(level) for level in levels):
        frame = frame.set_index([to_nullable(level) for level in levels]).rename_axis(frame.index.names)
    return frame


def to_arrow(value: object, index: bool | None = None) -> pa.Table:
    """An Arrow table. By default an index comes along only if it has a name or is not made of integers."""
    table = to_table(value)
    if isinstance(table, pa.Table):
        return table
    keeps_index = has_labels(table) if index is None else index
    levels = [table.index.get_level_values(n) for n in range(table.index.nlevels)] if keeps_index else []
    objects = [table.iloc[:, int(n)] for n in np.flatnonzero(table.dtypes == np.dtype(object))]
    for column in [*levels, *objects]:
        cells = column.dropna().to_numpy() if column.dtype == object else ()
        if _arrow_would_change(cells, set(map(type, cells))):
            raise TargetError(f"column {column.name!r} has no single type. Convert it, as with astype(str).")
    try:
        return pa.Table.from_pandas(table, preserve_index=keeps_index)
    except (pa.ArrowException, OverflowError) as error:
        said = "; ".join(map(str, error.args))
        raise TargetError(f"a column has no single type ({said}). Convert it, as with astype(str).") from None


def has_labels(frame: pd.DataFrame | pd.Series) -> bool:
    """Whether the index says more than where a row once stood."""
    return any(name is not None for name in frame.index.names) or (
        len(frame) > 0 and frame.index.dtype.kind not in "iu"
    )


def to_flat_frame(value: object, index: bool | None = None) -> pd.DataFrame:
    """A frame for a format without an index, which goes into columns if it says anything. Integers stay integers."""
    table = to_table(value)
    if isinstance(table, pa.Table):
        whole = {kind: pd.ArrowDtype(kind) for kind in table.schema.types if pa.types.is_integer(kind)}
        table = compat.with_signed_codes(table).to_pandas(types_mapper=whole.get)
    return table.reset_index(allow_duplicates=True) if (has_labels(table) if index is None else index) else table


def to_lists(frame: pd.DataFrame) -> list[list[Any]]:
    """Each column as Python values, with None for what is missing."""
    return [column.astype(object).where(column.notna(), None).tolist() for _, column in frame.items()]


def to_records(value: object) -> list[dict[Hashable, Any]]:
    frame = to_flat_frame(value)
    if not frame.columns.is_unique:
        raise TargetError("two columns have one name, and a record cannot hold both. Rename one.")
    names = list(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*to_lists(frame), strict=True)]


def _to_array(value: object) -> np.ndarray:
    """An array of objects where a common float type would round an integer."""
    if isinstance(value, list | tuple) and not any(type(row) is dict for row in value):
        return _from_lists(value)
    if hints.type_name(type(value)).endswith("Series"):
        return np.array(value)
    frame = to_pandas(value)
    array = frame.to_numpy(copy=True)
    if array.dtype.kind == "f" and any(is_long(pa.array(one)) for _, one in frame.items() if one.dtype.kind in "iu"):
        return frame.astype(object).to_numpy(copy=True)
    return array


def _from_lists(value: Sequence[object]) -> np.ndarray:
    """Nested lists as an array: of objects, where numpy would round an integer or make text of a number."""
    array = np.array(value)
    if array.dtype.kind == "U":
        objects = np.array(value, dtype=object)
        return array if all(isinstance(cell, str) for cell in objects.flat) else objects
    if array.dtype.kind == "f" and (abs(array) >= EXACT).any():
        objects = np.array(value, dtype=object)
        return objects if any(type(cell) is int and abs(cell) > EXACT for cell in objects.flat) else array
    return array


def to_type(value: object, hint: object) -> Any:
    """A table as the class that `hint` names."""
    cls, wanted = hints.class_of(hint), hints.type_name(hint)
    if isinstance(value, cls):
        return value
    if registered := hints.registered(cls):
        return registered.from_frame(to_pandas(value))
    if wanted == "numpy.ndarray":
        return _to_array(value)
    if wanted == "pandas.Series":
        if isinstance(value, dict) and not any(map(pd.api.types.is_list_like, value.values())):
            return pd.Series(value)
        return _of_one_column(to_pandas(value)).iloc[:, 0]
    if wanted == "pyarrow.Table":
        return to_arrow(value)
    if hints.library_of(hint) != "polars":
        return to_pandas(value)
    import polars as pl

    if wanted == "polars.Series":
        return pl.DataFrame(to_arrow(_of_one_column(to_table(value)))).to_series()
    frame = pl.DataFrame(to_arrow(value))
    return frame.lazy() if wanted == "polars.LazyFrame" else frame


def _of_one_column(table: Table) -> Table:
    if table.shape[1] != 1:
        raise TargetError(f"a Series has one column, and this table has {table.shape[1]}. Ask for a DataFrame.")
    return table


def to_dicts(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Its rows, with None for whatever is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")

"""From what users write to Arrow columns that hold it exactly, and back to a DataFrame."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from targets.sharded import cells
from targets.sharded.columns import CELLS, DTYPE, HIDDEN, INDEX, NANOSECONDS, UUID_TYPE, all_values, note
from targets.sharded.errors import TableError
from targets.tables import compat, frames
from targets.tables.schema import is_record, values_of

_ARROW_BACKED = "arrow"
_EXACT_IN_ARROW = {bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta}
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999


def to_arrow(value: object) -> pa.Table:
    polars = sys.modules.get("polars")
    if polars and isinstance(value, polars.DataFrame | polars.LazyFrame):
        value = value.lazy().collect().to_arrow(compat_level=polars.CompatLevel.oldest())
    table = pa.table(value) if isinstance(value, pa.Table | pa.RecordBatch) else _from_frame(_as_frame(value))
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise TableError(f"several columns or index levels are called {repeated[0]!r}. Give each its own name.")
    for field, column in zip(table.schema, table.columns, strict=True):
        _check_years(field, column)
    return table


def series_by_name(table: pa.Table) -> dict[str, pd.Series]:
    return {field.name: _to_series(table[field.name].combine_chunks(), field) for field in table.schema}


def to_frame(table: pa.Table) -> pd.DataFrame:
    frame = pd.DataFrame(series_by_name(table), copy=False)
    if levels := sorted((*cells.decode(level), field.name) for field in table.schema if (level := note(field, INDEX))):
        frame = frame.set_index([column for _, _, column in levels])
        frame.index.names = [name for _, name, _ in levels]
    return frame


def plain_arrow(array: pa.Array, field: pa.Field) -> pa.Array:
    """The column in Arrow's nearest own type, for those who do not know our encoding of cells."""
    if not note(field, CELLS):
        return array
    try:
        return pa.array(all_values(array, field))
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise TableError(
            f"column {field.name!r} holds values that have no common type in Arrow or SQL ({error}). "
            "Read it as records or as a DataFrame."
        ) from None


def _as_frame(value: object) -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, pd.Series):
        return value.to_frame("value" if value.name is None else value.name)
    if isinstance(value, list | tuple):
        # As objects, so that whole numbers beside a None do not become floats.
        return pd.DataFrame([_as_dict(record) for record in value], dtype=object)
    raise TableError(
        f"a value of type {type(value).__name__} is not a table. "
        "Give a pandas or polars DataFrame, an Arrow table or a list of records."
    )


def _as_dict(record: object) -> dict[str, Any]:
    if isinstance(record, Mapping):
        return dict(record)
    if is_record(type(record)):
        return values_of(record)
    raise TableError(
        f"a value of type {type(record).__name__} is not a record. Give dicts, attrs classes or dataclasses."
    )


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    shown, hidden = [], []
    index = frame.index
    is_default = index.name is None and index.dtype == "int64" and index.equals(pd.RangeIndex(len(frame)))
    names = [] if is_default else index.names
    for number, name in enumerate(names):
        values, level = index.get_level_values(number), {INDEX: cells.encode([number, name])}
        if isinstance(name, str) and name not in frame.columns:
            shown.append((name, values, level))
        else:
            hidden.append((f"__index_{number}__", values, {**level, HIDDEN: "1"}))
    columns: list[tuple[Any, Any, Any]] = [*shown, *((name, values, {}) for name, values in frame.items()), *hidden]
    fields, arrays = [], []
    for name, values, level in columns:
        if not isinstance(name, str):
            raise TableError(f"the column name {name!r} is not text. Rename it, as with frame.rename(columns=str).")
        try:
            array, notes = _from_series(pd.Series(values, dtype=values.dtype, copy=False))
        except (TypeError, ValueError, RecursionError, pa.ArrowException) as error:
            raise TableError(f"column {name!r} cannot be stored: {error}. Convert it to plain values.") from None
        fields.append(pa.field(name, array.type, metadata=notes | level))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _from_series(series: pd.Series) -> tuple[pa.Array | pa.ChunkedArray, dict[bytes, str]]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories, notes = _from_series(pd.Series(dtype.categories, dtype=dtype.categories.dtype))
        codes = series.cat.codes.to_numpy()
        categories = pa.chunked_array(categories).combine_chunks()
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0, ordered=bool(dtype.ordered)), notes
    notes = {DTYPE: _ARROW_BACKED if isinstance(dtype, pd.ArrowDtype) else str(dtype)}
    if isinstance(dtype, pd.SparseDtype):
        return _from_series(pd.Series(np.asarray(series)))
    if isinstance(dtype, np.dtype) and dtype.kind == "f":
        return pa.array(series.to_numpy()), notes  # NaN stays NaN
    if dtype != np.dtype(object) and dtype.kind != "c" and not isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        return pa.array(series), notes
    values = series.to_numpy(object)
    if dtype == np.dtype(object) and (array := _from_objects(values)) is not None:
        return array, notes
    texts = [None if value is None else cells.encode(value) for value in values]
    return pa.array(texts, pa.large_string()), {**notes, CELLS: "1"}


def _from_objects(values: np.ndarray) -> pa.Array | None:
    """The objects in one of Arrow's types, if they are all of a kind that it gives back unchanged."""
    kinds = set(map(type, values)) - {type(None)}
    missing = pd.isna(values) if kinds != {float} else np.equal(values, np.array(None))
    present = values[~missing]
    if len(kinds) > 1 or not len(present):
        kinds = set(map(type, present))
    if kinds == {UUID}:
        raw = [None if absent else value.bytes for value, absent in zip(values, missing, strict=True)]
        return pa.ExtensionArray.from_storage(UUID_TYPE, pa.array(raw, UUID_TYPE.storage_type))
    if len(kinds) > 1 or kinds - _EXACT_IN_ARROW:
        return None
    if kinds & {datetime, time} and any(value.tzinfo for value in present):
        return None
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):  # such as a number beyond 64 bits
        return pa.array(np.where(missing, np.array(None), values))
    return None


def _check_years(field: pa.Field, column: pa.ChunkedArray) -> None:
    if not (types.is_timestamp(field.type) or types.is_date32(field.type)):
        return
    tick = NANOSECONDS[field.type.unit] if types.is_timestamp(field.type) else 86_400 * 10**9
    for extreme in pc.min_max(column).values():
        if extreme.is_valid and not _FIRST_SECOND <= extreme.value * tick // 10**9 <= _LAST_SECOND:
            raise TableError(f"column {field.name!r} has a date outside the years 1 to 9999. Correct or remove it.")


def _to_series(array: pa.Array, field: pa.Field) -> pd.Series:
    dtype = note(field, DTYPE)
    series: pd.Series
    if dtype == _ARROW_BACKED:
        series = pd.Series(pd.arrays.ArrowExtensionArray(array))
    elif types.is_dictionary(array.type):
        categories = pd.Index(_to_series(array.dictionary, field))
        codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        series = pd.Series(pd.Categorical.from_codes(codes, categories, array.type.ordered))
    elif dtype == "object" or note(field, CELLS):
        series = pd.Series(np.fromiter(all_values(array, field), object), dtype=object).astype(
            compat.dtype_named(dtype)
        )
    elif not dtype and types.is_integer(array.type) and array.null_count:
        series = pd.Series(pd.arrays.ArrowExtensionArray(array)).convert_dtypes()  # floats would round large numbers
    elif not dtype and types.is_nested(array.type):
        series = frames.to_series(array)
    elif dtype and not types.is_timestamp(array.type) and hasattr(kind := compat.dtype_named(dtype), "__from_arrow__"):
        series = pd.Series(kind.__from_arrow__(array))
    else:
        series = array.to_pandas().copy()  # Arrow's memory is read-only
    return series

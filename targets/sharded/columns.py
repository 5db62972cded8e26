"""What a stored column holds, and its values as Python objects: one at a time, or all at once."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from pyarrow import types

from targets.sharded import cells
from targets.tables import compat

# Notes in a field's metadata.
CELLS = b"sharded.cells"  # the values are text from `cells.encode`
DTYPE = b"sharded.dtype"  # the pandas dtype that went in; of the categories, for a categorical
INDEX = b"sharded.index"  # a level of the frame's index: its number and name, from `cells.encode`
HIDDEN = b"sharded.hidden"  # records leave it out: a level that has no name, or that of a column

UUID_TYPE = compat.uuid_type()
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=UTC)

_PYTHON_TYPES: list[tuple[Callable[[pa.DataType], bool], type]] = [
    (types.is_boolean, bool),
    (types.is_integer, int),
    (types.is_floating, float),
    (lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()), str),
    (lambda kind: kind in (pa.binary(), pa.large_binary(), pa.binary_view()), bytes),
    (types.is_fixed_size_binary, bytes),
    (types.is_decimal, Decimal),
    (types.is_timestamp, datetime),
    (types.is_date, date),
    (types.is_time, time),
    (types.is_duration, timedelta),
    (lambda kind: kind == UUID_TYPE, UUID),
    (types.is_null, type(None)),
    (types.is_struct, dict),
    (lambda kind: types.is_nested(kind) and not types.is_union(kind), list),
]


def note(field: pa.Field, name: bytes) -> str:
    return str((field.metadata or {}).get(name, b"").decode())


def record_fields(schema: pa.Schema) -> list[pa.Field]:
    """The columns that records have. They come first in the schema."""
    return [field for field in schema if not note(field, HIDDEN)]


def value_type(field: pa.Field) -> pa.DataType:
    return field.type.value_type if types.is_dictionary(field.type) else field.type


def python_type(field: pa.Field) -> type:
    """The type of the column's values: `object` if they may be of any."""
    if note(field, CELLS):
        return object
    return next((python for matches, python in _PYTHON_TYPES if matches(value_type(field))), object)


def numbers(array: pa.Array, dtype: str) -> np.ndarray:
    """A fixed-width array's memory, as numpy. What lies under a null is arbitrary."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def storage_dtype(kind: pa.DataType) -> str:
    """The numpy dtype of the numbers that stand for a numeric or temporal type."""
    if types.is_floating(kind):
        return f"f{kind.byte_width}"
    return f"u{kind.byte_width}" if types.is_unsigned_integer(kind) else f"i{kind.byte_width}"


def all_values(array: pa.Array, field: pa.Field) -> list[Any]:
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    values: list[Any]
    if note(field, CELLS):
        values = list(map(cells.decode, array.to_pylist()))
    elif not (convert := _from_number(kind)):
        plain = (types.is_integer(kind) or types.is_floating(kind)) and not array.null_count
        values = numbers(array, storage_dtype(kind)).tolist() if plain else array.to_pylist()
    elif getattr(kind, "tz", None) or getattr(kind, "unit", None) == "ns":
        values = [None if number is None else convert(number) for number in array.view(pa.int64()).to_pylist()]
    else:
        values = array.to_numpy(zero_copy_only=False).tolist()
    return values


def value_reader(array: pa.Array, field: pa.Field) -> Callable[[int], Any]:
    """A function from a position to its value. Common types are read straight from memory: Arrow's scalars are slow.

    The array must not be a slice.
    """
    read = _present_value_reader(array, field)
    if not array.null_count or array.buffers()[0] is None:
        return read
    present = memoryview(array.buffers()[0])
    return lambda row: read(row) if present[row >> 3] >> (row & 7) & 1 else None


def _present_value_reader(array: pa.Array, field: pa.Field) -> Callable[[int], Any]:
    kind = array.type
    if types.is_dictionary(kind):
        codes, category = value_reader(array.indices, field.remove_metadata()), value_reader(array.dictionary, field)
        return lambda row: category(codes(row))
    if note(field, CELLS):
        text = _present_value_reader(array, field.remove_metadata())
        return lambda row: cells.decode(text(row))
    if types.is_large_string(kind) and len(array):
        ends, content = memoryview(array.buffers()[1]).cast("q"), memoryview(array.buffers()[2])
        return lambda row: str(content[ends[row] : ends[row + 1]], "utf-8")
    if types.is_boolean(kind) and len(array):
        bits = memoryview(array.buffers()[1])
        return lambda row: bits[row >> 3] >> (row & 7) & 1 == 1
    convert = _from_number(kind)
    if convert or types.is_integer(kind) or kind in (pa.float32(), pa.float64()):
        stored = numbers(array, storage_dtype(kind)).data
        return (lambda row: convert(stored[row])) if convert else stored.__getitem__
    return lambda row: array[row].as_py()


def _from_number(kind: pa.DataType) -> Callable[[int], Any] | None:
    """How a stored number becomes a date, datetime or timedelta. Only pandas' subclasses of them hold nanoseconds."""
    if types.is_date32(kind):
        first = EPOCH.toordinal()
        return lambda days: date.fromordinal(first + days)
    if not (types.is_timestamp(kind) or types.is_duration(kind)):
        return None
    name = getattr(kind, "tz", None)
    zone = _zone(name) if name else None
    if kind.unit == "ns":
        import pandas as pd

        return pd.Timedelta if types.is_duration(kind) else lambda ticks: pd.Timestamp(ticks, tz=zone)
    tick = timedelta(microseconds=NANOSECONDS[kind.unit] // 1000)
    if types.is_duration(kind):
        return lambda ticks: tick * ticks
    if zone:
        return lambda ticks: (UTC_EPOCH + tick * ticks).astimezone(zone)
    return lambda ticks: EPOCH + tick * ticks


def _zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)

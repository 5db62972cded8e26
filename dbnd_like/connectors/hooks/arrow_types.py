"""The Arrow type for each kind of column."""

from __future__ import annotations

import pyarrow as pa

_TEXT = pa.large_string()
TYPES: dict[str | None, pa.DataType] = {
    "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "text": _TEXT, "bytes": pa.large_binary(),
    "date": pa.date32(), "datetime": pa.timestamp("us"), "instant": pa.timestamp("us", "UTC"), "time": pa.time64("us"),
    "duration": pa.duration("us"), "decimal": _TEXT, "uuid": _TEXT, "json": _TEXT,
}  # fmt: skip
_PLAIN = {
    "bool": pa.types.is_boolean, "int": pa.types.is_integer, "float": pa.types.is_floating, "date": pa.types.is_date,
    "text": lambda kind: kind in (pa.string(), _TEXT),
}  # fmt: skip


def plain_kind(kind: pa.DataType) -> str | None:
    """Of the types that every database takes from Arrow as they are."""
    if pa.types.is_timestamp(kind):
        return "instant" if kind.tz else "datetime"
    return next((name for name, holds in _PLAIN.items() if holds(kind)), None)

"""Tables in the forms that users have them, as named columns of plain Python values."""

from __future__ import annotations

import io
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from dbnd_like.connectors.errors import HookError
from targets import unpickling

if TYPE_CHECKING:
    from pandas import Series
    from pyarrow import ChunkedArray, Field

# Subclasses come before their bases.
_KINDS: dict[type, str] = {
    bool: "bool", int: "int", float: "float", str: "text", bytes: "bytes", memoryview: "bytes", Decimal: "decimal",
    datetime: "datetime", date: "date", time: "time", timedelta: "duration", UUID: "uuid", dict: "json", list: "json",
}  # fmt: skip
_DTYPE_KINDS = {"b": "bool", "i": "int", "u": "int", "f": "float", "M": "datetime", "m": "duration"}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE | re.ASCII)
_CODE = re.compile(r"\s*(-?0\d|\+\d{7}|\d+E\d)")  # as a number, it would lose its zeros, its plus or its letter


class QueryResult(NamedTuple):
    """Some rows of a query's answer."""

    metadata: Any
    columns: list[str]
    batch: list[tuple[Any, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows go as one block: the store's look at each value would cost more than the query."""
        try:
            return _unpacked, (self.metadata, self.columns, packed(self.batch))
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):  # not a driver's plain values
            return QueryResult, tuple(self)


class InfiniteDate(date):
    """PostgreSQL's `infinity` or `-infinity`, which equals `date.max` or `date.min`.

    It is a class of its own, since tables often hold a real 9999-12-31. Stored results name it, and must load where
    psycopg is not installed.
    """


def packed(rows: object) -> bytes:
    """A pickle with no memo, which is quicker, and the same for equal rows."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, 5)
    pickler.fast = True
    pickler.dump(rows)
    return stream.getvalue()


def _unpacked(metadata: object, columns: list[str], rows: bytes) -> QueryResult:
    """Stored results name this function."""
    return QueryResult(metadata, columns, unpickling.loads(rows))


class ArrowValues(Sequence[Any]):
    """Values that a database can take in bulk. They become Python's only if something looks at them."""

    def __init__(self, array: ChunkedArray, zone: str | None = None) -> None:
        self.array = array
        self._zone = zone  # that of its times, which `array` has in UTC

    @cached_property
    def _values(self) -> list[Any]:
        import pyarrow as pa

        return list((self.array.cast(pa.timestamp("us", self._zone)) if self._zone else self.array).to_pylist())

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]


class Column(NamedTuple):
    name: str
    kind: str  # a value of _KINDS, "instant" for a datetime with a zone, or "any"
    values: Sequence[Any]

    @property
    def is_blank(self) -> bool:
        """Whether nothing tells its type."""
        return self.kind == "any" and self.is_null

    @property
    def is_null(self) -> bool:
        if isinstance(self.values, ArrowValues):
            return bool(self.values.array.null_count == len(self.values))
        return all(value is None for value in self.values)

    @property
    def has_gaps(self) -> bool:
        if isinstance(self.values, ArrowValues):
            return bool(self.values.array.null_count)
        return any(value is None for value in self.values)

    def refusal(self, kind: str | None, value: object) -> HookError:
        return HookError(
            f"the table's {kind} column {self.name!r} would change {str(value)!r}. "
            "Convert the values first, or give the column another type."
        )

    def fitted(self, kind: str | None) -> Column:
        """For a table's column of that kind. Refuses values that the database would change without a word.

        A "number" column is SQLite's, which holds a 64-bit integer or else a float.
        """
        changed: object = None
        if kind == self.kind and isinstance(self.values, ArrowValues):
            return self
        if kind in ("int", "float", "decimal", "number") and self.kind in ("text", "any", "decimal"):
            changed = next((one for one in self.values if _changes(one, kind)), None)
        elif kind == "float" and self.kind in ("int", "float"):
            integers = self.values if int in set(map(type, self.values)) else ()
            changed = next((one for one in integers if type(one) is int and float(one) != one), None)
        elif kind == "date" and self.kind in ("datetime", "instant", "any"):
            changed = next((one for one in self.values if isinstance(one, datetime) and one.time() != time()), None)
            if changed is None and self.kind == "instant":  # in another zone, it may be another day
                return Column(self.name, "date", [one and one.date() for one in self.values])
        elif kind == "int" and self.kind == "float":  # pandas makes floats of whole numbers with gaps
            return self._replace(values=[int(one) if one is not None and one % 1 == 0 else one for one in self.values])
        elif kind == "datetime" and self.kind == "instant":  # else the zone would just be dropped
            return self._replace(values=[one.astimezone(UTC) if one and one.tzinfo else one for one in self.values])
        if changed is not None:
            raise self.refusal(kind, changed)
        return self


def _changes(value: Any, kind: str) -> bool:
    """Whether a column of numbers would hold something else."""
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value):
            return False
        if _CODE.match(value):
            return True
    elif type(value) not in (int, Decimal):
        return False
    number = Decimal(value)
    if kind in ("int", "decimal") or not number.is_finite():
        return False
    if kind == "number" and re.fullmatch(r"-?\d+", str(value).strip()) and -(2**63) <= number < 2**63:
        return False
    return number not in (Decimal(float(number)), Decimal(repr(float(number))))


def columns_of(data: Any, names: Sequence[str] | None = None) -> list[Column]:
    """`data` is a frame, an Arrow table, a QueryResult, mappings, or rows that `names` describes."""
    if names is not None and not isinstance(names, list | tuple):
        raise HookError(f"columns cannot be {names!r}. Give a list of names.")
    if isinstance(data, QueryResult):
        data, names = data.batch, names or data.columns
    if hasattr(data, "iloc"):
        frame = data.to_frame() if data.ndim == 1 else data
        frame = frame.reset_index() if any(name is not None for name in frame.index.names) else frame
        found = [_from_series(str(name), series) for name, series in frame.items()]
    elif hasattr(data, "to_arrow") or hasattr(data, "to_pydict"):
        table = data.to_arrow() if hasattr(data, "to_arrow") else data
        found = list(map(_from_arrow, table.schema, table.columns))
    else:
        return _from_rows([data] if isinstance(data, Mapping) else data, names)
    if names is not None and len(names) != len(found):
        raise HookError(f"the table has {len(found)} columns, and {len(names)} are named. Name each one.")
    return [column._replace(name=names[index]) for index, column in enumerate(found)] if names else found


def _from_rows(rows: object, names: Sequence[str] | None) -> list[Column]:
    if not isinstance(rows, list | tuple):
        raise HookError(f"cannot write a {type(rows).__name__} to a table. Give a DataFrame or a list of rows.")
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = names or list(dict.fromkeys(name for row in rows for name in row))
        return [column_of(str(name), [row.get(name) for row in rows]) for name in names]
    if names is None:
        if rows:
            raise HookError("the rows have no column names. Give `columns`, or each row as a mapping.")
        return []
    if not set(map(type, rows)) <= {list, tuple} or not set(map(len, rows)) <= {len(names)}:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, list | tuple) or len(row) != len(names):
                raise HookError(f"row {number} does not have {len(names)} values. Give one for each column.")
    return [column_of(name, list(map(itemgetter(index), rows))) for index, name in enumerate(names)]


def _from_arrow(field: Field, array: ChunkedArray) -> Column:
    from targets.formats.table_copies import decoded, kind_marked

    if kind_marked(field) == "json":
        return Column(field.name, "json", decoded(array, "json"))
    return _in_bulk(field.name, array) or column_of(field.name, array.to_pylist())


def _in_bulk(name: str, array: ChunkedArray) -> Column | None:
    import pyarrow as pa

    from dbnd_like.connectors.hooks.arrow_types import TYPES, plain_kind

    if kind := plain_kind(array.type):
        with suppress(pa.ArrowException):  # as for nanoseconds, or an integer beyond 63 bits
            return Column(name, kind, ArrowValues(array.cast(TYPES[kind]), getattr(array.type, "tz", None)))
    return None


def _from_series(name: str, series: Series) -> Column:
    import pyarrow as pa

    if series.dtype.kind in "biufM" or hasattr(series.array, "__arrow_array__"):
        with suppress(pa.ArrowException, TypeError):
            array = pa.array(series)
            column = _in_bulk(name, array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))
            if column and not (column.kind == "text" and column.is_null):
                return column
    values = series.tolist()
    if series.hasnans:
        values = [None if is_missing else value for value, is_missing in zip(values, series.isna(), strict=True)]
    column = column_of(name, values)
    return column._replace(kind=_DTYPE_KINDS.get(series.dtype.kind, "any")) if column.kind == "any" else column


def column_of(name: str, values: Sequence[Any]) -> Column:
    types = set(map(type, values))
    if any(cls.__module__.startswith(("numpy", "pandas")) for cls in types):
        values = [_native(name, value) for value in values]
        types = set(map(type, values))
    kinds = {_kind(name, cls) for cls in types - {type(None)}}
    if kinds == {"datetime"} and any(value and value.tzinfo for value in values):
        kinds = {"instant"}
    for wider in ("float", "decimal"):
        kinds = {wider} if kinds == {"int", wider} else kinds
    return Column(name, kinds.pop() if len(kinds) == 1 else "any", values)


def _kind(name: str, cls: type) -> str:
    for base, kind in _KINDS.items():
        if issubclass(cls, base):
            return kind
    raise HookError(f"the column {name!r} holds a {cls.__name__}, which SQL has no type for. Convert it first.")


def _native(name: str, value: Any) -> object:
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind in ("datetime64", "timedelta64"):  # in nanoseconds, their item is a bare integer
        import pandas as pd

        return _native(name, pd.Timestamp(value) if kind == "datetime64" else pd.Timedelta(value))
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise HookError(
            f"the column {name!r} would lose the nanoseconds of {value}. Round it, as with .dt.round('us')."
        )
    for method in ("to_pydatetime", "to_pytimedelta", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value

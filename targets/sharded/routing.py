"""Where a key's rows lie. This is part of the stored format: a change here loses the rows of existing tables.

Each value of a key becomes a 64-bit word:

    whole number, bool      itself, modulo 2**64
    float                   the bits of the double, with -0.0 as 0.0
    date                    days since 1970
    datetime, timedelta     nanoseconds (since 1970, in UTC if it has a zone), modulo 2**64
    time                    nanoseconds since midnight
    text, bytes, UUID       XXH3-64 of the UTF-8, the bytes, or the UUID's 16 bytes
    Decimal                 XXH3-64 of its lowest terms, as in b"3/2"
    None, NaN               NULL

The words are folded with SplitMix64. The high half of the result picks the shard; the low half is the key's tag,
by which the shard is sorted. Different keys may share a tag, so a reader always compares the keys as well.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID

import numpy as np
import pyarrow as pa
from pyarrow import types
from xxhash import xxh3_64_intdigest

from targets.sharded import columns
from targets.sharded.errors import BadLookupError, TableError

NULL = 0x6E756C6C6E756C6C
MASK = 2**64 - 1
TAG_MASK = 2**32 - 1

Words = TypeVar("Words", int, np.ndarray[Any, Any])
Canonical = int | float | bytes | None  # two values of a key column are the same key if these are equal


def fold(words: Iterable[Words]) -> Words:
    """One key's hash from its words, or many keys' hashes from arrays of uint64."""
    state: Any = 0
    for word in words:
        state = (state ^ word) + 0x9E3779B97F4A7C15 & MASK
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        state = (state ^ state >> 27) * 0x94D049BB133111EB & MASK
        state ^= state >> 31
    return state  # type: ignore[no-any-return]


def shard_of(hashed: Words, shards: int) -> Words:
    high: Any = hashed >> 32
    return high * shards >> 32  # type: ignore[no-any-return]


def word(value: Canonical) -> int:
    if isinstance(value, int):
        return value & MASK
    if isinstance(value, bytes):
        return xxh3_64_intdigest(value)
    return NULL if value is None else int.from_bytes(struct.pack("<d", value), "little")


def words(values: Iterable[Canonical]) -> np.ndarray:
    return np.fromiter(map(word, values), np.uint64)


class KeyColumn:
    """Checks the values given for one column of a key, and brings them to the form that is hashed and compared."""

    def __init__(self, field: pa.Field) -> None:
        self.field = field
        self.name: str = field.name
        self._kind = kind = columns.value_type(field)
        self._python = python = columns.python_type(field)
        if python in (object, list, dict) or kind == pa.time64("ns"):
            holds = "values of mixed or compound types" if columns.note(field, columns.CELLS) else kind
            raise TableError(
                f"column {self.name!r} cannot be part of a key: it holds {holds}. "
                "Convert it to numbers, text, bytes, dates or times of one type."
            )
        self._wanted = python.__name__
        if python is datetime:
            self._wanted += " with a time zone" if kind.tz else " without a time zone"
        self._forms = _forms(python, kind)

    def canonical(self, value: object) -> Canonical:
        form = self._forms.get(type(value))
        try:
            return form(value) if form else self._unusual(value)
        except TypeError:
            raise BadLookupError(
                f"key column {self.name!r} takes {self._wanted}, but {value!r:.80} is {type(value).__name__}. "
                "Convert the value."
            ) from None

    def asked(self, values: list[Any]) -> tuple[np.ndarray, Callable[[pa.Array, np.ndarray], np.ndarray]]:
        """The words of many values, and a test of whether each stored value is the one at the position beside it."""
        if (array := self._as_stored(values)) is not None:
            return self.stored_words(array), lambda stored, positions: _equal(stored, array.take(positions))
        wanted = np.fromiter(map(self.canonical, values), object)
        return words(wanted), lambda stored, positions: self._canonicals(stored) == wanted[positions]

    def _as_stored(self, values: list[object]) -> pa.Array | None:
        """The usual keys, plain numbers and text, skip the checks of each value."""
        if self._python in (int, str) and set(map(type, values)) == {self._python}:
            with suppress(OverflowError, UnicodeError, pa.ArrowInvalid):
                return pa.array(values, self._kind if self._python is int else pa.large_string())
        return None

    def _canonicals(self, array: pa.Array) -> np.ndarray:
        return np.fromiter(map(self.canonical, columns.all_values(array, self.field)), object)

    def stored_words(self, array: pa.Array) -> np.ndarray:
        """What `words` gives for the array's values, without making Python objects where that can be avoided."""
        kind = array.type
        if types.is_dictionary(kind):
            codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
            return np.asarray(np.append(self.stored_words(array.dictionary), np.uint64(NULL))[codes])
        if types.is_large_string(kind):
            texts = array.view(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False)
            found = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(array))
        elif types.is_floating(kind):
            doubles = array.to_numpy(zero_copy_only=False).astype(np.float64) + 0.0
            found = np.where(np.isnan(doubles), np.uint64(NULL), doubles.view(np.uint64))
        elif types.is_integer(kind) or types.is_date32(kind) or types.is_timestamp(kind) or types.is_duration(kind):
            found = columns.numbers(array, columns.storage_dtype(kind)).astype(np.uint64)
            found *= np.uint64(columns.NANOSECONDS[getattr(kind, "unit", "ns")])
        else:
            return words(self._canonicals(array))
        if array.null_count:
            found[array.is_null().to_numpy(zero_copy_only=False)] = NULL
        return found

    def _unusual(self, value: object) -> Canonical:
        """Missing values, numpy's scalars, and subclasses such as enums and pandas' Timestamp."""
        if isinstance(value, np.datetime64 | np.timedelta64):
            import pandas

            value = pandas.Timestamp(value) if isinstance(value, np.datetime64) else pandas.Timedelta(value)
        elif isinstance(value, np.generic):
            value = value.item()
        pd = sys.modules.get("pandas")
        if (
            value is None
            or (isinstance(value, float) and value != value)
            or (pd and (value is pd.NA or value is pd.NaT))
        ):
            return None
        if types.is_null(self._kind):
            return 0  # a column with no values has no type to hold a key against; only None matches
        # To Python a bool is an int and a datetime is a date, but as keys they are mistakes.
        known = next((base for base in type(value).__mro__ if base in self._forms or base in (bool, datetime)), None)
        if known not in self._forms:
            raise TypeError
        return self._forms[known](value)


def _forms(python: type, kind: pa.DataType) -> dict[type, Callable[[Any], Canonical]]:
    """For each type of value that a column takes, how it becomes canonical."""
    if python is float:
        narrow = np.dtype(columns.storage_dtype(kind)).type
        return {float: lambda value: _float(value, narrow), int: _whole_float}
    if python is datetime and kind.tz:
        return {datetime: lambda value: _nanoseconds(value - columns.UTC_EPOCH)}
    forms: dict[type, dict[type, Callable[[Any], Canonical]]] = {
        bool: {bool: int},
        int: {int: int},
        str: {str: _text},
        bytes: {bytes: bytes},
        UUID: {UUID: lambda value: value.bytes},
        Decimal: {Decimal: _fraction, int: lambda value: _fraction(Decimal(value))},
        date: {date: _days},
        datetime: {
            datetime: lambda value: _nanoseconds(value - columns.EPOCH),
            date: lambda value: _days(value) * 86_400 * 10**9,
        },
        timedelta: {timedelta: _nanoseconds},
        time: {time: lambda value: _nanoseconds(datetime.combine(columns.EPOCH, value) - columns.EPOCH)},
    }
    return forms.get(python, {})


def _equal(stored: pa.Array, wanted: pa.Array) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.equal(stored, wanted).fill_null(False))


def _text(value: str) -> bytes:
    return str.encode(value, "utf-8", "surrogatepass")


def _float(value: float, narrow: Callable[[float], Any]) -> Canonical:
    with np.errstate(over="ignore"):
        rounded = float(narrow(value)) + 0.0
    if value != value:
        return None
    return value if abs(rounded) == np.inf else rounded


def _whole_float(value: int) -> Canonical:
    """A number that no float equals stays as it is, and so matches nothing."""
    return float(value) if value.bit_length() < 1024 and float(value) == value else value


def _fraction(value: Decimal) -> Canonical:
    if value.is_nan():
        return None
    if value.is_infinite() or (value and abs(value.adjusted()) > 200):  # beyond any column, and slow to expand
        return b""
    return b"%d/%d" % value.as_integer_ratio()


def _days(value: date) -> int:
    return value.toordinal() - columns.EPOCH.toordinal()


def _nanoseconds(span: timedelta) -> int:
    beyond: int = getattr(span, "nanoseconds", 0)
    return ((span.days * 86_400 + span.seconds) * 10**6 + span.microseconds) * 1000 + beyond

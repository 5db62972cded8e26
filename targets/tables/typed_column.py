"""One column as a field's type. Nothing is rounded, cut or guessed: a value fits, or is named in an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets.tables import frames
from targets.tables.frames import TEXT, ArrowColumn
from targets.tables.parsing import dates, durations, inference, numbers
from targets.tables.parsing.notation import Notation
from targets.tables.parsing.spelling import MISSING_WORDS, pattern
from targets.tables.schema import Field

T = TypeVar("T")

NUMBERS = (int, float, Decimal)
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", "off"], False
)
_WANTED = {int: "a whole number", float: "a number", Decimal: "a number", bool: "true or false", date: "a date"}
_WANTED |= {datetime: "a date and time", time: "a time of day", timedelta: "a duration"}
_ARROW_TYPES = {int: pa.int64(), bool: pa.bool_(), timedelta: pa.duration("us"), date: pa.timestamp("us")}
_CURRENCIES = "$€£¥₹"


class BadValue(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class _TooLarge(Exception):
    pass


class _cached(Generic[T]):
    """`functools.cached_property`, without the lock that all instances share in Python 3.11."""

    def __init__(self, compute: Callable[[TypedColumn], T]) -> None:
        self._compute = compute

    def __get__(self, instance: TypedColumn, owner: type) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


class Conventions:
    """What a file's values have shown of how it writes one column."""

    def __init__(self) -> None:
        self.marks: set[str] = set()
        self.orders: dict[str, str] = {}


def choices(kind: object) -> dict[str, Any] | None:
    """An Enum's or Literal's values, by their spellings."""
    if get_origin(kind) is Literal:
        return {str(value): value for value in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        members = kind.__members__.items()
        return {name: one.value for name, one in members} | {str(one.value): one.value for _, one in members}
    return None


def is_parsed(kind: object) -> bool:
    is_named = isinstance(kind, type) and issubclass(kind, UUID | PurePath)
    return kind is str or kind in _WANTED or is_named or choices(kind) is not None


class TypedColumn:
    def __init__(self, given: pd.Series | ArrowColumn, field: Field, notation: Notation, separator: str | None) -> None:
        """`separator` is None unless it is from delimited text."""
        self._given = given
        self._field = field
        self._kind = field.type
        self._notation = notation
        self._separator = separator

    def survey(self) -> Conventions:
        found = Conventions()
        if self._kind in NUMBERS and self._cast is None and self._is_text:
            marks = [mark for mark in self._notation.marks if numbers.all_match(self._digits, self._pattern(mark))]
            if len(marks) == 1:
                found.marks.update(marks)
        elif self._kind is float and self._is_text and not numbers.all_match(self._text, self._pattern(",")):
            found.marks.add(".")
        elif self._kind in (date, datetime) and self._cast is None and not self._format:
            found.orders = dates.orders(pc.unique(self._bare).drop_null().to_pylist())
        return found

    def converted(self, marks: set[str], orders: Mapping[str, str]) -> pd.Series:
        """A pandas column. `marks` and `orders` are what the file, or else its neighbours, have shown."""
        if not is_parsed(self._kind):
            return self._complete(self._untouched())
        if (values := self._cast) is None:
            values = self._numbers(marks) if self._kind in NUMBERS else self._each(self._bare, self._parser(orders))
        if isinstance(values, pa.Array):
            may_lack = self._field.optional or values.null_count
            values = frames.to_nullable(values) if may_lack else frames.to_series(values)
        return self._complete(values)

    def _complete(self, column: pd.Series) -> pd.Series:
        field = self._field
        if field.optional or not (missing := column.isna().to_numpy()).any():
            return column
        if field.default is None:
            raise BadValue(
                int(missing.argmax()), f"the value is missing. Fill it in, or write {field.type_name} | None"
            )
        values = column.astype(object).tolist()
        for row in np.flatnonzero(missing):
            values[row] = field.default()
        optional = field._replace(default=None, optional=any(value is None for value in values))
        return TypedColumn(pd.Series(values, dtype=object), optional, Notation({}), None).converted({"."}, {})

    def _untouched(self) -> pd.Series:
        if isinstance(self._given, pd.Series):
            return self._given.reset_index(drop=True)
        if self._separator and self._is_text:
            found = inference.examine(self._array, self._notation, self._separator)
            decision = inference.decide(self._field.name, found.evidence, (), self._notation, self._separator)
            return frames.to_series(inference.convert(self._array, decision, self._notation))
        is_nested = pa.types.is_nested(self._given.type)
        return pd.Series(self._given.to_pylist(), dtype=object) if is_nested else frames.to_series(self._given)

    @_cached
    def _array(self) -> pa.Array:
        array = self._given
        if isinstance(array, pd.Series):
            if array.dtype == object and pd.api.types.infer_dtype(array) != "string":
                array = array.map(lambda one: str(one.value if isinstance(one, Enum) else one), na_action="ignore")
                return pa.array(array.astype(object), TEXT, from_pandas=True)
            array = pa.array(array, from_pandas=True)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        if pa.types.is_floating(array.type) and pc.any(is_nan := pc.is_nan(array)).as_py():
            return pc.if_else(is_nan, None, array)
        # Old Parquet files hold text as bytes.
        is_bytes = array.type in (pa.binary(), pa.large_binary()) and is_parsed(self._kind)
        return array.cast(TEXT) if is_bytes or frames.is_text(array.type) or array.type == pa.null() else array

    @property
    def _is_text(self) -> bool:
        """Whether the values were written by somebody, and are not just our own spelling of typed ones."""
        is_objects = isinstance(self._given, pd.Series) and pd.api.types.infer_dtype(self._given) == "decimal"
        return self._array.type == TEXT and not is_objects

    @_cached
    def _text(self) -> pa.Array:
        array = self._array
        if array.type == TEXT:
            return array
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            return array.cast(TEXT)
        return pa.array([None if value is None else str(value) for value in array.to_pylist()], TEXT)

    @_cached
    def _bare(self) -> pa.Array:
        words = MISSING_WORDS - set(map(str.lower, choices(self._kind) or ()))
        return numbers.without(pc.utf8_trim_whitespace(self._text), words, any_case=True)

    @_cached
    def _digits(self) -> pa.Array:
        """Numbers without their one currency sign, and with an accountant's minus moved to the front."""
        text = self._bare
        if not numbers.any_match(text, f"[({_CURRENCIES}]|-$"):
            return text
        if sign := next((sign for sign in _CURRENCIES if pc.any(pc.match_substring(text, sign)).as_py()), None):
            text = pc.replace_substring_regex(text, f"^([-+(]?)[{sign}]\\s*|[\\s\u00a0]*[{sign}](\\)?)$", r"\1\2")
        return pc.replace_substring_regex(text, r"^\((.+)\)$|^([^-]+)-$", r"-\1\2")

    @_cached
    def _format(self) -> str | None:
        given = self._notation.date_format
        if isinstance(given, Mapping):
            given = given.get(self._field.name) or given.get(self._field.heading)
        found = self._field.metadata.get("format") or given
        return found if self._is_text and found not in ("ISO8601", "mixed") else None

    @_cached
    def _cast(self) -> pa.Array | None:
        """The column as an Arrow array of the right type, if a cast is all that it takes."""
        array, kind, types = self._array, self._kind, pa.types
        try:
            if kind is str:
                return self._text
            if kind in (int, float) and array.type == TEXT and array.null_count < len(array):
                if "." not in self._notation.marks or (array := numbers.plain(array, numbers.head(array))) is None:
                    return None
                may_group = self._separator not in (",", None) and types.is_floating(array.type)
                if may_group and numbers.all_match(self._text, self._pattern(",")):
                    return None
            if kind is int and (types.is_integer(array.type) or (types.is_floating(array.type) and not self._is_text)):
                return array.cast(pa.int64())
            if kind is float and (types.is_integer(array.type) or types.is_floating(array.type)):
                return array.cast(pa.float64())
            if (kind is bool and types.is_boolean(array.type)) or (kind is timedelta and types.is_duration(array.type)):
                return array
            if kind is datetime and types.is_timestamp(array.type):
                return array
            if kind in (date, datetime) and not self._format and (array.type == TEXT or types.is_temporal(array.type)):
                if array.type == TEXT and not all(re.match(r"\d{4}-\d\d-\d\d", one) for one in numbers.head(array)):
                    return None
                if getattr(array.type, "tz", None) or types.is_time(array.type) or types.is_duration(array.type):
                    return None
                moments = array.cast(pa.timestamp("us"))
                return moments if kind is datetime or pc.floor_temporal(moments, unit="day").equals(moments) else None
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
        return None

    def _pattern(self, mark: str) -> str:
        return pattern(mark, self._notation.thousands, padded=True)

    def _numbers(self, shown: set[str]) -> pa.Array | pd.Series:
        digits = self._digits
        marks = [mark for mark in self._notation.marks if numbers.all_match(digits, self._pattern(mark))]
        if not marks:
            fitting = [pc.match_substring_regex(digits, self._pattern(mark)) for mark in self._notation.marks]
            row = max(pc.index(fits, False).as_py() for fits in fitting)
            raise self._wrong(row)
        row = pc.index(pc.match_substring_regex(digits, "[.,]"), True).as_py()
        if len(marks) > 1 and row >= 0:
            has_comma = "," in digits[row].as_py()
            may_group = self._separator == ";" or (self._kind is int and self._separator != ",")
            if self._is_text and len(shown) == 1:
                marks = list(shown)
            elif not self._is_text or not (has_comma or may_group):
                marks = ["."]
            elif self._kind is int and has_comma and self._separator != ";":
                marks = ["."]  # in a whole number, a comma separates thousands
            else:
                raise BadValue(row, inference.unsettled(self._field.name, digits[row].as_py()).rstrip("."))
        spelled = numbers.normalised(digits, marks[0])
        if self._kind is float:
            return spelled.cast(pa.float64())
        if self._kind is Decimal:
            return self._each(spelled, Decimal)
        for kind in (pa.int64(), pa.uint64()):
            try:
                return spelled.cast(kind)
            except pa.ArrowInvalid:
                continue
        return self._each(spelled, _whole)

    def _parser(self, orders: Mapping[str, str]) -> Callable[[str], object]:
        kind, notation = self._kind, self._notation
        if (allowed := choices(kind)) is not None:
            folded = {spelling.casefold(): value for spelling, value in allowed.items()}
            return lambda text: allowed[text] if text in allowed else folded[text.casefold()]
        if kind is bool:
            own = dict.fromkeys(notation.trues, True) | dict.fromkeys(notation.falses, False)
            return lambda text: own[text] if text in own else _TRUTH[text.lower()]
        if kind is timedelta:
            return durations.parse_duration
        if kind is time:
            return dates.parse_time
        if kind not in (date, datetime):
            return kind  # type: ignore[no-any-return]
        order = next(iter(orders), None)
        if notation.dayfirst is not None:
            order = dates.DAY_FIRST if notation.dayfirst else dates.MONTH_FIRST

        def moment(text: str) -> datetime:
            found = dates.parse(text, order, self._format)
            if kind is date and found.time() != time():
                raise ValueError
            if kind is date:
                return found.replace(tzinfo=None)
            return found.astimezone(UTC) if found.tzinfo else found

        return moment

    def _each(self, text: pa.Array, parse: Callable[[str], Any]) -> pa.Array | pd.Series:
        """`parse` of each distinct value."""
        encoded = text.dictionary_encode()
        values = []
        for code, spelling in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(value := parse(spelling))
            except (_TooLarge, ValueError, KeyError, ArithmeticError) as error:
                raise self._unparsed(pc.index(encoded.indices, code).as_py(), spelling, error) from None
            if self._kind is datetime and bool(value.tzinfo) != bool(values[0].tzinfo):
                problem = f"{spelling!r} and earlier values differ in having a time zone. Give all or none one"
                raise BadValue(pc.index(encoded.indices, code).as_py(), problem)
        if (kind := self._arrow_type(values)) is not None:
            return pa.array(values, kind).take(encoded.indices)
        objects = np.fromiter([*values, None], dtype=object)
        return pd.Series(objects[encoded.indices.fill_null(-1).to_numpy()], dtype=object)

    def _arrow_type(self, values: list[Any]) -> pa.DataType | None:
        if self._kind is datetime:
            return pa.timestamp("us", "UTC" if values and values[0].tzinfo else None)
        if allowed := choices(self._kind):
            kinds = set(map(type, allowed.values()))
            return {str: TEXT, int: pa.int64()}.get(kinds.pop()) if len(kinds) == 1 else None
        return _ARROW_TYPES.get(self._kind)

    def _unparsed(self, row: int, spelling: str, error: Exception) -> BadValue:
        if isinstance(error, dates.Ambiguous):
            return BadValue(
                row,
                f"nothing shows whether {spelling!r} has its day or its month first. Give the format: "
                f'the load option date_format="{dates.DAY_FIRST}" or "{dates.MONTH_FIRST}"',
            )
        if isinstance(error, dates.OtherOrder):
            problem = f"{spelling!r} has its day and month in the other order than the rest. Write all one way"
            return BadValue(row, problem)
        if isinstance(error, _TooLarge):
            return BadValue(row, f"{spelling!r:.80} does not fit in 64 bits. Make the field a str or a Decimal")
        return self._wrong(row)

    def _wrong(self, row: int) -> BadValue:
        if allowed := choices(self._kind):
            wanted = f"one of {', '.join(dict.fromkeys(map(str, allowed.values())))}"
        else:
            wanted = _WANTED.get(self._kind, f"a {self._field.type_name}")
        if self._format:
            wanted += f" in the format {self._format}"
        return BadValue(row, f"{self._text[row].as_py()!r:.80} is not {wanted}. Fix the value, or the field's type")


def _whole(text: str) -> int:
    number = Decimal(text)
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError
    if not -(2**63) <= number < 2**63:
        raise _TooLarge
    return int(number)

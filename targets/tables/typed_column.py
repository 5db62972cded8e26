"""One column as a field's type. Nothing is rounded, cut or guessed: a value fits, or is named in an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.csv.options import Options
from targets.tables import frames
from targets.tables.frames import TEXT
from targets.tables.parsing import dates, durations, inference, numbers
from targets.tables.parsing.spelling import MISSING_WORDS, pattern
from targets.tables.schema import Field

NUMBERS = (int, float, Decimal)
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", "off"], False
)
_WANTED = {int: "a whole number", float: "a number", Decimal: "a number", bool: "true or false", date: "a date"}
_WANTED |= {datetime: "a date and time", time: "a time of day", timedelta: "a duration"}
_CURRENCIES = "$€£¥₹"


class Misfit(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class _TooLarge(Exception):
    pass


class _Cached:
    """`functools.cached_property`, without the lock that all instances share in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Any:
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class Habits:
    """What a file's values have shown of how it writes one column."""

    def __init__(self) -> None:
        self.marks: set[str] = set()
        self.orders: dict[str, str] = {}


def choices(kind: Any) -> dict[str, Any] | None:
    """An Enum's or Literal's values, by their spellings."""
    if get_origin(kind) is Literal:
        return {str(value): value for value in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        members = kind.__members__.items()
        return {name: one.value for name, one in members} | {str(one.value): one.value for _, one in members}
    return None


def is_parsed(kind: Any) -> bool:
    is_named = isinstance(kind, type) and issubclass(kind, UUID | PurePath)
    return kind is str or kind in _WANTED or is_named or choices(kind) is not None


class Column:
    def __init__(self, given: Any, field: Field, options: Options, separator: str | None) -> None:
        """`given` is a pandas or an Arrow column; `separator` is None unless it is from delimited text."""
        self._given = given
        self._field = field
        self._kind = field.type
        self._options = options
        self._separator = separator

    def survey(self) -> Habits:
        habits = Habits()
        if self._kind in NUMBERS and self._quick is None and self._is_text:
            marks = [mark for mark in self._options.marks if numbers.all_match(self._digits, self._pattern(mark))]
            habits.marks |= set(marks) if len(marks) == 1 else set()
        elif self._kind is float and self._is_text and not numbers.all_match(self._text, self._pattern(",")):
            habits.marks.add(".")
        elif self._kind in (date, datetime) and self._quick is None and not self._format:
            habits.orders = dates.orders(pc.unique(self._bare).drop_null().to_pylist())
        return habits

    def converted(self, marks: set[str], orders: Mapping[str, str]) -> Any:
        """A pandas column. `marks` and `orders` are what the file, or else its neighbours, have shown."""
        if not is_parsed(self._kind):
            return self._complete(self._untouched())
        if (values := self._quick) is None:
            values = self._numbers(marks) if self._kind in NUMBERS else self._each(self._bare, self._parser(orders))
        if isinstance(values, pa.Array):
            may_lack = self._field.optional or values.null_count
            values = frames.to_nullable(values) if may_lack else frames.to_series(values)
        return self._complete(values)

    def _complete(self, column: Any) -> Any:
        field = self._field
        if field.optional or not (missing := column.isna().to_numpy()).any():
            return column
        if field.default is None:
            raise Misfit(missing.argmax(), f"the value is missing. Fill it in, or write {field.type_name} | None")
        values = column.astype(object).tolist()
        for row in np.flatnonzero(missing):
            values[row] = field.default()
        optional = field._replace(default=None, optional=any(value is None for value in values))
        return Column(pd.Series(values, dtype=object), optional, Options({}), None).converted({"."}, {})

    def _untouched(self) -> Any:
        if isinstance(self._given, pd.Series):
            return self._given.reset_index(drop=True)
        if self._separator and self._is_text:
            found = inference.examine(self._array, self._options, self._separator)
            decision = inference.decide(self._field.name, found.evidence, (), self._options, self._separator)
            return frames.to_series(inference.convert(self._array, decision, self._options))
        is_nested = pa.types.is_nested(self._given.type)
        return pd.Series(self._given.to_pylist(), dtype=object) if is_nested else frames.to_series(self._given)

    @_Cached
    def _array(self) -> Any:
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
        is_bytes = array.type in (pa.binary(), pa.large_binary()) and is_parsed(
            self._kind
        )  # text, in old Parquet files
        return array.cast(TEXT) if is_bytes or frames.is_text(array.type) or array.type == pa.null() else array

    @property
    def _is_text(self) -> bool:
        """Whether the values were written by somebody, and are not just our own spelling of typed ones."""
        is_objects = isinstance(self._given, pd.Series) and pd.api.types.infer_dtype(self._given) == "decimal"
        return self._array.type == TEXT and not is_objects

    @_Cached
    def _text(self) -> Any:
        array = self._array
        if array.type == TEXT:
            return array
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            return array.cast(TEXT)
        return pa.array([None if value is None else str(value) for value in array.to_pylist()], TEXT)

    @_Cached
    def _bare(self) -> Any:
        words = MISSING_WORDS - set(map(str.lower, choices(self._kind) or ()))
        return numbers.without(pc.utf8_trim_whitespace(self._text), words, any_case=True)

    @_Cached
    def _digits(self) -> Any:
        """Numbers without their one currency sign, and with an accountant's minus moved to the front."""
        text = self._bare
        if not numbers.any_match(text, f"[({_CURRENCIES}]|-$"):
            return text
        signs = [sign for sign in _CURRENCIES if pc.any(pc.match_substring(text, sign)).as_py()]
        for sign in signs[:1]:
            text = pc.replace_substring_regex(text, f"^([-+(]?)[{sign}]\\s*|[\\s\u00a0]*[{sign}](\\)?)$", r"\1\2")
        return pc.replace_substring_regex(text, r"^\((.+)\)$|^([^-]+)-$", r"-\1\2")

    @_Cached
    def _format(self) -> str | None:
        given = self._options.get("date_format")
        if isinstance(given, Mapping):
            given = given.get(self._field.name) or given.get(self._field.heading)
        found = self._field.metadata.get("format") or given
        return found if self._is_text and found not in ("ISO8601", "mixed") else None

    @_Cached
    def _quick(self) -> Any:
        """The column as an Arrow array of the right type, if a cast is all that it takes."""
        array, kind, types = self._array, self._kind, pa.types
        try:
            if kind is str:
                return self._text
            if kind in (int, float) and array.type == TEXT and array.null_count < len(array):
                if "." not in self._options.marks or (array := numbers.plain(array, numbers.head(array))) is None:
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
        return pattern(mark, self._options.get("thousands"), padded=True)

    def _numbers(self, shown: set[str]) -> Any:
        digits = self._digits
        marks = [mark for mark in self._options.marks if numbers.all_match(digits, self._pattern(mark))]
        if not marks:
            fitting = [pc.match_substring_regex(digits, self._pattern(mark)) for mark in self._options.marks]
            row = max(pc.index(fits, False).as_py() for fits in fitting)
            raise self._wrong(row)
        row = pc.index(pc.match_substring_regex(digits, "[.,]"), True).as_py()
        if len(marks) > 1 and row >= 0:
            has_comma = "," in digits[row].as_py()
            if self._is_text and len(shown) == 1:
                marks = list(shown)
            elif not self._is_text or not (has_comma or (self._kind is int and self._separator != ",")):
                marks = ["."]
            elif self._kind is int and has_comma and self._separator != ";":
                marks = ["."]  # in a whole number, a comma separates thousands
            else:
                raise Misfit(row, inference.unsettled(self._field.name, digits[row].as_py()).rstrip("."))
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

    def _parser(self, orders: Mapping[str, str]) -> Callable[[str], Any]:
        kind, options = self._kind, self._options
        if (allowed := choices(kind)) is not None:
            folded = {spelling.casefold(): value for spelling, value in allowed.items()}
            return lambda text: allowed[text] if text in allowed else folded[text.casefold()]
        if kind is bool:
            own = dict.fromkeys(options.trues, True) | dict.fromkeys(options.falses, False)
            return lambda text: own[text] if text in own else _TRUTH[text.lower()]
        if kind is timedelta:
            return durations.parse_duration
        if kind is time:
            return dates.parse_time
        if kind not in (date, datetime):
            return kind  # type: ignore[no-any-return]
        order = next(iter(orders), None)
        if "dayfirst" in options.given:
            order = dates.DAY_FIRST if options.given["dayfirst"] else dates.MONTH_FIRST

        def moment(text: str) -> datetime:
            found = dates.parse(text, order, self._format)
            if kind is date and found.time() != time():
                raise ValueError
            return found.replace(tzinfo=None) if kind is date else found.astimezone(UTC) if found.tzinfo else found

        return moment

    def _each(self, text: Any, parse: Callable[[str], Any]) -> Any:
        """`parse` of each distinct value."""
        encoded = text.dictionary_encode()
        values = []
        for code, spelling in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(value := parse(spelling))
                if self._kind is datetime and bool(value.tzinfo) != bool(values[0].tzinfo):
                    problem = f"{spelling!r} and earlier values differ in having a time zone. Give all or none one"
                    raise Misfit(pc.index(encoded.indices, code).as_py(), problem)
            except dates.Ambiguous:
                raise Misfit(
                    pc.index(encoded.indices, code).as_py(),
                    f"nothing shows whether {spelling!r} has its day or its month first. Give the format: "
                    f'the load option date_format="{dates.DAY_FIRST}" or "{dates.MONTH_FIRST}"',
                ) from None
            except dates.OtherOrder:
                problem = f"{spelling!r} has its day and month in the other order than the rest. Write all one way"
                raise Misfit(pc.index(encoded.indices, code).as_py(), problem) from None
            except _TooLarge:
                problem = f"{spelling!r:.80} does not fit in 64 bits. Make the field a str or a Decimal"
                raise Misfit(pc.index(encoded.indices, code).as_py(), problem) from None
            except (ValueError, KeyError, ArithmeticError):
                raise self._wrong(pc.index(encoded.indices, code).as_py()) from None
        known = {int: pa.int64(), bool: pa.bool_(), timedelta: pa.duration("us"), date: pa.timestamp("us")}
        known[datetime] = pa.timestamp("us", "UTC" if values and getattr(values[0], "tzinfo", None) else None)
        kinds = {type(value) for value in (choices(self._kind) or {}).values()}
        kind = TEXT if kinds == {str} else pa.int64() if kinds == {int} else known.get(self._kind)
        if kind is not None:
            return pa.array(values, kind).take(encoded.indices)
        objects = np.fromiter([*values, None], dtype=object)
        return pd.Series(objects[encoded.indices.fill_null(-1).to_numpy()], dtype=object)

    def _wrong(self, row: int) -> Misfit:
        allowed = choices(self._kind)
        wanted = (
            f"one of {', '.join(dict.fromkeys(map(str, allowed.values())))}" if allowed else _WANTED.get(self._kind)
        )
        wanted = f"{wanted or f'a {self._field.type_name}'}{f' in the format {self._format}' if self._format else ''}"
        return Misfit(row, f"{self._text[row].as_py()!r:.80} is not {wanted}. Fix the value, or the field's type")


def _whole(text: str) -> int:
    number = Decimal(text)
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError
    if not -(2**63) <= number < 2**63:
        raise _TooLarge
    return int(number)

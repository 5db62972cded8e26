"""What a database says of a table and its columns, and which values those would change without a word."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from datetime import datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from dbnd_like.connectors.hooks.rows import Column

_NUMBERS = ("int", "float", "decimal")
_TIME_OF_DAY = re.compile(r"\d[ T]\s*(?![0:.]+(?:[-+Z ]|$))\d\d?:\d")
_OFFSET = re.compile(r"\d:\d\d(?:\.\d+)?\s*[-+](?!00(?::?00)?\s*$)\d\d")
_FLOAT_NOISE = 1e-14


class ColumnType(NamedTuple):
    name: str
    kind: str | None  # as in `Column`; None for a type that we do not know
    sql: str  # the database's own name for it
    scale: int | None = None  # the digits that it keeps after the point, of a number or a second
    is_single: bool = False  # a float of 32 bits
    is_comparable: bool = True  # the database compares its values as we do those that we read

    def fitted(self, column: Column) -> Column:
        """Raises HookError for a value that would be rounded or cut."""
        column = column.fitted(self.kind)
        if (changes := self._test(column.kind)) and (
            changed := next((one for one in column.values if one is not None and changes(one)), None)
        ) is not None:
            raise column.refusal(self.sql, changed)
        return column

    def takes(self, column: Column) -> bool:
        """Whether the values would come back as what they are. Raises as `fitted` does."""
        self.fitted(column)
        return column.is_blank or self.kind == column.kind or (self.kind in _NUMBERS and column.kind in _NUMBERS)

    def _test(self, given: str) -> Callable[[Any], object] | None:
        """For values of the kind `given`: whether one would change."""
        scale = 0 if self.kind == "int" else self.scale
        if self.kind in ("int", "decimal") and scale is not None and given in ("float", "decimal", "text", "any"):
            return lambda value: _is_rounded(value, scale)
        if self.is_single and given in (*_NUMBERS, "text", "any"):
            return _outdoes_singles
        if self.kind == "bool" and given in _NUMBERS:
            return lambda value: value not in (0, 1)
        if self.kind == "date" and given == "text":
            return _TIME_OF_DAY.search
        if self.kind == "datetime" and given == "text":
            return _OFFSET.search
        if self.kind == "time" and given in ("datetime", "instant"):
            return lambda value: True
        if self.kind in ("datetime", "instant", "time") and scale is not None and scale < 6:
            return lambda value: isinstance(value, datetime | time) and value.microsecond % 10 ** (6 - scale)
        return None


class Definition(NamedTuple):
    name: str
    schema: str
    is_view: bool
    columns: dict[str, ColumnType]  # by their names, as `folded` gives them
    key: list[str]  # the primary one


def _is_rounded(value: object, scale: int) -> bool:
    if isinstance(value, float):  # 0.1 + 0.2 is 0.30 to all intents
        return abs(round(value, scale) - value) > _FLOAT_NOISE * min(abs(value), 1e6)
    try:
        _, digits, exponent = Decimal(value).as_tuple() if isinstance(value, Decimal | str) else (0, (), 0)
    except InvalidOperation:  # the database will say so
        return False
    return isinstance(exponent, int) and exponent < -scale and any(digits[exponent + scale :])


def _outdoes_singles(value: Any) -> bool:
    """Unless it is such a float, or the few digits by which one is shown."""
    try:
        number = float(value)
        single = struct.unpack("f", struct.pack("f", number))[0]
    except (ValueError, TypeError, OverflowError):
        return False
    return number == number and number not in (single, *(float(f"{single:.{digits}g}") for digits in (6, 7, 8, 9)))

"""Dates and times in their usual spellings. Which of day and month comes first is never guessed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, time
from functools import cache, lru_cache
from typing import Any, cast

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"

_NUMERIC = re.compile(
    r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*[.,]?\s+)?"
    r"(\d{1,4})([-/. ])\s?(\d{1,2})\2\s?(\d{4}|\d{1,2})\.?(?:(?:,?\s+|T)(.+))?"
)
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d{4}.*(?:utc|gmt)", re.IGNORECASE)


def orders(texts: Iterable[str]) -> dict[str, str]:
    """The orders that some value proves, each with such a value."""
    found: dict[str, str] = {}
    for text in texts:
        if (parts := _NUMERIC.fullmatch(text)) and len(parts[1]) < 3:
            first, second = int(parts[1]), int(parts[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                found.setdefault(DAY_FIRST if first > 12 else MONTH_FIRST, text)
    return found


class Ambiguous(ValueError):
    pass


class OtherOrder(ValueError):
    pass


def parse(text: str, order: str | None, format: str | None = None) -> datetime:
    if format:
        return datetime.strptime(text, format)
    parts = _NUMERIC.fullmatch(text)
    if not parts:
        return _written_out(text) if _MONTH.search(text) else datetime.fromisoformat(text)
    first, separator, second, last, clock = parts.groups()
    if len(first) == 4:
        year, month, day = int(first), int(second), int(last)
    elif len(first) == 3 or len(last) == 1:
        raise ValueError
    else:
        order = order or (DAY_FIRST if separator == "." or int(first) == int(second) else None)
        if order is None:
            raise Ambiguous if 0 < int(first) <= 12 and 0 < int(second) <= 12 else ValueError
        day, month = (int(first), int(second)) if order == DAY_FIRST else (int(second), int(first))
        if day <= 12 < month <= 31:
            raise OtherOrder
        year = int(last) if len(last) == 4 else datetime.strptime(last, "%y").year
    midnight = datetime(year, month, day)
    return datetime.combine(midnight, parse_time(clock)) if clock else midnight


@lru_cache(maxsize=100_000)
def parse_time(text: str) -> time:
    if not re.search(r"\d:\d|[ap]\.?m", text, re.IGNORECASE):
        raise ValueError
    try:
        return time.fromisoformat(text)
    except ValueError:
        return _written_out(f"1 Jan 2000 {text}").timetz()


@cache
def _parser() -> Any:
    from dateutil import parser

    class Years(parser.parserinfo):  # type: ignore[misc]
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """As in a date of numbers. dateutil's own rule changes with the day on which it runs."""
            return year if century_specified or year > 99 else datetime.strptime(f"{year:02}", "%y").year

    return parser.parser(Years())


def _written_out(text: str) -> datetime:
    text = re.sub(r"(?i)(?:GMT|UTC)(?=[-+]\d)", "", text)  # dateutil would take GMT+2 for two hours behind
    # Under two defaults, a value that lacks its day, month or year comes out differently.
    first, second = (
        _parser().parse(text, default=datetime(n, n - 2000, n - 2000), tzinfos=_zone) for n in (2001, 2003)
    )
    if first != second:
        raise ValueError
    return cast(datetime, first)


def _zone(name: str | None, offset: int | None) -> object:
    if name and offset is None:
        raise ValueError  # CST and its like stand for several zones
    return offset

"""Text to a scalar of a declared type. The hint decides; nothing is guessed."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def parse_duration(text: str) -> timedelta:
    """As in a table; but a bare number is seconds, and case does not matter."""
    if re.fullmatch(r"-?\d+(\.\d+)?", text.strip()):
        return timedelta(seconds=float(text))
    from targets.tables.parsing import durations  # few runs need it

    return durations.parse_duration(text.lower())


def seconds(duration: float | str | timedelta) -> float:
    if isinstance(duration, str):
        duration = parse_duration(duration)
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


def _parse_date(text: str) -> date:
    days_ago = {"today": 0, "yesterday": 1}.get(text)
    return date.fromisoformat(text) if days_ago is None else date.today() - timedelta(days_ago)


_PARSERS: dict[Any, tuple[Callable[[str], Any], str]] = {
    int: (int, "a whole number, such as 3"),
    float: (float, "a number, such as 0.5"),
    complex: (complex, "a complex number, such as 1+2j"),
    bool: (lambda text: _BOOLEANS[text.lower()], "true or false"),
    date: (_parse_date, "a date, such as 2026-03-31"),
    datetime: (datetime.fromisoformat, "a date and time, such as 2026-03-31T12:00"),
    time: (time.fromisoformat, "a time, such as 12:00"),
    timedelta: (parse_duration, "a duration, such as 90s, 1h30m or 2d"),
}
_FROM_TEXT = {
    "Decimal": "a decimal number, such as 19.99",
    "Fraction": "a fraction",
    "UUID": "a UUID",
    "Timestamp": "a time",
}


def scalar_parser(hint: object) -> tuple[Callable[[str], Any], str] | None:
    """How to parse text for a hint, and what to ask for when that fails."""
    if not isinstance(hint, type):
        return None
    if hint.__name__ in _FROM_TEXT and hint.__module__.partition(".")[0] in ("decimal", "fractions", "uuid", "pandas"):
        return hint, _FROM_TEXT[hint.__name__]
    return _PARSERS.get(hint)

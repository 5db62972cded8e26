"""Keys from words on a command line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any
from uuid import UUID

from targets.errors import closest
from targets.sharded import columns
from targets.sharded.errors import BadLookupError
from targets.sharded.manifest import Manifest
from targets.tables.parsing.durations import parse_duration


def _moment(text: str) -> object:
    datetime.fromisoformat(text)  # pandas would guess at other spellings, but only it keeps nanoseconds
    return import_module("pandas").Timestamp(text)


def _duration(text: str) -> timedelta:
    """pandas misreads some spellings, but only it keeps nanoseconds."""
    if re.fullmatch(r"-?\d+ ?ns|(?:-?\d+ days? \+?)?\d+:\d\d:\d\d\.\d{7,9}", text):
        span: timedelta = import_module("pandas").Timedelta(text)
        return span
    return parse_duration(text)


_PARSERS: dict[type, tuple[Callable[[str], Any], str]] = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    Decimal: (Decimal, "a number"),
    bool: (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
    bytes: (bytes.fromhex, "hexadecimal digits"),
    UUID: (UUID, "a UUID"),
    date: (date.fromisoformat, "a date such as 2026-01-31"),
    datetime: (_moment, "a time such as 2026-01-31T12:00:00"),
    time: (time.fromisoformat, "a time such as 12:00:00"),
    timedelta: (_duration, "a duration such as 90min"),
}


def parse_key(manifest: Manifest, words: Sequence[str], nulls: Sequence[str] = ()) -> dict[str, Any]:
    """`COLUMN=VALUE` names its column, and plain values fill the others in key order. Each is read by its type."""
    fields = {field.name: field for field in columns.record_fields(manifest.schema)}
    named: list[tuple[str, str | None]] = [(name, None) for name in nulls]
    named += [word.partition("=")[::2] for word in words if "=" in word]
    plain = [word for word in words if "=" not in word]
    free = [name for name in manifest.key if name not in dict(named)]
    if len(plain) > len(free):
        advice = (
            f"The key is: {', '.join(manifest.key)}." if manifest.key else "The table has no key: use COLUMN=VALUE."
        )
        raise BadLookupError(f"there is no key column for the value {plain[len(free)]!r}. {advice}")
    key = {}
    for name, text in [*named, *zip(free, plain, strict=False)]:
        if name not in fields:
            raise BadLookupError(
                f"there is no column {name!r}. {closest(name, manifest.key or fields)} "
                "A value that contains = must be given as COLUMN=VALUE."
            )
        if name in key:
            raise BadLookupError(f"key column {name!r} is given twice. Give it once.")
        parse, wanted = _PARSERS.get(columns.python_type(fields[name]), (str, "text"))
        try:
            key[name] = None if text is None else parse(text)
        except (ValueError, KeyError, ArithmeticError):
            raise BadLookupError(f"key column {name!r} cannot take {text!r}. Give {wanted}.") from None
    return key

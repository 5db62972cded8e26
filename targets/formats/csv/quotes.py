"""Quotes that break the standard. Parsers take them for quoting all the same, and lose rows or characters."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from targets.formats.headers import is_figure

UNCLOSED = (
    "opens a quote that is not closed. Close it, or double it; or give the load option quoting=3 "
    "to read quotes as plain characters."
)
_ESCAPES = 'Give the load option escapechar="\\\\".'
_SINGLE = 'Give the load option quotechar="\'"'
ABOUT_SINGLE = f"its text is in single quotes. {_SINGLE} to remove them, or quotechar='\"' to keep them."
_QUOTED = '"(?:[^"]|"")*+"'
_QUOTE = ord('"')


def fields(record: str, separator: str) -> list[str]:
    """As they are written, with their quotes."""
    edge = re.escape(separator)
    return re.findall(f"(?:^|{edge}) *((?:{_QUOTED})?[^{edge}\\r\\n]*)", record)


def is_only_opened(field: str) -> bool:
    """Whether it goes on after its closing quote, as `"Blue" is a colour` does. Its quotes are then a part of it."""
    return re.match(f"{_QUOTED} *[^ ]", field) is not None


def any_only_opened(text: str, separator: str) -> bool:
    edge = re.escape(separator) + r"\r\n"
    return any(re.findall(f'"(?<![^{edge} ]")(?:[^"]++|"")*+" *+([^{edge}]?)', text))


def check_closing(codes: np.ndarray, separator: int, is_inside: bool = False) -> tuple[bool, bool]:
    """A glance: whether every closing quote ends its field, and whether the bytes end inside quotes.

    The last byte is only what follows the others.
    """
    places = np.flatnonzero(codes[:-1] == _QUOTE)
    after = codes[1:].take(places[0 if is_inside else 1 :: 2])
    are_sound = ((after == separator) | (after == _QUOTE) | (after == ord("\n")) | (after == ord("\r"))).all()
    return bool(are_sound), is_inside != bool(len(places) % 2)


def problem(lines: Sequence[str], separator: str, width: int) -> str | None:
    """What is wrong with the quotes of one record, as the end of a sentence about its line."""
    opened = [field for field in fields("".join(lines), separator) if is_only_opened(field)]
    if any(re.match(r'"(?:[^"]|"")*+(?<=\\)"', field) for field in opened):
        return f"has a backslash before a quote. {_ESCAPES}"
    if any("\n" in field or "\r" in field for field in opened):
        return UNCLOSED
    if _are_rows(lines, separator, width):
        return (
            f"opens a quote that takes in the next {len(lines) - 1:,} of its rows. Give the load option quoting=3 "
            "to read quotes as plain characters, or quoting=0 if this is one value."
        )
    return None


def may_fold_rows(text: str, separator: str, width: int) -> bool:
    """Whether `problem` has a record of several lines to find."""
    edge = re.escape(separator) + r"\r\n"
    for value in re.findall(f'"(?<![^{edge}]")((?:[^"]++|"")*+)"', text):
        if (breaks := value.count("\n") or value.count("\r")) and value.count(separator) == breaks * (width - 1):
            return True
    return False


def advice(record: str, separator: str) -> str:
    """For a record that does not fit, if its quotes may be why."""
    if '\\"' in record:
        return f"It has a backslash before a quote. {_ESCAPES}"
    return f"It has text in single quotes. {_SINGLE}." if re.search(_in_single(separator), record) else ""


def are_single(text: str, separator: str) -> bool:
    """Whether all the words of some lines are in single quotes."""
    rest, count = re.subn(_in_single(separator), "", text) if "'" in text else (text, 0)
    return count > 0 and all(is_figure(cell) for cell in re.findall(f"[^{re.escape(separator)}\\s]+", rest))


def _in_single(separator: str) -> str:
    edge = re.escape(separator) + r"\r\n"
    return f"(?<![^{edge}]) *'(?:[^'\\r\\n]|'')*'(?![^{edge}])"


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether each line of a record is a row in its own right: two stray quotes have then met."""
    rows = [line.split(separator) for line in lines if line.strip()]
    if len(rows) < 2 or width < 2 or any(len(row) != width for row in rows) or '""' in "".join(lines):
        return False
    if any(sum(bool(cell.strip('" \r\n')) for cell in row) < 2 for row in rows):
        return False
    if separator == "\t":  # which people do not put into text
        return True
    is_prose = any(f"{separator} " in line for line in lines[1:])
    return not is_prose and (len(rows) > 3 or any(all(map(is_figure, cells)) for cells in zip(*rows, strict=True)))

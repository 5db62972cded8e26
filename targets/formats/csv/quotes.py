"""Quotes that break the standard. Parsers take them for quoting all the same, and lose rows or characters."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from targets.errors import TargetError
from targets.formats.headers import cells_of, is_figure
from targets.tables.parsing.spelling import MISSING_WORDS

UNCLOSED = (
    "opens a quote that is not closed. Close it, or double it; or give the load option quoting=3 "
    "to read quotes as plain characters."
)
_ESCAPES = 'Give the load option escapechar="\\\\".'
_SINGLE = 'Give the load option quotechar="\'"'
NULLS = ("NA", "NULL", "\\N")  # as R and databases write a missing value: bare, where all text is in quotes
NEEDLESS = re.compile(r'"[\w.+-]+"')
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
    marks = _bits(codes[:-1] == _QUOTE)
    inside = marks.copy()  # each bit becomes the parity of the quotes up to it: within its word, then from the start
    for step in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(step)
    is_odd = np.logical_xor.accumulate(np.append(is_inside, inside.view(np.int64) < 0))
    inside ^= (-is_odd[:-1].astype(np.int64)).view(np.uint64)
    unexplained = marks & ~inside  # the closing quotes, less those that something rightly follows
    for edge in (separator, ord("\n"), ord("\r"), _QUOTE):
        if unexplained.any():
            unexplained &= ~_bits(codes[1:] == edge)
    return not unexplained.any(), bool(is_odd[-1])


def _bits(mask: np.ndarray) -> np.ndarray:
    """As words of 64, which take a fraction of the time that a list of the quotes' places would."""
    packed = np.packbits(mask, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def problem(lines: Sequence[str], separator: str, width: int) -> str | None:
    """What is wrong with the quotes of one record, as the end of a sentence about its line."""
    opened = [field for field in fields("".join(lines), separator) if is_only_opened(field)]
    if any('\\"' in field for field in opened):
        return f"has a backslash before a quote. {_ESCAPES}"
    if any("\n" in field or "\r" in field for field in opened):
        return UNCLOSED
    if _are_rows(lines, separator, width) and may_fold_rows("".join(lines), separator, width):
        return (
            f"opens a quote that takes in the next {len(lines) - 1:,} of its rows. Give the load option quoting=3 "
            "to read quotes as plain characters, or quoting=0 if this is one value."
        )
    return None


def may_fold_rows(text: str, separator: str, width: int) -> bool:
    """Whether some value in quotes has as many separators as whole rows would have."""
    edge = re.escape(separator) + r"\r\n"
    for value in re.findall(f'"(?<![^{edge}]")((?:[^"]++|"")*+)"', text):
        breaks = len(re.findall(r"[\r\n]+", value)) if separator in value else 0  # an empty line is no row
        if breaks and value.count(separator) == breaks * (width - 1):
            return True
    return False


def advice(record: str, separator: str) -> str:
    """For a record that does not fit, if its way of quoting may be why."""
    for character, name in (('"', "quote"), (separator, "separator"), ("\n", "line break"), ("\r", "line break")):
        if f"\\{character}" in record:
            return f"It has a backslash before a {name}. {_ESCAPES}"
    return f"It has text in single quotes. {_SINGLE}." if re.search(_in_single(separator), record) else ""


def check_single(header: str, body: str, separator: str) -> None:
    if _are_single(header, separator) or _are_single(body, separator):
        escapes = ' with escapechar="\\\\"' if "\\'" in body else ""
        raise TargetError(
            f"its text is in single quotes. {_SINGLE}{escapes} to remove them, or quotechar='\"' to keep them."
        )


def are_on_all_text(header: str, body: str, separator: str) -> bool:
    """Whether a file's first lines show that its writer quotes text even where there is no need."""
    if not (NEEDLESS.search(header) and '"' in body):
        return False
    return _has_no_words(re.sub(_QUOTED, "", header + body.replace('\\"', "")), separator)


def check_spaced(header: str) -> None:
    """Of a file that seems to have one column."""
    if re.fullmatch(f"{_QUOTED}(?: {_QUOTED})+", header.strip()):
        raise TargetError('its columns are separated by spaces. Give the load option sep=" ".')


def _has_no_words(text: str, separator: str) -> bool:
    cells = re.findall(f"[^{re.escape(separator)}\\s]+", text)
    return all(is_figure(cell) or cell.lower() in MISSING_WORDS or cell.lstrip("-") == "Inf" for cell in cells)


def _are_single(text: str, separator: str) -> bool:
    """Whether all the words of some lines are in single quotes."""
    rest, count = re.subn(_in_single(separator), "", text) if "'" in text else (text, 0)
    return count > 0 and _has_no_words(rest, separator)


def _in_single(separator: str) -> str:
    edge = re.escape(separator) + r"\r\n"
    return f"(?<![^{edge}]) *'(?:[^'\\r\\n]|''|(?<=\\\\)')*'(?![^{edge}])"


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether each line of a record is a row in its own right: two stray quotes have then met."""
    rows = [line.split(separator) for line in lines if line.strip()]
    if len(rows) < 2 or width < 2 or any(len(row) != width for row in rows):
        return False
    if separator == "\t":  # which people do not put into text. There, a quote alone is a word, as in a tagged corpus.
        return all(len(cells_of(row)) > 1 for row in rows)
    if '""' in "".join(lines) or any(sum(bool(cell.strip('" \r\n')) for cell in row) < 2 for row in rows):
        return False
    is_prose = any(f"{separator} " in line for line in lines[1:])
    return not is_prose and (len(rows) > 3 or any(all(map(is_figure, cells)) for cells in zip(*rows, strict=True)))

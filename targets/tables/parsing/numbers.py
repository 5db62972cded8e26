"""Numbers in Arrow columns of text."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.tables.frames import EXACT

_PROBE = 16  # values tried in Python before a whole column is

_PLAIN = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_ZERO, _MINUS, _NINE = b"0-9"


def head(column: pa.Array) -> list[str]:
    """The first few values that are not missing."""
    values = [value for value in column[:_PROBE].to_pylist() if value is not None]
    return values or column.drop_null()[:_PROBE].to_pylist()


def all_match(column: pa.Array, regex: str) -> bool:
    if not all(re.search(regex, value) for value in head(column)):
        return False
    return bool(pc.all(pc.match_substring_regex(column, regex), min_count=0).as_py())


def any_match(column: pa.Array, regex: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, regex), min_count=0).as_py())


def without(column: pa.Array, words: Collection[str], *, any_case: bool = False) -> pa.Array:
    """The column with these words made missing."""
    is_word = pc.is_in(pc.ascii_lower(column) if any_case else column, pa.array(list(words), column.type))
    return pc.if_else(is_word, pa.scalar(None, column.type), column) if pc.any(is_word).as_py() else column


def plain(column: pa.Array, first: list[str]) -> pa.Array | None:
    """The usual case, quickly: int64 or float64 if each value is spelled as Python would take it, else None."""
    if not all(map(_PLAIN.fullmatch, first)):
        return None
    are_whole = all(value.lstrip("-").isdigit() for value in first)
    kinds = [pa.int64(), pa.float64()] if are_whole else [pa.float64()]
    for kind in kinds:
        try:
            numbers = column.cast(kind)
        except pa.ArrowInvalid:
            continue
        if kind == pa.float64():
            values = (numbers.fill_null(0) if numbers.null_count else numbers).to_numpy()
            if not (values.min() > -EXACT and values.max() < EXACT and _starts_cleanly(column, True)):
                return None  # a long id, or a word such as nan
            return numbers
        return numbers if _starts_cleanly(column, False) else None
    return None


def spans(column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bytes behind a text array, and where each value starts and ends in them."""
    _, offset_bytes, data = column.buffers()
    offsets = np.frombuffer(offset_bytes, np.int64, len(column) + 1, 8 * column.offset)
    return np.frombuffer(data or b"", np.uint8), offsets[:-1], offsets[1:]


def characters(column: pa.Array) -> np.ndarray:
    """The bytes of all values, end to end."""
    data, starts, ends = spans(column)
    return data[starts[0] : ends[-1]] if len(column) else data[:0]


def any_starts_with(column: pa.Array, character: str) -> bool:
    """Several times quicker than Arrow's `starts_with`."""
    data, starts, ends = spans(column)
    if not len(data):
        return False
    found = np.flatnonzero(data.take(starts, mode="clip") == ord(character))
    return bool((ends[found] > starts[found]).any())


def _starts_cleanly(column: pa.Array, has_fractions: bool) -> bool:
    """Whether no value has a leading zero, a 0x or a plus sign. Regular expressions would take longer than parsing."""
    data, starts, ends = spans(column)
    firsts = data.take(starts, mode="clip")
    if firsts.min() > _ZERO:
        return True
    if (firsts == ord("+")).any():
        return False
    if (is_negative := firsts == _MINUS).any():
        starts = starts + is_negative
        firsts = data.take(starts, mode="clip")
    zeros = np.flatnonzero(firsts == _ZERO)
    seconds = starts[zeros] + 1
    following = data.take(seconds[seconds < ends[zeros]])
    return not ((following >= _ZERO) & (following <= _NINE)).any() if has_fractions else not len(following)


def normalised(column: pa.Array, mark: str) -> pa.Array:
    """Numbers that match `pattern(mark)`, as Python spells them."""
    if any_match(column, f"^[+]|[^-+0-9a-zA-Z{mark}]"):
        column = pc.replace_substring(column, "−", "-")
        column = pc.replace_substring_regex(column, f"^[+]|[^-+0-9a-zA-Z{mark}]", "")
    return column if mark == "." else pc.replace_substring(column, mark, ".")

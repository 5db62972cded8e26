"""One type for a column, from the evidence of all its blocks. A type is chosen only if it changes no value."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetError
from targets.tables.frames import EXACT, TEXT
from targets.tables.parsing import numbers
from targets.tables.parsing.notation import Notation
from targets.tables.parsing.spelling import MISSING_WORDS, PLAINLY_MISSING, pattern

_BOOLEAN = "bool"
_MAY_BE_NUMBER = re.compile(r"(?!\d+-\d+-)(?:[-+.\d]|−|(?i:inf))")  # and is not a date
_PHONE = r"^[+][0-9 ]{8,}$"
# Whole numbers that are as likely a phone number, a postcode or a network address.
_DOUBTFUL = r"[0-9] [0-9]|^[0-9]{1,3}(?:[.][0-2][0-9]{2}){3}$"


class Numbers(NamedTuple):
    """What a column holds under one reading."""

    low: int = 0  # of the values that are written as integers
    high: int = 0
    has_fractions: bool = False
    is_doubtful: bool = False

    def __or__(self, other: Numbers) -> Numbers:
        flags = self.has_fractions or other.has_fractions, self.is_doubtful or other.is_doubtful
        return Numbers(min(self.low, other.low), max(self.high, other.high), *flags)

    @property
    def type(self) -> pa.DataType:
        if self.has_fractions:
            return pa.float64() if max(-self.low, self.high) <= EXACT else TEXT
        if self.is_doubtful:
            return TEXT
        if self.low >= -(2**63) and self.high < 2**63:
            return pa.int64()
        return pa.uint64() if self.low >= 0 and self.high < 2**64 else TEXT


class Evidence(NamedTuple):
    """What the values seen so far allow a column to be. That of several blocks is joined with `|`."""

    readings: Mapping[str, Numbers] | None = None  # by decimal mark, or _BOOLEAN; empty for text; None before any value
    marked: str = ""  # a value whose meaning depends on the decimal mark
    has_missing: bool = False
    has_missing_words: bool = False  # such as NA
    has_doubtful_words: bool = False  # such as none, which is missing only beside numbers

    def __or__(self, other: Evidence) -> Evidence:
        mine, theirs = self.readings, other.readings
        if mine is not None and theirs is not None:
            mine = {name: held | theirs[name] for name, held in mine.items() if name in theirs}
        return Evidence(
            theirs if mine is None else mine,
            self.marked or other.marked,
            self.has_missing or other.has_missing,
            self.has_missing_words or other.has_missing_words,
            self.has_doubtful_words or other.has_doubtful_words,
        )

    @property
    def settled_mark(self) -> str | None:
        is_settled = self.marked and self.readings and len(self.readings) == 1
        return next(iter(self.readings or ())) if is_settled else None


class Decision(NamedTuple):
    """A column's type, and its decimal mark."""

    type: pa.DataType
    mark: str = "."


AS_TEXT = Decision(TEXT)


class Examined(NamedTuple):
    """A block's column, converted as the block alone suggests."""

    evidence: Evidence
    values: pa.Array  # None where only the evidence is kept
    mark: str = "."

    def under(self, decision: Decision) -> pa.Array | None:
        """The values as decided for the whole column, or None if that takes their text."""
        kind = self.values.type
        if self.evidence.readings is None and (decision.type != TEXT or not self.evidence.has_missing_words):
            return pa.nulls(len(self.values), decision.type)
        if TEXT in (kind, decision.type):
            return self.values if kind == decision.type else None
        if self.evidence.marked and self.mark != decision.mark:
            return None
        return self.values if kind == decision.type else self.values.cast(decision.type)


def with_missing(text: pa.Array, label: Hashable, notation: Notation) -> pa.Array:
    """The text with what `na_values` and its like call missing, and nothing else, as missing."""
    if not notation.has_default_missing:
        text = text.fill_null("")
    return numbers.without(text, words) if (words := notation.missing_words(label)) else text


def examine(text: pa.Array, notation: Notation, separator: str) -> Examined:
    if text.null_count == len(text):
        return Examined(Evidence(has_missing=len(text) > 0), text)
    first = numbers.head(text)
    if found := _as_plain(text, first, notation, separator) or _as_plain_commas(text, first, notation):
        return found
    words = {"true", "false", *map(str.lower, notation.trues + notation.falses), *MISSING_WORDS}
    if not all(_MAY_BE_NUMBER.match(value) or value.lower() in words for value in map(str.strip, first)):
        return Examined(Evidence({}, has_missing=text.null_count > 0), text)
    values = _bare(text, notation)
    has_missing, has_missing_words = values.null_count > 0, values.null_count > text.null_count
    if values.null_count == len(values):
        are_doubtful = numbers.without(pc.utf8_trim_whitespace(text), PLAINLY_MISSING).null_count < len(text)
        return Examined(Evidence(None, "", has_missing, has_missing_words, are_doubtful), text)
    found = _as_plain(values, numbers.head(values), notation, separator) or _as_spelled(values, notation, separator)
    evidence = found.evidence._replace(has_missing=has_missing, has_missing_words=has_missing_words)
    return Examined(evidence, text if found.values is None else found.values, found.mark)


def decide(name: str, evidence: Evidence, other_marks: Collection[str], notation: Notation, separator: str) -> Decision:
    """`other_marks` are the decimal marks that other columns of the same files have settled."""
    readings = evidence.readings
    if readings is None:
        return Decision(TEXT if evidence.has_doubtful_words else pa.null())
    if _BOOLEAN in readings:
        return Decision(pa.bool_())
    if not readings:
        return AS_TEXT
    mark = next(iter(readings))
    if evidence.marked and len(readings) > 1:
        if len(other_marks) == 1:
            mark = next(iter(other_marks))
        elif separator == ";":
            raise TargetError(unsettled(name, evidence.marked))
        elif "," in evidence.marked:
            return AS_TEXT
    elif mark == separator == "," and "." in other_marks and not notation.decimal:
        return AS_TEXT  # beside numbers with a point, "1,5" is a list
    return Decision(readings[mark].type, mark)


def unsettled(name: str, value: str) -> str:
    return (
        f"nothing in column {name!r} shows whether {value!r} has a decimal mark or a thousands separator. "
        "Give the load option decimal= or thousands=."
    )


def convert(text: pa.Array, decision: Decision, notation: Notation) -> pa.Array:
    if decision.type == TEXT:
        return text
    if decision.type == pa.null() or text.null_count == len(text):
        return pa.nulls(len(text), decision.type)
    if decision.type == pa.bool_():
        return _booleans(_bare(text, notation), notation)
    if decision.mark == "." and notation.is_default and (found := numbers.plain(text, numbers.head(text))) is not None:
        return found.cast(decision.type)
    return numbers.normalised(_bare(text, notation), decision.mark).cast(decision.type)


def type_sample(evidence: Evidence, decision: Decision) -> list[object]:
    """Two values that lead pandas to the dtype that the whole column would."""
    held = (evidence.readings or {}).get(decision.mark, Numbers())
    widest = max(held.low, held.high, key=abs) if pa.types.is_integer(decision.type) else 0
    value = {TEXT: "", pa.bool_(): True, pa.null(): None}.get(decision.type, widest)
    return [value, None if evidence.has_missing else value]


def _bare(text: pa.Array, notation: Notation) -> pa.Array:
    values = pc.utf8_trim_whitespace(text)
    return numbers.without(values, MISSING_WORDS, any_case=True) if notation.has_default_missing else values


def _as_plain(text: pa.Array, first: list[str], notation: Notation, separator: str) -> Examined | None:
    if notation.trues or notation.falses or (values := numbers.plain(text, first)) is None:
        return None
    if values.type == pa.int64():
        held = Numbers(*pc.min_max(values).as_py().values())
        return Examined(
            Evidence(dict.fromkeys(notation.marks, held), "", text.null_count > 0), values, notation.marks[0]
        )
    may_group = separator != "," and all(re.search(pattern(","), value) for value in first)
    if "." not in notation.marks or (may_group and numbers.all_match(text, pattern(","))):
        return None
    return Examined(Evidence({".": Numbers(has_fractions=True)}, first[0], text.null_count > 0), values)


def _as_plain_commas(text: pa.Array, first: list[str], notation: Notation) -> Examined | None:
    """Decimal commas and nothing else unusual, where the first values show that they do not separate thousands."""
    marked = next((one for one in first if "," in one and not re.search(pattern("."), one)), None)
    if marked is None or "," not in notation.marks or not re.search(pattern(","), marked):
        return None
    data, starts, ends = numbers.spans(text)
    commas = np.flatnonzero(data == ord(","))
    is_between_digits = all((data.take(commas + step, mode="clip") - ord("0") < 10).all() for step in (-1, 1))
    is_at_edge = any(((data.take(at, mode="clip") == ord(",")) & (ends > starts)).any() for at in (starts, ends - 1))
    if is_at_edge or not is_between_digits or (data == ord(".")).any():
        return None
    pointed = data.copy()
    pointed[commas] = ord(".")
    column = pa.Array.from_buffers(TEXT, len(text), [*text.buffers()[:2], pa.py_buffer(pointed)], offset=text.offset)
    if (values := numbers.plain(column, numbers.head(column))) is None:
        return None
    return Examined(Evidence({",": Numbers(has_fractions=True)}, marked, text.null_count > 0), values, ",")


def _booleans(values: pa.Array, notation: Notation) -> pa.Array | None:
    """None unless every value is a truth value."""
    lowered = pc.ascii_lower(values)
    is_true, is_false = (
        pc.or_(pc.equal(lowered, word), pc.is_in(values, pa.array(more, TEXT)))
        for word, more in (("true", notation.trues), ("false", notation.falses))
    )
    return is_true if pc.all(pc.or_(is_true, is_false), min_count=0).as_py() else None


def _as_spelled(values: pa.Array, notation: Notation, separator: str) -> Examined:
    if (booleans := _booleans(values, notation)) is not None:
        return Examined(Evidence({_BOOLEAN: Numbers()}), booleans)
    thousands = notation.thousands
    marks = [mark for mark in notation.marks if numbers.all_match(values, pattern(mark, thousands))]
    if not marks or numbers.any_match(values, _PHONE):
        return Examined(Evidence({}), None)
    marked = numbers.head(values.filter(pc.match_substring_regex(values, "[.,]")))
    if separator == "," and len(marks) > 1 and marked and "." in marked[0]:
        marks = ["."]
    is_doubtful = not thousands and numbers.any_match(values, _DOUBTFUL)
    spelled = {mark: numbers.normalised(values, mark) for mark in marks}
    readings = {mark: held for mark, text in spelled.items() if (held := _numbers_in(text, is_doubtful))}
    evidence = Evidence(readings, marked[0] if marked else "")
    for mark, held in readings.items():
        if held.type != TEXT:
            return Examined(evidence, spelled[mark].cast(held.type), mark)
    return Examined(evidence, None)


def _numbers_in(text: pa.Array, is_doubtful: bool) -> Numbers | None:
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    whole = text.filter(is_whole)
    if (pc.max(pc.binary_length(whole)).as_py() or 0) > 21:
        return None
    try:
        low, high = (bound or 0 for bound in pc.min_max(whole.cast(pa.int64())).as_py().values())
    except pa.ArrowInvalid:
        low, high = map(int, pc.min_max(whole.cast(pa.decimal128(21))).as_py().values())
    rest = text.filter(pc.invert(is_whole))
    if numbers.any_match(rest, "[eE]"):
        floats, digits = rest.cast(pa.float64()), pc.match_substring_regex(rest, "[0-9]")
        if pc.any(pc.and_(pc.is_inf(floats), digits)).as_py():
            return None  # a code such as 12E3456
    return Numbers(low, high, len(rest) > 0, is_doubtful)

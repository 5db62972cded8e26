"""The load options that say how values are written. Their names and meanings are those of `pandas.read_csv`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from targets.tables.parsing.spelling import MARKS, MISSING_WORDS

NUMBER_OPTIONS = ("decimal", "thousands", "true_values", "false_values")
MISSING_OPTIONS = ("na_values", "keep_default_na", "na_filter")
DATE_OPTIONS = ("date_format", "dayfirst")


class Notation:
    def __init__(self, options: Mapping[str, Any]) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self.is_default = given.keys().isdisjoint(NUMBER_OPTIONS + MISSING_OPTIONS)
        self.decimal: str | None = given.get("decimal")
        self.thousands: str | None = given.get("thousands")
        # The decimal marks that are still possible.
        self.marks = (self.decimal,) if self.decimal else tuple(mark for mark in MARKS if mark != self.thousands)
        self.trues = list(map(str, given.get("true_values", ())))
        self.falses = list(map(str, given.get("false_values", ())))
        self.date_format: str | Mapping[str, str] | None = given.get("date_format")
        self.dayfirst: bool | None = given.get("dayfirst")
        self._na_values = given.get("na_values", ())
        self._na_filter = bool(given.get("na_filter", True))
        self._keep_default_na: bool | None = given.get("keep_default_na")
        self.has_default_missing = bool(given.get("keep_default_na", True) and self._na_filter)

    def missing_words(self, label: Hashable) -> set[str]:
        """What is missing in this column even if the column is text."""
        if not self._na_filter:
            return set()
        named = self._na_values.get(label, ()) if isinstance(self._na_values, Mapping) else self._na_values
        words = set(map(str, named if isinstance(named, Iterable) and not isinstance(named, str) else [named]))
        words |= {spelling for word in words for spelling in self._spellings(word)}
        if self._keep_default_na:
            words |= {spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper)} - {"na", "none"}
            words |= {"NaN", "-NaN", "None"}
        return words

    def _spellings(self, word: str) -> Iterator[str]:
        """pandas matches a number by its value: -999 is also -999.00."""
        if not (number := re.fullmatch(r"(-?(?:0|[1-9][0-9]*))(?:[.]([0-9]*?)0*)?", word)):
            return
        whole, fraction = number[1], number[2] or ""
        for digits in (fraction + "0" * count for count in range(10)):
            # Before three digits, any mark but the first may separate thousands.
            marks = self.marks[:1] if len(digits) == 3 else self.marks
            yield from (f"{whole}{mark}{digits}" if digits else whole for mark in marks)

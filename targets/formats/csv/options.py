"""The options of `pandas.read_csv`. Each takes one decision away from the reader, and leaves it the rest."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from targets.errors import TargetError, closest
from targets.tables import frames
from targets.tables.parsing.spelling import MARKS, MISSING_WORDS

_DIALECT = ("quotechar", "quoting", "doublequote", "escapechar", "skipinitialspace")
_BY_LINE = ("comment", "skipfooter", "nrows")  # these need each line to be looked at in turn
_CONVERSION = ("dtype", "converters", "parse_dates", "date_format", "dayfirst", "cache_dates")
_SPELLING = ("decimal", "thousands", "na_values", "keep_default_na", "na_filter", "true_values", "false_values")
_KNOWN = (
    *_DIALECT,
    *_BY_LINE,
    *_CONVERSION,
    *_SPELLING,
    *("sep", "delimiter", "dialect", "header", "names", "skiprows", "usecols", "index_col", "dtype_backend"),
    *("encoding", "encoding_errors", "compression", "lineterminator", "on_bad_lines", "skip_blank_lines", "chunksize"),
    *("engine", "low_memory", "memory_map", "float_precision"),  # only how pandas would go about it
)


class Options:
    def __init__(self, given: Mapping[str, Any]) -> None:
        for name in given.keys() - set(_KNOWN):
            raise TargetError(f"{name!r} is not an option for delimited text. {closest(name, _KNOWN)}")
        self.given = {name: value for name, value in given.items() if value is not None or name == "header"}
        if dialect := self.given.get("dialect"):
            found = csv.get_dialect(dialect) if isinstance(dialect, str) else dialect
            self.given |= {name: getattr(found, name) for name in (*_DIALECT, "delimiter")}
        self.get = self.given.get
        self.separator: str | None = self.get("delimiter") or self.get("sep")
        self.dialect = {"skipinitialspace": True} | {name: self.given[name] for name in _DIALECT if name in self.given}
        self.marks: tuple[str, ...] = (
            (self.given["decimal"],) if self.get("decimal") else tuple(m for m in MARKS if m != self.get("thousands"))
        )
        self.has_default_gaps = bool(self.get("keep_default_na", True) and self.get("na_filter", True))
        self.trues, self.falses = ([*map(str, self.get(f"{word}_values", ()))] for word in ("true", "false"))

    @property
    def goes_by_line(self) -> bool:
        is_unusual = self.dialect.keys() & {"quotechar", "quoting", "doublequote", "escapechar"}
        is_pattern = self.separator is not None and (len(self.separator.encode()) > 1 or self.separator == " ")
        skips_some = not isinstance(self.get("skiprows", 0), int) or not self.get("skip_blank_lines", True)
        return bool(is_unusual or is_pattern or skips_some or "nrows" in self.given or any(map(self.get, _BY_LINE)))

    def gaps(self, label: Any) -> set[str]:
        """What is missing in this column even if the column is text."""
        if not self.get("na_filter", True):
            return set()
        named = self.get("na_values", ())
        named = named.get(label, ()) if isinstance(named, Mapping) else named
        words = set(map(str, named if isinstance(named, Iterable) and not isinstance(named, str) else [named]))
        words |= {spelling for word in words for spelling in self._spellings(word)}
        if self.get("keep_default_na"):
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

    def used(self, labels: list[Any]) -> list[int]:
        """The positions that `usecols` keeps."""
        wanted = self.get("usecols")
        if wanted is None or callable(wanted):
            return [index for index, label in enumerate(labels) if wanted is None or wanted(label)]
        known = {*labels, *range(len(labels))}
        for one in wanted:
            if one not in known:
                raise TargetError(
                    f"usecols names {one!r}, which is not a column. {closest(str(one), map(str, labels))}"
                )
        chosen = set(wanted)
        return [index for index, label in enumerate(labels) if label in chosen or index in chosen]

    def converted(self, labels: list[Any]) -> dict[Any, dict[str, Any]]:
        """The columns whose type an option decides, each with its `dtype`, `converters` or `parse_dates`."""
        found: dict[Any, dict[str, Any]] = {}
        for name in ("dtype", "converters", "parse_dates"):
            option = self.get(name, False)
            if name == "parse_dates":
                option = dict.fromkeys(self.index(labels) if option is True else option or (), True)
            elif not isinstance(option, Mapping):
                option = {} if option is False else dict.fromkeys(labels, option)
            for key, value in option.items():
                label = labels[key] if isinstance(key, int) and key not in labels else key
                if name == "parse_dates" and label not in labels:
                    raise TargetError(f"parse_dates names {key!r}, which is not a column. Check the name.")
                found.setdefault(label, {})[name] = value
        return found

    def index(self, labels: list[Any]) -> list[Any]:
        given = self.get("index_col", False)
        keys = [] if given is False else given if isinstance(given, list | tuple) else [given]
        return [labels[key] if isinstance(key, int) else key for key in keys]

    def finish(self, table: Any, labels: list[Any], mark: str) -> Any:
        """Apply the options that only pandas can. `table` has the columns of `converted` as text."""
        converted, index = self.converted(labels), self.index(labels)
        if not (converted or index or self.get("dtype_backend")) and all(type(label) is str for label in labels):
            return table
        by_name = {str(label): label for label in labels}
        frame = self._to_pandas(table).set_axis(pd.Index([by_name[name] for name in table.column_names]), axis=1)
        for label in converted.keys() & set(frame.columns):
            frame[label] = self._convert(frame[label], label, converted[label], mark)
        if not index:
            return frame
        frame = frame.set_index(index)
        return frame.rename_axis([None if str(name).startswith("Unnamed: ") else name for name in frame.index.names])

    def _to_pandas(self, table: Any) -> Any:
        if self.get("dtype_backend") == "pyarrow":
            return table.to_pandas(types_mapper=pd.ArrowDtype)
        if self.get("dtype_backend"):
            dtypes = {**frames.NULLABLE, pa.float64(): pd.Float64Dtype(), frames.TEXT: pd.StringDtype()}
            return table.to_pandas(types_mapper=dtypes.get).copy()
        return frames.to_pandas(table)

    def _convert(self, text: Any, label: Any, how: dict[str, Any], mark: str) -> Any:
        if "converters" in how:
            return pd.Series(list(map(how["converters"], text.fillna(""))), index=text.index)
        dtype = pd.api.types.pandas_dtype(how.get("dtype", "str"))
        if "parse_dates" not in how and (dtype.kind in "OU"):
            return text.astype(how["dtype"])
        options = {name: self.given[name] for name in (*_CONVERSION[3:], *_SPELLING) if name in self.given}
        options.pop("na_values", None)
        if isinstance(options.get("date_format"), Mapping):
            options["date_format"] = options["date_format"].get(label)
        options |= {"parse_dates": [0]} if "parse_dates" in how else {"dtype": dtype}
        lines = io.StringIO(text.to_frame("value").to_csv(index=False, quoting=csv.QUOTE_ALL))
        try:
            return pd.read_csv(lines, **{"decimal": mark, **options})["value"].array
        except (ValueError, TypeError) as error:
            raise TargetError(f"column {label!r} does not fit {dtype} ({error}). Give it another dtype.") from None

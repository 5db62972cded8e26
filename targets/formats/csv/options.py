"""The options of `pandas.read_csv`. Each takes one decision away from the reader, and leaves it the rest."""

from __future__ import annotations

import csv
import io
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from targets.errors import TargetError, closest
from targets.tables import frames
from targets.tables.frames import Table
from targets.tables.parsing.notation import DATE_OPTIONS, MISSING_OPTIONS, NUMBER_OPTIONS, Notation

_DIALECT = ("quotechar", "quoting", "doublequote", "escapechar", "skipinitialspace")
_BY_LINE = ("comment", "skipfooter", "nrows")  # these need each line to be looked at in turn
_CONVERTING = ("dtype", "converters", "parse_dates")
_NOTATION = (*NUMBER_OPTIONS, *MISSING_OPTIONS, *DATE_OPTIONS, "cache_dates")
_KNOWN = (
    *_DIALECT,
    *_BY_LINE,
    *_CONVERTING,
    *_NOTATION,
    *("sep", "delimiter", "dialect", "header", "names", "skiprows", "usecols", "index_col", "dtype_backend"),
    *("encoding", "encoding_errors", "compression", "lineterminator", "on_bad_lines", "skip_blank_lines", "chunksize"),
    *("engine", "low_memory", "memory_map", "float_precision"),  # only how pandas would go about it
)


class Options:
    def __init__(self, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in _KNOWN:
                raise TargetError(f"{name!r} is not an option for delimited text. {closest(name, _KNOWN)}")
        self.given = {name: value for name, value in given.items() if value is not None or name == "header"}
        if dialect := self.given.get("dialect"):
            found = csv.get_dialect(dialect) if isinstance(dialect, str) else dialect
            self.given |= {name: getattr(found, name) for name in (*_DIALECT, "delimiter")}
        self.get = self.given.get
        self.separator: str | None = self.get("delimiter") or self.get("sep")
        self.dialect = {"skipinitialspace": True} | {name: self.given[name] for name in _DIALECT if name in self.given}
        self.notation = Notation(self.given)

    @property
    def has_usual_quotes(self) -> bool:
        return self.dialect.keys().isdisjoint(("quotechar", "quoting", "doublequote", "escapechar"))

    @property
    def goes_by_line(self) -> bool:
        is_unusual = not self.has_usual_quotes
        is_pattern = self.separator is not None and (len(self.separator.encode()) > 1 or self.separator == " ")
        skips_some = not isinstance(self.get("skiprows", 0), int) or not self.get("skip_blank_lines", True)
        return bool(is_unusual or is_pattern or skips_some or "nrows" in self.given or any(map(self.get, _BY_LINE)))

    def used(self, labels: Sequence[Hashable]) -> list[int]:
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

    def converted(self, labels: Sequence[Hashable]) -> dict[Hashable, dict[str, Any]]:
        """The columns whose type an option decides, each with its `dtype`, `converters` or `parse_dates`."""
        found: dict[Hashable, dict[str, Any]] = {}
        for name in _CONVERTING:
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

    def index(self, labels: Sequence[Hashable]) -> list[Hashable]:
        given = self.get("index_col", False)
        if given is False:
            return []
        keys = given if isinstance(given, list | tuple) else [given]
        return [labels[key] if isinstance(key, int) else key for key in keys]

    def finish(self, table: pa.Table, labels: Sequence[Hashable], mark: str) -> Table:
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
        names = (name[0] if isinstance(name, tuple) and not any(name[1:]) else name for name in frame.index.names)
        return frame.rename_axis([None if str(name).startswith("Unnamed: ") else name for name in names])

    def _to_pandas(self, table: pa.Table) -> Table:
        if self.get("dtype_backend") == "pyarrow":
            return table.to_pandas(types_mapper=pd.ArrowDtype)
        if self.get("dtype_backend"):
            dtypes = {**frames.NULLABLE, pa.float64(): pd.Float64Dtype(), frames.TEXT: pd.StringDtype()}
            return table.to_pandas(types_mapper=dtypes.get).copy()
        return frames.to_pandas(table)

    def _convert(self, text: pd.Series, label: Hashable, how: dict[str, Any], mark: str) -> Any:
        if "converters" in how:
            return pd.Series(list(map(how["converters"], text.fillna(""))), index=text.index)
        dtype = pd.api.types.pandas_dtype(how.get("dtype", "str"))
        if "parse_dates" not in how and (dtype.kind in "OU"):
            return text.astype(how["dtype"]).where(text.notna())
        options = {name: self.given[name] for name in _NOTATION if name in self.given}
        options.pop("na_values", None)
        if isinstance(options.get("date_format"), Mapping):
            options["date_format"] = options["date_format"].get(label)
        options |= {"parse_dates": [0]} if "parse_dates" in how else {"dtype": dtype}
        lines = io.StringIO(text.to_frame("value").to_csv(index=False, quoting=csv.QUOTE_ALL))
        try:
            return pd.read_csv(lines, **{"decimal": mark, **options})["value"].array
        except (ValueError, TypeError) as error:
            raise TargetError(f"column {label!r} does not fit {dtype} ({error}). Give it another dtype.") from None

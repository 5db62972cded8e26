"""Options that leave DuckDB's own readers nothing to guess, from a look at the start of the files."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import duckdb

from dbnd_like.connectors.duckdb.csv_views import is_data
from dbnd_like.errors import UsageError
from targets.sql import literal

LOOKED_AT = ("delim", "skip", "encoding", "compression", "comment")  # the options whose values are needed
# By default the first rows and files settle the types for all. And Parquet's statistics leave out NaN.
_ALWAYS = {
    "csv": {"sample_size": "-1", "files_to_sniff": "-1", "comment": "''", "skip": "0", "quote": """'"'"""},
    "json": {"sample_size": "-1", "maximum_sample_files": "-1"},
    "parquet": {"union_by_name": "true", "can_have_nan": "true"},
}
_WHOLE_LINES = "auto_detect=false, header=false, columns={line: 'TEXT'}, delim='', quote='', ignore_errors=true"
# Such as 01/02/26. Even when it is told ISO, DuckDB takes that for a day in the year 1.
_DOUBTFUL_DATE = re.compile(r'(?:^|["\t;,|]) *\d{1,3}([-/. ])\d\d?\1\d{1,4}(?![\d.])')
_FORMATS = {"dateformat": "DATE", "timestampformat": "TIMESTAMP"}


class Start(NamedTuple):
    """The first lines of CSV files, or the first records of JSON. There are none if they cannot be seen."""

    lines: list[str]
    given: Mapping[str, object]

    @property
    def separator(self) -> str:
        if given := self.given.get("delim"):
            return str(given).replace("\\t", "\t")
        bare = re.sub('"[^"]*"', "", self.lines[0])
        commonest = max("\t;|" if "decimal_separator" in self.given else "\t;,|", key=bare.count)
        return commonest if commonest in bare else ","

    @property
    def fields(self) -> list[str]:
        """Those of the first line."""
        separator = self.separator
        line = self.lines[0].replace(separator, separator[0])
        return [field.strip() for field in next(csv.reader([line], delimiter=separator[0]))]


def start_of(
    session: duckdb.DuckDBPyConnection, kind: str, paths: Collection[str], given: Mapping[str, object]
) -> Start:
    """`given` has the user's options. A value that is not known is None."""
    values = {name: given[name] for name in LOOKED_AT if name in given and name != "delim"}
    is_pipe = any(os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)) for path in paths)
    if not paths or is_pipe or None in values.values():
        return Start([], given)
    options = "".join(f", {name}=${name}" for name in values)
    source = f"read_csv($paths, {_WHOLE_LINES}{options})" if kind == "csv" else f"read_json_objects($paths{options})"
    query = f"SELECT line::TEXT FROM {source} AS lines(line) WHERE line::TEXT <> '' LIMIT 100"
    try:
        return Start([line for (line,) in session.execute(query, {"paths": paths, **values}).fetchall()], given)
    except (duckdb.IOException, duckdb.InvalidInputException):  # the statement itself reports what is wrong
        return Start([], given)


def added(session: duckdb.DuckDBPyConnection, kind: str, paths: Collection[str], given: Mapping[str, object]) -> str:
    """For the end of the arguments of `read_csv`, `read_json` or `read_parquet`."""
    options = dict(_ALWAYS[kind])
    if "schema" in given:
        options.pop("union_by_name", None)
    if kind != "parquet":
        start = start_of(session, kind, paths, given)
        if not start.lines or any(map(_DOUBTFUL_DATE.search, start.lines)):
            dated = [sql_type for option, sql_type in _FORMATS.items() if option in given]
            types = ["BOOLEAN", "BIGINT", "HUGEINT", "DOUBLE", "TIME", *dated]
            options |= {"auto_type_candidates": str(types)} if kind == "csv" else dict.fromkeys(_FORMATS, "'none'")
        # With these, lines may differ in length, and files in their separator.
        if kind == "csv" and start.lines and given.keys().isdisjoint(["auto_detect", "null_padding", "union_by_name"]):
            options["delim"] = literal(start.separator)
            if is_data(start.fields):
                options["header"] = "false"
        elif kind == "csv" and start.lines and given.keys().isdisjoint(["auto_detect", "delim"]):
            starts = _starts(session, paths, given)
            if len({one.separator for one in starts.values()}) == 1:
                options["delim"] = literal(start.separator)
            else:
                refuse_ragged(session, paths, given)
    return "".join(f", {name}={value}" for name, value in options.items() if name not in given)


def refuse_ragged(session: duckdb.DuckDBPyConnection, paths: Collection[str], given: Mapping[str, object]) -> None:
    """For files whose separator DuckDB picks. If their lines differ in length, it takes each line for one value."""
    options = {"sample_size": -1, **{name: given[name] for name in LOOKED_AT if name in given}}
    query = f"SELECT len(Columns) FROM sniff_csv($path{''.join(f', {name}=${name}' for name in options)})"
    for path, start in _starts(session, paths, given).items():
        if len(start.fields) > 1 and session.execute(query, {"path": path, **options}).fetchall() == [(1,)]:
            raise UsageError(
                f"the lines of {path} differ in their number of fields, so DuckDB would read it as one column. "
                "Fix the file; or, if some are only short, give null_padding=true."
            )


def _starts(
    session: duckdb.DuckDBPyConnection, paths: Collection[str], given: Mapping[str, object]
) -> dict[str, Start]:
    """Of each file that has lines."""
    files = [file for (file,) in session.execute("FROM glob(?)", [list(paths)]).fetchall()]
    return {file: start for file in files if (start := start_of(session, "csv", [file], given)).lines}

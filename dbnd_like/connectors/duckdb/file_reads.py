"""Files that a query names, read with no guesses.

DuckDB's CSV reader guesses from a sample, and says nothing: it drops the lines above a longer one, takes a ragged file
for one column, `#1` for a comment and a first row for a header, and rounds a late 1.5 in a column of whole numbers. So
a statement is rewritten to select from tables that our reader loads. JSON, Parquet, COPY and a `read_csv` with options
stay DuckDB's, with more options that leave it no such choice.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import duckdb

from dbnd_like.connectors.duckdb import csv_views, delta_views, reader_options
from dbnd_like.connectors.duckdb.query import Parameters, Query
from dbnd_like.connectors.quoting import quoted
from dbnd_like.errors import UsageError
from targets.errors import MissingTargetError
from targets.fs.paths import is_url
from targets.sql import literal

_CSV_NAME = re.compile(r"(?is).*\.[ct]sv(\.gz|\.zst)?")
_OTHER_NAME = re.compile(r"(?is).*\.(json|jsonl|ndjson|parquet)(\.gz|\.zst)?")
_READER = re.compile(r'"?(read_(csv|json|ndjson)(_auto)?|read_parquet|parquet_scan)"?')
_SYNONYMS = {
    "sep": "delim", "separator": "delim", "delimiter": "delim", "date_format": "dateformat",
    "timestamp_format": "timestampformat",
}  # fmt: skip
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_AS_TEXT = "dbnd_copy_as_text"
_WHOLE = [f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")]
# By a column's type, whether it would hold less than the text says.
_CHANGES = {
    **dict.fromkeys(_WHOLE, "TRY_CAST({0} AS DOUBLE) % 1 <> 0"),
    "date": "TRY_CAST({0} AS TIMESTAMP) <> TRY_CAST({0} AS DATE)",
}


def statements(script: str) -> Iterator[list[str]]:
    """Each statement as its tokens, with no comments, and with the space after each."""
    data = script.encode()
    marks = [*duckdb.tokenize(script), (len(data), None)]
    tokens: list[str] = []
    for (start, kind), (end, _) in pairwise(marks):
        text = data[start:end].decode()
        if kind == duckdb.token_type.comment:
            if tokens:
                tokens[-1] += " "
        elif text.strip() != ";":
            tokens.append(text)
        elif tokens:
            yield tokens
            tokens = []
    if tokens:
        yield tokens


class Statement:
    """It is rewritten just before it runs: an earlier one may have written the file, or set its path."""

    def __init__(
        self, session: duckdb.DuckDBPyConnection, tokens: list[str], parameters: Parameters, query: Query
    ) -> None:
        self._session = session
        self._tokens = list(tokens)
        self._words = [token.strip().lower() for token in tokens]
        self._parameters = parameters
        self._query = query
        self._names: dict[tuple[str, ...], str | None] = {}

    def rewritten(self) -> str:
        # From the end, so that a call inside another's argument is rewritten first.
        for index in reversed(range(len(self._words))):
            word, following = self._words[index], self._words[index + 1 : index + 3]
            if _READER.fullmatch(word) and following[:1] == ["("]:
                self._call(index)
            elif word == "delta_scan" and following[:1] == ["("]:
                self._delta_scan(index)
            elif word[0] in "'\"" and (_CSV_NAME.fullmatch(word[1:-1]) or _OTHER_NAME.fullmatch(word[1:-1])):
                self._bare_name(index, index + 1, self._tokens[index].strip()[1:-1].replace(word[0] * 2, word[0]))
            elif word[0] == "'" and self._parses(index, index + 1, "f() WITH ORDINALITY"):
                self._delta_name(index)
            elif following[:1] == ["."] and following[-1] in ("csv", "tsv", "json", "jsonl", "ndjson", "parquet"):
                self._bare_name(index, index + 3, "".join(map(str.strip, self._tokens[index : index + 3])))
        if self._words[:1] == ["copy"]:
            self._copy()
        return "".join(self._tokens)

    def _bare_name(self, start: int, end: int, path: str) -> None:
        lead = "FROM " if start and self._words[start - 1] in ("summarize", "describe") else ""
        if not self._parses(start, end, f"{lead}f() WITH ORDINALITY"):  # which only a table's place allows
            return
        known = "SELECT 1 FROM information_schema.tables WHERE ? IN (table_name, table_schema || '.' || table_name)"
        is_defined_here = re.search(
            rf"{re.escape(self._words[start])} as (not )?(materialized )?\(", " ".join(self._words)
        )
        if is_defined_here or self._session.execute(known, [path]).fetchall():
            return
        other = _OTHER_NAME.fullmatch(path)
        kind = "csv"
        if other:
            kind = "parquet" if other[1].lower() == "parquet" else "json"
        source = self._loaded([path]) if kind == "csv" else None
        if kind == "parquet" and self._query.leaves_urls_to_us:
            delta_views.refuse_files([path])
        if source is None:
            source = f"read_{kind}({literal(path)}{reader_options.added(self._session, kind, [path], {})})"
        self._replace(start, end, lead + source, os.path.basename(path).lstrip(".").partition(".")[0])

    def _call(self, start: int) -> None:
        reader = self._words[start].strip('"')
        first, *others = self._arguments(start + 1)
        end, others = (others or [first])[-1].stop, list(filter(None, others))  # there may be a comma at the end
        kind = next(kind for kind in ("csv", "json", "parquet") if kind in reader)
        paths = self._paths(first)
        if kind == "parquet" and self._query.leaves_urls_to_us:
            delta_views.refuse_files(paths)
        is_ours = kind == "csv" and paths and not others and all(map(_CSV_NAME.fullmatch, paths))
        if is_ours and self._parses(start, end + 1, "(SELECT 1)") and (name := self._loaded(paths)):
            self._replace_call(start, first, end, name)
        elif first:
            given = self._named(others)
            if kind == "csv" and not paths and given.keys().isdisjoint(["delim", "auto_detect", "null_padding"]):
                reader_options.refuse_ragged(self._session, self._files_in_reach(), {})  # a macro may get any of them
            last_token = (others or [first])[-1][-1]
            self._tokens[last_token] += reader_options.added(self._session, kind, paths, self._values(given))

    def _delta_name(self, at: int) -> None:
        [path] = self._paths(range(at, at + 1))
        if self._query.leaves_urls_to_us and (view := delta_views.create(self._session, path)):
            self._replace(at, at + 1, view, os.path.basename(path.rstrip("/")).partition(".")[0])

    def _delta_scan(self, start: int) -> None:
        """DuckDB's own needs an extension, which it would have to download."""
        first, *others = self._arguments(start + 1)
        paths = self._paths(first) if self._query.leaves_urls_to_us and not others else []
        if len(paths) == 1:
            if not (view := delta_views.create(self._session, paths[0])):
                raise UsageError(f"{paths[0]} is not a Delta table, which is a folder with a _delta_log. Check it.")
            self._replace_call(start, first, first.stop, view)

    def _replace_call(self, start: int, argument: range, end: int, view: str) -> None:
        """The argument stays, so that its parameters are still taken."""
        text = "".join(self._tokens[argument.start : argument.stop])
        source = f"(SELECT * FROM {view} WHERE ({text}) IS NOT NULL)"
        self._replace(start, end + 1, source, self._words[start].strip('"'))

    def _copy(self) -> None:
        """`COPY table FROM file`. Left to itself, DuckDB drops a first row that it cannot convert, or that is text."""
        if self._words[1] in ("(", "from") or "from" not in self._words:
            return
        at, end = self._words.index("from"), len(self._words)
        if self._words[at + 1] == "(":
            last = self._arguments(at + 1)[-1].stop
        else:
            last = at + 2 if self._words[at + 1] == "$" else at + 1
        opening = last + 2 if self._words[last + 1 : last + 2] == ["with"] else last + 1
        has_options = self._words[opening : opening + 1] == ["("]
        given = self._named(self._arguments(opening)) if has_options else {}
        paths = self._paths(range(at + 1, last + 1))
        named = self._words[given["format"].start].strip("'") if "format" in given else None
        if not paths or named not in ("csv", None) or (not named and _OTHER_NAME.fullmatch(paths[0])):
            return
        if opening < end and not has_options:
            raise UsageError("COPY would guess how the file is written. Put its options in brackets: (HEADER true).")
        start = reader_options.start_of(self._session, "csv", paths, self._values(given))
        if "auto_detect" in given or not start.lines:
            return
        options = "auto_detect false" if "delim" in given else f"auto_detect false, delim {literal(start.separator)}"
        if "header" not in given:
            options += f", header {self._names_columns(start.fields, at)}"
        self._tokens[opening if has_options else -1] += f"{options}, " if has_options else f" ({options})"
        self._refuse_rounding(at)

    def _refuse_rounding(self, at: int) -> None:
        """COPY converts as CAST does, which drops a fraction or a time of day. So the file is first copied as text."""
        target = self._copy_target(at)
        changes = {
            name: _CHANGES[kind.id].format(f"c{number}")
            for number, (name, kind) in enumerate(zip(target.columns, target.types, strict=True))
            if kind.id in _CHANGES
        }
        if not changes:
            return
        columns = ", ".join(f"c{number} TEXT" for number in range(len(target.columns)))
        self._session.execute(f"CREATE OR REPLACE TEMP TABLE {_AS_TEXT} ({columns})")
        # Options that name columns do not fit this table, and other mistakes are the statement's own to report.
        with suppress(duckdb.BinderException, duckdb.InvalidInputException):
            self._session.execute(f"COPY {_AS_TEXT} {''.join(self._tokens[at:])}", self._parameters or None)
        for name, condition in changes.items():
            query = f"SELECT c{target.columns.index(name)} FROM {_AS_TEXT} WHERE {condition} LIMIT 1"
            if found := self._session.execute(query).fetchall():
                raise UsageError(
                    f"COPY would cut {found[0][0]!r} short to fit the column {name!r}. "
                    "Give the column another type, or insert from a query that rounds."
                )
        self._session.execute(f"DROP TABLE {_AS_TEXT}")

    def _copy_target(self, end: int) -> duckdb.DuckDBPyRelation:
        """The columns that COPY names before `end`, as a relation."""
        opening = self._words.index("(") if self._words[end - 1] == ")" else end
        table, listed = "".join(self._tokens[1:opening]), "".join(self._tokens[opening + 1 : end - 1]) or "*"
        return self._session.sql(f"SELECT {listed} FROM {table}")

    def _files_in_reach(self) -> list[str]:
        (allowed,) = self._session.execute("SELECT current_setting('allowed_paths')").fetchall()[0]
        return [path for path in {*allowed, *self._query.texts()} if _CSV_NAME.fullmatch(path) and os.path.isfile(path)]

    def _names_columns(self, fields: list[str], end: int) -> bool:
        """Whether a first line is the header for the table that COPY names before `end`."""
        columns = self._copy_target(end).columns
        if [one.lower() for one in fields] == [one.lower() for one in columns]:
            return True
        if csv_views.is_data(fields):
            return False
        raise UsageError(
            f"COPY cannot tell whether the first line, {', '.join(fields)!r:.80}, is a header: the table's columns are "
            f"{', '.join(columns)}, and are filled in that order. Add (HEADER true) or (HEADER false)."
        )

    def _arguments(self, opening: int) -> list[range]:
        """The tokens of each, in the brackets that open there."""
        depth, edges = 0, [opening]
        for index in range(opening, len(self._words)):
            depth += _BRACKETS.get(self._words[index], 0)
            if not depth or (depth == 1 and self._words[index] == ","):
                edges.append(index)
            if not depth:
                break
        return [range(start + 1, end) for start, end in pairwise(edges)]

    def _named(self, options: list[range]) -> dict[str, range]:
        """The tokens of each option's value."""
        found = {}
        for one in filter(None, options):
            name = self._words[one.start].strip('"')
            signs = [index for index in one[1:3] if self._words[index] in (":", "=", ">", ":=", "=>")]
            found[_SYNONYMS.get(name, name)] = one[1 + len(signs) :]
        return found

    def _values(self, given: dict[str, range]) -> dict[str, Any]:
        return {name: self._evaluated(one) if name in reader_options.LOOKED_AT else None for name, one in given.items()}

    def _paths(self, tokens: range) -> list[str]:
        found = self._evaluated(tokens)
        paths = found if isinstance(found, list) else [found]
        return paths if all(isinstance(path, str) for path in paths) else []

    def _evaluated(self, span: range) -> Any:
        """What some tokens stand for, or None if they need more than the statement's parameters."""
        start, tokens, values = span.start, self._tokens[span.start : span.stop], []
        given = self._parameters
        numbered = {} if isinstance(given, dict) else dict(enumerate(given, 1))
        try:
            for index in span:
                if self._words[index] == "?" and not "".join(self._words[index + 1 : index + 2]).isdigit():
                    values.append(numbered[self._words[: index + 1].count("?")])
                elif self._words[index] in ("$", "?"):
                    name = self._tokens[index + 1].strip()
                    values.append(given[name] if isinstance(given, dict) else numbered[int(name)])
                    tokens[index - start : index - start + 2] = ["?", " "]
            return self._session.execute(f"SELECT {''.join(tokens)}", values).fetchall()[0][0]
        except (duckdb.BinderException, duckdb.ParserException, LookupError, ValueError):
            return None  # a macro's argument; or a mistake, which the statement itself reports

    def _loaded(self, paths: list[str]) -> str | None:
        """The name of a view of the files, or None to leave them to DuckDB."""
        key = tuple(map(os.path.expanduser, paths))
        if key not in self._names:
            self._names[key] = None
            if self._query.leaves_urls_to_us or not any(map(is_url, key)):
                with suppress(MissingTargetError):
                    self._names[key] = csv_views.create(self._session, key, needs_filename="filename" in self._words)
        return self._names[key]

    def _replace(self, start: int, end: int, source: str, alias: str) -> None:
        """The table keeps the name that DuckDB would give it, unless the statement gives one."""
        named = f"{source} AS {quoted(alias or 'csv')}"
        chosen = named if self._parses(start, end, named) else source
        self._tokens[start:end] = [f" {chosen} ", *[""] * (end - start - 1)]

    def _parses(self, start: int, end: int, text: str) -> bool:
        try:
            self._session.extract_statements("".join([*self._tokens[:start], f" {text} ", *self._tokens[end:]]))
        except duckdb.ParserException:
            return False
        return True

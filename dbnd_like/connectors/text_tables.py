"""CSV files that a query names, read as a task's input is.

DuckDB's reader guesses from a sample, and says nothing: it drops the lines above a longer one, takes `#1` for a
comment, and rounds a late 1.5 in a column of whole numbers. So a statement is rewritten to select from tables that our
reader loads. JSON, and a `read_csv` with options, stay DuckDB's, with such guesses turned off.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

import duckdb
import pyarrow as pa

from dbnd_like.connectors.relational import quoted
from dbnd_like.observe import hooks
from targets import Chunks, target
from targets.errors import MissingTargetError
from targets.locations import is_url

_CSV_NAME = re.compile(r"(?is).*\.[ct]sv(\.gz|\.zst)?")
_JSON_NAME = re.compile(r"(?is).*\.(json|jsonl|ndjson)(\.gz|\.zst)?")
_READER = re.compile(r'"?read_(csv|json|ndjson)(_auto)?"?')
_NO_GUESSES = {"sample_size": "-1", "dateformat": "'%Y-%m-%d'"}
_NO_CSV_GUESSES = {**_NO_GUESSES, "timestampformat": "'iso'", "comment": "''", "skip": "0"}
_MOST_BYTES_IN_MEMORY = 512 << 20
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_TYPES = {
    "DATE": _DAY,
    "TIMESTAMP": f"{_DAY}([ T]{_CLOCK})?",
    "TIMESTAMPTZ": rf"{_DAY}[ T]{_CLOCK}(Z|[-+]\d\d(:?\d\d)?)",
    "TIME": r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?",
}
_serial = count()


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


class Rewriter:
    """For one statement, just before it runs: an earlier one may have written the file, or set its path."""

    def __init__(self, session: Any, tokens: list[str], parameters: Any, *, loads_urls: bool) -> None:
        self._session = session
        self._tokens = list(tokens)
        self._words = [token.strip().lower() for token in tokens]
        self._parameters = parameters
        self._loads_urls = loads_urls
        self._names: dict[tuple[str, ...], str | None] = {}

    def text(self) -> str:
        # From the end, so that a call inside another's argument is rewritten first.
        for index in reversed(range(len(self._words))):
            word, following = self._words[index], self._words[index + 1 : index + 3]
            if _READER.fullmatch(word) and following[:1] == ["("]:
                self._call(index)
            elif word[0] in "'\"" and (_CSV_NAME.fullmatch(word[1:-1]) or _JSON_NAME.fullmatch(word[1:-1])):
                self._bare_name(index, index + 1, self._tokens[index].strip()[1:-1].replace(word[0] * 2, word[0]))
            elif following in ([".", "csv"], [".", "tsv"], [".", "json"], [".", "jsonl"]):
                self._bare_name(index, index + 3, "".join(map(str.strip, self._tokens[index : index + 3])))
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
        literal = path.replace("'", "''")
        reader = "read_csv" if _CSV_NAME.fullmatch(path) else "read_json"
        source = (reader == "read_csv" and self._loaded([path])) or f"{reader}('{literal}'{_options(reader, [])})"
        self._replace(start, end, lead + source, os.path.basename(path).lstrip(".").partition(".")[0])

    def _call(self, start: int) -> None:
        depth, commas = 0, []
        for end in range(start + 1, len(self._words)):
            depth += (self._words[end] in ("(", "[", "{")) - (self._words[end] in (")", "]", "}"))
            if depth == 1 and self._words[end] == ",":
                commas.append(end)
            if not depth:
                break
        reader = self._words[start].strip('"')
        if "csv" in reader and not commas and self._parses(start, end + 1, "(SELECT 1)"):
            paths = self._evaluated(start + 2, end)
            if paths and (name := self._loaded(paths)):
                argument = "".join(self._tokens[start + 2 : end])  # it stays, so that its parameters are still taken
                source = f"(SELECT * FROM {name} WHERE ({argument}) IS NOT NULL)"
                self._replace(start, end + 1, source, reader)
                return
        if not depth:
            self._tokens[end - 1] += _options(reader, [self._words[comma + 1].strip('"') for comma in commas])

    def _evaluated(self, start: int, end: int) -> list[str] | None:
        """The paths that some tokens stand for, if they need no more than the statement's parameters."""
        tokens, values = self._tokens[start:end], []
        try:
            for index in range(start, end):
                if self._words[index] == "?" and not self._words[index + 1].isdigit():
                    values.append(self._parameters[self._words[:index].count("?")])
                elif self._words[index] in ("$", "?"):
                    name = self._tokens[index + 1].strip()
                    values.append(self._parameters[name if isinstance(self._parameters, dict) else int(name) - 1])
                    tokens[index - start : index - start + 2] = ["?", " "]
            [(found,)] = self._session.execute(f"SELECT {''.join(tokens)}", values).fetchall()
        except (duckdb.BinderException, duckdb.ParserException, LookupError, ValueError):
            return None  # a macro's argument; or a mistake, which the statement itself reports
        paths = found if isinstance(found, list) else [found]
        return paths if all(isinstance(path, str) and _CSV_NAME.fullmatch(path) for path in paths) else None

    def _loaded(self, paths: list[str]) -> str | None:
        """The name of a view of the files, or None to leave them to DuckDB."""
        key = tuple(map(os.path.expanduser, paths))
        if key not in self._names:
            try:
                self._names[key] = self._load(key) if self._loads_urls or not any(map(is_url, key)) else None
            except MissingTargetError:
                self._names[key] = None
        return self._names[key]

    def _load(self, paths: tuple[str, ...]) -> str | None:
        for path in paths:
            hooks.declare(path)
        files, name = target(list(paths)), f"__csv_{next(_serial)}"
        if sum(os.path.getsize(one.path) for one in files.parts() if not is_url(one.path)) <= _MOST_BYTES_IN_MEMORY:
            first = files.load(pa.Table)
            self._session.register(f"{name}_read", first)
        else:  # DuckDB's own tables spill to disk
            chunks = files.load(Chunks[pa.Table])
            first = next(chunks)
            self._session.from_arrow(first).create(f"{name}_read")
            for chunk in chunks:
                self._session.from_arrow(chunk).insert_into(f"{name}_read")
        names = [one.lower() for one in first.column_names]
        if _is_data(names) or ("filename" in self._words and "filename" not in names):
            return None  # DuckDB alone keeps such a first line as a row, and knows each row's file
        casts = [
            f"{quoted(one.name)}::{kind} AS {quoted(one.name)}"
            for one in first.schema
            if (kind := self._type(name, first, one))
        ]
        replaced = f"REPLACE ({', '.join(casts)})" if casts else ""
        self._session.execute(f"CREATE TEMP VIEW {name} AS SELECT * {replaced} FROM {name}_read")
        return name

    def _type(self, name: str, first: Any, field: Any) -> str | None:
        """Our reader leaves dates as text. In SQL, those in ISO form are dates."""
        if field.type == pa.null():
            return "VARCHAR"
        if field.type in (pa.string(), pa.large_string()):
            column, sample = quoted(field.name), first[field.name].slice(0, 100).drop_null().to_pylist()
            for kind, pattern in _ISO_TYPES.items():
                if all(re.fullmatch(pattern, value) for value in sample):
                    fits = f"regexp_full_match({column}, ?) AND try_cast({column} AS {kind}) IS NOT NULL"
                    check = f"SELECT bool_and({fits}) FROM {name}_read WHERE {column} IS NOT NULL"
                    if self._session.execute(check, [pattern]).fetchall()[0][0]:
                        return kind
        return None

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


def _options(reader: str, given: list[str]) -> str:
    spelled = {name.replace("_format", "format") for name in given}
    defaults = _NO_CSV_GUESSES if "csv" in reader else _NO_GUESSES
    return "".join(f", {name}={value}" for name, value in defaults.items() if name not in spelled)


def _is_data(headings: list[str]) -> bool:
    """Whether a first line holds numbers or dates, other than a run of years."""
    values = [one for one in headings if re.fullmatch(rf"-?\d+(\.\d+)?|{_DAY}", one)]
    are_years = len(values) > 1 and all(re.fullmatch(r"(19|20)\d\d", one) for one in values)
    return bool(values) and not are_years

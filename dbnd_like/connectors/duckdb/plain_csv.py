"""A CSV file so plain that DuckDB can only read it as our reader does.

Our reader takes longer to import than such a file takes to read. So the first rows suggest a pattern for each column,
and if every line of the file matches, DuckDB reads it with nothing left to guess. On any doubt our reader takes over.
"""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Sequence
from contextlib import closing
from itertools import islice

import duckdb

from targets.formats import footers, headers
from targets.fs.paths import is_pattern
from targets.tables.parsing.spelling import is_text

MOST_BYTES = 64 << 20  # beyond this, our reader makes up for its imports
_MOST_SAMPLE_BYTES = 1 << 17  # our reader sees all of these, and so the same first rows
_NAME = re.compile(r"[A-Za-z_](?:[\w ]*\w)?", re.ASCII)
# The narrowest first. Each is read alike by Python's `re` and by DuckDB's RE2.
_PATTERNS = {
    "BIGINT": "0|-?[1-9][0-9]{0,17}",
    "DOUBLE": r"0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,14})\.[0-9]+",
    "BOOLEAN": "true|false|True|False|TRUE|FALSE",
}
_TEXT = r"""[^\s"',][^",]*|"(?:[^\s"]|"")(?:[^"]|"")*["]"""
_READ = "read_csv($path, auto_detect=false, header=true, hive_partitioning=false, columns=$columns, {})"


def load(session: duckdb.DuckDBPyConnection, path: str, table: str) -> bool:
    """Make a temporary table of the file, if it is plain."""
    is_folder_a_column = "=" in os.path.abspath(path)
    if not path.endswith(".csv") or is_pattern(os.path.abspath(path)) or is_folder_a_column or not os.path.isfile(path):
        return False
    if os.path.getsize(path) > MOST_BYTES or not (columns := _columns(path)):
        return False
    pattern = ",".join(f"(?:{_PATTERNS.get(kind, _TEXT)})?" for kind in columns.values())
    lines = _READ.format("delim='', quote='', escape=''")
    fits = "regexp_full_match(line, $pattern) AND line <> $blank AND NOT ends_with(line, $header)"
    given = {"path": os.path.abspath(path), "columns": {"line": "VARCHAR"}}
    shapes = {"pattern": pattern, "blank": "," * (len(columns) - 1), "header": ",".join(columns)}
    try:
        with closing(session.cursor()) as apart:  # an error would end a transaction of the user's
            check = f"SELECT bool_and(({fits}) IS TRUE) FROM {lines}"
            [(is_plain,)] = apart.execute(check, given | shapes).fetchall()
    except duckdb.Error:
        return False
    if is_plain:
        rows = _READ.format("""delim=',', quote='"', escape='"'""")
        session.execute(f"CREATE TEMP TABLE {table} AS FROM {rows}", {**given, "columns": columns})
    return bool(is_plain)


def _columns(path: str) -> dict[str, str] | None:
    try:
        with open(path, "rb") as file:
            header, *lines = (line.decode() for line in islice(file, headers.SAMPLE_ROWS))
            if file.tell() > _MOST_SAMPLE_BYTES:
                return None
            file.seek(0)
            if any(b"\0" in block for block in iter(lambda: file.read(1 << 20), b"")):
                return None  # to DuckDB, it is the separator of a file that has none
            file.seek(max(len(header), file.tell() - _MOST_SAMPLE_BYTES))
            tail = file.read().decode(errors="replace").split("\n")
        rows = list(csv.reader(lines))
        ending = footers.find(next(csv.reader([line]), []) for line in reversed(tail))
    except (OSError, ValueError, csv.Error):
        return None
    names = header.removesuffix("\n").removesuffix("\r").split(",")
    if len(set(map(str.lower, names))) < max(2, len(names)) or not all(map(_NAME.fullmatch, names)):
        return None
    if not rows or not all(len(row) == len(names) and "".join(row).strip() for row in rows):
        return None
    if ending.is_in_doubt or footers.label_of(rows[0], rows[1 : footers.NEIGHBOURS + 1]):
        return None
    if headers.find([names, *rows]) or headers.levels([names, *rows], 0) or headers.units(names, rows):
        return None
    kinds = [_kind([cell for cell in cells if cell]) for cells in zip(*rows, strict=True)]
    return dict(zip(names, kinds, strict=True)) if all(kinds) else None


def _kind(cells: Sequence[str]) -> str:
    """Empty if these values do not settle the column's type."""
    for kind, pattern in _PATTERNS.items():
        if all(re.fullmatch(pattern, cell) for cell in cells):
            return kind if cells else ""
    return "VARCHAR" if any(map(is_text, cells)) else ""

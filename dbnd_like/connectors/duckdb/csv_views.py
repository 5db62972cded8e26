"""CSV files as views in a DuckDB session, with the rows and types that a task's input would have."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import count

import duckdb

from dbnd_like.connectors.duckdb import plain_csv
from dbnd_like.connectors.quoting import quoted
from dbnd_like.observe import hooks
from targets import Chunks, limits, target
from targets.fs.paths import is_url

_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_TYPES = {
    "DATE": _DAY,
    "TIMESTAMP": f"{_DAY}([ T]{_CLOCK})?",
    "TIMESTAMPTZ": rf"{_DAY}[ T]{_CLOCK}(Z|[-+]\d\d(:?\d\d)?)",
    "TIME": r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?",
}
_serial = count()


def create(session: duckdb.DuckDBPyConnection, paths: Sequence[str], *, needs_filename: bool) -> str | None:
    """The name of a view of the files, or None to leave them to DuckDB."""
    for path in paths:
        hooks.declare(path)
    view = f"__csv_{next(_serial)}"
    table = f"{view}_read"
    if len(paths) > 1 or not plain_csv.load(session, paths[0], table):
        _load(session, paths, table)
    start = session.execute(f"FROM {table} LIMIT 100")
    kinds, rows = {name: str(kind) for name, kind, *_ in start.description}, start.fetchall()
    if is_data(list(kinds)) or (needs_filename and "filename" not in map(str.lower, kinds)):
        return None  # DuckDB alone keeps such a first line as a row, and knows each row's file
    casts = []
    for index, (name, kind) in enumerate(kinds.items()):
        if kind == "VARCHAR":
            kind = _iso_type(session, table, quoted(name), [row[index] for row in rows if row[index] is not None])
        casts.append(f"{quoted(name)}::{'VARCHAR' if 'NULL' in kind else kind} AS {quoted(name)}")
    session.execute(f"CREATE TEMP VIEW {view} AS SELECT {', '.join(casts)} FROM {table}")
    return view


def is_data(first_line: Sequence[str]) -> bool:
    """Whether it holds numbers or dates, other than a run of years."""
    values = [one for one in first_line if re.fullmatch(rf"-?\d+(\.\d+)?|{_DAY}", one)]
    are_years = len(values) > 1 and all(re.fullmatch(r"(19|20)\d\d", one) for one in values)
    return bool(values) and not are_years


def _load(session: duckdb.DuckDBPyConnection, paths: Sequence[str], table: str) -> None:
    import pyarrow as pa

    files = target(list(paths))
    if sum(os.path.getsize(one.path) for one in files.parts() if not is_url(one.path)) <= limits.QUERY_BYTES:
        session.register(table, files.load(pa.Table))
        return
    chunks = files.load(Chunks[pa.Table])  # DuckDB's own tables spill to disk
    session.from_arrow(next(chunks)).create(table)
    for chunk in chunks:
        session.from_arrow(chunk).insert_into(table)


def _iso_type(session: duckdb.DuckDBPyConnection, table: str, column: str, sample: list[str]) -> str:
    """Our reader leaves dates as text. In SQL, those in ISO form are dates."""
    for kind, pattern in _ISO_TYPES.items():
        if all(re.fullmatch(pattern, value) for value in sample):
            fits = f"regexp_full_match({column}, ?) AND try_cast({column} AS {kind}) IS NOT NULL"
            check = f"SELECT bool_and({fits}) FROM {table} WHERE {column} IS NOT NULL"
            if session.execute(check, [pattern]).fetchall()[0][0]:
                return kind
    return "VARCHAR"

"""Python values into a query, and its answer out again. What would change on the way is refused."""

from __future__ import annotations

import os
import re
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from dbnd_like.connectors.quoting import quoted
from dbnd_like.errors import UsageError
from dbnd_like.observe import hooks
from dbnd_like.params.source import is_location, locate
from targets import TargetError, tables
from targets.fs.paths import is_table_url
from targets.sql import literal
from targets.target_config import TargetConfig

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyRelation

_NOT_IN_ARROW = r"\b(UHUGEINT|TIME WITH TIME ZONE|BIT)(?:$|[\[,)])"  # they lose their top bit, offset or length


def bindable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [bindable(member) for member in value]
    if type(value).__name__ in ("datetime64", "timedelta64", "Timestamp", "Timedelta"):
        _refuse_nanoseconds(value)
    if type(value).__module__ == "numpy" and not value.shape:
        is_fine = value.dtype in ("datetime64[ns]", "timedelta64[ns]")  # as items, these are bare integers
        return (value.astype(f"{value.dtype.char}8[us]") if is_fine else value).item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _refuse_nanoseconds(value: Any) -> None:
    fine = value.to_numpy() if hasattr(value, "to_numpy") else value
    if fine == fine and fine != fine.astype(f"{fine.dtype.char}8[us]"):
        raise UsageError(
            f"a parameter would lose the nanoseconds of {value}. Round it, or give it as text and cast it."
        )


def as_arrow(name: str, table: Any) -> pa.Table:
    import pyarrow as pa

    try:
        if is_location(table):
            place = locate(table, TargetConfig(), None)
            for given in table if isinstance(table, list | tuple) else [table]:
                for path in getattr(given, "paths", None) or [os.path.expanduser(given)]:
                    if not is_table_url(path):  # the load notes its rows
                        hooks.declare(path)
            return place.load(pa.Table)
        if isinstance(table, dict):  # as array_read gives it, perhaps with several dimensions
            return pa.table({key: one.ravel() if getattr(one, "ndim", 1) > 1 else one for key, one in table.items()})
        if isinstance(table, list) and all(isinstance(row, dict) for row in table):
            if not table:
                raise ValueError("an empty list has no columns; pass an Arrow table or a DataFrame")
            _check_times(table)
            return pa.Table.from_struct_array(pa.array(table))
        return tables.convert(table, pa.Table)
    except (TargetError, pa.ArrowException, TypeError, ValueError) as error:
        raise UsageError(f"cannot use a {type(table).__name__} as the table {name!r}: {error}") from error


def _check_times(rows: list[dict[str, object]]) -> None:
    """Arrow goes by a column's first value, and drops the clock or the zone of later ones."""
    kinds: dict[str, tuple[bool, bool]] = {}
    for name, value in (item for row in rows for item in row.items() if isinstance(item[1], date)):
        kind = isinstance(value, datetime), getattr(value, "tzinfo", None) is None
        if kinds.setdefault(name, kind) != kind:
            raise ValueError(f"{name!r} mixes dates, times, or times with and without a zone; convert them to one")


def fetch_table(relation: DuckDBPyRelation | None) -> pa.Table:
    import pyarrow as pa

    if relation is None:
        return pa.table({})
    for name, kind in zip(relation.columns, relation.types, strict=True):
        if changed := re.search(_NOT_IN_ARROW, re.sub(r"""'[^']*'|"[^"]*\"""", "", str(kind))):
            raise UsageError(f"Arrow would change the {changed[1]} values of {name!r}. Cast them, as with ::VARCHAR.")
    return relation.to_arrow_table()


def fetch_rows(relation: DuckDBPyRelation | None) -> list[dict[str, Any]]:
    if relation is None:
        return []
    names, kinds = relation.columns, list(map(str, relation.types))
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"the query gives two columns called {twice[0]!r}, and a dict holds one. Rename one with AS.")
    if "TIMESTAMP_NS" in kinds:
        relation = relation.project(", ".join(map(_checked, names, kinds)))
    return [dict(zip(names, row, strict=True)) for row in relation.fetchall()]


def _checked(name: str, kind: str) -> str:
    """A column, which fails the query where a Python value would be another."""
    column = quoted(name)
    if kind != "TIMESTAMP_NS":
        return column
    problem = literal(f"json would lose the nanoseconds of {name}. Cast it, as with ::VARCHAR, or use arrow.")
    return f"CASE WHEN {column} <> {column}::TIMESTAMP::{kind} THEN error({problem}) ELSE {column} END AS {column}"

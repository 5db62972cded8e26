"""SQL on DuckDB, as a task."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.definitions import Task, wiring
from dbnd_like.graph.nodes import Node
from dbnd_like.redaction import secrets_in
from targets.formats import READER_VERSION

RESULT_FORMATS = ("arrow", "json")
_NOT_IN_ARROW = r"\b(UHUGEINT|TIME WITH TIME ZONE|BIT)(?:$|[\[,)])"  # they lose their top bit, offset or length
_NAMED_LITERAL = r"(?i)\b(\w+)\s*(?:=|\sto\b)?\s*'((?:[^']|'')+)'"  # as in CREATE SECRET and SET


def sql(
    query: str,
    init_commands: Sequence[str] = (),
    parameters: Any = (),
    *,
    tables: Mapping[str, Any] | None = None,
    result_format: str = "arrow",
    task_name: str | None = None,
    task_version: str | None = None,
) -> Any:
    """Run a DuckDB query. In a pipeline this gives a node; elsewhere, the result.

    `init_commands` run first, in the same session. `parameters` are bound to `?`, or as a dict to `$name`. `tables`
    names the tables, nodes or paths that the query may select from. The result is a `pyarrow.Table`, or with
    `result_format="json"` a list of dicts. It is reused until a file that the query read changes.
    """
    check_query(query, init_commands, parameters, tables, result_format, Node)
    if graph := wiring.get():
        graph.note_secret(_secrets(query, init_commands))
    keywords = {name: value for name, value in (("task_name", task_name), ("task_version", task_version)) if value}
    return _task(query, list(init_commands), parameters, dict(tables or {}), result_format, **keywords)


def check_query(query: Any, init_commands: Any, parameters: Any, tables: Any, result_format: Any, node: type) -> None:
    """Raise UsageError for arguments that no query could use. `node` is the type of what arrives later."""
    if not isinstance(query, str) or not query.strip():
        raise UsageError("a query must be text, and cannot come from a node. Pass values as parameters, for each ?.")
    if not isinstance(init_commands, list | tuple) or not all(isinstance(one, str) for one in init_commands):
        raise UsageError('init_commands must be a list of SQL commands, such as ["SET threads = 2"].')
    if not isinstance(parameters, node):
        _check_parameters(parameters)
    if tables is not None and not (isinstance(tables, Mapping) and all(isinstance(name, str) for name in tables)):
        raise UsageError('tables must give each table a name, as in tables={"orders": node}.')
    if tables and len({name.lower() for name in tables}) < len(tables):
        raise UsageError(f"SQL does not tell names apart by their case, as in {', '.join(tables)}. Rename a table.")
    if result_format not in RESULT_FORMATS:
        raise UsageError(f"{result_format!r} is no result_format. {suggestion(str(result_format), RESULT_FORMATS)}")


def _secrets(query: str, init_commands: Sequence[str]) -> list[str]:
    script = "\n".join([*init_commands, query])
    literals = [{name: text} for name, text in re.findall(_NAMED_LITERAL, script)]
    return [secret for one in (*literals, *re.findall("'([^']+)'", script)) for secret in secrets_in(one)]


def _check_parameters(parameters: Any) -> None:
    if not isinstance(parameters, list | tuple | dict):
        raise UsageError(f"parameters must be a list with a value for each ?, not a {type(parameters).__name__}.")


def _run(query: str, init_commands: Any, parameters: Any, tables: Any, result_format: str) -> Any:
    from dbnd_like.connectors import duck

    _check_parameters(parameters)
    if isinstance(parameters, dict):
        bound: Any = {name: _bindable(value) for name, value in parameters.items()}
    else:
        bound = _bindable(parameters)
    loaded = {name: _as_arrow(name, table) for name, table in tables.items()}
    whole = duck.Query(query, init_commands, bound, loaded, _secrets(query, init_commands))
    return duck.run(whole, _rows if result_format == "json" else _table)


# The version stands for this module's code in keys: raise it when a query could give another result.
_task: Task[..., Any] = Task(_run, {"task_class_version": f"4.{READER_VERSION}"})
_task.name = "sql"


def _bindable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_bindable(member) for member in value]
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


def _as_arrow(name: str, table: Any) -> Any:
    import pyarrow as pa

    from dbnd_like.observe import hooks
    from dbnd_like.params.source import is_location, locate
    from targets import TargetError, tables
    from targets.target_config import TargetConfig

    try:
        if is_location(table):
            place = locate(table, TargetConfig(), None)
            for given in table if isinstance(table, list | tuple) else [table]:
                for path in getattr(given, "paths", None) or [os.path.expanduser(given)]:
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


def _check_times(rows: list[dict[str, Any]]) -> None:
    """Arrow goes by a column's first value, and drops the clock or the zone of later ones."""
    kinds: dict[str, tuple[bool, bool]] = {}
    for name, value in (item for row in rows for item in row.items() if isinstance(item[1], date)):
        kind = isinstance(value, datetime), getattr(value, "tzinfo", None) is None
        if kinds.setdefault(name, kind) != kind:
            raise ValueError(f"{name!r} mixes dates, times, or times with and without a zone; convert them to one")


def _table(relation: Any) -> Any:
    import pyarrow as pa

    for name, kind in () if relation is None else zip(relation.columns, relation.types, strict=True):
        if changed := re.search(_NOT_IN_ARROW, re.sub(r"""'[^']*'|"[^"]*\"""", "", str(kind))):
            raise UsageError(f"Arrow would change the {changed[1]} values of {name!r}. Cast them, as with ::VARCHAR.")
    return pa.table({}) if relation is None else relation.to_arrow_table()


def _checked(name: str, kind: str) -> str:
    """A column, which fails the query where a Python value would be another."""
    column = '"' + name.replace('"', '""') + '"'
    if kind != "TIMESTAMP_NS":
        return column
    problem = f"json would lose the nanoseconds of {name}. Cast it, as with ::VARCHAR, or use arrow.".replace("'", "''")
    return f"CASE WHEN {column} <> {column}::TIMESTAMP::{kind} THEN error('{problem}') ELSE {column} END AS {column}"


def _rows(relation: Any) -> list[dict[str, Any]]:
    names = [] if relation is None else relation.columns
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"the query gives two columns called {twice[0]!r}, and a dict holds one. Rename one with AS.")
    kinds = list(map(str, relation.types)) if names else []
    if "TIMESTAMP_NS" in kinds:
        relation = relation.project(", ".join(map(_checked, names, kinds)))
    return [dict(zip(names, row, strict=True)) for row in relation.fetchall()] if names else []

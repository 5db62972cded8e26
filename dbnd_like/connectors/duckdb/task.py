"""SQL on DuckDB, as a task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dbnd_like.connectors.duckdb.query import Parameters, Query, secrets_in_sql
from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.building import current_graph
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.nodes import Node
from targets.formats import READER_VERSION

RESULT_FORMATS = ("arrow", "json")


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
    if graph := current_graph():
        graph.note_secret(secrets_in_sql(query, init_commands))
    keywords = {name: value for name, value in (("task_name", task_name), ("task_version", task_version)) if value}
    return _task(query, list(init_commands), parameters, dict(tables or {}), result_format, **keywords)


def check_query(
    query: object, init_commands: object, parameters: object, tables: object, result_format: object, node: type
) -> None:
    """Raise UsageError for arguments that no query could use. `node` is the type of what arrives later."""
    if not isinstance(query, str) or not query.strip():
        raise UsageError("a query must be text, and cannot come from a node. Pass values as parameters, for each ?.")
    if not isinstance(init_commands, list | tuple) or not all(isinstance(one, str) for one in init_commands):
        raise UsageError('init_commands must be a list of SQL commands, such as ["SET threads = 2"].')
    if not isinstance(parameters, node):
        _check_parameters(parameters)
    tables = {} if tables is None else tables
    if not isinstance(tables, Mapping) or not all(isinstance(name, str) for name in tables):
        raise UsageError('tables must give each table a name, as in tables={"orders": node}.')
    if len({name.lower() for name in tables}) < len(tables):
        raise UsageError(f"SQL does not tell names apart by their case, as in {', '.join(tables)}. Rename a table.")
    if result_format not in RESULT_FORMATS:
        raise UsageError(f"{result_format!r} is no result_format. {suggestion(str(result_format), RESULT_FORMATS)}")


def _check_parameters(parameters: object) -> None:
    if not isinstance(parameters, list | tuple | dict):
        raise UsageError(f"parameters must be a list with a value for each ?, not a {type(parameters).__name__}.")


def _run(query: str, init_commands: Any, parameters: Any, tables: Any, result_format: str) -> Any:
    """The hints are Any so that nothing is converted or loaded on the way here."""
    from dbnd_like.connectors.duckdb import conversion, session

    _check_parameters(parameters)
    if isinstance(parameters, dict):
        bound: Parameters = {name: conversion.bindable(value) for name, value in parameters.items()}
    else:
        bound = conversion.bindable(parameters)
    loaded = {name: conversion.as_arrow(name, table) for name, table in tables.items()}
    fetch = conversion.fetch_rows if result_format == "json" else conversion.fetch_table
    return session.run(Query(query, init_commands, bound, loaded), fetch)


# The version stands for this package's code in keys: raise it when a query could give another result.
_task = Task.named("sql", _run, task_class_version=f"4.{READER_VERSION}")

"""SQL conditions. DuckDB is handed only the rows of the keys, and can reach no file, network or Python variable."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from targets import private_apis
from targets.errors import closest
from targets.extras import require
from targets.sharded import conversion
from targets.sharded.errors import BadLookupError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CONFINED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
}


def matching(rows: pa.RecordBatch, fields: Sequence[pa.Field], expression: str) -> np.ndarray:
    """A mask of the rows for which the condition is true."""
    duckdb = require("duckdb", "sql")
    mentioned = _mentioned(expression)
    folded = {name.lower() for name in mentioned}
    exact = {field.name.lower() for field in fields if field.name in mentioned}
    arrays = {
        field.name: _for_sql(rows.column(n), field)
        for n, field in enumerate(fields)
        if field.name in mentioned or field.name.lower() in folded - exact
    }
    if len({name.lower() for name in arrays}) < len(arrays):
        raise _refused(expression, "SQL cannot tell apart columns whose names differ only in case. Rename one.")
    position = "_" * (1 + max(map(len, mentioned), default=0))  # a name that the condition does not use
    table = pa.table({**arrays, position: np.arange(len(rows))})
    try:
        with _connection(os.getpid()).cursor() as cursor:
            kept = cursor.from_arrow(table).filter(duckdb.SQLExpression(expression)).select(position).fetchnumpy()
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        names = [field.name for field in fields]
        if unknown := [name for name in mentioned if private_apis.is_unknown_column(error, name)]:
            raise _refused(expression, f"{unknown[0]!r} is not a column. {closest(unknown[0], names)}") from None
        raise _refused(expression, f"{cause.rstrip('.')}. Correct the condition.") from None
    mask = np.zeros(len(rows), bool)
    mask[kept[position]] = True
    return mask


@cache
def _connection(process: int) -> DuckDBPyConnection:
    """One for each process, because a connection does not survive a fork."""
    connection: DuckDBPyConnection = require("duckdb", "sql").connect(config=_CONFINED)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL lock_configuration = true")
    return connection


@lru_cache(256)
def _mentioned(expression: str) -> frozenset[str]:
    """The names in a condition. Raises unless it is one expression, with no query in it."""
    parsed, bare = _parsed(f"SELECT {expression}"), _parsed("SELECT 1")
    if parsed["error"]:
        raise _refused(expression, f"{parsed['error_message'].splitlines()[0]}. Give one SQL condition.")
    query, expected = parsed["statements"][0]["node"], bare["statements"][0]["node"]
    selected = query.get("select_list", [])
    nodes = list(_nodes(selected))
    if (
        len(parsed["statements"]) != 1
        or len(selected) != 1
        or selected[0].get("alias")
        or query | {"select_list": None} != expected | {"select_list": None}
        or any(node.get("class") in ("SUBQUERY", "STAR", "PARAMETER", "POSITIONAL_REFERENCE") for node in nodes)
    ):
        raise _refused(expression, 'it is more than a condition on the key\'s rows. Give one, such as "amount > 10".')
    return frozenset(name for node in nodes for name in node.get("column_names", ()))


def _parsed(query: str) -> Any:
    with _connection(os.getpid()).cursor() as cursor:
        [(text,)] = cursor.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()
    return json.loads(text, object_hook=lambda node: {k: v for k, v in node.items() if "query_location" not in k})


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)


def _for_sql(array: pa.Array, field: pa.Field) -> pa.Array:
    array = conversion.plain_arrow(array, field)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == pa.float16():
        array = array.cast(pa.float32())
    # NaN is pandas' missing value; to DuckDB it would be greater than every number.
    return pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array


def _refused(expression: str, reason: str) -> BadLookupError:
    return BadLookupError(f"cannot use the expression {expression!r:.200}: {reason}")

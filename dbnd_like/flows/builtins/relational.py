"""`typhoon.relational`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dbnd_like.connectors.hooks.appending import step_account
from dbnd_like.connectors.hooks.databases import Params, RelationalHook
from dbnd_like.connectors.hooks.rows import QueryResult
from dbnd_like.flows.readings import note_query

__all__ = ["execute_query", "write_table"]


def execute_query(
    hook: RelationalHook[Any],
    query: str,
    batch_size: int | None = None,
    metadata: Any = None,
    query_params: Params = None,
) -> Iterator[QueryResult]:
    """`(metadata, columns, batch)` for each `batch_size` rows. A statement with no answer gives one empty batch."""
    note = partial(note_query, hook, query, query_params, batch_size) if step_account.get() else None
    yield from hook.query(query, query_params, batch_size, metadata, if_only_read=note)


def write_table(
    hook: RelationalHook[Any],
    table_name: str,
    data: Any,
    columns: Sequence[str] | None = None,
    if_exists: str = "append",
    schema: str | None = None,
    keep_earlier: bool | None = None,
) -> int:
    """Write a frame, rows, or what `execute_query` gave. Gives the number of rows."""
    return hook.write_table(
        table_name, data, columns=columns, if_exists=if_exists, schema=schema, keep_earlier=keep_earlier
    )

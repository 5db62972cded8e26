"""A driver's Python values as the Arrow columns that a table's local copy holds."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from decimal import Decimal
from typing import Any

import pyarrow as pa

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.arrow_types import TYPES
from dbnd_like.connectors.hooks.rows import column_of
from targets.formats import table_copies
from targets.tables.frames import TEXT, ArrowColumn

Typed = tuple[ArrowColumn, str | None]  # with its kind


def table_of(names: Sequence[str], columns: Sequence[Typed]) -> pa.Table:
    fields = [table_copies.field(name, *one) for name, one in zip(names, columns, strict=True)]
    return pa.table([array for array, _ in columns], schema=pa.schema(fields))


def typed(values: Sequence[Any], declared: str | None) -> Typed:
    """Values that no one type holds become text."""
    if declared == "json":
        return _texts([None if one is None else json.dumps(one) for one in values]), declared
    try:
        kind = column_of("", values).kind
    except HookError:  # a driver's own class, as for a range or a network address
        kind = "any"
    if kind == "any" and all(one is None for one in values):
        return pa.nulls(len(values), TYPES.get(declared, pa.null())), declared
    if kind in ("decimal", "uuid"):
        return _texts(values), kind
    if kind == "instant":
        values = [one.astimezone(UTC) if one is not None and one.tzinfo else one for one in values]
    if kind != "any" and not (kind == "time" and any(one and one.tzinfo for one in values)):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(values, None if kind == "json" else TYPES[kind]), "list" if kind == "json" else kind
    return _texts(values), "text"


def _texts(values: Sequence[object]) -> pa.Array:
    return pa.array([None if one is None else f"{one:f}" if type(one) is Decimal else str(one) for one in values], TEXT)

"""A run's result for stdout: text and numbers exactly, tables as a preview."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from dbnd_like.store import stored as codecs
from dbnd_like.store.preview import preview
from dbnd_like.store.stored import Stored
from targets import Chunks


def stored_preview(stored: Stored) -> dict[str, Any] | None:
    """A table's preview, without loading the table."""
    if stored.codec == codecs.CHUNKS and stored.parts and (first := stored.parts[0].preview):
        rows = sum(part.preview["shape"][0] for part in stored.parts)
        return {**first, "shape": [rows, *first["shape"][1:]]}
    return stored.preview  # type: ignore[no-any-return]


def table_text(table: Mapping[str, Any]) -> str:
    lines = [table["columns"], *table["rows"]]
    lines = [[" ".join(cell.splitlines()) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)) for line in lines]
    return "\n".join([*text, f"[{table['shape'][0]:,} rows x {table['shape'][1]:,} columns]"])


def as_text(value: Any) -> str:
    if isinstance(value, Chunks):
        value = next(value, None)
    if table := preview(value):
        return table_text(table)
    if isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else enumerate(value, 1)
        if any(preview(member) for _, member in members):
            names = value if isinstance(value, dict) else getattr(value, "_fields", range(1, len(value) + 1))
            items = value.values() if isinstance(value, dict) else value
            return "\n\n".join(f"{name}:\n{as_text(item)}" for name, item in zip(names, items, strict=True))
        return json.dumps(as_json(value), ensure_ascii=False)
    return str(value)


def as_json(value: Any) -> Any:
    """Plain data. JSON has no NaN, so that becomes null; what has no plain form becomes its text."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if hasattr(value, "_value_"):
        return as_json(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(item) for item in (sorted(value, key=repr) if isinstance(value, set | frozenset) else value)]
    if table := preview(next(value, None) if isinstance(value, Chunks) else value):
        return table
    if fields := getattr(value, "__dataclass_fields__", None) or [
        one.name for one in getattr(value, "__attrs_attrs__", ())
    ]:
        return {name: as_json(getattr(value, name)) for name in fields}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return as_json(value.tolist()) if hasattr(value, "tolist") else str(value)

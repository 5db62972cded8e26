"""A user's value as JSON or as text: text and numbers exactly, tables as a preview."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from enum import Enum
from typing import TypeAlias

from dbnd_like.reports.text import columns, shape_text, shortened
from dbnd_like.store import stored as codecs
from dbnd_like.store.preview import CUT, Preview, columns_left_out, preview, without_secret_columns
from dbnd_like.store.stored import Stored
from targets import Chunks

_MOST_COLUMNS, _WIDEST = 20, 80

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"


def stored_preview(stored: Stored) -> Preview | None:
    """A table's preview, without loading the table."""
    previews = [part.preview for part in (stored.parts if stored.codec == codecs.CHUNKS else [stored])]
    if not previews or previews[0] is None:
        return None
    first = without_secret_columns(previews[0])  # an earlier release may have stored them
    return {**first, "shape": [sum(one["shape"][0] for one in previews if one), *first["shape"][1:]]}


def preview_cells(table: Preview) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, for where nothing can be scrolled or unfolded. Whatever is cut is marked."""
    more = [CUT] if len(table["columns"]) > _MOST_COLUMNS or columns_left_out(table) else []
    header, *rows = (
        [*(shortened(" ".join(cell.splitlines()), _WIDEST) for cell in row[:_MOST_COLUMNS]), *more]
        for row in (table["columns"], *table["rows"])
    )
    if "index" not in table:
        return header, rows
    return ["", *header], [[str(number), *row] for number, row in zip(table["index"], rows, strict=False)]


def preview_text(table: Preview) -> str:
    header, rows = preview_cells(table)
    return f"{columns([header, *rows], flush_right=True)}\n[{shape_text(table['shape'])}]"


def as_text(value: object) -> str:
    if isinstance(value, Chunks):
        value = next(value, None)
    if table := preview(value):
        return preview_text(table)
    if isinstance(value, dict | list | tuple):
        names = value if isinstance(value, dict) else getattr(value, "_fields", range(1, len(value) + 1))
        members = list(value.values() if isinstance(value, dict) else value)
        if any(map(preview, members)):
            return "\n\n".join(f"{name}:\n{as_text(member)}" for name, member in zip(names, members, strict=True))
        return json.dumps(as_json(value), ensure_ascii=False)
    return str(value)


def as_line(value: object) -> str:
    """Exactly, and on one line."""
    plain = as_json(value)
    if isinstance(plain, str):
        return plain if plain.isprintable() else repr(plain)
    return "" if plain is None else json.dumps(plain, ensure_ascii=False)


def as_json(value: object, of_table: Callable[[object], object] = preview) -> Json:
    """JSON has no NaN, so that becomes null. Bytes become hexadecimal digits, and what has no plain form its text.

    `of_table` gives what stands for a table, and None for any other value.
    """
    if isinstance(value, Enum):
        return as_json(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): as_json(item, of_table) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, of_table) for item in value]
    if isinstance(value, set | frozenset):
        return as_json(sorted(value, key=repr))
    if (table := of_table(next(value, None) if isinstance(value, Chunks) else value)) is not None:
        return as_json(table, of_table)
    attrs_fields = [field.name for field in getattr(value, "__attrs_attrs__", ())]
    if fields := getattr(value, "__dataclass_fields__", None) or attrs_fields:
        return {name: as_json(getattr(value, name), of_table) for name in fields}
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    return as_json(value.tolist()) if hasattr(value, "tolist") else str(value)

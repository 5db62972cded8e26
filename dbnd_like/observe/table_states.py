"""The name under which a read of a database is recorded, and the state that it has now."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

from targets import databases
from targets.errors import TargetError
from targets.fs.masking import redact
from targets.tables.selection import Condition
from targets.target_config import TargetConfig

_READERS: dict[str, Callable[[str], object]] = {
    "$date": date.fromisoformat, "$datetime": datetime.fromisoformat, "$Decimal": Decimal, "$UUID": UUID,
}  # fmt: skip


def state(name: str) -> str:
    url, _, asked = name.partition("\n")
    options, (columns, groups, types) = json.loads(asked, object_hook=_untagged)
    wanted = databases.Wanted(columns, tuple(tuple(Condition(*one) for one in group) for group in groups), types)
    table = databases.table_at(url, TargetConfig(load_options={databases.FORMAT: options}))
    with TemporaryDirectory() as folder:
        try:
            return table.copy(os.path.join(folder, "rows"), wanted, needs_digest=True).digest
        except TargetError:
            return "unreadable"


def name_of(url: str, options: Mapping[str, Any], wanted: databases.Wanted) -> str | None:
    """None if it cannot be written down, or must not be."""
    try:
        asked = json.dumps([dict(options), wanted], default=_tagged, ensure_ascii=False)
        asked.encode()
    except (TypeError, ValueError):
        return None
    return f"{url}\n{asked}" if redact(asked) == asked and "\n" not in url else None


def holds_any(name: str, secrets: Iterable[str]) -> bool:
    return redact(name, [json.dumps(secret, ensure_ascii=False)[1:-1] for secret in secrets]) != name


def _tagged(value: object) -> object:
    if (tag := f"${type(value).__name__}") not in _READERS:
        raise TypeError
    return {tag: str(value)}


def _untagged(mapping: dict[str, Any]) -> object:
    return next((_READERS[tag](text) for tag, text in mapping.items() if tag in _READERS), mapping)

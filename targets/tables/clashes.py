"""Parts that give one column values of kinds that do not go together, such as numbers and times."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import pyarrow as pa

from targets.errors import TargetError
from targets.tables import frames
from targets.tables.frames import Table


def refuse(pieces: Sequence[Table], sources: Sequence[str]) -> None:
    """A frame's columns can hold any objects as they are, so only Arrow tables can clash."""
    found: dict[str, dict[pa.DataType, str]] = defaultdict(dict)
    tables = [(piece, source) for piece, source in zip(pieces, sources, strict=True) if isinstance(piece, pa.Table)]
    if all(table.schema.equals(tables[0][0].schema) for table, _ in tables):
        return
    for table, source in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count < len(column):
                found[name].setdefault(column.type, source)
    for name, kinds in found.items():
        for one, other in combinations(kinds, 2):
            if not _go_together(one, other):
                raise TargetError(
                    f"column {name!r} holds {one} values in {kinds[one]}, and {other} values in {kinds[other]}. "
                    "Write it in one type, load the files apart, or leave it out with columns=."
                )


def _go_together(*kinds: pa.DataType) -> bool:
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    if any(map(frames.is_text, plain)):
        return not any(kind.num_fields for kind in plain)
    if _family(plain[0]) is not None and _family(plain[0]) == _family(plain[1]):
        return True
    try:
        pa.unify_schemas([pa.schema([("", kind)]) for kind in plain], promote_options="permissive")
    except pa.ArrowException:
        return False
    return True


def _family(kind: pa.DataType) -> str | None:
    """Within one, `combine` finds a type that keeps the values."""
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "zoned" if getattr(kind, "tz", None) else "moment"
    numbers = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return "number" if any(test(kind) for test in numbers) else None

"""Taipy's spelling of filters, and rows that are dicts or objects. `Selection` decides what matches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import UsageError
from targets import tables

if TYPE_CHECKING:
    from pandas import DataFrame

Filters = list[list[tuple[Hashable, str, object]]]
_ABSENT = object()


class Operator(StrEnum):
    EQUAL = "=="
    NOT_EQUAL = "!="
    LESS_THAN = "<"
    LESS_OR_EQUAL = "<="
    GREATER_THAN = ">"
    GREATER_OR_EQUAL = ">="


class JoinOperator(StrEnum):
    AND = "AND"
    OR = "OR"


def as_filters(operators: Any, join: object) -> Filters:
    if join not in list(JoinOperator):
        raise UsageError(f"{join!r} cannot join filters. Give JoinOperator.AND or JoinOperator.OR.")
    is_many = isinstance(operators, list | tuple) and (not operators or isinstance(operators[0], list | tuple))
    conditions = []
    for one in operators if is_many else [operators]:
        is_triple = isinstance(one, list | tuple) and len(one) == 3
        if not (is_triple and isinstance(one[2], str) and one[2] in list(Operator)):
            raise UsageError(f"{one!r} is not a filter. Write (field, value, Operator.EQUAL).")
        conditions.append((one[0], str(one[2]), one[1]))
    return [[one] for one in conditions] if join == JoinOperator.OR or not conditions else [conditions]


def select(value: object, columns: Sequence[Any] | None, filters: Filters | None) -> Any:
    """The wanted part of a value in memory. Filtering keeps its type; columns come as a DataFrame."""
    if columns is None and not filters:
        return value
    import pandas as pd

    if tables.is_table(value):
        return tables.convert(value, type(value) if columns is None else pd.DataFrame, columns, filters)
    if not isinstance(value, list | tuple):
        raise UsageError(f"it holds a {type(value).__name__}, which has no rows. Use read().")
    if columns is not None:
        return fields_of(value, columns)
    if not value:
        return value
    tested = fields_of(value, [condition[0] for group in filters or () for condition in group])
    tested.index = pd.Index(list(range(len(value))))  # unlike a RangeIndex, it is not renumbered
    return [value[position] for position in tables.convert(tested, pd.DataFrame, None, filters).index]


def fields_of(rows: Sequence[object], names: Sequence[Any] | None = None) -> DataFrame:
    """A DataFrame of dicts or objects. A field that only some rows have is missing in the others."""
    import pandas as pd

    from targets.tables.selection import Selection

    known = list({name: None for row in rows for name in _names_of(row)}) if names is None else names
    columns = {}
    for name in known:
        cells = [
            row.get(name, _ABSENT) if isinstance(row, Mapping) else getattr(row, str(name), _ABSENT) for row in rows
        ]
        if rows and all(cell is _ABSENT for cell in cells):
            Selection((name,)).check(_names_of(rows[0]))
        cells = [None if cell is _ABSENT else cell for cell in cells]
        kinds = set(map(type, cells))
        # As floats, large integers would no longer be told apart.
        columns[name] = pd.Series(pd.array(cells)) if kinds == {int, type(None)} else pd.Series(cells)
    return pd.DataFrame(columns)


def as_frame(value: object) -> Any:
    """What is written to a node that holds a table."""
    import pandas as pd

    if isinstance(value, list | tuple) and value and all(not tables.is_table(row) and _names_of(row) for row in value):
        return fields_of(value)
    if isinstance(value, dict) and value and not any(map(pd.api.types.is_list_like, value.values())):
        return fields_of([value])
    if not (tables.is_table(value) or isinstance(value, list | tuple | dict)):
        raise UsageError(f"it holds a table, not a {type(value).__name__}. Give a DataFrame or a list of dicts.")
    return tables.convert(value, pd.DataFrame)


def _names_of(row: object) -> list[Any]:
    if isinstance(row, Mapping):
        return list(row)
    slots = [name for name in getattr(type(row), "__slots__", ()) if not name.startswith("__")]
    return list(getattr(row, "_fields", None) or slots or getattr(row, "__dict__", []))

"""Filters as SQL that passes every row which they want. They are applied to the answer in any case."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral

from dbnd_like.connectors.hooks.databases import Database
from dbnd_like.connectors.hooks.definitions import ColumnType
from dbnd_like.connectors.quoting import quoted
from targets.databases import Wanted
from targets.sql import literal, range_test
from targets.tables.schema import loose_name
from targets.tables.selection import Condition

_MOST_VALUES = 10_000
_MOST_RANGES = 100
_MOST_GROUPS = 200  # SQLite limits the depth of an expression
_KINDS_OF_FIELD = {
    "int": ("int",), "float": ("float",), "str": ("text",), "bool": ("bool",), "Decimal": ("decimal",),
    "date": ("date",), "datetime": ("datetime", "instant"),
}  # fmt: skip


def predicate(wanted: Wanted, columns: Mapping[str, ColumnType], hook: Database) -> str | None:
    groups = [[sql for one in group if (sql := _of_wanted(one, wanted, columns, hook))] for group in wanted.filters]
    if not 0 < len(groups) <= _MOST_GROUPS or not all(groups):
        return None
    return " OR ".join(f"({' AND '.join(group)})" for group in groups)


def _of_wanted(condition: Condition, wanted: Wanted, columns: Mapping[str, ColumnType], hook: Database) -> str | None:
    if wanted.field_types is None:
        return _sql(condition, columns[condition.column], hook)
    alike = [one for name, one in columns.items() if loose_name(name) == loose_name(condition.column)]
    if len(alike) != 1 or alike[0].kind not in _KINDS_OF_FIELD.get(wanted.field_types[condition.column], ()):
        return None
    if alike[0].kind == "text" and not all(condition.values):  # to a schema, empty text may be a missing value
        return None
    return _sql(condition, alike[0], hook)


def _sql(condition: Condition, column: ColumnType, hook: Database) -> str | None:
    """None where SQL might leave out a row that `Condition.matches` keeps."""
    name, op = quoted(column.name), condition.op
    values = [value for value in condition.values if value is not None]
    has_null = len(values) < len(condition.values)
    if not column.is_comparable or not 0 < len(condition.values) <= _MOST_VALUES:
        return None
    if has_null and column.kind in ("float", "decimal") and op in ("==", "in"):
        return None  # NaN is missing too
    exact = [sql for value in values if (sql := _exact(value, column, hook))]
    is_exact = len(exact) == len(values)
    bytewise = f"{name} COLLATE {hook.bytewise}" if column.kind == "text" else name
    if op in ("!=", "not in"):
        if not is_exact:
            return None
        others = f"{bytewise} NOT IN ({', '.join(exact)})" if exact else f"{name} IS NOT NULL"
        return others if has_null else f"({others} OR {name} IS NULL)"
    if is_exact and op in ("==", "in"):  # by the column's own collation, which finds no fewer, and can use an index
        tests = [f"{name} IN ({', '.join(exact)})"] if exact else []
    elif is_exact:
        return f"{bytewise} {op} {exact[0]}" if exact[0].isascii() else None
    elif not (tests := _ranges(name, op, values, column, hook)):
        return None
    return f"({' OR '.join([*tests, f'{name} IS NULL'] if has_null else tests)})"


def _exact(value: object, column: ColumnType, hook: Database) -> str | None:
    """A constant that the database compares as we do."""
    if column.kind == "bool":
        return str(value).upper() if isinstance(value, bool) else None
    if column.kind == "text":
        return literal(value) if type(value) is str and value.isprintable() else None
    if column.kind in ("int", "decimal") and isinstance(value, Integral) and not isinstance(value, bool):
        return str(int(value)) if abs(int(value)) < 2**63 else None
    if column.kind == "decimal" and isinstance(value, Decimal) and value.is_finite():
        return text if len(text := f"{value:f}") <= 18 else None
    if column.kind == "date" and not hook.keeps_times_as_text and (moment := _moment(value)):
        is_day = moment.time() == time() and not moment.tzinfo and 1 < moment.year < 9999  # else it may be infinity
        return literal(str(moment.date())) if is_day else None
    return None


def _ranges(name: str, op: str, values: Sequence[object], column: ColumnType, hook: Database) -> list[str]:
    """Tests with some room around each value. Empty if one of them has none."""
    if len(values) > _MOST_RANGES:
        return []
    tests = []
    for value in values:
        if (bounds := _around(value, column, hook)) is None:
            return []
        tests.append(range_test(name, op, *bounds))
    return tests


def _around(value: object, column: ColumnType, hook: Database) -> tuple[str, str] | None:
    if column.kind in ("int", "float", "decimal") and isinstance(value, int | float) and abs(value) < 2**53:
        room = 4 * math.ulp(value) + 1e-300  # a database may read a number's text a little differently
        return f"{value - room:.17e}", f"{value + room:.17e}"
    if column.kind in ("date", "datetime", "instant") and (moment := _moment(value)) and 1 < moment.year < 9999:
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        if hook.keeps_times_as_text or column.kind == "date":  # with any separator, and in any zone
            return literal(str(moment.date() - timedelta(days=1))), literal(str(moment.date() + timedelta(days=2)))
        moment, room_around = moment if column.kind == "instant" else moment.replace(tzinfo=None), timedelta(seconds=1)
        return literal(str(moment - room_around)), literal(str(moment + room_around))
    return None


def _moment(value: object) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(str(value)) if isinstance(value, date | str) else None
    return None

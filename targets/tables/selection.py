"""Which columns and rows of a table are wanted. Readers may skip data by it; `apply` alone decides the answer."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from targets.errors import TargetError, closest

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from targets.tables.frames import ArrowColumn, Table

Columns = Iterable[str] | None
Filters = Sequence[Any] | None

COMPARISONS = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TAKING_A_LIST = ("in", "not in")
_OPERATORS = (*COMPARISONS, "!=", *_TAKING_A_LIST)
_OPPOSITES = {"!=": "==", "not in": "in"}


class Condition(NamedTuple):
    column: str
    op: str
    value: Any

    @property
    def values(self) -> Sequence[Any]:
        return self.value if self.op in _TAKING_A_LIST else [self.value]

    def matches(self, column: pd.Series) -> np.ndarray:
        """A numpy mask over a pandas column. A missing value matches only `!=`, `not in` and None."""
        if self.op in _OPPOSITES:
            return ~self._replace(op=_OPPOSITES[self.op]).matches(column)
        values = [value for value in self.values if not _is_missing(value)]
        missing = column.isna().to_numpy(dtype=bool)
        mask = missing & (len(values) < len(self.values))
        if values and not missing.all():
            try:
                present, values = _comparable(column[~missing] if missing.any() else column, values)
                found = _is_among(present, values) if self.op == "in" else COMPARISONS[self.op](present, values[0])
            except (TypeError, ValueError, ArithmeticError):
                raise TargetError(
                    f"column {self.column!r} holds {column.dtype} values, which cannot be compared with "
                    f"{values[0]!r}. Give the filter a value of the column's type."
                ) from None
            mask[~missing] = found.to_numpy(dtype=bool)
        return mask


class Selection(NamedTuple):
    columns: tuple[str, ...] | None = None
    filters: tuple[tuple[Condition, ...], ...] = ()  # a row is kept if all conditions of any one group hold

    @classmethod
    def of(cls, columns: Columns = None, filters: Filters = None) -> Selection:
        """From pyarrow's spelling: a list of `(column, op, value)` is AND, and a list of such lists is OR."""
        names = None if columns is None else tuple(dict.fromkeys([columns] if isinstance(columns, str) else columns))
        if not isinstance(filters, list | tuple | None):
            raise TargetError(f"{filters!r} is not a list of filters. Write, for example, [('year', '>=', 2026)].")
        if not filters:
            return cls(names)
        if _is_condition(filters):
            filters = [filters]
        groups = [filters] if _is_condition(filters[0]) else filters
        return cls(names, tuple(tuple(map(_condition, group)) for group in groups))

    @property
    def is_everything(self) -> bool:
        return self.columns is None and not self.filters

    @property
    def tested(self) -> list[str]:
        return list(dict.fromkeys(condition.column for group in self.filters for condition in group))

    @property
    def needed(self) -> list[str] | None:
        """The columns to read; None for all."""
        return None if self.columns is None else list(dict.fromkeys([*self.columns, *self.tested]))

    def check(self, available: Iterable[object]) -> None:
        names = dict.fromkeys(available)
        for name in (*(self.columns or ()), *self.tested):
            if name not in names:
                raise TargetError(f"there is no column {name!r}. {closest(str(name), map(str, names))}")

    def mask(self, columns: Mapping[str, pd.Series], *, unknown_matches: bool = False) -> np.ndarray:
        """The rows that pass. With `unknown_matches`, those that may: conditions on other columns are left out."""
        import numpy as np

        everything = np.ones(len(next(iter(columns.values()))), dtype=bool)
        groups = (
            (one.matches(columns[one.column]) for one in group if one.column in columns or not unknown_matches)
            for group in self.filters
        )
        return reduce(operator.or_, (reduce(operator.and_, group, everything) for group in groups))

    def apply(self, table: Table) -> Table:
        """The wanted part of a pandas or Arrow table, with its rows in their order."""
        if self.is_everything:
            return table
        import pandas as pd

        if not isinstance(table, pd.DataFrame):
            self.check(table.column_names)
            kept = table if self.columns is None else table.select(self.columns)
            tested = {name: _as_series(table[name]) for name in self.tested}
            return kept.filter(self.mask(tested)) if tested else kept
        levels = [name for name in table.index.names if name is not None and name not in table.columns]
        self.check([*table.columns, *levels])
        kept = table if self.columns is None else table[[name for name in self.columns if name not in levels]]
        if not self.filters:
            return kept
        tested = {
            name: pd.Series(table.index.get_level_values(name)) if name in levels else table[name]
            for name in self.tested
        }
        kept = kept[self.mask(tested)]
        return kept.reset_index(drop=True) if isinstance(table.index, pd.RangeIndex) and not levels else kept


def _as_series(column: ArrowColumn) -> pd.Series:
    """An Arrow column whose integers stay exact beside gaps, and whose NaN is missing, as it is in a frame."""
    import pandas as pd
    import pyarrow as pa

    is_float = pa.types.is_floating(column.type)
    return column.to_pandas() if is_float else pd.Series(pd.arrays.ArrowExtensionArray(column))


def _is_among(column: pd.Series, values: list[Any]) -> pd.Series:
    """`isin` alone finds a type for both sides, and so rounds long integers, and misses 0.1 among 32-bit floats."""
    import numpy as np

    dtype: np.dtype[Any] = getattr(column.dtype, "numpy_dtype", column.dtype)  # type: ignore[arg-type]
    numbers: list[Any] = [value for value in values if isinstance(value, Real)]
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        whole = [int(value) for value in numbers if abs(value) < 1e20 and value == int(value)]
        return column.isin(np.array([value for value in whole if bounds.min <= value <= bounds.max], dtype))
    return column.isin(np.array(numbers, dtype) if dtype.kind == "f" else values)


def _is_condition(item: object) -> bool:
    return isinstance(item, list | tuple) and bool(item) and not isinstance(item[0], list | tuple)


def _is_missing(value: object) -> bool:
    import pandas as pd

    return pd.isna(value) is True


def _condition(item: Any) -> Condition:
    if not _is_condition(item) or len(item) != 3:
        raise TargetError(f"{item!r} is not a filter. Write (column, operator, value), such as ('year', '>=', 2026).")
    column, op, value = item
    op = "==" if op == "=" else op
    if op not in _OPERATORS:
        raise TargetError(f"{op!r} is not a filter operator. Use one of {', '.join(_OPERATORS)}.")
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_many != (op in _TAKING_A_LIST):
        raise TargetError(f"the filter on {column!r} uses {op!r}. Give it {'one value' if is_many else 'a list'}.")
    if op in ("<", "<=", ">", ">=") and _is_missing(value):
        raise TargetError(f"the filter on {column!r} orders by a missing value. Use == None or != None.")
    return Condition(column, op, tuple(value) if is_many else value)


def _comparable(column: pd.Series, values: list[Any]) -> tuple[pd.Series, list[Any]]:
    """Both sides as one type, so that a filter finds the same rows whether a format holds dates or their text."""
    import pandas as pd
    import pyarrow as pa

    from targets.tables import compat

    if isinstance(column.dtype, pd.ArrowDtype):
        column = compat.with_signed_codes(pa.table({"": pa.array(column)}))[0].to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.dtype.categories.dtype)
    kind = pd.api.types.infer_dtype(column)
    if kind.startswith("date") or (kind == "string" and all(isinstance(value, date) for value in values)):
        column = pd.to_datetime(column, format="ISO8601")
        moments = [pd.Timestamp(value if isinstance(value, str | datetime) else str(value)) for value in values]
        return column, [moment if moment.tz else moment.tz_localize(column.dt.tz) for moment in moments]
    if kind == "decimal":
        return column, [Decimal(str(value)) for value in values]
    if kind in ("integer", "floating"):
        values = [pd.to_numeric(str(value)) if isinstance(value, str | Decimal) else value for value in values]
        # Beside a float, long integers would be rounded.
        is_whole = [kind == "integer" and isinstance(value, float) and value.is_integer() for value in values]
        return column, [int(value) if whole else value for value, whole in zip(values, is_whole, strict=True)]
    if kind in ("string", "boolean") and any(isinstance(value, str) != (kind == "string") for value in values):
        raise TypeError
    return column, values

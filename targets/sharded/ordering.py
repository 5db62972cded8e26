"""The options of a lookup: the order of a key's records, and how many are given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from targets.errors import closest
from targets.sharded import columns
from targets.sharded.errors import BadLookupError

_OPTIONS = ("sort_by", "sort_order", "limit")
_ORDERS = {"ascending": "ascending", "asc": "ascending", "descending": "descending", "desc": "descending"}


class Ordering:
    def __init__(self, options: Mapping[str, Any], fields: Sequence[pa.Field]) -> None:
        if not isinstance(options, Mapping):
            raise BadLookupError(f"options is {options!r:.80}. Give a dict, such as {{'limit': 10}}.")
        for name in options:
            if name not in _OPTIONS:
                raise BadLookupError(f"there is no option {name!r}. {closest(str(name), _OPTIONS)}")
        sort_by, order, limit = map(options.get, _OPTIONS)

        known = {field.name: field for field in fields}
        sort_by = sort_by or []
        self._sort_by = list(sort_by) if isinstance(sort_by, list | tuple) else [sort_by]
        for name in self._sort_by:
            if not isinstance(name, str) or name not in known:
                raise BadLookupError(f"sort_by names {name!r}, which is not a column. {closest(str(name), known)}")
        self._fields = [known[name] for name in self._sort_by]
        self.sorts = bool(self._fields)

        self._order = _ORDERS.get(str(order or "ascending").lower())
        if not self._order:
            raise BadLookupError(f"sort_order is {order!r}. Give 'ascending' or 'descending'.")
        if order and not self._sort_by:
            raise BadLookupError("sort_order has no column to sort by. Give sort_by as well.")

        if isinstance(limit, str) and limit.isdecimal():
            limit = int(limit)
        if limit is not None and (isinstance(limit, bool) or not isinstance(limit, Integral) or int(limit) < 0):
            raise BadLookupError(f"limit is {limit!r}. Give a whole number, 0 or more.")
        self.limit = None if limit is None else int(limit)

    def positions(self, rows: pa.RecordBatch, owners: np.ndarray) -> np.ndarray:
        """Which rows to give, in which order. `owners` numbers the key of each row, and does not descend."""
        positions = np.arange(len(rows))
        if self._fields and len(rows) > 1:
            positions = np.lexsort([*(self._ranks(rows[field.name], field) for field in self._fields[::-1]), owners])
        if self.limit is not None:
            positions = positions[np.arange(len(rows)) - owners.searchsorted(owners) < min(self.limit, len(rows))]
        return positions

    def _ranks(self, array: pa.Array, field: pa.Field) -> np.ndarray:
        """Numbers that sort as the values should, with missing values last in either direction."""
        import pyarrow.compute as pc

        if pa.types.is_dictionary(array.type):
            array = array.indices if array.type.ordered else array.dictionary_decode()
        try:
            if columns.python_type(field) in (object, list, dict, type(None)) and not pa.types.is_integer(array.type):
                array = _python_ranks(columns.all_values(array, field))
            array = getattr(array, "storage", array)
            if array.type == pa.float16():
                array = array.cast(pa.float32())
            return np.asarray(pc.rank(array, self._order, tiebreaker="dense"))
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise BadLookupError(f"cannot sort by {field.name!r}: {error}. Choose another column.") from None


def _python_ranks(values: list[Any]) -> pa.Array:
    present = sorted(
        (n for n, value in enumerate(values) if value is not None and value == value), key=values.__getitem__
    )
    ranks: list[int | None] = [None] * len(values)
    for rank, n in enumerate(present):
        ranks[n] = ranks[present[rank - 1]] if rank and values[n] == values[present[rank - 1]] else rank
    return pa.array(ranks, pa.int64())

"""Lookups in one version of a table."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from targets.errors import closest
from targets.sharded import columns, routing
from targets.sharded.errors import BadLookupError
from targets.sharded.ordering import Ordering
from targets.sharded.routing import Canonical, KeyColumn
from targets.sharded.shards import Opened, Shard, Split
from targets.tables import compat

Key = Sequence[Any] | Mapping[str, Any]

_FEW_ROWS = 24  # up to here, reading value by value beats converting whole columns


class Search:
    """Finds records by one list of key columns. A shard is opened by the first lookup that needs it."""

    def __init__(
        self,
        fields: Sequence[pa.Field],
        key: Sequence[str],
        shard_count: int,
        open_shard: Callable[[int], Opened],
        make: Callable[..., Any],
    ) -> None:
        self.names = list(key)
        self._fields = fields
        self._positions = [[field.name for field in fields].index(name) for name in key]
        self._key = [KeyColumn(fields[position]) for position in self._positions]
        self._open_shard = open_shard
        self._make = make
        self._shards: list[Shard | None] = [None] * shard_count
        self._opening: dict[int, threading.Lock] = {}

    def by(self, names: Sequence[str]) -> Search:
        """For a table that has no key: a search by these columns, over a copy sorted in memory."""
        known = {field.name: field for field in self._fields}
        for name in names:
            if name not in known:
                raise BadLookupError(f"the key names {name!r}, which is not a column. {closest(str(name), known)}")
        key = [KeyColumn(known[name]) for name in names]
        rows = Split(self._shard(0).batch.select(range(len(self._fields))), key, 1).shard(0)
        return Search(self._fields, names, 1, lambda _: Opened(rows), self._make)

    def shard_of(self, key: Key) -> int:
        return routing.shard_of(routing.fold(map(routing.word, self._canonical(key))), len(self._shards))

    def one(self, key: Key, options: Mapping[str, Any] | None = None) -> list[Any]:
        ordering = None if options is None else Ordering(options, self._fields)
        wanted = self._canonical(key)
        hashed = routing.fold(map(routing.word, wanted))
        shard = self._shard(routing.shard_of(hashed, len(self._shards)))
        span = shard.span(hashed & routing.TAG_MASK)
        if len(span) > (1 if ordering and ordering.sorts else _FEW_ROWS):
            return self.many([key], "", options)[0]
        records = []
        for row in span:
            values = [read(row) for read in shard.readers]
            if list(map(KeyColumn.canonical, self._key, map(values.__getitem__, self._positions))) == wanted:
                records.append(self._make(*values))
        return records[: ordering.limit] if ordering else records

    def many(
        self, keys: Sequence[Any], expression: str = "", options: Mapping[str, Any] | None = None
    ) -> list[list[Any]]:
        ordering = None if options is None else Ordering(options, self._fields)
        if not keys:
            return []
        asked = list(map(KeyColumn.asked, self._key, self._by_column(keys)))
        rows, owners = self._gather(routing.fold(words for words, _ in asked) if asked else np.zeros(len(keys), "u8"))
        for position, (_, is_same) in zip(self._positions, asked, strict=True):
            if not (kept := is_same(rows.column(position), owners)).all():  # another key has the same tag
                rows, owners = rows.filter(kept), owners[kept]
        if expression:
            from targets.sharded.conditions import matching

            kept = matching(rows, self._fields, expression)
            rows, owners = rows.filter(kept), owners[kept]
        if ordering:
            positions = ordering.positions(rows, owners)
            rows, owners = rows.take(positions), owners[positions]

        records = list(map(self._make, *map(columns.all_values, rows.columns, self._fields)))
        if np.array_equal(owners, np.arange(len(keys))):
            return [[record] for record in records]
        return [records[a:b] for a, b in pairwise(owners.searchsorted(np.arange(len(keys) + 1)).tolist())]

    def _by_column(self, keys: Sequence[Any]) -> list[list[Any]]:
        """The values of each key column. If there is only one, the keys may be its plain values."""
        kinds = set(map(type, keys))
        if len(self._key) == 1 and not any(issubclass(kind, list | tuple | Mapping) for kind in kinds):
            return [list(keys)]
        if not kinds <= {list, tuple} or set(map(len, keys)) != {len(self._key)}:
            keys = list(map(self._in_order, keys))
        return [list(map(itemgetter(n), keys)) for n in range(len(self._key))]

    def _gather(self, hashes: np.ndarray) -> tuple[pa.RecordBatch, np.ndarray]:
        """The rows that have each hash's tag, hash by hash, and for each row the position of its hash."""
        numbers, tags = routing.shard_of(hashes, len(self._shards)), hashes & routing.TAG_MASK
        turns = np.argsort(numbers << 32 | tags)  # the files are read in their own order
        numbers, tags = numbers[turns], tags[turns].astype(np.uint32)
        edges = [0, *np.flatnonzero(numbers[1:] != numbers[:-1]) + 1, len(tags)]
        found = [self._shard(int(numbers[a])).gather(tags[a:b]) for a, b in pairwise(edges)]
        batches, counts = zip(*found, strict=True)
        owners = np.repeat(turns, np.concatenate(counts))
        if len(hashes) == 1:
            return batches[0], owners
        order = np.argsort(owners, kind="stable")
        return compat.concat_batches(batches).take(order), owners[order]

    def _shard(self, number: int) -> Shard:
        known = self._shards[number]
        if known and known.is_intact():
            return known
        with self._opening.setdefault(number, threading.Lock()):  # so that many threads make one download
            shard = self._shards[number]
            if shard is None or shard is known:
                shard = self._shards[number] = Shard(self._open_shard(number), self._fields)
        return shard

    def _canonical(self, key: Key) -> list[Canonical]:
        return list(map(KeyColumn.canonical, self._key, self._in_order(key)))

    def _in_order(self, key: Key) -> Sequence[Any]:
        names = self.names
        if isinstance(key, (list, tuple)):
            if len(key) == len(names):
                return key
            problem = "has 1 value" if len(key) == 1 else f"has {len(key)} values"
        elif isinstance(key, (dict, Mapping)):
            if len(key) == len(names) and all(map(key.__contains__, names)):
                return [key[name] for name in names]
            missing = [f"lacks {name!r}" for name in names if name not in key]
            problem = " and ".join(missing + [f"has the extra {name!r}" for name in key if name not in names])
        else:
            problem = "is neither a list nor a dict"
        advice = (
            f"Give a list or dict with a value for each of: {', '.join(names)}."
            if names
            else "The table has no shard key: give a dict of columns and values, or [] for all rows."
        )
        raise BadLookupError(f"the key {key!r:.80} {problem}. {advice}")

"""Digests of long collections of simple values, taken without a call into Python for each member."""

from __future__ import annotations

import pickle
import sys
import types
from collections.abc import Collection, Iterable
from itertools import chain, compress
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

_SHORTEST = 64  # for fewer members, looking at their types first does not pay
_CONTAINERS = frozenset({list, tuple, dict})
_PICKLED = _CONTAINERS | {str, int, float, bool, bytes, type(None)}
# Slow to pickle, and their `repr` tells all there is to them. That of a time zone may not.
_SPELLED = {
    "datetime": ("date", "datetime", "time", "timedelta"),
    "decimal": ("Decimal",),
    "pandas.api.typing": ("NAType", "NaTType"),
}
_DEEPEST = 8
_MOST_A_MEMBER = 1000


def digest(values: Collection[Any]) -> bytes | None:
    """Of a list, tuple, dict or set; None unless it holds much, and all of that is simple."""
    size = len(values)
    if size < _SHORTEST:
        members = values.values() if type(values) is dict else values
        size += sum([len(one) for one in members if type(one) in _CONTAINERS])
    kinds = _kinds_within(values, room=_MOST_A_MEMBER * size) if size >= _SHORTEST else None
    if kinds is None:
        return None
    is_set = isinstance(values, set | frozenset)
    if kinds <= _PICKLED and not is_set:
        state = xxh3_128()
        pickler = pickle.Pickler(types.SimpleNamespace(write=state.update), 5)
        pickler.fast = True  # without its memo, equal values give equal bytes
        pickler.dump(values)
        return b"p" + state.digest()
    try:
        return b"r" + xxh3_128_digest(repr(sorted(map(repr, values)) if is_set else values).encode())
    except ValueError:  # an integer with too many digits
        return None


def _kinds_within(values: Collection[Any], room: int) -> set[type] | None:
    """`room` bounds the search: a value that holds itself has no end."""
    known = {getattr(sys.modules.get(module), name, None) for module, names in _SPELLED.items() for name in names}
    found: set[type] = set()
    level = [*values, *values.values()] if type(values) is dict else values
    for _ in range(_DEEPEST):
        classes = list(map(type, level))
        found |= (kinds := set(classes))
        if not kinds <= _PICKLED | known:
            return None
        timed = {kind for kind in kinds if hasattr(kind, "tzinfo")}
        if timed and any(one.tzinfo is not None for one in _among(level, classes, timed)):
            return None
        if kinds.isdisjoint(_CONTAINERS):
            return found
        inner = level if kinds <= _CONTAINERS else list(_among(level, classes, _CONTAINERS))
        if (room := room - sum(map(len, inner))) < 0:
            return None
        mappings = _among(level, classes, {dict}) if dict in kinds else ()
        level = [*chain.from_iterable(inner), *chain.from_iterable(map(dict.values, mappings))]
    return None


def _among(values: Iterable[object], classes: list[type], wanted: Collection[type]) -> Iterable[Any]:
    return compress(values, map(wanted.__contains__, classes))

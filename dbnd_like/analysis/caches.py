"""What the project's `functools.lru_cache`s hold. They are only ever looked into."""

from __future__ import annotations

import functools
import gc
import sys
import weakref
from typing import Any

from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.project.origins import is_project_module

WRAPPER = type(functools.cache(len))


class Ledger:
    """Tells what was put in outside tasks, and so belongs in keys, from what tasks were seen to put in."""

    def __init__(self) -> None:
        self.misses = -1  # that are accounted for
        self.from_outside: list[tuple[object, object]] = []
        self.entries: dict[object, Any] = {}  # as observe/memos.py keeps them


_ledgers: weakref.WeakKeyDictionary[Any, Ledger] = weakref.WeakKeyDictionary()


def is_cache(value: object) -> bool:
    """A library's own memoised function is that library's business."""
    if type(value) is not WRAPPER:
        return False
    module = str(getattr(value, "__module__", ""))
    return is_project_module(module) or getattr(sys.modules.get(module), value.__name__, None) is not value


def ledger_of(cache: object) -> Ledger:
    return _ledgers.setdefault(cache, Ledger())


def from_outside(cache: Any) -> list[tuple[object, object]]:
    ledger, misses = ledger_of(cache), cache.cache_info().misses
    if ledger.misses != misses or any(entry.has_changed() for entry in list(ledger.entries.values())):
        ledger.misses, ledger.from_outside = misses, contents(cache)
    return ledger.from_outside


def contents(cache: Any) -> list[tuple[object, object]]:
    """Keys and results. Only the garbage collector is shown them."""
    if not cache.cache_info().currsize:
        return []
    referents = gc.get_referents(cache)
    end = max(place for place, one in enumerate(referents) if one is cache.__wrapped__)
    table = next((one for one in (referents[end - 1], referents[end + 1]) if type(one) is dict), None)
    if table is None:
        raise Unhashable("this Python does not show what a cache holds")
    if cache.cache_info().maxsize is None:
        return list(table.items())
    # A bounded cache shows each key, followed by its result.
    keys, results, rest = set(map(id, table)), {}, iter(referents[:end])
    for one in rest:
        if id(one) in keys:
            results[id(one)] = next(rest)
    return [(key, results[id(key)]) for key in table]

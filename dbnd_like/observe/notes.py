"""What rewritten code calls. Each function gives back the value that passes through it, and is quick about numbers."""

from __future__ import annotations

import datetime
import os
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from dbnd_like.analysis import effects
from dbnd_like.observe import events, hooks
from dbnd_like.observe.native import Site
from dbnd_like.observe.watch import Watch

T = TypeVar("T")
_no_paths: set[type] = {int, float, bool, type(None), slice, range}
reporting = hooks.reporting


def handed(value: T, site: Site) -> T:
    """An argument of a call that may reach native code."""
    if type(value) not in _no_paths:
        if hasattr(type(value), "shape") and not isinstance(value, os.PathLike):
            _no_paths.add(type(value))
        for watch in hooks.watches():
            if not isinstance(value, str) or watch.native.may_matter(value, site):
                hooks.tell_one(watch, _hand, sys._getframe(1), value, site)
    return value


def _hand(watch: Watch, frame: Any, value: object, site: Site) -> None:
    watch.native.hand(value, site, frame.f_globals)


def mapped(value: T, site: Site) -> T:
    """What a library's function is applied to, member by member."""
    if isinstance(value, Iterator):
        return (handed(member, site) for member in value)  # type: ignore[return-value]
    members: Any = value
    if getattr(value, "ndim", 0) == 1 or hasattr(value, "to_list"):
        handed(list(members) if len(members) and isinstance(next(iter(members)), str | os.PathLike) else [], site)
    elif hasattr(value, "map_elements"):  # an expression, whose values are yet to come
        hooks.always_run(effects.unwatchable(site[0]))
    else:
        handed(value, site)
    return value


def imported() -> None:
    """An import statement in a function has ended."""
    for watch in hooks.watches():
        if watch.on_import and watch.module_count != len(sys.modules):
            hooks.tell_one(watch, _look_at_modules, None)


def _look_at_modules(watch: Watch, frame: None) -> None:
    if watch.on_import:
        watch.on_import()
    watch.module_count = len(sys.modules)


def library_read_clock(value: T) -> T:
    """What a library got from a call that looks like a reading. A simulation may have a `now` of its own."""
    if isinstance(value, datetime.date) or (isinstance(value, int) and abs(value - time.time()) < 60):
        for watch in hooks.watches():
            hooks.tell_one(watch, events.read_clock, sys._getframe(1))
    return value


def parsed_as_time(value: T) -> T:
    """What is given to a parser of times."""
    if isinstance(value, str) and value.strip().lower() in effects.CLOCK_NAMES:
        hooks.always_run(f"{effects.CLOCK} (through the text {value!r})")
    return value


def begin() -> None:
    """The body of a memo starts."""
    for watch in hooks.watches():
        if watch.memos:
            watch.memos.begin()


def made(value: T) -> T:
    """The result of a function under `lru_cache`, on its way into the cache."""
    for watch in hooks.watches():
        if watch.memos:
            watch.memos.made(value)
    return value


def got(cache: object, value: T) -> T:
    """The result of a call through `lru_cache`."""
    for watch in hooks.watches():
        if watch.memos:
            watch.memos.got(cache, value)
    return value


def kept(owner: object, name: str, value: T) -> T:
    """What a variable or an attribute holds, which is set on first use."""
    for watch in hooks.watches():
        if watch.memos:
            watch.memos.looked_up(owner, name, id(owner), value)
    return value


def looked_up(owner: object, name: str, table: Mapping[Any, Any], key: object) -> None:
    """An entry of a mapping that serves as a memo."""
    for watch in hooks.watches():
        if watch.memos:
            watch.memos.looked_up(owner, name, (id(table), key), table.get(key))

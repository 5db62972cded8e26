"""The little of logging that can decide a result: levels that code asks for, and handlers that collect messages."""

from __future__ import annotations

import gc
import sys
import types
from collections.abc import Iterable, Iterator

from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.project import origins

LOGGING = {"logging": "root", "loguru": "logger"}  # package -> what leads to all its handlers
_MOST_SEARCHED = 5000


def levels(values: Iterable[object]) -> list[int]:
    """Of the loggers among some values, and of the root."""
    if (logging := sys.modules.get("logging")) is None:
        return []
    return [one.getEffectiveLevel() for one in (logging.root, *values) if isinstance(one, logging.Logger)]


def held_by(package: str) -> Iterator[object]:
    """Functions and objects. A handler that writes to a stream keeps nothing."""
    start = getattr(sys.modules.get(package), LOGGING[package], None)
    pending, seen = [start, getattr(start, "manager", None)], set()
    for one in pending:
        if type(one) in SCALARS or id(one) in seen or isinstance(one, type | types.ModuleType):
            continue
        seen.add(id(one))
        if type(one) is types.FunctionType:
            if origins.is_project_file(one.__code__.co_filename):
                yield one
        elif origins.is_project_class(type(one)):
            if hasattr(one, "emit") and not hasattr(one, "stream") and type(one).__module__ in sys.modules:
                yield one
        elif len(pending) < _MOST_SEARCHED:
            pending += gc.get_referents(one)

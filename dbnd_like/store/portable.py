"""Values that hold live Python objects while a run lasts, in a form that can be written to the history."""

from __future__ import annotations

import sys
from collections import namedtuple
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from dbnd_like.config import origins
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.redaction import MASK
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values

FILLED = "filled"  # the first part is a pickle and its buffers; the others are what it refers to by number
NAMED = "named"  # a NamedTuple; `data` is the module, name and fields of its class
ABSENT = "absent"  # `data` says why it was not kept
SECRET = Stored("", ABSENT, "it holds a secret", shown=MASK)


class Packer:
    def __init__(self, values: Values, holds_secret: Callable[[str], bool]) -> None:
        self._values = values
        self._holds_secret = holds_secret

    def portable(self, stored: Stored) -> Stored:
        if stored.codec == codecs.PLAIN:
            return self.value(stored.data) if type(stored.data) not in (int, float, bool) else stored
        if stored.codec == codecs.LIVE:
            return self.value(stored.data)
        if not stored.parts and stored.codec != codecs.TEMPLATE:
            return stored
        parts = [self.portable(part) for part in stored.parts]
        if stored.codec == codecs.TEMPLATE:
            frozen, holes = stored.data
            filling = dict(zip(holes, parts, strict=True))
            kept = [filling.get(id(one)) or self.value(one) for one in frozen.kept]
            return self.filled(frozen.pickled, frozen.buffers, kept, stored.shown)
        if stored.codec == codecs.TUPLE and (cls := stored.data):
            name = origins.module_name(cls.__module__), cls.__qualname__, cls._fields
            return stored._replace(codec=NAMED, data=name, parts=parts)
        return stored._replace(parts=parts)

    def filled(self, pickled: bytes, buffers: Sequence[Any], kept: Sequence[Stored], shown: str) -> Stored:
        return Stored("", FILLED, None, shown=shown, parts=[self.value((pickled, list(buffers))), *kept])

    def value(self, value: Any) -> Stored:
        def notice(pickled: bytes) -> None:
            if self._holds_secret(pickled.decode(errors="replace")):
                raise _Secret

        try:
            return self._values.save(value, notice)
        except _Secret:
            return SECRET
        except Unhashable:
            return Stored("", ABSENT, f"a {type(value).__name__} cannot be stored", shown=f"<{type(value).__name__}>")


class _Secret(Exception):
    pass


def to_json(stored: Stored) -> Sequence[Any]:
    """As `Stored.to_json`, with the parts in their short form too."""
    if not stored.parts:
        return stored.to_json()
    return (*stored[:7], [part[:3] if part.codec == codecs.PLAIN else to_json(part) for part in stored.parts])


def revived(stored: Stored, other: Callable[[Stored], Stored] = lambda stored: stored) -> Stored:
    """What `Values.load` can load. `other` is asked about every part, for codecs that the caller has added."""
    stored = other(stored)
    if stored.codec == ABSENT:
        raise DbndError(f"it was not kept, because {stored.data}.")
    if not stored.parts:
        return stored
    stored = stored._replace(parts=[revived(part, other) for part in stored.parts])
    if stored.codec == FILLED:
        return stored._replace(codec=codecs.TUPLE, data=_fill)
    if stored.codec == NAMED:
        return stored._replace(codec=codecs.TUPLE, data=_named_class(*stored.data))
    return stored


def _fill(skeleton: tuple[bytes, list[bytes]], *kept: Any) -> Any:
    return snapshots.restore(skeleton[0], map(bytearray, skeleton[1]), kept.__getitem__)


def _named_class(module: str, qualname: str, fields: list[str]) -> Any:
    """The class itself if it is at hand and still has those fields; else one like it."""
    with suppress(Exception):
        if module in sys.modules and list((cls := origins.find_object(module, qualname))._fields) == fields:
            return cls
    return namedtuple(qualname.rpartition(".")[2], fields)

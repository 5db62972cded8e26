"""Values that hold live Python objects while a run lasts, in a form that can be written to the history."""

from __future__ import annotations

import binascii
import functools
import sys
from collections import namedtuple
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint import snapshots
from dbnd_like.project import origins
from dbnd_like.redaction import redact, secrets_within
from dbnd_like.store import stored as codecs
from dbnd_like.store.screening import ABSENT, SECRET, Screen, masked, withheld
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values

FILLED = "filled"  # a pickle that refers to the parts by number: in `data`, or with its buffers in an extra first part
NAMED = "named"  # a NamedTuple; `data` is the module, name and fields of its class
_LARGEST_INLINE = 64_000


class Packer:
    """Makes values portable, and leaves out those that hold one of `secrets`."""

    def __init__(self, values: Values) -> None:
        self.secrets: Collection[str] = ()
        self._values = values
        self._saved: dict[int, tuple[bytes, Stored]] = {}

    def portable(self, stored: Stored) -> Stored:
        if stored.codec == codecs.PLAIN or stored.codec == codecs.LIVE:
            return self.value(stored.data)
        if not stored.parts and stored.codec != codecs.TEMPLATE:
            return masked(stored, self.secrets)
        parts = [part if self._is_fit(part) else self.portable(part) for part in stored.parts]
        if stored.codec == codecs.TEMPLATE:
            frozen, holes = stored.data
            filling = dict(zip(holes, parts, strict=True))
            kept = [filling.get(id(one)) or self.value(one) for one in frozen.kept]
            return self.filled(frozen.pickled, frozen.buffers, kept, redact(stored.shown, self.secrets))
        if stored.codec == codecs.TUPLE and (cls := stored.data):
            name = origins.module_name(cls.__module__), cls.__qualname__, cls._fields
            return stored._replace(codec=NAMED, data=name, parts=parts)
        return stored._replace(parts=parts)

    def _is_fit(self, stored: Stored) -> bool:
        """A short cut for the many small parts of a gathered result."""
        data = stored.data
        if stored.codec != codecs.PLAIN:
            return False
        if type(data) is str:
            return redact(data, self.secrets) == data
        return type(data) is float or (type(data) is int and data.bit_length() < 64)

    def filled(
        self, pickled: bytes, buffers: Sequence[bytes | memoryview], kept: Sequence[Stored], shown: str
    ) -> Stored:
        if buffers or len(pickled) > _LARGEST_INLINE:
            if id(pickled) not in self._saved:  # one large argument may be given to many jobs
                self._saved[id(pickled)] = pickled, self.value((pickled, list(buffers)))
            return Stored("", FILLED, None, shown=shown, parts=[self._saved[id(pickled)][1], *kept])
        if secrets_within(self.secrets, pickled):
            return SECRET
        return Stored("", FILLED, binascii.b2a_base64(pickled).decode(), shown=shown, parts=kept)

    def value(self, value: object) -> Stored:
        try:
            return withheld(self._values.save(value, screen=Screen(self.secrets, discovers=False)))
        except Exception:  # it is the user's object, and the history must not fail the run
            return unstorable(value)


def unstorable(value: object) -> Stored:
    return Stored("", ABSENT, f"a {type(value).__name__} cannot be stored", shown=f"<{type(value).__name__}>")


def to_json(stored: Stored) -> Sequence[object]:
    """As `Stored.to_json`, with the parts in their short form too."""
    if not stored.parts:
        return stored.to_json()
    return (*stored[:7], [part[:3] if part.codec == codecs.PLAIN else to_json(part) for part in stored.parts])


def revived(stored: Stored, other: Callable[[Stored], Stored] = lambda stored: stored) -> Stored:
    """What `Values.load` can load. `other` is asked about every part, for codecs that the caller has added."""
    stored = other(stored)
    if stored.codec == ABSENT:
        raise DbndError(f"it was not kept, because {stored.data}.")
    stored = stored._replace(parts=[revived(part, other) for part in stored.parts])
    if stored.codec == FILLED:
        fill = functools.partial(_fill, (binascii.a2b_base64(stored.data), [])) if stored.data else _fill
        return stored._replace(codec=codecs.TUPLE, data=fill)
    if stored.codec == NAMED:
        return stored._replace(codec=codecs.TUPLE, data=_named_class(*stored.data))
    return stored


def _fill(skeleton: tuple[bytes, list[bytes]], *kept: object) -> object:
    return snapshots.restore(skeleton[0], map(bytearray, skeleton[1]), kept.__getitem__)


def _named_class(module: str, qualname: str, fields: list[str]) -> object:
    """The class itself if it is at hand and still has those fields; else one like it."""
    with suppress(Exception):
        if module in sys.modules and list((cls := origins.find_object(module, qualname))._fields) == fields:
            return cls
    return namedtuple(qualname.rpartition(".")[2], fields)

"""A value as it was when its node was added, with the nodes inside it left open."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest

from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import SCALARS, is_code, is_inert
from dbnd_like.graph.nodes import Node as WiredNode
from dbnd_like.taskgraphs.types import GraphError

_CONTAINERS = (list, tuple, dict)
_MOST_MEMBERS = 32  # an argument list is taken apart; a longer one is quicker pickled whole


class Placeholder:
    """What a template leaves open."""

    __slots__ = ()


class Filler:
    """Gives what stands for each node. Templates of equal values get one copy from it, which nobody may change."""

    def __init__(self, result_of: Callable[[Any], Any] = lambda node: node) -> None:
        self.result_of = result_of
        self.copies: dict[Any, Any] = {}


class _Copy:
    """A value that is made anew for each filler."""

    __slots__ = ("buffers", "kept", "pickled")

    def __init__(self, pickled: bytes, buffers: list[bytes], kept: list[Any]) -> None:
        self.pickled, self.buffers, self.kept = pickled, buffers, kept

    def made(self, filler: Filler) -> Any:
        if self not in filler.copies:
            members = [_filled(one, filler) for one in self.kept]
            filler.copies[self] = snapshots.restore(self.pickled, map(bytearray, self.buffers), members.__getitem__)
        return filler.copies[self]


Pool = dict[tuple[Any, ...], _Copy]  # by content, so that a table given to many nodes is held once


class Template:
    """Pickling is what finds the nodes, so they count inside any container, the user's own classes too."""

    __slots__ = ("_form", "nodes")

    def __init__(self, value: Any, pool: Pool) -> None:
        self.nodes: list[Any] = []
        is_short = type(value) in _CONTAINERS and len(value) <= _MOST_MEMBERS
        self._form = _mapped(self._form_of, value, pool) if is_short else self._form_of(value, pool)

    def fill(self, filler: Filler) -> Any:
        return _filled(self._form, filler)

    def _form_of(self, value: Any, pool: Pool) -> Any:
        """The value itself if it need not or cannot be copied, else a _Copy, or a container of such forms."""
        cls = type(value)
        if isinstance(value, Placeholder):
            self.nodes.append(value)
            return value
        if cls in SCALARS or is_code(value):
            return value
        try:
            return self._snapshot(value, pool)
        except GraphError:
            raise
        except Exception:
            if cls in _CONTAINERS:
                return _mapped(self._form_of, value, pool)
        if any(isinstance(member, Placeholder) for member in getattr(value, "__dict__", {}).values()):
            raise GraphError(f"a {cls.__name__} that cannot be copied holds a node. Pass the node beside it.")
        return value  # such as a connection

    def _snapshot(self, value: Any, pool: Pool) -> _Copy:
        kept: list[Any] = []

        def keep(member: Any) -> int | None:
            if isinstance(member, WiredNode):
                raise GraphError(f"{member!r} is a node of a pipeline. Pass it in through one of the graph's inputs.")
            if isinstance(member, Placeholder) or is_code(member) or is_inert(member):
                kept.append(member)
                return len(kept) - 1
            return None

        snapshot = snapshots.take(value, keep)
        self.nodes += [member for member in kept if isinstance(member, Placeholder)]
        key = (xxh3_128_digest(snapshot.pickled), *map(xxh3_128_digest, snapshot.buffers), *map(id, kept))
        if key not in pool:
            pool[key] = _Copy(snapshot.pickled, [bytes(buffer) for buffer in snapshot.buffers], kept)
        return pool[key]


def _filled(form: Any, filler: Filler) -> Any:
    if isinstance(form, Placeholder):
        return filler.result_of(form)
    if type(form) is _Copy:
        return form.made(filler)
    return _mapped(_filled, form, filler) if type(form) in _CONTAINERS else form


def _mapped(change: Callable[[Any, Any], Any], container: Any, given: Any) -> Any:
    if type(container) is dict:
        return {change(key, given): change(member, given) for key, member in container.items()}
    return type(container)([change(member, given) for member in container])

"""A value as it was when its node was added, with the nodes inside it left open."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest

from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import SCALARS, is_code, is_inert
from dbnd_like.graph.nodes import Node as WiredNode
from dbnd_like.taskgraphs.types import GraphError

_MOST_MEMBERS = 32  # an argument list is taken apart; a longer one is quicker pickled whole


class Placeholder:
    """What a template leaves open."""

    __slots__ = ()


class Filler:
    """Gives what stands for each node. Templates of equal values get one copy from it, which nobody may change."""

    def __init__(self, result_of: Callable[[Any], Any] = lambda node: node) -> None:
        self.result_of = result_of
        self.copies: dict[Any, Any] = {}


Maker = Callable[[Filler], Any]
Pool = dict[tuple[Any, ...], Maker]  # by content, so that a table given to many nodes is held once


class Template:
    """Pickling is what finds the nodes, so they count inside any container, the user's own classes too."""

    __slots__ = ("fill", "nodes")

    def __init__(self, value: Any, pool: Pool) -> None:
        self.nodes: list[Any] = []
        is_short = type(value) in (list, tuple, dict) and len(value) <= _MOST_MEMBERS
        self.fill: Maker = self._by_member(value, pool) if is_short else self._maker(value, pool)

    def _maker(self, value: Any, pool: Pool) -> Maker:
        cls = type(value)
        if isinstance(value, Placeholder):
            self.nodes.append(value)
            return lambda filler: filler.result_of(value)
        if cls in SCALARS or is_code(value):
            return lambda filler: value
        try:
            return self._snapshot(value, pool)
        except GraphError:
            raise
        except Exception:
            if cls in (list, tuple, dict):
                return self._by_member(value, pool)
        if any(isinstance(member, Placeholder) for member in getattr(value, "__dict__", {}).values()):
            raise GraphError(f"a {cls.__name__} that cannot be copied holds a node. Pass the node beside it.")
        return lambda filler: value  # such as a connection

    def _by_member(self, value: Any, pool: Pool) -> Maker:
        cls = type(value)
        if cls is dict:
            pairs = [(self._maker(key, pool), self._maker(member, pool)) for key, member in value.items()]
            return lambda filler: {key(filler): member(filler) for key, member in pairs}
        members = [self._maker(member, pool) for member in value]
        return lambda filler: cls([member(filler) for member in members])

    def _snapshot(self, value: Any, pool: Pool) -> Maker:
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
            pool[key] = _restoring(snapshot.pickled, [bytes(buffer) for buffer in snapshot.buffers], kept)
        return pool[key]


def _restoring(pickled: bytes, buffers: list[bytes], kept: list[Any]) -> Maker:
    def restore(filler: Filler) -> Any:
        if restore not in filler.copies:
            members = [filler.result_of(one) if isinstance(one, Placeholder) else one for one in kept]
            filler.copies[restore] = snapshots.restore(pickled, map(bytearray, buffers), members.__getitem__)
        return filler.copies[restore]

    return restore

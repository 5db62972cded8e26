"""A value as it was when its node was added, with the nodes inside it left open."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import SCALARS, is_code, is_inert
from dbnd_like.graph.nodes import Node as WiredNode
from dbnd_like.taskgraphs.types import GraphError


class Placeholder:
    """What a template leaves open."""

    __slots__ = ()


Fill = Callable[[Any], Any]


class Template:
    """Pickling is what finds the nodes, so they count inside any container, the user's own classes too."""

    __slots__ = ("fill", "nodes")

    def __init__(self, value: Any) -> None:
        self.nodes: list[Any] = []
        self.fill: Callable[[Fill], Any] = self._maker(value)  # gives a copy, with `fill(node)` for each node

    def _maker(self, value: Any) -> Callable[[Fill], Any]:
        cls = type(value)
        if cls in SCALARS:
            return lambda fill: value
        if isinstance(value, Placeholder):
            self.nodes.append(value)
            return lambda fill: fill(value)
        if cls in (list, tuple, dict) and len(value) <= 8:  # most are, and this is quicker than a pickle
            with_members = (*value, *value.values()) if cls is dict else value
            if all(type(one) in SCALARS or isinstance(one, Placeholder) for one in with_members):
                return self._by_member(value)
        try:
            return self._snapshot(value)
        except GraphError:
            raise
        except Exception:
            if cls in (list, tuple, dict):
                return self._by_member(value)
        if any(isinstance(member, Placeholder) for member in getattr(value, "__dict__", {}).values()):
            raise GraphError(f"a {cls.__name__} that cannot be copied holds a node. Pass the node beside it.")
        return lambda fill: value  # such as a connection

    def _by_member(self, value: Any) -> Callable[[Fill], Any]:
        cls = type(value)
        if cls is dict:
            pairs = [(self._maker(key), self._maker(member)) for key, member in value.items()]
            return lambda fill: {key(fill): member(fill) for key, member in pairs}
        members = [self._maker(member) for member in value]
        return lambda fill: cls([member(fill) for member in members])

    def _snapshot(self, value: Any) -> Callable[[Fill], Any]:
        kept: list[Any] = []

        def keep(member: Any) -> int | None:
            if isinstance(member, WiredNode):
                raise GraphError(f"{member!r} is a node of a pipeline. Pass it in through one of the graph's inputs.")
            if isinstance(member, Placeholder) or is_code(member) or is_inert(member):
                kept.append(member)
                return len(kept) - 1
            return None

        snapshot = snapshots.take(value, keep)
        pickled, buffers = snapshot.pickled, [bytes(buffer) for buffer in snapshot.buffers]
        self.nodes += [member for member in kept if isinstance(member, Placeholder)]
        return lambda fill: snapshots.restore(
            pickled, map(bytearray, buffers), lambda n: fill(kept[n]) if isinstance(kept[n], Placeholder) else kept[n]
        )

"""The values that each piece of hidden state takes, in the order of the plain script."""

from __future__ import annotations

import binascii
import pickle
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from dbnd_like.graph.nodes import Call
from dbnd_like.runner.schedule import Path
from targets.named_tuple import NamedTuple

GENERATOR = "generator"
SHARED = "shared"
Key = tuple[str, Any]  # a Setting, (GENERATOR, its identity) or (SHARED, a label)
View = Mapping[Key, Any]  # all that has a value at some place in the order
Order = tuple[int, ...]  # a call's index; then 0 for the body before it, or 1, an item's path and an attempt
Place = tuple[Call, Path]  # of a job, in any pass
START: Order = (-1,)


class Change(NamedTuple):
    """A value that stands for what a job did, where the thing itself cannot be kept."""

    digest: str
    by: str
    owed_by: Place | None  # the job was reused, so it has to run before a job that needs its change can
    is_volatile: bool = False


class Lines:
    def __init__(self) -> None:
        self._orders: dict[Key, list[Order]] = {}
        self._values: dict[Key, dict[Order, object]] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._orders

    def put(self, key: Key, order: Order, value: object) -> None:
        orders, values = self._orders.setdefault(key, []), self._values.setdefault(key, {})
        if order not in values:
            orders.insert(bisect_left(orders, order), order)
        values[order] = value

    def drop(self, key: Key, order: Order) -> None:
        self._orders[key].remove(order)
        del self._values[key][order]

    def before(self, order: Order) -> View:
        found = {}
        for key, orders in self._orders.items():
            if count := bisect_left(orders, order):
                found[key] = self._values[key][orders[count - 1]]
        return found

    def all_before(self, key: Key, order: Order) -> list[Any]:
        return [self._values[key][one] for one in self._orders[key][: bisect_left(self._orders[key], order)]]

    def next_after(self, key: Key, order: Order) -> Order | None:
        orders = self._orders[key]
        place = bisect_left(orders, (*order, 0))
        return orders[place] if place < len(orders) else None


def encoded(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def decoded(text: str) -> bytes:
    return binascii.a2b_base64(text)


def unpickled(text: str) -> Any:
    return pickle.loads(decoded(text))

"""An order in which things can run."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import TypeVar

T = TypeVar("T")


def in_order(needs: Mapping[T, Iterable[T]]) -> list[T]:
    """The keys as they are listed, except that each waits for those that it needs.

    Raises graphlib's CycleError, whose second argument is the cycle, in running order.
    """
    listed = list(needs)
    positions = {key: position for position, key in enumerate(listed)}
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    ordered = []
    ready: list[int] = []
    while sorter.is_active():
        for key in sorter.get_ready():
            heappush(ready, positions[key])
        ordered.append(listed[heappop(ready)])
        sorter.done(ordered[-1])
    return ordered

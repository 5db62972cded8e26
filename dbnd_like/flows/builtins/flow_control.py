"""`typhoon.flow_control`, and the `typhoon.ifthen` component."""

from collections.abc import Iterable, Iterator
from typing import Any

from dbnd_like import flow_control
from dbnd_like.graph.nodes import ItemCount

__all__ = ["branch", "filter"]


def branch(branches: Iterable[Any]) -> Iterator[Any]:
    """Each item as a batch of its own."""
    yield from (item for item in counted_branch(branches) if type(item) is not ItemCount)


def counted_branch(branches: Iterable[Any]) -> Iterator[Any]:
    """As a step it first tells the run how many there are. An expression must get the items alone."""
    yield from flow_control._items.func(branches)


def filter(filter_func: Any, data: Any) -> tuple[Any, bool]:
    """`data`, and whether it goes on."""
    return ifthen(filter_func, data)


def ifthen(condition: Any, data: Any) -> tuple[Any, bool]:
    """`data`, and whether it goes to `then`."""
    return data, flow_control._test.func(data, condition)

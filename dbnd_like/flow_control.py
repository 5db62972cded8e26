"""Fan-out and conditions in a pipeline's body."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

from dbnd_like.errors import UsageError
from dbnd_like.graph.building import current_graph
from dbnd_like.graph.definitions import Task, task
from dbnd_like.graph.nodes import ItemCount, Node
from dbnd_like.graph.wiring import Graph
from targets.tables import is_table

__all__ = ["FailedItem", "branch", "cross", "failures", "filter", "gather", "ifthen", "merge", "position"]


class Sides(NamedTuple):
    then: Any
    otherwise: Any


class FailedItem(NamedTuple):
    position: int | tuple[int, ...]  # in a nested fan-out, a number for each level
    arguments: dict[str, Any]  # of the task that failed
    error: str
    task: str


@task(local=True)
def _items(branches: Any) -> Iterator[Any]:
    if (
        isinstance(branches, str | bytes | Mapping)
        or not (isinstance(branches, Iterable) or hasattr(branches, "__getitem__"))
        or getattr(branches, "ndim", 1) != 1
        or (is_table(branches) and not hasattr(branches, "dtype"))
    ):
        raise UsageError(f"branch cannot fan out over a value of type {type(branches).__name__}. Give a list.")
    if isinstance(branches, Sized):
        yield ItemCount(len(branches))
    yield from sorted(branches, key=repr) if isinstance(branches, set | frozenset) else branches


@task(local=True)
def _test(data: Any, condition: Any) -> bool:
    return bool(condition(data) if callable(condition) else condition)


def _graph(name: str) -> Graph:
    graph = current_graph()
    if graph is None:
        raise UsageError(f"{name} works only while a pipeline is wired. Start the pipeline with .task(...).run().")
    return graph


def _hidden(name: str, helper: Task[..., Any], **arguments: Any) -> Node:
    node: Node = _graph(name).add(helper, (), {**arguments, "task_name": name})
    node.task.hidden = True
    return node


@task(local=True)
def _value(value: Any) -> Any:
    return value


def _as_node(name: str, value: Any) -> Node:
    return value if isinstance(value, Node) else _hidden(name, _value, value=value)


def branch(branches: Any) -> Any:
    """Fan out over a list, or a node that gives one. A task that takes the result runs once for each item."""
    is_once_only = isinstance(branches, Iterator) or type(branches).__name__.startswith("dict_")
    return _hidden("branch", _items, branches=list(branches) if is_once_only else branches)


def ifthen(data: Any, condition: Callable[[Any], Any] | Any) -> Sides:
    """Send each value to `.then` or `.otherwise`. `condition` is a function of the value, a node, or a bool."""
    return _split("ifthen", data, condition)


def filter(data: Any, filter_func: Callable[[Any], Any] | Any) -> Any:
    """Only the items for which `filter_func` holds go on. A plain list is fanned out first."""
    return _split("filter", branch(data) if isinstance(data, list | tuple | range) else data, filter_func).then


def _split(name: str, data: Any, condition: Any) -> Sides:
    node = _as_node(name, data)
    condition = condition(node) if isinstance(condition, Task) else condition
    flag = _hidden(name, _test, data=node if callable(condition) else None, condition=condition)
    gates = [_graph(name).control("gate", {"data": node, "flag": flag, "wanted": side}) for side in (True, False)]
    for gate, side in zip(gates, Sides._fields, strict=True):
        gate.name = f"{flag.task.name}.{side}"
    return Sides(*(gate.result for gate in gates))


def merge(a: Any, b: Any, *more: Any) -> Any:
    """Rejoin the sides of a condition: each item comes from the side that it took."""
    sides = {f"side {number}": _as_node("merge", side) for number, side in enumerate((a, b, *more))}
    return _graph("merge").control("merge", sides).result


def gather(data: Any, *, within: Any = None, skip_failed: bool = False) -> Any:
    """The items as one list, in order. With `within`, an outer branch, one list for each of its items.

    With `skip_failed`, items that failed are left out, and fail the run only if no item succeeded.
    """
    return _gathered("gather", data, within, skip_failed)


def failures(data: Any, *, within: Any = None) -> Any:
    """The items that `gather(data, skip_failed=True)` leaves out for having failed, as a list of `FailedItem`."""
    return _gathered("failures", data, within, skip_failed=True)


def _gathered(operation: str, data: Any, within: Any, skip_failed: bool) -> Node:
    graph = _graph(operation)
    if not isinstance(data, Node) or not isinstance(within, Node | None):
        raise UsageError(f"{operation} takes a fanned-out node. To pass several results as a list, put them in one.")
    call = graph.control(operation, {"data": data, "within": within})
    call.skips_failed = skip_failed
    return call.result


def position(data: Any) -> Any:
    """Each item's number in the innermost fan-out above `data`, from 0."""
    return _graph("position").control("position", {"data": _as_node("position", data)}).result


def cross(a: Any, b: Any, *more: Any) -> tuple[Any, ...]:
    """Every combination of the items of unrelated branches, as nodes that pair up. Plain lists are fanned out first."""
    if more:
        pairs = cross(a, b)
        both, *rest = cross(pairs[0].task.result, *more)
        return (*_hidden("cross", _unpaired, pair=both), *rest)
    sides = {name: side if isinstance(side, Node) else branch(side) for name, side in (("a", a), ("b", b))}
    call = _graph("cross").control("cross", sides, ("a", "b"))
    call.fans_out = True
    return tuple(call.result)


@task(result="a,b", local=True)
def _unpaired(pair: Any) -> Any:
    return pair

"""A plan's graph as plain data, and back. It is kept by column, which takes a third of the time to write."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dbnd_like.graph.frozen import holes_of
from dbnd_like.graph.nodes import Call, Node

if TYPE_CHECKING:
    from dbnd_like.history.entries import CallEntry

_USUAL_OUTPUTS = ["result"]
_RESULT_OF = "result of "


class ResultOrigin(str):
    """The origin of a parameter that other tasks give."""


class WiringOrigin(ResultOrigin):
    """Of one that is shown as it was wired, as `[<fit>, 5]` is, and not by the results."""


def result_origin(tasks: Sequence[str]) -> ResultOrigin:
    more = f" and {len(tasks) - 3:,} more" if tasks[3:] else ""
    return ResultOrigin(_RESULT_OF + ", ".join(tasks[:3]) + more)


def decoded_origins(stored: Mapping[str, str]) -> dict[str, str]:
    """Those of a pipeline's parameters, which are stored as text."""
    return {name: WiringOrigin(text) if text.startswith(_RESULT_OF) else text for name, text in stored.items()}


def givers_of(argument: object) -> list[Call]:
    """The calls whose results an argument is, or holds."""
    if type(argument) is Node:
        return [argument.task]
    return list({hole.task: None for hole in holes_of(argument) if type(hole) is Node})


def graph_columns(calls: Sequence[Call]) -> dict[str, Any]:
    """Columns that few calls have a value in are lists of (number, value)."""
    return {
        "name": [call.name for call in calls],
        "task": [call.control or call.definition.name for call in calls],
        "scope": [call.scope for call in calls],
        "hidden": [(call.index, True) for call in calls if call.hidden],
        "origins": [(call.index, call.origins) for call in calls if call.origins],
        "after": [(call.index, [other.index for other in call.after]) for call in calls if call.after],
        "axes": [(call.index, [other.index for other in call.axes]) for call in calls if call.axes],
        "outputs": [(call.index, call.output_names) for call in calls if call.output_names != _USUAL_OUTPUTS],
        "parents": [parent.index for call in calls for parent in call.parents],
        "parent_counts": [len(call.parents) for call in calls],
        # A flat list of number, parameter, and the number of a call that gives it or some of it.
        "wires": [
            field
            for call in calls
            if call.parents
            for name, argument in call.arguments.items()
            for giver in givers_of(argument)
            for field in (call.index, name, giver.index)
        ],
        "inner_wires": [
            (call.index, name)
            for call in calls
            if call.parents
            for name, argument in call.arguments.items()
            if type(argument) is not Node and givers_of(argument)
        ],
    }


def graph_calls(columns: Mapping[str, Any]) -> list[CallEntry]:
    from dbnd_like.history.entries import CallEntry, visible_sources  # a run only writes, and is spared this

    hidden, origins, after, axes, outputs = (
        dict(columns[name]) for name in ("hidden", "origins", "after", "axes", "outputs")
    )
    calls, start = [], 0
    origins_of = [dict(origins.get(number, {})) for number in range(len(columns["name"]))]
    rows = zip(columns["name"], columns["task"], columns["scope"], columns["parent_counts"], strict=True)
    for number, (name, task, scope, count) in enumerate(rows):
        calls.append(
            CallEntry(
                number, name, task, scope, number in hidden, columns["parents"][start : start + count],
                after.get(number, ()), axes.get(number, ()), outputs.get(number, _USUAL_OUTPUTS),
                origins_of[number],
            )
        )  # fmt: skip
        start += count
    sources, wires = visible_sources(calls), columns["wires"]
    wired: dict[tuple[int, str], list[int]] = {}
    for number, parameter, giver in zip(wires[::3], wires[1::3], wires[2::3], strict=True):
        wired.setdefault((number, parameter), []).append(giver)
    inner = set(map(tuple, columns.get("inner_wires", ())))
    for (number, parameter), givers in wired.items():
        if seen := dict.fromkeys(one for giver in givers for one in (sources[giver] if giver in hidden else [giver])):
            origin: str = result_origin([calls[one].name for one in seen])
            origin = WiringOrigin(origin) if (number, parameter) in inner else origin
        else:
            origin = (
                "item of a branch" if any(one in calls[number].axes or calls[one].axes for one in givers) else "code"
            )
        origins_of[number][parameter] = origin
    return calls

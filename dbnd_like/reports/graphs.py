"""`dbnd graph`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from dbnd_like.errors import PlanError, UsageError, suggestion
from dbnd_like.graph.definitions import Definition, Task
from dbnd_like.graph.plan import Plan, make_plan
from dbnd_like.history.entries import visible_edges
from dbnd_like.history.graph import graph_calls, graph_columns
from dbnd_like.params.builder import MISSING
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.reports.text import cell

_DEEPEST = 20  # of one tree, whose indentation would otherwise grow with the square of a chain's length


class GraphTask(TypedDict):
    name: str
    task: str
    pipeline: str | None
    per_item: bool


class GraphData(TypedDict):
    name: str
    tasks: list[GraphTask]
    edges: list[tuple[str, str]]


def data(definition: Definition[..., object], values: Mapping[str, object], config: str | None) -> GraphData:
    calls = graph_calls(graph_columns(_plan(definition, values, Settings(Project.find(), config)).calls))
    return {
        "name": definition.name,
        "tasks": [
            {"name": call.name, "task": call.task, "pipeline": call.scope or None, "per_item": bool(call.axes)}
            for call in calls
            if not call.hidden
        ],
        "edges": [(calls[source].name, calls[target].name) for source, target in visible_edges(calls)],
    }


def _plan(definition: Definition[..., object], values: Mapping[str, object], settings: Settings) -> Plan:
    """A required parameter may be left out, unless the pipeline's body needs its value."""
    try:
        return make_plan(definition.task(), settings, values)
    except PlanError as error:
        stand_in: Task[..., object] = Task(_given_later, {})
        missing = {
            name: stand_in.task()
            for name, param in definition.signature.params.items()
            if param.default is MISSING and not settings.parameter([definition.name], name, is_root=True)
        }
        if not missing:
            raise
        try:
            plan = make_plan(definition.task(**missing), settings, values)
        except Exception:
            raise error from None
    for call in plan.calls:
        call.hidden = call.hidden or call.definition is stand_in
    return plan


def _given_later() -> Any: ...


def drawer(form: str) -> Callable[[GraphData], str]:
    drawers = {"tree": _tree, "mermaid": _mermaid, "dot": _dot}
    if form.lower() not in drawers:
        raise UsageError(f"there is no graph format {form!r}. {suggestion(form, drawers)}")
    return drawers[form.lower()]


def _labels(graph: GraphData) -> dict[str, str]:
    return {task["name"]: cell(task["name"]) + (" (each item)" if task["per_item"] else "") for task in graph["tasks"]}


def _tree(graph: GraphData) -> str:
    """The last tasks at the top, and under each what it needs. A long chain goes on in a tree of its own."""
    labels = _labels(graph)
    needs: dict[str, list[str]] = {name: [] for name in labels}
    for source, target in graph["edges"]:
        needs[target].append(source)
    needed = {source for source, _ in graph["edges"]}
    lines, drawn = [cell(graph["name"])], set()

    def branches(names: list[str], indent: str) -> list[tuple[str, str, bool]]:
        return [(name, indent, name == names[-1]) for name in reversed(names)]

    trees = [("", [name for name in labels if name not in needed])]
    continued: set[str] = set()
    for head, tops in trees:  # it grows meanwhile
        lines += ["", labels[head]] if head else []
        continued.discard(head)
        pending = branches(tops, "")
        while pending:
            name, indent, is_last = pending.pop()
            note = ""
            if needs[name] and name in drawn:
                note = " (see below)" if name in continued else " (see above)"
            elif needs[name] and len(indent) >= 4 * (_DEEPEST - 1):
                note = " (see below)"
                continued.add(name)
                trees.append((name, needs[name]))
            else:
                pending += branches(needs[name], indent + ("    " if is_last else "│   "))
            drawn.add(name)
            lines.append(f"{indent}{'└── ' if is_last else '├── '}{labels[name]}{note}")
    return lines[0] if list(labels) == [graph["name"]] else "\n".join(lines)


def _numbered(graph: GraphData) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Nodes get ids of our own, so that a name is only ever a quoted label."""
    labels = _labels(graph)
    ids = {name: f"n{number}" for number, name in enumerate(labels)}
    return [(ids[name], label) for name, label in labels.items()], [(ids[a], ids[b]) for a, b in graph["edges"]]


def _mermaid(graph: GraphData) -> str:
    def escaped(label: str) -> str:
        return "".join(one if one.isalnum() or one in " _.()-" else f"#{ord(one)};" for one in label)

    nodes, edges = _numbered(graph)
    lines = [f'{node}["{escaped(label)}"]' for node, label in nodes] + [f"{a} --> {b}" for a, b in edges]
    return "\n    ".join(["flowchart LR", *lines])


def _dot(graph: GraphData) -> str:
    def quoted(label: str) -> str:
        return '"' + label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'

    nodes, edges = _numbered(graph)
    lines = [f"{node} [label={quoted(label)}];" for node, label in nodes] + [f"{a} -> {b};" for a, b in edges]
    return (
        "\n    ".join([f"digraph {quoted(cell(graph['name']))} {{", "rankdir=LR;", "node [shape=box];", *lines]) + "\n}"
    )

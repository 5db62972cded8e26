"""A graph as JSON, and back."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.taskgraphs import encoding
from dbnd_like.taskgraphs.builder import ArrayNode, InputNode, Node, SqlNode, TaskGraphBuilder, UdfNode
from dbnd_like.taskgraphs.templates import Template

# For each kind of node, the fields that may hold any value, nodes too. Its other fields are plain JSON.
_VALUES: dict[type[Node[Any]], tuple[str, ...]] = {
    InputNode: ("default_value",),
    ArrayNode: ("uri", "raw_ranges", "buffers"),
    SqlNode: ("parameters", "tables"),
    UdfNode: ("function", "args", "kwargs"),
}


def node_to_json(node: Node[Any], name: str) -> dict[str, Any]:
    values = {key: template.fill(lambda inner: inner) for key, template in node._values.items()}
    values.update({key: list(values[key]) for key in ("args", "parameters") if type(values.get(key)) is tuple})
    try:
        body = {**deepcopy(dict(node._settings)), **{key: encoding.encode(value) for key, value in values.items()}}
    except UsageError as error:
        raise UsageError(f"cannot register the node {name}: {error}") from error
    if body.get("include_source") and (source := body.get("source_text") or _source_of(values["function"])):
        body["source_text"] = source
    return {
        "client_node_id": str(node.id),
        "name": name,
        "depends_on": [str(parent.id) for parent in node.owner._parents.get(node, node._deps)],
        node.kind: body,
    }


def graph_from_json(document: Mapping[str, Any]) -> TaskGraphBuilder:
    graph = TaskGraphBuilder(document.get("name"))
    nodes: dict[str, Node[Any]] = {}
    try:
        for entry in document["nodes"]:
            node = nodes[entry["client_node_id"]] = graph._add(_node_from_json(graph, entry, nodes))
            for parent in entry["depends_on"]:
                graph.add_dep(nodes[parent], node)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{graph.name or 'this'} is not a valid graph: {error!r}. Register it again.") from error
    return graph


def _node_from_json(graph: TaskGraphBuilder, entry: Mapping[str, Any], nodes: Mapping[str, Node[Any]]) -> Node[Any]:
    (cls,) = (cls for cls in _VALUES if cls.kind in entry)
    settings = deepcopy(dict(entry[cls.kind]))
    try:
        values = {key: Template(encoding.decode(settings.pop(key), nodes)) for key in _VALUES[cls] if key in settings}
    except UsageError as error:
        raise UsageError(f"cannot load the node {entry['name']} of {graph.name or 'the graph'}: {error}") from error
    deps = [node for template in values.values() for node in template.nodes]
    return cls(graph, entry["name"], deps, settings=settings, values=values, id=uuid.UUID(entry["client_node_id"]))


def _source_of(function: Any) -> str | None:
    import inspect
    import textwrap

    try:
        return textwrap.dedent(inspect.getsource(getattr(function, "func", function)))
    except (OSError, TypeError):  # a name, or a function with no file
        return None

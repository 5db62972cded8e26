"""A graph as JSON, and back."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.taskgraphs import encoding
from dbnd_like.taskgraphs.builder import ArrayNode, InputNode, Node, SqlNode, TaskGraphBuilder, UdfNode
from dbnd_like.taskgraphs.templates import Filler, Template

# For each kind of node, the fields that may hold any value, nodes too. Its other fields are plain JSON.
_VALUES: dict[type[Node[Any]], tuple[str, ...]] = {
    InputNode: ("default_value",),
    ArrayNode: ("uri", "raw_ranges", "buffers"),
    SqlNode: ("parameters", "tables"),
    UdfNode: ("function", "args", "kwargs"),
}


def graph_to_json(graph: TaskGraphBuilder) -> dict[str, Any]:
    functions: dict[int, Any] = {}
    return {"name": graph.name, "nodes": [node_to_json(node, name, functions) for node, name in graph._named().items()]}


def node_to_json(node: Node[Any], name: str, functions: dict[int, Any]) -> dict[str, Any]:
    """`functions` holds those already encoded: many nodes may call one."""
    values = {key: template.fill(Filler()) for key, template in node._values.items()}
    values.update({key: list(values[key]) for key in ("args", "parameters") if type(values.get(key)) is tuple})
    body = deepcopy(dict(node._settings))
    try:
        if (function := values.pop("function", None)) is not None:
            if id(function) not in functions:
                functions[id(function)] = function, encoding.encode(function), _source_of(function)
            _, body["function"], source = functions[id(function)]
            if source and body["include_source"]:
                body.setdefault("source_text", source)
        body.update({key: encoding.encode(value) for key, value in values.items()})
    except UsageError as error:
        raise UsageError(f"cannot register the node {name}: {error}") from error
    return {
        "client_node_id": str(node.id),
        "name": name,
        "depends_on": [str(parent.id) for parent in node.owner._parents.get(node, node._deps)],
        node.kind: body,
    }


def graph_from_json(document: Mapping[str, Any]) -> TaskGraphBuilder:
    graph = TaskGraphBuilder(document.get("name"))
    nodes: dict[str, Node[Any]] = {}
    functions: dict[str, Template] = {}
    try:
        for entry in document["nodes"]:
            node = nodes[entry["client_node_id"]] = graph._add(_node_from_json(graph, entry, nodes, functions))
            for parent in entry["depends_on"]:
                graph.add_dep(nodes[parent], node)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{graph.name or 'this'} is not a valid graph: {error!r}. Register it again.") from error
    return graph


def _node_from_json(
    graph: TaskGraphBuilder, entry: Mapping[str, Any], nodes: Mapping[str, Node[Any]], functions: dict[str, Template]
) -> Node[Any]:
    (cls,) = (cls for cls in _VALUES if cls.kind in entry)
    body, values = entry[cls.kind], {}
    settings = deepcopy({key: value for key, value in body.items() if key not in _VALUES[cls]})
    try:
        for key in filter(body.__contains__, _VALUES[cls]):
            if key != "function":
                values[key] = Template(encoding.decode(body[key], nodes), graph._pool)
            elif (text := repr(body[key])) in functions:
                values[key] = functions[text]
            else:
                values[key] = functions[text] = Template(encoding.decode(body[key], nodes), graph._pool)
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

"""Registering graphs and functions by name, for any later process in the project."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from dbnd_like.errors import StoreError, UsageError
from dbnd_like.taskgraphs import encoding, registry
from dbnd_like.taskgraphs.builder import ArrayNode, InputNode, Node, SqlNode, TaskGraphBuilder, UdfNode
from dbnd_like.taskgraphs.placeholders import Template
from dbnd_like.taskgraphs.secret_check import check_function, check_graph

# For each kind of node, the fields that may hold any value, nodes too. Its other fields are plain JSON.
_VALUES: dict[type[Node[object]], tuple[str, ...]] = {
    InputNode: ("default_value",),
    ArrayNode: ("uri", "raw_ranges", "buffers"),
    SqlNode: ("parameters", "tables"),
    UdfNode: ("function", "args", "kwargs"),
}


def register(graph: TaskGraphBuilder, name: str | None = None, *, namespace: str | None = None) -> str:
    """Keep the graph under `name`, by default its own. An earlier one of that name stays, as an earlier version.

    Gives the name to load it by.
    """
    if not isinstance(graph, TaskGraphBuilder):
        raise UsageError(f"cannot register a {type(graph).__name__}. Give a TaskGraphBuilder, then the name.")
    name = name or graph.name
    if not name:
        raise UsageError("the graph has no name to be registered under. Give one: register(graph, 'name').")
    content = {**graph.to_registration_json(), "name": name.rpartition("/")[2]}
    check_graph(graph)
    return _add(registry.GRAPHS, name, namespace, content)


def load(name: str, *, namespace: str | None = None, version: int | None = None) -> TaskGraphBuilder:
    """A registered graph, by `name` or `namespace/name`: the latest version, or one counted from 1."""
    return graph_from_json(registry.read(registry.GRAPHS, name, namespace, version))


def delete(name: str, *, namespace: str | None = None) -> None:
    """Remove every version of a registered graph."""
    registry.delete(registry.GRAPHS, name, namespace)


def list_registered(namespace: str | None = None) -> list[str]:
    names = [entry.name for entry in registry.entries()]
    return [name for name in names if namespace in (None, name.rpartition("/")[0] or "default")]


def register_udf(func: Callable[..., object], name: str, *, namespace: str | None = None) -> str:
    """Keep a function, so that any graph can call it as `udf(name)`. Gives that name."""
    if not callable(func):
        raise UsageError(f"cannot register a {type(func).__name__} as a function. Give the function, then the name.")
    content = {"function": encoding.encode(func)}
    check_function(func, name)
    return _add(registry.UDFS, name, namespace, content)


def load_udf(name: str, *, namespace: str | None = None) -> Any:
    return encoding.decode(registry.read(registry.UDFS, name, namespace)["function"], {})


def graph_from_json(document: Mapping[str, Any]) -> TaskGraphBuilder:
    graph = TaskGraphBuilder(document.get("name"))
    nodes: dict[str, Node[object]] = {}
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
    graph: TaskGraphBuilder, entry: Mapping[str, Any], nodes: Mapping[str, Node[object]], functions: dict[str, Template]
) -> Node[object]:
    (cls,) = (cls for cls in _VALUES if cls.kind in entry)
    body, values = entry[cls.kind], {}
    settings = deepcopy({key: value for key, value in body.items() if key not in _VALUES[cls]})
    try:
        for key in [key for key in _VALUES[cls] if key in body]:
            if key != "function":
                values[key] = Template(encoding.decode(body[key], nodes), graph._freezer)
            elif (text := repr(body[key])) in functions:
                values[key] = functions[text]
            else:
                values[key] = functions[text] = Template(encoding.decode(body[key], nodes), graph._freezer)
    except UsageError as error:
        raise UsageError(f"cannot load the node {entry['name']} of {graph.name or 'the graph'}: {error}") from error
    deps = [node for template in values.values() for node in template.nodes]
    return cls(graph, entry["name"], deps, settings=settings, values=values, id=uuid.UUID(entry["client_node_id"]))


def _add(kind: str, name: str, namespace: str | None, content: dict[str, object]) -> str:
    is_known = False  # a script that registers at every run should not pile up versions
    with suppress(StoreError, KeyError, TypeError):
        if registry.exists(kind, name, namespace):
            is_known = _without_ids(registry.read(kind, name, namespace)) == _without_ids(content)
    if not is_known:
        registry.write(kind, name, namespace, content)
    return registry.full_name(name, namespace)


def _without_ids(content: dict[str, Any]) -> str:
    numbers = {node["client_node_id"]: str(number) for number, node in enumerate(content.get("nodes", ()))}
    return '"'.join(numbers.get(piece, piece) for piece in json.dumps(content).split('"'))

"""Registering graphs and functions by name, for any later process in the project."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dbnd_like.errors import StoreError, UsageError
from dbnd_like.taskgraphs import documents, encoding, registry
from dbnd_like.taskgraphs.builder import TaskGraphBuilder


def register(graph: TaskGraphBuilder, name: str | None = None, *, namespace: str | None = None) -> str:
    """Keep the graph under `name`, by default its own. An earlier one of that name stays, as an earlier version.

    Gives the name to load it by.
    """
    if not isinstance(graph, TaskGraphBuilder):
        raise UsageError(f"cannot register a {type(graph).__name__}. Give a TaskGraphBuilder, then the name.")
    name = name or graph.name
    if not name:
        raise UsageError("the graph has no name to be registered under. Give one: register(graph, 'name').")
    return _add(registry.GRAPHS, name, namespace, {**graph.to_registration_json(), "name": name.rpartition("/")[2]})


def load(name: str, *, namespace: str | None = None, version: int | None = None) -> TaskGraphBuilder:
    """A registered graph, by `name` or `namespace/name`: the latest version, or one counted from 1."""
    return documents.graph_from_json(registry.read(registry.GRAPHS, name, namespace, version))


def delete(name: str, *, namespace: str | None = None) -> None:
    """Remove every version of a registered graph."""
    registry.delete(registry.GRAPHS, name, namespace)


def list_registered(namespace: str | None = None) -> list[str]:
    names = [entry.name for entry in registry.entries()]
    return [name for name in names if namespace in (None, name.rpartition("/")[0] or "default")]


def register_udf(func: Callable[..., Any], name: str, *, namespace: str | None = None) -> str:
    """Keep a function, so that any graph can call it as `udf(name)`. Gives that name."""
    if not callable(func):
        raise UsageError(f"cannot register a {type(func).__name__} as a function. Give the function, then the name.")
    return _add(registry.UDFS, name, namespace, {"function": encoding.encode(func)})


def load_udf(name: str, *, namespace: str | None = None) -> Any:
    return encoding.decode(registry.read(registry.UDFS, name, namespace)["function"], {})


def _add(kind: str, name: str, namespace: str | None, content: dict[str, Any]) -> str:
    is_known = False  # a script that registers at every run should not pile up versions
    with suppress(StoreError, KeyError, TypeError):
        if registry.exists(kind, name, namespace):
            is_known = _without_ids(registry.read(kind, name, namespace)) == _without_ids(content)
    if not is_known:
        registry.write(kind, name, namespace, content)
    return f"{namespace}/{name}" if namespace and "/" not in name else name


def _without_ids(content: dict[str, Any]) -> str:
    numbers = {node["client_node_id"]: str(number) for number, node in enumerate(content.get("nodes", ()))}
    return '"'.join(numbers.get(piece, piece) for piece in json.dumps(content).split('"'))

"""Building a task graph. Nothing runs here: a graph is only the recipe."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

from dbnd_like.connectors.duckdb.task import check_query
from dbnd_like.connectors.tiledb import layout_letter
from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Pipeline
from dbnd_like.graph.ordering import in_order
from dbnd_like.params.parsing import seconds
from dbnd_like.taskgraphs import types
from dbnd_like.taskgraphs.placeholders import Filler, Placeholder, Template, new_freezer
from dbnd_like.taskgraphs.types import GraphError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
_NOTHING: Any = object()


class Node(Placeholder, Generic[T_co]):
    """One step of a graph. It is inert and immutable; the executor's nodes have the status and the result."""

    __slots__ = ("_deps", "_fallback_name", "_settings", "_values", "id", "name", "owner")
    kind = ""  # its key in the registration
    name: str | None
    owner: TaskGraphBuilder
    _deps: tuple[Node[object], ...]
    _fallback_name: str | None
    _settings: Mapping[str, Any]  # plain JSON
    _values: Mapping[str, Template]

    def __init__(
        self,
        owner: TaskGraphBuilder,
        name: str | None,
        deps: Iterable[Node[object]],
        *,
        fallback_name: str | None = None,
        settings: Mapping[str, object] | None = None,
        values: Mapping[str, Template] | None = None,
        id: uuid.UUID | None = None,
    ) -> None:
        assign = object.__setattr__
        assign(self, "id", id or uuid.uuid4())
        assign(self, "owner", owner)
        assign(self, "name", name)
        assign(self, "_deps", tuple(dict.fromkeys(deps)))
        assign(self, "_fallback_name", fallback_name)
        assign(self, "_settings", MappingProxyType(settings or {}))
        assign(self, "_values", MappingProxyType(values or {}))

    @property
    def display_name(self) -> str:
        return self.name or self._fallback_name or f"node {self.id}"

    def to_registration_json(self, existing_names: set[str]) -> dict[str, Any]:
        """This node as it is registered. An unnamed one gets a new name, which is added to `existing_names`."""
        name = self.name or _unused(self._fallback_name or "node", existing_names, {})
        existing_names.add(name)
        return self._to_json(name, {})

    def _to_json(self, name: str, functions: dict[int, tuple[object, object, str | None]]) -> dict[str, object]:
        """`functions` holds those already encoded, with their source: many nodes may call one."""
        from dbnd_like.taskgraphs import encoding

        values = Filler().fill_all(self._values)
        values.update({key: list(values[key]) for key in ("args", "parameters") if type(values.get(key)) is tuple})
        body = deepcopy(dict(self._settings))
        try:
            if (function := values.pop("function", None)) is not None:
                if id(function) not in functions:
                    functions[id(function)] = function, encoding.encode(function), encoding.source_of(function)
                _, body["function"], source = functions[id(function)]
                if source and body["include_source"]:
                    body.setdefault("source_text", source)
            body.update({key: encoding.encode(value) for key, value in values.items()})
        except UsageError as error:
            raise UsageError(f"cannot register the node {name}: {error}") from error
        return {
            "client_node_id": str(self.id),
            "name": name,
            "depends_on": [str(parent.id) for parent in self.owner._parents.get(self, self._deps)],
            self.kind: body,
        }

    def __getitem__(self, key: Any) -> Node[Any]:
        """A new node with that part of the result. What takes it runs again only if that part changes."""
        return self.owner.udf(operator.getitem, types.args(self, key), local=True)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no value yet, so it has no items. Pick one, as in node[0].")

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"cannot change {name!r} of {self!r}: a node is immutable. Add a new one.")

    __delattr__ = __setattr__

    def __reduce__(self) -> NoReturn:
        raise GraphError(f"{self!r} stands for a result that does not exist yet. Pass it in args(...).")

    def __copy__(self, memo: object = None) -> Node[T_co]:
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<node {self.display_name}>"


class InputNode(Node[T_co]):
    __slots__ = ()
    kind = "input_node"


class ArrayNode(Node[T_co]):
    __slots__ = ()
    kind = "array_node"


class SqlNode(Node[T_co]):
    __slots__ = ()
    kind = "sql_node"


class UdfNode(Node[T_co]):
    __slots__ = ()
    kind = "udf_node"


ValOrNode: TypeAlias = T | Node[T]
"""A value, or a node that gives one."""
ValOrNodeSeq: TypeAlias = Node[Sequence[T]] | Sequence[T | Node[T]]
"""A node that gives a sequence, or a sequence that may hold nodes."""


class TaskGraphBuilder:
    """Builds a graph, for `execute` or `register`."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        self._parents: dict[Node[object], dict[Node[object], None]] = {}
        self._positions: dict[Node[object], int] = {}
        self._names: set[str] = set()
        self._freezer = new_freezer()
        self._is_in_order = True  # every node was added after all of its parents

    def input(self, name: str, default_value: object = _NOTHING) -> Node[Any]:
        """A value that is given when the graph is executed. Without a default, it is required."""
        if name is None:
            raise GraphError("an input needs a name, by which it is given when the graph is executed.")
        node = self._node(
            InputNode, name, None, {}, {} if default_value is _NOTHING else {"default_value": default_value}
        )
        if node._deps:
            raise GraphError(f"the default of the input {name!r} holds a node. Give a value.")
        return self._add(node)

    def udf(
        self,
        func: Callable[..., T] | str,
        args: types.Arguments = types.Arguments(),  # noqa: B008
        *,
        result_format: str | None = "tiledb_json",
        include_source: bool = True,
        image_name: str | None = None,
        timeout: float | timedelta | None = None,
        resource_class: str | None = None,
        namespace: str | None = None,
        name: str | None = None,
        local: bool = False,
        download_results: bool | None = None,
    ) -> Node[T]:
        """A call of `func`: a function, a `@task`, an importable name, or the name of a registered function.

        `timeout` ends a call that takes longer. `local` keeps it in this process. `resource_class` is a resource that
        a Dask worker must offer. `download_results` loads the result as soon as it exists, or only when asked for.
        `result_format`, `include_source` and `image_name` go into the registration; a node with an image cannot run.
        """
        if isinstance(func, Pipeline):
            raise GraphError(f"{func.name} is a pipeline, and a node is one call. Add each of its tasks.")
        if not (func if isinstance(func, str) else callable(func)):
            raise GraphError(f"cannot call {func!r}. Give a function, a @task, or a name such as 'module.function'.")
        if not isinstance(args, types.Arguments):
            raise GraphError(f"a function's arguments cannot be a {type(args).__name__}. Wrap them in args(...).")
        settings = {
            "result_format": result_format,
            "include_source": bool(include_source),
            "image_name": image_name,
            "timeout": _seconds(timeout),
            "resource_class": resource_class,
            "namespace": namespace,
            "local": bool(local),
            "download_results": download_results,
        }
        values = {"function": func, "args": args.args, "kwargs": args.kwargs}
        return self._add(self._node(UdfNode, name, _name_of(func), settings, values))

    def sql(
        self,
        query: str,
        init_commands: Sequence[str] = (),
        parameters: ValOrNodeSeq[Any] | dict[str, Any] = (),
        *,
        tables: Mapping[str, object] | None = None,
        result_format: str = "arrow",
        resource_class: str | None = None,
        download_results: bool | None = None,
        namespace: str | None = None,
        name: str | None = None,
    ) -> Node[Any]:
        """A DuckDB query, which gives a `pyarrow.Table`, or with `result_format="json"` a list of dicts.

        `init_commands` run first. `parameters` are bound to each `?`. `tables` names the nodes, tables or paths that
        the query may select from.
        """
        try:
            check_query(query, init_commands, parameters, tables, result_format, Node)
        except UsageError as error:
            raise GraphError(str(error)) from None
        settings = {
            "query": query,
            "init_commands": list(init_commands),
            "result_format": result_format,
            "resource_class": resource_class,
            "download_results": download_results,
            "namespace": namespace,
        }
        values = {"parameters": parameters, "tables": dict(tables or {})}
        return self._add(self._node(SqlNode, name, "sql", settings, values))

    def array_read(
        self,
        uri: ValOrNode[Any],
        *,
        raw_ranges: ValOrNodeSeq[Any] | None = None,
        buffers: ValOrNodeSeq[str] | None = None,
        layout: str | None = None,
        name: str | None = None,
    ) -> Node[dict[str, Any]]:
        """A read of a TileDB array, by path or by a `tiledb://` name that the settings map, into a dict of arrays.

        `raw_ranges` has a list `[start, end, start, end, ...]` for each dimension: both ends are included, and an
        empty list takes all. `buffers` names attributes and dimensions. `layout` is R (row-major) or C (column-major).
        """
        try:
            settings = {"layout": layout and layout_letter(layout)}
        except UsageError as error:
            raise GraphError(str(error)) from None
        values = {"uri": uri, "raw_ranges": raw_ranges, "buffers": buffers}
        return self._add(self._node(ArrayNode, name, "array_read", settings, values))

    def add_dep(self, parent: Node[object], child: Node[object]) -> None:
        """Make `child` wait for `parent`, without taking its result."""
        self._check_own(parent, child)
        is_backward = self._positions[parent] >= self._positions[child]
        if is_backward or not self._is_in_order:
            self._refuse_cycle(parent, child)
        if isinstance(child, InputNode):
            raise GraphError(f"the input {child.name!r} cannot wait for a node. Make the nodes that use it wait.")
        self._parents[child][parent] = None
        self._is_in_order &= not is_backward

    def to_registration_json(self) -> dict[str, Any]:
        """The graph as `{"name": ..., "nodes": [...]}`, with each node after those that it depends on."""
        functions: dict[int, tuple[object, object, str | None]] = {}
        return {"name": self.name, "nodes": [node._to_json(name, functions) for node, name in self._named().items()]}

    def _named(self) -> dict[Node[object], str]:
        """The nodes in running order, each with a name of its own."""
        taken, counts, names = set(self._names), dict[str, int](), {}
        for node in self._parents:
            names[node] = node.name or _unused(node._fallback_name or "node", taken, counts)
            taken.add(names[node])
        if self._is_in_order:
            return names
        return {node: names[node] for node in in_order(self._parents)}

    def _node(
        self,
        cls: type[Node[object]],
        name: str | None,
        fallback: str | None,
        settings: dict[str, Any],
        values: dict[str, Any],
    ) -> Node[Any]:
        texts = ("result_format", "image_name", "resource_class", "namespace")
        for option, text in (("name", name), *((option, settings.get(option)) for option in texts)):
            if text is not None and not (isinstance(text, str) and text):
                raise GraphError(f"cannot use {option}={text!r}. Give some text, or leave it out.")
        if settings.get("download_results") not in (None, True, False):
            raise GraphError(f"cannot use download_results={settings['download_results']!r}. Give True, False or None.")
        templates = {key: Template(value, self._freezer) for key, value in values.items()}
        deps = [node for template in templates.values() for node in template.nodes]
        return cls(self, name, deps, fallback_name=fallback, settings=settings, values=templates)

    def _add(self, node: Node[T]) -> Node[T]:
        self._check_own(*node._deps)
        if node.name is not None:
            if node.name in self._names:
                raise GraphError(f"the graph already has a node called {node.name!r}. Give each its own name.")
            self._names.add(node.name)
        self._positions[node] = len(self._positions)
        self._parents[node] = dict.fromkeys(node._deps)
        return node

    def _check_own(self, *nodes: object) -> None:
        for node in nodes:
            if not isinstance(node, Node):
                raise GraphError(f"a {type(node).__name__} is not a node. Give what udf, sql or array_read returned.")
            if node not in self._positions:
                raise GraphError(f"{node!r} belongs to another builder. Add it to this one, or pass in its result.")

    def _refuse_cycle(self, parent: Node[object], child: Node[object]) -> None:
        """Only what lies above `parent` is looked at, as a large graph may get many links."""
        needs: dict[Node[object], Iterable[Node[object]]] = {child: [parent]}
        pending = [parent]
        while pending:
            if (node := pending.pop()) not in needs:
                needs[node] = self._parents[node]
                pending += needs[node]
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle = " -> ".join(node.display_name for node in error.args[1])
            raise GraphError(f"this dependency would make a cycle: {cycle}. Remove one of the links.") from None

    def __repr__(self) -> str:
        return f"<task graph {self.name or 'with no name'}, {len(self._parents):,} nodes>"


def _unused(stem: str, taken: set[str], counts: dict[str, int]) -> str:
    name = stem
    while name in taken:
        counts[stem] = counts.get(stem, 1) + 1
        name = f"{stem}_{counts[stem]}"
    return name


def _name_of(func: object) -> str:
    if isinstance(func, str):
        return func.replace(":", ".").replace("/", ".").rpartition(".")[2]
    inner = getattr(func, "func", type(func))  # of a partial, or a callable object
    return str(getattr(func, "__name__", None) or getattr(inner, "__name__", "udf")).strip("<>")


def _seconds(timeout: float | timedelta | None) -> float | None:
    try:
        limit = 0 if timeout is None else seconds(timeout)
    except (TypeError, ValueError):
        limit = -1
    if not 0 <= limit < float("inf"):
        raise GraphError(f"cannot use timeout={timeout!r}. Give seconds or a timedelta; 0 means no limit.")
    return limit or None

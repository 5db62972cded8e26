"""A built graph as a pipeline, which is how it reaches the runner."""

from __future__ import annotations

from inspect import Parameter
from typing import Any

from dbnd_like.connectors.duckdb.task import sql
from dbnd_like.connectors.tiledb import array_read
from dbnd_like.errors import UsageError
from dbnd_like.flow_control import gather
from dbnd_like.graph.building import current_graph, parameter_names, pipeline_of
from dbnd_like.graph.definitions import Pipeline
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.nodes import Node as WiredNode
from dbnd_like.taskgraphs import registry
from dbnd_like.taskgraphs.builder import ArrayNode, InputNode, Node, SqlNode, TaskGraphBuilder
from dbnd_like.taskgraphs.placeholders import Filler
from dbnd_like.taskgraphs.udfs import Udf


def as_pipeline(graph: TaskGraphBuilder) -> Pipeline[..., Any]:
    """A pipeline whose parameters are the graph's inputs. It returns the last node, or a dict if there are several."""
    return WiredGraph(graph).pipeline(with_defaults=True)


def find_pipeline(name: str) -> Pipeline[..., Any] | None:
    """The graph registered as `name` or `namespace/name`, as a pipeline."""
    if not registry.exists(registry.GRAPHS, name):
        return None
    from dbnd_like.taskgraphs.registration import load

    return as_pipeline(load(name))


class WiredGraph:
    """The graph as it is now, and, once its pipeline has been planned, what each node became."""

    def __init__(self, graph: TaskGraphBuilder) -> None:
        self.name = graph.name or "graph"
        self.names = graph._named()
        self.parents = {node: tuple(graph._parents[node]) for node in self.names}
        self.children: dict[Node[object], list[Node[object]]] = {node: [] for node in self.names}
        for node, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(node)
        inputs = {node: name for node, name in self.names.items() if isinstance(node, InputNode)}
        spelled = parameter_names(inputs.values())
        self.parameters: dict[Node[object], str] = {node: spelled[name] for node, name in inputs.items()}
        self.results: dict[Node[object], Any] = {}  # a wired node; for an input, its value
        self.calls: dict[Node[object], Call] = {}
        self._functions: dict[object, Udf] = {}

    def defaults(self) -> dict[str, Any]:
        found = {self.names[node]: node._values.get("default_value") for node in self.parameters}
        return {name: Filler().fill(template) for name, template in found.items() if template}

    def pipeline(self, *, with_defaults: bool) -> Pipeline[..., Any]:
        def body(**inputs: object) -> Any:
            return self._wire(inputs) if current_graph() else made.task(**inputs).run().result

        defaults = self.defaults() if with_defaults else {}
        parameters = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=defaults.get(self.names[node], Parameter.empty))
            for node, name in self.parameters.items()
        ]
        made = pipeline_of(self.name, body, parameters)
        return made

    def _wire(self, inputs: dict[str, object]) -> object:
        self.results = {node: inputs[name] for node, name in self.parameters.items()}
        filler = Filler(self.results.__getitem__)
        for node, name in self.names.items():
            if not isinstance(node, InputNode):
                try:
                    self._wire_node(node, name, filler)
                except UsageError as error:
                    raise UsageError(f"{name}: {str(error).removeprefix(name + ' ')}") from error
        last = {self.names[node]: self.results[node] for node in self.calls if not self.children[node]}
        return next(iter(last.values())) if len(last) == 1 else last

    def _wire_node(self, node: Node[object], name: str, filler: Filler) -> None:
        settings = node._settings
        values = filler.fill_all(node._values)
        if settings.get("image_name"):
            raise UsageError(
                f"cannot run in the image {settings['image_name']!r}: functions run in the Python environment of this "
                "machine or its Dask workers. Remove image_name, and install there what the function needs."
            )
        if isinstance(node, ArrayNode):
            result = array_read(**values, **settings, namespace=self._readers_namespace(node), task_name=name)
        elif isinstance(node, SqlNode):
            query, commands, form = settings["query"], settings["init_commands"], settings["result_format"]
            result = sql(query, commands, **values, result_format=form, task_name=name)
        else:
            result = self._wire_function(name, settings["namespace"], **values)
        call = self.calls[node] = result.task
        if "/" not in call.scope:  # within a larger pipeline, the name may be taken
            call.name = name
        if timeout := settings.get("timeout"):
            call.options = call.options._replace(timeout=timeout)
        if settings.get("local"):
            call.options = call.options._replace(local=True)
        if resource := settings.get("resource_class"):
            call.options = call.options._replace(resources={resource: 1})
        if added := self.parents[node][len(node._deps) :]:
            call.set_upstream([self.results[one] for one in added if one in self.calls])
        self.results[node] = gather(result) if call.fans_out else result

    def _readers_namespace(self, node: Node[object]) -> str | None:
        spaces = {child._settings.get("namespace") for child in self.children[node]}
        return spaces.pop() if len(spaces) == 1 else None

    def _wire_function(self, name: str, namespace: str | None, function: object, args: Any, kwargs: Any) -> WiredNode:
        key = (function, namespace) if isinstance(function, str) else id(function)
        if key not in self._functions:
            self._functions[key] = Udf(function, namespace)
        return self._functions[key].wire(name, args, kwargs)

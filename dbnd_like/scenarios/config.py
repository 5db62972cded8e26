"""What scenarios are made from. Configuring checks its arguments, and stores nothing."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from enum import StrEnum
from functools import partialmethod
from typing import Any, NamedTuple, TypeVar

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph import definitions
from dbnd_like.params.parsing import seconds
from dbnd_like.scenarios import project_code, reading, sql
from dbnd_like.scenarios.cycles import Frequency
from targets import formats
from targets.target_config import TargetConfig

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)
Function = Callable[..., Any]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Scope(StrEnum):
    """Who shares a data node."""

    PIPELINE = "PIPELINE"
    SCENARIO = "SCENARIO"
    CYCLE = "CYCLE"
    GLOBAL = "GLOBAL"


class DataNodeConfig(NamedTuple):
    id: str
    storage_type: str
    scope: Scope
    default_data: object
    default_path: list[str]
    cacheable: bool
    validity_period: timedelta | None
    properties: dict[str, Any]
    module: str  # where it was configured


class TaskConfig(NamedTuple):
    id: str
    function: Function
    input: list[DataNodeConfig]
    output: list[DataNodeConfig]
    module: str


class PipelineConfig(NamedTuple):
    id: str
    tasks: list[TaskConfig]
    properties: dict[str, Any]


class ScenarioConfig(NamedTuple):
    id: str
    pipelines: list[PipelineConfig]
    frequency: Frequency | None
    comparators: dict[str, list[Function]]
    properties: dict[str, Any]
    module: str


C = TypeVar("C", DataNodeConfig, TaskConfig, PipelineConfig)


class Config:
    @classmethod
    def configure_data_node(
        cls,
        id: str,
        storage_type: str | None = None,
        scope: Scope | str = Scope.SCENARIO,
        default_data: object = None,
        default_path: Paths | None = None,
        cacheable: bool = True,
        validity_period: timedelta | float | str | None = None,
        **properties: object,
    ) -> DataNodeConfig:
        """`storage_type` is a format of `targets` or "sql"; by default that of `default_path`, or else "pickle"."""
        owner = f"data node {_identifier(id)!r}"
        paths = _paths(default_path, owner)
        if "path" in properties:
            raise UsageError(f"{owner} is kept in dbnd-data/. Give the file that it starts from as default_path.")
        if not isinstance(cacheable, bool):
            raise UsageError(f"{owner}: cannot use cacheable={cacheable!r}. Give True or False.")
        storage_type = _storage_type(storage_type, paths, owner)
        if storage_type == sql.STORAGE_TYPE:
            sql.check(properties, owner)
        reading.check(storage_type, properties, owner)
        return DataNodeConfig(
            id, storage_type, member(Scope, scope, owner), default_data, paths, cacheable,
            as_period(validity_period, owner), properties, project_code.calling_module(),
        )  # fmt: skip

    @classmethod
    def _configure_file(
        cls, storage_type: str, id: str, default_path: Paths | None = None, **more: Any
    ) -> DataNodeConfig:
        return cls.configure_data_node(id, storage_type, default_path=default_path, **more)

    configure_csv_data_node = partialmethod(_configure_file, "csv")
    configure_excel_data_node = partialmethod(_configure_file, "excel")
    configure_json_data_node = partialmethod(_configure_file, "json")
    configure_parquet_data_node = partialmethod(_configure_file, "parquet")
    configure_pickle_data_node = partialmethod(configure_data_node, storage_type="pickle")
    configure_sql_table_data_node = partialmethod(configure_data_node, storage_type=sql.STORAGE_TYPE)

    @classmethod
    def configure_task(
        cls,
        id: str,
        function: Function,
        input: DataNodeConfig | Iterable[DataNodeConfig] | None = None,
        output: DataNodeConfig | Iterable[DataNodeConfig] | None = None,
    ) -> TaskConfig:
        """`function` gets the inputs by position, and returns the one output, or a tuple of them."""
        owner = f"task {_identifier(id)!r}"
        if not callable(function) or isinstance(function, definitions.Pipeline):
            raise UsageError(f"{owner} cannot run {function!r}. Give a function, with or without @task.")
        project_code.note_configured(function, owner)
        inputs, outputs = (_listed(given, DataNodeConfig, owner) for given in (input, output))
        config = TaskConfig(id, function, inputs, outputs, project_code.calling_module())
        _check_wiring([config], owner)
        return config

    @classmethod
    def configure_pipeline(
        cls, id: str, tasks: TaskConfig | Iterable[TaskConfig] | None = None, **properties: object
    ) -> PipelineConfig:
        owner = f"pipeline {_identifier(id)!r}"
        listed = _distinct(_listed(properties.pop("task_configs", tasks), TaskConfig, owner), owner)
        _check_wiring(listed, owner)
        return PipelineConfig(id, listed, properties)

    @classmethod
    def configure_scenario(
        cls,
        id: str,
        pipelines: PipelineConfig | Iterable[PipelineConfig] | None = None,
        frequency: Frequency | str | None = None,
        comparators: Mapping[str, Function | Iterable[Function]] | None = None,
        **properties: object,
    ) -> ScenarioConfig:
        """`comparators` gives, by data node id, functions that take that node's value in each scenario."""
        owner = f"scenario {_identifier(id)!r}"
        listed = _distinct(_listed(properties.pop("pipeline_configs", pipelines), PipelineConfig, owner), owner)
        tasks = _distinct([task for pipeline in listed for task in pipeline.tasks], owner)
        nodes = _check_wiring(tasks, owner, across_pipelines=True)
        if not isinstance(comparators, Mapping | None):
            raise UsageError(f"{owner}: comparators must be a dict. Write {{'data node id': function}}.")
        functions: dict[str, list[Any]] = {}
        for node, given in (comparators or {}).items():
            if node not in nodes:
                raise UsageError(f"{owner} has no data node {node!r} to compare. {suggestion(str(node), nodes)}")
            functions[node] = list(given) if isinstance(given, list | tuple) else [given]
            for position, function in enumerate(functions[node]):
                if not callable(function):
                    raise UsageError(f"{owner} cannot compare {node!r} with {function!r}. Give a function.")
                project_code.note_configured(function, comparator_label(id, node, position))
        cycle = None if frequency is None else member(Frequency, frequency, owner)
        return ScenarioConfig(id, listed, cycle, functions, properties, project_code.calling_module())

    @classmethod
    def configure_scenario_from_tasks(
        cls, id: str, tasks: TaskConfig | Iterable[TaskConfig], **more: Any
    ) -> ScenarioConfig:
        """A scenario with one pipeline, called `<id>_pipeline`."""
        return cls.configure_scenario(id, cls.configure_pipeline(f"{id}_pipeline", tasks), **more)


def as_task(function: Function) -> definitions.Task[..., Any]:
    return function if isinstance(function, definitions.Task) else definitions.Task(function, {})


def comparator_label(scenario: str, node: str, position: int) -> str:
    return f"comparator {position + 1} of {scenario}.{node}"


def member(choices: type[E], given: object, owner: str) -> E:
    try:
        return choices(str(given).upper())
    except ValueError:
        advice = suggestion(str(given).upper(), choices.__members__)
        raise UsageError(f"{owner}: {given!r} is not a {choices.__name__}. {advice}") from None


def as_period(given: timedelta | float | str | None, owner: str) -> timedelta | None:
    try:
        period = given if given is None or isinstance(given, timedelta) else timedelta(seconds=seconds(given))
        if period is not None and period < timedelta(0):
            raise ValueError(given)
    except (TypeError, ValueError):
        raise UsageError(f"{owner}: cannot use validity_period={given!r}. Give a timedelta, or '2h'.") from None
    return period


def _identifier(id: object) -> str:
    if not isinstance(id, str) or not id.isidentifier() or len(id.encode()) > 200:
        raise UsageError(f"{id!r} cannot be an id, as it becomes an attribute. Use a name such as sales_history.")
    return id


def _paths(given: Paths | None, owner: str) -> list[str]:
    if given is None:
        return []
    try:
        return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(path) for path in given]
    except TypeError:
        raise UsageError(f"{owner}: its default_path is no path. To start from a value, give default_data.") from None


def _storage_type(given: str | None, paths: list[str], owner: str) -> str:
    if given is None:
        found = formats.detect(paths[0], TargetConfig())[0] if paths else None
        return "pickle" if not found else "parquet" if found.name == "db" else found.name
    if given in (sql.STORAGE_TYPE, "sql_table", "db"):
        return sql.STORAGE_TYPE
    config = formats.named(str(given))
    if config is None or config.format is None:
        advice = suggestion(str(given), [*formats.format_names(), sql.STORAGE_TYPE])
        raise UsageError(f"{owner}: {given!r} is not a storage type. {advice}")
    return str(given).lower().lstrip(".") if config.compression else config.format


def _listed(given: Any, kind: type[T], owner: str) -> list[T]:
    if given is None:
        return []
    items = list(given) if type(given) in (list, tuple) else [given]
    for item in items:
        if not isinstance(item, kind):
            maker = {"DataNodeConfig": "data_node", "TaskConfig": "task"}.get(kind.__name__, "pipeline")
            shown = repr(item) if isinstance(item, str) else f"a {type(item).__name__}"
            raise UsageError(f"{owner} cannot take {shown}. Give what Config.configure_{maker} returns.")
    return items


def _distinct(configs: list[C], owner: str) -> list[C]:
    found: dict[str, C] = {}
    for config in configs:
        if found.setdefault(config.id, config) is not config:
            raise UsageError(f"{owner} has two configs called {config.id!r}. Configure it once, or rename one.")
    return list(found.values())


def _check_wiring(tasks: list[TaskConfig], owner: str, *, across_pipelines: bool = False) -> list[str]:
    """Each node has one writer at most, and no task waits for itself. Gives the ids of the nodes."""
    nodes = _distinct([node for task in tasks for node in (*task.input, *task.output)], owner)
    shared = {node.id for node in nodes if not across_pipelines or node.scope is not Scope.PIPELINE}

    def ids(side: list[DataNodeConfig]) -> list[str]:
        return [node.id for node in side if node.id in shared]

    in_order([(task.id, ids(task.input), ids(task.output)) for task in tasks], owner)
    return [node.id for node in nodes]


def in_order(tasks: list[tuple[str, list[str], list[str]]], owner: str) -> list[int]:
    """The positions of `(name, inputs, outputs)` entries, each after those that write its inputs."""
    from graphlib import CycleError, TopologicalSorter

    writers: dict[str, int] = {}
    for position, (name, _, outputs) in enumerate(tasks):
        for node in outputs:
            if node in writers:
                raise UsageError(f"{owner}: {tasks[writers[node]][0]} and {name} both write {node!r}. Keep one.")
            writers[node] = position
    needs = {position: [writers[node] for node in task[1] if node in writers] for position, task in enumerate(tasks)}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        path = " -> ".join(tasks[position][0] for position in error.args[1])
        raise UsageError(f"{owner}: these tasks wait for each other: {path}. Write to a new data node.") from None

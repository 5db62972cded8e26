"""From configs to entities. A scenario appears whole, with its default data, or not at all."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.params.source import absolute
from dbnd_like.scenarios import catalogue as kinds
from dbnd_like.scenarios import code, cycles, decorated, held, history, scripts, sql, storage
from dbnd_like.scenarios.catalogue import Catalogue, Row, new_id
from dbnd_like.scenarios.config import (
    DataNodeConfig,
    PipelineConfig,
    ScenarioConfig,
    Scope,
    comparator_label,
    member,
)
from dbnd_like.scenarios.cycles import Frequency
from dbnd_like.scenarios.entities import Pipeline, Scenario, labelled
from dbnd_like.scenarios.secret_inputs import screened_arguments
from dbnd_like.store.blobs import remove_tree

Owners = Mapping[Scope, str | None]


def create_scenario(
    config: ScenarioConfig | Definition[..., Any],
    /,
    creation_date: date | None = None,
    name: Any = None,
    **inputs: Any,
) -> Scenario:
    """A new scenario of a config, or of a function with @pipeline. `inputs` are written to the nodes of those names."""
    if isinstance(config, Definition):
        own = config.signature.params
        for keyword, value in (("name", name), ("creation_date", creation_date)):
            if keyword in own and value is not None:
                inputs[keyword] = value
        frequency = None if "frequency" in own else inputs.pop("frequency", None)
        return of_function(
            config,
            inputs,
            None if "name" in own else name,
            None if "creation_date" in own else creation_date,
            frequency,
        )
    if not isinstance(config, ScenarioConfig):
        raise UsageError(
            f"cannot make a scenario of a {type(config).__name__}. "
            "Give what Config.configure_scenario returns, or a function with @pipeline."
        )
    return of_config(config, inputs, name, creation_date)


def of_config(
    config: ScenarioConfig,
    inputs: Mapping[str, Any],
    name: Any,
    creation_date: date | None,
    parse: Callable[[Scenario, str, Any], Any] | None = None,
) -> Scenario:
    with _creating() as maker:
        row, owners = maker.scenario(config.id, name, _moment(creation_date), config.frequency)
        nodes = [(one.id, node) for one in config.pipelines for node in maker.pipeline(one, row.id, owners)[1]]
        comparators = {
            node: [
                code.refer(one, row.id, comparator_label(config.id, node, position), config.module, maker.project)
                for position, one in enumerate(functions)
            ]
            for node, functions in config.comparators.items()
        }
        properties = code.packed(config.properties, config.id, maker.project)
        maker.catalogue.update(row.id, nodes=labelled(nodes), comparators=comparators, properties=properties)
        scenario = Scenario(maker.catalogue, row)
        for label, value in inputs.items():
            node = scenario.data_node(label)
            if node.scope in (Scope.CYCLE, Scope.GLOBAL):
                raise UsageError(f"{label!r} is shared with other scenarios. To change it for all, use its write().")
            node.write(parse(scenario, label, value) if parse else value)
    return scenario


def create_pipeline(config: PipelineConfig) -> Pipeline:
    """A pipeline outside any scenario. It owns its nodes of scope SCENARIO too."""
    if not isinstance(config, PipelineConfig):
        raise UsageError(f"cannot make a pipeline of a {type(config).__name__}. Use Config.configure_pipeline.")
    with _creating() as maker:
        return Pipeline(maker.catalogue, maker.pipeline(config, None, {})[0])


def of_function(
    definition: Definition[..., Any], inputs: dict[str, Any], name: Any, creation_date: date | None, frequency: Any
) -> Scenario:
    scripts.stop_if_importing()
    moment = _moment(creation_date)
    frequency = None if frequency is None else member(Frequency, frequency, definition.name)
    arguments = list(screened_arguments(definition, inputs, decorated.arguments(definition, inputs, moment.date())))
    with _creating() as maker:
        row, owners = maker.scenario(definition.name, name, moment, frequency)
        nodes = {}
        for config, value in arguments:
            node = maker.node(config, owners)
            nodes[config.id] = node.id
            if value is not decorated.NOTHING:
                source = history.WRITE if config.id in inputs else history.DEFAULT
                storage.Storage(maker.catalogue, node).write(value, source)
        label = f"pipeline {definition.name!r}"
        function = code.refer(definition, row.id, label, code.calling_module(), maker.project)
        maker.catalogue.update(row.id, nodes=nodes, function=function, results={})
        result_nodes(maker.catalogue, row.id, decorated.result_names(definition, inputs))
        return Scenario(maker.catalogue, row)


def result_nodes(catalogue: Catalogue, scenario_id: str, names: list[str]) -> dict[str, str]:
    """The ids of the nodes for what a scenario's function returns. Those that are new are made."""
    known: dict[str, str] = catalogue.row(scenario_id).fields["results"]
    if all(name in known for name in names):
        return known
    with catalogue.writing():
        fields = catalogue.row(scenario_id).fields
        for name in [name for name in names if name not in fields["results"]]:
            label = f"result_{name}" if name in fields["nodes"] else name
            node = _Maker(catalogue).node(decorated.node_config(label), {Scope.SCENARIO: scenario_id})
            fields["nodes"][label] = fields["results"][name] = node.id
        catalogue.update(scenario_id, **fields)
        return fields["results"]  # type: ignore[no-any-return]


def _moment(given: date | None) -> datetime:
    if not isinstance(given, date | None):
        raise UsageError(f"cannot use creation_date={given!r}. Give a date or a datetime.")
    return given if isinstance(given, datetime) else datetime(*given.timetuple()[:3]) if given else datetime.now()


@contextmanager
def _creating() -> Iterator[_Maker]:
    maker = _Maker(Catalogue())
    with maker.catalogue.writing():
        try:
            yield maker
        except BaseException:
            for node_id in maker.made:
                remove_tree(maker.catalogue.node_folder(node_id))
            raise


class _Maker:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.project = catalogue.project
        self.made: list[str] = []
        self._nodes: dict[tuple[str, str | None], Row] = {}

    def scenario(
        self, config_id: str, name: Any, moment: datetime, frequency: Frequency | None
    ) -> tuple[Row, dict[Scope, str | None]]:
        scenario_id = new_id(kinds.SCENARIO, config_id if config_id.isidentifier() else "unnamed")
        cycle_id = self._cycle(frequency, moment, scenario_id) if frequency else None
        fields = {"name": None if name is None else str(name), "creation_date": moment.isoformat()}
        row = Row(scenario_id, kinds.SCENARIO, config_id, cycle_id, fields)
        self.catalogue.add(row)
        return row, {Scope.SCENARIO: scenario_id, Scope.CYCLE: cycle_id}

    def pipeline(self, config: PipelineConfig, scenario_id: str | None, outer: Owners) -> tuple[Row, list[Row]]:
        pipeline_id = new_id(kinds.PIPELINE, config.id)
        owners = {Scope.SCENARIO: pipeline_id, **outer, Scope.PIPELINE: pipeline_id}
        nodes = []
        for task in config.tasks:
            task_id = new_id(kinds.TASK, task.id)
            inputs, outputs = ([self.node(one, owners) for one in side] for side in (task.input, task.output))
            nodes += inputs + outputs
            fields: dict[str, Any] = {
                "function": code.refer(task.function, task_id, f"task {task.id!r}", task.module, self.project),
                "input": [node.id for node in inputs],
                "output": [node.id for node in outputs],
                "nodes": {node.config_id: node.id for node in inputs + outputs},
            }
            self.catalogue.add(Row(task_id, kinds.TASK, task.id, pipeline_id, fields))
        fields = {
            "nodes": {node.config_id: node.id for node in nodes},
            "properties": code.packed(config.properties, config.id, self.project),
        }
        row = Row(pipeline_id, kinds.PIPELINE, config.id, scenario_id, fields)
        self.catalogue.add(row)
        return row, nodes

    def node(self, config: DataNodeConfig, owners: Owners) -> Row:
        """The one node of this config and owner. If it is there already, it takes on the config as that is now."""
        owner = owners.get(config.scope)
        if (config.id, owner) in self._nodes:
            return self._nodes[config.id, owner]
        fields = self._settings(config)
        found = self.catalogue.find(parent_id=owner, kind=kinds.NODE, config_id=config.id)
        if row := next((one for one in found if one.fields["scope"] == config.scope), None):
            row = self._refreshed(row, fields)
        else:
            fields |= {"configured": dict(fields), "created": time.time()}
            row = Row(new_id(kinds.NODE, config.id), kinds.NODE, config.id, owner, fields)
            self.catalogue.add(row)
            self.made.append(row.id)
        if config.default_data is not None:
            self._write_default(row, config.default_data)
        self._nodes[config.id, owner] = row
        return row

    def _cycle(self, frequency: Frequency, moment: datetime, scenario_id: str) -> str:
        start, end = cycles.period(frequency, moment)
        cycle_id = f"{kinds.CYCLE}_{frequency}_{start.date()}"
        if not (found := self.catalogue.find(id=cycle_id)):
            fields = {"frequency": frequency, "start_date": start.isoformat(), "end_date": end.isoformat()}
            fields |= {"name": cycles.period_name(frequency, start), "primary": scenario_id}
            self.catalogue.add(Row(cycle_id, kinds.CYCLE, frequency, None, fields))
        elif found[0].fields["primary"] is None:
            self.catalogue.update(cycle_id, primary=scenario_id)
        return cycle_id

    def _recorded(self, path: Any) -> str:
        """A relative path is fixed now: from the working folder if the file is there, and else from the root."""
        here = absolute(os.fspath(path))
        is_here = os.path.lexists(here) or not os.path.lexists(rooted := absolute(os.fspath(path), self.project.root))
        return self.project.relative(here if is_here else rooted)

    def _settings(self, config: DataNodeConfig) -> dict[str, Any]:
        properties, table = dict(config.properties), None
        held.refuse_secrets(list(map(os.fspath, config.default_path)), f"the path of data node {config.id!r}")
        if config.storage_type == sql.STORAGE_TYPE and ("connection" in properties or "database" in properties):
            table = {name: properties.get(name) for name in ("connection", "env", "schema")}
            table["name"] = properties.get("table_name", config.id)
            table["database"] = self._recorded(properties["database"]) if "database" in properties else None
        return {
            "name": str(properties.pop("name", config.id)),
            "scope": config.scope,
            "storage_type": config.storage_type,
            "file": storage.file_name(config.id, config.storage_type),
            "default_path": [self._recorded(path) for path in config.default_path],
            "table": table,
            "cacheable": config.cacheable,
            "validity_period": None if config.validity_period is None else config.validity_period.total_seconds(),
            "properties": code.packed(properties, f"data node {config.id!r}", self.project),
            "homes": code.homes_of([config.module], self.project),
        }

    def _refreshed(self, row: Row, settings: dict[str, Any]) -> Row:
        """Only what changed in the config is taken on, so that a name that was set on the node stays."""
        changes = {name: value for name, value in settings.items() if value != row.fields["configured"].get(name)}
        if changes.keys() & {"storage_type", "table"} and history.has_own_data(self.catalogue, row):
            raise UsageError(
                f"the shared data node {row.config_id!r} holds data as {row.fields['storage_type']}, and its config "
                f"now stores it elsewhere. Give the new one another id, or delete {row.id} and its scenarios."
            )
        if changes:
            self.catalogue.update(row.id, **changes, configured=settings)
        return self.catalogue.row(row.id)

    def _write_default(self, row: Row, value: Any) -> None:
        data = storage.Storage(self.catalogue, row)
        value = held.screened(data, value)
        digest = storage.summary(value)["digest"]
        if data.has_own_data():
            last = history.latest(self.catalogue, row) or {}
            # A table in the user's database is theirs once it has been filled.
            if data.is_external or last.get("source") != history.DEFAULT or last.get("default") == digest:
                return
        elif data.missing() is None:
            return
        data.write(value, history.DEFAULT, default=digest)

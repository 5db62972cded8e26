"""Creating scenarios and pipelines, from configs or from a function with @pipeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.scenarios import edit_log, pickling, pipeline_nodes, project_code, scripts, storage
from dbnd_like.scenarios.config import (
    PipelineConfig,
    ScenarioConfig,
    Scope,
    comparator_label,
    member,
)
from dbnd_like.scenarios.cycles import Frequency
from dbnd_like.scenarios.entities import Pipeline, Scenario
from dbnd_like.scenarios.entity_catalogue import EntityRow
from dbnd_like.scenarios.row_maker import creating, result_nodes


def create_scenario(
    config: ScenarioConfig | Definition[..., object],
    /,
    creation_date: date | None = None,
    name: object = None,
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
    inputs: Mapping[str, object],
    name: object,
    creation_date: date | None,
    parse: Callable[[Scenario, str, Any], object] | None = None,
) -> Scenario:
    with creating() as maker:
        row, owners = maker.scenario(config.id, name, _moment(creation_date), config.frequency)
        nodes = [(one.id, node) for one in config.pipelines for node in maker.pipeline(one, row.id, owners)[1]]
        comparators = {
            node: [
                project_code.refer(
                    one, row.id, comparator_label(config.id, node, position), config.module, maker.project
                )
                for position, one in enumerate(functions)
            ]
            for node, functions in config.comparators.items()
        }
        properties = pickling.packed(config.properties, config.id, maker.project)
        maker.catalogue.update(row.id, nodes=_labelled(nodes), comparators=comparators, properties=properties)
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
    with creating() as maker:
        return Pipeline(maker.catalogue, maker.pipeline(config, None, {})[0])


def of_function(
    definition: Definition[..., object],
    inputs: dict[str, Any],
    name: object,
    creation_date: date | None,
    frequency: Frequency | str | None,
) -> Scenario:
    scripts.stop_if_importing()
    moment = _moment(creation_date)
    frequency = None if frequency is None else member(Frequency, frequency, definition.name)
    arguments = pipeline_nodes.arguments(definition, inputs, moment.date())
    with creating() as maker:
        row, owners = maker.scenario(definition.name, name, moment, frequency)
        nodes = {}
        for config, value in arguments:
            node = maker.node(config, owners)
            nodes[config.id] = node.id
            if value is not pipeline_nodes.NOTHING:
                source = edit_log.WRITE if config.id in inputs else edit_log.DEFAULT
                storage.Storage(maker.catalogue, node).write(value, {"source": source})
        label = f"pipeline {definition.name!r}"
        function = project_code.refer(definition, row.id, label, project_code.calling_module(), maker.project)
        maker.catalogue.update(row.id, nodes=nodes, function=function, results={})
        result_nodes(maker.catalogue, row.id, pipeline_nodes.result_names(definition, inputs))
        return Scenario(maker.catalogue, row)


def _moment(given: date | None) -> datetime:
    if not isinstance(given, date | None):
        raise UsageError(f"cannot use creation_date={given!r}. Give a date or a datetime.")
    if given is None:
        return datetime.now()
    return given if isinstance(given, datetime) else datetime(given.year, given.month, given.day)


def _labelled(nodes: Iterable[tuple[str, EntityRow]]) -> dict[str, str]:
    """Label -> id, for nodes that come with the config id of their pipeline."""
    distinct = {node.id: (pipeline, node.config_id) for pipeline, node in nodes}
    counts = Counter(name for _, name in distinct.values())
    return {name if counts[name] == 1 else f"{pipeline}.{name}": one for one, (pipeline, name) in distinct.items()}

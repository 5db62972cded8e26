"""The scenario, or the config for a new one, that a typed name stands for."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.definitions import Definition
from dbnd_like.launch import discovery, sources
from dbnd_like.project.names import load_module
from dbnd_like.project.origins import import_location
from dbnd_like.project.root import Project
from dbnd_like.reports.scenarios import ScenarioData
from dbnd_like.scenarios import creation, from_text, get, get_scenarios, pipeline_nodes, project_code
from dbnd_like.scenarios.config import ScenarioConfig
from dbnd_like.scenarios.entities import Scenario, Submittable
from dbnd_like.scenarios.entity_catalogue import PIPELINE, TASK
from dbnd_like.scenarios.overview import overview
from dbnd_like.scenarios.staleness import notice_changes


def find_scenario(reference: str) -> Scenario:
    """By its name, its id, or the end of its id."""
    names = {one: one.name for one in get_scenarios()}
    found = [one for one, name in names.items() if reference in (one.id, name)]
    found = found or [one for one in names if len(reference) >= 6 and one.id.endswith(reference)]
    if len(found) > 1:
        ids = ", ".join(one.id for one in found)
        raise UsageError(f"{len(found)} scenarios are called {reference!r}. Give one of their ids: {ids}.")
    if not found:
        raise UsageError(f"there is no scenario {reference!r}. {suggestion(reference, names.values())}")
    return found[0]


def find_submittable(reference: str) -> Submittable:
    """A scenario; or, by its id, one of its pipelines or tasks."""
    if not reference.startswith((f"{PIPELINE}_", f"{TASK}_")):
        return find_scenario(reference)
    found: Submittable = get(reference)
    return found


def create_scenario(
    source: str, given: Mapping[str, object], name: str | None, moment: datetime | None, frequency: str | None
) -> Scenario:
    """`given` are its inputs as they were typed."""
    config = _find_config(source)
    if not isinstance(config, ScenarioConfig):
        inputs = {label: pipeline_nodes.FromCommandLine(text) for label, text in given.items()}
        return creation.of_function(config, inputs, name, moment, frequency)
    if frequency:
        raise UsageError(f"{config.id} takes its frequency from its config. Leave out --frequency.")
    return creation.of_config(config, given, name, moment, from_text.parsed)


def _find_config(source: str) -> ScenarioConfig | Definition[..., object]:
    project = Project.find()
    module, name = discovery.split_name(source)
    if not name:
        return discovery.find(source)
    if module:
        candidates = [module, module.replace(".", os.sep) + ".py"]
    else:
        candidates = [one.file for one in sources.search(project, name)]
    files = [file for file in dict.fromkeys(candidates) if os.path.isfile(file)]
    if len(files) == 1:
        folder, dotted = import_location(files[0])
        project_code.import_all({dotted: folder}, project)  # an ordinary import would run a script's own scenarios
    if not module:
        return discovery.find(source)
    members = vars(load_module(module, project))
    known: dict[str, ScenarioConfig | Definition[..., object]]
    known = {one.id: one for one in members.values() if isinstance(one, ScenarioConfig)}
    known |= {key: one for key, one in members.items() if isinstance(one, ScenarioConfig | Definition)}
    if name not in known:
        raise UsageError(f"{module} has no scenario config or pipeline {name!r}. {suggestion(name, known)}")
    return known[name]


def fresh_overview(scenarios: Sequence[Scenario]) -> list[ScenarioData]:
    """In the order given. A database or URL that cannot be reached is shown as it was last seen."""
    for scenario in scenarios:
        notice_changes(scenario._catalogue, scenario._row)
    by_id = {one["id"]: one for one in overview(Project.find(), [one.id for one in scenarios])}
    return [by_id[one.id] for one in scenarios]

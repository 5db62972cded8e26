"""Scenarios of a function with @pipeline: each parameter is a data node, and so is each thing that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any, get_origin

from dbnd_like.errors import PlanError, UsageError, suggestion
from dbnd_like.graph.definitions import Definition, wiring
from dbnd_like.graph.frozen import Freezer, holes_of
from dbnd_like.graph.nodes import Node
from dbnd_like.graph.overrides import Overrides
from dbnd_like.graph.plan import Plan, make_plan, source_parts
from dbnd_like.graph.wiring import Graph
from dbnd_like.params import convert, hints
from dbnd_like.params.builder import MISSING
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import TARGET_DATE, Param
from dbnd_like.params.source import Source, absolute, is_location
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.redaction import leaves, remembered, secrets_within
from dbnd_like.scenarios.config import DataNodeConfig, Scope
from dbnd_like.scenarios.storage import Storage
from targets import Target, TargetError, formats, tables

NOTHING = object()


def node_config(name: str, default_path: Iterable[str] = (), **properties: object) -> DataNodeConfig:
    return DataNodeConfig(name, "pickle", Scope.SCENARIO, None, list(default_path), True, None, properties, "")


def arguments(
    definition: Definition[..., object], inputs: Mapping[str, object], today: date
) -> list[tuple[DataNodeConfig, Any]]:
    """A config for each parameter, with its first value or NOTHING. Raises PlanError with all that is wrong."""
    signature, found, problems = definition.signature, [], []
    params = dict(signature.params)
    for name in inputs:
        if name not in params and signature.extra and name.isidentifier():
            params[name] = signature.extra
        elif name not in params:
            problems.append(f"{definition.name} has no parameter {name!r}. {suggestion(name, signature.params)}")
    settings = Settings(Project.find(), None)
    for name, param in params.items():
        if param.secret:
            if name in inputs:
                variable = f"DBND__{definition.name}__{name}".upper()
                problems.append(f"{definition.name}.{name} is secret, and a scenario is stored. Set {variable}.")
            continue
        setting = None if name in inputs else settings.parameter([definition.name], name)
        value = setting.value if setting else inputs.get(name, param.default)
        if name == TARGET_DATE and value is MISSING:
            value = today
        if name == signature.rest or (value is param.default and (callable(value) or type(value) is object)):
            continue  # a default that is no data stays in the code
        try:
            if value is not MISSING and (value is not param.default or isinstance(value, str | os.PathLike)):
                typed = bool(setting) or isinstance(value, FromCommandLine)
                value = value.text if isinstance(value, FromCommandLine) else value
                given, value = value, convert.convert(value, param, typed=typed, folder=setting and setting.folder)
                if not isinstance(value, Source) and holes_of(Freezer().freeze(value)):
                    value = given  # paths inside it are found when it is submitted
            found.append(_argument(name, value))
        except (UsageError, TargetError) as error:
            problems.append(f"{definition.name}.{name}{getattr(error, 'where', '')}: {error}")
    if problems:
        raise PlanError(problems)
    return list(_screened(definition, inputs, found))


def _screened(
    definition: Definition[..., object], inputs: Mapping[str, object], arguments: list[tuple[DataNodeConfig, object]]
) -> Iterator[tuple[DataNodeConfig, object]]:
    """The nodes of a pipeline's parameters, marked so that they keep a secret in memory.

    Only wiring tells which its tasks take for secret. A secret from a default or a setting gets no node, and is found
    there again.
    """
    signature = definition.signature
    trial = {}
    for config, value in arguments:
        is_to_come = value is NOTHING or (isinstance(value, str) and not value)
        trial[config.id] = (config.default_path or _example(signature.param(config.id))) if is_to_come else value
    secrets = _secrets_of_wiring(definition, trial)
    for config, value in arguments:
        texts = {str(leaf) for leaf, _ in leaves(value, is_secret=True) if type(leaf) in (str, int)}
        found = (secrets & texts) | secrets_within(secrets, *(text.encode(errors="replace") for text in texts))
        is_whole = type(trial[config.id]) in (str, int) and str(trial[config.id]) in secrets
        if signature.param(config.id).marked_secret is False and not is_whole:
            yield config._replace(properties={**config.properties, "secret": False}), value
        elif config.id in inputs or not found:
            remembered.update(found)
            yield config._replace(properties={**config.properties, "secret": True}) if is_whole else config, value


def _example(param: Param) -> object:
    cls = get_origin(param.hint) or param.hint
    return cls() if cls in (int, float, bool, list, tuple, dict) else f"the {param.name} to come"


def _secrets_of_wiring(definition: Definition[..., object], arguments: Mapping[str, object]) -> set[str]:
    graph = Graph(Settings(Project.find()), Overrides({}, ()))
    token = wiring.set(graph)
    try:
        with suppress(Exception):  # submitting says what is wrong
            graph.add(definition, (), arguments)
    finally:
        wiring.reset(token)
        graph.moments.close()
    return graph.secrets


class FromCommandLine:
    """An argument from the command line, where `@file` and `a.csv,b.csv` have a meaning."""

    def __init__(self, text: object) -> None:
        self.text = text


def _argument(name: str, value: object) -> tuple[DataNodeConfig, object]:
    if not isinstance(value, Source):
        return node_config(name), NOTHING if value is MISSING else value
    target, parts = value.target, source_parts(value)
    if value.kind is Kind.PATH:
        paths = [Project.find().relative(path) for path in target.paths]
        return node_config(name), paths[0] if len(paths) == 1 else paths
    if value.kind is not Kind.TABLE:
        return node_config(name), convert.load(value)
    found = formats.detect(parts[0].path, target.config)[0]
    properties: dict[str, object] = {"exposed_type": _table_class(value.hint)}
    if target.config.format:
        properties["default_format"] = formats.extension_for(target.config)
    if found and found.name in target.config.load_options:
        properties["load_options"] = dict(target.config.load_options[found.name])
    return node_config(name, target.paths, **properties), NOTHING


def _table_class(hint: object) -> object:
    hint = tables.chunk_type(hint) or hint
    while inner := getattr(hint, "__origin__", None):
        hint = inner
    return hint if tables.is_table_type(hint) else None


def result_names(definition: Definition[..., object], inputs: Mapping[str, object]) -> list[str]:
    """Only wiring tells the names in a dict that a pipeline returns. Without all inputs, the hints have to do."""
    given = {name: value for name, value in inputs.items() if not isinstance(value, FromCommandLine)}
    typed = {name: value.text for name, value in inputs.items() if isinstance(value, FromCommandLine)}
    try:
        return list(results(make_plan(definition.task(**given), Settings(Project.find(), None), typed)))
    except PlanError:
        return [param.name for param in definition.signature.results]


def results(plan: Plan) -> dict[str, Node]:
    is_fanned_out = any(node.task.out_axes for node in plan.outputs.values())
    found = {"result": plan.result} if is_fanned_out else plan.outputs
    return {name: node for name, node in found.items() if name.isidentifier()}


def argument_of(storage: Storage, param: Param) -> Any:
    """What a node gives its parameter. A file is passed by name, so that it is loaded only if a task runs."""
    root = storage.catalogue.project.root
    if not storage.has_own_data() and (start := storage.start()):
        is_forced = "default_format" in storage.properties
        return start if is_forced else Target(start.paths, start.config._replace(format=None))
    value = storage.read()
    members = [hints.kind_of(one) for one in getattr(param.hint, "__args__", ())] if get_origin(param.hint) else []
    if not {param.kind, *members} & {Kind.PATH, Kind.TABLE} or not is_location(value) or isinstance(value, Target):
        return value
    if isinstance(value, list | tuple):
        return [absolute(os.fspath(one), root) for one in value]
    return absolute(os.fspath(value), root)

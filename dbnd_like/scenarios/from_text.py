"""Text from the command line as a data node's value. It is read by a type, never by guessing."""

from __future__ import annotations

import json
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.params import convert
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.scenarios import project_code, reading
from dbnd_like.scenarios.config import as_task
from dbnd_like.scenarios.entities import Scenario
from targets import Target, TargetError, tables


def parsed(scenario: Scenario, label: str, text: object) -> Any:
    """By the hint of a parameter that takes the node, or else by the type of what it holds; failing both, as JSON."""
    param = _param(scenario, label)
    try:
        if param.kind is Kind.ANY and isinstance(text, str):
            return Target([text[1:]]).load() if text.startswith("@") else _json(text)
        value = convert.convert(text, param, typed=True)
        if not isinstance(value, Source):
            return value
        if value.kind is Kind.PATH:
            return scenario._catalogue.project.relative(value.target.path)
        return convert.load(value)
    except (UsageError, TargetError) as error:
        raise UsageError(f"data node {label!r}{getattr(error, 'where', '')}: {error}") from error


def _param(scenario: Scenario, label: str) -> Param:
    node = scenario.data_node(label)
    takers: list[Param | None] = []
    if reference := scenario._row.fields.get("function"):
        definition = project_code.resolve(reference, scenario.id, scenario._catalogue.project)
        if isinstance(definition, Definition):
            takers.append(definition.signature.params.get(label))
    for task in scenario.tasks.values():
        if node.id in (inputs := task._row.fields["input"]):
            signature = as_task(task.function).signature
            takers += map(signature.param, signature.positional[inputs.index(node.id) :][:1])
    if param := next((one for one in takers if one and one.kind is not Kind.ANY and not one.inferred), None):
        return param
    if reading.format_of(node.storage_type) in reading.TABLE_FORMATS:
        from pandas import DataFrame

        return Param(label, DataFrame)
    held = node.read() if node.is_written else None
    if type(held) in (int, float, list, dict):  # JSON spells these, and an int's place may take 1.5
        return Param(label)
    return Param(label, type(held)) if tables.is_table(held) else Param(label, default=held)


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        raise UsageError(f"{text!r} is not JSON. Put text in double quotes, or give @file.") from None

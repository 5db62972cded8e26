"""Scenarios as tables, from the plain data of `scenarios.overview`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from dbnd_like.reports.text import clock, columns
from dbnd_like.store.preview import Preview


class NodeData(TypedDict):
    id: str
    config_id: str
    name: str | None
    scope: str
    storage_type: str
    is_output: bool
    is_written: bool
    edit_in_progress: bool
    last_edit_date: str | None
    text: str
    preview: Preview | None
    digest: str | None


class CycleData(TypedDict):
    id: str
    name: str
    frequency: str
    start_date: str
    end_date: str


class ScenarioData(TypedDict):
    id: str
    name: str
    config_id: str
    creation_date: str
    is_primary: bool
    cycle: CycleData | None
    data_nodes: dict[str, NodeData]


class ComparedNode(NamedTuple):
    label: str
    nodes: list[NodeData | None]  # one for each scenario
    differs: bool


def compared_nodes(scenarios: Sequence[ScenarioData]) -> list[ComparedNode]:
    found = []
    for label in dict.fromkeys(label for one in scenarios for label in one["data_nodes"]):
        nodes = [one["data_nodes"].get(label) for one in scenarios]
        contents = {node and (node["digest"] or node["text"]) for node in nodes}
        found.append(ComparedNode(label, nodes, len(contents) > 1))
    return found


def list_text(scenarios: Sequence[ScenarioData]) -> str:
    rows = [("ID", "NAME", "DATE", "CYCLE", "")]
    for one in scenarios:
        cycle = one["cycle"]["name"] if one["cycle"] else ""
        rows.append((one["id"], one["name"], one["creation_date"][:10], cycle, "primary" if one["is_primary"] else ""))
    return columns(rows)


def nodes_text(scenario: ScenarioData) -> str:
    rows = [("NODE", "SCOPE", "STORAGE", "EDITED", "VALUE")]
    for label, node in scenario["data_nodes"].items():
        rows.append((label, node["scope"], node["storage_type"], clock(node["last_edit_date"]), _value_text(node)))
    return columns(rows)


def comparison_text(scenarios: Sequence[ScenarioData]) -> str:
    rows = [("", "NODE", *(one["name"] for one in scenarios))]
    for label, nodes, differs in compared_nodes(scenarios):
        rows.append(("*" if differs else "", label, *(_value_text(node) if node else "" for node in nodes)))
    return columns(rows)


def _value_text(node: NodeData) -> str:
    return f"{node['text']} (being computed)" if node["edit_in_progress"] else node["text"]

"""Scenarios as tables, from the plain data of `scenarios.overview`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dbnd_like.reports.text import clock, columns

Overview = Mapping[str, Any]  # of a scenario, or of one of its data nodes


class ComparedNode(NamedTuple):
    label: str
    nodes: list[Overview | None]  # one for each scenario
    differs: bool


def compared_nodes(scenarios: Sequence[Overview]) -> list[ComparedNode]:
    found = []
    for label in dict.fromkeys(label for one in scenarios for label in one["data_nodes"]):
        nodes = [one["data_nodes"].get(label) for one in scenarios]
        contents = {node and (node["digest"] or node["text"]) for node in nodes}
        found.append(ComparedNode(label, nodes, len(contents) > 1))
    return found


def list_text(scenarios: Sequence[Overview]) -> str:
    rows = [("ID", "NAME", "DATE", "CYCLE", "")]
    for one in scenarios:
        cycle = one["cycle"]["name"] if one["cycle"] else ""
        rows.append((one["id"], one["name"], one["creation_date"][:10], cycle, "primary" if one["is_primary"] else ""))
    return columns(rows)


def nodes_text(scenario: Overview) -> str:
    rows = [("NODE", "SCOPE", "STORAGE", "EDITED", "VALUE")]
    for label, node in scenario["data_nodes"].items():
        rows.append((label, node["scope"], node["storage_type"], clock(node["last_edit_date"]), _value_text(node)))
    return columns(rows)


def comparison_text(scenarios: Sequence[Overview]) -> str:
    rows = [("", "NODE", *(one["name"] for one in scenarios))]
    for label, nodes, differs in compared_nodes(scenarios):
        rows.append(("*" if differs else "", label, *(_value_text(node) if node else "" for node in nodes)))
    return columns(rows)


def _value_text(node: Overview) -> str:
    return f"{node['text']} (being computed)" if node["edit_in_progress"] else str(node["text"])

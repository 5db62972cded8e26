"""Scenarios as tables, from the plain data of `scenarios.overview`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple, TypedDict

from dbnd_like.redaction import MASK
from dbnd_like.reports.text import clock, columns, paragraphs, shortened
from dbnd_like.store.preview import Preview

_WIDEST = 60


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
    note: str  # where the value is from, if it was not written from Python
    preview: Preview | None
    digest: str | None  # of the value
    checksum: str | None  # of its file
    stale_reasons: list[str]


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
    status: str  # current, stale, failed, partly computed or not submitted
    stale_reasons: list[str]
    data_nodes: dict[str, NodeData]


class ComparedNode(NamedTuple):
    label: str
    nodes: list[NodeData | None]  # one for each scenario
    differs: bool | None  # None if that cannot be told without loading them
    versions: list[int]  # for each node: those that are known to be equal have the same, from 1

    def hides_difference(self, look: Callable[[NodeData], object]) -> bool:
        """Whether two nodes that are not equal would look it."""
        shown = [(version, look(node)) for version, node in zip(self.versions, self.nodes, strict=True) if node]
        return bool(self.differs) and any(a[0] != b[0] and a[1] == b[1] for a, b in combinations(shown, 2))


def compared_nodes(scenarios: Sequence[ScenarioData]) -> list[ComparedNode]:
    found = []
    for label in dict.fromkeys(label for one in scenarios for label in one["data_nodes"]):
        nodes = [one["data_nodes"].get(label) for one in scenarios]
        versions: list[int] = []
        for node in nodes:
            equal = (version for version, other in zip(versions, nodes, strict=False) if _are_equal(node, other))
            versions.append(next(equal, max(versions, default=0) + 1))
        pairs = combinations(zip(versions, nodes, strict=True), 2)
        verdicts = {_are_equal(a[1], b[1]) for a, b in pairs if a[0] != b[0]}
        found.append(ComparedNode(label, nodes, True if False in verdicts else None if verdicts else False, versions))
    return found


def _are_equal(a: NodeData | None, b: NodeData | None) -> bool | None:
    if not (a and a["is_written"] and b and b["is_written"]):
        return not (a and a["is_written"]) and not (b and b["is_written"])
    if a["id"] == b["id"]:
        return True
    if a["digest"] and b["digest"]:
        return a["digest"] == b["digest"] or _are_equal_literals(a["text"], b["text"])
    if a["checksum"] == b["checksum"] and (a["checksum"] or a["text"] == b["text"]):
        return True
    return False if a["checksum"] and b["checksum"] and not (a["digest"] or b["digest"]) else None


def _are_equal_literals(*texts: str) -> bool:
    """As 2 and 2.0 are, and dicts in another order. A value that is not shown in full is no literal."""
    try:
        first, second = map(ast.literal_eval, texts)
    except (SyntaxError, ValueError, TypeError):
        return False
    return texts[0] != texts[1] and MASK not in texts[0] and first == second


def list_text(scenarios: Sequence[ScenarioData]) -> str:
    rows = [("ID", "NAME", "DATE", "CYCLE", "", "STATUS")]
    for one in scenarios:
        cycle, primary = one["cycle"]["name"] if one["cycle"] else "", "primary" if one["is_primary"] else ""
        reasons = one["stale_reasons"]
        why = (
            f": {shortened(reasons[0], _WIDEST)}{', and more' if reasons[1:] else ''}"
            if one["status"] == "stale"
            else ""
        )
        rows.append((one["id"], one["name"], one["creation_date"][:10], cycle, primary, one["status"] + why))
    return columns(rows)


def nodes_text(scenario: ScenarioData) -> str:
    rows = [("NODE", "SCOPE", "STORAGE", "EDITED", "VALUE")]
    for label, node in scenario["data_nodes"].items():
        value = node["text"] + _remarks(node, node["note"])
        rows.append((label, node["scope"], node["storage_type"], clock(node["last_edit_date"]), value))
    return paragraphs(columns(rows), stale_text(scenario["name"], scenario["stale_reasons"]))


def comparison_text(scenarios: Sequence[ScenarioData]) -> str:
    rows = [("", "NODE", *(one["name"] for one in scenarios))]
    compared = compared_nodes(scenarios)
    for row in compared:
        is_hidden = row.hides_difference(_brief)
        cells = [
            _brief(node) + _remarks(node, f"version {version}" if is_hidden else "") if node else ""
            for node, version in zip(row.nodes, row.versions, strict=True)
        ]
        rows.append(("?" if row.differs is None else "*" if row.differs else "", row.label, *cells))
    unknown = (
        "? marks a file or table that was not loaded, and so not compared."
        if any(row.differs is None for row in compared)
        else ""
    )
    return paragraphs(columns(rows), unknown, *(stale_text(one["name"], one["stale_reasons"]) for one in scenarios))


def stale_text(name: str, reasons: Sequence[str]) -> str:
    return "\n  ".join([f"{name} is stale; submit it again:", *reasons]) if reasons else ""


def _brief(node: NodeData) -> str:
    return shortened(node["text"], _WIDEST)


def _remarks(node: NodeData, first: str) -> str:
    state = (
        "being computed"
        if node["edit_in_progress"]
        else "stale"
        if node["stale_reasons"] and node["is_written"]
        else ""
    )
    return f" ({', '.join(filter(None, [first, state]))})" if first or state else ""

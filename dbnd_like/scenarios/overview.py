"""All scenarios as plain data. This creates nothing, unpickles nothing and imports no project code."""

from __future__ import annotations

from collections.abc import Collection

from dbnd_like.project.root import Project
from dbnd_like.redaction import redact
from dbnd_like.reports.scenarios import CycleData, NodeData, ScenarioData
from dbnd_like.scenarios import edit_log
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow


def overview(project: Project, only: Collection[str] | None = None) -> list[ScenarioData]:
    """Oldest first: all of them, or `only` those with these ids."""
    catalogue = EntityCatalogue(project)
    with catalogue.reading():
        scenarios = [row for row in catalogue.find(kind=kinds.SCENARIO) if only is None or row.id in only]
        cycles = {row.id: row for row in catalogue.find(kind=kinds.CYCLE)}
        outputs = {one for task in catalogue.find(kind=kinds.TASK) for one in task.fields["output"]}
        outputs.update(one for row in scenarios for one in row.fields.get("results", {}).values())
        rows = {one: catalogue.row(one) for row in scenarios for one in row.fields["nodes"].values()}
    nodes = {one: _node(catalogue, row, one in outputs) for one, row in rows.items()}
    return [_scenario(row, cycles.get(row.parent_id or ""), nodes) for row in scenarios]


def _scenario(row: EntityRow, cycle: EntityRow | None, nodes: dict[str, NodeData]) -> ScenarioData:
    return {
        "id": row.id,
        "name": row.fields["name"] or row.config_id,
        "config_id": row.config_id,
        "creation_date": row.fields["creation_date"],
        "is_primary": cycle is not None and cycle.fields["primary"] == row.id,
        "cycle": _cycle(cycle) if cycle else None,
        "data_nodes": {label: nodes[one] for label, one in row.fields["nodes"].items()},
    }


def _cycle(row: EntityRow) -> CycleData:
    return {
        "id": row.id,
        "name": row.fields["name"] or row.config_id,
        "frequency": row.fields["frequency"],
        "start_date": row.fields["start_date"],
        "end_date": row.fields["end_date"],
    }


def _node(catalogue: EntityCatalogue, row: EntityRow, is_output: bool) -> NodeData:
    edit = edit_log.latest(catalogue, row) or {}
    return {
        "id": row.id,
        "config_id": row.config_id,
        "name": row.fields["name"],
        "scope": row.fields["scope"],
        "storage_type": row.fields["storage_type"],
        "is_output": is_output,
        "is_written": bool(edit),
        "edit_in_progress": catalogue.is_held(edit_log.computing_lock(row.id)),
        "last_edit_date": edit_log.Edit.of(edit).date.isoformat() if edit else None,
        "text": redact(edit.get("text", "not written")),
        "preview": edit.get("preview"),
        "digest": edit.get("digest") or edit.get("checksum"),
    }

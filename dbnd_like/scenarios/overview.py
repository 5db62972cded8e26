"""All scenarios as plain data. This creates nothing, unpickles nothing and imports no project code."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from dbnd_like.project.root import Project
from dbnd_like.redaction import redact
from dbnd_like.reports.scenarios import CycleData, NodeData, ScenarioData
from dbnd_like.scenarios import edit_log, file_contents
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.staleness import FILES, Asker, Staleness


def overview(project: Project, only: Collection[str] | None = None, asker: Asker = Asker.COMMAND) -> list[ScenarioData]:
    """Oldest first: all of them; or `only` those with these ids, and then with what their files hold."""
    catalogue = EntityCatalogue(project)
    staleness = Staleness(catalogue, asker)
    with catalogue.reading():
        scenarios = [row for row in catalogue.find(kind=kinds.SCENARIO) if only is None or row.id in only]
        cycles = {row.id: row for row in catalogue.find(kind=kinds.CYCLE)}
        outputs = {one for task in catalogue.find(kind=kinds.TASK) for one in task.fields["output"]}
        outputs.update(one for row in scenarios for one in row.fields.get("results", {}).values())
        rows = staleness.rows({one for row in scenarios for one in row.fields["nodes"].values()})
    nodes = {row.id: _node(catalogue, row, staleness, row.id in outputs, reads_files=only is not None) for row in rows}
    return [_scenario(row, cycles.get(row.parent_id or ""), nodes, staleness) for row in scenarios]


def _scenario(
    row: EntityRow, cycle: EntityRow | None, nodes: dict[str, NodeData], staleness: Staleness
) -> ScenarioData:
    own = {label: nodes[one] for label, one in row.fields["nodes"].items()}
    has_failed = any(one.fields.get("failure") for one in (row, *staleness.rows(row.fields["nodes"].values())))
    return {
        "id": row.id,
        "name": row.fields["name"] or row.config_id,
        "config_id": row.config_id,
        "creation_date": row.fields["creation_date"],
        "is_primary": cycle is not None and cycle.fields["primary"] == row.id,
        "cycle": _cycle(cycle) if cycle else None,
        "status": "failed" if has_failed else "stale" if staleness.of(row) else _progress(own.values()),
        "stale_reasons": staleness.of(row),
        "data_nodes": own,
    }


def _progress(nodes: Iterable[NodeData]) -> str:
    written = [node["is_written"] for node in nodes if node["is_output"]]
    return "current" if all(written) else "partly computed" if any(written) else "not submitted"


def _cycle(row: EntityRow) -> CycleData:
    return {
        "id": row.id,
        "name": row.fields["name"] or row.config_id,
        "frequency": row.fields["frequency"],
        "start_date": row.fields["start_date"],
        "end_date": row.fields["end_date"],
    }


def _node(
    catalogue: EntityCatalogue, row: EntityRow, staleness: Staleness, is_output: bool, *, reads_files: bool
) -> NodeData:
    edit = staleness.latest(row) or {}
    is_file = bool(edit) and "preview" not in edit  # nobody has summed up its value
    content = edit
    if is_file:
        content = file_contents.of_file(catalogue, row, FILES) if reads_files else {}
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
        "text": redact(content.get("text") or edit.get("text", "not written")),
        "note": redact(edit["text"]) if is_file and "text" in content else "",
        "preview": content.get("preview"),
        "digest": content.get("digest"),
        "checksum": content.get("checksum") or edit.get("checksum"),
        "stale_reasons": staleness.of(row),
    }


def names(project: Project) -> list[tuple[str, str, str]]:
    """The id, name and config of each scenario, oldest first."""
    rows = EntityCatalogue(project).find(kind=kinds.SCENARIO)
    return [(row.id, row.fields["name"] or row.config_id, row.config_id) for row in rows]

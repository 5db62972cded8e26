"""Finding, submitting, comparing and deleting entities."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from dbnd_like.errors import UsageError
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios import project_code, submission
from dbnd_like.scenarios.data_node import DataNode
from dbnd_like.scenarios.edit_log import Edit
from dbnd_like.scenarios.entities import Cycle, Job, Pipeline, Scenario, Submittable, Task, entity_of
from dbnd_like.scenarios.entity import Entity
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.storage import Storage

if TYPE_CHECKING:
    from dbnd_like.api.results import Run
    from dbnd_like.runner.finished import FinishedRun
    from dbnd_like.runner.listener import Listener

E = TypeVar("E", bound=Entity)


def submit(entity: Submittable, force: submission.Force = False, **options: object) -> Run:
    """Run a scenario, pipeline or task, write its outputs, and wait for the end. Raises RunError on failure."""
    return _submittable(entity).submit(force, **options)


def execute(
    entity: Submittable, force: submission.Force, options: dict[str, Any], listeners: Sequence[Listener]
) -> FinishedRun:
    """As `submit`, for a caller that reports on the run itself."""
    return submission.execute(_submittable(entity)._catalogue, entity.id, force, options, listeners)


def _submittable(entity: object) -> Submittable:
    if not isinstance(entity, Submittable):
        raise UsageError(f"cannot submit a {type(entity).__name__}. Give what create_scenario or get returns.")
    return entity


def get(entity_id: str) -> Any:
    """The scenario, pipeline, task, data node, cycle or job with this id."""
    if not isinstance(entity_id, str):
        raise UsageError(f"{entity_id!r:.80} is not an id. Give an entity's .id.")
    catalogue = EntityCatalogue()
    if entity_id.startswith("JOB_") and (writes := catalogue.edits_by_job(entity_id)):
        edit = writes[0][1]
        nodes = [DataNode(catalogue, catalogue.row(node_id)) for node_id, _ in writes]
        return Job(entity_id, edit["task"], edit["run_id"], Edit.of(edit).date, nodes)
    return entity_of(catalogue, catalogue.row(entity_id))


def _all(cls: type[E], kind: str, **wanted: str) -> list[E]:
    catalogue = EntityCatalogue()
    return [cls(catalogue, row) for row in catalogue.find(kind=kind, **wanted)]


def _checked(cycle: Cycle) -> Cycle:
    if not isinstance(cycle, Cycle):
        raise UsageError(f"{cycle!r:.80} is not a cycle. Give scenario.cycle, or one of get_cycles().")
    return cycle


def get_scenarios(cycle: Cycle | None = None) -> list[Scenario]:
    """All scenarios, or those of one cycle, in the order in which they were made."""
    return _all(Scenario, kinds.SCENARIO, parent_id=_checked(cycle).id) if cycle else _all(Scenario, kinds.SCENARIO)


def get_pipelines() -> list[Pipeline]:
    return _all(Pipeline, kinds.PIPELINE)


def get_tasks() -> list[Task]:
    return _all(Task, kinds.TASK)


def get_data_nodes() -> list[DataNode]:
    return _all(DataNode, kinds.NODE)


def get_cycles() -> list[Cycle]:
    return _all(Cycle, kinds.CYCLE)


def get_primary(cycle: Cycle) -> Scenario | None:
    catalogue = _checked(cycle)._catalogue
    with catalogue.reading():
        primary = cycle._row.fields["primary"]
        return Scenario(catalogue, catalogue.row(primary)) if primary else None


def get_primary_scenarios() -> list[Scenario]:
    return list(filter(None, map(get_primary, get_cycles())))


def set_primary(scenario: Scenario) -> None:
    """Make a scenario the one primary of its cycle."""
    if not isinstance(scenario, Scenario):
        raise UsageError(f"a {type(scenario).__name__} cannot be primary. Give a scenario.")
    if scenario.parent_id is None:
        raise UsageError(f"{scenario.id} is in no cycle, so it cannot be primary. Configure it with a frequency.")
    with scenario._catalogue.writing():
        scenario._catalogue.update(scenario.parent_id, primary=scenario._row.id)


def compare_scenarios(*scenarios: Scenario, data_node_config_id: str | None = None) -> dict[str, dict[str, Any]]:
    """`{node: {comparator: result}}`. With no comparator, `{node: {scenario id: value}}`."""
    if found := comparator_results(scenarios, data_node_config_id):
        return found
    if data_node_config_id is not None:
        scenarios[0].data_node(data_node_config_id)
    for scenario in scenarios:
        for label, node in scenario.data_nodes.items():
            if data_node_config_id in (None, label):
                found.setdefault(label, {})[scenario.id] = node.read() if node.is_written else None
    return found


def comparator_results(scenarios: Sequence[Scenario], only: str | None = None) -> dict[str, dict[str, Any]]:
    if len(scenarios) < 2 or not all(isinstance(one, Scenario) for one in scenarios):
        raise UsageError("there is nothing to compare. Give two or more scenarios, as separate arguments.")
    first = scenarios[0]
    if other := next((one for one in scenarios if one.config_id != first.config_id), None):
        raise UsageError(f"cannot compare {first.config_id} with {other.config_id}. Give scenarios of one config.")
    found: dict[str, dict[str, object]] = {}
    for label, references in first._row.fields.get("comparators", {}).items():
        if only not in (None, label):
            continue
        for position, reference in enumerate(references, 1):
            function = project_code.resolve(reference, first.id, first._catalogue.project)
            name, results = getattr(function, "__name__", type(function).__name__), found.setdefault(label, {})
            values = [one.data_node(label).read() for one in scenarios]
            results[f"{name}_{position}" if name in results else name] = function(*values)
    return found


def delete(entity: str | Entity) -> None:
    """Delete a scenario, a cycle, a pipeline outside any scenario or an unused data node, with all that it owns."""
    entity = entity if isinstance(entity, Entity) else get(entity)
    if not isinstance(entity, Entity):
        raise UsageError("a job is part of its data nodes' history. Delete their scenario instead.")
    catalogue = entity._catalogue
    with catalogue.writing():
        row = entity._row
        _check_unused(catalogue, row)
        rows = list(_owned(catalogue, row))
        for one in rows:
            catalogue.remove(one.id)
        if row.kind == kinds.SCENARIO and row.parent_id and catalogue.row(row.parent_id).fields["primary"] == row.id:
            others = catalogue.find(parent_id=row.parent_id, kind=kinds.SCENARIO)
            catalogue.update(row.parent_id, primary=others[0].id if others else None)
    for one in rows:
        if one.kind == kinds.NODE:
            Storage(catalogue, one).remove()


def _owned(catalogue: EntityCatalogue, row: EntityRow) -> Iterator[EntityRow]:
    yield row
    for child in catalogue.find(parent_id=row.id):
        yield from _owned(catalogue, child)


def _check_unused(catalogue: EntityCatalogue, row: EntityRow) -> None:
    user = row.parent_id if row.kind in (kinds.TASK, kinds.PIPELINE) else None
    if row.kind == kinds.NODE:
        users = [*catalogue.find(kind=kinds.SCENARIO), *catalogue.find(kind=kinds.PIPELINE)]
        user = next((one.id for one in users if row.id in one.fields["nodes"].values()), None)
    if user:
        raise UsageError(f"{row.id} is part of {user}. Delete that first.")

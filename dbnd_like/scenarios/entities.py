"""Scenarios, their pipelines and tasks, and the cycles that they fall in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios import project_code, submission
from dbnd_like.scenarios.cycles import Frequency
from dbnd_like.scenarios.data_node import DataNode
from dbnd_like.scenarios.entity import Computed, Entity
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow

if TYPE_CHECKING:
    from dbnd_like.api.results import Run


class Job(NamedTuple):
    """One task, in one run, that wrote data nodes."""

    id: str
    task_name: str
    run_id: str
    date: datetime
    data_nodes: list[DataNode]


class Cycle(Entity):
    @property
    def frequency(self) -> Frequency:
        return Frequency(self._row.fields["frequency"])

    @property
    def start_date(self) -> datetime:
        return datetime.fromisoformat(self._row.fields["start_date"])

    @property
    def end_date(self) -> datetime:
        return datetime.fromisoformat(self._row.fields["end_date"])


class Submittable(Computed):
    @property
    def data_nodes(self) -> dict[str, DataNode]:
        """By config id. Where each pipeline has its own node of one id, as `pipeline.id`."""
        with self._catalogue.reading():
            return self._nodes(self._row.fields["nodes"])

    def data_node(self, label: str) -> DataNode:
        """One of `data_nodes`, even if it is called like an attribute, such as `name`."""
        nodes = self.data_nodes
        if label not in nodes:
            raise UsageError(f"{self.config_id} has no data node {label!r}. {suggestion(label, nodes)}")
        return nodes[label]

    def submit(self, force: bool | str | list[str] = False, **options: object) -> Run:
        return submission.run(self._catalogue, self.id, force, options)

    def _nodes(self, ids: dict[str, str]) -> dict[str, DataNode]:
        return {label: DataNode(self._catalogue, self._catalogue.row(one)) for label, one in ids.items()}

    def _members(self) -> Mapping[str, Entity]:
        return self.data_nodes


class Task(Submittable):
    @property
    def function(self) -> Callable[..., Any]:
        return project_code.resolve(self._row.fields["function"], self.id, self._catalogue.project)

    @property
    def input(self) -> dict[str, DataNode]:
        return self._by_config(self._row.fields["input"])

    @property
    def output(self) -> dict[str, DataNode]:
        return self._by_config(self._row.fields["output"])

    def _by_config(self, ids: list[str]) -> dict[str, DataNode]:
        nodes = self._nodes({one: one for one in ids})
        return {node.config_id: node for node in nodes.values()}


class Pipeline(Submittable):
    @property
    def tasks(self) -> dict[str, Task]:
        rows = self._catalogue.find(parent_id=self.id, kind=kinds.TASK)
        return {row.config_id: Task(self._catalogue, row) for row in rows}

    def _members(self) -> Mapping[str, Entity]:
        return {**self.tasks, **self.data_nodes}


class Scenario(Submittable):
    @property
    def creation_date(self) -> datetime:
        return datetime.fromisoformat(self._row.fields["creation_date"])

    @property
    def cycle(self) -> Cycle | None:
        return Cycle(self._catalogue, self._catalogue.row(self.parent_id)) if self.parent_id else None

    @property
    def is_primary(self) -> bool:
        cycle = self.cycle
        return cycle is not None and cycle._row.fields["primary"] == self._row.id

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        rows = self._catalogue.find(parent_id=self.id, kind=kinds.PIPELINE)
        return {row.config_id: Pipeline(self._catalogue, row) for row in rows}

    @property
    def tasks(self) -> dict[str, Task]:
        """By config id; of a task that is in several pipelines, the first."""
        found: dict[str, Task] = {}
        for pipeline in self.pipelines.values():
            found |= {name: task for name, task in pipeline.tasks.items() if name not in found}
        return found

    def _members(self) -> Mapping[str, Entity]:
        with self._catalogue.reading():
            return {**self.tasks, **self.pipelines, **self.data_nodes}


_CLASSES: dict[str, type[Entity]] = {
    kinds.SCENARIO: Scenario,
    kinds.PIPELINE: Pipeline,
    kinds.TASK: Task,
    kinds.NODE: DataNode,
    kinds.CYCLE: Cycle,
}


def entity_of(catalogue: EntityCatalogue, row: EntityRow) -> Entity:
    return _CLASSES[row.kind](catalogue, row)

"""From configs to the catalogue's rows. A scenario appears whole, with its default data, or not at all."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import cast

from dbnd_like.errors import UsageError
from dbnd_like.params.source import absolute
from dbnd_like.scenarios import cycles, edit_log, pickling, pipeline_nodes, project_code, secret_values, sql, storage
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios.config import (
    DataNodeConfig,
    PipelineConfig,
    Scope,
)
from dbnd_like.scenarios.cycles import Frequency
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow, new_id
from dbnd_like.scenarios.stored_fields import EntityFields, TableFields
from dbnd_like.store.blobs import remove_tree

Owners = Mapping[Scope, str | None]


@contextmanager
def creating() -> Iterator[RowMaker]:
    maker = RowMaker(EntityCatalogue())
    with maker.catalogue.writing():
        try:
            yield maker
        except BaseException:
            for node_id in maker.made:
                remove_tree(maker.catalogue.node_folder(node_id))
            raise


class RowMaker:
    def __init__(self, catalogue: EntityCatalogue) -> None:
        self.catalogue = catalogue
        self.project = catalogue.project
        self.made: list[str] = []
        self._nodes: dict[tuple[str, str | None], EntityRow] = {}

    def scenario(
        self, config_id: str, name: object, moment: datetime, frequency: Frequency | None
    ) -> tuple[EntityRow, dict[Scope, str | None]]:
        scenario_id = new_id(kinds.SCENARIO, config_id if config_id.isidentifier() else "unnamed")
        cycle_id = self._cycle(frequency, moment, scenario_id) if frequency else None
        fields: EntityFields = {"name": None if name is None else str(name), "creation_date": moment.isoformat()}
        row = EntityRow(scenario_id, kinds.SCENARIO, config_id, cycle_id, fields)
        self.catalogue.add(row)
        return row, {Scope.SCENARIO: scenario_id, Scope.CYCLE: cycle_id}

    def pipeline(
        self, config: PipelineConfig, scenario_id: str | None, outer: Owners
    ) -> tuple[EntityRow, list[EntityRow]]:
        pipeline_id = new_id(kinds.PIPELINE, config.id)
        owners = {Scope.SCENARIO: pipeline_id, **outer, Scope.PIPELINE: pipeline_id}
        nodes = []
        for task in config.tasks:
            task_id = new_id(kinds.TASK, task.id)
            inputs, outputs = ([self.node(one, owners) for one in side] for side in (task.input, task.output))
            nodes += inputs + outputs
            fields: EntityFields = {
                "function": project_code.refer(task.function, task_id, f"task {task.id!r}", task.module, self.project),
                "input": [node.id for node in inputs],
                "output": [node.id for node in outputs],
                "nodes": {node.config_id: node.id for node in inputs + outputs},
            }
            self.catalogue.add(EntityRow(task_id, kinds.TASK, task.id, pipeline_id, fields))
        fields = {
            "nodes": {node.config_id: node.id for node in nodes},
            "properties": pickling.packed(config.properties, config.id, self.project),
        }
        row = EntityRow(pipeline_id, kinds.PIPELINE, config.id, scenario_id, fields)
        self.catalogue.add(row)
        return row, nodes

    def node(self, config: DataNodeConfig, owners: Owners) -> EntityRow:
        """The one node of this config and owner. If it is there already, it takes on the config as that is now."""
        owner = owners.get(config.scope)
        if (config.id, owner) in self._nodes:
            return self._nodes[config.id, owner]
        fields = self._settings(config)
        found = self.catalogue.find(parent_id=owner, kind=kinds.NODE, config_id=config.id)
        if row := next((one for one in found if one.fields["scope"] == config.scope), None):
            row = self._refreshed(row, fields)
        else:
            fields |= {"configured": fields.copy(), "created": time.time()}
            row = EntityRow(new_id(kinds.NODE, config.id), kinds.NODE, config.id, owner, fields)
            self.catalogue.add(row)
            self.made.append(row.id)
        if config.default_data is not None:
            self._write_default(row, config.default_data)
        self._nodes[config.id, owner] = row
        return row

    def _cycle(self, frequency: Frequency, moment: datetime, scenario_id: str) -> str:
        start, end = cycles.period(frequency, moment)
        cycle_id = f"{kinds.CYCLE}_{frequency}_{start.date()}"
        if not (found := self.catalogue.find(id=cycle_id)):
            fields = EntityFields(frequency=frequency, start_date=start.isoformat(), end_date=end.isoformat())
            fields |= {"name": cycles.period_name(frequency, start), "primary": scenario_id}
            self.catalogue.add(EntityRow(cycle_id, kinds.CYCLE, frequency, None, fields))
        elif found[0].fields["primary"] is None:
            self.catalogue.update(cycle_id, primary=scenario_id)
        return cycle_id

    def _recorded(self, path: str | os.PathLike[str]) -> str:
        """A relative path is fixed now: from the working folder if the file is there, and else from the root."""
        here = absolute(os.fspath(path))
        is_here = os.path.lexists(here) or not os.path.lexists(rooted := absolute(os.fspath(path), self.project.root))
        return self.project.relative(here if is_here else rooted)

    def _settings(self, config: DataNodeConfig) -> EntityFields:
        properties, table = dict(config.properties), None
        secret_values.refuse_secrets(list(map(os.fspath, config.default_path)), f"the path of data node {config.id!r}")
        if config.storage_type == sql.STORAGE_TYPE and ("connection" in properties or "database" in properties):
            table = TableFields(
                connection=properties.get("connection"),
                env=properties.get("env"),
                schema=properties.get("schema"),
                name=properties.get("table_name", config.id),
                database=self._recorded(properties["database"]) if "database" in properties else None,
            )
        return {
            "name": str(properties.pop("name", config.id)),
            "scope": config.scope,
            "storage_type": config.storage_type,
            "file": storage.file_name(config.id, config.storage_type),
            "default_path": [self._recorded(path) for path in config.default_path],
            "table": table,
            "cacheable": config.cacheable,
            "validity_period": None if config.validity_period is None else config.validity_period.total_seconds(),
            "properties": pickling.packed(properties, f"data node {config.id!r}", self.project),
            "homes": project_code.homes_of([config.module], self.project),
        }

    def _refreshed(self, row: EntityRow, settings: EntityFields) -> EntityRow:
        """Only what changed in the config is taken on, so that a name that was set on the node stays."""
        changes = {name: value for name, value in settings.items() if value != row.fields["configured"].get(name)}
        if changes.keys() & {"storage_type", "table"} and edit_log.has_own_data(self.catalogue, row):
            raise UsageError(
                f"the shared data node {row.config_id!r} holds data as {row.fields['storage_type']}, and its config "
                f"now stores it elsewhere. Give the new one another id, or delete {row.id} and its scenarios."
            )
        if changes:
            self.catalogue.update(row.id, **cast(EntityFields, {**changes, "configured": settings}))
        return self.catalogue.row(row.id)

    def _write_default(self, row: EntityRow, value: object) -> None:
        data = storage.Storage(self.catalogue, row)
        value = secret_values.screened(data.destination, value)
        digest = storage.summary(value)["digest"]
        if data.has_own_data():
            last = edit_log.latest(self.catalogue, row) or {}
            # A table in the user's database is theirs once it has been filled.
            if data.is_external or last.get("source") != edit_log.DEFAULT or last.get("default") == digest:
                return
        elif data.missing() is None:
            return
        data.write(value, {"source": edit_log.DEFAULT, "default": digest})


def result_nodes(catalogue: EntityCatalogue, scenario_id: str, names: list[str]) -> dict[str, str]:
    """The ids of the nodes for what a scenario's function returns. Those that are new are made."""
    known = catalogue.row(scenario_id).fields["results"]
    if all(name in known for name in names):
        return known
    with catalogue.writing():
        fields = catalogue.row(scenario_id).fields
        for name in [name for name in names if name not in fields["results"]]:
            label = f"result_{name}" if name in fields["nodes"] else name
            node = RowMaker(catalogue).node(pipeline_nodes.node_config(label), {Scope.SCENARIO: scenario_id})
            fields["nodes"][label] = fields["results"][name] = node.id
        catalogue.update(scenario_id, **fields)
        return fields["results"]

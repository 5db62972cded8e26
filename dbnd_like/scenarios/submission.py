"""Submitting: the entity's tasks become one graph, which the one run loop runs.

A task takes each input from a hidden task that reads the node, after whichever task writes it. So it gets just what
`read()` gives, hand edits included, and its key depends on the content and not on whose node it is.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dbnd_like import flow_control
from dbnd_like.errors import DbndError, PlanError, UsageError, suggestion
from dbnd_like.graph import definitions
from dbnd_like.graph.building import pipeline_of
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.graph.plan import Plan, make_plan
from dbnd_like.observe import hooks
from dbnd_like.params.builder import MISSING
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios import pipeline_nodes, project_code, reading, scripts
from dbnd_like.scenarios.config import as_task, in_order
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.row_maker import result_nodes
from dbnd_like.scenarios.storage import Storage
from targets import Target, TargetError, formats

if TYPE_CHECKING:
    from dbnd_like.api.results import Run
    from dbnd_like.runner.finished import FinishedRun
    from dbnd_like.runner.listener import Listener
    from dbnd_like.scenarios.basis import BasisWriter
    from dbnd_like.scenarios.publishing import Publisher

Force = bool | str | list[str]
_OPTIONS = ("jobs", "executor", "address", "store", "fail_fast", "pdb")


def run(catalogue: EntityCatalogue, entity_id: str, force: Force, options: dict[str, Any]) -> Run:
    from dbnd_like.api.results import Run
    from dbnd_like.reports import progress

    listeners = [progress.for_stderr(quiet_in_pipe=True)]
    return Run(execute(catalogue, entity_id, force, options, listeners)).raise_on_failure()


def execute(
    catalogue: EntityCatalogue, entity_id: str, force: Force, options: dict[str, Any], listeners: Sequence[Listener]
) -> FinishedRun:
    with catalogue.connected():
        return _execute(catalogue, entity_id, force, options, listeners)


def _execute(
    catalogue: EntityCatalogue, entity_id: str, force: Force, options: dict[str, Any], listeners: Sequence[Listener]
) -> FinishedRun:
    from dbnd_like import api
    from dbnd_like.runner.options import options_from
    from dbnd_like.scenarios import body_reads
    from dbnd_like.scenarios.basis import BasisWriter
    from dbnd_like.scenarios.publishing import Publisher

    scripts.stop_if_importing()
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise UsageError(f"submit() has no option {unknown[0]!r}. {suggestion(unknown[0], _OPTIONS)}")
    row = catalogue.row(entity_id)
    if Project.find().root != catalogue.project.root:
        raise UsageError(f"{row.id} belongs to {catalogue.project.root}. Submit it from there, or set DBND_HOME.")
    settings = options_from({**options, "force": force})
    publisher = Publisher(settings.force)
    basis = BasisWriter(catalogue, row)
    try:
        if row.kind == kinds.SCENARIO and "function" in row.fields:
            invocation = _invocation(catalogue, row, basis)
            revise = partial(_connect, catalogue, row.id, publisher, basis, invocation.definition, settings.force)
            with body_reads.told_to(basis.body):
                execution = api.prepare(invocation, settings, listeners, revise=revise)
        else:
            wiring = _TaskWirer(catalogue, _tasks(catalogue, row), row.config_id, basis)
            execution = api.prepare(wiring.invocation(), settings, listeners)
            for node_id, node in wiring.produced.items():
                publisher.add(node, wiring.storages[node_id])
    except Exception as error:
        basis.refused(error)
        raise
    execution.listeners[:0] = [publisher, basis]  # first, since a job fails if its node cannot be written
    # Submissions that write the same node take turns: neither may read the other's result as its own.
    with catalogue.holding(f"submitting {node_id}" for node_id in publisher.node_ids), publisher.locks:
        return execution.run()


def _connect(
    catalogue: EntityCatalogue,
    scenario_id: str,
    publisher: Publisher,
    basis: BasisWriter,
    pipeline: object,
    force: bool | Collection[str],
    plan: Plan,
) -> None:
    """Have what a pipeline returns written to the scenario's nodes, and their edits taken by its tasks."""
    from dbnd_like.scenarios.edited_results import pass_edits_on

    def reader(storage: Storage) -> Call:
        wire = partial(_reading, storage.label, *storage.source())
        return make_plan(pipeline_of(storage.label, wire).task(), Settings(catalogue.project), {}).calls[0]

    results, outputs = pipeline_nodes.results(plan), {}
    ids = result_nodes(catalogue, scenario_id, list(results))
    with catalogue.reading():
        rows = {name: catalogue.row(ids[name]) for name in results}
    for name, node in results.items():
        outputs[node.task] = Storage(catalogue, rows[name])
        publisher.add(node, outputs[node.task])
    basis.add_pipeline(pipeline, plan.calls, {ids[name]: node for name, node in results.items()})
    pass_edits_on(plan, outputs, reader, force)


def _invocation(catalogue: EntityCatalogue, scenario: EntityRow, basis: BasisWriter) -> definitions.Invocation:
    definition = project_code.resolve(scenario.fields["function"], scenario.id, catalogue.project)
    if not isinstance(definition, definitions.Definition):
        raise UsageError(f"{scenario.config_id} is no longer a pipeline. Put @pipeline on it again.")
    signature, given, problems = definition.signature, {}, []
    with catalogue.reading():
        inputs = {
            name: catalogue.row(node_id)
            for name, node_id in scenario.fields["nodes"].items()
            if node_id not in scenario.fields["results"].values() and (name in signature.params or signature.extra)
        }
    for name, node in inputs.items():
        storage, param = Storage(catalogue, node), signature.param(name)
        basis.note_input(storage)
        if not (problem := storage.missing()):
            given[name] = pipeline_nodes.argument_of(storage, param)
        elif param.default is MISSING or storage.start():
            problems.append(_unwritten(storage, problem))
    if problems:
        raise PlanError(problems)
    return definition.task(**given)


def _unwritten(storage: Storage, problem: str) -> str:
    return f"{storage.label} {problem}. Give it a value with .{storage.node.config_id}.write(...), and submit again."


def _tasks(catalogue: EntityCatalogue, entity: EntityRow) -> list[EntityRow]:
    """A task that is in two pipelines with the same nodes runs once."""
    if entity.kind == kinds.TASK:
        return [entity]
    with catalogue.reading():
        pipelines = (
            [entity] if entity.kind == kinds.PIPELINE else catalogue.find(parent_id=entity.id, kind=kinds.PIPELINE)
        )
        rows = [row for pipeline in pipelines for row in catalogue.find(parent_id=pipeline.id, kind=kinds.TASK)]
    return list({(row.config_id, *row.fields["input"], *row.fields["output"]): row for row in rows}.values())


@definitions.task(local=True)
def _read(label: str, files: Target | None, recipe: reading.Recipe, reader: Any) -> Any:
    """`reader` is only for the key."""
    try:
        value = reading.read(files, recipe)
    except (DbndError, TargetError) as error:
        raise UsageError(f"{label}: {error}") from error
    if recipe.is_table:
        hooks.uses_library("pandas")
        hooks.uses_library("pyarrow")
    return value


def _reading(label: str, files: Target | None, recipe: reading.Recipe) -> Node:
    found = formats.detect(files.paths[0], files.config)[0] if files else None
    node: Node = _read(label, files, recipe, (formats.READER_VERSION, found and found.reader), task_name=label)  # type: ignore[call-arg]
    node.task.hidden = True
    if recipe.table:
        node.task.options = node.task.options._replace(cache=False)
    return node


class _TaskWirer:
    def __init__(self, catalogue: EntityCatalogue, tasks: list[EntityRow], name: str, basis: BasisWriter) -> None:
        self.name = name
        self._basis = basis
        self.produced: dict[str, Node] = {}
        self._read: dict[str, Node] = {}
        with catalogue.reading():
            ids = {one: None for task in tasks for one in task.fields["nodes"].values()}
            self.storages = {one: Storage(catalogue, catalogue.row(one)) for one in ids}
        order = in_order([(task.config_id, task.fields["input"], task.fields["output"]) for task in tasks], name)
        self._tasks = [(tasks[at], self._definition(catalogue, tasks[at])) for at in order]
        written = {one for task in tasks for one in task.fields["output"]}
        inputs = [storage for one, storage in self.storages.items() if one not in written]
        if problems := [_unwritten(storage, problem) for storage in inputs if (problem := storage.missing())]:
            raise PlanError(problems)
        for storage in inputs:
            basis.note_input(storage)
        # Found before the graph is wired, since finding them may import the project's modules.
        needed = {one for task in tasks for one in task.fields["input"]}
        self._sources = {one: self.storages[one].source(will_be_written=one in written) for one in needed}

    def invocation(self) -> definitions.Invocation:
        def body() -> None:
            for row, definition in self._tasks:
                self._wire(row, definition)

        return pipeline_of(self.name, body).task()

    def _definition(self, catalogue: EntityCatalogue, task: EntityRow) -> definitions.Task[..., object]:
        """The function as a task with as many results as the config has outputs."""
        function = as_task(project_code.resolve(task.fields["function"], task.id, catalogue.project))
        count = len(task.fields["output"])
        if count in (0, len(function.signature.results)):
            return function
        names = [f"result_{number + 1}" for number in range(count)] if count > 1 else "result"
        return definitions.Task(function.func, {**function._settings, "result": names}, function._enclosing)

    def _wire(self, task: EntityRow, definition: definitions.Task[..., Any]) -> None:
        node: Node = definition(*map(self._input, task.fields["input"]), task_name=task.config_id)
        call = node.task
        for position, node_id in enumerate(task.fields["output"]):
            output = Node(call, position)
            self.produced[node_id] = flow_control.gather(output) if call.fans_out else output
        self._basis.add_task(call, task.fields["input"], {one: self.produced[one] for one in task.fields["output"]})

    def _input(self, node_id: str) -> Node:
        if node_id not in self._read:
            node = _reading(self.storages[node_id].label, *self._sources[node_id])
            if node_id in self.produced:
                node.task.set_upstream(self.produced[node_id])
            self._read[node_id] = node
        return self._read[node_id]

"""A flow's file, read and checked, as a pipeline."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, tzinfo
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, get_origin

from dbnd_like.connectors.connections import Connections
from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.errors import PlanError, UsageError
from dbnd_like.flows import cases, overwrites, staging
from dbnd_like.flows.step_reader import StepReader
from dbnd_like.flows.step_runs import StepRuns
from dbnd_like.flows.step_wiring import StepWirer
from dbnd_like.flows.steps import Port, Step, StepKind
from dbnd_like.flows.templates import HOOK, TAGS, Symbol, SymbolScope, symbols_in
from dbnd_like.flows.variables import Variables, context_of
from dbnd_like.graph.building import current_graph, pipeline_of
from dbnd_like.graph.definitions import Pipeline
from dbnd_like.graph.wiring import Abandoned, Graph
from dbnd_like.project.root import Project
from dbnd_like.project.yaml_file import Line, Problems, Section, read_document
from dbnd_like.schedules import intervals
from targets.annotations import annotations_of

if TYPE_CHECKING:
    from dbnd_like.api.results import Run

T = TypeVar("T")
_KEYS = ("name", "description", "schedule_interval", "granularity", "timezone", "tasks", "output", "tests")
_NEEDS = {
    "StorageHook": "a file store (local_storage, ftp or s3)",
    "RelationalHook": "a database (sqlite, postgres or duckdb)",
}


def load_flow(path: str | os.PathLike[str], env: str | None = None) -> Flow:
    """Read a flow. Raises PlanError with each mistake, by file and line."""
    return Flow(os.path.abspath(path), env)


class Flow:
    def __init__(self, path: str, env: str | None) -> None:
        self.path = path
        self.env = env
        folders = list(dict.fromkeys([os.path.dirname(path), Project.find().root]))
        problems = Problems()
        document = _read_flow(path, problems)
        self.name = _setting(document, "name", str, problems) or os.path.splitext(os.path.basename(path))[0]
        self.description = _setting(document, "description", str, problems)
        self.granularity = _setting(document, "granularity", intervals.parse_granularity, problems)
        self.zone: tzinfo = _setting(document, "timezone", intervals.parse_zone, problems) or UTC
        self.ticks = _setting(document, "schedule_interval", intervals.parse_ticks, problems)

        reader = StepReader(folders, problems)
        outlets = reader.read_tasks(document, _KEYS, SymbolScope(folders))
        self.steps = reader.steps
        self._output = reader.output(document, "output", document, outlets)
        self._symbols = symbols_in([step.arguments for step in self.steps if step.kind is not StepKind.ENTRY])
        self.cases = cases.read_cases(document, self.steps, folders, problems)
        used = [[step.arguments for step in self.steps], [case.templates for case in self.cases]]
        self.variables = Variables(folders, symbols_in(used), self.steps, problems)

        hooks = [symbol for symbol in self._symbols if symbol.kind == HOOK]
        self._connections = Connections.find(folders).path if hooks else None
        if self._connections:  # without the file, the flow can still be tested
            connections = Connections(self._connections)
            for symbol in hooks:
                with problems.noting(symbol.place):
                    connections.check_id(symbol.name)
        self.files = [one for one in (path, *reader.files, self.variables.file, self._connections) if one]
        problems.raise_any()

    @property
    def schedule(self) -> intervals.Timetable | None:
        ticks = self.ticks or (self.granularity and intervals.ticks_of(self.granularity))
        return intervals.Timetable(ticks, self.granularity, self.zone) if ticks else None

    @cached_property
    def pipeline(self) -> Pipeline[..., Any]:
        """Its parameters are the variables, and the fields of `$DAG_CONTEXT`."""
        return self._pipeline(self.env)

    def run(self, *, env: str | None = None, **options: Any) -> Run:
        """Takes the options of a pipeline's `run`, such as `set` and `jobs`. Raises RunError on failure."""
        return self._pipeline(env or self.env).task().run(env=env or self.env, **options)

    def test(self, set: Mapping[str, object] | None = None) -> list[cases.CaseResult]:
        """Try the cases under `tests:`. No function is called, and no hook opened."""
        arguments = cases.converted(self.pipeline, set or {})
        subject = cases.FlowUnderTest(self.pipeline, self.variables, self.schedule, self.zone)
        return [cases.run_case(case, subject, arguments) for case in self.cases]

    def _pipeline(self, env: str | None) -> Pipeline[..., object]:
        made = pipeline_of(
            self.name, lambda **arguments: self._wire(arguments, env), self.variables.parameters(), self.description
        )
        made.folders = (os.path.dirname(self.path),)
        return made

    def _wire(self, arguments: dict[str, object], env: str | None) -> object:
        graph = current_graph()
        if graph is None:
            raise UsageError(f"{self.name} is a flow, and cannot be called. Use .run().")
        is_root, problems = len(graph.pipelines) == 1, Problems()
        context = context_of(self.schedule, self.zone, arguments)
        if context.interval_start:  # also when it is only the default
            graph.pipelines[-1][1]["interval_start"] = graph.freezer.freeze(context.interval_start)
        hooks = self._hooks(env, problems)
        given = self.variables.symbol_values(self._symbols, arguments, context, problems)
        overwrites.check(self.steps, {**given, **hooks}, problems)
        for hook in hooks.values():
            graph.note_secret(hook.secrets)
        try:
            problems.raise_any()
        except PlanError as error:
            graph.problems += error.problems
            raise Abandoned from None
        start = context.interval_start
        symbols = {**given, **hooks}
        runs = start and StepRuns(self.path, self.steps, start, symbols, self.variables.defaults, graph.secrets)
        wirer = StepWirer(graph, self.steps, symbols, start and start.date(), runs.by_step if runs else {})
        for step in self.steps:
            wirer.add(step)
        if graph.problems:
            raise Abandoned
        staging.take_turns(self.steps, symbols, graph.calls, wirer.steps_of)
        if runs:
            graph.closers.append(partial(runs.close, wirer.steps_of))
        if is_root:
            self._publish(graph, wirer)
        nodes = [stream.node for port in self._output for stream in wirer.batches_at[port]]
        nodes = [wirer.survivors.get(id(node), node) for node in nodes] if is_root else nodes
        return nodes[0] if len(nodes) == 1 else nodes or None

    def _publish(self, graph: Graph, wirer: StepWirer) -> None:
        """Make each task's batches an output of the run, under the task's own name."""
        for step in self.steps:
            first, *others = wirer.batches_at[Port(step.name)]
            if step.kind is not StepKind.ENTRY and first.node is not None and not others:
                graph.root_outputs[step.name] = wirer.survivors.get(id(first.node), first.node)
            if step.name == self.name and step.name in wirer.calls:  # it got a number, as the flow has that name
                wirer.calls[step.name].name = step.name

    def _hooks(self, env: str | None, problems: Problems) -> dict[str, Hook]:
        connections, hooks = Connections(self._connections, env), {}
        for symbol in self._symbols:
            if symbol.kind == HOOK:
                with problems.noting(symbol.place):
                    hooks[symbol.key] = connections.hook(symbol.name)
        for step in self.steps:
            _check_hook(step, hooks, problems)
        return hooks

    def __repr__(self) -> str:
        return f"<flow {self.name}>"


def _read_flow(path: str, problems: Problems) -> Section:
    try:
        return read_document(path, problems, TAGS)
    except PlanError:
        # Indented tasks with no `tasks:` above them are not YAML at all, and YAML's own words do not say why.
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
        task = re.search(r"(?m)^ +([\w-]+):\s*\n(?: +\w+:.*\n)*? +(?:function|component):", text)
        if task is None or re.search(r"(?m)^\s*tasks *:", text):
            raise
        place = Line(path, text.count("\n", 0, task.start()) + 1)
        raise PlanError([f"{place}: the `tasks:` line is missing. Add it above {task[1]!r}."]) from None


def _setting(document: Section, key: str, parse: Callable[[str], T], problems: Problems) -> T | None:
    if document.get(key) is not None:
        with problems.noting(document.at(key)):
            if key not in document.spelled or isinstance(document[key], tuple):
                raise UsageError(f"{key} must be plain text. Put it in quotes.")
            return parse(document.spelled[key])
    return None


def _check_hook(step: Step, hooks: Mapping[str, Hook], problems: Problems) -> None:
    given, wanted = step.arguments.get("hook"), annotations_of(step.function).get("hook")
    wanted = get_origin(wanted) or wanted
    if not isinstance(wanted, type) or wanted.__name__ not in _NEEDS:
        return
    if isinstance(given, str):
        problems.add(step.places["hook"], f"the hook of {step.name} is text. Write `!Hook {given}`.")
    elif isinstance(given, Symbol) and (hook := hooks.get(given.key)) and not isinstance(hook, wanted):
        problem = f"{step.name} needs {_NEEDS[wanted.__name__]}, and {given.name} is {hook.conn_type}"
        problems.add(given.place, f"{problem}. Name another connection.")

"""From steps to the graph that every front end builds."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from dbnd_like import flow_control
from dbnd_like.connectors.hooks.appending import Appender, in_step
from dbnd_like.flows import calling, overwrites
from dbnd_like.flows.builtins.flow_control import branch, counted_branch
from dbnd_like.flows.steps import SIDES, Port, Step, StepKind
from dbnd_like.flows.templates import BATCH, POSITION, Symbol, evaluate, has_code, symbols_in
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.graph.overrides import without_suffix
from dbnd_like.graph.plan import missing_inputs
from dbnd_like.graph.wiring import Graph
from dbnd_like.params.signature import TARGET_DATE
from dbnd_like.project import origins


class Batches(NamedTuple):
    """Batches, and for each component around them, the batches that it was entered with."""

    node: Node | None
    entered: Mapping[str, Node | None]


class StepWirer:
    """`given` has the values of the symbols that are the same for all batches."""

    def __init__(
        self,
        graph: Graph,
        steps: Sequence[Step],
        given: Mapping[str, object],
        target_date: date | None,
        runs: Mapping[str, Appender],
    ) -> None:
        self.batches_at: dict[Port, list[Batches]] = {}
        self.calls: dict[str, Call] = {}  # the first of each name
        self.steps_of: dict[Call, str] = {}  # for each call of a task
        self.survivors: dict[int, Node] = {}  # under `skip_failed`, the batches that did well, by their node's id
        self._graph = graph
        self._steps = steps
        self._given = given
        self._target_date = target_date
        self._runs = runs
        self._positions: dict[Node, Node] = {}

    def add(self, step: Step) -> None:
        """A step with several inputs is wired once for each."""
        before, watched = len(self._graph.problems), None
        if overwrites.may_replace_tables(step, self._steps, self._given):
            watched = overwrites.WatchedWrite()
            step = step._replace(function=watched, options={**step.options, "local": True})
        if overwrites.may_append(step, self._given):  # one batch at a time
            step = step._replace(options={**step.options, "local": True})
        claim = overwrites.path_claims() if overwrites.may_replace_files(step, self._steps) else None
        for stream in [one for port in step.inputs for one in self.batches_at[port]] or [Batches(None, {})]:
            batches = {**stream.entered, step.name: stream.node}
            if step.kind is StepKind.ENTRY:
                outputs: tuple[Node | None, ...] = (stream.node,)
                stream = Batches(stream.node, batches)
            elif step.kind is StepKind.CONDITION:
                outputs = flow_control.ifthen(*self._plain(step, batches))
            elif claim:
                outputs = (self._claiming(step, batches, claim),)
            else:
                outputs = (self._task(step, batches) if step.kind is StepKind.TASK else self._plain(step, batches),)
            if step.skips_failed:
                self.survivors[id(outputs[0])] = flow_control.gather(outputs[0], skip_failed=True)
            for side, node in zip(SIDES, outputs, strict=False):
                self.batches_at.setdefault(Port(step.name, side), []).append(Batches(node, stream.entered))
        if watched:
            watched.last_as_long_as(self.calls[step.name].definition)
        self._graph.problems[before:] = [f"{step.place}: {problem}" for problem in self._graph.problems[before:]]

    def _plain(self, step: Step, batches: Mapping[str, Node | None]) -> Node:
        step = step._replace(function=counted_branch) if step.function is branch else step
        plain = calling.call_async if inspect.iscoroutinefunction(step.function) else calling.call
        fanning = (
            calling.fan_out_async if inspect.isasyncgenfunction(inspect.unwrap(step.function)) else calling.fan_out
        )
        body = fanning if step.kind is StepKind.GENERATOR else plain
        settings = {
            "read_only": step.reads_files or None,
            **step.options,
            "result": "data,holds" if step.kind is StepKind.CONDITION else None,
        }
        return self._evaluating(step.name, body, settings, step, batches)

    def _claiming(self, step: Step, batches: Mapping[str, Node | None], claim: Callable[..., str]) -> Node:
        """A write whose path passes through `claim`. That is a task of its own, so that writes stay parallel."""
        name = f"{step.name}.path"
        deciding = {key: value for key, value in step.arguments.items() if key in ("hook", "path", "append")}
        checking = step._replace(function=claim, arguments=deciding)
        path = self._evaluating(name, calling.call, {"local": True}, checking, batches)
        path.task.hidden = True
        writing = step._replace(arguments={**step.arguments, "path": Symbol(BATCH, name, step.place)})
        return self._plain(writing, {**batches, name: path})

    def _task(self, step: Step, batches: Mapping[str, Node | None]) -> Node:
        """The user's own task, so that its inputs load and its results are reused. Code runs in a task before it."""
        signature = step.function.signature
        coded, arguments = {}, {}
        for name, template in step.arguments.items():
            symbols = symbols_in(template)
            # An export's path, a version, a format and load options shape the call itself.
            is_setting = name not in signature.params and (
                name in (*signature.output_names, "task_version") or without_suffix(name) != name
            )
            if is_setting and not all(symbol.key in self._given for symbol in symbols):
                problem = f"the {name} of {step.name} is fixed before any batch is made, so it cannot depend on one"
                self._graph.problems.append(f"{problem}. Give text, or use a variable.")
            elif has_code(template) and not is_setting:
                coded[name] = template
            else:
                arguments[name] = evaluate(template, {one.key: self._value(one, batches) for one in symbols})
        if coded:
            settings = {"result": [f"argument_{number}" for number in range(len(coded))]}
            only = step._replace(function=None, arguments=coded)
            values = self._evaluating(f"{step.name}.args", calling.evaluate_only, settings, only, batches)
            values.task.hidden = True
            arguments.update(zip(coded, values if len(coded) > 1 else [values], strict=True))
        if self._target_date and TARGET_DATE in signature.params:
            arguments.setdefault(TARGET_DATE, self._target_date)
        node = self._once_a_batch(step.function, {**arguments, "task_name": step.name}, batches[step.name])
        node.task.options = node.task.options._replace(**step.options)
        # The rows of a batch that is reused are not written again, so they must never be taken for earlier ones.
        self._follow(step, node.task, owns_rows=not node.task.options.vouches)
        if not node.task.parents:  # the plan would find these too, but cannot say on which line
            self._graph.problems += missing_inputs([node.task])
        return node

    def _evaluating(
        self,
        name: str,
        body: Callable[..., object],
        settings: dict[str, Any],
        step: Step,
        batches: Mapping[str, Node | None],
    ) -> Node:
        task = Task.named(name, body, **settings, cache=False)
        task.why_uncached = "a plain function always runs"
        if origins.is_project_module(str(getattr(step.function, "__module__", ""))):
            task.way_to_reuse = "decorate its function with @task(cache=True) to reuse its results"
        arguments = {
            "function": calling.StepCall(step.name, step.function, step.arguments, step.place),
            **{calling.parameter_name(step.name, one): self._value(one, batches) for one in symbols_in(step.arguments)},
        }
        node = self._once_a_batch(task, arguments, batches[step.name])
        self._follow(step, node.task, owns_rows=True)
        return node

    def _follow(self, step: Step, call: Call, *, owns_rows: bool) -> None:
        self.steps_of[call] = step.name
        if step.name in self._runs:
            call.context = partial(in_step, self._runs[step.name] if owns_rows else None)

    def _once_a_batch(self, task: Task[..., object], arguments: dict[str, Any], batch: Node | None) -> Node:
        node: Node = self._graph.add(task, (), arguments)
        self.calls.setdefault(arguments.get("task_name", task.name), node.task)
        if batch is not None and batch.task not in node.task.parents:
            node.task.parents.append(batch.task)
        return node

    def _value(self, symbol: Symbol, batches: Mapping[str, Node | None]) -> object:
        if symbol.kind not in (BATCH, POSITION):
            return self._given[symbol.key]
        batch = batches[symbol.name]
        assert batch is not None
        if symbol.kind == BATCH:
            return batch
        if batch not in self._positions:
            self._positions[batch] = flow_control.position(batch)
        return self._positions[batch]

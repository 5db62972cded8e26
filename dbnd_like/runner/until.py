"""`--until NAME`: cutting a plan down to one task and what it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from dbnd_like.graph.frozen import Freezer
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.graph.plan import Plan, missing_inputs, plan_error
from dbnd_like.observe.observer import Observer
from dbnd_like.project.root import Project
from dbnd_like.runner.hidden.timeline import Timeline
from dbnd_like.runner.keys import Keys
from dbnd_like.runner.work import Site
from dbnd_like.store.local import Store


def cut_after(name: str, plan: Plan, project: Project, open_store: Callable[[], Store]) -> None:
    """The plan's result becomes that of the task, or a list if it has several calls."""
    targets = [call for call in plan.calls if name in call.names]
    needed = _with_all_above(targets, lambda call: ())
    if any(not call.control and call not in needed for call in plan.calls[: targets[-1].index]):
        # An earlier task may seed a generator, change a setting or write a file for one that is needed.
        with open_store() as store:
            keys, timeline = Keys(project, store, plan.secrets), Timeline(plan)
            timeline.open(Site(project, store, Observer(keys.code)), keys)
            needed = _with_all_above(targets, timeline.awaited_by)
    may_fail = _with_all_above([call for call in plan.calls if call.skips_failed], lambda call: ())
    plan.calls = [call for call in plan.calls if call in needed]
    if problems := missing_inputs(plan.calls):
        raise plan_error(problems, plan.secrets)
    results = [_control(plan, "gather", "data", [call.result]) if call.out_axes else call.result for call in targets]
    for call, result in zip(targets, results, strict=True):
        if call.out_axes:  # failed items are left out, as the whole pipeline would do
            result.task.skips_failed = call in may_fail
    plan.result = results[0] if len(results) == 1 else _control(plan, "collect", "value", results)
    is_single = plan.result.task is targets[0]
    plan.outputs = {one: Node(targets[0], n) for n, one in enumerate(targets[0].output_names)} if is_single else {}
    for index, call in enumerate(plan.calls):
        call.index = index


def _with_all_above(calls: list[Call], awaited_by: Callable[[Call], Iterable[Call]]) -> set[Call]:
    found, pending = set(), list(calls)
    while pending:
        if (call := pending.pop()) not in found:
            found.add(call)
            pending += (*call.parents, *call.after, *(() if call.control else awaited_by(call)))
    return found


def _control(plan: Plan, operation: str, parameter: str, nodes: list[Node]) -> Node:
    call = Call(f"until.{operation}_{len(plan.calls)}", len(plan.calls), ["result"], operation)
    call.arguments[parameter] = nodes[0] if len(nodes) == 1 else Freezer().freeze(nodes)
    call.parents = [node.task for node in nodes]
    plan.calls.append(call)
    return call.result

"""In a scenario made from a pipeline, the tasks below a computed node that was edited take the edited value.

They get it from a hidden task that reads the node once its result has been published, as in a scenario from a config.
So the one rule for when an edit is replaced holds for both.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from dbnd_like.errors import PlanError
from dbnd_like.graph.frozen import Frozen, holes_of
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.graph.plan import Plan
from dbnd_like.runner.options import is_forced
from dbnd_like.scenarios import edit_log
from dbnd_like.scenarios.publishing import makers
from dbnd_like.scenarios.storage import Storage


def pass_edits_on(
    plan: Plan, outputs: Mapping[Call, Storage], reader: Callable[[Storage], Call], force: bool | Collection[str]
) -> None:
    """`outputs` are the calls whose values go to nodes. Raises PlanError for an edit that a task cannot take."""
    edited = [
        (call, call.arguments["value"], storage)
        for call, storage in outputs.items()
        if call.control == "collect" and type(call.arguments["value"]) is Node and _may_stand(call, storage, force)
    ]
    problems = []
    for call, value, storage in edited:
        twin = next((one for other, same, one in edited if other is not call and _is_same(same, value)), None)
        if obstacle := _obstacle(plan, value, twin):
            problems.append(
                f"{storage.label} was edited, and {obstacle}. Change the scenario's parameters instead, "
                "and submit with force to compute the node again."
            )
    if problems:
        raise PlanError(problems)
    for call, value, storage in edited:
        _insert(plan, call, value, reader(storage))


def _may_stand(call: Call, storage: Storage, force: bool | Collection[str]) -> bool:
    fields = storage.node.fields
    if force is True or any(is_forced(force, one) for one in makers(call)):
        return False
    if not (fields["cacheable"] and fields.get("made") and storage.has_own_data()):
        return False
    return (edit_log.latest(storage.catalogue, storage.node) or {}).get("source") != edit_log.JOB


def _obstacle(plan: Plan, value: Node, twin: Storage | None) -> str | None:
    source = value.task
    if source.control == "gather" and not source.scope:  # not the pipeline's own: it returned a fanned-out node
        takers = _takers(plan, source.arguments["data"].task)
        names = [call.name for call, _ in takers if not (call.control == "gather" and not call.scope)]
        return f"{names[0]} takes its items as they are computed" if names else None
    for call, hole in _takers(plan, source):
        if call.control == "collect":
            continue
        if twin and _is_same(hole, value):
            return f"so was {twin.label}, which is the same result: {call.name} cannot take both"
        if not _is_same(hole, value) and None in (hole.output, value.output):
            return f"{call.name} takes the results of {source.name} in another grouping"
    return None


def _takers(plan: Plan, source: Call) -> list[tuple[Call, Node]]:
    return [
        (call, hole)
        for call in plan.calls
        for argument in call.arguments.values()
        for hole in holes_of(argument)
        if type(hole) is Node and hole.task is source
    ]


def _is_same(first: Node, second: Node) -> bool:
    return first.task is second.task and (first.output == second.output or len(first.task.output_names) == 1)


def _insert(plan: Plan, publishing: Call, value: Node, reading: Call) -> None:
    for call, hole in _takers(plan, value.task):
        is_twin = call.control == "collect" and call.arguments["value"] is hole and not call.exports
        if call is publishing or is_twin or not _is_same(hole, value):
            continue
        for name, argument in call.arguments.items():
            if argument is hole:
                call.arguments[name] = reading.result
            elif type(argument) is Frozen:
                call.arguments[name] = argument.replacing({id(hole): reading.result})
        call.parents = list(dict.fromkeys([*call.parents, reading]))
    reading.parents, reading.after = [value.task], [publishing]  # it is skipped if the task is
    plan.calls.remove(publishing)
    position = plan.calls.index(value.task) + 1
    plan.calls[position:position] = [publishing, reading]
    for index, call in enumerate(plan.calls):
        call.index = index

"""Flow control at run time: steps that pass stored values on, and load nothing."""

from __future__ import annotations

from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.values import scalar_digest, text_digest
from dbnd_like.graph.frozen import Frozen, Opaque
from dbnd_like.graph.nodes import GATHERING, Call, Node
from dbnd_like.graph.plan import Plan
from dbnd_like.runner.jobs import DONE, Job, Status
from dbnd_like.runner.schedule import Path, Schedule
from dbnd_like.runner.state import RunState
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored

NOTHING = Stored(scalar_digest(None), codecs.PLAIN, None)


def output_of(node: Node, holder: Job) -> Stored:
    """The value that a node stands for, given the job or item that holds its call's outputs."""
    outputs = holder.outputs
    if not outputs:
        return NOTHING  # it was skipped
    if node.output is not None or len(outputs) == 1:
        return outputs[node.output or 0]
    signature = None if node.task.control else node.task.definition.signature
    results = outputs[: len(signature.results)] if signature else outputs
    if len(results) == 1 and results[0].digest == NOTHING.digest:
        results = outputs[1:]  # a function that returns nothing stands for what it wrote
    if len(results) == 1:
        return results[0]
    cls = signature.result_class if signature and signature.result_class is not tuple else None
    return Stored.of_parts(codecs.TUPLE, results, cls, cls.__name__ if cls else "")


def result_calls(plan: Plan) -> set[Call]:
    """The calls whose values make up the run's result."""
    found, pending = set(), [plan.result.task]
    while pending:
        if (call := pending.pop()) not in found:
            found.add(call)
            pending += call.parents if call.control else ()
    return found


def route(job: Job, state: RunState) -> tuple[Status, str]:
    """Carry out one step of flow control."""
    arguments, path, schedule = job.call.arguments, job.path, state.schedule

    def holder(name: str) -> Job:
        return schedule.source(arguments[name].task, path)

    def value(name: str) -> Stored:
        return _resolved(arguments[name], schedule, path)

    operation = job.call.control
    if operation == "collect":
        job.outputs = [value("value")]
    elif operation == "position":
        number = path[-1] if path else 0
        job.outputs = [Stored(scalar_digest(number), codecs.PLAIN, number)]
    elif operation == "gate":
        if value("flag").data != arguments["wanted"]:
            return Status.SKIPPED, "its condition does not hold" if arguments["wanted"] else "the condition holds"
        job.outputs = [value("data")]
    elif operation == "merge":
        taken = [name for name in arguments if holder(name).status in DONE]
        if len(taken) > 1:
            names = " and ".join(holder(name).name for name in taken)
            raise UsageError(f"{names} both gave a value. Merge the two sides of one ifthen.")
        if not taken:
            return Status.SKIPPED, "no side was taken"
        job.outputs = [value(taken[0])]
    elif operation in GATHERING:
        spreaders, outputs = schedule.below(arguments["data"].task, path)
        if spreaders[0].status is Status.SKIPPED:
            return Status.SKIPPED, spreaders[0].reason
        if operation == "failures":
            from dbnd_like.runner.failed_items import failed_items

            job.outputs = [failed_items(job, state, lambda argument, at: _resolved(argument, schedule, at))]
        else:
            items = [output_of(arguments["data"], one) for one in outputs if one.status in DONE]
            job.outputs = [Stored.of_parts(codecs.LIST, items)]
    else:
        _cross(job, schedule)
    return Status.SUCCEEDED, ""


def _cross(job: Job, schedule: Schedule) -> None:
    first, second = job.call.arguments["a"], job.call.arguments["b"]
    lefts, rights = (schedule.below(node.task, job.path)[1] for node in (first, second))
    for left in lefts:
        for right in rights:
            verdict = schedule.judge([left, right])
            if verdict is None:
                schedule.add_item(job, [output_of(first, left), output_of(second, right)]).inputs = (left, right)
            elif verdict[0] is not Status.SKIPPED:
                schedule.add_item(job, (), *verdict).inputs = (left, right)


def _resolved(argument: Any, schedule: Schedule, path: Path) -> Stored:
    if type(argument) is Node:
        return output_of(argument, schedule.source(argument.task, path))
    if type(argument) is Frozen:
        holes = {id(hole): _resolved(hole, schedule, path) for hole in argument.holes}
        filled = Stored.of_parts(codecs.TEMPLATE, holes.values(), (argument, list(holes)))
        return filled._replace(digest=text_digest(argument.digest + filled.digest), shown=argument.shown)
    if isinstance(argument, Opaque) or hasattr(type(argument), "target"):
        held = argument.value if isinstance(argument, Opaque) else argument.target
        return Stored(text_digest(repr(held)), codecs.LIVE, held)
    return Stored(scalar_digest(argument), codecs.PLAIN, argument)

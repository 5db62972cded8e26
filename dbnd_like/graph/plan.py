"""From an invocation to a checked graph in running order."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import PlanError, UsageError, suggestion, with_relative_paths
from dbnd_like.graph.definitions import Invocation, wiring
from dbnd_like.graph.frozen import Frozen, holes_of
from dbnd_like.graph.nodes import FIELD, GATHERING, Call, Node
from dbnd_like.graph.overrides import Overrides
from dbnd_like.graph.wiring import Abandoned, Graph
from dbnd_like.params.hints import Kind, is_subclass
from dbnd_like.params.source import Source
from dbnd_like.project.bytecode import refuse_stale_imports
from dbnd_like.project.origins import is_project_file
from dbnd_like.project.settings import Settings
from dbnd_like.redaction import redact_message
from targets import Target, TargetError
from targets.errors import UnknownFormatError
from targets.fs.paths import is_table_url

if TYPE_CHECKING:
    from targets.fs.listing import Part


class Plan:
    """`calls` are in an order in which each comes after all that it needs. `result` is the node of the whole."""

    def __init__(self, name: str, graph: Graph, calls: list[Call], result: Node) -> None:
        self.name = name
        self.calls = calls
        self.result = result
        self.outputs = graph.root_outputs
        self.pipelines = graph.pipelines
        self.period = graph.period
        self.interval = ""  # of a schedule: the folder for its exports that have no path
        self.secrets = graph.secrets
        self.handlers = graph.handlers
        self.closers = graph.closers
        self.written = graph.moments.written
        self.ending = graph.ending  # the surroundings that the pipeline's body left


def make_plan(
    invocation: Invocation, settings: Settings, values: Mapping[str, Any], *, checks_inputs: bool = True
) -> Plan:
    """Raises PlanError with every problem found."""
    refuse_stale_imports()
    definition = invocation.definition
    settings.check_env(definition.folders)
    graph = Graph(settings, Overrides(values, definition.signature.params))
    try:
        return _wire(graph, invocation, checks_inputs)
    except Exception as error:
        error.handlers = list(graph.handlers.values())  # type: ignore[attr-defined]  # for whoever tells of it
        raise


def _wire(graph: Graph, invocation: Invocation, checks_inputs: bool) -> Plan:
    definition = invocation.definition
    token = wiring.set(graph)
    try:
        result = graph.add(definition, invocation.args, invocation.kwargs)
    except Abandoned:
        bare = graph.overrides.problems(definition.name, is_wired=False)
        raise plan_error(bare + graph.problems, graph.secrets) from None
    except UsageError as error:
        raise plan_error([*graph.problems, f"{error}{_place(error)}"], graph.secrets) from None
    except Exception as error:
        if isinstance(error, TypeError) and re.search(r"\b(Node|Source)\b", str(error)):
            error.add_note("A pipeline only wires tasks: results and tables have no value in it. Do this in a task.")
        error.secrets = graph.secrets  # type: ignore[attr-defined]  # for whoever shows it
        raise
    finally:
        wiring.reset(token)
        graph.ending = graph.moments.close()
    if not isinstance(result, Node) or result.task.out_axes or result.task.index != 0 or len(graph.calls) > 1:
        whole = graph.root_outputs.get("result")
        is_whole = whole is not None and whole.task.control == "collect" and not whole.task.exports
        result = (
            whole if is_whole and len(graph.root_outputs) == 1 else graph.control("collect", {"value": result}).result
        )
    elif result.task.fans_out:
        result = graph.control("collect", {"value": result}).result
    problems = graph.overrides.problems(definition.name) + graph.problems + list(graph.captures.settle())
    try:
        calls = _with_axes(graph, _in_order(graph.calls))
    except UsageError as error:
        raise plan_error([*problems, str(error)], graph.secrets) from None
    problems += missing_inputs(calls if checks_inputs else []) + _clashing_exports(calls)
    problems += _unfit_tables(calls) if checks_inputs else []
    if problems:
        raise plan_error(problems, graph.secrets)
    _mark_shared_sources(calls)
    return Plan(definition.name, graph, calls, result)


def source_parts(source: Source) -> list[Part]:
    """The files behind an argument. Raises TargetError if there are none, or a table's format is unknown."""
    target = source.target
    if source.kind in (Kind.PATH, Kind.TEXT) and target.has_tables and not is_subclass(source.hint, Target):
        raise TargetError(f"{target.path} is a table, not a file. Declare the parameter as a DataFrame or a Target.")
    if source.kind is Kind.PATH and target.is_local and os.path.isdir(target.path):
        try:
            return target.parts(everything=True)
        except FileNotFoundError:
            return []  # an empty folder is a fine thing to be pointed at
    parts = target.parts(everything=source.kind is Kind.PATH)
    if source.kind is Kind.TABLE:
        target.reading_recipe(parts)
    return parts


def plan_error(problems: list[str], secrets: Collection[str]) -> PlanError:
    return PlanError(with_relative_paths(redact_message(problem, secrets)) for problem in problems)


def _place(error: BaseException) -> str:
    place, entry = "", error.__traceback__
    while entry:
        if is_project_file(filename := entry.tb_frame.f_code.co_filename):
            place = f" ({os.path.basename(filename)}:{entry.tb_lineno})"
        entry = entry.tb_next
    return place


def _in_order(calls: list[Call]) -> list[Call]:
    """Calls as they were wired, except where `set_upstream` says otherwise."""
    for call in calls:
        for other in (*call.parents, *call.after):
            if other.index >= len(calls) or calls[other.index] is not other:
                raise UsageError(f"{call.name} takes {other.name} from another run. Call it again in this pipeline.")
    if not any(call.after for call in calls):
        return list(calls)
    from graphlib import CycleError

    from dbnd_like.graph.ordering import in_order

    try:
        return in_order({call: (*call.parents, *call.after) for call in calls})
    except CycleError as error:
        path = " -> ".join(one.name for one in error.args[1] if not one.hidden)
        raise UsageError(f"these tasks wait for each other: {path}. Remove one of the links.") from None


def _shared(first: tuple[Call, ...], second: tuple[Call, ...]) -> tuple[Call, ...]:
    length = 0
    while length < min(len(first), len(second)) and first[length] is second[length]:
        length += 1
    return first[:length]


def _with_axes(graph: Graph, calls: list[Call]) -> list[Call]:
    """Work out what each call fans out over, and add the gathering that results and ordering imply."""
    if not any(call.fans_out or call.control in GATHERING for call in calls):
        return _numbered(calls)
    ordered: list[Call] = []

    def gathered(node: Node, axes: tuple[Call, ...]) -> Node:
        call = graph.control("gather", {"data": node})
        call.axes = call.out_axes = axes
        ordered.append(call)
        return call.result

    for call in calls:
        if call.control == "collect":
            _gather_holes(call, gathered)
        elif call.control in GATHERING:
            call.axes = _gather_axes(call)
        elif call.control == "cross":
            call.axes = _shared(*(call.arguments[side].task.out_axes for side in ("a", "b")))
        else:
            call.axes = _joined_axes(call)
        call.out_axes = (*call.axes, call) if call.fans_out else call.axes
        for position, other in enumerate(call.after):
            if (axes := _shared(other.out_axes, call.axes)) != other.out_axes:
                call.after[position] = gathered(other.result, axes).task
        ordered.append(call)
    return _numbered(ordered)


def _numbered(calls: list[Call]) -> list[Call]:
    for index, call in enumerate(calls):
        call.index = index
    return calls


def _gather_holes(call: Call, gathered: Callable[[Node, tuple[Call, ...]], Node]) -> None:
    """What a pipeline returns fanned out comes back as a list."""
    value = call.arguments["value"]
    swaps = {id(hole): gathered(hole, ()) for hole in holes_of(value) if isinstance(hole, Node) and hole.task.out_axes}
    if isinstance(value, Frozen) and swaps:
        call.arguments["value"] = value.replacing(swaps)
    elif swaps:
        call.arguments["value"] = swaps[id(value)]
    call.parents = list({hole.task: None for hole in holes_of(call.arguments["value"]) if isinstance(hole, Node)})


def _gather_axes(call: Call) -> tuple[Call, ...]:
    data, within = call.arguments["data"].task, call.arguments.pop("within", None)
    call.parents = [data]
    axes: tuple[Call, ...] = within.task.out_axes if within is not None else ()
    if not data.out_axes:
        raise UsageError(f"{call.control} needs a fanned-out node, and {data.name} has one result. Use it as it is.")
    if _shared(axes, data.out_axes) != axes or axes == data.out_axes:
        raise UsageError(f"{data.name} does not fan out further within that node. Give an outer branch as `within`.")
    return axes


def _joined_axes(call: Call) -> tuple[Call, ...]:
    deepest = max(call.parents, key=lambda parent: len(parent.out_axes), default=None)
    axes = deepest.out_axes if deepest else ()
    for parent in call.parents:
        if deepest and parent.out_axes != axes[: len(parent.out_axes)]:
            raise UsageError(
                f"{call.name} takes {deepest.name} and {parent.name}, which come from unrelated branches. "
                "Use a, b = cross(a, b) for all pairs, or gather one of them."
            )
    return axes


def _mark_shared_sources(calls: list[Call]) -> None:
    first: dict[tuple[str, ...], Source] = {}
    for call in calls:
        for argument in call.arguments.values():
            for hole in holes_of(argument):
                if isinstance(hole, Source):
                    if call.axes or hole.target.paths in first:
                        hole.is_shared = first.setdefault(hole.target.paths, hole).is_shared = True
                    first.setdefault(hole.target.paths, hole)


def missing_inputs(calls: list[Call]) -> list[str]:
    """A call with predecessors is checked when it becomes ready: they may be what writes its files."""
    problems = []
    checked: set[tuple[Any, ...]] = set()
    for call in calls:
        if call.parents or call.after:
            continue
        for name, argument in call.arguments.items():
            for hole in holes_of(argument):
                if (
                    isinstance(hole, Source)
                    and (key := (hole.target.paths, hole.target.config.format, hole.kind)) not in checked
                ):
                    checked.add(key)
                    try:
                        source_parts(hole)
                    except TargetError as error:
                        is_format = isinstance(error, UnknownFormatError)
                        advice = f" For example: --set {call.name}.{name}__target=csv" if is_format else ""
                        if hole.kind is Kind.PATH and isinstance(error, FileNotFoundError):
                            advice = f" If the task writes it, declare it as {name}=output[Path]."
                        problems.append(f"{call.name}.{name}: {error}{advice}")
    return problems


def _unfit_tables(calls: list[Call]) -> list[str]:
    """Exports to tables whose connection or options are wrong. It is better to hear of it before the work."""
    problems = []
    for call in calls:
        if not call.exports:
            continue
        for export in call.exports.values():
            if export.path and is_table_url(export.path):
                try:
                    Target([export.path], export.config).table().check_writing()
                except TargetError as error:
                    problems.append(f"{export.folder or call.name}.{export.name}: {error}")
    return problems


def _clashing_exports(calls: list[Call]) -> list[str]:
    problems = []
    owners: dict[str, str] = {}
    for call in calls:
        for index, export in call.exports.items():
            owner = f"{export.folder or call.name}.{export.name}"
            fields = {field["name"] for field in re.finditer(FIELD, export.path or "")} if call.axes else set()
            if (export.namer is not None or fields & call.arguments.keys()) and not call.fans_out:
                call.exports[index] = export._replace(is_per_job=True)
            elif export.path and call.out_axes:
                advice = "Gather them, and export that."
                if fields:
                    advice = f"{call.name} has no parameter {min(fields)!r}. {suggestion(min(fields), call.arguments)}"
                elif call.arguments and not (call.control or call.fans_out):
                    advice = f"Put a parameter in the path, such as {{{next(iter(call.arguments))}}}. Or gather them."
                problems.append(f"every item of {owner} would be written to {export.path}. {advice}")
            elif export.path and owners.setdefault(export.path, owner) != owner:
                problems.append(
                    f"{owners[export.path]} and {owner} are both written to {export.path}. Give each its own."
                )
    return problems

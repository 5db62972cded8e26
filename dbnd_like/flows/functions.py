"""What a task's `function` names, and whether the task's arguments fit it."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.flows.builtins import ROOT, flow_control, home_of
from dbnd_like.flows.steps import StepKind
from dbnd_like.graph.definitions import Pipeline, Task
from dbnd_like.graph.overrides import without_suffix
from dbnd_like.project.names import resolve_name
from dbnd_like.project.yaml_file import Problems, Section
from targets.annotations import signature_of


def find_function(name: str, folders: Sequence[str]) -> tuple[Callable[..., Any], StepKind]:
    """Raises UsageError."""
    is_built_in = name.startswith(f"{ROOT}.")
    function = getattr(home_of(name), name.rpartition(".")[2]) if is_built_in else resolve_name(name, folders)
    if isinstance(function, Pipeline):
        raise UsageError(f"{name} is a pipeline. Name a function or a @task, or write the pipeline as a component.")
    if not callable(function):
        raise UsageError(f"{name} is a {type(function).__name__}, which cannot be called. Name a function.")
    if isinstance(function, Task):
        return function, StepKind.TASK
    if function is flow_control.filter:
        return function, StepKind.CONDITION
    return function, StepKind.GENERATOR if _gives_generator(function) else StepKind.PLAIN


def _gives_generator(function: Callable[..., object]) -> bool:
    """Whether it yields, or is seen to return a generator. The graph's shape is settled before anything runs."""
    inner = inspect.unwrap(function)
    if any(inspect.isgeneratorfunction(one) or inspect.isasyncgenfunction(one) for one in (function, inner)):
        return True
    if not inspect.isfunction(inner) or inner.__module__.startswith("dbnd_like."):
        return False
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(inner))).body[0]
    except (OSError, SyntaxError):
        return False
    generators = set()  # those defined inside it
    pending, returned = list(ast.iter_child_nodes(definition)), []
    for node in pending:
        if isinstance(node, ast.Return):
            returned.append(node.value)
        elif not isinstance(node, ast.FunctionDef):
            pending += ast.iter_child_nodes(node)
        elif any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node)):
            generators.add(node.name)

    def is_generator_function(dotted: str) -> bool:
        first, *rest = dotted.split(".")
        found = inner.__globals__.get(first)
        for name in rest:
            found = inspect.getattr_static(found, name, None)
        return dotted in generators or inspect.isgeneratorfunction(found)

    return any(
        isinstance(value, ast.GeneratorExp)
        or (isinstance(value, ast.Call) and is_generator_function(ast.unparse(value.func)))
        for value in returned
    )


def check_arguments(name: str, function: Callable[..., object], given: Section, problems: Problems) -> None:
    """A @task may also get arguments from settings, so what it lacks is found when it is wired."""
    if isinstance(function, Task):
        signature = function.signature
        known, takes_any = [*signature.params, *signature.output_names], signature.extra is not None
        known.append("task_version")
        known += [one for one in given if without_suffix(str(one)) in known]
        needed = []
    else:
        try:
            parameters = signature_of(function).parameters.values()
        except (ValueError, TypeError):  # some functions written in C do not tell
            return
        known = [one.name for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
        is_free = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        needed = [one.name for one in parameters if one.default is one.empty and one.kind not in is_free]
    check_names(name, given, None if takes_any else known, needed, problems)


def check_names(name: str, given: Section, known: list[str] | None, needed: list[str], problems: Problems) -> None:
    for argument in given:
        if not isinstance(argument, str):
            problems.add(given.at(argument), f"YAML reads this argument's name as {argument!r}. Put it in quotes.")
        elif known is not None and argument not in known:
            advice = suggestion(argument, known)
            if argument in needed:
                advice = "It takes that by position only: call it from a function of your own."
            problems.add(given.at(argument), f"{name} has no argument {argument!r}. {advice}")
    for argument in needed:
        if argument not in given:
            problems.add(given.place, f"{name} needs the argument {argument!r}. Add it under `args:`.")

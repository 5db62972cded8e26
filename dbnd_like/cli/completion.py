"""Shell completion of task and parameter names. It reads the project's files, and runs none of them."""

from __future__ import annotations

import ast
import glob
import os
from collections.abc import Iterator
from functools import cache

from dbnd_like.cli import discovery
from dbnd_like.cli.discovery import Found
from dbnd_like.config.project import Project

Function = ast.FunctionDef | ast.AsyncFunctionDef


def task_names() -> list[tuple[str, str]]:
    """Each with its summary. A name that several files define comes with its file."""
    found = [one for one in discovery.search(Project.find()) if one.name[0] != "_"]
    names = [one.name for one in found]
    return [(one.name if names.count(one.name) == 1 else _qualified(one), one.summary) for one in found]


def tasks_within(name: str | None) -> list[str]:
    return [one.name for one, _ in _reached(name)]


def settings(name: str | None, typed: str) -> list[str]:
    """`param=` for the task `name`, and `task.param=` for the tasks that it calls. After the `=`, file names."""
    key, equals, value = typed.partition("=")
    if equals:
        return [f"{key}={path}" for path in sorted(glob.glob(glob.escape(value) + "*"))]
    keys = [
        f"{one.name + '.' if position else ''}{param.arg}="
        for position, (one, function) in enumerate(_reached(name))
        for param in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)
    ]
    keys = [key for key in keys if key.startswith(typed)]
    # A shell would put a space after an only match, where the value must go.
    return [*keys, f"{keys[0]}..."] if len(keys) == 1 else keys


def _reached(name: str | None) -> Iterator[tuple[Found, Function]]:
    """The task or pipeline itself, and then all that a pipeline's body names."""
    found = discovery.search(Project.find())
    bare = (name or "").replace(":", ".").rpartition(".")[2]
    reached = sorted((one for one in found if one.name == bare), key=lambda one: _qualified(one) != name)[:1]
    for one in reached:
        function = _functions(one.file).get((one.name, one.line))
        if function:
            yield one, function
        if function and one.kind == "pipeline":
            named = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(function)}
            nearest_last = sorted(found, key=lambda other: other.file == one.file)
            called = {other.name: other for other in nearest_last if other.name in named}
            reached += [other for other in called.values() if other not in reached]


@cache
def _functions(path: str) -> dict[tuple[str, int], Function]:
    with open(path, "rb") as file:
        tree = ast.parse(file.read())
    return {(node.name, node.lineno): node for node in ast.walk(tree) if isinstance(node, Function)}


def _qualified(one: Found) -> str:
    return f"{os.path.relpath(one.file)}:{one.name}"

"""Finding tasks by reading the project's files, and running none of them."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from dbnd_like.project.root import Project, source_files
from targets import system

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Found(NamedTuple):
    name: str
    kind: str
    file: str
    line: int
    summary: str

    @property
    def qualified(self) -> str:
        return f"{system.relative(self.file)}:{self.name}"


def search(project: Project, name: str | None = None) -> list[Found]:
    """The tasks and pipelines at the top level of the project's files: all, or those called `name`."""
    found: list[Found] = []
    word = re.escape((name or "").encode())
    wanted = re.compile(rb"(?m)^\s*(async\s+)?def\s+%s\b|^%s\s*=" % (word, word) if name else rb"task|pipeline")
    roots = [project.root] if project.contains(os.getcwd()) else [project.root, os.getcwd()]
    for path in dict.fromkeys(path for root in roots for path in source_files(root)):
        try:
            with open(path, "rb") as file:
                source = file.read()
        except OSError:
            continue
        if wanted.search(source.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")):
            found += [one for one in _defined_in(path, source, name) if name in (None, one.name)]
    return found


def listed(project: Project) -> list[Found]:
    """All but the private ones."""
    return [one for one in search(project) if not one.name.startswith("_")]


def reached_from(name: str | None) -> Iterator[tuple[Found, Function]]:
    """The task or pipeline itself, and then all that a pipeline's body names."""
    found = search(Project.find())
    bare = (name or "").replace(":", ".").rpartition(".")[2]
    reached = sorted((one for one in found if one.name == bare), key=lambda one: one.qualified != name)[:1]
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


def _defined_in(path: str, source: bytes, wanted: str | None) -> Iterator[Found]:
    try:
        statements = list(ast.parse(source).body)
    except (SyntaxError, ValueError) as error:
        if wanted:  # importing it will show the error
            yield Found(wanted, "task", path, getattr(error, "lineno", 0) or 0, "")
        return
    kinds = {"task": "task", "pipeline": "pipeline"}

    def kind_of(node: ast.AST) -> str | None:
        while isinstance(node, ast.Call):
            node = node.func
        if isinstance(node, ast.Attribute):
            return kinds.get(node.attr) if isinstance(node.value, ast.Name) and node.value.id in packages else None
        return kinds.get(getattr(node, "id", ""))

    packages = set()
    for node in statements:
        if isinstance(node, ast.If | ast.Try | ast.With):
            statements += node.body + getattr(node, "orelse", [])
        elif isinstance(node, ast.Import):
            packages |= {alias.asname or alias.name for alias in node.names if alias.name == "dbnd_like"}
        elif isinstance(node, ast.ImportFrom):
            kinds.update({alias.asname: alias.name for alias in node.names if alias.asname and alias.name in kinds})
        elif isinstance(node, Function):
            for kind in filter(None, map(kind_of, node.decorator_list)):
                yield Found(node.name, kind, path, node.lineno, (ast.get_docstring(node) or "").partition("\n")[0])
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and (made := kind_of(node.value)):
            yield from (Found(one.id, made, path, node.lineno, "") for one in node.targets if isinstance(one, ast.Name))

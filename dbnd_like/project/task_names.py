"""Whether a name could be that of a task in some run of the project. Files are read, and none is run."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator

from dbnd_like.project.root import Project, source_files

_MAKERS = re.compile(r"task|pipeline|udf|sql|array_read|configure_\w+|TaskGraphBuilder|register\w*")


def unknown_tasks(names: Iterable[str], project: Project, settings_files: Iterable[str]) -> set[str]:
    """Those that nothing in the project could be called. Names in capitals come from variables, and match any case."""
    unknown, skipped = set(names), set(map(os.path.realpath, settings_files))
    for path in source_files(project.root, (".py", ".yml", ".yaml")):
        if not unknown:
            break
        if os.path.realpath(path) in skipped:
            continue
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                text = file.read()
        except OSError:
            continue
        if not path.endswith(".py"):
            patterns = list(_in_flow(path, text))
        elif "task_name" in text or any(re.sub(r"_\d+$", "", name).lower() in text.lower() for name in unknown):
            patterns = list(_in_python(text))
        else:
            continue
        pattern = rf"(?:{'|'.join(patterns)})(?:_\d+)?"  # repeated calls are numbered
        unknown = {name for name in unknown if not re.fullmatch(pattern, name, re.I if name.isupper() else 0)}
    return unknown


def _in_flow(path: str, text: str) -> Iterator[str]:
    if re.search(r"(?m)^tasks *:", text):
        yield re.escape(os.path.splitext(os.path.basename(path))[0])
        yield from map(re.escape, re.findall(r"""(?m)^name *: *["']?([^"'#\n]*[^"'#\s])""", text))
        for _, name in re.findall(r"(?m)^( +)([\w-]+) *:(?=\s*(?:#.*)?\n\1 | *\{)", text):
            yield rf"(?:.+\.)?{re.escape(name)}"  # it may be inside a component


def _in_python(text: str) -> Iterator[str]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        yield from re.findall(r"def (\w+)", text)
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.decorator_list:
            yield node.name
        elif isinstance(node, ast.Call):
            named = [one.value for one in node.keywords if one.arg == "task_name"]
            callee = node.func.func if isinstance(node.func, ast.Call) else node.func
            if _MAKERS.fullmatch(_last_name(callee)):
                named += [*node.args[:2], *(one.value for one in node.keywords if one.arg in ("name", "id", "func"))]
            yield from filter(None, map(_pattern, named))


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _pattern(node: ast.expr) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(_pattern(part) if isinstance(part, ast.Constant) else ".+" for part in node.values)
    return re.escape(str(node.value) if isinstance(node, ast.Constant) else _last_name(node))

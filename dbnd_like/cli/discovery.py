"""Finding tasks by reading the project's files. Only the file that defines the wanted one is imported."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any, NamedTuple

from dbnd_like.config import bytecode
from dbnd_like.config.origins import import_location, namesake_problem
from dbnd_like.config.project import Project, source_files
from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.definitions import Definition


class NoSuchTask(UsageError):
    pass


class Found(NamedTuple):
    name: str
    kind: str
    file: str
    line: int
    summary: str


def search(project: Project, name: str | None = None) -> list[Found]:
    """The tasks and pipelines at the top level of the project's files: all, or those called `name`."""
    found: list[Found] = []
    wanted = re.compile(
        rb"(?m)^\s*(async\s+)?def\s+%s\b|^%s\s*=" % ((re.escape(name.encode()),) * 2) if name else rb"task|pipeline"
    )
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


def find(name: str, module: str | None = None) -> Definition[..., Any]:
    """`name` is bare, `file.py:name`, or `package.module.name`."""
    project = Project.find()
    if module is None:
        module, _, name = name.rpartition(":" if ":" in name else ".") if not name.endswith(".py") else (name, "", "")
    if not module:
        module = _only_match(name, project)
    loaded = load_module(module, project)
    defined = [key for key, value in vars(loaded).items() if isinstance(value, Definition)]
    if not name:
        raise UsageError(f"say which task of {module} to run, as {module}:NAME. {suggestion('', defined)}")
    found = getattr(loaded, name, None)
    if not isinstance(found, Definition):
        advice = (
            "Put @task or @pipeline on it, above any other decorator." if callable(found) else suggestion(name, defined)
        )
        raise UsageError(f"{module} has no task or pipeline {name!r}. {advice}")
    return found


def load_module(module: str, project: Project) -> ModuleType:
    """Import a file or a dotted name, with the search path that a script there would have."""
    bytecode.import_fresh_code()
    for folder in (os.path.join(project.root, "src"), project.root, os.getcwd()):
        if folder not in sys.path and os.path.isdir(folder):
            sys.path.insert(0, folder)
    if problem := namesake_problem():
        raise UsageError(problem)
    if module.endswith(".py"):
        return _load_file(module, project)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name and f"{module}.".startswith(f"{error.name}."):
            raise NoSuchTask(
                f"there is no module {module!r}. Check the name, or give its file as path.py:NAME."
            ) from None
        raise


def _load_file(path: str, project: Project) -> ModuleType:
    if not os.path.isfile(path):
        raise UsageError(f"{path} does not exist. Check the path.")
    path = os.path.abspath(path)
    folder, name = import_location(path)
    with open(path, "rb") as file:
        is_relative = re.search(rb"(?m)^\s*from \.", file.read())
    if is_relative and "." not in name and project.contains(path):  # a package without __init__.py
        return import_module(project.relative(path).removeprefix("src/").removesuffix(".py").replace("/", "."))
    sys.path.insert(0, folder)
    if "." in name and "." not in os.path.basename(path).removesuffix(".py"):
        return import_module(name)
    if getattr(sys.modules.get(name), "__file__", None) == path:
        return sys.modules[name]
    if name in sys.modules:  # a file called like a module that is already loaded, such as select.py
        name += "_"
    spec: Any = spec_from_file_location(name, path)
    bytecode.check(spec)
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _only_match(name: str, project: Project) -> str:
    matches = {one.file: one for one in search(project, name)}
    if len(matches) > 1:
        places = "\n".join(f"  {os.path.relpath(file)}:{name}" for file in matches)
        raise UsageError(f"{len(matches)} files define {name!r}. Run one of:\n{places}")
    if not matches:
        known = [one.name for one in search(project)]
        advice = suggestion(name, known) if known else "Put @task on a function in a .py file there."
        raise NoSuchTask(f"no task or pipeline {name!r} is defined under {project.root}. {advice}")
    return os.path.relpath(next(iter(matches)))


def _defined_in(path: str, source: bytes, wanted: str | None) -> Iterator[Found]:
    import ast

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
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for kind in filter(None, map(kind_of, node.decorator_list)):
                yield Found(node.name, kind, path, node.lineno, (ast.get_docstring(node) or "").partition("\n")[0])
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and (made := kind_of(node.value)):
            yield from (Found(one.id, made, path, node.lineno, "") for one in node.targets if isinstance(one, ast.Name))

"""The code that a submission reached, in a form that can be checked later by reading files and importing nothing.

It is a digest for each global name: of the top-level statements that define it. Comments, docstrings, layout and
the other names in the file do not count.
"""

from __future__ import annotations

import ast
import copy
import functools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import resolve_name
from io import IOBase
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from dbnd_like.analysis import trees
from dbnd_like.analysis.facts import codes_within
from dbnd_like.analysis.top_level import TopLevel
from dbnd_like.fingerprint.values import as_written, attributes_of, text_digest
from dbnd_like.graph.definitions import Definition, Task
from dbnd_like.project import origins
from dbnd_like.project.digest_key import protected
from dbnd_like.project.root import Project
from dbnd_like.redaction import secrets_in
from targets import system

Namespace = Mapping[str, Any]
_OUTDATED = "outdated"  # in place of a digest: the process ran other code than the file has
_ALL = "*"
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)
_VARIABLE = r"\b(?:environ\[|environ\.get\(|getenv\()'(\w+)'"


class Reach(NamedTuple):
    """No watch sees what a module reads on import, so its files and variables are taken from what the code spells."""

    code: dict[str, dict[str, str]]  # file -> name -> digest
    files: set[str]
    variables: set[str]


class SourceFile:
    """One that Python cannot compile has no statements."""

    def __init__(self, path: str) -> None:
        tree = trees.parse(path)
        self.statements: list[TopLevel] = []
        self.by_name: dict[str, list[TopLevel]] = defaultdict(list)
        self._bytecodes: set[object] = set()
        with suppress(SyntaxError, RecursionError):
            self._bytecodes = set(map(_bytecode, codes_within(compile(tree, path, "exec", dont_inherit=True))))
            self.statements = [one for node in tree.body for one in _parts(node)]
        for statement in self.statements:
            for name in _defined_by(statement):
                self.by_name[name].append(statement)

    def has(self, function: FunctionType) -> bool:
        return _bytecode(as_written(function.__code__)) in self._bytecodes

    def digest(self, name: str, project: Project) -> str:
        text = "\n".join(_without_docstrings(one.node) for one in self.by_name.get(name, ()))
        texts = trees.texts_in(*(one.node for one in self.by_name.get(name, ()) if isinstance(one.node, _ASSIGNMENTS)))
        secrets = secrets_in({name: texts})  # a short password could be guessed from its digest
        return protected(text_digest(text), secrets, project) if secrets else text_digest(text)


def source_file(path: str) -> SourceFile:
    try:
        with open(path, "rb") as file:
            return _parsed(path, file.read())
    except OSError:
        return SourceFile(path)


@functools.lru_cache(64)
def _parsed(path: str, content: bytes) -> SourceFile:
    return SourceFile(path)


def _bytecode(code: CodeType) -> object:
    """Without its place in the file."""
    constants = tuple(_bytecode(one) if type(one) is CodeType else (type(one), one) for one in code.co_consts)
    return code.co_qualname, code.co_code, code.co_names, constants


def _parts(node: ast.stmt) -> list[TopLevel]:
    """An import counts for each of its names alone."""
    if isinstance(node, ast.Import):
        return [TopLevel(ast.copy_location(ast.Import([alias]), node)) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [
            TopLevel(ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)) for alias in node.names
        ]
    return [TopLevel(node)]


def _defined_by(statement: TopLevel) -> set[str]:
    node = statement.node
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {node.names[0].asname or node.names[0].name.partition(".")[0]}
    if isinstance(node, trees.DEFINITIONS):
        return {node.name}
    if trees.is_main_guard(node):
        return statement.binds
    return statement.binds | statement.changes({}) | (statement.called if isinstance(node, ast.Expr) else set())


@functools.lru_cache(1024)
def _without_docstrings(node: ast.stmt) -> str:
    node = copy.deepcopy(node)
    for one in ast.walk(node):
        if isinstance(one, trees.DEFINITIONS) and ast.get_docstring(one) is not None:
            del one.body[0]
    return ast.unparse(node)


def reached(code: Iterable[object], names: Iterable[Collection[str]], project: Project) -> Reach:
    """All that these functions and classes reach. `names` are (module, qualified name)."""
    pending = [root for one in code for root in _roots(one)]
    pending += [root for module, qualname in names for root in _named(module, qualname)]
    found = Reach({}, set(), set())
    seen, files = set(), functools.cache(source_file)
    for namespace, name in pending:  # it grows meanwhile
        path = str(namespace.get("__file__"))
        if (path, name) in seen or not (path.endswith(".py") and origins.is_project_file(path)):
            continue
        seen.add((path, name))
        file = files(path)
        if name in file.by_name:
            digest = file.digest(name, project) if _is_as_loaded(name, namespace, file) else _OUTDATED
            found.code.setdefault(project.relative(path), {})[name] = digest
            found.files.update(_loaded_from(name, file, namespace))
            if not isinstance(namespace.get(name), Task):
                found.variables.update(*(_variables_in(one.node) for one in file.by_name[name]))
        pending += _next_to(name, file, namespace)
    return found


@functools.lru_cache(1024)
def _variables_in(node: ast.stmt) -> list[str]:
    return list(map(system.variable_name, re.findall(_VARIABLE, _without_docstrings(node))))


def _loaded_from(name: str, file: SourceFile, namespace: Namespace) -> list[str]:
    """The files that are named where a variable is given data, as in `RATES = json.load(open("rates.json"))`."""
    value = namespace.get(name)
    is_logger = type(value).__module__.startswith(("logging", "loguru"))
    if value is None or callable(value) or is_logger or isinstance(value, ModuleType | os.PathLike | IOBase):
        return []
    named: list[object] = []
    for statement in file.by_name[name]:
        if any(isinstance(node, ast.Call) for node in statement.nodes):
            named += [*trees.texts_in(statement.node), *map(namespace.get, statement.reads)]
    folders = os.getcwd(), os.path.dirname(namespace["__file__"])
    texts = {str(one) for one in named if isinstance(one, str | os.PathLike)} - {namespace["__file__"]}
    paths = (os.path.abspath(os.path.join(folder, text)) for folder in folders for text in texts)
    return [path for path in paths if os.path.isfile(path) and not (isinstance(value, str) and os.path.isfile(value))]


def _function_of(value: object) -> FunctionType | None:
    """Inside a task, a partial, a bound method or a decorator's wrapper."""
    if isinstance(value, Definition | functools.partial):
        return _function_of(value.func)
    if isinstance(value, MethodType | staticmethod | classmethod):
        return _function_of(value.__func__)
    if wrapped := attributes_of(value).get("__wrapped__"):
        return _function_of(wrapped)
    return value if type(value) is FunctionType else None


def _roots(code: object) -> list[tuple[Namespace, str]]:
    if (function := _function_of(code)) is None:
        cls = code if isinstance(code, type) else type(code)
        return _named(cls.__module__, cls.__qualname__)
    path, line = function.__globals__.get("__file__"), function.__code__.co_firstlineno
    names = {function.__code__.co_qualname.partition(".")[0]}
    if names == {"<lambda>"} and path and origins.is_project_file(path):
        around = [one for one in source_file(path).statements if line <= (one.node.end_lineno or 0)]
        names = _defined_by(around[0]) if around else set()
    return [(function.__globals__, name) for name in names]


def _named(module: str, qualname: str) -> list[tuple[Namespace, str]]:
    found = sys.modules.get(origins.loaded_name(module))
    return [(vars(found), qualname.partition(".")[0])] if found else []


def _is_as_loaded(name: str, namespace: Namespace, file: SourceFile) -> bool:
    """A notebook goes on running what it imported, whatever has become of the file."""
    if name not in namespace or type(namespace.get("__loader__")) is not SourceFileLoader:
        return True  # another loader, such as pytest's, rewrites code, which then cannot be compared
    value, path = namespace[name], namespace["__file__"]
    members = vars(value).values() if isinstance(value, type) else [value]
    if functions := [one for one in map(_function_of, members) if one and one.__code__.co_filename == path]:
        return all(map(file.has, functions))
    [node, *others] = [one.node for one in file.by_name[name]]
    if others or not isinstance(node, _ASSIGNMENTS) or not isinstance(node.value, ast.Constant):
        return True
    is_equal = type(value) is type(node.value.value) and value == node.value.value
    return is_equal or bool(_changers(name, file, namespace))


def _next_to(name: str, file: SourceFile, namespace: Namespace) -> Iterator[tuple[Namespace, str]]:
    """What the statements that define a name use, and the functions that change what it holds."""
    for statement in file.by_name.get(name) or file.by_name.get(_ALL) or []:
        is_import = isinstance(statement.node, ast.Import | ast.ImportFrom)
        used = set() if is_import else statement.reads
        yield from ((namespace, one) for one in used)
        modules = [namespace.get(one) for one in used]
        for node in statement.nodes:
            if isinstance(node, ast.Import):
                modules += [sys.modules.get(alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (module := _imported(node, namespace)):
                yield from ((vars(module), name if one.name == _ALL else one.name) for one in node.names)
                modules += [vars(module).get(one.name) for one in node.names]
        for module in modules:  # it grows meanwhile
            if type(module) is ModuleType and origins.is_project_module(module.__name__):
                yield from ((vars(module), one) for one in statement.attributes)
                members = (vars(module).get(one) for one in statement.attributes)
                modules += [
                    one for one in members if type(one) is ModuleType and all(one is not old for old in modules)
                ]
    if name in namespace and not (callable(namespace[name]) or isinstance(namespace[name], ModuleType)):
        yield from ((namespace, one) for one in _changers(name, file, namespace))


def _imported(node: ast.ImportFrom, namespace: Namespace) -> ModuleType | None:
    package = namespace.get("__package__")
    return (
        sys.modules.get(resolve_name("." * node.level + (node.module or ""), package))
        if package or not node.level
        else None
    )


def _changers(name: str, file: SourceFile, namespace: Namespace) -> set[str]:
    """The functions that change a variable, and those that they decorate, as when a registry is filled."""
    definitions = [(one, one.node) for one in file.statements if isinstance(one.node, trees.DEFINITIONS)]
    found = {node.name for one, node in definitions if name in one.changes(namespace)}
    return found | {node.name for _, node in definitions if not found.isdisjoint(trees.names_in(*node.decorator_list))}

"""Syntax trees of the code that is running.

A file may have been edited since it was imported, so a tree is trusted only if it compiles to that very bytecode.
"""

from __future__ import annotations

import ast
import functools
import linecache
import tokenize
from types import CodeType
from typing import TypeVar

from dbnd_like.analysis.facts import codes_within
from dbnd_like.project.garbage import collection_paused
from targets.named_tuple import NamedTuple

_N = TypeVar("_N", bound=ast.AST)
_FUTURE_ANNOTATIONS = 0x1000000
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Unit(NamedTuple):
    """What Python compiled in one go: a file, or one statement of a notebook's cell."""

    tree: ast.Module
    filename: str
    flags: int

    def compiled(self) -> CodeType:
        code: CodeType = compile(self.tree, self.filename, "exec", self.flags, dont_inherit=True)
        return code


class SourceFiles:
    """Reads each file once."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, int], _File] = {}

    def unit_of(self, code: CodeType) -> Unit | None:
        return self._file(code).unit_of(code)

    def function(self, code: CodeType) -> Function | None:
        """None also for one of several lambdas on a line, which cannot be told apart by position."""
        file = self._file(code)
        on_line = file.functions.get(code.co_firstlineno, ()) if file.unit_of(code) else ()
        nodes = [one for one in on_line if getattr(one, "name", "<lambda>") == code.co_name]
        return nodes[0] if len(nodes) == 1 else None

    def _file(self, code: CodeType) -> _File:
        key = (code.co_filename, code.co_flags & _FUTURE_ANNOTATIONS)
        if key not in self._files:
            self._files[key] = _File(Unit(parse(code.co_filename), *key))
        return self._files[key]


class _File:
    def __init__(self, whole: Unit) -> None:
        self._whole = whole
        self._codes = _codes_of(whole)

    @functools.cached_property
    def functions(self) -> dict[int, list[Function]]:
        found: dict[int, list[Function]] = {}
        for node in walk(self._whole.tree):
            if isinstance(node, Function):
                found.setdefault(first_line(node), []).append(node)
        return found

    def unit_of(self, code: CodeType) -> Unit | None:
        if code in self._codes:
            return self._whole
        statements = [one for one in self._whole.tree.body if code.co_firstlineno <= (one.end_lineno or 0)]
        alone = self._whole._replace(tree=ast.Module(statements[:1], []))
        return alone if code in _codes_of(alone) else None


def parse(filename: str) -> ast.Module:
    """Empty if there is no such source."""
    try:
        try:
            with tokenize.open(filename) as file:
                source = file.read()
        except OSError:
            source = "".join(linecache.getlines(filename))
        with collection_paused():  # in Python 3.11, one in the middle lets another thread spoil the parse
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _codes_of(unit: Unit) -> set[CodeType]:
    try:
        return set(codes_within(unit.compiled()))
    except (SyntaxError, RecursionError):
        return set()


def copied(node: _N) -> _N:
    """As `copy.deepcopy`, without its memo and pickling protocol, which a tree does not need."""
    twin = type(node).__new__(type(node))
    for name, value in vars(node).items():
        if type(value) is list:
            value = [copied(one) if isinstance(one, ast.AST) else one for one in value]
        setattr(twin, name, copied(value) if isinstance(value, ast.AST) else value)
    return twin


def walk(*roots: ast.AST) -> list[ast.AST]:
    """Each node comes before those inside it."""
    nodes = list(roots)
    for node in nodes:
        nodes += ast.iter_child_nodes(node)
    return nodes


def first_line(node: ast.stmt | ast.expr) -> int:
    return min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))


def body(function: Function) -> list[ast.AST]:
    return [*function.body] if isinstance(function.body, list) else [function.body]


def parameters(function: Function) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, (given.vararg, given.kwarg))]
    return [one.arg for one in every]


def dotted(node: ast.AST) -> str:
    """`a.b.c` as text; empty for any other expression."""
    if isinstance(node, ast.Attribute):
        start = dotted(node.value)
        return start and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(one.value for one in call.keywords)]


def names_in(*roots: ast.AST) -> list[str]:
    return [node.id for node in walk(*roots) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]


def texts_in(*roots: ast.AST) -> list[str]:
    return [node.value for node in walk(*roots) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in texts_in(node.test)


class Locals:
    """The names that a function binds, and what it binds them to."""

    def __init__(self, function: Function) -> None:
        self.nodes = walk(*body(function))
        self.parameters = parameters(function)
        self.values: dict[str, list[ast.expr]] = {}
        self.imports: dict[str, str] = {}  # a name -> the dotted name that it was imported as
        declared: set[str] = set()
        bound = set(self.parameters)
        for node in self.nodes:
            if isinstance(node, ast.Global | ast.Nonlocal):
                declared.update(node.names)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                bound.add(node.id)
            elif isinstance(node, ast.arg):
                bound.add(node.arg)
            elif isinstance(node, ast.Import):
                for one in node.names:
                    start = one.name if one.asname else one.name.partition(".")[0]
                    self.imports[one.asname or start] = start
            elif isinstance(node, ast.ImportFrom) and not node.level:
                self.imports.update({one.asname or one.name: f"{node.module}.{one.name}" for one in node.names})
            for target, value in assignments(node):
                if isinstance(target, ast.Name | ast.Tuple | ast.List):
                    for name in walk(target):
                        if isinstance(name, ast.Name):
                            self.values.setdefault(name.id, []).append(value)
        self.own = bound - declared

    def only_value(self, name: str) -> ast.expr | None:
        values = self.values.get(name, ())
        return values[0] if len(values) == 1 and name in self.own and name not in self.parameters else None


def assignments(node: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """The targets that a node binds, each with the expression that it takes its value from."""
    if isinstance(node, ast.Assign):
        return [(target, node.value) for target in node.targets]
    if isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and node.value:
        return [(node.target, node.value)]
    if isinstance(node, ast.For | ast.AsyncFor | ast.comprehension):
        return [(node.target, node.iter)]
    if isinstance(node, ast.withitem) and node.optional_vars:
        return [(node.optional_vars, node.context_expr)]
    return []

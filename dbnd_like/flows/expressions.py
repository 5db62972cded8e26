"""The Python of a `!Py` tag. It is compiled once, from the flow's text; symbols reach it as values, never as text."""

from __future__ import annotations

import ast
import builtins
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from types import CodeType, ModuleType
from typing import NamedTuple

from dbnd_like.errors import UsageError
from dbnd_like.flows.builtins import ROOT, home_of
from dbnd_like.project.names import resolve_name
from dbnd_like.project.yaml_file import Line

_ALIASES = {"pd": "pandas", "np": "numpy"}
_NAMESPACES = ("HOOK", "VARIABLE", "ARG")


class LazyModule(NamedTuple):
    """A module that is imported only when an expression that names it is evaluated."""

    name: str

    def load(self) -> ModuleType:
        return import_module(self.name)


class Expression(NamedTuple):
    source: str  # with each symbol and module replaced by a key of `bindings`
    bindings: dict[str, object]
    place: Line

    def evaluate(self, value_of: Callable[[object], object]) -> object:
        # As globals, the names are also seen inside lambdas and comprehensions.
        names = {name: value_of(bound) for name, bound in self.bindings.items()}
        return eval(_compiled(self.source, self.place), names)


# Given a symbol's name and, for a namespace such as $HOOK, the member that is asked for: what it stands for.
SymbolLookup = Callable[[str, str | None], object]


def parse_expression(text: str, place: Line, symbol: SymbolLookup, folders: Sequence[str]) -> object:
    """An Expression; or, for a lone symbol, just what that stands for. Raises UsageError."""
    # With `$` spelled as part of a name, Python's own parser tells code from text, also inside f-strings.
    dollar = "_dollar_"
    while dollar in text:
        dollar += "x_"
    if not text.strip():
        raise UsageError("!Py has no expression. Write one after it.")
    try:
        with warnings.catch_warnings(action="ignore"):  # "\d" in a pattern
            tree = ast.parse(f"({text.replace('$', dollar)}\n)", mode="eval").body
        rewriter = _NameBinder(tree, dollar, symbol, folders)
        source = ast.unparse(rewriter.visit(tree))
        if source in rewriter.bindings:
            return rewriter.bindings[source]
        _compiled(source, place)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = str(getattr(error, "msg", error)).replace(dollar, "$")
        raise UsageError(f"{text.strip()!r} is not a Python expression: {cause}. Correct it.") from None
    return Expression(source, rewriter.bindings, place)


@lru_cache(maxsize=4096)
def _compiled(source: str, place: Line) -> CodeType:
    tree = ast.parse(source, mode="eval")
    for node in ast.walk(tree):  # a traceback then shows the flow's own line, with no columns marked
        vars(node).update(lineno=place.number, end_lineno=place.number, col_offset=-1, end_col_offset=-1)
    return compile(tree, place.file, "eval")


class _NameBinder(ast.NodeTransformer):
    def __init__(self, tree: ast.expr, dollar: str, symbol: SymbolLookup, folders: Sequence[str]) -> None:
        self.bindings: dict[str, object] = {}
        self._dollar = dollar
        self._symbol = symbol
        self._folders = folders
        nodes = list(ast.walk(tree))
        self._known = {
            *vars(builtins),
            *(node.arg for node in nodes if isinstance(node, ast.arg)),
            *(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)),
        }

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, str):
            node.value = node.value.replace(self._dollar, "$")
        elif isinstance(node.value, bytes):
            node.value = node.value.replace(self._dollar.encode(), b"$")
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id.startswith(self._dollar):
            name = node.id.removeprefix(self._dollar)
            if name in _NAMESPACES:
                raise UsageError(f"${name} needs a name. Write ${name}.name or ${name}['name'].")
            return self._bound(self._symbol(name, None))
        if node.id in self._known:
            return node
        if node.id in _ALIASES:
            return self._bound(LazyModule(_ALIASES[node.id]))
        advice = (
            f"Did you mean ${node.id}?"
            if node.id in ("BATCH", "BATCH_NUM", "DAG_CONTEXT", *_NAMESPACES)
            else "Write module.name for a function, and put text in quotes or leave out !Py."
        )
        raise UsageError(f"the name {node.id.replace(self._dollar, '$')!r} is not defined. {advice}")

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if isinstance(node.slice, ast.Constant) and (namespace := self._namespace(node.value)):
            return self._bound(self._symbol(namespace, str(node.slice.value)))
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if namespace := self._namespace(node.value):
            return self._bound(self._symbol(namespace, node.attr))
        if isinstance(node.value, ast.Name) and node.value.id == f"{self._dollar}DAG_CONTEXT":
            return self._bound(self._symbol("DAG_CONTEXT", node.attr))
        parts, root = [node.attr], node.value
        while isinstance(root, ast.Attribute):
            parts, root = [root.attr, *parts], root.value
        if not isinstance(root, ast.Name) or root.id in self._known or root.id in _ALIASES or root.id.isupper():
            return self.generic_visit(node)
        return self.generic_visit(node) if self._dollar in root.id else self._in_module([root.id, *parts])

    def _in_module(self, parts: list[str]) -> ast.expr:
        """Import as far as `a.b.c` names modules, and check that the last of them has the next name."""
        if parts[0] == ROOT:
            owner, depth = home_of(".".join(parts[:3])), 2
        else:
            owner, depth = self._deepest_module(parts)
        found = self._bound(owner)
        for part in parts[depth:]:
            found = ast.Attribute(found, part, ast.Load())
        return found

    def _deepest_module(self, parts: list[str]) -> tuple[ModuleType, int]:
        depth = 1
        while depth < len(parts) and isinstance(resolve_name(".".join(parts[: depth + 1]), self._folders), ModuleType):
            depth += 1
        return resolve_name(".".join(parts[:depth]), self._folders) if depth > 1 else import_module(parts[0]), depth

    def _namespace(self, node: ast.expr) -> str | None:
        return next((name for name in _NAMESPACES if getattr(node, "id", None) == self._dollar + name), None)

    def _bound(self, value: object) -> ast.expr:
        name = f"{self._dollar}{len(self.bindings)}"
        self.bindings[name] = value
        return ast.Name(name, ast.Load())

"""Which variables a function changes, as far as its syntax tells."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# These build on what is there, so a second call gives something else.
_ADDING = {"append", "appendleft", "extend", "insert", "add", "put", "remove", "discard"}
_TAKING = {"pop", "popleft", "popitem", "partial_fit"}
_SETTING = {"update", "clear", "sort", "reverse", "set", "set_params"}
_FILLING = {"setdefault", "fit", "fit_transform", "fit_predict"}
_CHANGING_BUILTINS = ("next", "setattr", "delattr")
_GUARDS = (ast.If, ast.ExceptHandler, ast.IfExp)

Dotted = Callable[[ast.AST], str | None]


def changes_in(nodes: Sequence[ast.AST], dotted: Dotted) -> dict[str, Any]:
    """For all the nodes of a function, each before those inside it.

    `changes` are (a dotted name, whether that name is bound anew, whether the change adds to an earlier one).
    `unread` are the first names of those that the function does nothing else with.
    """
    declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    statements: set[ast.AST] = set()
    guarded: set[ast.AST] = set()  # a change that depends on a test may be the filling of a cache
    changes: dict[tuple[str, bool, bool], None] = {}
    blind: Counter[str] = Counter()  # uses of a name that only lead to a change
    for node in nodes:
        if isinstance(node, ast.Expr):
            statements.add(node.value)
        if isinstance(node, _GUARDS) or node in guarded:
            guarded.update(ast.iter_child_nodes(node))
        for changed, binds, adds, is_blind in _changed_by(node, node in statements):
            start = changed
            while (name := dotted(start)) is None and isinstance(start, ast.Subscript | ast.Attribute):
                start = start.value
            if name and not (binds and changed is start and "." not in name and name not in declared):
                changes[name, binds and changed is start, adds and node not in guarded] = None
                blind[name.partition(".")[0]] += is_blind and not (binds and isinstance(changed, ast.Name))
    loads = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    variables = [found for node in nodes if (found := _environment_use(node, dotted))]
    returned = [node.value for node in nodes if isinstance(node, ast.Return) and node.value is not None]
    return {
        "changes": list(changes),
        "unread": [name for name, count in blind.items() if count >= loads[name]],
        "sets variables": [name for name, is_set in variables if is_set],
        "reads variables": [name for name, is_set in variables if not is_set],
        "returns": any(dotted(value) != "self" for value in returned),
    }


def _changed_by(node: ast.AST, is_statement: bool) -> Iterator[tuple[ast.AST, bool, bool, bool]]:
    """What is changed, whether it is assigned to, whether that adds to it, and whether nothing of it is read."""
    if isinstance(node, ast.AugAssign):
        yield node.target, True, True, False
    elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and not isinstance(node, ast.Tuple | ast.List):
        yield node, True, False, True
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        method = node.func.attr
        is_in_place = any(one.arg == "inplace" and getattr(one.value, "value", True) for one in node.keywords)
        # With its result in use, `add` or `sort` is a library's method that gives a new value.
        if is_in_place or method in _TAKING | _FILLING or (is_statement and method in _ADDING | _SETTING):
            yield node.func.value, False, method in _ADDING | _TAKING, is_statement
    elif isinstance(node, ast.Call) and node.args and (name := getattr(node.func, "id", "")) in _CHANGING_BUILTINS:
        yield node.args[0], False, name == "next", name != "next"


def _environment_use(node: ast.AST, dotted: Dotted) -> tuple[str, bool] | None:
    """The literal name of an environment variable, and whether the node sets it."""
    name: ast.AST | None = None
    if isinstance(node, ast.Subscript) and (dotted(node.value) or "").endswith("environ"):
        name, is_set = node.slice, not isinstance(node.ctx, ast.Load)
    elif isinstance(node, ast.Call) and node.args:
        called = dotted(node.func) or ""
        is_set = called.endswith("environ.setdefault")
        name = node.args[0] if is_set or called.endswith(("getenv", "environ.get")) else None
    return (name.value, is_set) if isinstance(name, ast.Constant) and isinstance(name.value, str) else None

"""Which variables a function changes, as far as its syntax tells."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

# These build on what is there, so a second call gives something else.
_ADDING = {"append", "appendleft", "extend", "insert", "add", "put", "remove", "discard"}
_TAKING = {"pop", "popleft", "popitem", "partial_fit"}
_SETTING = {"update", "clear", "sort", "reverse", "set", "set_params"}
_FITTING = {"fit", "fit_transform", "fit_predict"}
_CHANGING_BUILTINS = ("next", "setattr", "delattr")
_TESTS = (ast.If, ast.Try, ast.IfExp)

Dotted = Callable[[ast.AST], str | None]


def changes_in(nodes: Sequence[ast.AST], parameters: Collection[str], dotted: Dotted) -> dict[str, Any]:
    """Those fields of Facts, from all the nodes of a function, each before those inside it."""
    declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    loads = Counter(node.id for node in names if isinstance(node.ctx, ast.Load))
    own = {*parameters, *(node.id for node in names if not isinstance(node.ctx, ast.Load))} - declared
    aliases = {
        node.targets[0].id: name
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and node.targets[0].id in own
        if (name := dotted(node.value)) and name.partition(".")[0] not in own
    }
    context = _Context(nodes, parameters, dotted)
    changes: dict[tuple[str, bool, bool], None] = {}
    blind: Counter[str] = Counter()  # uses of a name that only lead to a change
    for node in nodes:
        for changed, is_assigned, how, is_blind in _changed_by(node, node in context.statements):
            start = changed
            while (name := dotted(start)) is None and isinstance(start, ast.Subscript | ast.Attribute):
                start = start.value
            binds = is_assigned and changed is start
            if name and not (binds and name in own):
                first, dot, rest = name.partition(".")
                changes[aliases.get(first, first) + dot + rest, binds, context.lingers(node, name, how)] = None
                blind[first] += is_blind and not (binds and not dot)
    variables = [found for node in nodes for found in _environment_uses(node, dotted)]
    returns = any(dotted(node.value) != "self" for node in nodes if isinstance(node, ast.Return) and node.value)
    return {
        "changes": list(changes),
        "unread": [name for name, count in blind.items() if count >= loads[name]],
        "lends": [
            (called, place, name)
            for node in nodes
            if isinstance(node, ast.Call) and (called := dotted(node.func)) and called.partition(".")[0] not in own
            for place, given in (*enumerate(node.args), *((one.arg, one.value) for one in node.keywords))
            if (name := dotted(given)) and name.partition(".")[0] not in own
        ],
        "sets_variables": [name for name, is_set in variables if is_set],
        "reads_variables": [name for name, is_set in variables if not is_set],
        "returns": returns,
        "may_cache": returns and context.has_test,
    }


class _Context:
    """What tells the filling of a cache, and a change that each call makes for itself, from state that builds up."""

    def __init__(self, nodes: Sequence[ast.AST], parameters: Collection[str], dotted: Dotted) -> None:
        self.statements = {node.value for node in nodes if isinstance(node, ast.Expr)}
        self.has_test = any(isinstance(node, _TESTS) for node in nodes)
        self._indexed = {dotted(node.value) for node in nodes if isinstance(node, ast.Subscript)}
        self._searched = {dotted(one) for node in nodes if isinstance(node, ast.Compare) for one in node.comparators}
        self._tested: set[ast.AST] = set()
        self._on_request: set[ast.AST] = set()  # whether they run is up to an argument alone
        self._counting: dict[ast.AST, str | None] = {}  # they store the length of that name, as a vocabulary does
        for node in nodes:
            inner = list(ast.iter_child_nodes(node))
            if isinstance(node, _TESTS) or node in self._tested:
                self._tested.update(inner)
            if node in self._on_request or (isinstance(node, ast.If | ast.IfExp) and _asks(node.test, parameters)):
                self._on_request.update(inner)
            if isinstance(node, ast.Assign):
                self._counting[node.targets[0]] = _measured(node.value, dotted)
            elif isinstance(node, ast.Call) and node.args[1:]:
                self._counting[node] = _measured(node.args[1], dotted)

    def lingers(self, node: ast.AST, name: str, how: str) -> bool:
        if self._counting.get(node) == name or (node in self._on_request and name not in self._searched):
            return True
        if how in _FITTING:
            return self.has_test
        if how == "append":  # a list of one is a way to keep something for later
            return not (node in self._tested and name in self._indexed)
        return how in _ADDING | _TAKING or how in ("next", "+=")


def _asks(test: ast.AST, parameters: Collection[str]) -> bool:
    parts = list(ast.walk(test))
    used = {node.id for node in parts if isinstance(node, ast.Name)}
    return bool(used) and used <= set(parameters) and not any(isinstance(node, ast.Attribute) for node in parts)


def _measured(node: ast.AST, dotted: Dotted) -> str | None:
    """The name whose length an expression is."""
    node = node.left if isinstance(node, ast.BinOp) else node
    is_length = isinstance(node, ast.Call) and dotted(node.func) == "len" and node.args
    return dotted(node.args[0]) if is_length else None  # type: ignore[attr-defined]


def _changed_by(node: ast.AST, is_statement: bool) -> Iterator[tuple[ast.AST, bool, str, bool]]:
    """What is changed, whether it is assigned to, by which operation, and whether nothing of it is read."""
    if isinstance(node, ast.AugAssign):
        yield node.target, True, "+=", False
    elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and not isinstance(node, ast.Tuple | ast.List):
        yield node, True, "=", True
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        method = node.func.attr
        is_in_place = any(one.arg == "inplace" and getattr(one.value, "value", True) for one in node.keywords)
        # With its result in use, `add` or `sort` is a library's method that gives a new value.
        if (
            is_in_place
            or method in (*_TAKING, *_FITTING, "setdefault")
            or (is_statement and method in _ADDING | _SETTING)
        ):
            yield node.func.value, False, method, is_statement
    elif isinstance(node, ast.Call) and node.args and (name := getattr(node.func, "id", "")) in _CHANGING_BUILTINS:
        yield node.args[0], False, name, name != "next"


def _environment_uses(node: ast.AST, dotted: Dotted) -> list[tuple[str, bool]]:
    """The literal names of environment variables, each with whether the node sets it."""
    names: list[Any] = []
    is_set = False
    if isinstance(node, ast.Subscript) and (dotted(node.value) or "").endswith("environ"):
        names, is_set = [node.slice], not isinstance(node.ctx, ast.Load)
    elif isinstance(node, ast.Call):
        called = dotted(node.func) or ""
        is_set = called.endswith(("environ.setdefault", "environ.update"))
        if is_set or called.endswith(("getenv", "environ.get")):
            names = [key for one in node.args[:1] for key in getattr(one, "keys", [one])]
            names += [ast.Constant(one.arg) for one in node.keywords if is_set]
    return [(one.value, is_set) for one in names if isinstance(one, ast.Constant) and isinstance(one.value, str)]

"""Proof that a function only fills a cache: whoever calls it first, every caller gets the same."""

from __future__ import annotations

import ast

from dbnd_like.analysis.trees import Locals, assignments, dotted, names_in, texts_in, walk
from targets.named_tuple import NamedTuple

_SPELLING = ("str", "repr", "tuple", "frozenset", "sorted", "items", "fspath", "resolve")  # they keep keys apart


class Fill(NamedTuple):
    place: ast.expr  # a variable or an attribute
    key: ast.expr | None  # None if the place holds one value
    statement: ast.AST


def fills_in(scope: Locals) -> list[Fill]:
    """Each store that is made only where nothing is stored yet, of a value that depends on nothing but its key."""
    returned = [node.value for node in scope.nodes if isinstance(node, ast.Return)]
    if any(isinstance(one, ast.Constant) and one.value is not None for one in returned):
        return []  # it tells its caller whether it was first
    found = []
    for node in scope.nodes:
        for fill, values in _stores(node):
            root = dotted(fill.place).partition(".")[0]
            is_outside = root not in scope.own or (root in scope.parameters and fill.place is not _bound_by(node))
            if root and is_outside and _is_guarded(fill, scope) and _follows_from_key(fill, values, scope):
                found.append(fill)
    keyed = {dotted(fill.place) for fill in found if fill.key}
    return [fill for fill in found if dotted(fill.place) not in keyed or _is_only_looked_up(fill, scope)]


def completions(fill: Fill, scope: Locals) -> list[ast.AST]:
    """What goes on building the value under the same test, as a singleton's `__new__` does. It can use no argument."""
    if fill.key or scope.parameters[1:] or scope.parameters[:1] not in ([], ["self"], ["cls"]):
        return []
    guards = [node for node in scope.nodes if isinstance(node, ast.If) and fill.statement in node.body]
    inside = walk(*(one for guard in guards if _tests_presence(guard.test, fill, scope) for one in guard.body))
    return [node for node in inside if isinstance(node, ast.Attribute) and dotted(node.value) == dotted(fill.place)]


def _bound_by(node: ast.AST) -> ast.AST | None:
    return next((target for target, _ in assignments(node) if isinstance(target, ast.Name)), None)


def _stores(node: ast.AST) -> list[tuple[Fill, list[ast.expr]]]:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return [
            (Fill(to.value, to.slice, node) if isinstance(to, ast.Subscript) else Fill(to, None, node), [value])
            for to, value in assignments(node)
        ]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr == "setdefault" and len(node.args) == 2:
            return [(Fill(node.func.value, node.args[0], node), node.args[1:])]
        if node.func.attr in ("append", "extend", "update"):
            return [(Fill(node.func.value, None, node), [*node.args, *(one.value for one in node.keywords)])]
    return []


def _is_guarded(fill: Fill, scope: Locals) -> bool:
    if fill.key and isinstance(fill.statement, ast.Call):
        return True
    for node in scope.nodes:
        if isinstance(node, ast.If) and _tests_presence(node.test, fill, scope):
            ends_early = isinstance(node.body[-1], ast.Return) and node.lineno < fill.place.lineno
            if ends_early or fill.statement in walk(node):
                return True
        elif isinstance(node, ast.Try):
            tried = walk(*node.body)
            if dotted(fill.place) in map(dotted, tried) and fill.statement not in tried:
                return True
    return False


def _tests_presence(test: ast.expr, fill: Fill, scope: Locals) -> bool:
    """As `key not in place`, `place is None`, `not place` and `hasattr` do, and no other condition beside it."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _tests_presence(test.operand, fill, scope)
    place = dotted(fill.place)
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In | ast.NotIn):
        return bool(fill.key) and dotted(test.comparators[0]) == place
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], ast.Is | ast.IsNot) and _tests_presence(test.left, fill, scope)
    if isinstance(test, ast.NamedExpr):
        return _tests_presence(test.value, fill, scope)
    if isinstance(test, ast.Call) and dotted(test.func) in ("hasattr", "getattr"):
        return place.rpartition(".")[2] in texts_in(test)
    if isinstance(test, ast.Name) and test.id in scope.own and test.id != place:
        return any(_is_lookup(value, place) for value in scope.values.get(test.id, ()))
    return _is_lookup(test, place)


def _is_lookup(node: ast.AST, place: str) -> bool:
    if isinstance(node, ast.Call):
        return dotted(node.func) == f"{place}.get"
    return dotted(node.value if isinstance(node, ast.Subscript) else node) == place


def _follows_from_key(fill: Fill, values: list[ast.expr], scope: Locals) -> bool:
    place = dotted(fill.place)
    given = _spelled_by(fill.key, scope) if fill.key else set()
    if given is None:
        return False
    settled = {place.partition(".")[0], *given}
    for value in values:
        if _is_lookup(value, place):
            continue
        if place in map(dotted, walk(value)):
            return False
        for name in set(names_in(value)) - settled:
            if name in scope.parameters:
                return False
            settled.add(name)
            values += scope.values.get(name, ()) if name in scope.own else ()
    return True


def _spelled_by(key: ast.expr, scope: Locals) -> set[str] | None:
    """The names whose values can be told from the key; None if working the key out again might have an effect."""
    plain = (ast.Name, ast.Tuple, ast.JoinedStr, ast.FormattedValue, ast.Constant, ast.expr_context, ast.Starred)
    nodes = walk(key)
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    if any(getattr(one, "attr", None) not in _SPELLING and dotted(one) not in _SPELLING for one in callees):
        return None
    if not all(isinstance(node, (*plain, ast.Call)) or node in callees for node in nodes):
        return None
    names = set(names_in(key))
    for name in list(names):
        if (value := scope.only_value(name)) and name not in names_in(value):
            names |= _spelled_by(value, scope) or set()
    return names


def _is_only_looked_up(fill: Fill, scope: Locals) -> bool:
    """Its length, or its other entries, would tell who has called before."""
    place = dotted(fill.place)
    uses = sum(dotted(node) == place and isinstance(getattr(node, "ctx", None), ast.Load) for node in scope.nodes)
    for node in scope.nodes:
        if isinstance(node, ast.Subscript):
            uses -= dotted(node.value) == place and not isinstance(node.ctx, ast.Del)
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is):
            uses -= dotted(node.left if isinstance(node.ops[0], ast.Is) else node.comparators[0]) == place
        elif isinstance(node, ast.Call):
            uses -= dotted(node.func) in (f"{place}.get", f"{place}.setdefault")
    stores = [one for node in scope.nodes for one, _ in assignments(node) if _is_lookup(one, place)]
    return not uses and sum(isinstance(one, ast.Subscript) for one in stores) <= 1

"""What statements do to things outside their function, as far as their syntax tells."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from dbnd_like.analysis.effects import CALLED, CHANGING, puts_out
from dbnd_like.analysis.memos import Fill, completions
from dbnd_like.analysis.trees import Locals, arguments, called_name, dotted, names_in

_SETTER = r"(set|register|add|config|enable|disable|use|.*seed)"
ASSIGNED = "="  # the last step of what `actions` gives for an assignment
IMPORTED = ""  # its first step, if the function imports the name itself


def changes_in(scope: Locals, fills: Sequence[Fill]) -> tuple[list[str], list[str]]:
    """The dotted names that are plainly changed, and the first names of those that nothing else is done with.

    Changes are found by comparing values. These only let a run expect one, so that it need not run a task twice.
    """
    filling = {part for fill in fills for part in (fill.statement, *ast.iter_child_nodes(fill.statement))}
    filling.update(part for fill in fills for part in completions(fill, scope))
    statements = {scope.nodes[0], *(node.value for node in scope.nodes if isinstance(node, ast.Expr))}  # a lambda's too
    changed: list[str] = []
    blind: Counter[str] = Counter()
    for node in scope.nodes:
        if isinstance(node, ast.Call) and node in statements and node not in filling:
            called = node.func
            target = called.value if isinstance(called, ast.Attribute) and called.attr in CHANGING else None
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = None if node in filling else node
        else:
            continue
        if name := target and _start(target):
            changed.append(name)
            blind[name.partition(".")[0]] += target is not node or not isinstance(node, ast.Name)
    loads = _loads(scope.nodes)
    loads.update(_start(node.target).partition(".")[0] for node in scope.nodes if isinstance(node, ast.AugAssign))
    unread = [name for name, count in blind.items() if count >= loads[name] and name not in scope.own]
    return [name for name in dict.fromkeys(changed) if "." in name or name not in scope.own], unread


def _loads(nodes: Sequence[ast.AST]) -> Counter[str]:
    return Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))


def _start(node: ast.AST) -> str:
    while not dotted(node) and isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return dotted(node)


def actions(nodes: Sequence[ast.AST], scope: Locals | None = None) -> list[str]:
    """Dotted names that are called for their effect, or assigned into. Those of a library may set it up."""
    acted_on = list(_acted_on(nodes, scope))
    handles = _only_acted_on(acted_on, nodes) if scope else ()
    return list(dict.fromkeys(filter(None, (_rooted(node, scope, handles) for node in acted_on))))


def doubtful_actions(scope: Locals) -> list[str]:
    """Those on objects that it makes from its variables, or goes on to use, if it puts nothing out.

    Few such objects share their state. But then the function has no other effect, if it is called for one.
    """
    acted_on = list(_acted_on(scope.nodes, scope))
    if any(map(_is_output, acted_on)) or _closed(scope.nodes):
        return []
    sure = {"", *actions(scope.nodes, scope)}
    return [action for action in dict.fromkeys(_rooted(node, scope, None) for node in acted_on) if action not in sure]


def _only_acted_on(acted_on: Sequence[ast.AST], nodes: Sequence[ast.AST]) -> set[str]:
    """Nothing is taken from these variables, so acting on one makes sense only if it shares its state."""
    changed = Counter(_start(one).partition(".")[0] for one in set(acted_on) if not _is_output(one))
    return {name for name, count in _loads(nodes).items() if changed[name] >= count} - _closed(nodes)


def _closed(nodes: Sequence[ast.AST]) -> set[str]:
    return {dotted(node.optional_vars) for node in nodes if isinstance(node, ast.withitem) and node.optional_vars}


def _is_output(action: ast.AST) -> bool:
    """As in `book.save(path)`, or `array[:] = values` for one on disk."""
    if not isinstance(action, ast.Attribute):
        return False
    return isinstance(action.value, ast.Subscript) if action.attr == ASSIGNED else puts_out(action.attr)


def _acted_on(nodes: Sequence[ast.AST], scope: Locals | None) -> Iterator[ast.AST]:
    unread = scope.own.difference(_loads(nodes)) if scope else set()
    for node in nodes:
        is_dropped = isinstance(node, ast.Expr) or (isinstance(node, ast.Assign) and dotted(node.targets[0]) in unread)
        if is_dropped and isinstance(value := getattr(node, "value", None), ast.Call):
            yield value.func
        elif isinstance(node, ast.Call) and dotted(node.func) in ("setattr", "delattr") and node.args:
            yield ast.Attribute(node.args[0], ASSIGNED)
        elif isinstance(node, ast.Call) and re.match(_SETTER, dotted(node.func).rpartition(".")[2]):
            yield node.func
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield ast.Attribute(node, ASSIGNED)


def _rooted(node: ast.AST, scope: Locals | None, handles: Collection[str] | None, via: tuple[str, ...] = ()) -> str:
    """It sees through items and other names for the same thing, which `via` collects.

    It sees through getters too, such as `getcontext()`, and through any call whose result is only acted on. With
    None for `handles`, it sees through every call.
    """
    if isinstance(node, ast.Attribute):
        start = _rooted(node.value, scope, handles, via)
        return start and f"{start}.{node.attr}"
    if isinstance(node, ast.Subscript):
        return _rooted(node.value, scope, handles, via)
    if isinstance(node, ast.Call):
        start = _rooted(node.func, scope, handles, via)
        getters = ("getLogger", "get_logger") if node.args or node.keywords else ("get", "current", "default")
        if called_name(node).startswith(getters):
            return start
        is_of_a_local = scope and not scope.own.isdisjoint(names_in(*arguments(node)))  # as in `Draw(image)`
        is_handle = handles is None or (not is_of_a_local and all(name in handles for name in via))
        return f"{start}.{CALLED}" if start and is_handle else ""
    if not isinstance(node, ast.Name):
        return ""
    if scope and node.id in scope.imports:
        return f"{IMPORTED}.{scope.imports[node.id]}"
    if scope and node.id in scope.own:
        value = scope.only_value(node.id)
        return _rooted(value, scope, handles, (*via, node.id)) if value and len(via) < 3 else ""
    return node.id

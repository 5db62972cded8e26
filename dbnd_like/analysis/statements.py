"""The statements of a module or a function, as plain data that can be remembered between runs."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from typing import Any

from dbnd_like.analysis import trees
from dbnd_like.analysis.changes import actions
from dbnd_like.analysis.facts import Statement
from dbnd_like.analysis.trees import DEFINITIONS
from dbnd_like.fingerprint.values import text_digest

_REPEATING = (ast.For, ast.AsyncFor, ast.While, ast.comprehension)


def of_scope(filename: str, function_line: int) -> list[Statement]:
    """Of the function that starts at that line; of the module if it is 0."""
    tree = trees.parse(filename)
    read = set(trees.names_in(tree))
    if not function_line:
        return _block(tree.body, read)
    functions = (node for node in trees.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return next((_block(node.body, read) for node in functions if trees.first_line(node) == function_line), [])


def texts_between(filename: str, first: int, last: int) -> list[str]:
    """They are never remembered, since they may be secret."""
    constants = (node for node in trees.walk(trees.parse(filename)) if isinstance(node, ast.Constant))
    return [node.value for node in constants if isinstance(node.value, str) and first <= node.lineno <= last]


def _block(nodes: Sequence[Any], read: Collection[str]) -> list[Statement]:
    """`read` has the names that are used anywhere in the file."""
    return [statement for node in nodes if (statement := _statement(node, read))]


def _executed(*roots: ast.AST) -> list[ast.AST]:
    """What runs when the statement does: of a definition, only its decorators."""
    nodes = list(roots)
    for node in nodes:
        if isinstance(node, DEFINITIONS):
            nodes += [one if isinstance(one, ast.Call) else ast.Call(one, [], []) for one in node.decorator_list]
        else:
            nodes += ast.iter_child_nodes(node)
    return nodes


def _calls(nodes: Sequence[ast.AST]) -> list[str]:
    return [name for node in nodes if isinstance(node, ast.Call) and (name := trees.dotted(node.func))]


def _is_handed_over(definition: Any) -> bool:
    return any(getattr(definition, name, ()) for name in ("decorator_list", "bases", "keywords"))


def _statement(node: Any, read: Collection[str]) -> Statement | None:
    """None if it calls nothing, acts on nothing and derives no class, as most do."""
    nodes = _executed(node)
    calls, acted_on = _calls(nodes), actions(nodes)
    defined = [one.name for one in nodes if isinstance(one, DEFINITIONS) and _is_handed_over(one)]
    if not (calls or acted_on or defined):
        return None
    bound = [one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)]
    parts = [] if isinstance(node, DEFINITIONS) else [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = [_block(getattr(part, name, ()), read) for part in parts for name in ("body", "orelse", "finalbody")]
    opened = [item.context_expr for item in getattr(node, "items", ())]
    loops = [node] if any(blocks) else nodes
    return Statement(
        first=trees.first_line(node),
        last=node.end_lineno,
        digest=text_digest(ast.unparse(node)),
        calls=calls,
        actions=acted_on,
        names=sorted({*trees.names_in(node), *(one.name for one in nodes if isinstance(one, DEFINITIONS))}),
        bound=bound,
        unread=[name for name in bound if name not in read],
        defined=defined,
        repeats=any(isinstance(one, _REPEATING) for one in loops),
        is_main_guard=trees.is_main_guard(node),
        opening=_block([ast.copy_location(ast.Expr(one), one) for one in opened if isinstance(one, ast.Call)], read),
        blocks=[block for block in blocks if block],
    )

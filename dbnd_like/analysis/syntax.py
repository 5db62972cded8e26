"""What one function's code says: a digest that ignores layout, and the names that it uses.

Names come from the bytecode, which is what runs. The digest comes from the syntax tree, if that can be had.
"""

from __future__ import annotations

import ast
import dis
import json
from collections.abc import Sequence
from types import CodeType
from typing import Any

from dbnd_like.analysis import trees
from dbnd_like.analysis.changes import actions, changes_in, doubtful_actions
from dbnd_like.analysis.effects import EVALUATING
from dbnd_like.analysis.facts import KEY, Facts, codes_within
from dbnd_like.analysis.memos import fills_in
from dbnd_like.analysis.trees import Function, dotted
from dbnd_like.fingerprint.values import Hasher, text_digest

_TIMERS = {"time", "monotonic", "perf_counter", "default_timer", "now"}
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


def analyse(code: CodeType, function: Function | None) -> Facts:
    named = _names_used(code)
    if function is None:
        return Facts(Hasher().digest(code), methods=named["attributes"], changes=named["assigned"], **named)
    scope = trees.Locals(function)
    fills = fills_in(scope)
    changes, unread = changes_in(scope, fills)
    called = (node.func for node in scope.nodes if isinstance(node, ast.Call))
    return Facts(
        text_digest(_dump(function)),
        methods=list(dict.fromkeys(one.attr for one in called if isinstance(one, ast.Attribute))),
        actions=actions(scope.nodes, scope),
        doubtful_actions=doubtful_actions(scope),
        changes=changes,
        unread=unread,
        fills=[(dotted(fill.place), bool(fill.key)) for fill in fills],
        subtracted=_only_subtracted(scope.nodes),
        **named,
    )


def _only_subtracted(nodes: Sequence[ast.AST]) -> list[str]:
    differences = [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)]
    starts = {
        one.right: one.right.id
        for one in differences
        if isinstance(one.right, ast.Name) and isinstance(one.left, ast.Call) and trees.called_name(one.left) in _TIMERS
    }
    others = {node.id for node in nodes if isinstance(node, ast.Name) and node not in starts} if starts else ()
    return sorted(set(starts.values()).difference(others))


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _dump(function: Function) -> str:
    """The body, the arguments, and those of others' decorators. Defaults count by value, elsewhere."""
    given = function.args
    shape = (len(given.posonlyargs), len(given.args), bool(given.vararg), bool(given.kwarg), type(function).__name__)
    decorators = [one for one in getattr(function, "decorator_list", ()) if isinstance(one, ast.Call)]
    others = [one for one in decorators if trees.called_name(one) not in ("task", "pipeline")]
    hints = [getattr(function, "returns", None), *(one for one in ast.iter_child_nodes(given) if type(one) is ast.arg)]
    pending: list[object] = [trees.body(function), others, hints]
    words = [repr(shape), *trees.parameters(function)]
    for item in pending:
        if isinstance(item, list):
            kept = [one for one in item if not _is_docstring(one)]
            words.append(f"[{len(kept)}")
            pending += kept
        elif isinstance(item, ast.AST):
            words.append(type(item).__name__)
            pending += [getattr(item, field, None) for field in item._fields if field != "kind"]
        else:
            words.append(hex(item) if type(item) is int else repr(item))
    return "\n".join(words)


def _key_at(steps: Sequence[dis.Instruction], index: int, chain: list[str]) -> str:
    """The step for a literal key, as in `x["a"]` and `x.get("a", 1)`, if one is loaded here."""
    key, following = steps[index].argval, steps[index + 1 : index + 3]
    if steps[index].opname not in _CONSTANTS or type(key) not in (str, int) or "." in str(key) or not following:
        return ""
    is_item = _is_subscript(following[0])
    if chain[-1] == "get" and not is_item:
        count = 2 if following[0].opname in _CONSTANTS else 1
        is_item = following[count - 1].opname in ("PRECALL", "CALL") and following[count - 1].arg == count
    return KEY + json.dumps(key) if is_item else ""


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname == "BINARY_OP" and step.argrepr == "[]")


def _names_used(outer: CodeType) -> dict[str, Any]:
    """Those fields of Facts that the bytecode gives."""
    loads: dict[tuple[str, ...], None] = {}
    aliases: dict[str, list[tuple[int, str, list[str]]]] = {}
    attributes: dict[str, None] = {}
    assigned: dict[str, None] = {}
    texts: dict[str, None] = {}
    for code in codes_within(outer):
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "NOP")]
        chain: list[str] = []
        level, module, is_from, key = 0, "", False, ""
        base: list[str] = []
        imported: list[str] | None = None
        for index, step in enumerate(steps):
            operation, operand = step.opname, step.argval
            if key and _is_subscript(step):
                key = ""
                continue
            if operation in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes[operand] = None
                if chain:
                    chain.append(operand)
                continue
            if key := _key_at(steps, index, chain) if chain else "":
                chain.append(key)
                continue
            if chain:
                loads[tuple(chain)] = None
                chain = []
            names = list(operand) if isinstance(operand, tuple) else [operand]
            if operation == "IMPORT_NAME":
                level, module, is_from = steps[index - 2].argval, operand, steps[index - 1].argval is not None
                imported = base = [module if is_from else module.partition(".")[0]]
            elif operation == "IMPORT_FROM":
                imported = [*base, operand]
                base = base if is_from else imported
            elif operation.startswith("STORE_") and imported is not None:
                aliases.setdefault(names[0], []).append((level, module, imported))
                imported = None
            elif operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and operand in outer.co_freevars):
                assigned[operand] = None
            elif (
                operation == "LOAD_CONST"
                and isinstance(operand, str)
                and (operand[:1] == "/" or operand in ("now", "today", "tzlocal()"))
            ):
                texts[operand] = None
            if operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                chain = ["global", operand]
            elif "LOAD_FAST" in operation or (operation.startswith("LOAD_") and operation.endswith("DEREF")):
                if operation.startswith("LOAD_FAST") and len(names) == 2:
                    loads["local", names[0]] = None
                is_free = operation.endswith("DEREF") and operand in outer.co_freevars
                chain = ["closure" if is_free else "local", names[-1]]
    imports = [
        [level, module, [*start, *use[2:]], ".".join(use[1:])]
        for alias, origins in aliases.items()
        for level, module, start in origins
        # An import that is never used is there for what the module does when it loads.
        for use in [load for load in loads if load[1] == alias] or [("local", alias)]
    ]
    evaluates = sorted(EVALUATING.intersection([*attributes, *(load[-1] for load in loads)]))
    return {
        "evaluates": evaluates,
        "globals": [".".join(load[1:]) for load in loads if load[0] == "global"],
        "closure": [".".join(load[1:]) for load in loads if load[0] == "closure"],
        "imports": imports,
        "attributes": list(attributes),
        "assigned": list(assigned),
        "texts": list(texts),
    }

"""What one function's code says: a digest that ignores layout, and the names that it uses.

Names come from the bytecode, which is what runs. The digest comes from the syntax tree, but only from source that
compiles to that very bytecode; a file may have been edited since it was imported.
"""

from __future__ import annotations

import ast
import dis
import json
import linecache
import tokenize
from types import CodeType
from typing import Any

from dbnd_like.analysis.changes import changes_in
from dbnd_like.analysis.effects import may_name_file
from dbnd_like.analysis.facts import Facts, codes_within
from dbnd_like.fingerprint.values import Hasher, text_digest

_FUTURE_ANNOTATIONS = 0x1000000
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_EVALUATING = {
    "query", "eval", "evaluate", "sql", "ols", "wls", "glm", "logit", "mixedlm", "from_formula", "dmatrix", "dmatrices",
}  # fmt: skip
_PATH_KEYWORDS = ("source", "path", "file", "where", "uri", "filename", "query", "dest")
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class SourceFiles:
    """Parses each file once."""

    def __init__(self) -> None:
        self._parsed: dict[tuple[str, int], tuple[ast.Module, dict[int, list[Function]], set[CodeType]] | None] = {}

    def analyse(self, code: CodeType) -> Facts:
        named, nodes = _names_used(code), self._nodes(code)
        if len(nodes) != 1:  # lambdas on one line cannot be told apart by position
            changes = [(name, True, False) for name in named["assigned"]]
            return Facts(Hasher().digest(code), methods=named["attributes"], changes=changes, **named)
        inner = [node for statement in _body(nodes[0]) for node in _walk(statement)]
        calls, methods, passed = _call_sites(nodes[0], inner)
        sites = json.dumps([calls, passed]) if calls or passed else ""
        changed = changes_in(inner, [one.arg for one in _arguments(nodes[0])], _dotted)
        return Facts(text_digest(_dump(nodes[0])), sites=sites, methods=methods, **named, **changed)

    def _nodes(self, code: CodeType) -> list[Function]:
        key = (code.co_filename, code.co_flags & _FUTURE_ANNOTATIONS)
        if key not in self._parsed:
            self._parsed[key] = _parse(*key)
        if (parsed := self._parsed[key]) is None:
            return []
        tree, by_line, compiled = parsed
        if code not in compiled:  # a notebook compiles each statement alone
            alone = [one for one in tree.body if code.co_firstlineno <= (one.end_lineno or 0)][:1]
            if code not in _compiled(ast.Module(alone, []), *key):
                return []
        return [one for one in by_line.get(code.co_firstlineno, ()) if getattr(one, "name", "<lambda>") == code.co_name]


def _parse(filename: str, flags: int) -> tuple[ast.Module, dict[int, list[Function]], set[CodeType]] | None:
    try:
        try:
            with tokenize.open(filename) as file:
                source = file.read()
        except OSError:
            source = "".join(linecache.getlines(filename))
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    by_line: dict[int, list[Function]] = {}
    for node in _walk(tree):
        if isinstance(node, _FUNCTIONS):
            by_line.setdefault(min(one.lineno for one in (node, *getattr(node, "decorator_list", ()))), []).append(node)
    return tree, by_line, _compiled(tree, filename, flags)


def _walk(root: ast.AST) -> list[ast.AST]:
    nodes = [root]
    for node in nodes:
        nodes += ast.iter_child_nodes(node)
    return nodes


def _compiled(tree: ast.Module, filename: str, flags: int) -> set[CodeType]:
    try:
        return set(codes_within(compile(tree, filename, "exec", flags, dont_inherit=True)))
    except (SyntaxError, RecursionError):
        return set()


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _arguments(function: Function) -> list[ast.arg]:
    given = function.args
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, (given.vararg, given.kwarg))]


def _body(function: Function) -> list[Any]:
    return function.body if isinstance(function.body, list) else [function.body]


def _dump(function: Function) -> str:
    """The body, the argument names, and the arguments of others' decorators. Defaults count by value, elsewhere."""
    given = function.args
    shape = (len(given.posonlyargs), len(given.args), bool(given.vararg), bool(given.kwarg), type(function).__name__)
    decorators = [one for one in getattr(function, "decorator_list", ()) if isinstance(one, ast.Call)]
    others = [one for one in decorators if (_dotted(one.func) or "").rpartition(".")[2] not in ("task", "pipeline")]
    pending: list[Any] = [_body(function), others]
    words = [repr(shape), *(argument.arg for argument in _arguments(function))]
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
        level, module, is_from = 0, "", False
        base: list[str] = []
        imported: list[str] | None = None
        for index, step in enumerate(steps):
            operation, operand = step.opname, step.argval
            if operation in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes[operand] = None
                if chain:
                    chain.append(operand)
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
                if operation.startswith("LOAD_FAST_LOAD"):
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
    evaluates = sorted(_EVALUATING.intersection([*attributes, *(load[-1] for load in loads)]))
    return {
        "evaluates": evaluates,
        "strings": [one for code in codes_within(outer) for one in code.co_consts if evaluates and type(one) is str],
        "globals": [".".join(load[1:]) for load in loads if load[0] == "global"],
        "closure": [".".join(load[1:]) for load in loads if load[0] == "closure"],
        "imports": imports,
        "attributes": list(attributes),
        "assigned": list(assigned),
        "texts": list(texts),
    }


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        start = _dotted(node.value)
        return start and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _call_sites(function: Function, nodes: list[ast.AST]) -> tuple[dict[str, Any], list[str], list[Any]]:
    """`calls`, `methods` and `passed`, as in Facts."""
    parameters = {argument.arg for argument in _arguments(function)}

    stores = [node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)]
    stores += [node.arg for node in nodes if isinstance(node, ast.arg)]
    stores += [name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names]
    assigned_once = {
        node.targets[0].id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Name)
        and stores.count(node.targets[0].id) == 1
    }

    def template(node: ast.AST | None) -> Any:
        if isinstance(node, ast.Constant):
            return ["text", node.value] if isinstance(node.value, str) else None
        if isinstance(node, ast.FormattedValue):
            return template(node.value) if node.conversion == -1 and node.format_spec is None else None
        if isinstance(node, ast.Call) and _dotted(node.func) in ("str", "Path", "os.fspath") and len(node.args) == 1:
            return template(node.args[0])
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div)):
            pieces = [
                template(one) for one in (node.values if isinstance(node, ast.JoinedStr) else (node.left, node.right))
            ]
            return ["/" if isinstance(getattr(node, "op", None), ast.Div) else "+", *pieces] if all(pieces) else None
        if isinstance(node, ast.Call) and _dotted(node.func) == "os.path.join":
            pieces = [template(one) for one in node.args]
            return ["/", *pieces] if all(pieces) else None
        name = _dotted(node) if node else None
        if name in assigned_once and name not in parameters:
            value = assigned_once.pop(name)  # out of reach meanwhile, in case it names itself
            found, assigned_once[name] = template(value), value
            return found
        if name is None or name.partition(".")[0] in stores:
            return None
        if name.partition(".")[0] in parameters:
            return None if "." in name else ["parameter", name]
        return ["global", name]

    calls: dict[str, list[Any]] = {}
    called, passed = set(), {}
    for node in nodes:
        if isinstance(node, ast.Call):
            called.add(id(node.func))
            for found in filter(None, map(template, [*node.args, *(one.value for one in node.keywords)])):
                if found[0] != "text" or may_name_file(found[1]):
                    passed[repr(found)] = found
            keyword = next((one.value for one in node.keywords if one.arg in _PATH_KEYWORDS), None)
            site = [template(keyword or next(iter(node.args[position:]), None)) for position in (0, 1)]
            for name in (_dotted(node.func), isinstance(node.func, ast.Attribute) and f".{node.func.attr}"):
                if name:
                    calls.setdefault(name, []).append(site)
    methods = [name[1:] for name in calls if name.startswith(".")]
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and id(node) not in called:
            calls.pop(_dotted(node) or "", None)
    return {name: sites for name, sites in calls.items() if all(map(any, sites))}, methods, list(passed.values())

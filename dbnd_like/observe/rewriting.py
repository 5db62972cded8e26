"""Project code, compiled again so that it reports what no audit event shows. Its lines and its effects stay the same.

    lib.load(path)   becomes   lib.load(notes.handed(path, site))
    cached(key)      becomes   notes.got(cached, cached(key))

Calls that are sure to stay in Python are left alone, so that tight loops run as fast as they did.
"""

from __future__ import annotations

import ast
import builtins
import collections
import copy
import functools
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

from dbnd_like.analysis import caches, effects, trees
from dbnd_like.analysis.facts import codes_within
from dbnd_like.analysis.memos import Fill, fills_in
from dbnd_like.analysis.names import library_of, resolve
from dbnd_like.analysis.pieces import ABSENT
from dbnd_like.analysis.trees import Function, Locals, Unit, called_name, dotted
from dbnd_like.fingerprint import values
from dbnd_like.fingerprint.values import is_code
from dbnd_like.observe import notes
from dbnd_like.project import origins

Codes = dict[types.CodeType, types.CodeType]
_PLACEHOLDER = "<dbnd_like.observe.notes>"  # a constant, so that no namespace of the user's gains a name
_PLAIN_METHODS = {name for cls in (list, dict, set, str, bytes, collections.deque, re.Pattern) for name in dir(cls)}
_MAPPING = {"map", "imap", "imap_unordered", "starmap", "apply", "applymap", "map_elements", "submit", "partial"}


def rewritten(unit: Unit, namespace: Mapping[str, Any], *, is_native: bool) -> Codes:
    """The code of the unit's functions, and what stands in for it. `is_native`: any call may reach a library's."""
    tree = trees.copied(unit.tree)
    for function in _outermost_functions(tree):
        _Rewriter(function, namespace, is_native).visit(function)
    return ready(recompiled(unit, tree))


def recompiled(unit: Unit, tree: ast.Module) -> Codes:
    """What a changed copy of the unit's tree makes of each function. It can be stored, but not yet run."""
    changed = unit._replace(tree=ast.fix_missing_locations(tree)).compiled()
    pairs = zip(codes_within(unit.compiled()), codes_within(changed), strict=True)
    return {old: new for old, new in pairs if old != new}


def ready(codes: Codes) -> Codes:
    found = {old: _with_notes(new) for old, new in codes.items()}
    for old, new in found.items():
        pairs = zip(codes_within(old), codes_within(new), strict=True)
        values.rewritten.update({id(inner): (inner, written) for written, inner in pairs})
    return found


def report_through(note: str, call: ast.Call) -> None:
    """Pass the call's result through a function of `notes`."""
    wrapped = _note(note, copy.copy(call))
    call.func, call.args, call.keywords = wrapped.func, wrapped.args, []


def _outermost_functions(node: ast.AST) -> Iterator[Function]:
    for inner in ast.iter_child_nodes(node):
        yield from [inner] if isinstance(inner, Function) else _outermost_functions(inner)


def _with_notes(code: types.CodeType) -> types.CodeType:
    def swapped(constant: object) -> object:
        if type(constant) is types.CodeType:
            return _with_notes(constant)
        return notes if type(constant) is str and constant == _PLACEHOLDER else constant

    return code.replace(co_consts=tuple(map(swapped, code.co_consts)))


def _note(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), name, ast.Load()), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, outermost: Function, namespace: Mapping[str, Any], is_native: bool) -> None:
        self._scope = Locals(outermost)
        self._namespace = namespace
        self._is_native = is_native
        self._functions: list[str] = []
        self._is_cached = False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        fills, outer = fills_in(Locals(node)), self._is_cached
        looks = [_looked_up(fill) for fill in fills]
        decorators = [self._value(getattr(one, "func", one)) for one in node.decorator_list]
        self._is_cached = any(one is functools.cache or one is functools.lru_cache for one in decorators)
        self._functions.append(node.name)
        self.generic_visit(block := ast.Module(node.body, []))
        node.body = block.body
        self._functions.pop()
        if any(one is functools.cached_property for one in decorators):
            owner = ast.Name(trees.parameters(node)[0], ast.Load())
            for inner in trees.walk(node):
                if isinstance(inner, ast.Return) and inner.value:
                    inner.value = _note("kept", owner, ast.Constant(node.name), inner.value)
        has_docstring = ast.get_docstring(node) is not None
        if looks or self._is_cached:
            node.body.insert(has_docstring, ast.copy_location(ast.Expr(_note("begin")), node.body[-1]))
        if looks:
            guarded = ast.copy_location(ast.Try(node.body[has_docstring:], [], [], looks), node.body[-1])
            node.body[has_docstring:] = [guarded]
        self._is_cached = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef  # type: ignore[assignment]

    def visit_Import(self, node: ast.Import) -> ast.AST | list[ast.AST]:
        return [node, ast.copy_location(ast.Expr(_note("imported")), node)] if self._is_native else node

    visit_ImportFrom = visit_Import  # type: ignore[assignment]

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_wrapped = isinstance(node.ctx, ast.Load) and notes.reporting(value := self._value(node)) is not value
        return ast.copy_location(_note("reporting", node), node) if is_wrapped else node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if self._is_cached and node.value:
            node.value = _note("made", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee, name, is_noted = self._value(node.func), called_name(node), self._may_be_native(node)
        passed = [self._library(one) for one in node.args[:1] if name in _MAPPING and is_code(self._value(one))]
        passed = [(package, names) for package, names in passed if package and self._opens_unseen(package, names[-1:])]
        name = "".join(passed[0][1][-1:]) if passed else name
        texts = {one.value for one in trees.arguments(node) if isinstance(one, ast.Constant)}
        writes = bool(effects.writes(name) or texts & effects.WRITE_MODES) and not texts & effects.APPEND_MODES
        site = ast.Constant((name, writes, node.lineno, node.col_offset))  # type: ignore[arg-type]
        self.generic_visit(node)
        if name in effects.TIME_PARSERS:  # where a literal "now" goes is known from the code
            node.args = [_parsed_as_time(one) for one in node.args]
            for keyword in node.keywords:
                keyword.value = _parsed_as_time(keyword.value)
        if is_noted or passed:
            node.args = [self._handed(one, site, "mapped" if passed else "handed") for one in node.args]
            for keyword in node.keywords:
                keyword.value = self._handed(keyword.value, site, "handed")
        if passed and isinstance(node.func, ast.Attribute) and not is_code(self._value(node.func.value)):
            node.func.value = self._handed(node.func.value, site, "mapped")
        if caches.is_cache(callee) and name not in self._functions:
            return ast.copy_location(_note("got", copy.copy(node.func), node), node)
        return node

    def _handed(self, node: ast.expr, site: ast.Constant, note: str) -> ast.expr:
        if isinstance(node, ast.Starred):  # it is used up at once anyway
            members = ast.copy_location(ast.Tuple([node], ast.Load()), node)
            return ast.copy_location(ast.Starred(self._handed(members, site, note), ast.Load()), node)
        is_no_path = isinstance(node, ast.Constant) and not isinstance(node.value, str | bytes)
        if is_no_path or isinstance(node, ast.Lambda | ast.Compare | ast.UnaryOp):
            return node
        return ast.copy_location(_note(note, node, site), node)

    def _may_be_native(self, call: ast.Call) -> bool:
        name = called_name(call)
        if name in effects.EVALUATING or effects.loads_unseen(name):
            return True
        if not self._is_native:
            return False
        package, names = self._library(call.func)
        if package:
            return self._opens_unseen(package, names[-1:])
        if is_code(callee := self._value(call.func)):  # the project's own, whose calls are noted where they are
            return not (isinstance(callee, types.FunctionType) or _has_no_native_base(callee))
        if not isinstance(call.func, ast.Attribute):
            return True
        origin = self._origin(call.func.value)
        return not effects.is_watched(origin) if origin else name not in _PLAIN_METHODS

    def _opens_unseen(self, package: str, names: list[str]) -> bool:
        return not effects.is_watched(package) or any(map(effects.loads_unseen, names))

    def _origin(self, node: ast.expr) -> str:
        """The package that made the object of a method, if that is plain to see."""
        made = self._scope.only_value(node.id) or node if isinstance(node, ast.Name) else node
        if isinstance(made, ast.List | ast.Dict | ast.Set | ast.Constant | ast.JoinedStr | ast.ListComp):
            return "builtins"
        if isinstance(made, ast.Call):
            package, names = self._library(made.func)
            is_sure = not effects.is_watched(package) or names[-1:] in (["open"], ["writer"], ["DictWriter"])
            return package if is_sure else ""
        value = self._value(made)
        package = "" if value is ABSENT else effects.package_of(type(value).__module__)
        return package if package == "builtins" or not effects.is_watched(package) else ""

    def _value(self, node: ast.expr) -> Any:
        """What a dotted name stands for, as far as modules lead."""
        name = dotted(node)
        first = name.partition(".")[0]
        if not name or first in self._scope.own or first in self._scope.imports:
            return ABSENT
        value, rest = resolve(name, self._namespace if first in self._namespace else vars(builtins))
        for step in rest:
            value = vars(value).get(step, ABSENT) if isinstance(value, types.ModuleType) else ABSENT
        return value

    def _library(self, node: ast.expr) -> tuple[str, list[str]]:
        first, dot, rest = dotted(node).partition(".")
        if first in self._scope.imports:
            return library_of(f".{self._scope.imports[first]}{dot}{rest}", {})
        if not first or first in self._scope.own:
            return "", []
        return library_of(dotted(node), self._namespace if first in self._namespace else vars(builtins))


def _has_no_native_base(cls: object) -> bool:
    if not isinstance(cls, type):
        return False
    others = [base for base in (*cls.__mro__, type(cls)) if not origins.is_project_class(base)]
    return all(effects.package_of(base.__module__) in effects.STATELESS for base in others)


def _parsed_as_time(node: ast.expr) -> ast.expr:
    return (
        node if isinstance(node, ast.Constant | ast.Starred) else ast.copy_location(_note("parsed_as_time", node), node)
    )


def _looked_up(fill: Fill) -> ast.stmt:
    """A statement that reports the entry of a memo, if there is one by now."""
    place, key = copy.deepcopy(fill.place), copy.deepcopy(fill.key)
    place.ctx = ast.Load()  # type: ignore[attr-defined]
    owner = place.value if isinstance(place, ast.Attribute) else ast.Constant(None)
    name = ast.Constant(dotted(place).rpartition(".")[2])
    call = _note("looked_up", owner, name, place, key) if key else _note("kept", owner, name, place)
    return ast.Try([ast.Expr(call)], [ast.ExceptHandler(None, None, [ast.Pass()])], [], [])

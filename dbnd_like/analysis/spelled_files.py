"""The files that a task's code spells out in full, and which of them it looks set to change.

This only lets workers keep such tasks in order from the start. What a task really does is seen as it runs.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from dbnd_like.analysis import effects, trees
from dbnd_like.analysis.names import cells_of, library_of, resolve
from dbnd_like.analysis.pieces import ABSENT, Body, CodeFingerprint, part_of
from dbnd_like.analysis.trees import Locals, SourceFiles, called_name, dotted
from dbnd_like.fingerprint.values import as_written
from targets.named_tuple import NamedTuple

_JOINING = {"Path", "join", "str", "fspath"}
_CHANGING_ITSELF = {"write_text", "write_bytes", "unlink", "touch", "rmdir", "symlink_to", "rename"}  # of a Path
_CHANGING_FIRST = {"remove", "unlink", "rmtree", "rmdir", "rename", "replace", "move"}  # of os and shutil
_CHANGING_SECOND = {"rename", "replace", "move", "copy", "copy2", "copyfile", "copytree", "symlink"}
_LISTING = {"iterdir", "listdir", "scandir", "walk", "glob", "rglob"}
_SAVING = re.compile(r"(write|save|dump|export|sink|to_)\w*|\w*(write|save)")
_TESTING = {"exists", "is_file", "isfile", "is_dir", "isdir"}
_TAKING_CONTENT = {"write", "writelines", "writerow", "writestr", "dumps"}
_HAS_ENDING = re.compile(r"[\w ./\\:-]*\w\.[A-Za-z]\w{0,11}")
_CHANGING_SQL = re.compile(r"(?i)\s*(insert|update|delete|create|drop|replace|alter)\s")
_DATABASE_ENDINGS = (".db", ".sqlite", ".sqlite3", ".duckdb")
_DEEPEST = 8


class Paths(NamedTuple):
    """All absolute."""

    named: set[str]
    changed: set[str]
    listed: set[str]  # folders


class _Mention(NamedTuple):
    node: ast.expr
    scope: Locals
    namespace: Mapping[str, Any]
    is_of_task: bool  # so that the call's arguments are its parameters
    call: ast.Call


class SpelledFiles:
    """Of one task."""

    def __init__(self, code: CodeFingerprint, sources: SourceFiles) -> None:
        own = [root.func for root in code.roots if type(root) is Body]
        functions = [(func, sources.function(as_written(func.__code__))) for func, _ in code.functions]
        found = [(func, node) for func, node in functions if node]
        texts = trees.texts_in(*(node for _, node in found))
        has_frames = any(effects.of_method(name) for _, piece in code.functions for name in piece.facts.methods)
        self._changes_tables = has_frames or any(map(_CHANGING_SQL.match, texts))
        found = [(func, node) for func, node in found if func in own or not _keeps_a_cache(node)]
        mentions = [one for func, node in found for one in _mentions(func, node, func in own)]
        self._results = [one for func, node in found if func in own for one in _results(func, node)]
        self.may_write = any(_may_write(one.call) for one in mentions)  # whatever the name
        self._paths = Paths(set(), set(), set())
        self._by_arguments = [one for one in mentions if not self._add(one, {}, self._paths) and one.is_of_task]

    def of_call(self, arguments: Mapping[str, str]) -> Paths:
        """For a call with these texts and paths."""
        if not (arguments and self._by_arguments):
            return self._paths
        paths = Paths(*map(set, self._paths))
        for mention in self._by_arguments:
            self._add(mention, arguments, paths)
        return paths

    def result_of(self, arguments: Mapping[str, str]) -> str | None:
        """The text or the path that such a call returns, if that is spelled out."""
        texts = {_text(one.node, one, arguments, _DEEPEST) for one in self._results}
        return texts.pop() if len(texts) == 1 else None

    def _add(self, mention: _Mention, arguments: Mapping[str, str], paths: Paths) -> bool:
        """Says whether its text is known."""
        node = mention.node
        text = _text(node, mention, arguments, _DEEPEST)
        if text:
            paths.named.add(path := os.path.abspath(text))
            if "*" in text:
                paths.listed.add(os.path.dirname(path.partition("*")[0]))
            elif called_name(mention.call) in _LISTING:
                paths.listed.add(path)
            elif self._is_changed(mention, text):
                paths.changed.add(path)
        elif isinstance(node, ast.JoinedStr | ast.BinOp):  # the folder may be spelled out
            first = node.left if isinstance(node, ast.BinOp) else next(iter(node.values), node)
            if start := _text(first, mention, arguments, _DEEPEST):
                paths.named.add(os.path.abspath(start))
        return text is not None

    def _is_changed(self, mention: _Mention, text: str) -> bool:
        call, name = mention.call, called_name(mention.call)
        package = dotted(call.func).partition(".")[0]
        constants = {one.value for one in trees.arguments(call) if isinstance(one, ast.Constant)}
        is_owner = mention.node is getattr(call.func, "value", None)
        is_mode, has_ending = text in effects.WRITE_MODES | effects.APPEND_MODES, bool(_HAS_ENDING.fullmatch(text))
        is_first = (is_owner and name == "open") or (mention.node in call.args[:1] and not is_mode)
        if is_first and ("open" in name or has_ending):
            if constants & effects.APPEND_MODES:
                return not effects.is_log(text)
            if constants & effects.WRITE_MODES:
                return True
        if is_owner:
            return name in _CHANGING_ITSELF
        if package in ("os", "shutil") or name == "rmtree":
            place = call.args.index(mention.node) if mention.node in call.args else -1
            return (place == 0 and name in _CHANGING_FIRST) or (place == 1 and name in _CHANGING_SECOND)
        if self._changes_tables and text.endswith(_DATABASE_ENDINGS):  # it may reach `connect` through any helper
            return True
        if name == "connect":  # DuckDB locks its file even to read
            is_locked = package == "duckdb" and not any(one.arg == "read_only" for one in call.keywords)
            return has_ending and "://" not in text and (self._changes_tables or is_locked)
        if not _SAVING.fullmatch(name) or name in _TAKING_CONTENT | _CHANGING_ITSELF:
            return False
        is_of_library = library_of(dotted(call.func) or name, mention.namespace)[0] and package not in mention.scope.own
        is_path = name == "save_pretrained" or (is_of_library and not name.startswith("to_"))
        return has_ending or (mention.node in call.args[:2] and bool(is_path))


def _may_write(call: ast.Call) -> bool:
    return effects.writes(called_name(call)) or called_name(call) in _CHANGING_SECOND


def _keeps_a_cache(helper: trees.Function) -> bool:
    """It makes a file only if that is missing, so that all who call it can mostly run side by side."""
    for node in [node for node in trees.walk(helper) if isinstance(node, ast.If)]:
        if any(isinstance(one, ast.Call) and called_name(one) in _TESTING for one in trees.walk(node.test)):
            guarded = trees.walk(*node.body, *node.orelse)
            if any(isinstance(one, ast.Return) or (isinstance(one, ast.Call) and _may_write(one)) for one in guarded):
                return True
    return False


def _results(func: FunctionType, function: trees.Function) -> list[_Mention]:
    scope, namespace = Locals(function), {**func.__globals__, **cells_of(func)}
    values = [node.value for node in scope.nodes if isinstance(node, ast.Return) and node.value]
    return [_Mention(value, scope, namespace, True, ast.Call(value, [], [])) for value in values]


def _mentions(func: FunctionType, function: trees.Function, is_of_task: bool) -> Iterator[_Mention]:
    scope, namespace = Locals(function), {**func.__globals__, **cells_of(func)}
    # A task that waits for a file must not hold up the one that makes it.
    polling = set(trees.walk(*(node.test for node in scope.nodes if isinstance(node, ast.While))))
    for call in scope.nodes:
        if isinstance(call, ast.Call) and call not in polling:
            owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
            yield from (_Mention(one, scope, namespace, is_of_task, call) for one in (*owner, *trees.arguments(call)))


def _text(node: ast.expr, mention: _Mention, arguments: Mapping[str, str], depth: int) -> str | None:
    """What an expression of literals, constants and arguments spells; None for any other."""
    scope, first = mention.scope, dotted(node).partition(".")[0]
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else None
    if first and first not in scope.own:
        value, steps = resolve(dotted(node), mention.namespace)
        for step in steps:
            value = ABSENT if value is ABSENT else part_of(value, step)
        return os.fsdecode(value) if isinstance(value, str | os.PathLike) else None
    if isinstance(node, ast.Name) and node.id in scope.parameters:
        return arguments.get(node.id)
    parts, join = _parts(node, scope)
    texts = [_text(part, mention, arguments, depth - 1) for part in parts if depth]
    return join.join(filter(None, texts)) if texts and None not in texts else None


def _parts(node: ast.expr, scope: Locals) -> tuple[list[ast.expr], str]:
    """What it is put together from, and what stands between them."""
    if isinstance(node, ast.Name) and (value := scope.only_value(node.id)):
        return [value], ""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Add):
        return [node.left, node.right], "/" if isinstance(node.op, ast.Div) else ""
    if isinstance(node, ast.JoinedStr):
        return node.values, ""
    if isinstance(node, ast.FormattedValue):
        return [node.value], ""
    return (node.args, "/") if isinstance(node, ast.Call) and called_name(node) in _JOINING else ([], "")

"""Readings of the clock that a library takes for a task, as it must to say "three days ago".

`datetime.now` raises no event, so the library's few functions that call it are compiled again to report each reading.
"""

from __future__ import annotations

import ast
import base64
import json
import marshal
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dbnd_like.analysis import clock, trees
from dbnd_like.analysis.effects import CLOCK_NAMES
from dbnd_like.analysis.facts import codes_within
from dbnd_like.fingerprint.files import stamp
from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.values import as_written, text_digest
from dbnd_like.observe import hooks, rewriting

# A reading that goes straight into a field of such a name only says when the work was done.
_STAMP = re.compile(r"(?i)creat|modif|updat|complet|finish|stamp|(time|date)_?(start|end)|(start|end)(ed|_?time)")
_INNER_FUNCTIONS = ("__func__", "fget", "__wrapped__")


class LibraryClocks:
    """Serves one run. Compiling takes long, so what a module needs is remembered."""

    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        self._seen: set[str] = set()

    def watch(self, packages: Iterable[str]) -> None:
        """As far as they have been imported."""
        wanted = set(packages)
        fresh: dict[str, list[str]] = {}
        for name in sys.modules.keys() - self._seen:
            if (package := name.partition(".")[0]) in wanted:
                fresh.setdefault(package, []).append(name)
        for package, names in fresh.items():
            self._seen.update(names)
            self._watch_modules(package, [name for name in names if type(sys.modules.get(name)) is ModuleType])

    def _watch_modules(self, package: str, names: list[str]) -> None:
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        entry = f"clocks:1:{package}:{text_digest(sys.version + stamp(file))}"
        known: dict[str, str] = json.loads(self._memo.recall(entry) or "{}")
        if new := [name for name in names if name not in known]:
            known.update({name: _encoded(_reporting_code(sys.modules[name])) for name in new})
            self._memo.remember(entry, json.dumps(known))
        for name in filter(known.get, names):
            codes = rewriting.ready(dict(marshal.loads(base64.b64decode(known[name]))))
            for func in _functions_of(sys.modules[name]):
                if func.__code__ in codes:
                    hooks.swap(func, codes[func.__code__])


def _encoded(codes: dict[CodeType, CodeType]) -> str:
    return base64.b64encode(marshal.dumps(list(codes.items()))).decode() if codes else ""


def _functions_of(module: ModuleType) -> Iterator[FunctionType]:
    """Those that it defines, as methods too, and inside wrappers."""
    namespace = vars(module)
    pending: list[Any] = list(namespace.values())
    seen: set[int] = set()
    for one in pending:
        cls = type(one)
        if id(one) in seen:
            continue
        seen.add(id(one))
        if cls is FunctionType:
            if one.__globals__ is namespace:
                yield one
            pending += vars(one).values()
        elif cls in (staticmethod, classmethod, property):
            pending += (getattr(one, name, None) for name in _INNER_FUNCTIONS)
        elif issubclass(cls, type) and type.__getattribute__(one, "__module__") == module.__name__:
            pending += vars(one).values()


def _reporting_code(module: ModuleType) -> dict[CodeType, CodeType]:
    codes = list(filter(_may_read, [as_written(func.__code__) for func in _functions_of(module)]))
    if not codes:
        return {}
    unit = trees.Unit(trees.parse(codes[0].co_filename), codes[0].co_filename, 0)
    tree = trees.copied(unit.tree)
    lines = {code.co_firstlineno for code in codes}
    functions = [one for one in trees.walk(tree) if isinstance(one, trees.Function) and trees.first_line(one) in lines]
    readings = [reading for function in functions for reading in _deciding_readings(function)]
    for reading in readings:
        rewriting.report_through("library_read_clock", reading)
    return {old: new for old, new in rewriting.recompiled(unit, tree).items() if old in codes} if readings else {}


def _deciding_readings(function: trees.Function) -> list[ast.Call]:
    without_stamps = trees.copied(function)
    vars(without_stamps)["name"] = ""  # or one called `now` would seem to call itself
    for name, value in [field for node in trees.walk(without_stamps) for field in _fields(node)]:
        for call in filter(_is_reading, trees.walk(value) if _STAMP.search(name) else ()):
            vars(call).update(func=ast.Name("stamp", ast.Load()), args=[])
    places = {_place(node) for node in trees.walk(without_stamps) if _is_reading(node)}
    if not (places and clock.first_use([clock.Reader(without_stamps, ("time.time", "time"), True, "here")])):
        return []
    return [node for node in trees.walk(function) if isinstance(node, ast.Call) and _place(node) in places]


def _is_reading(node: ast.AST) -> bool:
    """Seconds since 1970 mostly serve to time something, but not whole ones."""
    if not isinstance(node, ast.Call):
        return False
    is_whole_seconds = trees.called_name(node) == "int" and ast.unparse(node) in ("int(time.time())", "int(time())")
    return is_whole_seconds or trees.called_name(node) in CLOCK_NAMES


def _may_read(code: CodeType) -> bool:
    names = {name for one in codes_within(code) for name in one.co_names}
    return not CLOCK_NAMES.isdisjoint(names) or {"int", "time"} <= names


def _place(call: Any) -> tuple[int, int]:
    return call.end_lineno, call.end_col_offset


def _fields(node: ast.AST) -> list[tuple[str, ast.expr]]:
    """The attributes, keywords or keys that a node gives values to."""
    if isinstance(node, ast.keyword):
        return [(node.arg or "", node.value)]
    if isinstance(node, ast.Dict):
        return [(str(getattr(key, "value", "")), value) for key, value in zip(node.keys, node.values, strict=True)]
    return [(target.attr, value) for target, value in trees.assignments(node) if isinstance(target, ast.Attribute)]

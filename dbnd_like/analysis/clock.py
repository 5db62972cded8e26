"""Where readings of the clock go.

A reading is harmless where it ends in a message or a metric, or is subtracted from another. It is followed through
variables and through the project's functions, which are told apart by name alone. Anywhere else it may decide a result.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

from dbnd_like.analysis import trees
from dbnd_like.analysis.effects import CLOCK_NAMES, MESSAGES, TIME_PARSERS
from dbnd_like.analysis.trees import Function, Locals, called_name, dotted

_MESSAGES = {*MESSAGES, "echo", "secho", "log_metric", "log_metrics", "set_description", "set_postfix"}
_CONVERSIONS = {"int", "float", "round", "timestamp", "fromtimestamp"}
_FORMATTING = {"str", "repr", "format", "strftime", "ctime", "localtime", "gmtime", "asctime", "dumps", "join", "dict"}
_ARGUMENTS_OF_A_READING = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}  # more give the time


class Taint(IntEnum):
    NONE = 0
    READING = 1  # a point in time
    DERIVED = 2


class Reader(NamedTuple):
    function: Function
    clocks: Collection[str]  # the dotted names in it that stand for a clock
    is_called_from_outside: bool
    where: str
    starts: Collection[str] = ()  # globals that hold a reading


def first_use(readers: Sequence[Reader]) -> str | None:
    """Where a reading may decide a result, if anywhere."""
    flow = _Flow(readers)
    # First find which variables hold readings, since a subtraction is judged by both of its sides.
    for flow.knows_readings in (False, True):
        flow.is_growing, flow.escape = True, None
        while flow.is_growing:
            flow.is_growing = False
            for reader in readers:
                flow.follow(reader)
    # What is kept in an object or a global outlives the call, unless it is there to be subtracted from.
    kept = [where for name, where in flow.kept.items() if name not in flow.subtracted]
    return flow.escape or next(iter(kept), None)


def _has_time_word(node: ast.Compare | ast.Slice) -> bool:
    """As in `dates < "today"`, which pandas takes for a time."""
    is_ordering = isinstance(node, ast.Slice) or isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    words = [one.value for one in ast.iter_child_nodes(node) if isinstance(one, ast.Constant)]
    return is_ordering and not CLOCK_NAMES.isdisjoint(words)


class _Flow:
    def __init__(self, readers: Sequence[Reader]) -> None:
        self.is_growing = True
        self.knows_readings = False
        self.escape: str | None = None
        self.kept: dict[str, str] = {}
        self.subtracted: set[str] = set()
        self._taints: dict[tuple[object, str], Taint] = {}
        self._scopes = {reader.function: Locals(reader.function) for reader in readers}
        self._named: dict[str, list[Function]] = {}
        for reader in readers:
            self._named.setdefault(getattr(reader.function, "name", ""), []).append(reader.function)
        nodes = [node for scope in self._scopes.values() for node in scope.nodes]
        self._called = {called_name(node) for node in nodes if isinstance(node, ast.Call)}
        self._reader = readers[0]

    def follow(self, reader: Reader) -> None:
        self._reader = reader
        for node in trees.body(reader.function):
            taint = self._taint(node)
            if isinstance(node, ast.expr):
                self._give(taint)

    def _taint(self, node: ast.AST) -> Taint:
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Name | ast.Attribute):
            return self._name(node)
        if isinstance(node, ast.BinOp):
            return self._arithmetic(node)
        if isinstance(node, ast.Compare | ast.Slice) and _has_time_word(node):
            self._use(Taint.READING)
        if isinstance(node, ast.Compare):
            taints = set(map(self._taint, (node.left, *node.comparators)))
            if taints == {Taint.READING}:
                self._subtract(node)
            elif not isinstance(node.ops[0], ast.Is | ast.IsNot):
                self._use(max(taints))
            return Taint.NONE
        if isinstance(node, ast.Return | ast.Yield) and node.value:
            self._give(self._taint(node.value))
            return Taint.NONE
        if isinstance(node, ast.Raise):
            return Taint.NONE
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and node.value:
            taint = self._taint(node.value)
            for target, value in trees.assignments(node):
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    for one, its_value in zip(target.elts, value.elts, strict=False):
                        self._bind(one, self._taint(its_value))
                else:
                    self._bind(target, taint)
            return taint if isinstance(node, ast.expr) else Taint.NONE
        inner = max(map(self._taint, ast.iter_child_nodes(node)), default=Taint.NONE)
        if isinstance(node, ast.Expr):
            return Taint.NONE
        if isinstance(node, ast.stmt | ast.comprehension | ast.Lambda | ast.withitem):
            self._use(inner)
            return Taint.NONE
        return Taint.DERIVED if inner else Taint.NONE

    def _name(self, node: ast.Name | ast.Attribute) -> Taint:
        name = getattr(node, "id", "")
        if dotted(node) in self._reader.clocks or self._taints.get((ast.Return, name)):
            self._use(Taint.READING)  # the clock itself is passed on
        if name in self._reader.starts:
            return Taint.READING
        if isinstance(node, ast.Attribute) and self._taint(node.value):
            return Taint.DERIVED
        return self._taints.get(self._variable(node), Taint.NONE)

    def _arithmetic(self, node: ast.BinOp) -> Taint:
        left, right = self._taint(node.left), self._taint(node.right)
        if isinstance(node.op, ast.Sub) and left is right is Taint.READING:
            self._subtract(node)
            return Taint.NONE
        if isinstance(node.op, ast.Sub) and not self.knows_readings:
            return Taint.NONE
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult) and {left, right} == {Taint.READING, Taint.NONE}:
            return Taint.READING
        return Taint.DERIVED if left or right else Taint.NONE

    def _call(self, node: ast.Call) -> Taint:
        name = called_name(node)
        given = [self._taint(one) for one in trees.arguments(node)]
        if self._is_reading(node):
            return Taint.READING
        owner = self._taint(node.func.value) if isinstance(node.func, ast.Attribute) else Taint.NONE
        if name in self._named:
            for function in self._named[name]:
                self._pass(node, function, given)
            return self._taints.get((ast.Return, name), Taint.NONE)
        taint = max([owner, *given])
        if not taint or self._is_message(node):
            return Taint.NONE
        if name in _CONVERSIONS:
            return taint
        if name not in _FORMATTING and any(given):
            self._use(taint)
        return Taint.DERIVED

    def _pass(self, call: ast.Call, function: Function, given: list[Taint]) -> None:
        names = self._scopes[function].parameters
        names = names[1:] if names[:1] in (["self"], ["cls"]) else names
        by_position = [names[min(place, len(names) - 1)] for place in range(len(call.args))] if names else []
        by_name = [one.arg if one.arg in names else "".join(names[-1:]) for one in call.keywords]
        for name, taint in zip([*by_position, *by_name], given, strict=False):
            self._raise((function, str(name)), taint)

    def _is_reading(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call):
            return False
        name = called_name(node)
        if name in TIME_PARSERS:
            return not CLOCK_NAMES.isdisjoint(trees.texts_in(node))
        if dotted(node.func) in self._reader.clocks:
            return len(node.args) <= _ARGUMENTS_OF_A_READING.get(name, len(node.args))
        return name in CLOCK_NAMES and isinstance(node.func, ast.Attribute) and name not in self._named

    def _is_message(self, node: ast.Call) -> bool:
        name = called_name(node)
        if name == "print":
            return all(self._is_log(one.value) for one in node.keywords if one.arg == "file")
        if name == "write" and isinstance(node.func, ast.Attribute):
            return self._is_log(node.func.value)
        return name in _MESSAGES and dotted(node.func).partition(".")[0] not in ("math", "np", "numpy")

    def _is_log(self, node: ast.expr) -> bool:
        """A task that appends to any file but a log always runs, so appending is as good as printing."""
        opened = self._scopes[self._reader.function].values.get(getattr(node, "id", ""), [node])
        appends = all(isinstance(one, ast.Call) and {"a", "at", "ab"} & set(trees.texts_in(one)) for one in opened)
        return appends or dotted(node).rpartition(".")[2] in ("stdout", "stderr", "tqdm")

    def _variable(self, node: ast.Name | ast.Attribute) -> tuple[object, str]:
        if isinstance(node, ast.Attribute):
            return None, node.attr
        function = self._reader.function
        return function if node.id in self._scopes[function].own else None, node.id

    def _bind(self, target: ast.expr, taint: Taint) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for one in target.elts:
                self._bind(one, taint and Taint.DERIVED)
        elif not isinstance(target, ast.Name | ast.Attribute):
            self._use(max(taint, self._taint(target)))
        elif taint:
            owner, name = self._variable(target)
            self._raise((owner, name), taint)
            if owner is None:
                self.kept[name] = self._reader.where

    def _give(self, taint: Taint) -> None:
        name = getattr(self._reader.function, "name", "")
        if self._reader.is_called_from_outside or name not in self._called:
            self._use(taint)
        self._raise((ast.Return, name), taint)

    def _subtract(self, node: ast.expr) -> None:
        self.subtracted.update(dotted(one).rpartition(".")[2] for one in trees.walk(node))

    def _raise(self, variable: tuple[object, str], taint: Taint) -> None:
        if taint > self._taints.get(variable, Taint.NONE):
            self._taints[variable], self.is_growing = taint, True

    def _use(self, taint: Taint) -> None:
        if taint and self.escape is None:
            self.escape = self._reader.where

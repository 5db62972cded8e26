"""From the names in one function to the objects, libraries and effects behind them."""

from __future__ import annotations

import builtins
import io
import os
import sys
import time
import types
from collections.abc import Sequence
from importlib import import_module
from importlib.util import resolve_name
from typing import Any

from dbnd_like.analysis import effects, logs
from dbnd_like.analysis.effects import Mark
from dbnd_like.analysis.facts import KEY, Facts, codes_within
from dbnd_like.analysis.names import foreign_name, globals_in_text, library_of, messenger_of
from dbnd_like.analysis.pieces import ABSENT, Library, Named, Piece, member_of, part_of
from dbnd_like.fingerprint.values import SCALARS, as_written, is_code, is_inert
from dbnd_like.project import origins
from dbnd_like.surroundings import generators
from targets.annotations import CLASS_ATTRIBUTES
from targets.fs import streams

_TELLING_BUILTINS = {"globals", "eval", "exec", "input", "__import__", "open"}  # the rest say nothing about reuse
_SEES_WHOLE_MODULE = {"builtins.globals", "builtins.eval", "builtins.exec", "sys.modules"}
_OF_BUILTINS = ("builtins", "_sitebuiltins")
_OF_EVERY_MODULE = {
    *vars(types.ModuleType("")), *CLASS_ATTRIBUTES, "__builtins__", "__cached__", "__conditional_annotations__",
    "__file__", "__is_script__", "__path__", "__warningregistry__",
}  # fmt: skip
_IMPORT_SECONDS = 60  # that a script may take before it imports us


class Uses:
    """Follows the names that one function uses, and adds what they lead to to its piece."""

    def __init__(self, piece: Piece, func: types.FunctionType, module: str, facts: Facts):
        self.piece = piece
        self.func = func
        self.module = module
        self.facts = facts
        self.cells = dict(zip(func.__code__.co_freevars, func.__closure__, strict=True)) if func.__closure__ else {}
        self.seen: list[str] = []

    def follow_all(self) -> None:
        facts, namespace = self.facts, self.func.__globals__
        for spelled in facts.globals:
            self._global(namespace, spelled)
        for spelled in facts.closure:
            self._closure_value(spelled)
        for level, name, path, spelled in facts.imports:
            self._local_import(level, name, path, spelled)
        for name in facts.assigned:
            holder = self.cells.get(name, namespace)
            named = Named("closure value" if name in self.cells else "constant", self.module, name, None, holder)
            self._add(named._replace(value=named.root()), name)
        if facts.attributes:
            self._attributes()
        if not effects.CLOCK_NAMES.isdisjoint(facts.texts):
            self._mark(Mark.READS_CLOCK)
        if facts.evaluates:
            constants = (one for code in codes_within(as_written(self.func.__code__)) for one in code.co_consts)
            self._names_in_text([one for one in constants if type(one) is str])
            self._mark(Mark.EVALUATES_OR_LOADS)
        for action in facts.actions:
            self._action(action)
        if facts.doubtful_actions:
            self.piece.may_set_up = [package for package, _ in map(self._set_up_by, facts.doubtful_actions) if package]

    def _global(self, namespace: dict[str, object], spelled: str) -> None:
        first, *rest = spelled.split(".")
        value = namespace.get(first, ABSENT)
        if value is ABSENT:
            if first in _TELLING_BUILTINS:
                self._library_name("io" if first == "open" else "builtins", [first], spelled)
            elif first not in vars(builtins):  # another function may set it
                self.piece.children.append(Named("constant", self.module, first, None, namespace))
            elif getattr(added := vars(builtins)[first], "__module__", "") not in _OF_BUILTINS:  # as gettext's `_`
                self.piece.children.append(member_of("constant", "builtins", first, vars(builtins), added))
        elif first == "__name__":
            self.seen.append(self.module)
        elif first in self.facts.subtracted and _is_start(value):
            self.piece.starts = [*self.piece.starts, first]
            self.seen.append(f"since {first}")
        elif type(value) is types.FunctionType and value.__globals__ is namespace and not rest:
            self.piece.children.append(value)  # the commonest case by far
        else:
            self._follow(Named("constant", self.module, first, value, namespace), rest, spelled)

    def _closure_value(self, spelled: str) -> None:
        first, *rest = spelled.split(".")
        named = Named("closure value", self.module, first, None, self.cells[first])
        self._follow(named._replace(value=named.root()), rest, spelled)

    def _local_import(self, level: int, name: str, path: list[str], spelled: str) -> None:
        try:
            package = self.func.__globals__.get("__package__")
            name, start = (resolve_name("." * level + one, package) for one in (name, path[0]))
            if not origins.is_project_name(name):  # a library is not imported just to learn its version
                self._library_name(start, path[1:], spelled)
                return
            if name not in sys.modules and (file := getattr(import_module(name), "__file__", None)):
                origins.imported_early[file] = streams.digest(file)
            value, rest = sys.modules[start], path[1:]
            if rest and not hasattr(value, rest[0]):
                import_module(f"{start}.{rest[0]}")
        except Exception:
            self.seen.append(f"cannot import {name}")
            return
        self._follow(Named("constant", self.module, start, value), rest, spelled)

    def _attributes(self) -> None:
        attributes, methods = self.facts.attributes, self.facts.methods
        if effects.LOCAL_TIME_NAMES.intersection([*attributes, *self.facts.texts]):
            self._mark(Mark.USES_LOCAL_TIME)
        if not effects.CLOCK_NAMES.isdisjoint(methods):
            self._mark(Mark.READS_CLOCK)
        for method in methods:
            self._effect(effects.of_method(method))
            if effects.loads_unseen(method):
                self._mark(Mark.EVALUATES_OR_LOADS)
            elif "schema" in method:
                self._mark(Mark.READS_CLASS_DOCSTRINGS)
        if "isEnabledFor" in methods or "getEffectiveLevel" in methods:
            self._mark(Mark.READS_LOG_LEVEL)
        if "level" in attributes:
            self._mark(Mark.LISTENS)
        if "__doc__" in attributes:
            self._mark(Mark.READS_DOCSTRINGS)
        if not effects.HINT_NAMES.isdisjoint(attributes):
            self._mark(Mark.READS_HINTS)
        if "stat" in methods:
            self._mark(Mark.ASKS_STATUS)
        if "__subclasses__" in attributes:
            self._mark(Mark.LISTS_SUBCLASSES)

    def _names_in_text(self, texts: Sequence[str]) -> None:
        """`frame.query("a > @LIMIT")`, a model formula and SQL over a frame all name globals in text."""
        if self.facts.evaluates:
            namespace = self.func.__globals__
            for name in globals_in_text(" ".join(texts), namespace, only_marked=[*self.facts.evaluates] == ["query"]):
                if namespace[name] is not self.func:
                    self.piece.children.append(member_of("constant", self.module, name, namespace, namespace[name]))

    def _replacement(self, module: types.ModuleType, names: list[str]) -> None:
        """A test may have put a fake in place of a library's function."""
        value: object = module
        for name in names:
            value = vars(value).get(name) if isinstance(value, types.ModuleType | type) else None
            if type(value).__module__ == "unittest.mock":
                self._effect(f"uses a mock of {name}")
            elif (
                isinstance(value, types.FunctionType)
                and os.path.isabs(value.__code__.co_filename)
                and origins.is_project_file(value.__code__.co_filename)
            ):
                self.piece.children.append(value)

    def _follow(self, named: Named, rest: list[str], spelled: str) -> None:
        value = named.value
        while rest and isinstance(value, types.ModuleType) and origins.is_project_module(value.__name__):
            if rest[0][0] == KEY or not is_variable(rest[0]) or (inner := getattr(value, rest[0], ABSENT)) is ABSENT:
                break
            named = Named("constant", origins.module_name(value.__name__), rest[0], inner, vars(value))
            value, rest = inner, rest[1:]
        variable = spelled.rsplit(".", len(rest))[0]
        if rest and type(value) not in SCALARS and (origins.is_project_class(value) or not is_code(value)):
            named, rest = _narrowed(named, rest)
            value = named.value
        self._add(value if is_code(value) and not named.steps else named, variable)
        if type(value) is str:
            self._names_in_text([value])
        elif isinstance(value, types.ModuleType) and not origins.is_project_module(value.__name__):
            self._replacement(value, rest)
        if type(value) is types.FunctionType and value.__globals__ is self.func.__globals__:
            return
        if messenger := messenger_of(value):
            self._message(messenger, spelled, rest[:1])
        elif type(value) is io.StringIO:
            self._mark(Mark.LISTENS)
        elif value is os.environ:
            self._library_name("os", ["environ", *rest], spelled)
        elif is_code(value) or isinstance(value, types.MethodType):  # multiprocessing.Pool is a method
            owner, own_name = foreign_name(value)
            if not origins.is_project_module(owner):
                self._library_name(owner, [*own_name.split("."), *rest], spelled)

    def _add(self, child: object, variable: str) -> None:
        piece, facts = self.piece, self.facts
        piece.children.append(child)
        changes = [one for one in facts.changes if f"{one}.".startswith(f"{variable}.")] if facts.changes else ()
        if changes and isinstance(child, types.ModuleType):
            module, own = origins.module_name(child.__name__), origins.is_project_module(child.__name__)
            for name in [
                one[len(variable) + 1 :] for one in changes if own and one.count(".") == variable.count(".") + 1
            ]:
                member = Named("constant", module, name, vars(child).get(name), vars(child))
                piece.children.append(member)
                piece.changed = [*piece.changed, member]
        elif changes and not (type(child) is Named and is_inert(child.value)):
            piece.changed = [*piece.changed, child]
            if variable in facts.unread:
                piece.unread = [*piece.unread, child]
        for place, is_keyed in facts.fills:
            if place == variable:
                piece.filled = [*piece.filled, (child, is_keyed)]

    def _action(self, action: str) -> None:
        if effects.may_change_settings(action):
            self._mark(Mark.CHANGES_SETTINGS)
        package, names = self._set_up_by(action)
        if package:
            self.piece.sets_up = [*self.piece.sets_up, package]
            self.piece.seeds = [*self.piece.seeds, *generators.seeded_by(package, names)]
            if package in effects.MESSENGERS and logs.writes_to_memory(self.facts):
                self._mark(Mark.LISTENS)

    def _set_up_by(self, action: str) -> tuple[str, list[str]]:
        """As `library_of`, for an action that sets the library up."""
        values = {name: Named("", "", name, None, cell).root() for name, cell in self.cells.items()}
        namespace = {**self.func.__globals__, **values} if values else self.func.__globals__
        package, names = library_of(action, namespace, is_acted_on=True)
        return (package, names) if package and effects.sets_up(package, names) else ("", [])

    def _message(self, package: str, spelled: str, names: Sequence[str]) -> None:
        self._mark(Mark.LOGS)
        if logs.takes_value(package, spelled, names, self.facts):
            self._mark(Mark.LISTENS)

    def _library_name(self, module: str, steps: list[str], spelled: str) -> None:
        package, piece = effects.package_of(module), self.piece
        names = [*module.split(".")[1:], *(step for step in steps if step[:1] not in ("", KEY))]
        piece.children.append(Library(module.partition(".")[0]))
        self._effect(effects.of_name(package, names))
        piece.marks = [*piece.marks, *effects.marks(package, names)]
        if package in effects.MESSENGERS:
            self._message(package, spelled, names)
        if effects.is_clock(package, names):
            piece.clocks = [*piece.clocks, spelled]
            self._mark(Mark.READS_CLOCK)
        piece.seeds = [*piece.seeds, *generators.seeded_by(package, names)]
        piece.draws = [*piece.draws, *generators.named_by(package, names)]
        if package == "os" and steps[-1:] in (["environ"], ["environb"], ["copy"], ["items"], ["keys"], ["values"]):
            self._mark(Mark.TAKES_ENVIRONMENT)
        if (package, names[:1]) == ("sys", ["modules"]) and "__name__" not in self.facts.globals:
            self._effect(effects.BY_NAME)
        if any(f"{package}.{name}" in _SEES_WHOLE_MODULE for name in names):
            own = sys.modules.get(self.func.__globals__.get("__name__", ""))
            if own is not None and vars(own) is self.func.__globals__:
                piece.children.append(own)
            else:
                self._effect(effects.BY_NAME)

    def _mark(self, mark: Mark) -> None:
        self.piece.marks = [*self.piece.marks, mark]

    def _effect(self, effect: str | None) -> None:
        if effect:
            self.piece.effects = [*self.piece.effects, f"{effect} ({self.piece.where})"]


def _is_start(value: Any) -> bool:
    """Whether it is a reading that this process took of some clock. Nobody would type so many digits."""
    if issubclass(type(value), getattr(sys.modules.get("datetime"), "datetime", ())) and value.year > 1970:
        ages, is_exact = [time.time() - value.timestamp()], bool(value.microsecond)
    elif type(value) is float:
        ages = [clock() - value for clock in (time.time, time.monotonic, time.perf_counter)]
        is_exact = value != round(value, 3)
    else:
        return False
    return is_exact and any(0 <= age <= time.time() - origins.STARTED / 1e9 + _IMPORT_SECONDS for age in ages)


def is_variable(name: str) -> bool:
    """Whether a module's attribute is its author's, and not Python's or pytest's."""
    return name not in _OF_EVERY_MODULE and not name.startswith("@")


def _narrowed(named: Named, rest: list[str]) -> tuple[Named, list[str]]:
    """`CONFIG["model"].depth` depends on that value alone."""
    value = named.value
    steps: list[str] = []
    while rest:
        is_get = rest[0] == "get" and isinstance(value, dict) and rest[1:2] and rest[1][0] == KEY
        inner = part_of(value, rest[1] if is_get else rest[0])
        if is_get and inner is ABSENT and type(value) is dict:
            return named._replace(value=ABSENT, steps=(*steps, rest[1])), []
        if inner is ABSENT:
            break
        rest = rest[1:] if is_get else rest
        value, steps, rest = inner, [*steps, rest[0]], rest[1:]
    return named._replace(value=value, steps=tuple(steps)), rest

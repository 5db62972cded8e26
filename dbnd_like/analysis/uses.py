"""From the names in one function to the objects, libraries and effects behind them."""

from __future__ import annotations

import builtins
import re
import sys
import types
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.analysis.facts import Facts
from dbnd_like.analysis.pieces import ABSENT, Change, Library, Named, Piece, member_of
from dbnd_like.config import origins
from dbnd_like.fingerprint.values import SCALARS, is_code, is_inert
from dbnd_like.surroundings.generators import MAKERS

_TELLING_BUILTINS = {"globals", "eval", "exec", "input", "__import__"}  # the rest say nothing about reuse
_SEES_WHOLE_MODULE = {"builtins.globals", "builtins.eval", "builtins.exec", "sys.modules"}
_HEAP_TYPE = 1 << 9

FactsOf = Callable[[types.CodeType], Facts]


class Uses:
    """Follows the names that one function uses, and adds what they lead to to its piece."""

    def __init__(self, piece: Piece, func: types.FunctionType, module: str, facts_of: FactsOf, is_task: bool):
        self.piece = piece
        self.func = func
        self.module = module
        self.facts = facts_of(func.__code__)
        self._facts_of = facts_of
        self.is_task = is_task
        self.cells = cells_of(func) if func.__closure__ else {}
        self.seen: list[str] = []
        self._native_names: set[str] = set()

    def follow_all(self) -> None:
        facts = self.facts
        for spelled in facts.globals:
            self._variable("constant", self.func.__globals__, spelled)
        for spelled in facts.closure:
            self._variable("closure value", self.cells, spelled)
        for level, name, path, spelled in facts.imports:
            self._local_import(level, name, path, spelled)
        if facts.attributes:
            self._attributes()
        if facts.evaluates:
            self._names_in_text(facts.strings)
        self.piece.variables = facts.reads_variables
        for name in facts.sets_variables:
            self._change(name, f"the environment variable {name}", is_read=True)
        for called, place, name in facts.lends:
            self._lent(self._lookup("global", called), place, name)
        for name in facts.assigned:
            self._assigned(name)

    def _variable(self, what: str, namespace: dict[str, Any], spelled: str) -> None:
        first, *rest = spelled.split(".")
        value = namespace.get(first, ABSENT)
        if value is ABSENT:
            if first in _TELLING_BUILTINS:
                self._library_name("builtins", [first], spelled)
            elif first not in vars(builtins):  # another function may set it
                self.piece.children.append(Named("constant", self.module, first, None))
        elif first == "__name__":
            self.seen.append(self.module)
        elif type(value) is types.FunctionType and value.__globals__ is namespace and not self.facts.changes:
            self.piece.children.append(value)  # the commonest case by far
        else:
            self._follow(what, self.module, first, value, rest, spelled)

    def _local_import(self, level: int, name: str, path: list[str], spelled: str) -> None:
        try:
            package = self.func.__globals__.get("__package__")
            name, start = (resolve_name("." * level + one, package) for one in (name, path[0]))
            if not origins.is_project_name(name):  # a library is not imported just to learn its version
                self._library_name(start, path[1:], spelled)
                return
            import_module(name)
            value, rest = sys.modules[start], path[1:]
            if rest and not hasattr(value, rest[0]):
                import_module(f"{start}.{rest[0]}")
        except Exception:
            self.seen.append(f"cannot import {name}")
            return
        self._follow("constant", self.module, start, value, rest, spelled)

    def _attributes(self) -> None:
        if "sample" in self.facts.methods:
            self.piece.marks.append("may draw from numpy")
        if effects.LOCAL_TIME_NAMES.intersection([*self.facts.attributes, *self.facts.texts]):
            self.piece.marks.append(effects.USES_LOCAL_TIME)
        for method in self.facts.methods:
            self._effect(effects.of_method(method))
            if (use := effects.native_method(method)) and method not in self._native_names:
                self._native(use, method, f".{method}")
        if "__doc__" in self.facts.attributes:
            self.piece.children.append(Library("reads docstrings"))
        if "__subclasses__" in self.facts.attributes:
            self.piece.marks.append("lists subclasses")

    def _assigned(self, name: str) -> None:
        func, variable = self.func, (self.module, name)
        for changed, _, adds in self.facts.changes:
            if changed == name:
                self._change(variable, name, adds, name not in self.facts.unread)
        self.piece.probes.append((variable, lambda: id(cells_of(func).get(name, func.__globals__.get(name)))))

    def passed(self) -> list[Any]:
        """The paths, or their templates, of what the function passes to any other."""
        found = (effects.fill(template, self._lookup) for template in self.facts.passed)
        return [one for one in found if one and (not isinstance(one, str) or effects.may_name_file(one))]

    def _names_in_text(self, texts: Sequence[str]) -> None:
        """`frame.query("a > @LIMIT")`, a model formula and SQL over a frame all name globals in text."""
        if not self.facts.evaluates:
            return
        namespace = self.func.__globals__
        pattern = r"@(\w+)" if list(self.facts.evaluates) == ["query"] else r"[A-Za-z_]\w*"
        for name in re.findall(pattern, " ".join(texts)):
            value = namespace.get(name, ABSENT)
            is_module = isinstance(value, types.ModuleType) and f"@{name}" not in " ".join(texts)
            if (
                value is not ABSENT
                and value is not self.func
                and not is_module
                and not hasattr(type(value), "__fingerprint__")
            ):
                self.piece.children.append(member_of("constant", self.module, name, value))

    def _replacement(self, module: types.ModuleType, names: list[str]) -> None:
        """A test may have put a fake in place of a library's function."""
        value: Any = module
        for name in names:
            value = vars(value).get(name) if isinstance(value, types.ModuleType | type) else None
            if type(value).__module__ == "unittest.mock":
                self._effect(f"uses a mock of {name}")
            elif (
                isinstance(value, types.FunctionType)
                and value.__code__.co_filename[:1] == "/"
                and origins.is_project_file(value.__code__.co_filename)
            ):
                self.piece.children.append(value)

    def _follow(self, what: str, module: str, name: str, value: Any, rest: list[str], spelled: str) -> None:
        while rest and isinstance(value, types.ModuleType) and origins.is_project_module(value.__name__):
            if rest[0].startswith("__") or (inner := getattr(value, rest[0], ABSENT)) is ABSENT:
                break
            what, module, name, value, rest = "constant", origins.module_name(value.__name__), rest[0], inner, rest[1:]
        self.piece.children.append(member_of(what, module, name, value))
        if type(value) not in SCALARS and (rest or self.facts.changes):
            self._changes_to(value, spelled.rsplit(".", len(rest))[0], rest)
        if type(value) is str:
            self._names_in_text([value])
        elif isinstance(value, types.ModuleType) and not origins.is_project_module(value.__name__):
            self._replacement(value, rest)
            if not rest and effects.is_native_package(value.__name__):  # as in getattr(polars, name)
                self._effect(effects.unwatchable(value.__name__))
        if type(value) is types.FunctionType and value.__globals__ is self.func.__globals__:
            return
        if is_code(value) or isinstance(value, types.MethodType):  # multiprocessing.Pool is a method
            owner, own_name = foreign_name(value)
            if not origins.is_project_module(owner):
                self._library_name(owner, [*own_name.split("."), *rest], spelled)

    def _changes_to(self, value: Any, spelled: str, rest: list[str]) -> None:
        is_module = isinstance(value, types.ModuleType)
        is_own = origins.is_project_module(foreign_name(value if is_code(value) else type(value))[0])
        if not is_own and (is_code(value) or is_inert(value)):
            return
        is_read = spelled.partition(".")[0] not in self.facts.unread
        for dotted, binds, adds in self.facts.changes:
            inner = dotted[len(spelled) + 1 :]
            if is_module and binds and dotted.startswith(f"{spelled}.") and "." not in inner:
                self._change((origins.module_name(value.__name__), inner), dotted, adds, is_read)
            elif not is_module and f"{dotted}.".startswith(f"{spelled}.") and (inner or not binds):
                self._change(id(value), spelled, adds, is_read)
        if is_own and rest and not is_module:
            method = getattr(value if isinstance(value, type) else type(value), rest[0], None)
            if code := getattr(method, "__code__", None):
                facts, own = self._facts_of(code), "".join(code.co_varnames[:1])
                for dotted, _, adds in facts.changes:
                    # A method that tests, stores and gives a result is a cache.
                    if dotted.startswith(f"{own}.") and (adds or not facts.may_cache):
                        self._change(id(value), spelled, adds, facts.returns, code.co_qualname)

    def _lent(self, called: Any, place: int | str | None, name: str) -> None:
        """A helper may change the global that it is given."""
        value = self._lookup("global", name)
        if type(called) is not types.FunctionType or type(value) in SCALARS or is_inert(value):
            return
        if origins.is_project_file((code := called.__code__).co_filename):
            parameter = (
                "".join(code.co_varnames[: code.co_argcount][place : place + 1]) if type(place) is int else place
            )
            facts = self._facts_of(code)
            for dotted, _, adds in facts.changes:
                if dotted.partition(".")[0] == parameter:
                    self._change(id(value), name, adds, True, code.co_qualname)

    def _change(self, variable: Any, name: str, adds: bool = False, is_read: bool = False, by: str = "") -> None:
        adds = adds or makes_generator(self.func, self.facts)
        self.piece.changes = [*self.piece.changes, Change(variable, name, by or self.piece.where, adds, is_read)]

    def _library_name(self, module: str, names: list[str], spelled: str) -> None:
        package = effects.package_of(module)
        self.piece.children.append(Library(module.partition(".")[0]))
        self._effect(effects.of_name(package, names, self.facts.texts))
        self.piece.marks += effects.marks(package, [*module.split(".")[1:], *filter(None, names)])
        last = names[-1] if names else ""
        if use := effects.native_use(package, last):
            self._native_names.add(last)
            self._native(use, f"{package}.{last}", spelled)
        if last.startswith("set_") and effects.sets_options(package, last, self.facts.calls.get(spelled)):
            self._change(Library(package), f"the settings of {package}", is_read=True, by=last)
        if effects.asks_status_unseen(package, last, spelled, self.facts.methods):
            self._effect(effects.unwatchable(f"os.{last}"))
        if (package, names[:1]) == ("sys", ["modules"]) and "__name__" not in self.facts.globals:
            self._effect(effects.BY_NAME)
        if any(f"{package}.{name}" in _SEES_WHOLE_MODULE for name in names):
            own = sys.modules.get(self.func.__globals__.get("__name__", ""))
            if own is not None and vars(own) is self.func.__globals__:
                self.piece.children.append(own)
            else:
                self._effect(effects.BY_NAME)

    def _native(self, use: effects.NativeUse, name: str, spelled: str) -> None:
        for site in self.facts.calls.get(spelled) or [[None, None]]:
            path = site[use.position] and effects.fill(site[use.position], self._lookup)
            if path is None:
                self._effect(effects.unwatchable(name))
            else:
                self.piece.native.append((use.mode, path, name))

    def _lookup(self, scope: str, dotted: str) -> Any:
        if scope == "parameter":
            return NotImplemented if self.is_task else None
        first, *rest = dotted.split(".")
        value = self.cells.get(first, self.func.__globals__.get(first))
        for name in rest:
            value = getattr(value, name, None)
        return value

    def _effect(self, effect: str | None) -> None:
        if effect:
            self.piece.effects.append(f"{effect} ({self.piece.where})")


def makes_generator(func: Any, facts: Facts) -> bool:
    """A generator that is kept for later callers is no cache: each of them moves it on."""
    return not MAKERS.isdisjoint(func.__code__.co_names) and MAKERS.issuperset(facts.methods)


def cells_of(func: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(func.__code__.co_freevars, func.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            continue
    return found


def foreign_name(value: Any) -> tuple[str, str]:
    if isinstance(value, types.ModuleType):
        return value.__name__, ""
    owner = getattr(value, "__self__", None)
    module = getattr(value, "__module__", None) or getattr(owner, "__module__", None) or type(value).__module__
    if module == "builtins" and isinstance(cls := value if owner is None else owner, type):
        module = _home_of(cls)
    return str(module), str(getattr(value, "__qualname__", type(value).__name__))


@cache
def _home_of(cls: type) -> str:
    """A class of a compiled library says that it is from `builtins`, unless its authors gave it a module."""
    if cls.__flags__ & _HEAP_TYPE:
        for name, module in list(sys.modules.items()):
            namespace = vars(module) if type(module) is types.ModuleType else {}
            if namespace.get(cls.__name__) is cls and not origins.is_project_module(name):
                return name
    return "builtins"

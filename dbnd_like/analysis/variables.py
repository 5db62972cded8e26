"""What code reaches that outlives its call: variables, attributes of classes and functions, and caches."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from dbnd_like.analysis import caches
from dbnd_like.analysis.effects import is_standard
from dbnd_like.analysis.pieces import Body, CodeFingerprint, Named, Piece, identity_of
from dbnd_like.analysis.wrappers import tables_of
from dbnd_like.fingerprint.values import SCALARS, is_inert
from dbnd_like.project import origins
from targets.named_tuple import NamedTuple
from targets.tables import is_table

OF_A_CLIENT = "a client in "  # before the label of a variable in which only cookies, headers or the like have changed


class Variable(NamedTuple):
    label: str  # the same in every process
    name: str
    source: Any  # a Named, a class, a function, or a library's wrapper of one

    @property
    def root(self) -> Any:
        return self.source.root() if type(self.source) is Named else self.source

    def content(self) -> Any:
        source = self.source
        if type(source) is Named:
            return source.current()
        if isinstance(source, type):
            return {name: one for name, one in vars(source).items() if name[:2] != "__" and name != "_abc_impl"}
        if not is_own_function(source):
            return tables_of(source)
        names = source.__code__.co_varnames[: source.__code__.co_argcount]
        defaults = dict(zip(reversed(names), reversed(source.__defaults__ or ()), strict=False))
        return {**defaults, **(source.__kwdefaults__ or {}), **vars(source)}


class Shared:
    """What some fingerprints reach. Caches that are proven to be memos are no variables.

    A run that reuses everything needs little of this, so most of it is worked out on demand.
    """

    def __init__(self, fingerprints: Sequence[CodeFingerprint]) -> None:
        self.memos: dict[str, tuple[Variable, bool]] = {}  # variables that are filled, and whether by keys
        self.expected: list[Variable] = []  # to be changed, on the face of the code
        self.changed: set[str] = set()  # the labels of those that it plainly changes; the rest cannot be compared
        self._fingerprints = fingerprints
        for one, piece in [pair for pair in self._pairs() if pair[1].filled or pair[1].changed or pair[1].effects]:
            for child, is_keyed in piece.filled:
                if variable := _variable(child):
                    self.memos[variable.label] = variable, is_keyed
            self.expected += (changed := list(filter(None, map(_variable, piece.changed))))
            self.changed.update(variable.label for variable in changed)
            if type(one) is Named and piece.effects and (variable := _variable(one)):  # it cannot be compared
                self.expected.append(variable)

    @functools.cached_property
    def variables(self) -> list[Variable]:
        memos = self.memos.keys() - {variable.label for variable in self.expected}
        return [one for one in self._all if one.label not in memos and not caches.is_cache(one.source)]

    @functools.cached_property
    def caches(self) -> list[Variable]:
        """Those made by `lru_cache`."""
        return [one for one in self._all if caches.is_cache(one.source)]

    @property
    def everything(self) -> list[Variable]:
        return [*self.variables, *self.caches, *(memo for memo, _ in self.memos.values())]

    @functools.cached_property
    def read(self) -> dict[str, Variable]:
        """Those that are used other than to fill them or to add to them."""
        read = [root for code in self._fingerprints for root in code.roots if type(root) is not Body]
        for _, piece in self._pairs():
            if piece.title and not piece.file:  # the methods of an object in a constant read their class
                read += filter(origins.is_project_class, piece.children)
            else:
                excused = {identity_of(child) for child in (*piece.unread, *(child for child, _ in piece.filled))}
                read += (child for child in piece.children if identity_of(child) not in excused)
        return {variable.label: variable for variable in map(_variable, read) if variable}

    @functools.cached_property
    def memo_attributes(self) -> set[str]:
        return _memo_attributes(self._fingerprints)

    @functools.cached_property
    def _all(self) -> list[Variable]:
        return [variable for one, _ in self._pairs() if (variable := _variable(one))]

    def _pairs(self) -> Iterator[tuple[Any, Piece]]:
        return chain.from_iterable(zip(code.objects, code.pieces, strict=True) for code in self._fingerprints)

    def __bool__(self) -> bool:
        return any(_variable(one) for one, _ in self._pairs())


def is_own_function(value: object) -> bool:
    return type(value) is types.FunctionType and origins.is_project_file(value.__code__.co_filename)


def _variable(one: Any) -> Variable | None:
    if type(one) is Named:
        is_fixed = one.holder is None or one.name.startswith("__") or is_inert(one.value)
        return None if is_fixed and not one.steps else Variable(f"{one.module}.{one.name}", one.name, one)
    one = one.func if type(one) is Body else one
    if is_own_function(one):
        defaults = (*(one.__defaults__ or ()), *(one.__kwdefaults__ or {}).values())
        has_state = vars(one) or one.__name__ in one.__code__.co_names or not SCALARS.issuperset(map(type, defaults))
    else:
        is_wrapper = not isinstance(one, type | types.ModuleType) and "__wrapped__" in getattr(one, "__dict__", ())
        has_state = origins.is_project_class(one) or caches.is_cache(one) or (is_wrapper and bool(tables_of(one)))
    if not has_state:
        return None
    name = one.__qualname__ if isinstance(one, type) else f"{getattr(one, '__qualname__', type(one).__name__)}()"
    return Variable(f"{origins.module_name(str(one.__module__))}.{name}", name, one)


def _memo_attributes(fingerprints: Sequence[CodeFingerprint]) -> set[str]:
    """The names of attributes, and of defaults, that are only ever filled as caches."""
    classes = [one for code in fingerprints for one in code.objects if origins.is_project_class(one)]
    found = {
        name: False for cls in classes for name, one in vars(cls).items() if type(one) is functools.cached_property
    }
    every = [(func, piece.facts) for code in fingerprints for func, piece in code.functions]
    for func, facts in every:
        found.update(
            (place.rpartition(".")[2], is_keyed)
            for place, is_keyed in facts.fills
            if "." in place or place in func.__code__.co_varnames
        )
    if not found:
        return set()
    for func, facts in every:
        if func.__name__ not in ("__init__", "__post_init__"):
            filled = {place.rpartition(".")[2] for place, _ in facts.fills}
            stored = {step for change in facts.changes for step in change.split(".")[1:]}
            for name in stored | {name for name in facts.attributes if found.get(name) and name not in filled}:
                found.pop(name, None)
    return set(found)


def is_library_object(value: object) -> bool:
    """Such an object mostly changes for its own ends, as when it fills a cache."""
    if type(value) is types.FunctionType:
        return not origins.is_project_file(value.__code__.co_filename)
    module = str(type(value).__module__)
    is_data = is_standard(module.partition(".")[0]) or is_table(value) or hasattr(type(value), "__array__")
    return not (is_data or isinstance(value, type) or origins.is_project_module(module))

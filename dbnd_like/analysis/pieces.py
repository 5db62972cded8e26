"""What a fingerprint of code is made of. Each piece has its own digest, so that a change can be named."""

from __future__ import annotations

import json
import types
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from dbnd_like.analysis.effects import STATELESS, Mark, is_standard, is_watched, package_of
from dbnd_like.analysis.facts import KEY, Facts
from dbnd_like.fingerprint.values import attributes_of, is_code
from targets.named_tuple import NamedTuple

ABSENT = object()
# Stored summaries hold these two.
LIBRARY_PREFIX = "library "
TASK_TITLE = "the task's code"


class Body(NamedTuple):
    """A task's own function. Its defaults count as arguments."""

    func: Any


class Named(NamedTuple):
    """The value of a variable, or of the part of it that `steps` lead to."""

    what: str
    module: str
    name: str
    value: Any
    holder: dict[str, Any] | types.CellType | None = None
    steps: tuple[str, ...] = ()  # as in Facts.globals

    @property
    def spelled(self) -> str:
        return self.name + "".join([f"{step}]" if step[0] == KEY else f".{step}" for step in self.steps])

    def root(self) -> Any:
        """What the variable holds now."""
        if isinstance(self.holder, types.CellType):
            try:
                return self.holder.cell_contents
            except ValueError:
                return None
        return self.value if self.holder is None else self.holder.get(self.name)

    def current(self) -> Any:
        value = self.root()
        for step in self.steps:
            value = part_of(value, step)
        return value


def part_of(value: Any, step: str) -> Any:
    """ABSENT unless taking the item or attribute runs no code."""
    cls = type(value)
    if step[0] == KEY:
        key = json.loads(step[1:])
        if isinstance(value, dict) and cls.__getitem__ is dict.__getitem__ and cls.get is dict.get:
            return value.get(key, ABSENT)
        return value[key] if cls in (list, tuple) and type(key) is int and -len(value) <= key < len(value) else ABSENT
    if cls is type:
        member = next((vars(base)[step] for base in value.__mro__ if step in vars(base)), ABSENT)
        return ABSENT if hasattr(type(member), "__get__") or step.startswith("__") else member
    if is_code(value) or isinstance(cls.__getattribute__, types.FunctionType):
        return ABSENT
    is_managed = hasattr(type(getattr(cls, step, None)), "__get__")
    return ABSENT if is_managed else attributes_of(value).get(step, ABSENT)


class Library(NamedTuple):
    package: str
    is_data: bool = False  # only its arrays are reached, so only its version counts


class Callbacks(NamedTuple):
    """The project's code that a library keeps."""

    package: str


class Piece:
    """Most pieces have little to say, so what is empty is left to the class."""

    file = ""
    digest = ""
    effects: Sequence[str] = ()  # why its task always runs
    marks: Sequence[Mark] = ()
    requires: Mapping[str, str] = {}  # of a library, the version of each distribution that it is made of
    generators: Sequence[Any] = ()  # that a value holds
    hidden_generators: Sequence[Any] = ()  # that libraries' objects in it keep to themselves
    # Of a function:
    facts: Facts
    clocks: Sequence[str] = ()  # its names for clocks
    starts: Sequence[str] = ()  # the globals that hold a reading of one, and serve only to time something
    draws: Sequence[str] = ()  # the packages whose global generators it names
    seeds: Sequence[str] = ()  # those that it seeds, and any other library that it does
    sets_up: Sequence[str] = ()  # libraries
    may_set_up: Sequence[str] = ()  # those that it does if it is called for its effect
    changed: Sequence[Any] = ()  # those of its children that it plainly changes
    unread: Sequence[Any] = ()  # those that it does nothing else with
    filled: Sequence[tuple[Any, bool]] = ()  # those that it fills as a cache, and whether by keys

    def __init__(self, label: str, title: str = "", where: str = "") -> None:
        self.label = label
        self.title = title  # empty for what is not worth naming in a reason
        self.where = where
        self.children: list[Any] = []


class CodeFingerprint:
    """`pieces[n]` stands for `objects[n]`."""

    def __init__(self, digest: str, pieces: list[Piece], objects: list[Any], roots: list[Any]) -> None:
        self.digest = digest
        self.pieces = pieces
        self.objects = objects
        self.roots = roots
        self.effects = list(dict.fromkeys([effect for piece in pieces for effect in piece.effects]))
        self.marks = {mark for piece in pieces for mark in piece.marks}
        self.packages = {package_of(one.package) for one in objects if type(one) is Library} - STATELESS
        self.libraries = {package for package in self.packages if not is_standard(package)}
        called = {package_of(one.package) for one in objects if type(one) is Library and not one.is_data}
        self.unwatched = {package for package in self.libraries & called if not is_watched(package)}

    @cached_property
    def generators(self) -> dict[str, Any]:
        return {
            f"{piece.label}[{number}]" if number else piece.label: generator
            for piece in self.pieces
            for number, generator in enumerate([*piece.generators, *piece.hidden_generators])
        }

    @cached_property
    def context_variables(self) -> dict[str, ContextVar[Any]]:
        named = (one for one in self.objects if type(one) is Named and type(one.value) is ContextVar)
        return {one.value.name: one.value for one in named}

    @cached_property
    def functions(self) -> list[tuple[types.FunctionType, Piece]]:
        """The project's own."""
        found = (
            (one.func if type(one) is Body else one, piece)
            for one, piece in zip(self.objects, self.pieces, strict=True)
        )
        return [(func, piece) for func, piece in found if piece.file and type(func) is types.FunctionType]

    def library_versions(self) -> dict[str, Mapping[str, str]]:
        """For each library, as in `Piece.requires`."""
        pairs = zip(self.objects, self.pieces, strict=True)
        return {one.package: piece.requires for one, piece in pairs if type(one) is Library and piece.requires}

    def docstrings(self, *, of_functions: bool = True) -> list[str]:
        documented = [one for one, piece in zip(self.objects, self.pieces, strict=True) if piece.file]
        kinds = object if of_functions else type
        return [str((one.func if type(one) is Body else one).__doc__) for one in documented if isinstance(one, kinds)]

    def summary(self) -> dict[str, list[str]]:
        """Label -> digest, title and place, for telling later what changed."""
        found: dict[str, list[str]] = {}
        for piece in self.pieces:
            if piece.title:
                label = piece.label if piece.label not in found else f"{piece.label}#{len(found)}"
                found[label] = [piece.digest, piece.title, piece.where]
        return found


def identity_of(value: Any) -> Any:
    cls = type(value)
    if cls is Named:
        return value.module, value.name, id(value.value), value.steps
    if cls is Body:
        return "body", id(value.func)
    if cls is Callbacks:
        return "callbacks", value.package
    return value if cls is Library else id(value)


def member_of(what: str, module: str, name: str, holder: Any, value: object) -> Any:
    return value if is_code(value) else Named(what, module, name, value, holder)

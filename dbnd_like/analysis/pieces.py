"""What a print of code is made of. Each piece has a digest of its own, so that a change can be named."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from dbnd_like.analysis.effects import file_names_in, may_open_unseen
from dbnd_like.config.origins import OWN_PACKAGES
from dbnd_like.fingerprint.values import is_code

ABSENT = object()


class Body(NamedTuple):
    """A task's own function. Its defaults count as arguments, and its parameters may name files."""

    func: Any


class Named(NamedTuple):
    what: str
    module: str
    name: str
    value: Any


class Library(NamedTuple):
    package: str


class Change(NamedTuple):
    """A function changes something that outlives its call."""

    # The (module, name) of a name that is bound anew, an object's id, an environment variable's name, or a Library.
    variable: Any
    name: str
    by: str  # the function that makes the change
    adds: bool  # it builds on what was there
    is_read: bool


class Piece:
    __slots__ = (
        "changes", "children", "digest", "effects", "file", "generators", "label", "marks", "native", "passed",
        "probes", "title", "variables", "where",
    )  # fmt: skip

    def __init__(self, label: str, title: str = "", where: str = "") -> None:
        self.label = label
        self.title = title  # empty for what is not worth naming in a reason
        self.where = where
        self.file = ""
        self.digest = ""
        self.children: list[Any] = []
        self.effects: list[str] = []
        self.marks: list[str] = []  # as in effects.marks
        self.native: list[tuple[str, Any, str]] = []  # (mode, a path or its template, the function's name)
        self.probes: list[tuple[Any, Callable[[], Any]]] = []
        self.passed: Callable[[], list[Any]] | None = None  # of a function, as in Uses
        self.changes: Sequence[Change] = ()
        self.variables: Sequence[str] = ()  # those of the environment that it reads by name
        self.generators: Sequence[Any] = ()


class CodePrint:
    def __init__(self, digest: str, pieces: list[Piece], objects: list[Any], roots: list[Any]) -> None:
        self.digest = digest
        self.pieces = pieces
        self.objects = objects
        self.roots = roots
        self.effects = list(dict.fromkeys(effect for piece in pieces for effect in piece.effects))
        self.marks = {mark for piece in pieces for mark in piece.marks}
        self.native = [use for piece in pieces for use in piece.native]
        self.generators = {
            f"{piece.label}[{number}]" if number else piece.label: generator
            for piece in pieces
            for number, generator in enumerate(piece.generators)
        }
        packages = {one.package for one in objects if type(one) is Library}
        self.has_libraries = bool(packages - sys.stdlib_module_names - OWN_PACKAGES)
        self.may_open_unseen = any(map(may_open_unseen, packages))
        # State that outlives a task, such as a memoised helper: (its identity, a cheap reading of it).
        self.probes = [probe for piece in pieces for probe in piece.probes]

    @cached_property
    def named_files(self) -> list[Any]:
        """The names, or their templates, that the code and its constants hold."""
        constants = (name for one in self.objects if type(one) is Named for name in file_names_in(one.value))
        return [*constants, *(path for piece in self.pieces if piece.passed for path in piece.passed())]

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
        return value.module, value.name, id(value.value)
    if cls is Body:
        return "body", id(value.func)
    return value if cls is Library else id(value)


def member_of(what: str, module: str, name: str, value: Any) -> Any:
    return value if is_code(value) else Named(what, module, name, value)

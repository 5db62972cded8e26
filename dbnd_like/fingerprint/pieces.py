"""What a print of code is made of. Each piece has a digest of its own, so that a change can be named."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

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


class Piece:
    __slots__ = ("children", "digest", "effects", "file", "label", "marks", "native", "probes", "title", "where")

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


class CodePrint:
    def __init__(self, digest: str, pieces: list[Piece], objects: list[Any], roots: list[Any]) -> None:
        self.digest = digest
        self.pieces = pieces
        self.objects = objects
        self.roots = roots
        self.effects = list(dict.fromkeys(effect for piece in pieces for effect in piece.effects))
        self.marks = {mark for piece in pieces for mark in piece.marks}
        self.native = [use for piece in pieces for use in piece.native]
        # State that outlives a task, such as a memoised helper: (its identity, a cheap reading of it).
        self.probes = [probe for piece in pieces for probe in piece.probes]

    def summary(self) -> dict[str, list[str]]:
        """Label -> digest, title and place, for telling later what changed."""
        found: dict[str, list[str]] = {}
        for piece in self.pieces:
            if piece.title:
                label = piece.label if piece.label not in found else f"{piece.label}#{len(found)}"
                found[label] = [piece.digest, piece.title, piece.where]
        return found


def identity_of(value: Any) -> Any:
    if isinstance(value, Named):
        return value.module, value.name, id(value.value)
    if isinstance(value, Body):
        return "body", id(value.func)
    return value if isinstance(value, Library) else id(value)


def member_of(what: str, module: str, name: str, value: Any) -> Any:
    return value if is_code(value) else Named(what, module, name, value)

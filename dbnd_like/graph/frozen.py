"""An argument as it was when the call was wired. Nobody can change it afterwards, and each task gets its own copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.values import SCALARS, Hasher, Unhashable, is_code, is_inert
from dbnd_like.graph.description import describe
from dbnd_like.graph.nodes import Node
from dbnd_like.params.source import Source
from dbnd_like.surroundings import generators


class Opaque:
    """A value that can be neither hashed nor copied, such as a connection. Its task always runs."""

    def __init__(self, value: object) -> None:
        self.value = value


HOLES = (Node, Source, Opaque)


class Frozen:
    """`holes` are the nodes, files and opaque values inside it; `code` the functions and classes."""

    __slots__ = (
        "buffers",
        "code",
        "digest",
        "generators",
        "hidden_generators",
        "hole_types",
        "holes",
        "kept",
        "pickled",
        "shown",
    )

    def __init__(
        self, value: object, digest: str, hasher: Hasher, held: list[Any], hole_types: tuple[type, ...]
    ) -> None:
        self.hole_types = hole_types
        self.digest = digest
        self.code = hasher.reached
        self.holes = hasher.holes
        self.shown = describe(value)
        self.generators = held  # the caller's own, which it may share between calls
        self.hidden_generators = [one for key, one in hasher.generators.items() if key not in map(id, held)]
        self.kept: list[Any] = []
        snapshot = snapshots.take(value, self._keep)
        self.pickled = snapshot.pickled
        self.buffers = [bytes(buffer) for buffer in snapshot.buffers]

    def _keep(self, value: object) -> int | None:
        if isinstance(value, self.hole_types) or is_code(value) or is_inert(value):
            self.kept.append(value)
            return len(self.kept) - 1
        return None

    def replacing(self, swaps: dict[int, Any]) -> Frozen:
        """A copy with other holes or code in place of those with the given ids."""
        copy = Frozen.__new__(Frozen)
        copy.digest, copy.shown, copy.pickled, copy.buffers = self.digest, self.shown, self.pickled, self.buffers
        copy.generators, copy.hidden_generators = self.generators, self.hidden_generators
        copy.hole_types = self.hole_types
        copy.holes, copy.kept, copy.code = (
            [swaps.get(id(one), one) for one in held] for held in (self.holes, self.kept, self.code)
        )
        return copy

    def thaw(self, fill: Callable[[Any], object]) -> Any:
        """A new copy, with each hole replaced by what `fill` gives for it."""

        def kept(number: int) -> Any:
            value = self.kept[number]
            return fill(value) if isinstance(value, self.hole_types) else value

        return snapshots.restore(self.pickled, map(bytearray, self.buffers), kept)


class Freezer:
    """Keeps one copy of a value that is given, unchanged, to many calls."""

    def __init__(self, hole_types: tuple[type, ...] = HOLES) -> None:
        self._hole_types = hole_types
        self._known: dict[tuple[object, ...], Frozen] = {}

    def freeze(self, value: object) -> Any:
        if type(value) in SCALARS or isinstance(value, self._hole_types):
            return value
        try:
            return self._frozen(value)
        except Unhashable:
            inner = self._isolated(value)
            return inner if isinstance(inner, Opaque) else self._frozen(inner)

    def _frozen(self, value: object) -> Frozen:
        hasher = Hasher(self._hole_types)
        digest, held = hasher.digest(value), generators.held_by(value)
        key = (id(value), digest, *map(id, held), *map(id, hasher.holes), *map(id, hasher.reached))
        if key not in self._known:
            try:
                self._known[key] = Frozen(value, digest, hasher, held, self._hole_types)
            except Exception as error:
                raise Unhashable(str(error)) from error
        return self._known[key]

    def _isolated(self, value: Any) -> object:
        """`value` with its opaque members wrapped, so that the nodes beside them are still found."""
        try:
            self._frozen(value)
        except Unhashable:
            if type(value) in (list, tuple):
                return type(value)(map(self._isolated, value))
            if type(value) is dict:
                return {key: self._isolated(item) for key, item in value.items()}
            return Opaque(value)
        return value


def holes_of(argument: object) -> list[Any]:
    return argument.holes if type(argument) is Frozen else [argument] if isinstance(argument, HOLES) else []

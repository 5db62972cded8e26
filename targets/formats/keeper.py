"""What a load asks of whoever keeps parsed files for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from targets.fs.listing import Part

T = TypeVar("T")


class Recipe(NamedTuple):
    """All besides our own code that decides what a part is parsed to."""

    part: Part
    how: object
    reader: Callable[..., object] | None  # a user's
    is_quick: bool  # to parse, so that keeping it pays only if it is loaded again and again


class Entry(Protocol):
    def exists(self) -> bool:
        """Sound or not."""

    def get(self, parse: Callable[[], T]) -> T:
        """What was kept; or else what `parse` gives, which is then kept. It is the caller's own."""

    def read(self) -> Any:
        """None if nothing sound is kept."""

    def write(self, value: object) -> None: ...


class Keeper(Protocol):
    def entry(self, recipe: Recipe) -> Entry | None:
        """None if it is not to be kept."""

"""Hints that say how a function wants its data."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NewType, TypeVar

__all__ = ["Chunks", "Path", "PathStr"]

if TYPE_CHECKING:
    from pathlib import Path
else:

    def __getattr__(name):  # pathlib is slow to import, and many programs never ask for it
        if name != "Path":
            raise AttributeError(f"module 'targets.types' has no attribute {name!r}")
        from pathlib import Path

        return Path


T = TypeVar("T")

PathStr = NewType("PathStr", str)


class Chunks(Iterator[T]):
    """One table, a piece at a time."""

    def __init__(self, pieces: Iterable[T]) -> None:
        self._pieces = iter(pieces)

    def __next__(self) -> T:
        return next(self._pieces)

"""Hints that say how a function wants its data."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NewType, TypeVar

__all__ = ["Chunks", "Path", "PathStr"]

T = TypeVar("T")

PathStr = NewType("PathStr", str)


class Chunks(Iterator[T]):
    """One table, a piece at a time."""

    def __init__(self, pieces: Iterable[T]) -> None:
        self._pieces = iter(pieces)

    def __next__(self) -> T:
        return next(self._pieces)

"""Where slow answers are remembered between runs."""

from collections.abc import Callable
from typing import Protocol


class Memo(Protocol):
    """Losing an entry only costs time."""

    def recall(self, name: str) -> str | None: ...

    def remember(self, name: str, value: str) -> None: ...


def decided(memo: Memo, name: str, decide: Callable[[], bool]) -> bool:
    """The remembered answer to a question of yes or no; else a new one, which is remembered."""
    if (known := memo.recall(name)) is None:
        memo.remember(name, known := "yes" if decide() else "no")
    return known == "yes"


class Forgetful:
    """For a process that has no store."""

    def recall(self, name: str) -> str | None:
        return None

    def remember(self, name: str, value: str) -> None:
        pass

"""Where slow answers are remembered between runs."""

from typing import Protocol


class Memo(Protocol):
    """Losing an entry only costs time."""

    def recall(self, name: str) -> str | None: ...

    def remember(self, name: str, value: str) -> None: ...

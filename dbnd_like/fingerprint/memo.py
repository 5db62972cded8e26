"""Where slow answers are remembered between runs."""

from typing import Protocol


class Memo(Protocol):
    """Losing an entry only costs time."""

    def recall(self, name: str) -> str | None: ...

    def remember(self, name: str, value: str) -> None: ...


class Forgetful:
    """For a process that has no store."""

    def recall(self, name: str) -> str | None:
        return None

    def remember(self, name: str, value: str) -> None:
        pass

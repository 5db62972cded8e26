"""The notes of one execution of a task. They are kept in its record, so that a reused task still has them."""

from __future__ import annotations

import threading
from typing import Any


class _Thread(threading.local):
    journal: Journal | None = None


this_thread = _Thread()


class Journal:
    """Entered around the task's own code, each time that this runs."""

    __slots__ = ("_outer", "entries")

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}  # plain data, fit for JSON

    def __enter__(self) -> None:
        self._outer, this_thread.journal = this_thread.journal, self

    def __exit__(self, *error: object) -> None:
        this_thread.journal = self._outer


def log_metric(key: str, value: Any) -> None:
    """Keep a number or a short text with the running task. Outside a run it does nothing."""
    if (journal := this_thread.journal) is not None:
        value = value.item() if getattr(value, "shape", None) == () else value
        journal.entries.setdefault("metrics", {})[str(key)] = (
            value if isinstance(value, int | float | None) else str(value)
        )

"""The notes of one execution of a task. They are kept in its record, so that a reused task still has them."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dbnd_like.redaction import redact

if TYPE_CHECKING:
    from dbnd_like.store.local import Store


class _Thread(threading.local):
    journal: Journal | None = None


this_thread = _Thread()


class Journal:
    """Entered around the task's own code, each time that this runs."""

    __slots__ = ("_outer", "entries", "name", "store")

    def __init__(self, name: str, store: Store) -> None:
        self.name = name
        self.store = store
        self.entries: dict[str, Any] = {}  # plain data, fit for JSON

    def __enter__(self) -> None:
        self._outer, this_thread.journal = this_thread.journal, self

    def __exit__(self, *error: object) -> None:
        this_thread.journal = self._outer

    def finish(self, secrets: Iterable[str]) -> dict[str, Any] | None:
        """The entries, fit to be stored."""
        if not self.entries:
            return None
        metrics = self.entries["metrics"]
        metrics.update({key: redact(value, secrets) for key, value in metrics.items() if isinstance(value, str)})
        return self.entries


def log_metric(key: str, value: Any) -> None:
    """Keep a number or a short text with the running task. Outside a run it does nothing."""
    if (journal := this_thread.journal) is not None:
        value = value.item() if getattr(value, "shape", None) == () else value
        journal.entries.setdefault("metrics", {})[str(key)] = (
            value if isinstance(value, int | float | None) else str(value)
        )

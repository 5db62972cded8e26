"""The notes of one execution of a task. They are kept in its record, so that a reused task still has them."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError
from dbnd_like.redaction import redact
from dbnd_like.tracking import capture
from dbnd_like.tracking.capture import this_thread
from dbnd_like.tracking.secrets import secret_variables

if TYPE_CHECKING:
    from dbnd_like.store.local import Store
    from dbnd_like.tracking.log import Log

_LONGEST_TEXT = 2000
_MOST_MEMBERS = 1000


class Journal:
    """Entered around the task's own code, each time that this runs."""

    __slots__ = ("_guard", "_log", "_outer", "entries", "name", "store")

    def __init__(self, name: str, store: Store) -> None:
        self.name = name
        self.store = store
        self.entries: dict[str, Any] = {}  # metrics, tables and artifacts, each by key
        self._log: Log | None = None
        self._guard = threading.RLock()

    def __enter__(self) -> None:
        self._outer, this_thread.journal = this_thread.journal, self
        capture.begin(self)

    def __exit__(self, *error: object) -> None:
        capture.end(self)
        this_thread.journal = self._outer

    def write(self, stream: str, text: str) -> None:
        with self._guard:
            if self._log is None:
                from dbnd_like.tracking.log import Log

                self._log = Log()
            self._log.add(stream, text)

    def note(self, kind: str, key: str, value: Any) -> None:
        self.entries.setdefault(kind, {})[str(key)] = value

    def finish(self, secrets: Iterable[str]) -> dict[str, Any] | None:
        """The entries as plain data, fit to be stored."""
        if not self.entries and self._log is None:
            return None
        hidden = sorted({*secrets, *secret_variables()}, key=len, reverse=True)
        found = {kind: _masked(notes, hidden) for kind, notes in list(self.entries.items()) if kind != "artifacts"}
        for key, artifact in list(self.entries.get("artifacts", {}).items()):
            key = redact(key, hidden)
            with suppress(DbndError, OSError):  # a full disk must not hide how the task ended
                if isinstance(artifact, str):
                    from dbnd_like.tracking.artifacts import keep_bytes

                    artifact = keep_bytes(key, ".txt", redact(artifact, hidden).encode(errors="replace"), self.store)
                found.setdefault("artifacts", {})[key] = artifact.to_json()
        if self._log is not None:
            with self._guard:
                found["log"] = self._log.entries(hidden)
        return found


def log_metric(key: str, value: Any) -> None:
    """Keep a number, a short text, or a small list or dict of them with the running task.

    A later value replaces an earlier one of the same key. Outside a run it does nothing.
    """
    if (journal := capture.current()) is not None:
        journal.note("metrics", key, _plain(value))


def log_metrics(metrics: Mapping[str, Any]) -> None:
    """`log_metric` for each item."""
    for key, value in metrics.items():
        log_metric(key, value)


def log_dataframe(
    key: str,
    value: Any,
    *,
    with_histograms: bool | str | Collection[str] = False,
    with_stats: bool = True,
    with_preview: bool = True,
) -> None:
    """Keep a table's shape, schema, statistics and first rows with the running task.

    `with_histograms` is True for all columns, or names some. Outside a run it does nothing.
    """
    if (journal := capture.current()) is not None:
        from dbnd_like.tracking.tables import profile

        histograms = [with_histograms] if isinstance(with_histograms, str) else with_histograms
        try:
            found = profile(value, stats=with_stats, histograms=histograms, with_preview=with_preview)
        except DbndError as error:
            raise DbndError(f"{journal.name}: log_dataframe({key!r}): {error}") from None
        journal.note("tables", key, found)


def log_artifact(key: str, artifact: Any) -> None:
    """Keep a copy of a file or folder, a text, bytes, a Matplotlib figure or any value with the running task.

    A `str` that names a file stands for that file. Outside a run it does nothing.
    """
    if (journal := capture.current()) is not None:
        from dbnd_like.tracking.artifacts import keep

        is_text = isinstance(artifact, str) and not os.path.isfile(artifact)  # it waits until the secrets are known
        try:
            journal.note("artifacts", key, artifact if is_text else keep(str(key), artifact, journal.store))
        except DbndError as error:
            raise DbndError(f"{journal.name}: log_artifact({key!r}): {error}") from None


def _plain(value: Any, depth: int = 0) -> Any:
    if value is None or type(value) in (bool, float, str):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < 200 else "<a huge integer>"
    if hasattr(value, "tolist") and hasattr(value, "shape") and getattr(value.dtype, "kind", "f") not in "mM":
        if not value.shape:
            return _plain(item) if type(item := value.tolist()) is not type(value) else float(value)
        if len(value) <= _MOST_MEMBERS and depth < 3:
            return _plain(value.to_dict() if hasattr(value, "to_dict") else list(value), depth)
    if isinstance(value, Mapping | list | tuple):
        if len(value) > _MOST_MEMBERS or depth >= 3:
            return f"<{type(value).__name__} of {len(value):,}>"
        if isinstance(value, Mapping):
            return {str(key): _plain(member, depth + 1) for key, member in value.items()}
        return [_plain(member, depth + 1) for member in value]
    if isinstance(value, float) or type(value).__name__ in ("Decimal", "Fraction"):
        return float(value)
    return str(value)


def _masked(value: Any, secrets: Sequence[str]) -> Any:
    if isinstance(value, str):
        return redact(value, secrets)[:_LONGEST_TEXT]
    if isinstance(value, dict):
        return {redact(key, secrets): _masked(member, secrets) for key, member in list(value.items())}
    return [_masked(member, secrets) for member in value] if isinstance(value, list) else value

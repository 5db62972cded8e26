"""The notes of one execution of a task. They are kept in its record, so that a reused task still has them."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, SupportsFloat

from dbnd_like.errors import DbndError
from dbnd_like.graph.description import describe
from dbnd_like.redaction import known_secrets, redact, secrets_in
from dbnd_like.store.records import ARTIFACTS, COPIES
from dbnd_like.store.runs import drafts
from dbnd_like.store.screening import Screen, masked_preview
from dbnd_like.tracking import capture, drafting
from dbnd_like.tracking.capture import this_thread

if TYPE_CHECKING:
    from dbnd_like.store.local import Store
    from dbnd_like.tracking.artifacts import Unwatched
    from dbnd_like.tracking.curves import Curves
    from dbnd_like.tracking.labelled import Labelled
    from dbnd_like.tracking.log import Log
    from dbnd_like.tracking.programs import ProgramOutput

_LONGEST_TEXT = 2000
_MOST_MEMBERS = 1000
_LAST_STEP = 2**53  # beyond it, a double no longer tells whole numbers apart
_KEPT = (ARTIFACTS, COPIES)
_PROMPT_ARTIFACTS = 20  # so many are drafted at once, in case the task is killed the next moment


class Journal:
    """Entered around the task's own code, each time that this runs."""

    __slots__ = (
        "__weakref__", "_curves", "_draft", "_guard", "_is_drafted", "_log", "_outer", "_run_id", "_secrets",
        "_variables", "echo", "entries", "name", "programs", "store", "unwatched",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        store: Store,
        run_id: str,
        secrets: Iterable[str],
        variables: Sequence[str],
        unwatched: Unwatched,
    ) -> None:
        """`variables` are the values of the environment variables that the task reads; the list grows as it does."""
        self.name = name
        self.store = store
        self.unwatched = unwatched
        self.entries: dict[str, Any] = {}  # metrics, tables and artifacts, each by key
        self.echo: Mapping[str, Labelled] | None = None  # shows what it prints, by the name of the stream
        self.programs: ProgramOutput | None = None
        self._run_id = run_id  # empty once no draft is wanted
        self._secrets = secrets
        self._variables = variables
        self._log: Log | None = None
        self._curves: Curves | None = None
        self._guard = threading.RLock()
        self._draft = ""  # the file, if there is one
        self._is_drafted = True  # whether it is up to date

    def __enter__(self) -> None:
        self._outer, this_thread.journal = this_thread.journal, self
        capture.begin(self)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if programs := self.programs:
            self.programs = None
            programs.close()
        capture.end(self)
        this_thread.journal = self._outer
        if kind and not self._is_drafted and not issubclass(kind, Exception):  # as at Ctrl-C: `finish` may not come
            with suppress(OSError):
                self.draft()

    def write(self, stream: str, text: str) -> None:
        with self._guard:
            if self._log is None:
                from dbnd_like.tracking.log import Log

                self._log = Log()
            self._log.add(stream, text)
            self._changed()

    def output_pipes(self) -> tuple[int, int]:
        """The stdout and stderr for a program that the task starts."""
        from dbnd_like.tracking.programs import ProgramOutput

        with self._guard:
            self.programs = self.programs or ProgramOutput(self.write, self.echo)
            return self.programs.ends

    def note(self, kind: str, key: str, value: object) -> None:
        with self._guard:
            self.entries.setdefault(kind, {})[str(key)] = value
            self._changed()

    def note_step(self, key: str, value: object, step: float) -> None:
        with self._guard:
            if self._curves is None:
                from dbnd_like.tracking.curves import Curves

                self._curves = Curves()
            self._curves.add(str(key), step, value)
            self.note("metrics", key, value)

    def _changed(self) -> None:
        if self._is_drafted and self._run_id:
            self._is_drafted = False
            drafting.notice(self)

    def draft(self, secrets: Sequence[str] | None = None) -> None:
        """Write down what it has logged so far, unless the task has ended. `secrets` spares looking for them again."""
        with self._guard:
            if self._run_id:
                self._is_drafted = True
                self._draft = drafts.path_of(self.store.folder, self._run_id, self.name)
                hidden = self.secrets() if secrets is None else secrets
                notes = self._notes(hidden) | self._artifacts(hidden, has_ended=False)
                if self._curves:
                    notes["curve_keys"] = self._curves.draft(self._draft, hidden)
                drafts.write(self._draft, self.store.blobs.scratch(), notes)

    def finish(self) -> dict[str, Any] | None:
        """The entries as plain data, fit to be stored."""
        if not self.entries and self._log is None:
            return None
        hidden = self.secrets()
        with self._guard:
            self._run_id = ""
            found = self._notes(hidden)
            if self._curves:
                found["curves"] = self._curves.finish(self.store.blobs, hidden)
                self._curves.drop_draft()
        found |= self._artifacts(hidden, has_ended=True)
        if self._draft:
            with suppress(OSError):
                os.unlink(self._draft)
        return found

    def secrets(self) -> list[str]:
        return known_secrets(self._secrets, self._variables)

    def screen(self) -> Screen:
        return Screen(known_secrets(self._secrets))

    def _artifacts(self, hidden: Sequence[str], *, has_ended: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for kind in _KEPT:
            for key, artifact in list(self.entries.get(kind, {}).items()):
                from dbnd_like.tracking.artifacts import drafted, finished

                key = redact(key, hidden)
                with suppress(DbndError, OSError):  # a full disk must not hide how the task ended
                    if artifact is not None:
                        stored = (finished if has_ended else drafted)(key, artifact, hidden, self.store)
                        found.setdefault(kind, {})[key] = stored.to_json()
        return found

    def _notes(self, hidden: Sequence[str]) -> dict[str, Any]:
        hidden = [*hidden, *secrets_in(self.entries.get("metrics"))]
        found = {kind: _masked(notes, hidden) for kind, notes in self.entries.items() if kind not in _KEPT}
        for key, table in self.entries.get("tables", {}).items():
            if table["preview"]:
                found["tables"][redact(key, hidden)]["preview"] = masked_preview(table["preview"], hidden)
        if self._log is not None:
            found["log"] = self._log.entries(hidden)
        return found


def log_metric(key: str, value: object, step: SupportsFloat | None = None) -> None:
    """Keep a number, a short text, or a small list or dict of them with the running task.

    A later value replaces an earlier one of the same key. With `step`, such as an epoch, a number is also a point of
    the key's curve. Outside a run it does nothing.
    """
    if (journal := capture.current()) is None:
        return
    if step is None:
        journal.note("metrics", key, _plain(value))
    elif type(at := step if type(step) is int else _plain(step)) in (int, float) and abs(at) <= _LAST_STEP:
        journal.note_step(key, _plain(value), at)
    else:
        raise DbndError(
            f"{journal.name}: log_metric({key!r}): {describe(step)} cannot be a step. "
            "Give a number up to 2**53, such as the epoch."
        )


def log_metrics(metrics: Mapping[str, Any], step: SupportsFloat | None = None) -> None:
    """`log_metric` for each item."""
    for key, value in metrics.items():
        log_metric(key, value, step)


def log_dataframe(
    key: str,
    value: object,
    *,
    with_histograms: bool | str | Collection[str] = False,
    with_stats: bool = True,
    with_preview: bool = True,
    with_schema: bool = True,
) -> None:
    """Keep a table's shape, schema, statistics and first rows with the running task.

    `with_histograms` is True for all columns, or names some. Outside a run it does nothing.
    """
    if (journal := capture.current()) is not None:
        from dbnd_like.tracking.tables import profile

        histograms = [with_histograms] if isinstance(with_histograms, str) else with_histograms
        try:
            found = profile(
                value, stats=with_stats, histograms=histograms, with_preview=with_preview, with_schema=with_schema
            )
        except DbndError as error:
            raise DbndError(f"{journal.name}: log_dataframe({key!r}): {error}") from None
        journal.note("tables", key, found)


def log_artifact(key: str, artifact: object) -> None:
    """Keep a copy of a file or folder, a text, bytes, a Matplotlib figure or any value with the running task.

    A `str` that names a file stands for that file. Outside a run it does nothing.
    """
    if (journal := capture.current()) is not None:
        from dbnd_like.tracking.artifacts import Keeper

        is_text = isinstance(artifact, str) and not os.path.isfile(artifact)  # it waits until the secrets are known
        try:
            kept, copy, secrets = artifact, None, None
            if not is_text:
                keeper = Keeper(journal.store, journal.screen(), secrets := journal.secrets(), journal.unwatched)
                kept = keeper.keep(str(key), artifact)
                copy = keeper.copy_of(str(key), artifact, kept)
        except DbndError as error:
            raise DbndError(f"{journal.name}: log_artifact({key!r}): {error}") from None
        journal.note(COPIES, key, copy)
        journal.note(ARTIFACTS, key, kept)
        if len(journal.entries[ARTIFACTS]) <= _PROMPT_ARTIFACTS:
            with suppress(OSError), journal.unwatched():
                journal.draft(secrets)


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
        with suppress(ValueError, OverflowError):
            return float(value)
    return str(value)


def _masked(value: object, secrets: Sequence[str]) -> Any:
    if isinstance(value, str):
        return redact(value, secrets)[:_LONGEST_TEXT]
    if isinstance(value, dict):
        return {redact(key, secrets): _masked(member, secrets) for key, member in list(value.items())}
    return [_masked(member, secrets) for member in value] if isinstance(value, list) else value

"""Why a task has to run: how its code and arguments differ from the last time."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dbnd_like.analysis.code import CodeFingerprint
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.description import is_placeholder
from dbnd_like.store import code_summary
from dbnd_like.store.code_summary import CodeSummary
from dbnd_like.store.local import Store
from dbnd_like.store.records import Record, is_of_files

_LONGEST_VALUE = 60
_MOST_NAMED = 3


class LastKeys:
    """The key that each job of a task had last, and what each fingerprint of code was made of."""

    def __init__(self, store: Store) -> None:
        self.preferred: dict[str, str] = {}  # by job, a key to compare with: the one that it had in this interval
        self._store = store
        self._earlier: dict[str, dict[str, str]] = {}
        self._current: dict[str, dict[str, str]] = {}
        self._code_changes: dict[tuple[str, str], list[str]] = {}
        self._described: set[str] = set()

    def note(self, task: str, job: str, key: str) -> None:
        self._current.setdefault(task, {})[job] = key

    def note_files(self, task: str, key: str, arguments: Mapping[str, Sequence[Any]]) -> None:
        """A job is best compared with the last that was given the same files, though other days have run since."""
        if name := _files_memo(task, arguments):
            self._store.catalogue.remember(name, key)

    def note_code(self, code: CodeFingerprint) -> None:
        if code.digest not in self._described:
            self._described.add(code.digest)
            self._store.catalogue.remember(code_summary.memo_name(code.digest), code_summary.encode(code))

    def save(self) -> None:
        for task, keys in self._current.items():
            earlier = self.of(task)
            if not keys.items() <= earlier.items():
                kept = {**earlier, **keys} if len(earlier) <= 2 * len(keys) + 100 else keys
                self._store.catalogue.remember(f"last:{task}", json.dumps(kept))

    def explain(
        self, task: str, job: str, code: CodeFingerprint, version: str, arguments: Mapping[str, Sequence[Any]]
    ) -> str:
        keys = self.of(task)
        memo = _files_memo(task, arguments)
        key = self.preferred.get(job) or (memo and self._store.catalogue.recall(memo)) or keys.get(job)
        records = self._store.recall(key) if key else None
        if not records:
            files = memo and listed([f"{entry[1]} is new" for entry in arguments.values() if is_of_files(entry)])
            return "no stored result" if key else files or "new arguments" if keys else "first run"
        last = records[0]
        changes = self.code_changes(last, code) + argument_changes(last.arguments, arguments)
        if last.version != version:
            changes.append(f"version {last.version or 'none'} -> {version or 'none'}")
        return listed(changes)

    def of(self, task: str) -> dict[str, str]:
        if task not in self._earlier:
            self._earlier[task] = json.loads(self._store.catalogue.recall(f"last:{task}") or "{}")
        return self._earlier[task]

    def code_changes(self, last: Record, code: CodeFingerprint) -> list[str]:
        if last.code == code.digest:
            return []
        if (last.code, code.digest) not in self._code_changes:
            before = code_summary.decode(self._store.catalogue.recall(code_summary.memo_name(last.code)))
            after = code_summary.decode(code_summary.encode(code))
            self._code_changes[last.code, code.digest] = code_changes(before, after)
        return self._code_changes[last.code, code.digest]


def _files_memo(task: str, arguments: Mapping[str, Sequence[Any]]) -> str:
    if not any(map(is_of_files, arguments.values())):
        return ""
    return f"given:{text_digest(repr([task, [entry[1] for entry in arguments.values()]]))}"


def kept_reason(changes: Sequence[str]) -> str:
    return f"kept on your word, though {listed(list(changes))}"


def listed(changes: list[str]) -> str:
    changes = list(dict.fromkeys(changes))
    more = f"; and {len(changes) - _MOST_NAMED} more" if len(changes) > _MOST_NAMED else ""
    return "; ".join(changes[:_MOST_NAMED]) + more


def code_changes(before: CodeSummary, after: CodeSummary) -> list[str]:
    """Between code of two different digests."""
    changes = []
    for label, piece in after.items():
        if label not in before or before[label].digest == piece.digest:
            continue
        if piece.library:
            old, new = before[label].versions, piece.versions
            changes += [
                f"library {name} {old.get(name, 'none')} -> {new[name]}" for name in new if old.get(name) != new[name]
            ]
        else:
            changes.append(f"{piece.title} changed ({piece.where})")
    added = [f"now uses {after[label].title}" for label in after if before and label not in before]
    dropped = [f"no longer uses {before[label].title}" for label in before if label not in after]
    return changes or added or dropped or ["its code or hints changed"]


def argument_changes(before: Mapping[str, Sequence[Any]], after: Mapping[str, Sequence[Any]]) -> list[str]:
    changes = []
    for name, (digest, shown, *files) in after.items():
        if name not in before:
            changes.append(f"{name} is new")
            continue
        old_digest, old_shown, *old_files = before[name]
        if old_digest == digest:
            continue
        if files and old_files and (old_shown == shown or files[0].keys() & old_files[0].keys()):
            changes += _file_changes(old_files[0], files[0]) or [f"{name} is loaded differently"]
        elif old_shown == shown or not (_is_brief(shown) and _is_brief(old_shown)):
            changes.append(f"{name} changed")
        else:
            changes.append(f"{name} {old_shown} -> {shown}")
    return changes + [f"{name} is gone" for name in before if name not in after]


def _is_brief(shown: str) -> bool:
    """Whether a value is worth spelling out in a reason. Text is short already."""
    return not is_placeholder(shown) and (len(shown) <= _LONGEST_VALUE or shown[0] in "'\"")


def _file_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    changed = [
        f"{path} {'changed' if path in before else 'was added'}" for path in after if before.get(path) != after[path]
    ]
    return changed + [f"{path} was removed" for path in before if path not in after]

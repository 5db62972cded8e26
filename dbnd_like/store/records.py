"""What one execution of a task depended on and gave. Immutable and self-contained."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.store.stored import Stored
from targets.named_tuple import NamedTuple

ARTIFACTS, COPIES = "artifacts", "copies"  # in a journal; a copy is a file that holds an artifact which is a table
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    """Stored as a JSON list in this order, so new fields go at the end, with defaults."""

    key: str
    task: str
    run_id: str
    created: float
    duration: float
    code: str  # the digest of its CodeFingerprint
    version: str
    # Name -> digest, shown text, and for files {path: digest}. The digest is empty if the argument is not significant.
    arguments: Mapping[str, Sequence[Any]]
    # The outputs; a task that fans out has a list of them for each item, any other just one.
    items: Sequence[Sequence[Stored]]
    observed: Sequence[Sequence[str]] = ()  # (kind, name, state), as in observe/dependencies.py
    volatile: str = ""  # why it may not be reused
    journal: Mapping[str, Any] | None = None  # what it logged
    # Its hidden results, as runner/hidden/states.py stores them. Under a key of release 0.1.0, its seeded draws.
    left: Mapping[str, Any] | None = None
    may_be_vouched_for: bool = False  # `cache=True` overrules `volatile`
    kept: Sequence[str] = ()  # what has changed since it was computed, and on the user's word does not matter

    @property
    def variant(self) -> str:
        """Tells apart the records of one key: one for each set of observed dependencies."""
        return text_digest(repr([tuple(entry) for entry in self.observed])) if self.observed else ""

    def stored(self) -> Iterator[Stored]:
        """All that it keeps: the outputs, then what it logged."""
        for outputs in self.items:
            yield from outputs
        if self.journal:
            yield from kept_by(self.journal)

    def blobs(self) -> list[str]:
        return [name for stored in self.stored() for name in stored.blobs()]

    def encode(self) -> str:
        items = [list(map(Stored.to_json, outputs)) for outputs in self.items]
        return _encode((*self[:8], items, *self[9:]))

    @classmethod
    def decode(cls, body: str) -> Record:
        fields = _decode(body)[0]
        for outputs in fields[8]:
            outputs[:] = map(Stored.from_json, outputs)
        return cls(*fields)


def is_of_files(argument: Sequence[object]) -> bool:
    """For a value of `Record.arguments`."""
    return len(argument) > 2


def files_of(argument: Sequence[Any]) -> Mapping[str, str]:
    """The digest of each file, by its path, for a value of `Record.arguments`."""
    return argument[2] if is_of_files(argument) else {}


def artifacts_of(journal: Mapping[str, Any], kind: str = ARTIFACTS) -> dict[str, Stored]:
    return {key: _stored(fields) for key, fields in journal.get(kind, {}).items()}


def kept_by(journal: Mapping[str, Any]) -> list[Stored]:
    curves = [_stored(curve["whole"]) for curve in journal.get("curves", {}).values() if "whole" in curve]
    return [*artifacts_of(journal).values(), *artifacts_of(journal, COPIES).values(), *curves]


def _stored(fields: Sequence[Any]) -> Stored:
    """As `Stored.from_json`, but `fields` may be a tuple, and is left as it is."""
    return Stored(*fields[:7], *([[_stored(part) for part in fields[7]], *fields[8:]] if len(fields) > 7 else ()))

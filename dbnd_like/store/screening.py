"""Values that hold a secret. They stay in memory for the run, and only a masked description of them is written."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence

from dbnd_like.graph.description import describe
from dbnd_like.params.signature import Param
from dbnd_like.redaction import (
    MASK,
    redact,
    remembered,
    secrets_in,
    secrets_in_variable,
    secrets_within,
    secrets_within_file,
)
from dbnd_like.store.preview import CUT, LEAST_WIDTH, Preview
from dbnd_like.store.stored import PLAIN, Stored
from targets.fs.masking import SHORTEST_SECRET
from targets.named_tuple import NamedTuple

ABSENT = "absent"  # a codec: `data` says why it was not kept
SECRET = Stored("", ABSENT, "it holds a secret", shown=MASK)
NO_TEXT = ""  # stands for a secret that has no text to look for


class Held(str):
    """The `data` of a snapshot or file whose bytes are here, and not in the store. As text it is a file's checksum."""

    content: bytes
    secrets: Collection[str]

    @classmethod
    def of(cls, content: bytes, secrets: Collection[str], checksum: str = "") -> Held:
        held = cls(checksum)
        held.content, held.secrets = content, secrets
        return held


class Screen(NamedTuple):
    """Finds the secrets in what is about to be stored."""

    known: Collection[str]
    is_secret: bool = False  # as a whole
    discovers: bool = True  # whether names and text in it count, or only the known secrets

    @classmethod
    def of_output(cls, param: Param, is_secret: bool, known: Collection[str], variables: Iterable[str]) -> Screen:
        """`variables` are the names of those that the task read: it may have loaded them itself, or be on a worker."""
        read: list[str] = []
        for name in variables:
            read += secrets_in_variable(name, os.environ.get(name, ""))
        if read or remembered:
            known = [*known, *read, *remembered]
        return cls(known, is_secret or param.secret, param.marked_secret is not False)

    def secrets_of(self, value: object, pickled: bytes, buffers: Sequence[memoryview] = ()) -> set[str]:
        if self.is_secret:
            return secrets_in(value, is_secret=True) or {NO_TEXT}
        spelled = secrets_in(value) if self.discovers else set()
        # An object may leave its password out of its pickle. A secret too short to look for is taken to be there.
        found = {secret for secret in spelled if len(secret) < SHORTEST_SECRET or secret.isdecimal()}
        if wanted := [*self.known, *spelled]:
            by_kind: dict[str, list[memoryview]] = {"S": [], "U": []}
            for buffer in buffers:  # arrays of numbers are most of the bytes, and are passed over
                by_kind.get(getattr(getattr(buffer.obj, "dtype", None), "kind", "S"), []).append(buffer)
            found |= secrets_within(wanted, pickled, *by_kind["S"])
            found |= secrets_within(wanted, *by_kind["U"], encoding="utf-32-le") if by_kind["U"] else set()
        return found and found | spelled

    def secrets_of_file(self, path: str) -> set[str]:
        return {NO_TEXT} if self.is_secret else secrets_within_file(self.known, path)


def held_secrets(values: Iterable[Stored]) -> set[str]:
    """Empty unless some part is held in memory."""
    found: set[str] = set()
    for stored in values:
        if stored.parts:
            found |= held_secrets(stored.parts)
        elif type(stored.data) is Held:
            found.update(stored.data.secrets)
    return found


def withheld(stored: Stored) -> Stored:
    """What may be written of a value."""
    if not held_secrets([stored]):
        return stored
    return SECRET._replace(kind=stored.kind, shown=stored.shown, preview=stored.preview)


def masked(stored: Stored, secrets: Collection[str]) -> Stored:
    """A task's output, with no secret in what is shown of it. Text that holds one is left out."""
    if stored.codec == PLAIN:
        if type(stored.data) is not str or (text := redact(stored.data, secrets)) == stored.data:
            return stored
        return SECRET._replace(digest=stored.digest, shown=describe(text))
    if stored.parts:
        return stored._replace(parts=[masked(part, secrets) for part in stored.parts])
    stored = withheld(stored)
    if (shown := redact(stored.shown, secrets)) != stored.shown:
        stored = stored._replace(shown=shown)
    if stored.preview and secrets:
        stored = stored._replace(preview=masked_preview(stored.preview, secrets))
    return stored


def masked_preview(preview: Preview, secrets: Collection[str]) -> Preview:
    """A long cell has been cut, so it may end in just the start of a secret."""
    longest = max(map(len, secrets), default=0)

    def masked_cell(text: str) -> str:
        kept = text.removesuffix(CUT)
        if kept != text or len(text) == LEAST_WIDTH:  # as an earlier release cut it
            for start in range(max(0, len(kept) - longest), len(kept) - SHORTEST_SECRET + 1):
                if any(secret.startswith(kept[start:]) for secret in secrets):
                    return redact(kept[:start], secrets) + MASK + text[len(kept) :]
        return redact(text, secrets)

    rows = [list(map(masked_cell, row)) for row in preview["rows"]]
    return {**preview, "columns": list(map(masked_cell, preview["columns"])), "rows": rows}

"""What a task's code was made of, kept so that a later run or a report can say what changed."""

from __future__ import annotations

import json
from collections.abc import Mapping

from dbnd_like.analysis.pieces import LIBRARY_PREFIX, TASK_TITLE, CodeFingerprint
from targets.named_tuple import NamedTuple


class PieceSummary(NamedTuple):
    digest: str
    title: str
    where: str
    is_task: bool  # the task's own function
    library: str  # the package, if it is a library
    versions: Mapping[str, str]  # of the distributions that the library is made of


CodeSummary = Mapping[str, PieceSummary]  # by label


def memo_name(digest: str) -> str:
    return f"print:{digest}"


def encode(code: CodeFingerprint) -> str:
    return json.dumps(code.summary())


def decode(text: str | None) -> CodeSummary:
    return {label: _piece(label, *fields) for label, fields in json.loads(text or "{}").items()}


def _piece(label: str, digest: str, title: str, where: str) -> PieceSummary:
    """A library is stored as a label with a prefix, and a digest of `name=version` words."""
    if not label.startswith(LIBRARY_PREFIX):
        return PieceSummary(digest, title, where, title == TASK_TITLE, "", {})
    versions = dict(word.partition("=")[::2] for word in digest.split())
    return PieceSummary(digest, title, where, False, label.removeprefix(LIBRARY_PREFIX), versions)

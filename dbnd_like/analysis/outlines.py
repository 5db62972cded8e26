"""The memo of what the statements of a module or a function do. A run that finds them in it parses nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from dbnd_like.analysis.facts import Statement
from dbnd_like.fingerprint.files import stamp
from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.values import text_digest

_latest: dict[str, tuple[str, Sequence[Statement]]] = {}  # for a process with many stores, as in a suite of tests


def statements_of(filename: str, function_line: int, memo: Memo) -> Sequence[Statement]:
    """Of the function that starts at that line; of the module if it is 0."""
    if not os.path.isfile(filename):
        return _decoded(json.loads(_read(filename, function_line)))
    entry, now = f"statements:4:{text_digest(repr((filename, function_line)))}", stamp(filename)
    if entry not in _latest or _latest[entry][0] != now:
        known, _, content = (memo.recall(entry) or "").partition(" ")
        if known != now:
            content = _read(filename, function_line)
            memo.remember(entry, f"{now} {content}")
        _latest[entry] = now, _decoded(json.loads(content))
    return _latest[entry][1]


def _read(filename: str, function_line: int) -> str:
    from dbnd_like.analysis.statements import of_scope

    return json.dumps(of_scope(filename, function_line))


def _decoded(block: list[Any]) -> list[Statement]:
    return [
        Statement(*fields)._replace(opening=_decoded(fields[-2]), blocks=list(map(_decoded, fields[-1])))
        for fields in block
    ]

"""Tasks that pass values through a global: one changes it, and another reads it.

No key covers that, and neither reuse nor a worker would repeat the change. So such tasks always run, in this process.
A cache is no such channel: there every reader goes through the code that fills it, and it does not matter who is first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from dbnd_like.analysis.pieces import Change, CodePrint, Named, identity_of
from dbnd_like.graph.definitions import Task

AnyTask = Task[..., Any]


def shared_variables(prints: Mapping[AnyTask, CodePrint], repeated: set[AnyTask]) -> dict[AnyTask, str]:
    """For each task that takes part, how. `repeated` are those with several jobs."""
    changes = {
        task: found for task, code in prints.items() if (found := [one for at in code.pieces for one in at.changes])
    }
    if not changes:
        return {}
    readers: dict[Any, dict[AnyTask, None]] = {}
    for task, code in prints.items():
        for variable in _read(code):
            readers.setdefault(variable, {})[task] = None
    reasons: dict[AnyTask, str] = {}
    for writer, found in changes.items():
        for change in found:
            for reader in readers.get(change.variable, ()):
                if _depends(change, changes.get(reader, [])) and (reader is not writer or writer in repeated):
                    others = "its other calls read" if reader is writer else f"{reader.name} reads"
                    reasons.setdefault(writer, f"changes {change.name}, which {others}")
                    reasons.setdefault(reader, f"reads {change.name}, which {writer.name} changes")
    return reasons


def _depends(change: Change, own: list[Change]) -> bool:
    return change.adds or all((one.variable, one.by) != (change.variable, change.by) for one in own)


def _read(code: CodePrint) -> Iterator[Any]:
    """Variables, as in `Change.variable`."""
    for piece in code.pieces:
        yield from piece.variables
        unread = {change.variable for change in piece.changes if not change.is_read}
        for child in piece.children if piece.passed else ():
            ways = ((child.module, child.name), id(child.value)) if type(child) is Named else (identity_of(child),)
            if unread.isdisjoint(ways):
                yield from ways

"""`dbnd trials`."""

from __future__ import annotations

from collections.abc import Sequence

from dbnd_like.history.trial_table import Trial, TrialTable
from dbnd_like.reports.numbers import apart
from dbnd_like.reports.text import cell, columns, paragraphs, shortened, timestamp

_LONGEST_CELL = 60
_MOST_CONSTANTS = 20


def data(table: TrialTable, rows: Sequence[Trial]) -> list[dict[str, object]]:
    names, started = table.columns, table.own["started"]
    return [
        {name: row.cells.get(name) for name in names} | {started: timestamp(row.job.started or row.run.started)}
        for row in rows
    ]


def texts(rows: Sequence[Trial], column: str, separator: str = ",") -> list[str]:
    """Empty where a trial has no value."""
    return apart([row.cells.get(column, "") for row in rows], separator)


def text(table: TrialTable, rows: Sequence[Trial]) -> str:
    shown = [["RUN", "TASK", "STATUS"], *([row.run.id, cell(row.job.name), row.job.status] for row in rows)]
    for name in (*table.parameters, *table.metrics):
        cells = [cell(name), *(shortened(cell(one), _LONGEST_CELL) or "-" for one in texts(rows, name, ""))]
        for line, one in zip(shown, cells, strict=True):
            line.append(one)
    same = [f"{cell(name)}={shortened(cell(str(value)), _LONGEST_CELL)}" for name, value in table.constants.items()]
    if more := len(same[_MOST_CONSTANTS:]):
        same[_MOST_CONSTANTS:] = [f"and {more:,} more"]
    edits = "\n".join(f"Code version {number}: {cell(change)}" for number, change in table.code_changes.items())
    return paragraphs(columns(shown), edits, f"Always the same: {', '.join(same)}" if same else "")

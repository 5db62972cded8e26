"""Numbers, times, tables and sections as text."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

from dbnd_like.redaction import printable

_LONGEST_CELL = 200
_MOST_ROWS = 40


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shape_text(shape: Sequence[int]) -> str:
    return f"{shape[0]:,} rows x {shape[1]:,} columns"


def timestamp(seconds: float) -> str | None:
    """ISO 8601, in local time."""
    if not seconds:
        return None
    text = time.strftime(f"%Y-%m-%dT%H:%M:%S.{int(seconds % 1 * 1000):03d}%z", time.localtime(seconds))
    return f"{text[:-2]}:{text[-2:]}"


def clock(stamp: str | None) -> str:
    """An ISO 8601 time, to the second."""
    return (stamp or "")[:19].replace("T", " ")


def cell(value: object) -> str:
    """One short line."""
    if value is None:
        return "-"
    if isinstance(value, float):
        from dbnd_like.reports.numbers import number  # which a run does without

        return number(value, separator="")
    text = printable(str(value)).replace("\n", "\\n").replace("\t", "\\t")
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def columns(rows: Sequence[Sequence[str]], indent: str = "", *, flush_right: bool = False) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.rjust if flush_right else str.ljust
    return "\n".join(indent + "  ".join(map(pad, row, widths)).rstrip() for row in rows)


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    return columns([[cell(value) for value in row] for row in rows], indent)


def section(title: str, rows: Iterable[Sequence[object]]) -> str:
    """Empty if there are no rows."""
    body = table(rows, "  ")
    return body and f"{title}\n{body}"


def short_section(title: str, rows: Sequence[Sequence[object]]) -> str:
    text, more = section(title, rows[:_MOST_ROWS]), len(rows) - _MOST_ROWS
    return f"{text}\n  and {more:,} more; --json lists all" if more > 0 else text


def quoted(title: str, text: str) -> str:
    return text and "\n".join([title, *(f"  {line}" for line in text.rstrip("\n").split("\n"))])


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

"""What these commands share: opening the history, and printing."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dbnd_like.cli import reporting
from dbnd_like.redaction import printable
from dbnd_like.store.history import History, existing_folder

_LONGEST_CELL = 200
_MOST_ROWS = 40


@contextmanager
def reading(store: str | None) -> Iterator[History]:
    with reporting.explained(), History(existing_folder(store)) as history:
        yield history


def emit(data: Any, as_text: Callable[[Any], str], as_json: bool) -> None:
    """Control codes in text are spelled out even in a pipe, which often ends in a pager."""
    if as_json:
        reporting.print_json(_finite(data))
    else:
        print(printable(as_text(data)).encode(errors="backslashreplace").decode())


def _finite(data: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(data, float) and not math.isfinite(data):
        return None if math.isnan(data) else str(data)
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    return [_finite(value) for value in data] if isinstance(data, list | tuple) else data


def timestamp(seconds: float) -> str | None:
    """ISO 8601, in local time."""
    if not seconds:
        return None
    text = time.strftime(f"%Y-%m-%dT%H:%M:%S.{int(seconds % 1 * 1000):03d}%z", time.localtime(seconds))
    return f"{text[:-2]}:{text[-2:]}"


def clock(stamp: str) -> str:
    return stamp[:19].replace("T", " ")


def cell(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "-" if value is None else str(value)
    text = printable(text).replace("\n", "\\n").replace("\t", "\\t")
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."


def table(rows: Iterable[Sequence[Any]], indent: str = "") -> str:
    return reporting.columns([[cell(value) for value in row] for row in rows], indent)


def section(title: str, rows: Iterable[Sequence[Any]]) -> str:
    """Empty if there are no rows."""
    body = table(rows, "  ")
    return body and f"{title}\n{body}"


def short_section(title: str, rows: Sequence[Sequence[Any]]) -> str:
    more = len(rows) - _MOST_ROWS
    return section(title, rows[:_MOST_ROWS]) + f"\n  and {more:,} more; --json lists all" * (more > 0)


def quoted(title: str, text: str) -> str:
    return text and "\n".join([title, *(f"  {line}" for line in text.rstrip("\n").split("\n"))])


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

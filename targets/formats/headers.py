"""Which rows hold the column names and their units. A row is passed over only if it is plainly not data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from targets.tables.parsing.spelling import MISSING_WORDS

SAMPLE_ROWS = 80
_MOST_NOTES = 60  # rows of titles and metadata
_FIGURE = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,:/' TZ+-]*(?:[eE][-+]?\d+)?[)%]?\s?[$€£]?|true|false", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d(?:-\d\d){0,2}")
_UNIT = (  # seldom needed, and slow to compile
    r"UTC|GMT|(?i:yyyy-mm-dd.*)|"
    r"(?:in )?[k1 0]*(?:[%‰$€£¥₹]|USD|EUR|GBP|CHF|JPY)|[°º] ?[CFK]?|deg(?:rees)? ?[CFK]?|pp[mb]|pcs|"
    r"(?:[kMGhcmµμun]?(?:m|g|s|[lL]|Hz|Pa|Wh?|mol|bar)|[kMmµμ][VAJN]|[kMGT]i?B|h|min|sec|days|years|ft|lbs?|mph|rpm|dB)"
    r"\^?[23²³]?(?:/\w+)*"
)
_LABEL = r"(?i:units?)|\(.+\)|\[.+\]"  # these may stand in a row of units, and do not make one

Rows = Sequence[Sequence[str]]


class Units(Enum):
    """How surely a row gives units."""

    PLAIN = auto()
    LIKELY = auto()


def filled(row: Sequence[str]) -> int:
    """How far a row's values reach."""
    reach = len(row)
    while reach and not row[reach - 1].strip():
        reach -= 1
    return reach


def fits(row: Sequence[str], header: Sequence[str]) -> bool:
    return filled(header) <= len(row) and filled(row) <= len(header)


def find(rows: Rows, *, is_prose: bool = False) -> int:
    """The index of the header. `is_prose` says that the separator may be punctuation, as in `Smith, John`."""
    used = [index for index, row in enumerate(rows) if filled(row)]
    if not used:
        return 0
    header, widest = used[0], filled(rows[used[0]])
    for position, index in enumerate(used[1:_MOST_NOTES], 1):
        row, reach = rows[index], filled(rows[index])
        if is_figure(cells_of(rows[used[position - 1]])[0]) and len(cells_of(rows[used[position - 1]])) > 1:
            break  # notes start with a label: that was data
        is_apart = index > used[position - 1] + 1
        if (reach > widest or (reach == widest and is_apart)) and _could_name(row):
            above, below = [rows[one] for one in used[:position]], [rows[one] for one in used[position + 1 :]]
            if reach > widest:
                is_header = _follows_notes(row, above, below, is_apart, is_prose) and not (
                    _has_remark(row, rows[header], below) and not (is_apart and _heads_figures(row, below))
                )
            else:
                since = above[used.index(header) + 1 :]
                are_notes = _is_note(rows[header], since) or (header != used[0] and len(above) < 10)
                is_table = len(since) > 1 and _heads_figures(rows[header], since) and filled(rows[header]) > 1
                is_header = are_notes and _heads_figures(row, below) and not is_table
            header = index if is_header else header
        widest = max(widest, reach) if header == index or not rows[header][0].startswith("#") else 1
    return header


def units(header: Sequence[str], below: Rows) -> Units | None:
    """How surely the first row `below` gives units: it has only words, and they stand over numbers."""
    first, *rest = [row for row in below if filled(row)] or [[]]
    cells = {
        index: cell.strip() for index, cell in enumerate(first) if cell.strip(" -–?.").lower() not in MISSING_WORDS
    }
    if len(header) < 2 or not fits(first, header) or any(map(is_figure, cells.values())):
        return None
    over_figures = {
        index for index, cell in cells.items() if _heads_figures([cell], [row[index : index + 1] for row in rest])
    }
    if rest and not over_figures:
        return None
    known = {index for index, cell in cells.items() if re.fullmatch(_UNIT, cell.strip("()[]"))}
    labels = {index for index, cell in cells.items() if re.fullmatch(_LABEL, cell)}
    if cells.keys() - over_figures - known - labels:
        return None
    if known >= over_figures and len(known) >= (1 if rest else 2):
        [only, *others] = cells.values()
        is_code = not others and len(only) == 1 and only.isalpha()  # one letter alone
        return None if is_code else Units.PLAIN
    are_varied = len({cells[index] for index in over_figures}) > 1
    return Units.LIKELY if len(rest) > 1 and (are_varied or labels >= over_figures) else None


def about_units(header: int, row: int) -> str:
    """Both count from 0."""
    return (
        f"row {row + 1:,} looks like units, or a second header, and would make text of the numbers below it. Give the "
        f"load option skiprows={[*range(header), row]} to leave it out, or skiprows={header} to keep it."
    )


def names(row: Sequence[object]) -> list[str]:
    """Column names without spaces around them, with pandas' names for those that are empty or repeated."""
    given = [str(cell).strip() or f"Unnamed: {index}" for index, cell in enumerate(row)]
    taken, result = set(given), []
    counts: Counter[str] = Counter()
    for name in given:
        unique = name
        while counts[name] and unique in taken:
            unique = f"{name}.{counts[name]}"
            if unique in taken:
                counts[name] += 1
        counts[name] += 1
        taken.add(unique)
        result.append(unique)
    return result


def cells_of(row: Sequence[str]) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def _could_name(row: Sequence[str]) -> bool:
    cells = cells_of(row)
    is_full = len(cells) >= filled(row) - 1
    return is_full and not any(
        (is_figure(cell) and not (index and _YEAR.fullmatch(cell))) or cell.lower() in MISSING_WORDS
        for index, cell in enumerate(cells)
    )


def _heads_figures(row: Sequence[str], below: Rows) -> bool:
    """Whether some word of the row stands over nothing but numbers or dates."""
    for index, name in enumerate(row):
        cells = [one[index] for one in below if index < len(one) and one[index].strip().lower() not in MISSING_WORDS]
        if cells and name.strip() and not is_figure(name) and all(map(is_figure, cells)):
            return True
    return False


def _is_note(row: Sequence[str], below: Rows) -> bool:
    """Whether a row as wide as the table is plainly not its header."""
    cells = cells_of(row)
    if cells[0].startswith("#") or cells[0].endswith(":"):
        return True
    if len(cells) == 1:
        return any(len(one) > 1 for one in (row, *below)) or (" " in cells[0] and not below)
    return is_figure(cells[1]) if len(cells) == 2 else not below and filled(row) < len(row)


def _has_remark(row: Sequence[str], header: Sequence[str], below: Rows) -> bool:
    """Whether a row may be data under `header`, and is wider only by a remark that most rows after it lack."""
    is_wider = [filled(one) > filled(header) for one in below]
    return len(cells_of(header)) > 1 and not _is_note(header, [row]) and 2 * sum(is_wider) < len(is_wider)


def _follows_notes(row: Sequence[str], above: Rows, below: Rows, is_apart: bool, is_prose: bool) -> bool:
    if 2 * sum(fits(one, row) for one in below) < len(below):
        return False
    if all(one[0].startswith("#") for one in above):  # but the last of them may be the header itself
        return len(above[-1]) != len(row) or _heads_figures(row, below)
    are_titles = all(len(cells_of(one)) == 1 for one in above)
    if not below:
        return are_titles and is_apart
    if len(above) > 1 and not are_titles and _heads_figures(above[0], above[1:]) and len(cells_of(above[0])) > 2:
        return False  # a table in its own right
    if is_apart or _heads_figures(row, below):
        return True
    is_padded = all(len(one) >= len(row) for one in above)
    is_labelled = all(len(cells_of(one)) == 1 or cells_of(one)[0].endswith(":") for one in above)
    return is_labelled and (
        is_padded or (not is_prose and any(" " in one[0].strip() or ":" in one[0] for one in above))
    )

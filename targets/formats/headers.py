"""Which rows hold the column names and their units. A row is passed over only if it is plainly not data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from itertools import count, islice, pairwise, zip_longest

from targets.errors import TargetError
from targets.tables.parsing.spelling import MISSING_WORDS, is_text

FLATTEN = (
    "its columns have several levels, which would not be read back from this file. Choose parquet, or give each column "
    'one name: frame.columns = ["_".join(map(str, name)) for name in frame.columns].'
)
SAMPLE_ROWS = 80
_MOST_NOTES = 60  # rows of titles and metadata
_MOST_LEVELS = 4
_STAND_INS = {"unknown", "missing", "pending", "tbd", "x"}  # for a number, in a row of data
_FIGURE = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,:/' TZ+-]*(?:[eE][-+]?\d+)?[)%]?\s?[$€£]?|true|false", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d(?:-\d\d){0,2}")
_UNIT = (  # seldom needed, and slow to compile
    r"UTC|GMT|(?i:yyyy-mm-dd.*)|"
    r"(?:in )?[k1 0]*(?:[%‰$€£¥₹]|USD|EUR|GBP|CHF|JPY)|[°º] ?[CFK]?|deg(?:rees)? ?[CFK]?|pp[mb]|pcs|"
    r"(?:[kMGhcmµμun]?(?:m|g|s|[lL]|Hz|Pa|Wh?|mol|bar)|[kMmµμ][VAJN]|[kMGT]i?B|h|min|sec|days|years|ft|lbs?|mph|rpm|dB)"
    r"\^?[23²³]?(?:/\w+)*"
)
_RULE = re.compile(r"-{2,}")  # under each name, as database consoles draw it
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
    return len(row) == len(header) or (filled(header) <= len(row) and filled(row) <= len(header))


def find(rows: Rows, *, is_prose: bool = False) -> int:
    """The index of the header. `is_prose` says that the separator may be punctuation, as in `Smith, John`."""
    used = [index for index, row in enumerate(rows) if filled(row)]
    if not used:
        return 0
    if used[0] == 1 and len(rows[0]) == len(rows[1]) > 1 and _is_data(rows[1], rows[2:]):
        return 0  # a header with no names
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
    if len(cells_of(first)) == len(cells_of(header)) and all(map(_RULE.fullmatch, cells_of(first))):
        return Units.PLAIN
    over_figures = {
        index for index, cell in cells.items() if _heads_figures([cell], [row[index : index + 1] for row in rest])
    }
    if rest and not over_figures:
        return None
    known = {index for index, cell in cells.items() if re.fullmatch(_UNIT, cell.strip("()[]"))}
    labels = {index for index, cell in cells.items() if re.fullmatch(_LABEL, cell)}
    if cells.keys() - over_figures - known - labels:  # a survey's questions stand over its text too
        phrases = {cells[index] for index in over_figures if " " in cells[index]}
        return Units.LIKELY if len(rest) > 1 and len(phrases) > 1 else None
    if known >= over_figures and len(known) >= (1 if rest else 2):
        [only, *others] = cells.values()
        is_code = not others and len(only) == 1 and only.isalpha()  # one letter alone
        return None if is_code else Units.PLAIN
    are_varied = len({cells[index] for index in over_figures}) > 1
    return Units.LIKELY if len(rest) > 1 and (are_varied or labels >= over_figures) else None


def is_distinct(header: Sequence[str], below: Rows) -> bool:
    """Whether no row of data could be the same as the header, so that one which is can be passed over."""
    words = len([*islice(filter(is_word, header), 3)])
    if words == 3 or not words or len(header) < 2:
        return words == 3
    return _heads_figures(header, [row for row in below if row[1:] != header[1:]])


def levels(rows: Rows, at: int) -> range | None:
    """The rows of a header of several levels, if `find` has given one of them."""
    if (
        len(rows) > at + 2
        and _tells_apart(rows[at], rows[at + 1], rows[at + 2 :])
        and not _is_further_level(rows[at + 2])
    ):
        return range(at, at + 2)
    for top in range(max(at - _MOST_LEVELS + 1, 0), min(at + 1, len(rows) - 2)):
        last = top + 1
        while last + 2 < len(rows) and last + 1 < top + _MOST_LEVELS and _is_further_level(rows[last + 1]):
            last += 1
        if last >= at and all(map(_is_level, rows[top : last + 1])):
            upper, lower, below = rows[top], rows[last], rows[last + 1 :]
            is_below_names = top == at and (_qualifies(upper, lower, below) or _names_index(lower, below))
            if is_below_names or _spans(upper, lower, below, is_title=top < at):
                return range(top, last + 1)
    return None


def check_levels(header: Rows, below: Rows) -> None:
    """Refuse to write a header of several levels that would be read back as data."""
    if levels([*header, *below], find([*header, *below])) != range(len(header)):
        raise TargetError(FLATTEN)


def first_row(rows: Rows, at: int, lines: Sequence[int], places: Sequence[int]) -> int:
    """That of the data under the header `at`, which a row of units may come before. Raises if it is in doubt.

    For the advice, `lines` number the rows as the option `skiprows` does, and `places` as `header` does.
    """
    found, sureness = levels(rows, at), units(rows[at], rows[at + 1 :])
    below = next((index for index in range(at + 1, len(rows)) if filled(rows[index])), at)
    index = " with index_col=0" if found and _names_index(rows[found[-1]], rows[found[-1] + 1 :]) else ""
    if found and (sureness is not Units.LIKELY or len(found) > 2 or found[0] < at or index):
        raise TargetError(
            f"its header seems to take {len(found)} rows, and one alone would lose names or make text of numbers. "
            f"Give the load option header={[places[row] for row in found]}{index} to read them as levels, "
            f"skiprows={lines[found[-1]]} if only the last holds names, "
            f"or skiprows={lines[found[0]]} if only the first does."
        )
    if sureness is Units.LIKELY:
        raise TargetError(
            f"row {lines[below] + 1:,} looks like units, or a second header, and would make text of the numbers below "
            f"it. Give the load option skiprows={[*range(lines[at]), lines[below]]} to leave it out, "
            f"header={[places[at], places[below]]} to add it to the names, or skiprows={lines[at]} to keep it."
        )
    return (below if sureness else at) + 1


def levelled_names(rows: Rows) -> list[tuple[str, ...]]:
    """A name that stands over several columns is written only over the first, as a merged cell is."""
    result: list[tuple[str, ...]] = []
    before: tuple[str, ...] = ()
    for index, column in enumerate(zip_longest(*rows, fillvalue="")):
        cells = tuple(cell.strip() for cell in column)
        first = next((level for level, cell in enumerate(cells) if cell), 0)
        before = (*before[:first], *cells[first:]) if before and before[first] else cells
        label = unique = before if any(cells) else (f"Unnamed: {index}", *cells[1:])
        for number in count(1):
            if unique not in result:
                break
            unique = (*label[:-1], f"{label[-1]}.{number}")
        result.append(unique)
    return result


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
    return [*filter(None, map(str.strip, row))]


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def is_word(cell: str) -> bool:
    """Whether it makes text of a column of numbers."""
    return is_text(cell) and not is_figure(cell)


def _could_name(row: Sequence[str]) -> bool:
    cells = cells_of(row)
    is_full = len(cells) >= filled(row) - 1
    return is_full and not any(
        (is_figure(cell) and not (index and _YEAR.fullmatch(cell))) or cell.lower() in MISSING_WORDS
        for index, cell in enumerate(cells)
    )


def _is_data(row: Sequence[str], below: Rows) -> bool:
    """Whether it has numbers that name nothing, as years do, or months that are counted from a label on."""
    figures = [cell for cell in cells_of(row) if is_figure(cell) and not _YEAR.fullmatch(cell)]
    are_counted = len(figures) > 2 and figures == [str(number + 1) for number in range(len(figures))]
    return bool(figures) and not _heads_figures(row, below) and not (are_counted and not is_figure(row[0]))


def _is_level(row: Sequence[str]) -> bool:
    if not (cells := cells_of(row)) or not _could_name(["label", *cells]):
        return False
    return not cells[0].startswith("#") and not any(cell.endswith(":") or ": " in cell for cell in cells)


def _is_further_level(row: Sequence[str]) -> bool:
    return len(row) > 1 and not row[0].strip() and len(cells_of(row)) > 1 and _is_level(row)


def _spans(upper: Sequence[str], lower: Sequence[str], below: Rows, *, is_title: bool) -> bool:
    """Whether a name stands over several columns that `lower` tells apart. `is_title` says that it may be one."""
    pairs = [(one.strip(), other.strip()) for one, other in zip_longest(upper, lower, fillvalue="")]
    starts = [
        index
        for index, ((name, first), (beside, second)) in enumerate(pairwise(pairs))
        if name and beside in ("", name) and first and second
    ]
    names, has_corner = cells_of(lower), not pairs[0][1]
    repeats = len(set(names)) < len(names)
    if not starts or not (_heads_figures(lower, below) or (has_corner and (repeats or len(names) > 1))):
        return False
    is_setting = filled(upper) == 2 and pairs[0][0] and not has_corner  # a label and its value
    return not is_title or (starts[-1] > 0 and not is_setting and (len(cells_of(upper)) > 1 or repeats))


def _qualifies(upper: Sequence[str], lower: Sequence[str], below: Rows) -> bool:
    """Whether `lower` has a word under each name but those of the rows' labels, as `sum` is after a group-by."""
    words = cells_of(lower)
    if not 0 < len(words) < filled(upper) == filled(lower) or filled(lower[: filled(lower) - len(words)]):
        return False
    if not all(word.isidentifier() and word.lower() not in _STAND_INS for word in words):
        return False
    return _heads_figures(lower, below) and units(upper, [lower, *below]) is not Units.PLAIN


def _tells_apart(upper: Sequence[str], lower: Sequence[str], below: Rows) -> bool:
    """Whether a row with no label is all that tells columns of one name apart, as after `unstack()`."""
    if (
        len(set(upper)) == len(upper)
        or len(upper) != len(lower)
        or lower[0].strip()
        or len(cells_of(upper)) < len(upper)
    ):
        return False
    pairs = list(zip(upper, lower, strict=True))
    are_told = all(second.strip() for first, second in pairs if upper.count(first) > 1)
    return are_told and len(set(pairs)) == len(pairs) and all(row[0].strip() for row in below if filled(row))


def _names_index(lower: Sequence[str], below: Rows) -> bool:
    """Whether the index has its name in a row of its own, between words and numbers, as pandas writes it."""
    if len(below) < 2 or filled(below[0]) != 1 or is_figure(below[0][0]) or not 1 < filled(lower) == len(below[0]):
        return False
    columns = range(1, len(lower))
    return all(_heads_figures([lower[index]], [row[index : index + 1] for row in below[1:]]) for index in columns)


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

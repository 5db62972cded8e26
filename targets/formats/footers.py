"""Rows of totals and notes around a table, and the option `skipfooter`, which must never take data for them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple

from targets.errors import TargetError, explained
from targets.formats.base import File, resolve
from targets.formats.headers import Rows, cells_of, is_figure, is_word
from targets.tables.parsing.spelling import MISSING_WORDS

MOST_NOTES = 10
NEIGHBOURS = 20
_REMARK = re.compile(r"(?i)(?:data )?(?:sources?|notes?) ?:|[*†©]+ ?[^\W\d]{3}")
_HINT = re.compile(r"(?i)(?:all|totals?)(?: [\w ()-]+)?|[\w ]+ total|overall|combined")
_SUBTOTAL = re.compile(r"(?i)(?:.+ )?sub[- ]?total\b.*|(.+) total")
_WHERE_THERE_ARE_TOTALS = "totals"
_LABELS = {"total", "totals", "totale", "totaal", "sum", "summe", "gesamt", "insgesamt", "итого", "合計", "合计"}


class Label(Enum):
    """What makes a row look like one of totals."""

    WORD = auto()
    HINT = auto()  # a gap, or a phrase such as "All regions", where the other rows have their labels


class FirstRow(NamedTuple):
    label: Label
    skiprows: tuple[int, ...]  # the value of that option which leaves it out


class Footer(NamedTuple):
    notes: int = 0  # the rows at the end that are empty, or have one word or sentence
    label: Label | None = None  # of the row above them
    remarks: int = 0  # so many of the last rows are plainly not data
    adds_up: bool = False
    has_subtotals: bool = False
    first: FirstRow | None = None  # if it adds up

    @property
    def may_add_up(self) -> bool:
        return self.label is not None

    @property
    def is_in_doubt(self) -> bool:
        return self.may_add_up or self.has_subtotals or self.remarks > 0

    @property
    def rows(self) -> int:
        return self.notes + (self.adds_up or self.label is Label.WORD)


def is_total(cell: str) -> bool:
    return cell.strip(" :").lower().removeprefix("grand ").removeprefix("overall ") in _LABELS


def is_hint(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS or bool(_HINT.fullmatch(cell))


def is_remark(cell: str) -> bool:
    """Whether it announces itself as one, as `Source:` does."""
    return bool(_REMARK.match(cell))


def is_closing_word(cell: str) -> bool:
    """Whether it could be one, as `END` is. Codes such as `X` and `A7` are data."""
    return len(word := cell.strip("*-=<>[]#. ")) > 2 and word.isalpha() and is_word(word)


def label_of(row: Sequence[str], others: Rows) -> Label | None:
    """`others` are some rows beside it."""
    cells = cells_of(row)
    if len(cells) > 1 and any(map(is_total, cells)):
        return Label.WORD
    if len(others) < 2 or not any(map(is_figure, cells)) or not all(is_figure(one) or is_hint(one) for one in cells):
        return None
    *labels, own = _labels([*others, row])
    return Label.HINT if is_hint(own) and not any(map(is_hint, labels)) else None


def find(from_end: Iterable[Sequence[str]]) -> Footer:
    """As far as the last rows tell. Whether they add up takes all the others."""
    rows = iter(from_end)
    last: list[Sequence[str]] = []
    used = 0
    while used <= MOST_NOTES + NEIGHBOURS and (row := next(rows, None)) is not None:
        last.append(row)
        used += any(map(str.strip, row))
    count = 0
    for index in range(appended := _appended(last), len(last)):
        cells = cells_of(last[index])
        count += len(cells)
        if len(cells) > 1 or count > MOST_NOTES or any(map(is_figure, cells)):
            others = list(islice(filter(cells_of, last[index + 1 :]), NEIGHBOURS))
            remarks = _remarks(last[:index], [last[index], *others]) if len(cells) > 1 else 0
            has_subtotals = _ends_in_subtotal(last[index], filter(cells_of, chain(last[index + 1 :], rows)))
            return Footer(index, label_of(last[index], others), max(remarks, appended), has_subtotals=has_subtotals)
    return Footer(len(last))


def is_subtotal(cell: str) -> bool:
    """Whether it is a label such as `Subtotal` or `North total`."""
    return "total" in cell.lower() and bool(_SUBTOTAL.fullmatch(cell.strip()))


def _ends_in_subtotal(row: Sequence[str], from_end: Iterable[Sequence[str]]) -> bool:
    """Whether the row is labelled as one, and is the sum of the rows since the one before it."""
    labels = (_SUBTOTAL.fullmatch(cell.strip()) for cell in row if is_subtotal(cell) and '"' not in cell)
    if not (label := next(labels, None)):
        return False
    group = [row]
    for one in from_end:
        if any(map(is_subtotal, one)):
            break
        group.append(one)
    else:
        return False
    if len(group) < 3 or (label[1] and not any(label[1] in cells_of(one) for one in group)):
        return False  # a total of something other than the group, as in "Assets, total"
    columns = [[*map(_amount, cells)] for cells in zip_longest(*group, fillvalue="")]
    sums = [sum(one for one in column if not math.isnan(one)) for column in columns]
    return _adds_up(Label.HINT, [column[0] for column in columns], sums, len(group) + 1, most=2)


def _amount(cell: str) -> float:
    try:
        return float(cell.strip(" $€£").replace(",", "."))
    except ValueError:
        return math.nan


def _appended(from_end: Rows) -> int:
    """How many rows belong to notes of several cells: announced ones, or words set apart from a column of numbers."""
    count = 0
    for index, (row, before) in enumerate(pairwise(from_end[: MOST_NOTES + 1])):
        label, is_apart = next(filter(None, map(str.strip, row)), ""), not any(map(str.strip, before))
        if not (is_apart or is_remark(label)) or is_figure(label) or is_hint(label):
            continue
        cells, above = cells_of(row), [cells for one in from_end[index + 1 :] if (cells := cells_of(one))]
        if len(cells) > 1 and len(above) > 1 and not any(map(is_total, cells)):
            is_unlike = is_apart or all(len(one) > len(cells) for one in above)
            if all(is_figure(one[0]) for one in above) or (is_remark(label) and is_unlike):
                count = index + 1
    return count


def _labels(rows: Rows) -> list[str]:
    """The first column that has anything in it."""
    columns = ([cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue=""))
    return next(filter(any, columns), [])


def _remarks(from_end: Rows, table: Rows) -> int:
    """A row of data may have one value too. A remark is announced, or under numbers, or a phrase set apart."""
    count = 0
    for index, row in enumerate(from_end):
        if len(cells := cells_of(row)) != 1:
            continue
        column, text = [cell.strip() for cell in row].index(cells[0]), cells[0]
        above = cells_of([one[column] for one in table if column < len(one)])
        is_under_figures = bool(above) and all(map(is_figure, above)) and text[0] != '"'
        is_apart = any(not cells_of(one) for one in from_end[index + 1 :])
        is_phrase = bool(re.search("[ :]", text))
        is_announced = is_remark(text) and not any(map(is_remark, above))
        is_closing = is_under_figures and len(above) > 2 and is_closing_word(text)
        if is_announced or is_closing or is_phrase + is_apart + is_under_figures > 1:
            count = index + 1
    return count


def added_up(
    footer: Footer, first: FirstRow | None, ends: Sequence[Sequence[float]], sums: Sequence[float], rows: int
) -> Footer:
    """`ends` are the first and the last row, with NaN for what is no number. `sums` are of all `rows`, with those."""
    if not ends:
        return footer
    first = first if first and _adds_up(first.label, ends[0], sums, rows) else None
    adds_up = _adds_up(footer.label, ends[-1], sums, rows)
    has_subtotals = adds_up and not first and not _adds_up(footer.label, ends[-1], sums, rows, most=2)
    return footer._replace(adds_up=adds_up, has_subtotals=has_subtotals or footer.has_subtotals, first=first)


def _adds_up(label: Label | None, row: Sequence[float], sums: Sequence[float], rows: int, most: int = 3) -> bool:
    """`most` is how often each number may be in the `sums`: with subtotals, it is there three times."""
    pairs = [(one, total) for one, total in zip(row, sums, strict=True) if not math.isnan(one)]
    if not label or not pairs:
        return False
    if label is Label.HINT and (rows < 3 or (rows == 3 and len(pairs) == 1 and abs(pairs[0][0]) < 10)):
        return False  # 1, 2 and 3 add up by chance
    if not any(one for one, _ in pairs):
        return label is Label.WORD and not any(total for _, total in pairs)
    multiples = (2, most) if rows > 4 else (2,)
    agreeing = [
        any(math.isclose(multiple * one, total, rel_tol=1e-4) for multiple in multiples) for one, total in pairs if one
    ]
    # Other columns may hold averages. Of three rows, though, the ids 1, 2 and 3 add up too.
    share = sum(agreeing) / len(agreeing)
    return share > 0.5 or (rows > 3 and (share > 0 if label is Label.WORD else share == 0.5))


def refuse(footer: Footer) -> None:
    if footer.adds_up or footer.first:
        subtotals = " It has subtotals too, which no option removes: leave them out in the task."
        raise TargetError(
            f"its {'last' if footer.adds_up else 'first'} row holds the totals of the others, which would count twice. "
            'Remove it, or give a load option: skipfooter="totals" to leave out such a row wherever there is one, '
            f"or skipfooter=0 to keep it.{subtotals if footer.has_subtotals else ''}"
        )
    if footer.has_subtotals:
        raise TargetError(
            "it has rows of subtotals, which would count twice. Remove them, or give the load option skipfooter=0 "
            "to keep them, and leave them out in the task."
        )
    if footer.remarks:
        raise TargetError(
            "it ends in a note, which would be read as a row. Remove it, or give a load option: "
            f"skipfooter={footer.remarks} to leave it out, or skipfooter=0 to keep it."
        )


def check_alike(files: Sequence[File]) -> None:
    """Refuse one count of rows to skip for files whose totals take up different numbers of rows."""
    counted = [file for file in files if _asked(file) not in (None, 0, _WHERE_THERE_ARE_TOTALS)]
    if len(counted) < 2:
        return
    footers = [(file, _footer_of(file)) for file in counted]
    expected = next(((file, footer) for file, footer in footers if footer.adds_up), None)
    for file, footer in footers:
        if expected and footer.rows != expected[1].rows:
            raise TargetError.about(
                "read",
                file.name,
                f"it does not end in totals as {expected[0].name} does, so skipfooter={_asked(file)} cannot suit both. "
                'Give skipfooter="totals", which leaves out just the totals of each file.',
            )


def with_own_count(file: File) -> File:
    """The file, with the number of rows that `skipfooter="totals"` stands for in it."""
    if _asked(file) != _WHERE_THERE_ARE_TOTALS:
        return file
    footer = _footer_of(file)
    if footer.label is Label.WORD and not footer.adds_up:
        raise TargetError.about(
            "read",
            file.name,
            "its last row is labelled as a total, and is not the sum of the others. Correct it, or load this file "
            f"with skipfooter={footer.rows} to leave it out, or skipfooter=0 to keep it.",
        )
    options = {**file.options, "skipfooter": footer.rows if footer.adds_up else footer.remarks}
    return file._replace(options=options | ({"skiprows": list(footer.first.skiprows)} if footer.first else {}))


def _asked(file: File) -> object:
    asked = file.options.get("skipfooter") if file.format.footer else None
    if isinstance(asked, str) and asked != _WHERE_THERE_ARE_TOTALS:
        raise TargetError.about("read", file.name, f'skipfooter is {asked!r}. Give a number of rows, or "totals".')
    return asked


def _footer_of(file: File) -> Footer:
    from targets.formats import parsed  # which imports pyarrow

    assert file.format.footer
    with explained("read", file.name):
        footer: Footer = parsed.once(file, "footer", partial(resolve(file.format.footer), file))
    return footer

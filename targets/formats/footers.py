"""Rows of totals and notes around a table, and the option `skipfooter`, which must never take data for them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import islice, zip_longest
from typing import NamedTuple

from targets.errors import TargetError, explained
from targets.formats import parsed
from targets.formats.base import File, resolve
from targets.formats.headers import Rows, cells_of, is_figure

MOST_NOTES = 10
_NEIGHBOURS = 20
_REMARK = re.compile(r"(?i)(sources?|notes?) ?:")
_WHERE_THERE_ARE_TOTALS = "totals"
_LABELS = {"total", "totals", "totale", "totaal", "sum", "summe", "gesamt", "insgesamt", "итого", "合計", "合计"}


class Label(Enum):
    """What makes a row look like one of totals."""

    WORD = auto()
    BLANK = auto()  # where the other rows have their labels


class FirstRow(NamedTuple):
    label: Label
    skiprows: tuple[int, ...]  # the value of that option which leaves it out


class Footer(NamedTuple):
    notes: int = 0  # the rows at the end that are empty, or have one word or sentence
    label: Label | None = None  # of the row above them
    remarks: int = 0  # so many of the last rows are plainly not data
    adds_up: bool = False
    first: FirstRow | None = None  # if it adds up

    @property
    def may_add_up(self) -> bool:
        return self.label is not None

    @property
    def rows(self) -> int:
        return self.notes + (self.adds_up or self.label is Label.WORD)


def is_total(cell: str) -> bool:
    return cell.strip(" :").lower().removeprefix("grand ").removeprefix("overall ") in _LABELS


def label_of(row: Sequence[str], others: Rows) -> Label | None:
    """`others` are some rows beside it."""
    cells = cells_of(row)
    if len(cells) > 1 and any(map(is_total, cells)):
        return Label.WORD
    if not cells or len(others) < 2 or not all(map(is_figure, cells)):
        return None
    *labels, own = _labels([*others, row])
    return Label.BLANK if all(labels) and not own else None


def find(from_end: Iterable[Sequence[str]]) -> Footer:
    """As far as the last rows tell. Whether they add up takes all the others."""
    rows, count = iter(from_end), 0
    notes: list[Sequence[str]] = []
    for row in rows:
        cells = cells_of(row)
        count += len(cells)
        if len(cells) > 1 or count > MOST_NOTES or any(map(is_figure, cells)):
            others = list(islice(filter(cells_of, rows), _NEIGHBOURS))
            remarks = _remarks(notes, [row, *others]) if len(cells) > 1 else 0
            return Footer(len(notes), label_of(row, others), remarks)
        notes.append(row)
    return Footer(len(notes))


def _labels(rows: Rows) -> list[str]:
    """The first column that has anything in it."""
    columns = ([cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue=""))
    return next(filter(any, columns), [])


def _remarks(from_end: Rows, table: Rows) -> int:
    """A row of data may have one value too. A remark is a phrase that is set apart, announced, or under numbers."""
    are_figures, count = all(map(is_figure, _labels(table))), 0
    for index, row in enumerate(from_end):
        text = _labels([*table, row])[-1]
        is_apart = any(not cells_of(above) for above in from_end[index + 1 :])
        if re.search("[ :]", text) and (is_apart or _REMARK.match(text) or (are_figures and text[0] != '"')):
            count = index + 1
    return count


def added_up(
    footer: Footer, first: FirstRow | None, ends: Sequence[Sequence[float]], sums: Sequence[float], rows: int
) -> Footer:
    """`ends` are the first and the last row, with NaN for what is no number. `sums` are of all `rows`, with those."""
    if not ends:
        return footer
    first = first if first and _adds_up(first.label, ends[0], sums, rows) else None
    return footer._replace(adds_up=_adds_up(footer.label, ends[-1], sums, rows), first=first)


def _adds_up(label: Label | None, row: Sequence[float], sums: Sequence[float], rows: int) -> bool:
    pairs = [(one, total) for one, total in zip(row, sums, strict=True) if not math.isnan(one)]
    if not label or not pairs or (label is Label.BLANK and rows < 3):
        return False
    if not any(one for one, _ in pairs):
        return label is Label.WORD and not any(total for _, total in pairs)
    multiples = (2, 3) if rows > 4 else (2,)  # with subtotals, each number is there three times
    agreeing = [
        any(math.isclose(multiple * one, total, rel_tol=1e-4) for multiple in multiples) for one, total in pairs if one
    ]
    # Other columns may hold averages. Of three rows, though, the ids 1, 2 and 3 add up too.
    share = sum(agreeing) / len(agreeing)
    return share > 0.5 or (rows > 3 and (share > 0 if label is Label.WORD else share == 0.5))


def refuse(footer: Footer) -> None:
    if footer.adds_up or footer.first:
        raise TargetError(
            f"its {'last' if footer.adds_up else 'first'} row holds the totals of the others, which would count twice. "
            'Remove it, or give a load option: skipfooter="totals" to leave out such a row wherever there is one, '
            "or skipfooter=0 to keep it."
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
    assert file.format.footer
    with explained("read", file.name):
        footer: Footer = parsed.once(file, "footer", partial(resolve(file.format.footer), file))
    return footer

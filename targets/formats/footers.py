"""Rows of totals at the end of a table, and the option `skipfooter`, which must never take a row of data for one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from targets.errors import TargetError, explained
from targets.formats import parsed
from targets.formats.base import File, resolve
from targets.formats.headers import cells_of, is_figure

MOST_NOTES = 10
_WHERE_THERE_ARE_TOTALS = "totals"
_LABELS = {"total", "totals", "totale", "totaal", "sum", "summe", "gesamt", "insgesamt", "итого", "合計", "合计"}


class Footer(NamedTuple):
    rows: int = 0  # the notes and empty rows at the end, and the row above them if it is labelled as a total
    is_labelled: bool = False
    adds_up: bool = False


def is_total(cell: str) -> bool:
    return cell.strip(" :").lower().removeprefix("grand ").removeprefix("overall ") in _LABELS


def find(from_end: Iterable[Sequence[str]]) -> Footer:
    """As far as the last rows tell. Whether it adds up takes all the others."""
    rows = notes = 0
    for row in from_end:
        cells = cells_of(row)
        if len(cells) > 1 and any(map(is_total, cells)):
            return Footer(rows + 1, is_labelled=True)
        notes += len(cells)
        if len(cells) > 1 or notes > MOST_NOTES or any(map(is_figure, cells)):
            break
        rows += 1
    return Footer(rows)


def adds_up(last: Sequence[float], sums: Sequence[float], rows: int) -> bool:
    """`last` are the numbers of a row. `sums` are those of their columns, over all `rows`, with that one."""
    if not any(last):
        return len(last) > 0 and not any(sums)
    multiples = (2, 3) if rows > 4 else (2,)  # with subtotals, each number is there three times
    agreeing = [
        any(math.isclose(multiple * one, total, rel_tol=1e-4) for multiple in multiples)
        for one, total in zip(last, sums, strict=True)
        if one
    ]
    # Other columns may hold averages. Of three rows, though, the ids 1, 2 and 3 add up too.
    return any(agreeing) and (rows > 3 or 2 * sum(agreeing) > len(agreeing))


def refuse_totals(footer: Footer) -> None:
    if footer.adds_up:
        raise TargetError(
            "its last row holds the totals of the others, which would count twice. Remove it, or give a load option: "
            'skipfooter="totals" to leave out such a row wherever there is one, or skipfooter=0 to keep it.'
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
    if footer.is_labelled and not footer.adds_up:
        raise TargetError.about(
            "read",
            file.name,
            "its last row is labelled as a total, and is not the sum of the others. Correct it, or load this file "
            f"with skipfooter={footer.rows} to leave it out, or skipfooter=0 to keep it.",
        )
    return file._replace(options={**file.options, "skipfooter": footer.rows if footer.adds_up else 0})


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

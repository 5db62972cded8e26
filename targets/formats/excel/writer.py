"""A table as an xlsx file of one sheet. What a sheet would round or shift is written as text."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, TYPE_CHECKING

from targets import private_apis
from targets.errors import TargetError
from targets.extras import require
from targets.formats import headers
from targets.tables import frames

if TYPE_CHECKING:
    from xlsxwriter.format import Format
    from xlsxwriter.worksheet import Worksheet

CREATED = datetime(2000, 1, 1)  # so that equal tables give equal bytes
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_LOOKS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class _TooLong(Exception):
    def __init__(self, row: int, column: int) -> None:
        self.row = row
        self.column = column


def write_excel(
    value: object, stream: IO[bytes], sheet_name: str = "Sheet1", index: bool | None = None, header: bool = True
) -> None:
    frame = frames.to_flat_frame(value, index)
    levels = map(frame.columns.get_level_values, range(frame.columns.nlevels if header else 0))
    above = [list(map(str, names)) for names in levels]
    if len(above) + len(frame) > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise TargetError(f"a sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. Choose csv or parquet.")
    rows: list[Sequence[object]] = [*above, *zip(*frames.to_lists(frame), strict=True)]
    if rows and all(cell is None for cell in rows[-1]):
        rows[-1] = [""]  # a sheet ends at its last cell
    if has_levels := len(above) > 1:
        first_rows = rows[len(above) : headers.SAMPLE_ROWS]
        headers.check_levels(above, [["" if cell is None else str(cell) for cell in row] for row in first_rows])
    try:
        # The reader takes the first row of a sheet of ours for its whole header, so one with levels is not signed.
        stream.write(workbook(rows, sheet_name, CREATED.replace(day=1 + has_levels)).getbuffer())
    except _TooLong as cell:
        raise TargetError(
            f"row {cell.row + 1 - len(above):,}, column {frame.columns[cell.column]!r} has more than the "
            f"{_MOST_CHARACTERS:,} characters that a cell holds. Choose csv or parquet."
        ) from None


def workbook(
    rows: Iterable[Iterable[object]], sheet_name: str | None = None, created: datetime = CREATED
) -> io.BytesIO:
    """None leaves a cell out."""
    content = io.BytesIO()
    with require("xlsxwriter", "excel").Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": created})
        sheet = book.add_worksheet(sheet_name)
        styles = {kind: book.add_format({"num_format": look}) for kind, look in _LOOKS.items()}
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if cell is not None:
                    _write_cell(sheet, row, column, cell, styles)
    return content


def _write_cell(sheet: Worksheet, row: int, column: int, cell: object, styles: Mapping[type, Format]) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float | Decimal) and _is_exact(cell):
        private_apis.write_exact_number(sheet, row, column, float(cell))
    elif isinstance(cell, date | time | timedelta) and _has_serial_number(cell):
        sheet.write_datetime(row, column, cell, next(one for kind, one in styles.items() if isinstance(cell, kind)))
    elif len(text := str(cell)) > _MOST_CHARACTERS:
        raise _TooLong(row, column)
    else:
        private_apis.write_exact_text(sheet, row, column, text)


def _is_exact(number: int | float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return len(str(number).lstrip("-").replace(".", "")) <= 15


def _has_serial_number(moment: date | time | timedelta) -> bool:
    """A sheet knows no zones, and counts its days rightly only after 1900."""
    return not getattr(moment, "tzinfo", None) and getattr(moment, "year", 1901) > 1900

"""Spreadsheets. A cell keeps its own type: text that looks like a number or a formula stays text."""

from __future__ import annotations

import io
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any

from targets import compression, frames
from targets.delimited import headers
from targets.delimited.spelling import EXACT, MISSING_WORDS
from targets.errors import TargetError, closest
from targets.extras import require

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767


def read_excel(stream: IO[bytes], hint: Any, sheet_name: str | int = 0, **options: Any) -> Any:
    calamine = require("python_calamine", "excel")
    content = io.BytesIO(stream.read())
    if content.getvalue().startswith(b"PK"):
        compression.archive(content).close()
        content.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(content)
    name = dict(enumerate(book.sheet_names)).get(sheet_name, sheet_name)  # type: ignore[arg-type]
    if name not in book.sheet_names:
        raise TargetError(f"it has no sheet {sheet_name!r}. {closest(str(sheet_name), book.sheet_names)}")
    if options:
        return _read_with_options(content, name, options)
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
    sample = [[_text(cell).strip() for cell in row] for row in rows[: headers.SAMPLE_ROWS]]
    if not any(map(any, sample)):
        if others := [one for one in book.sheet_names if one != name]:
            raise TargetError(f"its sheet {name!r} is empty. Give the load option sheet_name=, such as {others[0]!r}.")
        return frames.from_plain([])
    start = headers.find(sample)
    body = [row for row in rows[start + 1 :] if any(cell != "" for cell in row)]
    columns = {name: [row[index] for row in body] for index, name in enumerate(headers.names(sample[start]))}
    return frames.from_plain(
        {
            name: _one_type(cells)
            for (name, cells), heading in zip(columns.items(), sample[start], strict=True)
            if heading or any(cell != "" for cell in cells)
        }
    )


def _read_with_options(content: IO[bytes], sheet: str, options: dict[str, Any]) -> Any:
    """pandas picks the cells. Unless an option decides a column's type, the cells still do."""
    import pandas as pd

    def read(**defaults: Any) -> Any:
        content.seek(0)
        return pd.read_excel(content, sheet, **{"engine": "calamine", **defaults, **options})

    cells = read(dtype=object, keep_default_na=False, na_values=[""])
    dtype = options.get("dtype", {})
    decided = {*(dtype if isinstance(dtype, dict) else cells.columns), *options.get("converters", ())}
    if isinstance(dtype, dict) and dtype:
        options = {**options, "dtype": {**dict.fromkeys(cells.columns, object), **dtype}}
        cells = read(keep_default_na=False, na_values=[""])
    for name, values in zip(cells.columns, frames.to_lists(cells), strict=True):
        if name not in decided and cells[name].dtype == object:
            column = frames.from_plain({"": _one_type(["" if cell is None else cell for cell in values])})
            cells[name] = frames.to_pandas(column)[""].array
    return cells


def _text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _one_type(cells: list[Any]) -> list[Any]:
    values = [None if isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS else cell for cell in cells]
    kinds = {type(value) for value in values if value is not None}
    if str in kinds and len(kinds) > 1:  # a cell cannot hold infinity, so it is written as text
        values = [float(value) if value in ("inf", "-inf") else value for value in values]
        kinds = {type(value) for value in values if value is not None}
    if kinds and kinds <= {int, float}:
        is_whole = all(value is None or (abs(value) <= EXACT and value == int(value)) for value in values)
        return [value if value is None else int(value) if is_whole else float(value) for value in values]
    if kinds and all(issubclass(kind, date) for kind in kinds):
        return [datetime.combine(value, time()) if type(value) is date else value for value in values]
    if len(kinds) == 1 and str not in kinds:
        return values
    return [_text(cell) or None for cell in cells]


def write_excel(
    value: Any, stream: IO[bytes], sheet_name: str = "Sheet1", index: bool | None = None, header: bool = True
) -> None:
    frame = frames.to_flat_frame(value, index)
    if len(frame) + header > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise TargetError(f"a sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. Choose csv or parquet.")
    rows = [list(map(str, frame.columns))] * header + list(zip(*frames.to_lists(frame), strict=True))
    content = io.BytesIO()
    with require("xlsxwriter", "excel").Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # equal tables give equal bytes
        sheet = book.add_worksheet(sheet_name)
        looks = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
        styles = {kind: book.add_format({"num_format": look}) for kind, look in looks.items()}
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if cell is not None and _write_cell(sheet, row, column, cell, styles):
                    raise TargetError(
                        f"row {row + 1 - header:,}, column {frame.columns[column]!r} has more than the "
                        f"{_MOST_CHARACTERS:,} characters that a cell holds. Choose csv or parquet."
                    )
    stream.write(content.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[type, Any]) -> Any:
    """Nonzero if the cell does not fit. What a sheet would round or shift is written as text."""
    if isinstance(cell, bool):
        return sheet.write_boolean(row, column, cell)
    is_exact = isinstance(cell, int | Decimal) and len(str(cell).lstrip("-").replace(".", "")) <= 15
    if is_exact or (isinstance(cell, float) and math.isfinite(cell)):
        return sheet.write_number(row, column, cell)
    style = next((style for kind, style in styles.items() if isinstance(cell, kind)), None)
    if style and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1901) > 1900:
        return sheet.write_datetime(row, column, cell, style)
    text = str(cell)
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for its own markup
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text)

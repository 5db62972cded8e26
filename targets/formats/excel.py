"""Spreadsheets. A cell keeps its own type: text that looks like a number or a formula stays text."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any

from targets.errors import TargetError, closest
from targets.extras import require
from targets.formats import headers
from targets.formats.files import Request
from targets.fs import compression
from targets.tables import frames
from targets.tables.parsing.spelling import EXACT, MISSING_WORDS

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_PICKING = {"header", "names", "index_col", "usecols", "skiprows", "nrows", "skipfooter"}
_CREATED = datetime(2000, 1, 1)  # so that equal tables give equal bytes


def scan_excel(stream: IO[bytes], request: Request, sheet_name: Any = None, **options: Any) -> Iterator[Any]:
    calamine = require("python_calamine", "excel")
    content = io.BytesIO(stream.read())
    if content.getvalue().startswith(b"PK"):
        compression.archive(content).close()
        content.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(content)
    sheets = [one for one in book.sheets_metadata if one.typ == calamine.SheetTypeEnum.WorkSheet]  # not charts
    names = [one.name for one in sheets]
    is_chosen = sheet_name is not None
    visible = [one.name for one in sheets if one.visible == calamine.SheetVisibleEnum.Visible]
    sheet_name = sheet_name if is_chosen else next(iter(visible), 0)
    name = dict(enumerate(names)).get(sheet_name, sheet_name)
    if name not in names:
        raise TargetError(f"it has no sheet {sheet_name!r}. {closest(str(sheet_name), names)}")
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    gaps = _words(options.get("na_values", ()))
    _mark_errors(rows, calamine.CellError, gaps)
    top, left = sheet.start or (0, 0)
    sample = [[_seen(cell) for cell in row[left:]] for row in rows[top : top + headers.SAMPLE_ROWS]]
    if not any(map(any, sample)):
        if others := [one for one in names if one != name]:
            raise TargetError(f"its sheet {name!r} is empty. Give the load option sheet_name=, such as {others[0]!r}.")
        yield frames.from_plain([])
        return
    if not is_chosen and sheet.width == 1 and all(type(row[-1]) is str for row in rows):
        for other in visible[1:]:
            if book.get_sheet_by_name(other, load_merged_cells=False).width > 1:
                raise TargetError(
                    f"its first sheet has only a column of text, and {other!r} has a table. "
                    f"Give the load option sheet_name={other!r}, or sheet_name={name!r}."
                )
    found, is_ours = headers.find(sample), _is_our_export(book)
    if not (is_ours or options.keys() & {"skipfooter", "nrows"}):
        _check_total(rows, top + found + 1)
    if not options.keys() & {"header", "skiprows", "names"}:
        header = start = top + found
        if not is_ours and (kind := headers.units(sample[found], sample[found + 1 :])):
            start = next(top + index for index in range(found + 1, len(sample)) if any(sample[index]))
            if kind == "likely":
                raise TargetError(headers.about_units(header, start))
        if options.keys() <= {"na_values", "skipfooter"} and not isinstance(options.get("na_values"), Mapping):
            body = rows[start + 1 : len(rows) - options.get("skipfooter", 0)]
            body = body if is_ours else _filled(body)
            _refuse_errors(rows[header])
            yield _table(sample[found], [row[left:] for row in body] if left else body, request, gaps)
            return
        options["skiprows"] = [*range(header), *range(header + 1, start + 1)]
    if any(_Error in map(type, row) for row in rows):
        _refuse_errors(_picked(rows, options))
    yield _read_with_options(content, name, options)


def _words(given: Any) -> set[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return {_text(given)}
    return set().union(*map(_words, given.values() if isinstance(given, Mapping) else given))


class _Error(str):
    """Stands for a cell such as #DIV/0!, and says which."""


class _Exact(float):
    """xlsxwriter formats a number with 16 digits, and some floats need 17."""

    def __format__(self, specification: str) -> str:
        return repr(self).removesuffix(".0").upper()


def _mark_errors(rows: list[list[Any]], kind: Any, gaps: set[str]) -> None:
    for number, row in enumerate(rows):
        for index, cell in enumerate(row) if kind in map(type, row) else ():
            if type(cell) is kind:
                place = require("xlsxwriter.utility", "excel").xl_rowcol_to_cell(number, index)
                advice = f"Fix it, or give the load option na_values=[{cell.value!r}] to read it as missing."
                row[index] = (
                    "" if cell.value in gaps else _Error(f"cell {place} holds the error {cell.value}. {advice}")
                )


def _refuse_errors(cells: Iterable[Any]) -> None:
    for cell in cells:
        if type(cell) is _Error:
            raise TargetError(cell)


def _picked(rows: list[list[Any]], options: dict[str, Any]) -> list[Any]:
    """The errors among the cells that options pick. pandas sees none, so it picks from a copy that spells them."""
    import pandas as pd

    copy = io.BytesIO()
    with require("xlsxwriter", "excel").Workbook(copy, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            for index, cell in enumerate(row):
                if cell != "":
                    _write_cell(sheet, number, index, cell, {})
    picking = {name: options[name] for name in options.keys() & _PICKING}
    frame = pd.read_excel(copy, engine="calamine", dtype=object, **picking)
    picked = {*frame.to_numpy().flat, *frame.index.to_frame().to_numpy().flat, *frame.columns}
    return [cell for row in rows for cell in row if type(cell) is _Error and cell in picked]


def _filled(rows: list[list[Any]]) -> list[list[Any]]:
    return [row for row in rows if any(cell != "" for cell in row)]


def _is_our_export(book: Any) -> bool:
    """Then every row is meant."""
    modified = book.workbook_properties.modified
    return modified is not None and modified.replace(tzinfo=None) == _CREATED


def _check_total(rows: list[list[Any]], start: int) -> None:
    if footer := headers.footer([_text(cell) for cell in row] for row in reversed(rows[start:])):
        last = rows[-footer]
        body = _filled(rows[start : len(rows) - footer + 1])
        used = [index for index, cell in enumerate(last) if type(cell) in (int, float)]
        sums = [sum(row[index] for row in body if type(row[index]) in (int, float)) for index in used]
        headers.check_total([last[index] for index in used], sums, len(body), footer)


def _table(headings: list[str], body: list[list[Any]], request: Request, gaps: set[str]) -> Any:
    columns = [[row[index] for row in body] for index in range(len(headings))]
    used = [index for index, cells in enumerate(columns) if headings[index] or any(cell != "" for cell in cells)]
    names = headers.names(headings)
    named = {names[index]: columns[index] for index in used}
    kept = {name: named[name] for name in request.among(list(named))}
    for cells in kept.values():
        _refuse_errors(cells if _Error in map(type, cells) else ())
        cells[:] = ["" if _text(cell) in gaps else cell for cell in cells] if gaps else cells
    return frames.from_plain({name: _one_type(cells) for name, cells in kept.items()})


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


def _seen(cell: Any) -> str:
    """A cell for the search for the header, in which an error stands for the number that it should be."""
    return "0" if type(cell) is _Error else _text(cell).strip()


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
        book.set_properties({"created": _CREATED})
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
        return sheet.write_number(row, column, _Exact(cell))
    style = next((style for kind, style in styles.items() if isinstance(cell, kind)), None)
    if style and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1901) > 1900:
        return sheet.write_datetime(row, column, cell, style)
    text = str(cell)
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for its own markup
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text)

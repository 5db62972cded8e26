"""A sheet as a table. calamine gives the cells, and pandas picks among them if options ask for that."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from itertools import filterfalse
from typing import IO, TYPE_CHECKING, Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from targets.errors import TargetError, closest
from targets.extras import require
from targets.formats import footers, headers
from targets.formats.base import File, Request
from targets.formats.excel import markup, writer
from targets.formats.footers import Footer
from targets.fs import compression
from targets.tables import frames
from targets.tables.frames import EXACT, Table
from targets.tables.parsing.spelling import MISSING_WORDS

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook, CellError

_PLACING = {"header", "names", "skiprows"}  # with these, the header is where the user says
_PICKING = {*_PLACING, "index_col", "usecols", "nrows", "skipfooter"}
_MANIFEST = "META-INF/manifest.xml"  # of an ods file
_Rows = list[list[Any]]


class _Error(str):
    """Stands for a cell that has no value to give, such as #DIV/0!. It is the message, should the cell be read."""


class _Sheet:
    """The cells of one sheet, from A1 on, and where its header is."""

    def __init__(self, stream: IO[bytes], sheet_name: str | int | None, na_values: object) -> None:
        calamine = require("python_calamine", "excel")
        self.content = io.BytesIO(stream.read())
        archive = compression.archive(self.content) if self.content.getvalue().startswith(b"PK") else None
        book = _opened(self.content, archive)
        sheets = [one for one in book.sheets_metadata if one.typ == calamine.SheetTypeEnum.WorkSheet]  # not charts
        names = [one.name for one in sheets]
        visible = [one.name for one in sheets if one.visible == calamine.SheetVisibleEnum.Visible]
        wanted = next(iter(visible), 0) if sheet_name is None else sheet_name
        self.name: str = names[wanted] if isinstance(wanted, int) and 0 <= wanted < len(names) else str(wanted)
        if self.name not in names:
            raise TargetError(f"it has no sheet {wanted!r}. {closest(self.name, names)}")
        sheet = book.get_sheet_by_name(self.name, load_merged_cells=False)
        modified = book.workbook_properties.modified
        self.is_ours = modified is not None and modified.replace(tzinfo=None) == writer.CREATED  # every row is meant
        self.missing = _words(na_values)
        self.rows: _Rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        self.is_mended = False
        self._mark_errors(calamine.CellError)
        if archive and not self.is_ours:
            self._mend(archive)
        start: tuple[int, int] = sheet.start or (0, 0)
        self.top, self.left = (0, 0) if start == (1, 0) else start  # one empty row may be a header with no names
        first_rows = self.rows[self.top : self.top + headers.SAMPLE_ROWS]
        self.sample = [[_seen(cell) for cell in row[self.left :]] for row in first_rows]
        self.header = self.top + headers.find(self.sample)
        self.is_empty = not any(map(any, self.sample))
        if self.is_empty and (others := [one for one in names if one != self.name]):
            advice = f"Give the load option sheet_name=, such as {others[0]!r}."
            raise TargetError(f"its sheet {self.name!r} is empty. {advice}")
        if sheet_name is None and sheet.width == 1 and all(type(row[-1]) is str for row in self.rows):
            self._refuse_notes(book, visible[1:])

    def first_row(self) -> int:
        """That of the data, which a row of units may come before."""
        if self.is_ours:
            return self.header + 1
        numbers = range(self.top, len(self.rows))
        return self.top + headers.first_row(self.sample, self.header - self.top, numbers, numbers)

    def footer(self, options: Mapping[str, Any]) -> Footer:
        if self.is_ours or self.is_empty:
            return Footer()
        numbers, skipped = self._body(options)

        def texts(some: Iterable[int]) -> Iterator[list[str]]:
            return ([_seen(cell) for cell in self.rows[number]] for number in some)

        given = options.get("skipfooter")
        footer = Footer(given) if given else footers.find(texts(reversed(numbers)))
        numbers = numbers[: max(len(numbers) - footer.notes, 0)]
        top = [number for number in numbers[: headers.SAMPLE_ROWS] if _filled([self.rows[number]])]
        label = footers.label_of(next(texts(top)), list(texts(top[1:]))) if len(top) > 1 else None
        if not (label or footer.may_add_up):
            return footer
        body = _filled([self.rows[number] for number in numbers])
        amounts = np.array([[cell if type(cell) in (int, float) else np.nan for cell in row] for row in body], float)
        count = int(np.count_nonzero(~np.isnan(amounts).all(axis=1)))
        first = label and footers.FirstRow(label, (*skipped, top[0]))
        return footers.added_up(footer, first, amounts[[0, -1]].tolist(), np.nansum(amounts, axis=0).tolist(), count)

    def _body(self, options: Mapping[str, Any]) -> tuple[Sequence[int], Sequence[int]]:
        """The numbers of the rows of data, and of those that `skiprows` has to leave out."""
        if not options.keys() & _PLACING:
            start = self.first_row()
            return range(start, len(self.rows)), [number for number in range(start) if number != self.header]
        skip, header = options.get("skiprows") or 0, options.get("header", 0)
        is_skipped = skip if callable(skip) else set(range(skip) if isinstance(skip, int) else skip).__contains__
        numbers = range(len(self.rows))
        start = 0 if header is None else int(np.max(header)) + 1
        return list(filterfalse(is_skipped, numbers))[start:], list(filter(is_skipped, numbers))

    def _refuse_notes(self, book: CalamineWorkbook, others: list[str]) -> None:
        for other in others:
            if book.get_sheet_by_name(other, load_merged_cells=False).width > 1:
                raise TargetError(
                    f"its first sheet has only a column of text, and {other!r} has a table. "
                    f"Give the load option sheet_name={other!r}, or sheet_name={self.name!r}."
                )

    def _mark_errors(self, kind: type[CellError]) -> None:
        for number, row in enumerate(self.rows):
            if kind not in map(type, row):
                continue
            for index, cell in enumerate(row):
                if type(cell) is kind:
                    problem = f"cell {markup.cell_name(number, index)} holds the error {cell.value}"
                    advice = f"Fix it, or give the load option na_values=[{cell.value!r}] to read it as missing."
                    row[index] = "" if cell.value in self.missing else _Error(f"{problem}. {advice}")

    def _mend(self, archive: ZipFile) -> None:
        """calamine gives 0 or nothing for a formula that was never computed, and 501 for a postcode shown as 00501."""
        found = markup.Markup(archive, self.name)
        for (row, column), code in found.padded().items():
            cell = self.rows[row][column] if row < len(self.rows) and column < len(self.rows[row]) else ""
            if type(cell) is float and 0 <= cell < 10 ** code.count("0") and cell == int(cell):
                shown = markup.as_shown(int(cell), code)
                if shown != _text(cell):
                    self.rows[row][column], self.is_mended = shown, True
        if uncomputed := found.uncomputed():
            height = max(len(self.rows), *(row + 1 for row, _ in uncomputed))
            width = max(*map(len, self.rows[:1] or [[]]), *(column + 1 for _, column in uncomputed))
            self.rows += [[] for _ in range(height - len(self.rows))]
            self.rows = [cells + [""] * (width - len(cells)) for cells in self.rows]
        for row, column in uncomputed:
            self.rows[row][column] = _Error(
                f"cell {markup.cell_name(row, column)} holds a formula whose result was never computed. "
                "Open and save the file in a spreadsheet program, or leave the cell out with usecols= or skipfooter=."
            )


def scan_excel(
    stream: IO[bytes], request: Request, sheet_name: str | int | None = None, **options: Any
) -> Iterator[Table]:
    sheet = _Sheet(stream, sheet_name, options.get("na_values", ()))
    rows = sheet.rows
    if sheet.is_empty:
        yield frames.from_plain([])
        return
    if "nrows" not in options and options.get("skipfooter") != 0:
        footers.refuse(sheet.footer(options))
    if not options.keys() & _PLACING:
        start = sheet.first_row()
        if options.keys() <= {"na_values", "skipfooter"} and not isinstance(options.get("na_values"), Mapping):
            body = rows[start : len(rows) - options.get("skipfooter", 0)]
            body = body if sheet.is_ours else _filled(body)
            body = [row[sheet.left :] for row in body] if sheet.left else body
            _refuse_errors(rows[sheet.header])
            yield _table(sheet.sample[sheet.header - sheet.top], body, request, sheet.missing)
            return
        options["skiprows"] = [*range(sheet.header), *range(sheet.header + 1, start)]
    elif (table := _with_levels(sheet, options)) is not None:
        yield table
        return
    if any(_Error in map(type, row) for row in rows):
        _refuse_errors(_picked(rows, options))
    if sheet.is_mended:
        yield _read_with_options(_copy(rows), 0, options)
    else:
        yield _read_with_options(sheet.content, sheet.name, options)


def _with_levels(sheet: _Sheet, options: dict[str, Any]) -> pd.DataFrame | None:
    """pandas would give an empty column between two groups the name of its neighbour."""
    header = options.get("header")
    if not isinstance(header, list | tuple) or len(header) < 2 or not options.keys() <= {"header", "skipfooter"}:
        return None
    levels = [sheet.rows[number] for number in header]
    _refuse_errors(cell for level in levels for cell in level)
    labels = headers.levelled_names([list(map(_text, level)) for level in levels])
    headings = ["" if label[0].startswith("Unnamed: ") else str(index) for index, label in enumerate(labels)]
    body = _filled(sheet.rows[max(header) + 1 : len(sheet.rows) - options.get("skipfooter", 0)])
    frame = frames.to_pandas(_table(headings, body, Request(), set()))
    kept = [labels[int(name.removeprefix("Unnamed: "))] for name in frame.columns]
    return frame.set_axis(pd.MultiIndex.from_tuples(kept), axis=1)


def footer_of(file: File) -> Footer:
    with file.open() as stream:
        sheet = _Sheet(stream, file.options.get("sheet_name"), file.options.get("na_values", ()))
    return sheet.footer({**file.options, "skipfooter": None})


def _opened(content: io.BytesIO, archive: ZipFile | None) -> CalamineWorkbook:
    calamine, data = require("python_calamine", "excel"), content.getvalue()
    content.seek(0)
    try:
        book: CalamineWorkbook = calamine.CalamineWorkbook.from_filelike(content)
        return book
    except calamine.CalamineError as error:
        is_compound = data.startswith(b"\xd0\xcf\x11\xe0")  # an xls file, or the wrapping of a locked xlsx file
        manifest = archive.read(_MANIFEST) if archive and _MANIFEST in archive.namelist() else b""
        is_locked = b"encryption-data" in manifest or (is_compound and "EncryptedPackage".encode("utf-16-le") in data)
        if is_locked or isinstance(error, calamine.PasswordError):
            raise TargetError("it is locked with a password. Save a copy that has none.") from None
        if not data:
            raise TargetError("it is empty: it has no bytes. Save it again.") from None
        if is_compound or archive:
            raise TargetError("it is damaged, locked with a password, or not a workbook. Save it again.") from None
        is_page = data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<")
        advice = "It is HTML or XML: open it, and save it as xlsx" if is_page else "If it is text, give the format csv"
        raise TargetError(f"it is not a workbook, whatever its name says. {advice}.") from None


def _words(given: object) -> set[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return {_text(given)}
    return set().union(*map(_words, given.values() if isinstance(given, Mapping) else given))


def _refuse_errors(cells: Iterable[object]) -> None:
    for cell in cells:
        if type(cell) is _Error:
            raise TargetError(cell)


def _copy(rows: _Rows) -> io.BytesIO:
    """A workbook in which pandas sees the cells as they are here."""
    return writer.workbook([None if cell == "" else cell for cell in row] for row in rows)


def _picked(rows: _Rows, options: dict[str, Any]) -> list[_Error]:
    """The errors among the cells that options pick."""
    picking = {name: options[name] for name in options.keys() & _PICKING}
    frame = pd.read_excel(_copy(rows), engine="calamine", dtype=object, **picking)
    picked = {*frame.to_numpy().flat, *frame.index.to_frame().to_numpy().flat, *frame.columns}
    return [cell for row in rows for cell in row if type(cell) is _Error and cell in picked]


def _filled(rows: _Rows) -> _Rows:
    return [row for row in rows if any(cell != "" for cell in row)]


def _table(headings: list[str], body: _Rows, request: Request, missing: set[str]) -> Table:
    columns = [[row[index] for row in body] for index in range(len(headings))]
    used = [index for index, cells in enumerate(columns) if headings[index] or any(cell != "" for cell in cells)]
    names = headers.names(headings)
    named = {names[index]: columns[index] for index in used}
    kept = {name: named[name] for name in request.among(list(named))}
    for cells in kept.values():
        if _Error in map(type, cells):
            _refuse_errors(cells)
        if missing:
            cells[:] = ["" if _text(cell) in missing else cell for cell in cells]
    return frames.from_plain({name: _one_type(cells) for name, cells in kept.items()})


def _read_with_options(content: IO[bytes], sheet: str | int, options: dict[str, Any]) -> Table:
    """pandas picks the cells. Unless an option decides a column's type, the cells still do."""

    def read(**defaults: object) -> Table:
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


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _seen(cell: object) -> str:
    """A cell for the search for the header, in which an error stands for the number that it should be."""
    return "0" if type(cell) is _Error else _text(cell).strip()


def _one_type(cells: list[Any]) -> list[object]:
    values = [None if isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS else cell for cell in cells]
    kinds = {type(value) for value in values if value is not None}
    if str in kinds and len(kinds) > 1:  # a cell cannot hold infinity, so it is written as text
        values = [float(value) if value in ("inf", "-inf") else value for value in values]
        kinds = {type(value) for value in values if value is not None}
    if kinds and kinds <= {int, float}:
        is_whole = all(value is None or (abs(value) <= EXACT and value == int(value)) for value in values)
        number = int if is_whole else float
        return [None if value is None else number(value) for value in values]
    if kinds and all(issubclass(kind, date) for kind in kinds):
        return [datetime.combine(value, time()) if type(value) is date else value for value in values]
    if len(kinds) == 1 and str not in kinds:
        return values
    return [_text(cell) or None for cell in cells]

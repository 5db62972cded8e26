"""What only the XML of an xlsx file tells of its cells: formulas that nothing has computed, and leading zeros."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

Position = tuple[int, int]  # row and column, from 0

# A parser would take as long over a sheet as the rest of the load, and cells are always spelled in this way.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c(\s[^>]*)?(?<!/)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?(v|is)\b[^>]*>([^<]*))?"
)
_ROW_OR_CELL = re.compile(rb"<(?:\w+:)?(row|c)\b([^>]*)>")
_REFERENCE = re.compile(rb'\br="([A-Z]+)([0-9]+)"')
_ZEROS = re.compile(r"0{2,}(?:-0+)*")


class Markup:
    def __init__(self, archive: ZipFile, sheet_name: str) -> None:
        self._archive = archive
        self._name = sheet_name
        self._book = self._parsed("xl/workbook.xml")
        self._sheet = b""
        links = {link.get("Id"): link.get("Target", "") for link in self._parsed("xl/_rels/workbook.xml.rels")}
        for sheet in self._book.iterfind("{*}sheets/{*}sheet"):
            if sheet.get("name") == sheet_name:
                link = next(links[value] for name, value in sheet.items() if name.endswith("}id"))
                self._sheet = self._read(posixpath.normpath(posixpath.join("/xl", link)).lstrip("/"))

    def uncomputed(self) -> list[Position]:
        """The formulas of a file that a library wrote, and no spreadsheet program has saved since."""
        if b":formula=" in (content := self._read("content.xml")):
            return list(_uncomputed_in_ods(content, self._name))
        if not re.search(rb"f(?<=[<:]f)[ />]", self._sheet):
            return []
        formulas = list(_FORMULA.finditer(self._sheet))
        # Some libraries save 0 as every result, and ask whoever opens the file to compute them.
        asks = any(one.get("fullCalcOnLoad") in ("1", "true") for one in self._book.iterfind("{*}calcPr"))
        are_stand_ins = asks and all(formula[3] in (None, b"", b"0") for formula in formulas)
        formulas = [formula for formula in formulas if not _has_result(formula) or (are_stand_ins and formula[3])]
        positions = _positions(self._sheet) if formulas else {}
        return [positions[formula.start()] for formula in formulas]

    def padded(self) -> dict[Position, str]:
        """The cells that show their number with leading zeros, each with its format, such as `00000-0000`."""
        styles = self._parsed("xl/styles.xml")
        codes = {
            one.get("numFmtId"): re.sub(r'[\\"]', "", one.get("formatCode", ""))
            for one in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        found: dict[Position, str] = {}
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            if _ZEROS.fullmatch(code := codes.get(style.get("numFmtId"), "")):
                cells = re.findall(rb'<(?:\w+:)?c ([^>]*\bs="%d"[^>]*)' % number, self._sheet)
                found |= {at: code for cell in cells if (at := _position(cell))}
        return found

    def _read(self, name: str) -> bytes:
        try:
            return self._archive.read(name)
        except KeyError:  # as in ods and xlsb, which are zip files too
            return b""

    def _parsed(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read(name) or b"<nothing/>")


def _has_result(formula: re.Match[bytes]) -> bool:
    """Only text can be saved as an empty value."""
    return bool(formula[3] or formula[2] == b"is" or (formula[2] and b't="str"' in (formula[1] or b"")))


def _positions(sheet: bytes) -> dict[int, Position]:
    """Of each cell, by its offset. A row or a cell that does not say where it is follows the one before."""
    found, row, column = {}, -1, -1
    for tag in _ROW_OR_CELL.finditer(sheet):
        if tag[1] == b"row":
            number = re.search(rb'\br="([0-9]+)"', tag[2])
            row, column = int(number[1]) - 1 if number else row + 1, -1
        else:
            found[tag.start()] = row, column = _position(tag[2]) or (row, column + 1)
    return found


def _uncomputed_in_ods(content: bytes, sheet_name: str) -> Iterator[Position]:
    def attributes(element: ElementTree.Element) -> dict[str, str]:
        return {name.rpartition("}")[2]: value for name, value in element.items()}

    sheets = ElementTree.fromstring(content).iterfind(".//{*}table")
    row = 0
    for cells in next(one for one in sheets if attributes(one).get("name") == sheet_name).iterfind(".//{*}table-row"):
        column = 0
        for cell in cells:
            said = attributes(cell)
            if "formula" in said and not len(cell) and not any(name.endswith("value") for name in said):
                yield row, column
            column += int(said.get("number-columns-repeated", 1))
        row += int(attributes(cells).get("number-rows-repeated", 1))


def as_shown(number: int, code: str) -> str:
    digits = iter(str(number).zfill(code.count("0")))
    return "".join(next(digits) if character == "0" else character for character in code)


def cell_name(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def _position(attributes: bytes) -> Position | None:
    if not (reference := _REFERENCE.search(attributes)):
        return None
    column = 0
    for letter in reference[1]:
        column = 26 * column + letter - ord("A") + 1
    return int(reference[2]) - 1, column - 1

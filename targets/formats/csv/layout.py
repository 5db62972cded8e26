"""From the start of a file: its separator, its header and where its rows begin."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

from targets import limits
from targets.errors import TargetError
from targets.formats import headers
from targets.formats.csv.options import Options

_SEPARATORS = "\t;,|"  # where two fit alike, the one that is rarer inside values comes first
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_NEEDLESSLY_QUOTED = re.compile(r'"[\w.+-]+"')
_SAMPLE_BYTES = 1 << 18


class Layout(NamedTuple):
    separator: str
    labels: list[Any]
    least: int  # the fields that every row must have: those after them have no name
    width: int  # the fields that most rows have, empty ones at the end included
    start: int  # the offset of the first row
    lines: int  # the lines before it
    unnamed: frozenset[str] = frozenset()
    sample: Sequence[list[str]] = ()  # the first rows
    text: frozenset[str] = frozenset()  # the columns that quotes mark as text
    quotes_names: bool = False  # all of them, so that quotes elsewhere mark nothing


class Records(Iterator[list[str]]):
    """The fields of each record in `lines`. `raw` is the text of the record last given."""

    def __init__(self, lines: Iterable[str], separator: str, options: Options) -> None:
        self.raw: list[str] = []
        self.is_unclosed = False
        source = self._kept(lines, options.get("comment"), options.get("quotechar", '"'))
        csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
        dialect: dict[str, Any] = {**options.dialect, "delimiter": separator}
        if dialect.get("quoting") == csv.QUOTE_NONNUMERIC:  # types are decided later
            dialect["quoting"] = csv.QUOTE_MINIMAL
        if separator == r"\s+":
            source = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in source)
            dialect |= {"delimiter": " ", "skipinitialspace": True}
        elif separator == " ":
            dialect["skipinitialspace"] = options.get("skipinitialspace", False)
        is_pattern = len(dialect["delimiter"]) > 1
        self._rows: Iterator[list[str]] = (
            (re.split(separator, line.strip()) for line in source) if is_pattern else csv.reader(source, **dialect)
        )

    def __next__(self) -> list[str]:
        self.raw = []
        return next(self._rows)

    def _kept(self, lines: Iterable[str], comment: str | None, quote: str) -> Iterator[str]:
        stop, quote = re.escape(comment or ""), re.escape(quote)
        before_comment = re.compile(f"(?:[^{quote}{stop}]|{quote}[^{quote}]*{quote})*+(?={stop})")
        for line in lines:
            if comment and not self.raw and (found := before_comment.match(line)):
                line = found[0] + "\n"
            self.raw.append(line)
            yield line
        self.is_unclosed = bool(self.raw)


def find(sample: bytes, options: Options, usual: str) -> Layout:
    skip = options.get("skiprows", 0)
    skips: Callable[[int], Any] = (
        skip if callable(skip) else (range(skip) if isinstance(skip, int) else skip).__contains__
    )
    announced = re.match(rb'"?sep=([^\r\n"])"?\1*(?=[\r\n])', sample) if not skip else None
    if announced:  # Excel's own line
        skips = range(1).__contains__
    given = options.separator or (announced and announced[1].decode())
    header = options.get("header", "infer")
    if header == "infer" and "names" in options.given:
        header = None
    is_told = header != "infer" or "skiprows" in options.given
    wanted = max(header if isinstance(header, list | tuple) else [header if isinstance(header, int) else 0])

    lines: list[str] = []
    ends: list[tuple[int, int]] = []
    for number, line in enumerate(_LINE.finditer(sample)):
        if len(lines) > wanted + 4 * headers.SAMPLE_ROWS or (len(lines) > wanted + 8 and line.start() > _SAMPLE_BYTES):
            break
        if not skips(number):
            lines.append(line[0].decode(errors="replace"))
            ends.append((line.end(), number + 1))
    text = "".join(lines)

    def reading(separator: str) -> tuple[tuple[Any, ...], str, list[list[str]], list[int], int]:
        records, rows, counts = Records(lines, separator, options), [], [0]
        for row in islice(records, wanted + headers.SAMPLE_ROWS):
            rows.append(row)
            counts.append(counts[-1] + len(records.raw))
        used = [index for index, row in enumerate(rows) if "".join(row).strip() or (is_told and len(row) > 1)]
        if not used:
            return (), separator, [], counts, 0
        is_prose = text.count(separator) == text.count(f"{separator} ")
        at = used[min(wanted, len(used) - 1)] if is_told else headers.find(rows, is_prose=is_prose)
        below = [rows[index] for index in used if index > at]
        fit = sum(headers.fits(row, rows[at]) for row in below) / len(below) if below else 1
        width = headers.filled(rows[at])
        return (len(rows[at]) > 1, fit, -at, separator == usual == "\t", width), separator, rows, counts, at

    candidates = [given] if given else [one for one in _SEPARATORS if one in text] or [usual]
    best = max(map(reading, candidates), key=lambda found: found[0])
    if not given and best[0] and not best[0][0] and best[1] != usual:
        best = reading(usual)  # one column: the rest is punctuation
    _, separator, rows, counts, at = best
    if not rows:
        labels = list(options.get("names", ()))
        return Layout(separator, labels, len(labels), len(labels), len(sample), 0)
    first_row = at if header is None else at + 1
    if header is not None and counts[first_row] > 1 and '"' in lines[counts[at]] and first_row == len(rows):
        _check_closed(lines[counts[at] :], separator, options)
    quotes_names = not _bare(_fields(lines[counts[at]], separator))
    if not is_told and (kind := headers.units(rows[at], rows[first_row:])):
        below = next(index for index in range(first_row, len(rows)) if headers.filled(rows[index]))
        # Quotes on its words, under a bare header, are how our export marks the row as data.
        if quotes_names or _bare(_fields(lines[counts[below]], separator)):
            first_row = below + 1
            if kind == "likely":
                raise TargetError(headers.about_units(ends[counts[at]][1] - 1, ends[counts[below]][1] - 1))
    start, passed = ends[counts[first_row] - 1] if counts[first_row] else (0, 0)
    if header is None and isinstance(skip, int):  # the skipped lines come before the first row
        start, passed = (ends[counts[at]][0] - len(lines[counts[at]].encode()), ends[counts[at]][1] - 1)
    labels, least = _labels(rows, at, header, options)
    widths = [len(row) for row in rows[first_row:] if len(row) >= least and headers.filled(row) <= len(labels)]
    width = max(dict.fromkeys(widths), key=widths.count) if widths else len(labels)
    is_own = header is not None and "names" not in options.given
    unnamed = frozenset(
        str(label) for label, cell in zip(labels, rows[at], strict=False) if is_own and not cell.strip()
    )
    marked: Iterable[int] = ()
    if is_own and '"' in (text if len(labels) == 1 else lines[counts[at]]) and len(separator) == 1:
        records = ["".join(lines[first:last]) for first, last in pairwise(counts[at:])]
        marked = _marked_as_text(records, separator)
    sample_rows = [row for row in rows[first_row:-1] if row]
    text_columns = frozenset(str(labels[index]) for index in marked if index < len(labels))
    return Layout(separator, labels, least, width, start, passed, unnamed, sample_rows, text_columns, quotes_names)


def _marked_as_text(records: list[str], separator: str) -> Iterator[int]:
    """The columns that are quoted from the header down, without need, beside a header that is bare.

    Our export marks text that looks like numbers so. If a table has nothing else, one such header is the bare one.
    Programs that quote everything, all text or only what needs it do not, and their numbers stay numbers.
    """
    names = _fields(records[0], separator)
    if not (bare := _bare(names)):
        return
    rows = [_fields(record, separator) for record in records[1:]]
    for index, name in enumerate(names):
        cells = [row[index] for row in rows if index < len(row) and row[index]]
        is_spared = bare == [name] and '"' not in name and any(cell != '""' for cell in cells)
        if all(cell.startswith('"') for cell in (cells if is_spared else [name, *cells])) and any(
            map(_NEEDLESSLY_QUOTED.fullmatch, [name, *cells, *names * is_spared])
        ):
            yield index


def _fields(record: str, separator: str) -> list[str]:
    """With their quotes."""
    edge = re.escape(separator)
    return re.findall(f'(?:^|{edge}) *("(?:[^"]|"")*+"|[^{edge}\\r\\n]*)', record)


def _bare(fields: list[str]) -> list[str]:
    return [field for field in fields if field.strip() and not field.startswith('"')]


def _check_closed(lines: list[str], separator: str, options: Options) -> None:
    records = Records(lines, separator, options)
    next(records)
    if records.is_unclosed:
        raise TargetError("the header opens a quote that is never closed. Close it, or double it.")


def _labels(rows: list[list[str]], at: int, header: Any, options: Options) -> tuple[list[Any], int]:
    labels: list[Any]
    if "names" in options.given:
        labels = list(options.given["names"])
        positions = options.get("usecols")
        if isinstance(positions, list | tuple) and len(labels) == len(positions) < len(rows[at]):
            named = dict(zip(sorted(positions), labels, strict=True))
            labels = [named.get(index, f"Unnamed: {index}") for index in range(len(rows[at]))]
        return labels, min(len(labels), len(rows[at]))
    if header is None:
        return list(range(len(rows[at]))), headers.filled(rows[at])
    if isinstance(header, list | tuple) and len(header) > 1:
        levels = [row for row in rows if len(row) > 1 or "".join(row).strip()]
        labels = list(zip(*([cell.strip() for cell in levels[index]] for index in header), strict=True))
        return labels, len(labels)
    return headers.names(rows[at]), headers.filled(rows[at])

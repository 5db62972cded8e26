"""From the start of a file: its separator, its header and where its rows begin."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, compress, islice, pairwise, repeat
from typing import Any, Literal, NamedTuple

from targets import limits
from targets.errors import TargetError
from targets.formats import footers, headers
from targets.formats.csv import quotes
from targets.formats.csv.options import Options

_SEPARATORS = "\t;,|"  # where two fit alike, the one that is rarer inside values comes first
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SAMPLE_BYTES = 1 << 18

_Header = int | list[int] | tuple[int, ...] | Literal["infer"] | None


class Layout(NamedTuple):
    separator: str
    labels: list[Hashable]
    least: int  # the fields that every row must have: those after them have no name
    width: int  # the fields that most rows have, empty ones at the end included
    start: int  # the offset of the first row
    lines: int  # the lines before it
    unnamed: frozenset[str] = frozenset()
    sample: Sequence[list[str]] = ()  # the first rows
    text: frozenset[str] = frozenset()  # the columns that quotes mark as text
    quotes_names: bool = False  # all of them, so that quotes elsewhere mark nothing
    lacks_a_name: bool = False  # each of the first rows has one field more than the header
    has_row_names: bool = False  # that field is the index, and has been given a label
    without_first: footers.FirstRow | None = None  # if the first row may hold totals
    nulls: tuple[str, ...] = ()  # the words that are missing in any column, unless they are in quotes
    repeat: str = ""  # the header's line, to be passed over where it comes again, as in files that were joined

    def is_header(self, line: str) -> bool:
        return bool(self.repeat) and line.removeprefix("\ufeff").rstrip("\r\n") == self.repeat


class Records(Iterator[list[str]]):
    """The fields of each record in `lines`. `raw` is the text of the record last given."""

    def __init__(self, lines: Iterable[str], separator: str, options: Options, nulls: Collection[str] = ()) -> None:
        self.raw: list[str] = []
        self.is_unclosed = False
        self.is_odd = False  # its quotes may not mean what they do in the standard
        self._separator = separator
        self._nulls = frozenset(nulls)
        self._minds_quotes = options.has_usual_quotes and len(separator) == 1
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
        if dialect.get("escapechar") == "\\":  # it would make an N of MySQL's missing value
            edge = re.escape(separator)
            source = map(partial(re.compile(rf"(?<![^{edge}])\\N(?![^{edge}\r\n])").sub, ""), source)
        is_pattern = len(dialect["delimiter"]) > 1
        self._rows: Iterator[list[str]] = (
            (re.split(separator, line.strip()) for line in source) if is_pattern else csv.reader(source, **dialect)
        )

    def __next__(self) -> list[str]:
        self.raw = []
        row, self.is_odd = next(self._rows), False
        if self._minds_quotes and '"' in self.raw[0]:
            self.is_odd = len(self.raw) > 1
            if quotes.any_only_opened(record := "".join(self.raw), self._separator):
                self.is_odd, written = True, quotes.fields(record, self._separator)
                if len(written) == len(row):
                    row = [one if quotes.is_only_opened(one) else cell for cell, one in zip(row, written, strict=True)]
        if self._nulls and not self._nulls.isdisjoint(row):
            record = "".join(self.raw)
            written = quotes.fields(record if self._minds_quotes else record.replace('\\"', ""), self._separator)
            if len(written) == len(row):
                row = ["" if one in self._nulls else cell for cell, one in zip(row, written, strict=True)]
        return row

    def _kept(self, lines: Iterable[str], comment: str | None, quote: str) -> Iterator[str]:
        stop, quote = re.escape(comment or ""), re.escape(quote)
        before_comment = re.compile(f"(?>(?:[^{quote}{stop}]|{quote}[^{quote}]*{quote})*)(?={stop})")
        for line in lines:
            if comment and not self.raw and (found := before_comment.match(line)):
                line = found[0] + "\n"
            self.raw.append(line)
            yield line
        self.is_unclosed = bool(self.raw)


class _Sample(NamedTuple):
    """The first lines of a file, less those that `skiprows` leaves out."""

    lines: list[str]
    ends: list[int]  # the offset after each
    numbers: list[int]  # counted from 0 among all lines


class _Split(NamedTuple):
    """The sample as one separator divides it."""

    separator: str
    rows: list[list[str]]
    firsts: list[int]  # the line of the sample at which each row starts, and at which the next would
    header: int = 0
    fit: float = 0  # the share of the rows below the header that fit it

    @property
    def has_columns(self) -> bool:
        return bool(self.rows) and len(self.rows[self.header]) > 1


def find(data: bytes, options: Options, usual: str) -> Layout:
    """`usual` is the separator that the format's name stands for."""
    skip = options.get("skiprows", 0)
    announced = None if skip else re.match(rb'"?sep=([^\r\n"])"?\1*(?=[\r\n])', data)  # Excel's own line
    header = options.get("header", "infer")
    if header == "infer" and "names" in options.given:
        header = None
    told = _told_row(header, options)
    sample = _sample(data, 1 if announced else skip, told or 0)
    given = options.separator or (announced[1].decode() if announced else None)
    split = _split(sample.lines, given, options, told) if given else _best_split(sample.lines, usual, options, told)
    separator, rows, firsts, at, _ = split
    if not rows:
        labels = list(options.get("names", ()))
        return Layout(separator, labels, len(labels), len(labels), len(data), 0)

    header_line = sample.lines[firsts[at]]
    first_row = at if header is None else at + 1
    if header is not None and firsts[first_row] > 1 and '"' in header_line and first_row == len(rows):
        _check_closed(sample.lines[firsts[at] :], separator, options)
    quotes_names = not _bare(quotes.fields(header_line, separator))
    below_header = "".join(sample.lines[firsts[at] + 1 : firsts[-1]])
    if options.has_usual_quotes and len(separator) == 1:
        quotes.check_single(header_line, below_header, separator)
    if not given:
        quotes.check_spaced(header_line)
    if told is None:
        first_row = _row_after_units(split, sample, quotes_names)
    labels, least = _labels(rows, at, header, options)
    if (
        labels
        and isinstance(labels[0], tuple)
        and (named := _index_names(labels, rows[first_row : first_row + 1], options))
    ):
        labels, first_row = named, first_row + 1
    if header is None and isinstance(skip, int):  # the skipped lines come before the first row
        start, passed = sample.ends[firsts[at]] - len(header_line.encode()), sample.numbers[firsts[at]]
    elif firsts[first_row]:
        start, passed = sample.ends[firsts[first_row] - 1], sample.numbers[firsts[first_row] - 1] + 1
    else:
        start = passed = 0

    body = rows[first_row:]
    is_plain_header = header is not None and "names" not in options.given and isinstance(labels[-1], str)
    lacks_a_name = is_plain_header and least == len(labels) and _lacks_a_name(body, least)
    has_row_names = lacks_a_name and _has_row_names(body, separator, quotes_names, options)
    if has_row_names:
        labels, least = [*headers.names(["", *rows[at]])], least + 1
    widths = [len(row) for row in body if least <= len(row) and not "".join(row[len(labels) :]).strip()]
    width = max(dict.fromkeys(widths), key=widths.count) if widths else len(labels)
    first_rows = [row for row in rows[first_row:-1] if row]
    found = Layout(separator, labels, least, width, start, passed, sample=first_rows, quotes_names=quotes_names)
    without_first = _without_first(split, sample, first_row, quotes_names, options, is_told=told is not None)
    found = found._replace(lacks_a_name=lacks_a_name, has_row_names=has_row_names, without_first=without_first)
    may_have_nulls = quotes_names and options.notation.has_default_missing and len(separator) == 1
    if may_have_nulls and options.get("quoting") != csv.QUOTE_NONE and options.get("quotechar", '"') == '"':
        found = found._replace(
            nulls=quotes.NULLS if quotes.are_on_all_text(header_line, below_header, separator) else ()
        )
    is_one_line = firsts[at + 1] == firsts[at] + 1
    if is_one_line and options.given.keys().isdisjoint(("header", "names")) and headers.is_distinct(rows[at], body):
        found = found._replace(repeat=header_line.rstrip("\r\n"))
    if header is None or "names" in options.given or has_row_names:
        return found
    is_unnamed = (
        label[0].startswith("Unnamed: ") if isinstance(label, tuple) else not cell.strip()
        for label, cell in zip(labels, chain(rows[at], repeat("")), strict=False)
    )
    unnamed = frozenset(map(str, compress(labels, is_unnamed)))
    marked: Iterable[int] = ()
    if '"' in ("".join(sample.lines) if len(labels) == 1 else header_line) and len(separator) == 1:
        records = ["".join(sample.lines[first:last]) for first, last in pairwise(firsts[at:])]
        marked = _marked_as_text(records, separator)
    text = frozenset(str(labels[index]) for index in marked if index < len(labels))
    return found._replace(unnamed=unnamed, text=text)


def _told_row(header: _Header, options: Options) -> int | None:
    """The last row of the header, among those that are not empty, if the options say where it is."""
    if header == "infer" and "skiprows" not in options.given:
        return None
    if isinstance(header, list | tuple):
        return max(header)
    return header if isinstance(header, int) else 0


def _sample(data: bytes, skip: int | Container[int] | Callable[[int], bool], header_row: int) -> _Sample:
    is_skipped = skip if callable(skip) else (range(skip) if isinstance(skip, int) else skip).__contains__
    sample = _Sample([], [], [])
    for number, line in enumerate(_LINE.finditer(data)):
        below_header = len(sample.lines) - header_row
        if below_header > 4 * headers.SAMPLE_ROWS or (below_header > 8 and line.start() > _SAMPLE_BYTES):
            break
        if not is_skipped(number):
            sample.lines.append(line[0].decode(errors="replace"))
            sample.ends.append(line.end())
            sample.numbers.append(number)
    return sample


def _best_split(lines: list[str], usual: str, options: Options, told: int | None) -> _Split:
    def merit(split: _Split) -> tuple[float, ...]:
        if not split.rows:
            return ()
        width = headers.filled(split.rows[split.header])
        return split.has_columns, split.fit, -split.header, split.separator == usual == "\t", width

    text = "".join(lines)
    candidates = [one for one in _SEPARATORS if one in text] or [usual]
    best = max((_split(lines, separator, options, told) for separator in candidates), key=merit)
    if best.rows and not best.has_columns and best.separator != usual:
        return _split(lines, usual, options, told)  # one column: the rest is punctuation
    return best


def _split(lines: list[str], separator: str, options: Options, told: int | None) -> _Split:
    records, rows, firsts = Records(lines, separator, options), [], [0]
    for row in islice(records, (told or 0) + headers.SAMPLE_ROWS):
        rows.append(row)
        firsts.append(firsts[-1] + len(records.raw))
    used = [index for index, row in enumerate(rows) if "".join(row).strip() or (told is not None and len(row) > 1)]
    if not used:
        return _Split(separator, [], firsts)
    if told is None:
        text = "".join(lines)
        at = headers.find(rows, is_prose=text.count(separator) == text.count(f"{separator} "))
    else:
        at = used[min(told, len(used) - 1)]
    below = [rows[index] for index in used if index > at]
    fit = sum(headers.fits(row, rows[at]) for row in below) / len(below) if below else 1
    return _Split(separator, rows, firsts, at, fit)


def _row_after_units(split: _Split, sample: _Sample, quotes_names: bool) -> int:
    """The first row of data: the one below the header, unless a row of units comes first."""
    separator, rows, firsts, at, _ = split
    below = next((index for index in range(at + 1, len(rows)) if headers.filled(rows[index])), at)
    line = sample.lines[firsts[below]]
    if not (at or quotes_names or _bare(quotes.fields(line, separator))):
        return at + 1  # quotes on its words, under a bare header, are how our export marks the row as data
    places = list(accumulate((len(row) > 1 or headers.filled(row) > 0 for row in rows), initial=0))
    return headers.first_row(rows, at, [sample.numbers[first] for first in firsts[:-1]], places)


def _without_first(
    split: _Split, sample: _Sample, first_row: int, quotes_names: bool, options: Options, *, is_told: bool
) -> footers.FirstRow | None:
    separator, rows, firsts, at, _ = split
    used = list(islice((n for n in range(first_row, len(rows)) if headers.filled(rows[n])), footers.NEIGHBOURS + 1))
    if len(used) < 2 or callable(skip := options.get("skiprows", 0)):
        return None
    cells = marked_cells(sample.lines[firsts[used[0]]], separator, quotes_names)
    if not (label := footers.label_of(cells, [rows[index] for index in used[1:]])):
        return None
    line = sample.numbers[firsts[used[0]]]
    if is_told:
        return footers.FirstRow(label, (*(range(skip) if isinstance(skip, int) else skip), line))
    header_lines = sample.numbers[firsts[at] : firsts[at + 1]]
    return footers.FirstRow(label, tuple(number for number in range(line + 1) if number not in header_lines))


def marked_cells(line: str, separator: str, quotes_names: bool) -> list[str]:
    """Needless quotes stay on, in a file with a bare header: they are how our export marks a row as meant."""
    if len(separator) > 1:
        return re.split(separator, line.strip())
    if '"' not in line:
        return line.rstrip("\r\n").split(separator)
    return [cell.strip('" ') if quotes_names or separator in cell else cell for cell in quotes.fields(line, separator)]


def _lacks_a_name(body: list[list[str]], named: int) -> bool:
    return all(len(row) == named + 1 for row in body if headers.filled(row)) and any(
        headers.filled(row) > named for row in body
    )


def _has_row_names(body: list[list[str]], separator: str, quotes_names: bool, options: Options) -> bool:
    """As R writes them. Elsewhere, a field more in every row is as likely a separator inside a value, as in 1,5."""
    if "index_col" in options.given:
        return options.get("index_col") in (0, [0]) and options.get("index_col") is not False
    names = [row[0] for row in body if headers.filled(row)]
    return (separator == "\t" or quotes_names) and 1 < len(names) == len(set(names))


def _index_names(labels: list[Hashable], below: list[list[str]], options: Options) -> list[Hashable] | None:
    """The labels with the names of the index, if pandas has put those in a row of their own under several levels."""
    count = headers.filled(below[0]) if below else 0
    levelled = [label for label in labels[:count] if isinstance(label, tuple)]
    is_index = options.index(labels) == labels[:count]
    if not 0 < count < len(labels) or not all(
        label[0].startswith("Unnamed: ") or (is_index and label[-1]) for label in levelled
    ):
        return None
    named = [
        (name, *[""] * (len(label) - 1)) if name else label for name, label in zip(below[0], levelled, strict=False)
    ]
    return [*named, *labels[count:]]


def _marked_as_text(records: list[str], separator: str) -> Iterator[int]:
    """The columns that are quoted from the header down, without need, beside a header that is bare.

    Our export marks text that looks like numbers so. If a table has nothing else, one such header is the bare one.
    Programs that quote everything, all text or only what needs it do not, and their numbers stay numbers.
    """
    names = quotes.fields(records[0], separator)
    if not (bare := _bare(names)):
        return
    rows = [quotes.fields(record, separator) for record in records[1:]]
    for index, name in enumerate(names):
        cells = [row[index] for row in rows if index < len(row) and row[index]]
        is_spared = bare == [name] and '"' not in name and any(cell != '""' for cell in cells)
        is_quoted = all(cell.startswith('"') for cell in cells) and (is_spared or name.startswith('"'))
        telling = [*names, *cells] if is_spared else [name, *cells]
        if is_quoted and any(map(quotes.NEEDLESS.fullmatch, telling)):
            yield index


def _bare(fields: list[str]) -> list[str]:
    return [field for field in fields if field.strip() and not field.startswith('"')]


def _check_closed(lines: list[str], separator: str, options: Options) -> None:
    records = Records(lines, separator, options)
    next(records)
    if records.is_unclosed:
        raise TargetError("the header opens a quote that is never closed. Close it, or double it; or give quoting=3.")


def _labels(rows: list[list[str]], at: int, header: _Header, options: Options) -> tuple[list[Hashable], int]:
    labels: list[Hashable]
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
        chosen = [levels[index] for index in header]
        return [*headers.levelled_names(chosen)], max(map(headers.filled, chosen))
    return [*headers.names(rows[at])], headers.filled(rows[at])

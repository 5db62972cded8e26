"""A delimited file as blocks of text columns.

Arrow parses blocks side by side. A block that it cannot vouch for (a ragged row, a cut inside quotes, a space before a
quote) is read again a line at a time, from where the last good block ended. Both ways give the same rows.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from functools import reduce
from itertools import chain, filterfalse, islice
from typing import IO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from targets import limits
from targets.errors import TargetError, not_text
from targets.formats import footers, headers
from targets.formats.base import File, encoding_of
from targets.formats.csv import layout, quotes
from targets.formats.csv.options import Options
from targets.formats.footers import Footer
from targets.tables.frames import TEXT
from targets.tables.parsing import inference, numbers
from targets.tables.parsing.notation import Notation
from targets.threads import in_order

R = TypeVar("R")

_FIRST_BYTES = 1 << 18
TAIL_BYTES = 1 << 16
_END = "\x01"
_RAGGED_ADVICE = "Fix the line, or give a load option: sep=, skiprows=, skipfooter= or on_bad_lines=."


class Block(NamedTuple):
    offset: int
    data: bytes


class Scan:
    """One pass over a file."""

    def __init__(self, file: File, stream: IO[bytes], options: Options) -> None:
        self._file = file
        self._options = options
        self._size = self._first_size = min(_FIRST_BYTES, limits.BLOCK_BYTES)
        self._lines_at: dict[int, int] = {}
        self._tail = b""
        self._length = 0  # of all that has been read
        self._blocks = self._cut(_utf8(stream, options))
        sample = next(self._blocks, Block(0, b"")).data
        skipped = options.get("skiprows", 0)
        needed = 8 + (skipped if isinstance(skipped, int) else 0)
        while len(sample) > self._size // 4 and _count_lines(sample[: 64 * self._size], needed) < needed:
            if not (following := next(self._blocks, None)):
                break
            sample += following.data
        body = sample.removeprefix(codecs.BOM_UTF8)
        if b"\0" in body[:8]:
            with file.open() as again:
                raise TargetError(not_text("it", options.get("encoding", "utf-8"), again.read(4)))
        self.layout = layout.find(body, options, file.format.separator or ",")
        self.start = start = len(sample) - len(body) + self.layout.start
        self.ends_lines_with_newline = sample[:start].endswith(b"\n")
        self._decode(Block(0, sample[:start]))
        self._first = Block(start, sample[start:])
        # A wide table needs larger blocks: each column of each block has a fixed cost.
        self._size = int(limits.BLOCK_BYTES * min(max(1, self.layout.width / 512), 8))
        self._left = options.get("nrows")

    def map(self, positions: Sequence[int], work: Callable[[list[pa.Array]], R]) -> Iterator[R]:
        """`work` of the columns at `positions`, for each block in order."""
        yield from self._map(positions, work)
        if "nrows" not in self._options.given and (skipped := self._options.get("skipfooter")) != 0:
            footers.refuse(self._added_up(Footer(skipped)) if skipped else self._footer())

    def skip_to_footer(self) -> Footer:
        deque(self._blocks, maxlen=0)
        return self._footer()

    def _footer(self) -> Footer:
        below_header = self._tail[max(0, len(self._tail) - (self._length - self.start)) :]
        return self._added_up(ending_of(below_header, self.layout))

    def _added_up(self, footer: Footer) -> Footer:
        """Only a first or last row that looks like totals takes a second pass, to see whether it is."""
        if not footer.may_add_up and not self.layout.without_first:
            return footer

        def amounts_in(columns: list[pa.Array]) -> list[np.ndarray]:
            return [_amounts(column, self._options.notation, self.layout.separator) for column in columns]

        with self._file.open() as stream:
            scan = Scan(self._file, stream, Options({**self._options.given, "skipfooter": footer.notes}))
            rows, sums = 0, np.zeros(len(self.layout.labels))
            ends: list[list[float]] = []
            for block in map(np.array, scan._map(range(len(sums)), amounts_in)):
                if block.size:
                    rows += int(np.count_nonzero(~np.isnan(block).all(axis=0)))
                    sums += np.nansum(block, axis=1)
                    ends = [ends[0] if ends else block[:, 0].tolist(), block[:, -1].tolist()]
        return footers.added_up(footer, self.layout.without_first, ends, sums.tolist(), rows)

    def _map(self, positions: Sequence[int], work: Callable[[list[pa.Array]], R]) -> Iterator[R]:
        def attempt(block: Block) -> tuple[Block, list[R]]:
            columns = None if self._options.goes_by_line else self._parse(block.data, positions)
            return block, [] if columns is None else [work(columns)]

        if not self.layout.labels:
            return
        blocks = chain([self._first], self._blocks)
        if self._options.goes_by_line:
            yield from map(work, self._by_line(blocks, positions))
            return
        with closing(in_order(attempt, blocks)) as attempts:
            for block, done in attempts:
                following = (later for later, _ in attempts)
                yield from done or map(work, islice(self._by_line(chain([block], following), positions), 1))

    def _cut(self, read: Callable[[int], bytes]) -> Iterator[Block]:
        """Blocks that end at the end of a line, and most likely outside quotes."""
        offset, rest = 0, b""
        while data := read(max(self._size, len(rest))):
            self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
            self._length += len(data)
            end = len(data) if len(data) < self._size and data.endswith(b"\n") else _last_break(data, rest)
            if not end:
                rest += data
                if len(rest) > limits.RECORD_BYTES:
                    raise TargetError(f"a line is past the limit of {limits.RECORD_BYTES >> 20} MiB. Check the format.")
                continue
            block, rest = b"".join((rest, memoryview(data)[:end])), data[end:]
            yield Block(offset, block)
            offset += len(block)
        if rest:
            yield Block(offset, rest)

    def _parse(self, data: bytes, positions: Sequence[int]) -> list[pa.Array] | None:
        separator, width, named = self.layout.separator, self.layout.width, len(self.layout.labels)
        if data.startswith(codecs.BOM_UTF8):  # Arrow would drop it from the first value
            return None
        if self.layout.repeat and self.layout.repeat.encode() in data:
            if b'"' in data:  # it may be a line of a value
                return None
            lines = data.splitlines(keepends=True)
            data = b"".join(line for line in lines if not self.layout.is_header(line.decode(errors="replace")))
        has_quotes = b'"' in data or bool(self.layout.nulls)  # then a row of NA is not taken for an empty one
        # If the block ends inside quotes, this last row is swallowed, and so missed.
        ending = f"\n{separator.join([_END] * width)}\n".encode() if has_quotes else b"\n"
        # Arrow's threads may let go of their input late, and must not need Python for that.
        buffer = pa.allocate_buffer(len(data) + len(ending))
        codes = np.frombuffer(buffer, np.uint8)
        codes[: len(data)], codes[len(data) :] = np.frombuffer(data, np.uint8), np.frombuffer(ending, np.uint8)
        may_pad = self._options.dialect["skipinitialspace"] and b" " in data
        if may_pad and len(data) < self._first_size:  # one look at so few bytes is quicker than one a column
            may_pad = _has_padding(data, separator)
        # Columns that nobody wants matter only to tell an empty row, or a space before a quote.
        used = {*(index for index in positions if index < width), *range(named, width)}
        if has_quotes:
            used |= {0, width - 1}
        is_partial = 0 < len(used) < width and not (has_quotes and may_pad and _has_padding(data, separator))
        columns = _text_columns(buffer, self.layout, has_quotes, sorted(used) if is_partial else range(width))
        if not columns:
            return None
        if has_quotes:
            if not len(columns[0]) or any(columns[index][-1].as_py() != _END for index in (0, width - 1)):
                return None
            if quotes.check_closing(codes, ord(separator)) != (True, False) and quotes.any_only_opened(
                data.decode(), separator
            ):
                return None
            if _count_lines(data) > len(columns[0]) and quotes.may_fold_rows(data.decode(), separator, width):
                return None
            columns = {index: column[:-1] for index, column in columns.items()}
        for index, column in columns.items():
            if may_pad and numbers.any_starts_with(column, " "):
                if has_quotes:
                    return None
                columns[index] = _blank_as_null(pc.ascii_ltrim(column, " "))
        if any(columns[index].null_count < len(columns[index]) for index in range(named, width)):
            return None
        if (is_empty := _empty_rows(columns.values())) is not None:
            if is_partial:
                whole = self._parse(data, range(max(width, named)))
                return whole and [whole[index] for index in positions]
            if has_quotes:
                return None
            columns = {index: column.filter(pc.invert(is_empty)) for index, column in columns.items()}
        rows = len(next(iter(columns.values())))
        return [columns[index] if index < width else pa.nulls(rows, TEXT) for index in positions]

    def _by_line(self, blocks: Iterator[Block], positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns so far, each time that a record ends where a block does."""
        options, (separator, labels, least, width, *_) = self._options, self.layout
        named, skip = len(labels), options.get("skiprows", 0)
        start, count, at_edge = -1, 0, False

        def lines() -> Iterator[str]:
            nonlocal start, count, at_edge
            held: deque[str] = deque()
            for block in blocks:
                start = block.offset if start < 0 else start
                held.extend(io.StringIO(self._decode(block), newline=""))
                while len(held) > options.get("skipfooter", 0):
                    line, count = held.popleft(), count + 1
                    at_edge = len(held) <= options.get("skipfooter", 0)
                    index = self.layout.lines + count - 1
                    if isinstance(skip, int) or not (skip(index) if callable(skip) else index in skip):
                        yield line

        def where() -> str:
            return f"line {self._line_at(start) + count - len(records.raw):,}"

        records = layout.Records(lines(), separator, options, self.layout.nulls)
        rows: list[list[str]] = []
        doubtful, has_empty_last_field = 0, False
        try:
            for row in records:
                if records.is_unclosed:
                    raise csv.Error
                if records.is_odd and (odd := quotes.problem(records.raw, separator, width)):
                    raise TargetError(f"{where()} {odd}")
                is_blank = not any(row) and (len(separator) > 1 or not records.raw[0].strip(f"{separator} \r\n"))
                if self.layout.is_header(records.raw[0]):
                    row = []
                elif is_blank or (len(row) == 1 < least and records.raw[0].isspace()):
                    row = [] if options.get("skip_blank_lines", True) else [""] * named
                elif len(row) < least or (len(row) > named and headers.filled(row) > named):
                    problem = f"has {len(row)} {'field' if len(row) == 1 else 'fields'} and the header has {named}"
                    row = self._ragged(row, records.raw, lambda: f"{where()} {problem}")  # noqa: B023
                elif len(row) > max(width, named) and row[named - 1] and not doubtful:
                    doubtful = count - len(records.raw) + 1
                elif len(row) == width == named and not row[-1]:
                    has_empty_last_field = True
                if doubtful and has_empty_last_field and options.get("on_bad_lines", "error") == "error":
                    # Where rows may end in an empty field, one field too many is as likely a separator inside a value.
                    line = self._line_at(start) + doubtful - 1
                    raise TargetError(f"line {line:,} has more fields than the header's {named}. {_RAGGED_ADVICE}")
                if self._left is not None and self._left <= 0:
                    break
                if row:
                    rows.append(row if len(row) >= named else row + [""] * (named - len(row)))
                    self._left = self._left and self._left - 1
                if at_edge or self._left == 0:
                    yield _columns(rows, positions)
                    rows = []
                    if self._left == 0:
                        return
        except csv.Error:
            more = quotes.advice(records.raw[0], separator) if options.has_usual_quotes else ""
            raise TargetError(f"{where()} {quotes.UNCLOSED} {more}".rstrip()) from None
        yield _columns(rows, positions)

    def _ragged(self, row: list[str], lines: list[str], problem: Callable[[], str]) -> list[str]:
        """What `on_bad_lines` makes of a row. As in pandas, it pads a short one."""
        policy = self._options.get("on_bad_lines", "error")
        if policy == "error":
            advice = self._options.has_usual_quotes and quotes.advice("".join(lines), self.layout.separator)
            if not advice and lines[0].startswith("#"):
                advice = f'{_RAGGED_ADVICE} If it is a comment, give comment="#".'
            if not advice and self.layout.lacks_a_name:
                advice = f"{_RAGGED_ADVICE} If each row starts with a name of its own, give index_col=0."
            raise TargetError(f"{problem()}. {advice or _RAGGED_ADVICE}")
        if len(row) < self.layout.least:
            return row
        if policy == "warn":
            warnings.warn(f"{self._file.name}: {problem()}, and is skipped.", stacklevel=2)
        return [*map(str, policy(row) or ())] if callable(policy) else []

    def _decode(self, block: Block) -> str:
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            raise TargetError(not_text(f"line {self._line_at(block.offset + error.start):,}")) from None

    def _line_at(self, offset: int) -> int:
        """Lines are counted only for a message, by reading the file again."""
        if offset not in self._lines_at:
            with self._file.open() as stream:
                read, breaks, left, last = _utf8(stream, self._options), 0, offset, b""
                while left > 0 and (data := read(limits.BLOCK_BYTES)[:left]):
                    breaks += data.count(b"\n") + data.count(b"\r") - (last + data).count(b"\r\n")
                    left, last = left - len(data), data[-1:]
            self._lines_at[offset] = breaks + 1
        return self._lines_at[offset]


def footer_of(file: File) -> Footer:
    with file.open() as stream:
        return Scan(file, stream, Options({**file.options, "skipfooter": None, "nrows": None})).skip_to_footer()


def ending_of(tail: bytes, found: layout.Layout) -> Footer:
    """As far as the last bytes of a file tell."""
    from_end = (line.decode(errors="replace") for line in reversed(tail.splitlines()))
    rows = filterfalse(found.is_header, from_end)
    return footers.find(layout.marked_cells(line, found.separator, found.quotes_names) for line in rows)


def _utf8(stream: IO[bytes], options: Options) -> Callable[[int], bytes]:
    start = stream.read(4)
    encoding, errors = options.get("encoding") or encoding_of(start), options.get("encoding_errors", "strict")
    ending = options.get("lineterminator", "\n")
    decoder = codecs.getincrementaldecoder(encoding)(errors)

    def read(size: int) -> bytes:
        nonlocal start
        data, start = start + stream.read(max(size - len(start), 1)), b""
        return data

    def recoded(size: int) -> bytes:
        while not (text := decoder.decode(data := read(size), final=not data)) and data:
            pass
        return text.replace("\n" if ending in "\r\n" else ending, "\n").encode()

    is_as_wanted = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and errors == "strict" and ending in "\r\n"
    return read if is_as_wanted else recoded


def _text_columns(
    buffer: pa.Buffer, found: layout.Layout, has_quotes: bool, used: Sequence[int]
) -> dict[int, pa.Array]:
    """Empty if a row is ragged, or the bytes are not UTF-8."""
    names = [*map(str, range(found.width))]
    try:
        if np.frombuffer(buffer, np.uint8).max() > 127:  # checked as one value, which is quicker than as many
            ends = pa.py_buffer(np.array([0, len(buffer)], np.int64))
            pa.Array.from_buffers(TEXT, 1, [None, ends, buffer]).validate(full=True)
        table = arrow_csv.read_csv(
            pa.BufferReader(buffer),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(buffer) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=found.separator, quote_char=has_quotes and '"', newlines_in_values=has_quotes
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types={names[index]: TEXT for index in used},
                null_values=["", *found.nulls],
                quoted_strings_can_be_null=not found.nulls,
                strings_can_be_null=True,
                include_columns=[names[index] for index in used],
            ),
        )
    except pa.ArrowInvalid:
        return {}
    arrays = (one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in table.columns)
    return dict(zip(used, map(_blank_as_null, arrays) if found.nulls else arrays, strict=True))


def _empty_rows(columns: Collection[pa.Array]) -> pa.Array | None:
    """A mask, or None if there are none."""
    if not all(column.null_count for column in columns):
        return None
    is_empty = reduce(pc.and_, (column.is_null() for column in columns))
    return is_empty if pc.any(is_empty).as_py() else None


def _last_break(data: bytes, before: bytes) -> int:
    # A carriage return at the very end may be half of a line break.
    mark, stop = (b"\n", len(data)) if b"\n" in data else (b"\r", len(data) - 1)
    last = end = data.rfind(mark, 0, stop) + 1
    if not last or b'"' not in data:
        return last
    quotes = before.count(b'"') + np.count_nonzero(np.frombuffer(data, np.uint8, last) == ord('"'))
    for _ in range(200):
        if quotes % 2 == 0:
            return end
        if not (earlier := data.rfind(mark, 0, end - 1) + 1):
            break
        quotes, end = quotes - data.count(b'"', earlier, end), earlier
    return last


def _count_lines(data: bytes, most: int | None = None) -> int:
    mark = b"\n" if b"\n" in data else b"\r"
    if most is not None:
        return sum(1 for _ in islice(re.finditer(mark, data), most))
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == mark[0])) + 1


def _amounts(column: pa.Array, notation: Notation, separator: str) -> np.ndarray:
    """The numbers in a column, as floats, with NaN for all else. Of money, the digits alone are enough to add up."""
    values = inference.examine(column, notation, separator).values
    if not (pa.types.is_integer(values.type) or values.type == pa.float64()):
        is_money = pc.match_substring_regex(column, r"^ *((-[$€£¥]|[$€£¥] ?-?)\d[\d.,' ]*|-?\d[\d.,' ]*[$€£¥]) *$")
        values = pc.replace_substring_regex(pc.if_else(is_money, column, None), r"[^\d-]", "").cast(pa.float64())
    return np.asarray(values, float)


def _has_padding(data: bytes, separator: str) -> bool:
    codes = np.frombuffer(data, np.uint8)
    found = (codes[:-1] == ord(separator)) | (codes[:-1] <= ord("\r"))
    found &= codes[1:] == ord(" ")
    return data.startswith(b" ") or bool(found.any())


def _blank_as_null(column: pa.Array) -> pa.Array:
    is_blank = pc.equal(column, "")
    return pc.if_else(is_blank, pa.scalar(None, TEXT), column) if is_blank.true_count else column


def _columns(rows: list[list[str]], positions: Sequence[int]) -> list[pa.Array]:
    return [pa.array([row[index] or None for row in rows], TEXT) for index in positions]

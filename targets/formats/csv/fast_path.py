"""A large, clean file, parsed by pandas and then shown to hold nothing that pandas misreads.

pandas' parser is about twice as fast as reading columns as text, but it keeps no trace of how a number was spelled.
A pass over the bytes looks for that meanwhile. On any doubt the result is dropped, and the general reader takes over.
"""

from __future__ import annotations

import mmap
import os
import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from targets import limits
from targets.errors import TargetError
from targets.formats.base import File
from targets.formats.csv import quotes
from targets.formats.csv.blocks import TAIL_BYTES, Scan, ending_of
from targets.formats.csv.options import Options
from targets.fs.streams import spooled
from targets.tables import compat
from targets.tables.frames import EXACT
from targets.tables.parsing import numbers
from targets.tables.parsing.spelling import MISSING_WORDS, PLAINLY_MISSING, WORDS, is_text, pattern

_SAMPLE_CELLS = 20_000
_USUAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|-?[1-9][0-9]*")


class _Survey(NamedTuple):
    """What the bytes show."""

    zeros: int  # fields that may start with a zero and another digit
    has_signs: bool  # a field may start with +
    has_spaces: bool
    has_quotes: bool
    has_points: bool
    is_odd: bool  # it has a NUL, or a quote that does not end its field


def applies(file: File) -> bool:
    if not compat.pandas_reads_csv_on_all_cores():  # then the general reader is quicker
        return False
    least = limits.BLOCK_BYTES // (4 if file.is_plain else 16)
    return set(file.options) <= {"sep"} and os.path.isfile(file.name) and os.path.getsize(file.name) >= least


def read(file: File) -> pd.DataFrame | None:
    """The frame that the general reader would give, or None."""
    with file.reading() as stream:
        options = Options(file.options)
        layout = (scan := Scan(file, stream, options)).layout
        names = layout.labels
        if (
            options.goes_by_line
            or layout.lines != 1
            or layout.start < 2
            or not 1 < layout.width == len(names)  # pandas drops a line of one tab
            or not layout.sample
            or layout.text
            or layout.without_first
            or layout.has_row_names
        ):
            return None
        rows = layout.sample[: max(4, _SAMPLE_CELLS // len(names))]
        if len(rows[0]) != len(names) or not scan.ends_lines_with_newline:
            return None
        text, missing = set(), {}
        for name, cells in zip(names, zip_longest(*rows, fillvalue=""), strict=False):
            odd = [cell for cell in cells if not _USUAL.fullmatch(cell) and cell.lower() not in WORDS]
            if odd and not any(is_text(cell) and not cell.replace(".", "").isdigit() for cell in odd):
                return None  # such as 1,5 or 007
            if odd:
                text.add(name)
            has_values = any(cell.lower() not in MISSING_WORDS for cell in cells)
            missing[str(name)] = PLAINLY_MISSING if has_values and not odd else ["", *layout.nulls]
    if file.is_plain:
        return _parsed(file, scan, text, missing)
    # pandas spreads only a plain file over the cores. With no room for one, the general reader streams.
    with suppress(OSError, TargetError), file.reading() as stream, spooled(stream, _step()) as copy:
        return _parsed(file._replace(name=copy), scan, text, missing)
    return None


def _parsed(file: File, scan: Scan, text: set[Hashable], missing: dict[str, list[str]]) -> pd.DataFrame | None:
    names, separator = scan.layout.labels, scan.layout.separator
    with open(file.name, "rb") as stream:
        stream.seek(max(scan.start, os.path.getsize(file.name) - TAIL_BYTES))
        if ending_of(stream.read(), scan.layout).is_in_doubt:
            return None
    # A column that turns out mixed is noticed below.
    warnings.filterwarnings("ignore", category=pd.errors.DtypeWarning, module=re.escape(__name__))
    with ThreadPoolExecutor(1) as pool:
        survey = pool.submit(copy_context().run, _survey, file, scan.start, ord(separator))
        try:
            frame = pd.read_csv(
                os.path.realpath(file.name),  # which pandas cannot take for a URL or a home folder
                sep=separator,
                header=0,
                names=names,
                keep_default_na=False,
                na_values=PLAINLY_MISSING if all(words is PLAINLY_MISSING for words in missing.values()) else missing,
                compression=None,
            )
        except (ValueError, OverflowError):
            return None
        return frame if _is_faithful(frame, text, survey.result(), file, scan, pool) else None


def _is_faithful(
    frame: pd.DataFrame, text: set[Hashable], survey: _Survey, file: File, scan: Scan, pool: ThreadPoolExecutor
) -> bool:
    layout = scan.layout
    if survey.is_odd or not isinstance(frame.index, pd.RangeIndex) or _may_repeat_header(frame, file, scan):
        return False
    if layout.separator == ";" and survey.has_points and any(dtype.kind == "f" for dtype in frame.dtypes):
        cells = (
            cell for row in layout.sample for cell, dtype in zip(row, frame.dtypes, strict=False) if dtype.kind == "f"
        )
        if not any("." in cell and not re.search(pattern(","), cell) for cell in cells):
            return False  # nothing shows that the point of 1.234 is a decimal one
    chunks, measured = [], []
    for name, dtype in zip(layout.labels, frame.dtypes, strict=True):
        if isinstance(dtype, pd.StringDtype):
            array = pa.chunked_array(pa.array(frame[name]))
            if name not in text and not any(map(is_text, numbers.head(array))):
                return False
            chunks += [chunk.cast(pa.large_string()) for chunk in array.chunks]
        elif name in text or dtype.kind not in "ifb" or (name in layout.unnamed and frame[name].isna().all()):
            return False
        elif dtype.kind == "f" or (survey.has_signs and dtype.kind == "i"):
            measured.append(name)
    nulls = layout.nulls if any(chunk.null_count for chunk in chunks) else ()
    may_quote_null = nulls and pool.submit(copy_context().run, _may_quote, file, scan.start, nulls)
    largest = pool.submit(_largest, frame, measured)
    zeros = 0
    for chunk in chunks:
        codes = numbers.characters(chunk)
        lowest = codes.min(initial=255) if survey.has_quotes or survey.has_spaces else 255
        if lowest <= ord("\r") and ((codes == ord("\n")) | (codes == ord("\r"))).any():
            return False
        if lowest <= ord(" ") and numbers.any_starts_with(chunk, " "):
            return False
        if survey.zeros and len(codes):
            held, starts, ends = numbers.spans(chunk)
            at = np.flatnonzero((held.take(starts, mode="clip") == ord("0")) & (ends - starts > 1))
            zeros += int(np.count_nonzero(held[starts[at] + 1] - ord("0") < 10))
    if zeros != survey.zeros:  # some leading zero is not in a column of text
        return False
    if may_quote_null and may_quote_null.result():  # pandas does not tell "NA" from NA
        return False
    if largest.result() >= (10**7 if survey.has_signs else EXACT):  # a phone number, or a rounded id
        return False
    if not frame.iloc[:, -1].hasnans:
        return True
    # pandas pads a short row with missing values, and keeps a row of nothing but separators.
    if frame.iloc[:, 0].hasnans and frame[frame.iloc[:, 0].isna()].isna().all(axis=1).any():
        return False
    code, between = ord(layout.separator), 0
    if survey.has_quotes:  # those inside values separate nothing
        between -= sum(int(np.count_nonzero(numbers.characters(chunk) == code)) for chunk in chunks)
    for data, codes in _pieces(file, scan.start):
        is_separator = codes[2:-1] == code
        if ord("\r") in data and (is_separator & (codes[1:-2] == ord("\r"))).any():
            return False  # pandas may swallow this separator, and so shift the row
        between += int(np.count_nonzero(is_separator))
    return bool(between == len(frame) * (frame.shape[1] - 1))


def _may_repeat_header(frame: pd.DataFrame, file: File, scan: Scan) -> bool:
    if not (line := scan.layout.repeat):
        return False
    for name, dtype in zip(quotes.fields(line, scan.layout.separator), frame.dtypes, strict=False):
        if dtype.kind in "ifb" and is_text(name.strip('"')):  # which would have made text of the column
            return False
    with open(file.name, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(line.encode(), scan.start) >= 0


def _largest(frame: pd.DataFrame, names: list[Hashable]) -> float:
    """In magnitude."""
    found = [0.0]
    # Many columns are quicker to copy into one array than to visit.
    parts = [frame[names]] if len(names) > 100 else (frame[name] for name in names)
    for part in parts:
        values = part.to_numpy()
        if np.isnan(largest := max(float(values.max()), -float(values.min()))):  # the slower way passes over NaN
            largest = max(float(np.fmax.reduce(values, None)), -float(np.fmin.reduce(values, None)))
        found.append(largest)
    return max(found)


def _may_quote(file: File, start: int, words: Sequence[str]) -> bool:
    """Whether some value in quotes starts as one of these words does."""
    for data, codes in _pieces(file, start):
        follows_quote = codes[:-2] == ord('"')
        for first in {ord(word[0]) for word in words if ord(word[0]) in data}:
            places = follows_quote & (codes[1:-1] == first)
            if any((places & (codes[2:] == ord(word[1]))).any() for word in words if ord(word[0]) == first):
                return True
    return False


def _step() -> int:
    """So many bytes, and their masks, fit the processor's cache."""
    return limits.BLOCK_BYTES // 8


def _pieces(file: File, start: int) -> Iterator[tuple[bytearray, np.ndarray]]:
    """The bytes from `start`, each piece with the two bytes before it and the one after it."""
    step = _step()
    buffer = bytearray(step + 3)
    with open(file.name, "rb", buffering=0) as stream:
        size = os.fstat(stream.fileno()).st_size
        for offset in range(start, size, step):
            stream.seek(offset - 2)
            count = stream.readinto(buffer)
            if offset + step >= size:
                buffer = buffer[:count] + b"\n"
            yield buffer, np.frombuffer(buffer, np.uint8)


def _has_no_prefixes(data: bytearray, codes: np.ndarray, separator: int, scratch: bytearray) -> bool:
    """A glance: true only if no field starts with a plus, 07 or -07."""
    here, before = codes[2:-1], codes[1:-2]
    rows = np.frombuffer(scratch, bool).reshape(3, -1)
    found, mask = rows[:2, : len(here)]
    is_high = np.greater_equal(codes, ord("0"), out=rows[1, : len(codes)])
    if is_apart := separator > ord(","):  # from the low bytes, among which the other separators are
        is_separator = np.equal(codes, separator, out=rows[2, : len(codes)])
        np.greater(is_high, is_separator, out=is_high)
    # The sum lifts a minus, but not a comma, out of the low bytes if a digit or a letter precedes it, as in a date.
    np.less_equal(np.add(before, is_high[:-3].view(np.uint8), out=found.view(np.uint8)), ord("-"), out=found)
    if is_apart:
        found |= is_separator[1:-2]
    found &= is_high[3:]
    found &= np.equal(here, ord("0"), out=mask)
    if ord("+") in data and scratch.find(1, 0, len(here)) < 0:
        np.less_equal(before, ord(","), out=found)
        if is_apart:
            found |= is_separator[1:-2]
        found &= np.equal(here, ord("+"), out=mask)
    return scratch.find(1, 0, len(here)) < 0  # quicker than found.any()


def _survey(file: File, start: int, separator: int) -> _Survey:
    zeros, has_signs, are_sound, is_inside = 0, False, True, False
    held: set[int] = set()
    scratch = bytearray(3 * (_step() + 64))
    is_clean = True
    for data, codes in _pieces(file, start):
        held.update(code for code in set(b'"\0 .') - held if code in data)
        if are_sound and ord('"') in held:
            are_sound, is_inside = quotes.check_closing(codes[2:], separator, is_inside)
        # A file that needed a close look once will again, so the glance is not repeated.
        if is_clean := is_clean and _has_no_prefixes(data, codes, separator, scratch):
            continue
        # Signs, quotes, spaces, commas and line ends all come before the full stop. A field's digits start after a
        # separator, or after two such bytes: that leaves out the month of a date.
        before, here = codes[1:-2], codes[2:-1]
        is_low = codes < ord(".")
        if separator >= ord("."):
            is_low |= codes == separator
        found = is_low[:-3] & is_low[1:-2]
        found |= np.equal(before, separator, out=(mask := is_low[:-3]))
        found |= np.less_equal(before, ord("\r"), out=mask)
        if not has_signs and ord("+") in data:
            has_signs = bool(np.logical_and(np.equal(here, ord("+"), out=mask), found, out=mask).any())
        found &= np.equal(here, ord("0"), out=mask)
        found &= np.less(np.subtract(codes[3:], ord("0"), out=mask.view(np.uint8)), 10, out=mask)
        zeros += int(np.count_nonzero(found))
    is_odd = 0 in held or is_inside or not are_sound
    return _Survey(zeros, has_signs, ord(" ") in held, ord('"') in held, ord(".") in held, is_odd)

"""A large, clean file, parsed by pandas and then shown to hold nothing that pandas misreads.

pandas' parser is about twice as fast as reading columns as text, but it keeps no trace of how a number was spelled.
A pass over the bytes looks for that meanwhile. On any doubt the result is dropped, and the general reader takes over.
"""

from __future__ import annotations

import os
import re
import shutil
import warnings
from contextlib import suppress
from contextvars import copy_context
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from targets.errors import TargetError
from targets.formats.csv.blocks import Scan
from targets.formats.csv.options import Options
from targets.formats.files import File
from targets.formats.headers import MOST_FOOTNOTES, is_total
from targets.tables.parsing import numbers
from targets.tables.parsing.spelling import EXACT, MISSING_WORDS, WORDS, is_text

LEAST_BYTES = 1 << 20
_STEP = 1 << 19  # a piece and its masks fit the processor's cache
_SAMPLE_CELLS = 20_000
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "#N/A"]
_USUAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|-?[1-9][0-9]*")


class Tally(NamedTuple):
    zeros: int  # fields that may start with a zero and another digit
    has_signs: bool  # a field may start with +
    has_spaces: bool
    has_quotes: bool
    has_nuls: bool


def applies(file: File) -> bool:
    least = LEAST_BYTES if file.is_plain else LEAST_BYTES // 4
    return set(file.options) <= {"sep"} and os.path.isfile(file.name) and os.path.getsize(file.name) >= least


def read(file: File) -> Any:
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
        ):
            return None
        rows = layout.sample[: max(4, _SAMPLE_CELLS // len(names))]
        if len(rows[0]) != len(names) or not scan.ends_lines_with_newline:
            return None
        text, gaps = set(), {}
        for name, cells in zip(names, zip_longest(*rows, fillvalue=""), strict=False):
            odd = [cell for cell in cells if not _USUAL.fullmatch(cell) and cell.lower() not in WORDS]
            if odd and not any(is_text(cell) and not cell.replace(".", "").isdigit() for cell in odd):
                return None  # such as 1,5 or 007
            if odd:
                text.add(name)
            has_values = any(cell.lower() not in MISSING_WORDS for cell in cells)
            gaps[name] = _GAPS if has_values and not odd else [""]
    if file.is_plain:
        return _parsed(file, scan, text, gaps)
    import tempfile

    # pandas spreads only a plain file over the cores. With no room for one, the general reader streams.
    with suppress(OSError, TargetError), tempfile.NamedTemporaryFile() as copy:
        with file.reading() as stream:
            shutil.copyfileobj(stream, copy, _STEP)
        copy.flush()
        return _parsed(file._replace(name=copy.name), scan, text, gaps)
    return None


def _parsed(file: File, scan: Scan, text: set[str], gaps: dict[str, list[str]]) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    names, separator = scan.layout.labels, scan.layout.separator
    # A column that turns out mixed is noticed below.
    warnings.filterwarnings("ignore", category=pd.errors.DtypeWarning, module=re.escape(__name__))
    with ThreadPoolExecutor(1) as pool:
        tally = pool.submit(copy_context().run, _tally, file, scan.start, ord(separator))
        try:
            frame = pd.read_csv(
                os.path.realpath(file.name),  # which pandas cannot take for a URL or a home folder
                sep=separator,
                header=0,
                names=names,
                keep_default_na=False,
                na_values=_GAPS if all(words is _GAPS for words in gaps.values()) else gaps,
                compression=None,
            )
        except (ValueError, OverflowError):
            return None
        return frame if _is_faithful(frame, text, tally.result(), file, scan, pool) else None


def _is_faithful(frame: Any, text: set[str], tally: Tally, file: File, scan: Scan, pool: Any) -> bool:
    layout = scan.layout
    if tally.has_nuls or not isinstance(frame.index, pd.RangeIndex):
        return False
    chunks, measured = [], []
    for name, dtype in zip(layout.labels, frame.dtypes, strict=True):
        if isinstance(dtype, pd.StringDtype):
            array = pa.chunked_array(frame[name].array.__arrow_array__())
            if any(is_total(cell or "") for cell in array[-MOST_FOOTNOTES - 1 :].to_pylist()):
                return False
            if name not in text and not any(map(is_text, numbers.head(array))):
                return False
            chunks += [chunk.cast(pa.large_string()) for chunk in array.chunks]
        elif name in text or dtype.kind not in "ifb" or (name in layout.unnamed and frame[name].isna().all()):
            return False
        elif dtype.kind == "f" or (tally.has_signs and dtype.kind == "i"):
            measured.append(name)
    largest = pool.submit(_largest, frame, measured)
    zeros = 0
    for chunk in chunks:
        codes = numbers.characters(chunk)
        lowest = codes.min(initial=255) if tally.has_quotes or tally.has_spaces else 255
        if lowest <= ord("\r") and ((codes == ord("\n")) | (codes == ord("\r"))).any():
            return False
        if lowest <= ord(" ") and numbers.any_starts_with(chunk, " "):
            return False
        if tally.zeros and len(codes):
            data, starts, ends = numbers.spans(chunk)
            at = np.flatnonzero((data.take(starts, mode="clip") == ord("0")) & (ends - starts > 1))
            zeros += int(np.count_nonzero(data[starts[at] + 1] - ord("0") < 10))
    if zeros != tally.zeros:  # some leading zero is not in a column of text
        return False
    if largest.result() >= (10**7 if tally.has_signs else EXACT):  # a phone number, or a rounded id
        return False
    if not frame.iloc[:, -1].hasnans:
        return True
    # pandas pads a short row with gaps, and keeps a row of nothing but separators.
    if frame.iloc[:, 0].hasnans and frame[frame.iloc[:, 0].isna()].isna().all(axis=1).any():
        return False
    code = ord(layout.separator)
    inside = (
        sum(int(np.count_nonzero(numbers.characters(chunk) == code)) for chunk in chunks) if tally.has_quotes else 0
    )
    between = -inside
    for data, codes in _pieces(file, scan.start):
        is_separator = codes[2:-1] == code
        if ord("\r") in data and (is_separator & (codes[1:-2] == ord("\r"))).any():
            return False  # pandas may swallow this separator, and so shift the row
        between += int(np.count_nonzero(is_separator))
    return bool(between == len(frame) * (frame.shape[1] - 1))


def _largest(frame: Any, names: list[str]) -> float:
    """In magnitude."""
    found = [0.0]
    # Many columns are quicker to copy into one array than to visit.
    for part in [frame[names]] if len(names) > 100 else (frame[name] for name in names):
        values = part.to_numpy()
        if np.isnan(largest := max(float(values.max()), -float(values.min()))):  # the slower way passes over gaps
            largest = max(float(np.fmax.reduce(values, None)), -float(np.fmin.reduce(values, None)))
        found.append(largest)
    return max(found)


def _pieces(file: File, start: int) -> Any:
    """The bytes from `start`, each piece with the two bytes before it and the one after it."""
    buffer = bytearray(_STEP + 3)
    with open(file.name, "rb", buffering=0) as stream:
        size = os.fstat(stream.fileno()).st_size
        for offset in range(start, size, _STEP):
            stream.seek(offset - 2)
            count = stream.readinto(buffer)
            if offset + _STEP >= size:
                buffer = buffer[:count] + b"\n"
            yield buffer, np.frombuffer(buffer, np.uint8)


def _is_calm(data: bytearray, codes: Any, scratch: bytearray) -> bool:
    """A glance, for a separator up to the comma: true only if no field starts with a plus, 07 or -07."""
    here, before = codes[2:-1], codes[1:-2]
    rows = np.frombuffer(scratch, bool).reshape(2, -1)
    found, mask = rows[:, : len(here)]
    is_high = np.greater_equal(codes, ord("0"), out=rows[1, : len(codes)])
    # The sum lifts a minus, but not a comma, out of the low bytes if a digit or a letter precedes it, as in a date.
    np.less_equal(np.add(before, is_high[:-3].view(np.uint8), out=found.view(np.uint8)), ord("-"), out=found)
    found &= is_high[3:]
    found &= np.equal(here, ord("0"), out=mask)
    if ord("+") in data and scratch.find(1, 0, len(here)) < 0:
        np.less_equal(before, ord(","), out=found)
        found &= np.equal(here, ord("+"), out=mask)
    return scratch.find(1, 0, len(here)) < 0  # quicker than found.any()


def _tally(file: File, start: int, separator: int) -> Tally:
    zeros, has_signs = 0, False
    held: set[int] = set()
    scratch = bytearray(2 * (_STEP + 64))
    is_calm = separator <= ord(",")
    for data, codes in _pieces(file, start):
        held.update(code for code in set(b'"\0 ') - held if code in data)
        # A file that needed a close look once will again, so the glance is not repeated.
        if is_calm := is_calm and _is_calm(data, codes, scratch):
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
    return Tally(zeros, has_signs, ord(" ") in held, ord('"') in held, 0 in held)

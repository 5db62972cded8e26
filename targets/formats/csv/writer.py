"""Delimited text, built a column at a time by Arrow, and spelled so that it reads back the same."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets import tables
from targets.errors import TargetError
from targets.formats import footers, headers
from targets.tables import frames
from targets.tables.frames import TEXT
from targets.tables.parsing.numbers import all_match, characters, head
from targets.tables.parsing.spelling import is_text, pattern
from targets.threads import in_order

_CELLS_A_SLICE = 400_000


def write_csv(value: object, stream: IO[bytes], sep: str = ",", index: bool | None = None, **options: Any) -> None:
    """Options other than `sep`, `index` and `header=False` are passed to pandas, which is slower."""
    header = options.pop("header", True)
    names, marked = None, []
    for piece in tables.pieces_of(value):
        frame, is_first = frames.to_flat_frame(piece, index), names is None
        if names is None:
            names = frame.columns
        elif not frame.columns.equals(names):
            if extra := [name for name in frame.columns if name not in names]:
                raise TargetError(f"a later chunk has a column {extra[0]!r} that the first lacks. Give all the same.")
            frame = frame.reindex(columns=names)
        if options or not isinstance(header, bool):
            if is_first and header is True and names.nlevels > 1:
                _levels(names, [_to_arrow(column) for _, column in frame.head(headers.SAMPLE_ROWS).items()])
            _write_with_pandas(frame, stream, is_first, {**options, "sep": sep, "header": is_first and header})
        elif len(names):
            columns = [_to_arrow(column) for _, column in frame.items()]
            if is_first:
                marked = [
                    header and _passes_for_numbers(column, array)
                    for (_, column), array in zip(frame.items(), columns, strict=True)
                ]
            if is_first and header:
                stream.write(_header(names, columns, marked, sep))
            _write_rows(columns, stream, sep, marked, names, is_first=is_first)


def write_tsv(value: object, stream: IO[bytes], **options: Any) -> None:
    write_csv(value, stream, **{"sep": "\t", **options})


def _write_rows(
    columns: list[pa.ChunkedArray],
    stream: IO[bytes],
    separator: str,
    marked: list[bool],
    names: pd.Index,
    *,
    is_first: bool,
) -> None:
    # With one column, no other separator in a line shows that these are only punctuation.
    special = separator if len(columns) > 1 else f"{separator},;|\t"
    step = max(_CELLS_A_SLICE // len(columns), 1_000)
    if not (end := len(columns[0])):
        return
    doubtful = _rows_like_header(names, columns)
    if is_first and (_passes_for_header(names, columns) or _passes_for_footer(columns, 0)):
        doubtful.add(0)
    if _passes_for_footer(columns, -1):
        doubtful.add(end - 1)

    def text_of(span: tuple[int, int]) -> memoryview:
        some = [column[span[0] : span[1]] for column in columns]
        if span[0] in doubtful:
            return _marked_as_data(some, separator, special)
        return _rows(some, separator, special, marked)

    edges = {*range(0, end, step), *doubtful, *(row + 1 for row in doubtful), end}
    for text in in_order(text_of, pairwise(sorted(edges))):
        stream.write(text)


def _levels(names: pd.Index, columns: list[pa.ChunkedArray]) -> list[list[str]]:
    """The rows of the header. Several are refused if they would be read back as data."""
    levels = [list(map(str, names.get_level_values(level))) for level in range(names.nlevels)]
    if len(levels) > 1:
        headers.check_levels(levels, _first_rows(columns))
    return levels


def _header(names: pd.Index, columns: list[pa.ChunkedArray], marked: list[bool], separator: str) -> bytes:
    *upper, last = _levels(names, columns)
    lines = [_names(level, [False] * len(names), separator) for level in upper]
    return b"".join([*lines, _names(last, marked, separator)])


def _names(names: list[str], marked: list[bool], separator: str) -> memoryview:
    """One name stays bare if it can: with all of them quoted, the file would pass for one that quotes everything."""
    is_blank = [not name and not mark and len(names) > 1 for name, mark in zip(names, marked, strict=True)]
    titles = [pa.array([None if blank else name], TEXT) for name, blank in zip(names, is_blank, strict=True)]
    plain = [_quoted(title, f"{separator},;|\t", False) for title in titles]
    bare = [index for index, title in enumerate(titles) if plain[index] is title and names[index]]
    spared = bare[0] if bare and all(marked[index] for index in bare) else None
    quoted = [_quoted(titles[n], separator, True) if marked[n] and n != spared else one for n, one in enumerate(plain)]
    return _lines(quoted, separator)


def _write_with_pandas(frame: pd.DataFrame, stream: IO[bytes], is_first: bool, options: dict[str, Any]) -> None:
    encoding, errors = options.pop("encoding", "utf-8"), options.pop("errors", "strict")
    data = frame.to_csv(index=False, **options).encode(encoding, errors)
    stream.write(data if is_first else data.removeprefix("".encode(encoding)))  # one byte order mark


def _to_arrow(column: pd.Series) -> pa.ChunkedArray:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _to_arrow(pd.Series(dtype.categories)).take(pa.array(column.cat.codes, mask=column.isna().to_numpy()))
    is_native = (
        dtype.kind in "iubM" or (dtype.kind == "f" and getattr(dtype, "itemsize", 0) in (4, 8)) or dtype == "str"
    )
    if not is_native or isinstance(dtype, pd.SparseDtype):
        column = column.astype(object).map(_whole_text, na_action="ignore").astype("string")
    array = pa.array(column, from_pandas=True)
    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if pa.types.is_timestamp(array.type):
        if array.type.tz is None and pc.floor_temporal(array, unit="day").equals(array):
            return array.cast(pa.date32())
        for unit in ("s", "ms", "us"):  # the coarsest that loses nothing
            with suppress(pa.ArrowInvalid):
                return array.cast(pa.timestamp(unit, array.type.tz))
    return array


def _whole_text(cell: object) -> str:
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)  # numpy would round, and leave out the middle


def _passes_for_numbers(column: pd.Series, array: pa.ChunkedArray) -> bool:
    """Whether a column is text that would be read as something else, unless quotes mark it."""
    if not frames.is_text(array.type) or not (first := head(array)):
        return False
    if any(map(is_text, first)):
        return False
    return isinstance(column.iloc[np.asarray(column.notna()).argmax()], str)  # not a Decimal, say


def _first_rows(columns: list[pa.ChunkedArray]) -> list[tuple[str, ...]]:
    texts = (column[: headers.SAMPLE_ROWS - 1].cast(TEXT).fill_null("").to_pylist() for column in columns)
    return list(zip(*texts, strict=True))


def _rows_like_header(names: pd.Index, columns: list[pa.ChunkedArray]) -> set[int]:
    words = [(str(name), column) for name, column in zip(names, columns, strict=True) if headers.is_word(str(name))]
    if len(columns) < 2 or not words or not all(frames.is_text(column.type) for _, column in words):
        return set()
    is_alike = reduce(pc.and_, (pc.equal(column, name) for name, column in words))
    return set(pc.indices_nonzero(is_alike).to_pylist())


def _passes_for_header(names: pd.Index, columns: list[pa.ChunkedArray]) -> bool:
    """Of the first row: whether it would be taken for units, or for a further level of names."""
    if names.nlevels > 1 or any(column[0].is_valid and not frames.is_text(column.type) for column in columns):
        return False
    rows = _first_rows(columns)
    return bool(headers.units(["name"] * len(columns), rows) or headers.levels([list(map(str, names)), *rows], 0))


def _passes_for_footer(columns: list[pa.ChunkedArray], row: int) -> bool:
    """Whether a row might be taken for totals, or for a note."""
    cells = [column[row] for column in columns]
    texts = [cell.as_py() for cell in cells if cell.is_valid and frames.is_text(cell.type)]
    values = sum(cell.is_valid for cell in cells)
    has_hint = not cells[0].is_valid or any(map(footers.is_hint, texts))
    is_unlabelled = values > 0 and has_hint and all(headers.is_figure(one) or footers.is_hint(one) for one in texts)
    is_phrase = values == len(texts) == 1 and (re.search("[ :]", texts[0]) or _passes_for_closing(columns, texts[0]))
    is_note = len(cells) > 1 and (is_phrase or any(map(footers.is_remark, texts[:1])))
    return bool(is_unlabelled or is_note or any(footers.is_total(one) or footers.is_subtotal(one) for one in texts))


def _passes_for_closing(columns: list[pa.ChunkedArray], word: str) -> bool:
    """Whether the last rows end in a word under numbers."""
    if not footers.is_closing_word(word):
        return False
    rows = _first_rows([column[max(len(column) - headers.SAMPLE_ROWS + 1, 0) :] for column in columns])
    return footers.find(reversed(rows)).remarks > 0


def _marked_as_data(columns: list[pa.ChunkedArray], separator: str, special: str) -> memoryview:
    """A row with its text and its gaps in quotes, which tell our reader that it is data."""
    texts = [_spelled(one.combine_chunks(), special, frames.is_text(one.type)) for one in columns]
    return _lines([text.fill_null(_text('""')) for text in texts], separator)


def _rows(columns: list[pa.ChunkedArray], separator: str, special: str, marked: list[bool]) -> memoryview:
    arrays = [column.combine_chunks() for column in columns]
    texts = [_spelled(array, special, mark) for array, mark in zip(arrays, marked, strict=True)]
    if all(text.null_count for text in texts):
        # A row of nothing but separators would be taken for an empty line.
        is_empty = np.logical_and.reduce([text.is_null().to_numpy(zero_copy_only=False) for text in texts])
        texts[0] = pc.if_else(is_empty, _text('""'), texts[0])
    return _lines(texts, separator)


def _spelled(array: pa.Array, special: str, is_marked: bool) -> pa.Array:
    if pa.types.is_boolean(array.type):
        return pc.if_else(array, _text("True"), _text("False"))
    text = array.cast(TEXT)
    if pa.types.is_floating(array.type) and pc.any(pc.equal(pc.trunc(array), array)).as_py():
        is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))  # 1 would read back as an integer
        text = pc.binary_join_element_wise(text, pc.if_else(is_bare, _text(".0"), _text("")), _text(""))
    if pa.types.is_floating(array.type) and special[0] == ";" and all_match(text, pattern(",")):
        text = pc.replace_substring_regex(text, r"(\.\d{3})$", r"\10")  # 1.234 might be a thousand and more
    may_need_quotes = is_marked or frames.is_text(array.type) or special.strip(",;|\t")
    return _quoted(text, special, is_marked) if may_need_quotes else text


def _quoted(text: pa.Array, special: str, always: bool) -> pa.Array:
    codes = characters(text)
    is_plain = not any((codes == code).any() for code in f'{special}"\r\n'.encode())
    needs = text.is_valid() if always else pc.or_(pc.starts_with(text, " "), pc.equal(text, ""))
    if (codes == ord("'")).any():  # else it might be taken for quoting
        needs = pc.or_(needs, pc.starts_with(text, "'"))
    if not is_plain:
        needs = pc.or_(needs, pc.match_substring_regex(text, "[" + re.sub(r"([\\\]^-])", r"\\\1", special) + '"\r\n]'))
    if not pc.any(needs).as_py():
        return text
    inner = pc.replace_substring(text, '"', '""')
    return pc.if_else(needs, pc.binary_join_element_wise(_text('"'), inner, _text('"'), _text("")), text)


def _lines(texts: list[pa.Array], separator: str) -> memoryview:
    last = pc.binary_join_element_wise(texts[-1], _text(""), _text("\n"), null_handling="replace")
    return characters(pc.binary_join_element_wise(*texts[:-1], last, _text(separator), null_handling="replace")).data


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, TEXT)

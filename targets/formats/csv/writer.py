"""Delimited text, built a column at a time by Arrow, and spelled so that it reads back the same."""

from __future__ import annotations

import re
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from targets import tables
from targets.errors import TargetError
from targets.formats import headers
from targets.tables import frames
from targets.tables.frames import TEXT
from targets.tables.parsing.numbers import characters, head
from targets.tables.parsing.spelling import is_text
from targets.threads import in_order

_CELLS_A_SLICE = 400_000


def write_csv(value: Any, stream: IO[bytes], sep: str = ",", index: bool | None = None, **options: Any) -> None:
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
        if options or not isinstance(header, bool) or isinstance(names, pd.MultiIndex):
            _write_with_pandas(frame, stream, is_first, {**options, "sep": sep, "header": is_first and header})
        elif len(names):
            columns = [_to_arrow(column) for _, column in frame.items()]
            if is_first:
                marked = [
                    header and _passes_for_numbers(column, array)
                    for (_, column), array in zip(frame.items(), columns, strict=True)
                ]
            if is_first and header:
                stream.write(_header(names, marked, sep))
            # With one column, no other separator in a line shows that these are only punctuation.
            special = sep if len(names) > 1 else f"{sep},;|\t"
            step = max(_CELLS_A_SLICE // len(names), 1_000)
            first = int(is_first and _passes_for_units(columns))
            end = max(first, len(frame) - _passes_for_totals(columns))
            starts = range(first, end, step)
            slices = ([column[start : min(start + step, end)] for column in columns] for start in starts)
            stream.write(_meant([column[:first] for column in columns], sep, special))
            for text in in_order(partial(_rows, separator=sep, special=special, marked=marked), slices):
                stream.write(text)
            stream.write(_meant([column[end:] for column in columns], sep, special))


def write_tsv(value: Any, stream: IO[bytes], **options: Any) -> None:
    write_csv(value, stream, **{"sep": "\t", **options})


def _header(names: Any, marked: list[bool], separator: str) -> Any:
    """One name stays bare if it can: with all of them quoted, the file would pass for one that quotes everything."""
    titles = [pa.array([str(name)], TEXT) for name in names]
    plain = [_quoted(title, f"{separator},;|\t", False) for title in titles]
    bare = [index for index, title in enumerate(titles) if plain[index] is title]
    spared = bare[0] if bare and all(marked[index] for index in bare) else None
    quoted = [_quoted(titles[n], separator, True) if marked[n] and n != spared else one for n, one in enumerate(plain)]
    return _lines(quoted, separator)


def _write_with_pandas(frame: Any, stream: IO[bytes], is_first: bool, options: dict[str, Any]) -> None:
    encoding, errors = options.pop("encoding", "utf-8"), options.pop("errors", "strict")
    data = frame.to_csv(index=False, **options).encode(encoding, errors)
    stream.write(data if is_first else data.removeprefix("".encode(encoding)))  # one byte order mark


def _to_arrow(column: Any) -> Any:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _to_arrow(pd.Series(dtype.categories)).take(pa.array(column.cat.codes, mask=column.isna().to_numpy()))
    is_native = dtype.kind in "iubM" or (dtype.kind == "f" and dtype.itemsize in (4, 8)) or dtype == "str"
    if not is_native or isinstance(dtype, pd.SparseDtype):
        column = column.astype(object).map(_whole_text, na_action="ignore").astype("string")
    array = pa.array(column, from_pandas=True)
    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if pa.types.is_timestamp(array.type):
        for unit in ["day"] * (array.type.tz is None) + ["s", "ms", "us"]:
            if unit != "day" or pc.floor_temporal(array, unit="day").equals(array):
                try:
                    return array.cast(pa.date32() if unit == "day" else pa.timestamp(unit, array.type.tz))
                except pa.ArrowInvalid:
                    continue
    return array


def _whole_text(cell: Any) -> str:
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)  # numpy would round, and leave out the middle


def _passes_for_numbers(column: Any, array: Any) -> bool:
    """Whether a column is text that would be read as something else, unless quotes mark it."""
    if not frames.is_text(array.type) or not (first := head(array)) or any(map(is_text, first)):
        return False
    return isinstance(column.iloc[column.notna().argmax()], str)  # not a Decimal, say


def _passes_for_units(columns: list[Any]) -> bool:
    if not len(columns[0]) or any(column[0].is_valid and not frames.is_text(column.type) for column in columns):
        return False
    texts = (column[: headers.SAMPLE_ROWS - 1].cast(TEXT).fill_null("").to_pylist() for column in columns)
    return bool(headers.units(["name"] * len(columns), list(zip(*texts, strict=True))))


def _passes_for_totals(columns: list[Any]) -> bool:
    return any(headers.is_total(one[-1].as_py() or "") for one in columns if len(one) and frames.is_text(one.type))


def _meant(columns: list[Any], separator: str, special: str) -> Any:
    """A row with its text in quotes, which tell our reader that it is data."""
    return _rows(columns, separator, special, [frames.is_text(one.type) for one in columns]) if len(columns[0]) else b""


def _rows(columns: list[Any], separator: str, special: str, marked: list[bool]) -> Any:
    arrays = [column.combine_chunks() for column in columns]
    texts = [_spelled(array, special, mark) for array, mark in zip(arrays, marked, strict=True)]
    if all(text.null_count for text in texts):
        # A row of nothing but separators would be taken for an empty line.
        is_empty = np.logical_and.reduce([text.is_null().to_numpy(zero_copy_only=False) for text in texts])
        texts[0] = pc.if_else(is_empty, _text('""'), texts[0])
    return _lines(texts, separator)


def _spelled(array: Any, special: str, is_marked: bool) -> Any:
    if pa.types.is_boolean(array.type):
        return pc.if_else(array, _text("True"), _text("False"))
    text = array.cast(TEXT)
    if pa.types.is_floating(array.type) and pc.any(pc.equal(pc.trunc(array), array)).as_py():
        is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))  # 1 would read back as an integer
        text = pc.binary_join_element_wise(text, pc.if_else(is_bare, _text(".0"), _text("")), _text(""))
    return (
        _quoted(text, special, is_marked) if is_marked or frames.is_text(array.type) or special.strip(",;|\t") else text
    )


def _quoted(text: Any, special: str, always: bool) -> Any:
    codes = characters(text)
    is_plain = not any((codes == code).any() for code in f'{special}"\r\n'.encode())
    needs = text.is_valid() if always else pc.or_(pc.starts_with(text, " "), pc.equal(text, ""))
    if not is_plain:
        needs = pc.or_(needs, pc.match_substring_regex(text, "[" + re.sub(r"([\\\]^-])", r"\\\1", special) + '"\r\n]'))
    if not pc.any(needs).as_py():
        return text
    inner = pc.replace_substring(text, '"', '""')
    return pc.if_else(needs, pc.binary_join_element_wise(_text('"'), inner, _text('"'), _text("")), text)


def _lines(texts: list[Any], separator: str) -> Any:
    last = pc.binary_join_element_wise(texts[-1], _text(""), _text("\n"), null_handling="replace")
    return characters(pc.binary_join_element_wise(*texts[:-1], last, _text(separator), null_handling="replace")).data


def _text(value: str) -> Any:
    return pa.scalar(value, TEXT)

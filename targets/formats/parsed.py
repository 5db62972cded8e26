"""Parsing a file once. Whoever runs the load may lend it a `Keeper`; with none, each load parses anew.

What is kept depends on one file alone. Whatever takes several, such as a column's type, is worked out at each load.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import pyarrow as pa

from targets import limits
from targets.formats import builtin
from targets.formats.base import File, resolve
from targets.formats.keeper import Entry, Recipe
from targets.fs.paths import is_url
from targets.threads import in_order

T = TypeVar("T")

_TINY_BYTES = 1 << 15  # nearly all the work on such a file is Python's, which does not spread
_BLOCKS_HELD = 8  # of a stream, in the hope that it ends soon and can be kept


def once(file: File, what: object, parse: Callable[[], T]) -> T:
    """What `parse` gives. It may depend on the file's bytes, format and options, and on `what`."""
    entry = _entry(file, what)
    return entry.get(parse) if entry else parse()


def each(files: Sequence[File], what: object, parse: Callable[[File], T]) -> Iterator[T]:
    """As `once`, for several, side by side."""

    def get(pair: tuple[File, Entry | None]) -> T:
        file, entry = pair
        return entry.get(partial(parse, file)) if entry else parse(file)

    def is_quick(pair: tuple[File, Entry | None]) -> bool:
        file, entry = pair
        return (entry is not None and entry.exists()) or (file.is_plain and os.path.getsize(file.name) < _TINY_BYTES)

    pairs = ((file, _entry(file, what)) for file in files)
    return in_order(get, pairs, waits=is_url(files[0].name), is_quick=is_quick)


def pieces(file: File, what: object, parse: Callable[[], Iterator[T]], *, streamed: bool) -> Iterator[T]:
    """As `once`, for a file that comes in pieces. A stream is kept only if it turns out short."""
    if not (entry := _entry(file, what)):
        yield from parse()
    elif not streamed:
        yield from entry.get(lambda: list(parse()))
    elif (kept := entry.read()) is not None:
        yield from kept
    else:
        held: list[T] = []
        room = _BLOCKS_HELD * limits.BLOCK_BYTES
        for piece in parse():
            table = piece[0] if isinstance(piece, tuple) else piece
            room = room - table.nbytes if isinstance(table, pa.Table) else -1  # a frame may be changed by its taker
            held = [*held, piece] if room >= 0 else []
            yield piece
        if room >= 0:
            entry.write(held)


def _entry(file: File, what: object) -> Entry | None:
    found = file.format
    if not file.keeper or not file.part or (found.is_binary and (file.is_plain or not found.scanner)):
        return None
    options = dict(file.options)
    if options.get("on_bad_lines") == "warn" or _holds_function(options):  # these must be heard at each load
        return None
    if "dialect" in options:  # it may be defined anew under the same name
        return None
    bounds = [value for name, value in vars(limits).items() if name.isupper()]
    reader = resolve(found.reader) if found.reader and found not in builtin.FORMATS else None
    how = what, found.name, file.packing, options, bounds
    return file.keeper.entry(Recipe(file.part, how, reader, file.is_plain and file.is_alone and bool(found.separator)))


def _holds_function(option: object) -> bool:
    if isinstance(option, Mapping | list | tuple):
        return any(map(_holds_function, option.values() if isinstance(option, Mapping) else option))
    return callable(option) and not isinstance(option, type)

"""What a format is, and what its functions are given."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any

from targets.errors import TargetError, explained
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from targets.formats.keeper import Keeper
    from targets.fs.listing import Part
    from targets.tables.selection import Condition

Function = Callable[..., Any] | str  # or its address, "module:function", which is imported on first use
# Asked at the start of each load of a table, for where to keep what is parsed.
find_keeper: ContextVar[Callable[[], Keeper | None] | None] = ContextVar("find_keeper", default=None)


class Format(NamedTuple):
    """Most formats need only the first four. A reader may give any table, a list of records or a mapping of columns:
    hints, schemas, filters, folders, compression and URLs are all dealt with around it. A stream that is
    decompressed on the way cannot seek."""

    name: str
    extensions: tuple[str, ...]  # it is written under these, by default the first
    reader: Function | None = None  # (stream, hint, **options) -> value
    writer: Function | None = None  # (value, stream, **options)
    scanner: Function | None = None  # (stream, request, **options) -> tables: reads a part, or a piece at a time
    writes_chunks: bool = False  # the writer takes Chunks as they come
    holds_table: bool = False  # and nothing else, so with no hint it loads as a DataFrame
    read_only_extensions: tuple[str, ...] = ()
    footer: Function | None = None  # (file) -> Footer, where people put a row of totals at the end
    separator: str | None = None  # the usual one, for delimited text, whose parts are read together
    whole_path: bool = False  # reader and writer take a path or URL in place of a stream, and a folder is one value
    is_binary: bool = False  # it takes no parsing, so a copy of what was read saves only fetching and decompressing


class File(NamedTuple):
    """One file that a load reads: a part of a target, or a member of a zip file."""

    name: str
    format: Format
    options: Mapping[str, Any]
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    partition: tuple[tuple[str, ...], ...] = ()
    is_plain: bool = False  # local and not compressed, so `name` is the path of its bytes
    part: Part | None = None  # that which holds all of its bytes
    packing: object = None  # how they are got out of that
    keeper: Keeper | None = None
    is_alone: bool = False  # in its load

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        with explained("read", self.name), self.open() as stream:
            yield stream

    def read(self, hint: object) -> Any:
        with self.reading() as stream:
            if self.format.reader is None:
                raise TargetError(f"{self.format.name} has no reader. Choose another format.")
            return resolve(self.format.reader)(stream, hint, **self.options)


class Copy(NamedTuple):
    """The rows of a database's table as they were at one moment, in a local file."""

    path: str
    digest: str  # empty if it was not asked for


class Request(NamedTuple):
    """What a scanner may leave out. It is free to give more."""

    wanted: Callable[[str], bool] | None = None
    filters: tuple[tuple[Condition, ...], ...] = ()
    streamed: bool = False
    label: object = None  # equal labels mean that the same names are wanted
    wants_pandas: bool = False

    def among(self, names: Sequence[str]) -> list[str]:
        """The wanted names; if there are none, all, so that rows can be counted and a near name offered."""
        return list(filter(self.wanted, names)) or list(names) if self.wanted else list(names)


def encoding_of(start: bytes) -> str:
    """UTF-8, unless a byte order mark says otherwise."""
    return json.detect_encoding(start) if start.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe")) else "utf-8-sig"


def decoded(content: bytes, encoding: str | None) -> str:
    return content.decode(encoding or encoding_of(content))


def resolve(function: Function) -> Callable[..., Any]:
    if not isinstance(function, str):
        return function
    module, _, name = function.partition(":")
    return getattr(import_module(module), name)  # type: ignore[no-any-return]

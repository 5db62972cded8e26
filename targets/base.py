"""A target: one file, or a folder, glob or list read as one."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any, TypeVar, overload

from targets import formats, tables
from targets.errors import MissingTargetError, TargetError, UnknownFormatError, explained
from targets.formats.base import Copy, File, Format, decoded, resolve
from targets.fs import streams
from targets.fs.masking import redact
from targets.fs.paths import is_table_url, is_url, join, plain, spelled
from targets.slices import WHOLE, Slice
from targets.target_config import TargetConfig
from targets.types import Chunks

if TYPE_CHECKING:
    from targets.databases import DatabaseTable, Wanted
    from targets.fs.listing import Part
    from targets.tables.selection import Columns, Filters

T = TypeVar("T")
PathLike = str | os.PathLike[str]


class Target:
    """Data at a path or URL. Making one touches nothing."""

    copies: Mapping[str, Copy] = {}  # by address: the rows that stand for its database tables, if they are pinned

    def __init__(self, paths: Sequence[str], config: TargetConfig | None = None) -> None:
        self.paths = tuple(map(spelled, paths))
        self.config = config or TargetConfig()

    @property
    def path(self) -> str:
        return ",".join(self.paths)

    @property
    def is_local(self) -> bool:
        return not any(map(is_url, self.paths))

    @property
    def has_tables(self) -> bool:
        """Whether any of it lies in a database."""
        return any(map(is_table_url, self.paths))

    def table(self, url: str | None = None) -> DatabaseTable:
        from targets.databases import table_at

        return table_at(url or self.path, self.config)

    def pinned(self, folder: str, wanted: Wanted | None = None, *, needs_digests: bool = True) -> Target:
        """The same, with its tables' present rows copied into `folder`. Their parts are marked with digests."""
        from targets.databases import Wanted

        pinned, wanted = Target(self.paths, self.config), wanted or Wanted()
        pinned.copies = {
            url: self.table(url).copy(os.path.join(folder, os.urandom(8).hex()), wanted, needs_digest=needs_digests)
            for url in dict.fromkeys(filter(is_table_url, self.paths))
        }
        return pinned

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"target({','.join(map(redact, self.paths))!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and (self.paths, self.config) == (other.paths, other.config)

    def __hash__(self) -> int:
        return hash(self.paths)

    def parts(self, *, everything: bool = False) -> list[Part]:
        """The files behind this target, in the order in which they load."""
        from targets.formats import lakes  # here and below: a run that takes no files starts without these
        from targets.fs import partition_types
        from targets.fs.listing import find_parts

        if not self.paths:
            raise MissingTargetError("the list of paths is empty. Give at least one.")
        found = []
        for path in self.paths:
            if is_table_url(path):
                found.append(self._table_part(path))
                continue
            try:
                found += (
                    find_parts(path, everything=True) if everything else partition_types.added_to(lakes.parts_at(path))
                )
            except MissingTargetError:
                raise
            except Exception:
                with explained("reach", path):
                    raise
        return found

    def exists(self) -> bool:
        from targets.formats import lakes
        from targets.fs.listing import find_parts

        try:
            for path in self.paths:
                if is_table_url(path):
                    self._table_part(path)
                elif is_url(path) or not os.path.exists(path):
                    with explained("reach", path):
                        find_parts(path, also=tuple(lakes.LOGS))
            return bool(self.paths)
        except MissingTargetError:
            return False

    def open(self, mode: str = "r", encoding: str | None = None, newline: str | None = "") -> IO[Any]:
        """The file, decompressed. What is written appears when it is closed without an error."""
        if len(self.paths) != 1:
            raise TargetError.about("open", self._name, "it is not one file. Load it, or open each path.")
        with explained("open", self.path):
            compression = formats.detect(self.path, self.config)[1]
            return streams.opened(self.path, compression, mode, encoding, newline)

    def read(self) -> str:
        """The text, exactly; of several parts, end to end."""
        return "".join(self._texts())

    def readlines(self) -> list[str]:
        return [line for text in self._texts() for line in io.StringIO(text, newline=None)]

    def write(self, content: str | bytes) -> None:
        with explained("write", self.path), self.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    @overload
    def load(self, hint: type[T], *, columns: Columns = None, filters: Filters = None) -> T: ...
    @overload
    def load(self, hint: Any = None, *, columns: Columns = None, filters: Filters = None) -> Any: ...
    def load(self, hint: Any = None, *, columns: Columns = None, filters: Filters = None) -> Any:
        """The content as `hint`, or as its format's natural type. `columns` and `filters` choose a part of a table."""
        from targets.formats.files import files_of

        is_partial = columns is not None or bool(filters)
        columns = list(columns) if isinstance(columns, Iterator) else columns
        if is_partial and hint is not None and not tables.is_table_type(hint):
            raise TargetError.about("read", self._name, "columns and filters need a table. Ask for a DataFrame.")
        if hint is str:
            return self.read()
        if hint is bytes:
            return b"".join(content for _, content in self._contents())
        if (whole := self._whole_format()) and whole.reader:
            # A schema, a selection and chunks are applied here, so that they mean the same in every format.
            is_plain = not is_partial and (hint is None or tables.class_of(hint) in (hint, list))
            options = self.config.load_options.get(whole.name, {})
            value = resolve(whole.reader)(self.path, hint if is_plain else None, **options)
            return value if is_plain else tables.convert(value, hint or type(value), columns, filters)
        with ExitStack() as stack:
            source = self._pinned_for(hint, columns, filters, stack) if self.has_tables and not self.copies else self
            files = files_of(source.parts(), self.config, stack, source.copies)
            is_table = is_partial or all(file.format.holds_table for file in files)
            if not (tables.is_table_type(hint) or is_table):
                return self._load_values(files, hint)
            import pandas as pd

            from targets.loading import TableLoad
            from targets.tables.selection import Selection

            table_hint = hint if tables.is_table_type(hint) else pd.DataFrame
            load = TableLoad(self._name, files, table_hint, Selection.of(columns, filters))
            if tables.chunk_type(hint) is not None:
                return Chunks(_closing(load.chunks(), stack.pop_all()))
            return _as_plain(load.whole(), hint)

    @property
    def partition_columns(self) -> list[str]:
        options = (one.get("partition_cols") for one in self.config.save_options.values())
        given: str | Sequence[str] = next(filter(None, options), ())
        return [given] if isinstance(given, str) else list(given)

    @property
    def takes_parts(self) -> bool:
        """Whether `dump` writes a folder of parts: the path ends in `/` or is a folder, or there are partitions."""
        is_folder = self.partition_columns or self.path.endswith("/") or os.path.isdir(self.path)
        return bool(is_folder or self._is_delta()) and not ((whole := self._whole_format()) and whole.writer)

    def dump(self, value: object, *, slice: Slice = WHOLE) -> None:
        """Write `value` in the target's format. In a folder of parts, it replaces those of the same `slice`."""
        from targets.formats.files import write_value

        if len(self.paths) != 1:
            raise TargetError.about("write", self._name, "it is not one path. Give one.")
        if self.has_tables:
            self.table().write(lambda: value, slice)
            return
        if (whole := self._whole_format()) and whole.writer:
            resolve(whole.writer)(value, self.path, **self.config.save_options.get(whole.name, {}))
            return
        if self._is_delta():
            from targets.formats.delta import write_delta

            options = self.config.save_options.get("delta", {})
            with explained("write", self.path):
                return write_delta(value, self.path.rstrip("/"), self.partition_columns, slice, **options)
        if self.takes_parts:
            from targets.folders import write_folder

            with explained("write", self.path):
                return write_folder(value, self.path, self.config, self.partition_columns, slice)
        write_value(value, self.path, self.config)

    def reading_recipe(self, parts: Iterable[Part]) -> list[object]:
        """All besides their bytes that decides what `parts` load as. Raises for an unknown format."""
        from targets.formats.files import format_of

        recipe: list[object] = [formats.READER_VERSION, tables.converters()]
        if whole := self._whole_format():
            return [*recipe, whole.name, self.config.load_options.get(whole.name)]
        for part in parts:
            found, compression = format_of(part, self.config)
            if found is formats.ARCHIVE:
                recipe.append((found.name, formats.readers(), self.config.load_options, part.partition))
            else:
                options = self.config.load_options.get(found.name)
                recipe.append((found.name, compression, found.reader, options, part.partition))
        return recipe

    def copy_to(self, destination: str) -> None:
        """Copy the file or folder, byte for byte, to a path or URL."""
        parts, prefix = self.parts(everything=True), plain(self.path).rstrip("/")
        names = [plain(part.path) for part in parts]
        if not all(name.startswith(prefix) for name in names):  # a pattern, or a list
            prefix = os.path.commonprefix(names).rpartition("/")[0]
        for part, name in zip(parts, names, strict=True):
            with explained("copy", part.path):
                streams.copy(part.path, join(destination, name.removeprefix(prefix).lstrip("/")))

    @property
    def _name(self) -> str:
        return self.path if len(self.paths) < 4 else f"{self.paths[0]} and {len(self.paths) - 1:,} more"

    def _table_part(self, url: str) -> Part:
        from targets.fs.listing import Part

        if url not in self.copies and not self.table(url).exists():
            raise MissingTargetError(f"{url} does not exist. Check the table's name, and the connection.")
        return Part(url, mark=self.copies[url].digest if url in self.copies else None)

    def _pinned_for(self, hint: object, columns: Columns, filters: Filters, stack: ExitStack) -> Target:
        from tempfile import TemporaryDirectory

        from targets.databases import Wanted
        from targets.tables.selection import Selection

        # Of several, a column may be in only some, and have another type in the whole.
        wanted = Wanted.by(hint, Selection.of(columns, filters)) if len(self.paths) == 1 else None
        return self.pinned(stack.enter_context(TemporaryDirectory(prefix="dbnd-")), wanted, needs_digests=False)

    def _whole_format(self) -> Format | None:
        found = formats.detect(self.path, self.config)[0] if len(self.paths) == 1 else None
        return found if found and found.whole_path else None

    def _is_delta(self) -> bool:
        """Whether it is to be written as a Delta table: its format says so, or it is one already."""
        from targets.formats import lakes

        found = formats.detect(self.path, self.config)[0]
        if found and found.name == "delta":
            return True
        may_be_folder = (not found or self.path.endswith("/")) if is_url(self.path) else os.path.isdir(self.path)
        with explained("write", self.path):
            return may_be_folder and lakes.is_delta(self.path)

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        for part in self.parts():
            if part.is_commit:
                raise TargetError.about("read", self._name, "it holds a Delta table, not text. Ask for a DataFrame.")
            compression = formats.detect(part.path, self.config)[1]
            with explained("read", part.path), streams.reading(part.path, compression) as stream:
                content = stream.read()
            yield part.path, content

    def _texts(self) -> Iterator[str]:
        for path, content in self._contents():
            found = formats.detect(path, self.config)[0]
            options = self.config.load_options.get(found.name if found else "txt", {})
            with explained("read", path):
                text = decoded(content, options.get("encoding"))
            yield text

    def _load_values(self, files: list[File], hint: object) -> Any:
        values = [file.read(hint) for file in files]
        if len(values) == 1:
            return values[0]
        if all(isinstance(value, list) for value in values):
            return [item for value in values for item in value]
        if all(isinstance(value, str) for value in values):
            return "".join(values)
        return tables.concatenate(values) if all(map(tables.is_table, values)) else values


def _as_plain(table: Any, hint: Any) -> Any:
    """A table that was asked for as a plain list or dict: its records, or its columns."""
    if tables.is_table_type(hint) or tables.class_of(hint) not in (list, dict):
        return table
    from targets.tables.frames import to_lists, to_records

    return to_records(table) if tables.class_of(hint) is list else dict(zip(table, to_lists(table), strict=True))


def _closing(chunks: Iterator[T], stack: ExitStack) -> Iterator[T]:
    with stack:
        yield from chunks


def target(
    path: PathLike | Iterable[PathLike],
    format: str | None = None,
    *,
    load_options: Mapping[str, Mapping[str, Any]] | None = None,
    save_options: Mapping[str, Mapping[str, Any]] | None = None,
) -> Target:
    """The data at a path, folder, glob or URL, or at several. `format` overrides the extension.

    Options are by format: `load_options={"csv": {"sep": ";"}}`.
    """
    override = _named(format) if format else TargetConfig()
    override = override._replace(load_options=_by_format(load_options), save_options=_by_format(save_options))
    given = [path] if isinstance(path, str | os.PathLike) else list(path)
    config = TargetConfig()
    paths: list[str] = []
    for one in given:
        if isinstance(one, Target):
            config = config.overridden_by(one.config)
            paths += one.paths
        else:
            paths.append(os.fspath(one))
    return Target([os.path.expanduser(one) for one in paths], config.overridden_by(override))


def _named(word: str) -> TargetConfig:
    if (config := formats.named(word)) is None:
        raise UnknownFormatError(f"{word!r} is not a format. Use one of {', '.join(formats.format_names())}.")
    return config


def _by_format(options: Mapping[str, Any] | None) -> dict[str, Mapping[str, Any]]:
    for name, value in (options or {}).items():
        if not isinstance(value, Mapping) or formats.named(name) is None:
            raise TargetError(f"options go under a format's name. Write {{'csv': {{{name!r}: ...}}}}.")
    return {_named(name).format or name: value for name, value in (options or {}).items()}

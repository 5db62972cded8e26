"""Paths joined with their formats: the files that a load reads, zip members included, and the writing of one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING

from targets import formats, tables
from targets.errors import TargetError, explained
from targets.formats import lakes
from targets.formats.base import Copy, File, Format, resolve
from targets.fs import compression, streams
from targets.fs.listing import Part
from targets.fs.paths import file_name, is_url
from targets.target_config import TargetConfig
from targets.types import Chunks

if TYPE_CHECKING:
    from zipfile import ZipFile


def format_of(part: Part, config: TargetConfig) -> tuple[Format, str | None]:
    """With its compression. A Delta table is read as one even where the format says parquet."""
    return formats.require(part.path, TargetConfig("delta") if part.is_commit else config)


def files_of(parts: Sequence[Part], config: TargetConfig, stack: ExitStack, copies: Mapping[str, Copy]) -> list[File]:
    """Zip files stay open until `stack` closes. Tables of databases are read from their `copies`."""
    files = []
    for part in parts:
        found, packing = format_of(part, config)
        if part.path in copies:
            sizing = {"chunksize": config.load_options.get(found.name, {}).get("chunksize")}
            files.append(File(part.path, found, sizing, partial(streams.reading, copies[part.path].path)))
        elif part.is_commit:
            folder, version = lakes.commit_of(part)
            table = {"version": version, **config.load_options.get(found.name, {}), "folder": folder}
            files.append(File(folder, found, table, partial(streams.reading, part.path), part.partition))
        elif packing == "zip":
            with explained("read", part.path):
                files += _members(part, found, config, stack if len(parts) == 1 else None)
        else:
            opener = partial(streams.reading, part.path, packing)
            options, is_plain = config.load_options.get(found.name, {}), not (packing or is_url(part.path))
            files.append(File(part.path, found, options, opener, part.partition, is_plain, part, packing))
    return files


def write_value(value: object, path: str, config: TargetConfig) -> None:
    found, packing = formats.require(path, config)
    if found.writer is None:
        raise TargetError.about("write", path, f"{found.name} has no writer. Name a format, as in .csv.zip.")
    if path.lower().endswith(tuple(f".{one}" for one in found.read_only_extensions)):
        usual = found.extensions[0]
        raise TargetError.about("write", path, f"{found.name} is written only as {usual}. Name it .{usual}.")
    with explained("write", path), streams.writing(path, packing) as stream:
        if isinstance(value, Chunks) and not found.writes_chunks:
            value = tables.concatenate(list(value))
        writer = resolve(found.writer)
        if found.name in ("txt", "json") and formats.builtin.is_figure(value):
            is_page = ".html" in file_name(path).lower()
            writer = partial(resolve("targets.formats.figures:write_document"), "html" if is_page else found.name)
        writer(value, stream, **config.save_options.get(found.name, {}))


def _members(part: Part, outer: Format, config: TargetConfig, keep_open: ExitStack | None) -> list[File]:
    @contextmanager
    def unzipped() -> Iterator[ZipFile]:
        with streams.reading(part.path) as raw, compression.archive(raw) as archive:
            yield archive

    shared = keep_open.enter_context(unzipped()) if keep_open else None

    @contextmanager
    def member(name: str, packing: str | None) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context((shared or stack.enter_context(unzipped())).open(name))
            yield stack.enter_context(compression.decompressing(stream, packing)) if packing else stream

    with ExitStack() as stack:
        names = compression.members(shared or stack.enter_context(unzipped()))
    if not names:
        raise TargetError("it holds no files. Check the archive.")
    files = []
    for name in names:
        shown = f"{part.path}/{name}"
        found, packing = formats.require(shown, TargetConfig(None if outer is formats.ARCHIVE else outer.name))
        if packing == "zip" or (found.name == "pickle" and outer is formats.ARCHIVE):
            raise TargetError(f"it holds {name}, and neither a zip file nor a pickle is opened unasked. Unpack it.")
        options = config.load_options.get(found.name, {})
        files.append(File(shown, found, options, partial(member, name, packing), part.partition, False, part, name))
    return files

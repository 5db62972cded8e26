"""The files that a load reads: a target's parts, and the members of its zip files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from targets import formats
from targets.errors import TargetError, explained
from targets.fs import compression, streams
from targets.fs.listing import Part
from targets.fs.paths import is_url
from targets.target_config import TargetConfig

if TYPE_CHECKING:
    from targets.tables.selection import Condition


class File(NamedTuple):
    name: str
    format: formats.Format
    options: Mapping[str, Any]
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    partition: tuple[tuple[str, str], ...] = ()
    is_plain: bool = False  # local and not compressed, so `name` is the path of its bytes

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        with explained("read", self.name), self.open() as stream:
            yield stream

    def read(self, hint: Any) -> Any:
        with self.reading() as stream:
            if self.format.reader is None:
                raise TargetError(f"{self.format.name} has no reader. Choose another format.")
            return formats.resolve(self.format.reader)(stream, hint, **self.options)


class Request(NamedTuple):
    """What a reader may leave out. It is free to give more."""

    wanted: Callable[[str], bool] | None = None
    filters: tuple[tuple[Condition, ...], ...] = ()
    streamed: bool = False

    def among(self, names: Sequence[str]) -> list[str]:
        """The wanted names; if there are none, all, so that rows can be counted and a near name offered."""
        return list(filter(self.wanted, names)) or list(names) if self.wanted else list(names)


def files_of(parts: Sequence[Part], config: TargetConfig, stack: ExitStack) -> list[File]:
    """Zip files stay open until `stack` closes."""
    files = []
    for part in parts:
        found, packing = formats.require(part.path, config)
        if packing == "zip":
            with explained("read", part.path):
                files += _members(part, found, config, stack if len(parts) == 1 else None)
        else:
            opener = partial(streams.reading, part.path, packing)
            options, is_plain = config.load_options.get(found.name, {}), not (packing or is_url(part.path))
            files.append(File(part.path, found, options, opener, part.partition, is_plain))
    return files


def _members(part: Part, outer: formats.Format, config: TargetConfig, keep_open: ExitStack | None) -> list[File]:
    @contextmanager
    def unzipped() -> Iterator[Any]:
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
        files.append(File(shown, found, options, partial(member, name, packing), part.partition))
    return files

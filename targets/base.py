"""A target: one file, or a folder, glob or list read as one."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any, TypeVar, overload

from targets import formats, streams, tables
from targets.errors import MissingTargetError, TargetError
from targets.locations import Part, find_parts, is_url
from targets.target_config import TargetConfig

T = TypeVar("T")
PathLike = str | os.PathLike[str]


class Target:
    """Data at a path or URL. Making one touches nothing."""

    def __init__(self, paths: Sequence[str], config: TargetConfig | None = None) -> None:
        self.paths = tuple(path.removeprefix("file://") for path in paths)
        self.config = config or TargetConfig()

    @property
    def path(self) -> str:
        return ",".join(self.paths)

    @property
    def is_local(self) -> bool:
        return not any(map(is_url, self.paths))

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"target({self.path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and (self.paths, self.config) == (other.paths, other.config)

    def __hash__(self) -> int:
        return hash(self.paths)

    def parts(self, *, everything: bool = False) -> list[Part]:
        """The files behind this target, in the order in which they load."""
        with self._explained("list", self.path):
            return [part for path in self.paths for part in find_parts(path, everything=everything)]

    def exists(self) -> bool:
        try:
            return all((not is_url(path) and os.path.exists(path)) or find_parts(path) for path in self.paths)
        except MissingTargetError:
            return False

    @contextmanager
    def open(self, mode: str = "r", encoding: str | None = None) -> Iterator[IO[Any]]:
        """The file, decompressed. What is written appears when the block ends without an error."""
        opener = streams.writing if "w" in mode else streams.reading
        with opener(self.path, formats.detect(self.path, self.config)[1]) as stream:
            if "b" in mode:
                yield stream
            else:
                usual = "utf-8" if "w" in mode else "utf-8-sig"
                with io.TextIOWrapper(stream, encoding or usual, newline="") as text:
                    yield text

    def read(self) -> str:
        with self._explained("read", self.path), self.open() as file:
            return str(file.read())

    def readlines(self) -> list[str]:
        return io.StringIO(self.read(), newline=None).readlines()

    def write(self, content: str | bytes) -> None:
        with self._explained("write", self.path), self.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    @overload
    def load(self, hint: type[T], *, columns: Any = None, filters: Any = None) -> T: ...
    @overload
    def load(self, hint: Any = None, *, columns: Any = None, filters: Any = None) -> Any: ...
    def load(self, hint: Any = None, *, columns: Any = None, filters: Any = None) -> Any:
        """The content as `hint`, or as its format's natural type."""
        if hint is str:
            return self.read()
        if whole := self._whole_format():
            options = dict(self.config.load_options.get(whole.name, {}))
            options |= {name: one for name, one in [("columns", columns), ("filters", filters)] if one is not None}
            return formats.resolve(whole.reader)(self.path, hint, **options)
        values = [self._load_part(part, hint) for part in self.parts()]
        with self._explained("read", self.path):
            value = values[0] if len(values) == 1 else tables.concatenate(values)
            if hint is None and tables.is_table(value):
                hint = type(value)
            return tables.convert(value, hint, columns, filters) if tables.is_table_type(hint) else value

    def _whole_format(self) -> Any:
        found = formats.detect(self.path, self.config)[0]
        return found if found and found.whole_path else None

    def dump(self, value: Any) -> None:
        if whole := self._whole_format():
            formats.resolve(whole.writer)(value, self.path, **self.config.save_options.get(whole.name, {}))
            return
        found, compression = formats.require(self.path, self.config)
        if found.writer is None:
            raise TargetError(f"cannot write {self.path}: {found.name} has no writer. Choose another format.")
        with self._explained("write", self.path), streams.writing(self.path, compression) as stream:
            formats.resolve(found.writer)(value, stream, **self.config.save_options.get(found.name, {}))

    def reading_recipe(self, parts: Iterable[Part]) -> list[Any]:
        """All besides their bytes that decides what `parts` load as. Raises for an unknown format."""
        recipe: list[Any] = [formats.READER_VERSION]
        if whole := self._whole_format():
            return [*recipe, whole.name, self.config.load_options.get(whole.name)]
        for part in parts:
            found, compression = formats.require(part.path, self.config)
            options = self.config.load_options.get(found.name)
            recipe.append((found.name, compression, found.reader, options, part.partition))
        return recipe

    def copy_to(self, destination: str) -> None:
        """Copy the file or folder, byte for byte, to a path or URL."""
        import shutil

        prefix = self.path.rstrip("/")
        for part in self.parts(everything=True):
            with (
                self._explained("copy", part.path),
                streams.reading(part.path) as source,
                streams.writing(destination + part.path.removeprefix(prefix)) as copy,
            ):
                shutil.copyfileobj(source, copy)

    def _load_part(self, part: Part, hint: Any) -> Any:
        found, compression = formats.require(part.path, self.config)
        if found.reader is None:
            raise TargetError(f"cannot read {part.path}: {found.name} has no reader. Choose another format.")
        with self._explained("read", part.path), streams.reading(part.path, compression) as stream:
            return formats.resolve(found.reader)(stream, hint, **self.config.load_options.get(found.name, {}))

    @staticmethod
    @contextmanager
    def _explained(verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except TargetError:
            raise
        except Exception as error:
            raise TargetError(f"cannot {verb} {path}: {error}. Check the file and its format.") from error


def target(
    path: PathLike | Iterable[PathLike],
    format: str | None = None,
    *,
    load_options: Mapping[str, Mapping[str, Any]] | None = None,
    save_options: Mapping[str, Mapping[str, Any]] | None = None,
) -> Target:
    """The data at a path, folder, glob or URL, or at several. `format` overrides the extension."""
    override = formats.named(format) if format else TargetConfig()
    if override is None:
        raise TargetError(f"{format!r} is not a format. Use one of {', '.join(formats.format_names())}.")
    override = override._replace(load_options=load_options or {}, save_options=save_options or {})
    if isinstance(path, Target):
        return Target(path.paths, path.config.overridden_by(override))
    return Target([os.fspath(one) for one in ([path] if isinstance(path, str | os.PathLike) else path)], override)

"""Byte streams over local and remote files. A write becomes visible whole, or not at all."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, cast

from targets import system
from targets.errors import TargetError
from targets.fs import remote_at
from targets.fs.atomic import staged, write_file
from targets.fs.compression import compressing, decompressing
from targets.fs.drafts import draft_name
from targets.fs.paths import file_name, is_url, join


@contextmanager
def reading(path: str, compression: str | None = None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        raw = stack.enter_context(remote_at(path).open() if is_url(path) else system.open_to_read(path))
        yield stack.enter_context(decompressing(raw, compression)) if compression else raw


@contextmanager
def writing(path: str, compression: str | None = None, *, append: bool = False) -> Iterator[IO[bytes]]:
    with staged(path) as draft, open(draft, "wb") as raw, ExitStack() as stack:
        member = file_name(path).rpartition(".")[0] or "data"
        stream = stack.enter_context(compressing(raw, compression, member)) if compression else raw
        if append:
            import shutil

            with suppress(FileNotFoundError), reading(path, compression) as earlier:
                shutil.copyfileobj(earlier, stream)
        yield stream


def copy(source: str, destination: str) -> None:
    """One file, byte for byte. Between local files, a program stays one."""
    import shutil

    with reading(source) as original, writing(destination) as stream:
        shutil.copyfileobj(original, stream)
    if not is_url(source) and not is_url(destination):
        system.set_executable(destination, system.is_executable(source))


@contextmanager
def spooled(stream: IO[bytes], block_bytes: int = 0) -> Iterator[str]:
    """The path of a temporary copy. It is closed, or Windows would let nobody else open it."""
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "copy"), "wb") as file:
            shutil.copyfileobj(stream, file, block_bytes)
        yield path


def digest(path: str) -> str:
    from xxhash import xxh3_128

    state = xxh3_128()
    with reading(path) as stream:
        while block := stream.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def remove(root: str, name: str) -> None:
    """Remove a file below `root`, if it is there, and the folders between the two that this leaves empty."""
    steps = name.split("/")
    folders = ["/".join(steps[:depth]) for depth in reversed(range(1, len(steps)))]
    if is_url(root):
        (remote := remote_at(root)).remove(name)
        for folder in folders:
            remote.remove_folder(folder)
        return
    with suppress(FileNotFoundError):
        system.remove(join(root, name))
    with suppress(OSError):
        for folder in folders:
            os.rmdir(join(root, folder))


def names_in(folder: str) -> list[str]:
    """Of files and folders, also empty ones. There are none in a folder that does not exist."""
    with suppress(FileNotFoundError):
        return [entry.name for entry in remote_at(folder).entries()] if is_url(folder) else os.listdir(folder)
    return []


def folds_case(folder: str) -> bool:
    """Whether names that differ only in case lead to one file there. It tries, since any disk may be either way."""
    name = draft_name()
    write_file(join(folder, name), b"")
    try:
        with suppress(FileNotFoundError), reading(join(folder, name.upper())):
            return True
        return False
    finally:
        remove(folder, name)


class Handle:
    """An open file whose closing ends the context that made it. A write is dropped unless it is closed cleanly."""

    def __init__(self, file: IO[Any], context: ExitStack, mode: str) -> None:
        self.mode = mode
        self._file = file
        self._context = context

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._file, name)
        # Through a closure, `target.open().read()` keeps this handle, and so the file, alive for the call.
        return (lambda *args, **kwargs: getattr(self._file, name)(*args, **kwargs)) if callable(found) else found

    def __iter__(self) -> Handle:
        return self

    def __next__(self) -> Any:
        return next(self._file)

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *error: Any) -> None:
        self._context.__exit__(*error)

    def close(self) -> None:
        self._context.close()

    def __del__(self) -> None:
        with suppress(Exception):
            self.__exit__(InterruptedError, InterruptedError(), None)


def opened(path: str, compression: str | None, mode: str, encoding: str | None, newline: str | None) -> IO[Any]:
    """A file object, as `open` gives."""
    if mode.strip("bt") not in ("r", "w", "a"):
        raise TargetError(f"{mode!r} is not a mode that it can have. Use r, w or a, with b for bytes.")
    with ExitStack() as stack:
        file: IO[Any] = stack.enter_context(
            reading(path, compression) if "r" in mode else writing(path, compression, append="a" in mode)
        )
        if "b" not in mode:
            text = io.TextIOWrapper(file, encoding or ("utf-8-sig" if "r" in mode else "utf-8"), newline=newline)
            stack.callback(lambda: text.closed or text.detach())
            file = text
        return cast(IO[Any], Handle(file, stack.pop_all(), mode))

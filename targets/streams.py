"""Byte streams over local and remote files. A write becomes visible whole, or not at all."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from targets.compression import compressing, decompressing
from targets.errors import TargetError
from targets.locations import file_name, filesystem, is_url, is_web


@contextmanager
def reading(path: str, compression: str | None = None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        raw = stack.enter_context(_remote(path) if is_url(path) else open(path, "rb"))  # noqa: SIM115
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


@contextmanager
def staged(path: str) -> Iterator[str]:
    """A local path to fill, which replaces `path` if the block succeeds."""
    if is_url(path):
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            draft = os.path.join(folder, "draft")
            yield draft
            _upload(draft, path)
        return
    final = os.path.realpath(path)
    if os.path.exists(final) and not os.path.isfile(final):
        raise TargetError(f"cannot write {path}: it is a folder or a device. Name a file.")
    os.makedirs(os.path.dirname(final), exist_ok=True)
    draft = os.path.join(os.path.dirname(final), _draft_name())
    try:
        yield draft
        with suppress(FileNotFoundError):
            os.chmod(draft, os.stat(final).st_mode)  # a private file stays private
        os.replace(draft, final)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def digest(path: str) -> str:
    from xxhash import xxh3_128

    state = xxh3_128()
    with reading(path) as stream:
        while block := stream.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        if is_url(path):
            fs, inner = filesystem(path)
            fs.rm_file(inner)
        else:
            os.unlink(path)


def _draft_name() -> str:
    return f".{os.urandom(6).hex()}.part"


@contextmanager
def _remote(url: str) -> Iterator[IO[bytes]]:
    fs, path = filesystem(url)
    if not is_web(url):
        with fs.open(path, "rb") as file:
            yield file
        return
    import tempfile

    # Many web servers cannot give a part of a file, and readers need to seek.
    with tempfile.TemporaryDirectory() as folder:
        # Servers often declare a .gz file as gzipped for the transfer, and the client would then unpack it.
        headers = {**fs.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        is_packed = file_name(url).lower().endswith((".gz", ".gzip"))
        fs.get_file(
            path, copy := f"{folder}/copy", **({"headers": headers, "auto_decompress": False} if is_packed else {})
        )
        with open(copy, "rb") as file:
            yield file


def _upload(draft: str, url: str) -> None:
    fs, path = filesystem(url)
    if is_web(url):
        fs.put_file(draft, path, method="put")
    elif fs.async_impl:  # an object store, which shows an object only once it is whole
        fs.put_file(draft, path)
    else:
        folder = path.rpartition("/")[0]
        fs.makedirs(folder or "/", exist_ok=True)
        beside = f"{folder}/{_draft_name()}"
        try:
            fs.put_file(draft, beside)
            fs.mv(beside, path)
        except BaseException:
            with suppress(Exception):
                fs.rm_file(beside)
            raise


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


def opened(path: str, compression: str | None, mode: str, encoding: str | None, newline: str | None) -> Any:
    """A file object, as `open` gives."""
    if mode.strip("bt") not in ("r", "w", "a"):
        raise TargetError(f"{mode!r} is not a mode that it can have. Use r, w or a, with b for bytes.")
    with ExitStack() as stack:
        file: IO[Any] = stack.enter_context(
            reading(path, compression) if "r" in mode else writing(path, compression, append="a" in mode)
        )
        if "b" in mode:
            return Handle(file, stack.pop_all(), mode)
        text = io.TextIOWrapper(file, encoding or ("utf-8-sig" if "r" in mode else "utf-8"), newline=newline)
        stack.callback(lambda: text.closed or text.detach())
        return Handle(text, stack.pop_all(), mode)

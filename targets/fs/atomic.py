"""Writes that become visible whole or not at all. `durable` ones are also on the disk when the call returns."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from targets.errors import TargetError
from targets.fs import remote_at
from targets.fs.drafts import drafted
from targets.fs.paths import is_url
from targets.system import is_file_name, remove, replace, slashed, sync


@contextmanager
def staged(path: str, *, durable: bool = False, draft: str | None = None) -> Iterator[str]:
    """A local path to fill, which replaces the file or URL `path` if the block succeeds. Folders are made.

    `draft` names that path, which must be on the same disk.
    """
    if is_url(path):
        import tempfile

        with tempfile.TemporaryDirectory() as scratch:
            yield (draft := os.path.join(scratch, "draft"))
            remote_at(path).upload("", draft)
        return
    check_name(path)
    final = os.path.realpath(path)
    folder, is_new = os.path.dirname(final), not os.path.exists(final)
    if not is_new and not os.path.isfile(final):
        raise TargetError.about("write", path, "it is a folder or a device. Name a file.")
    make_folder(folder) if durable else os.makedirs(folder, exist_ok=True)
    with drafted(slashed(final), replace, remove, draft) as draft:
        if not is_new:  # a private file stays private, also while it is written
            os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        yield draft
        if not is_new:
            with suppress(OSError):  # some file systems have one mode for all files
                os.chmod(draft, os.stat(final).st_mode)
        if durable:
            sync(draft)
    if durable:
        sync(folder)


def check_name(path: str) -> None:
    for name in slashed(os.path.splitdrive(path)[1]).split("/"):
        if not is_file_name(name):
            raise TargetError.about("write", path, f"Windows allows no file or folder named {name!r}. Rename it.")


def write_file(path: str, content: bytes | memoryview, *, durable: bool = False, draft: str | None = None) -> None:
    with staged(path, durable=durable, draft=draft) as draft, open(draft, "wb") as file:
        file.write(content)


def move(finished: str, path: str) -> None:
    """Put in place a local file whose name was not known until it was written."""
    try:
        replace(finished, path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace(finished, path)


def make_folder(path: str) -> None:
    """Make a folder and its parents durably, unless they are there."""
    if not os.path.isdir(path):
        check_name(path)
        real = os.path.realpath(path)
        if (parent := os.path.dirname(real)) != real:  # a drive may be missing
            make_folder(parent)
        os.makedirs(path, exist_ok=True)
        sync(parent)


def sync_tree(path: str) -> None:
    """Put a file, or a folder with all in it, on the disk."""
    if not os.path.isdir(path):
        sync(path)
    for folder, _, names in os.walk(path):
        for name in (*names, "."):
            sync(os.path.join(folder, name))

"""Local writes that are on the disk when the call returns, for what cannot be computed again."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from typing import Any

DRAFT_PATTERN = r"\.[0-9a-f]{16}\.draft"  # what a killed `write_file` leaves beside its file


def sync(path: str) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if full := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, fsync stops at the drive's cache
            with suppress(OSError):  # network file systems have no such call
                fcntl.fcntl(descriptor, full)
    finally:
        os.close(descriptor)


def sync_tree(path: str) -> None:
    for folder, _, names in os.walk(path):
        for name in (*names, "."):
            sync(os.path.join(folder, name))


def make_folder(path: str) -> None:
    """Make a folder and its parents, unless they are there."""
    if not os.path.isdir(path):
        parent = os.path.dirname(os.path.realpath(path))
        make_folder(parent)
        os.makedirs(path, exist_ok=True)
        sync(parent)


def write_file(path: str, content: Any) -> None:
    """Create or replace a file in one step. `content` is bytes, or any other buffer."""
    folder = os.path.realpath(os.path.dirname(path))
    make_folder(folder)
    draft = os.path.join(folder, f".{os.urandom(8).hex()}.draft")
    try:
        with open(draft, "xb") as file:
            file.write(content)
        sync(draft)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    sync(folder)

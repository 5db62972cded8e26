"""The hidden files that a write fills before it renames them, on a disk or a server."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def draft_name() -> str:
    return f".{os.urandom(6).hex()}.part"


def is_draft(name: str) -> bool:
    """Whether a file is one that is being written, or that a killed writer left."""
    return re.fullmatch(r"\.[0-9a-f]{12,16}\.(?:part|draft)", name) is not None


@contextmanager
def drafted(
    path: str, rename: Callable[[str, str], object], remove: Callable[[str], object], draft: str | None = None
) -> Iterator[str]:
    """The name of a hidden file beside `path`, on any file system, which replaces `path` if the block succeeds."""
    folder, slash, _ = path.rpartition("/")
    draft = draft or folder + slash + draft_name()
    try:
        yield draft
        rename(draft, path)
    except BaseException:
        with suppress(Exception):
            remove(draft)
        raise

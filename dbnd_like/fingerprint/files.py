"""Digests of files by content, remembered for as long as the file system vouches for them."""

from __future__ import annotations

import os
import stat
import time
from typing import TYPE_CHECKING

from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.values import Unhashable, text_digest
from targets import Target
from targets.errors import MissingTargetError, TargetError
from targets.fs import streams
from targets.fs.paths import is_url, spelled
from targets.system import changed_at, slashed

if TYPE_CHECKING:
    from targets.fs.listing import Part

MISSING_FILE = "missing"


def stamp(path: str) -> str:
    """What changes whenever a file is written. With ctime in it, restoring the mtime hides nothing."""
    try:
        return _stamp(path, os.stat(path))
    except OSError:
        return MISSING_FILE


def settled_stamp(path: str) -> str:
    """As `stamp`; empty if a change that came now might leave it the same."""
    status = os.stat(path)
    return _stamp(path, status) if _has_settled(changed_at(path, status)) else ""


def tree_stamp(path: str) -> str:
    """As `stamp`, of all that a path, folder or glob covers."""
    try:
        return repr([(part.path, stamp(part.path)) for part in Target([path]).parts(everything=True)])
    except (TargetError, OSError):
        return MISSING_FILE


def _stamp(path: str, status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{changed_at(path, status)}:{status.st_ino}"


def _has_settled(changed: int) -> bool:
    """Whether a further write would get a later ctime: file system clocks tick coarsely."""
    tick = 20_000_000 if changed % 10_000_000 else 2_000_000_000
    return time.time_ns() - changed > tick


class FileDigests:
    def __init__(self, memo: Memo) -> None:
        self._memo = memo

    def of_file(self, path: str) -> str:
        """The digest of one local file, or MISSING_FILE."""
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return MISSING_FILE
        if stat.S_ISDIR(status.st_mode):
            return "folder"
        if not stat.S_ISREG(status.st_mode):
            raise Unhashable(f"{path} is a pipe or a device")
        before, entry = _stamp(path, status), f"file:{slashed(path)}"
        known_stamp, _, digest = (self._memo.recall(entry) or "").partition(" ")
        if known_stamp != before:
            settled = _has_settled(changed_at(path, status))
            digest = streams.digest(path)
            if settled and stamp(path) == before:
                self._memo.remember(entry, f"{before} {digest}")
        return digest

    def vouch(self, path: str, digest: str) -> None:
        """Remember the digest of a file that we have just written, and that nobody else writes."""
        self._memo.remember(f"file:{slashed(path)}", f"{stamp(path)} {digest}")

    def of_part(self, part: Part) -> str:
        if not is_url(part.path):
            return self.of_file(part.path)
        if part.mark is None:
            return streams.digest(part.path)
        return text_digest(f"{part.path} {part.mark}")  # a mark means something only for its own object

    def of_tree(self, path: str) -> str:
        """The names and content of all that a path, folder, glob or URL covers."""
        try:
            parts = Target([path := spelled(path)]).parts(everything=True)
        except MissingTargetError:
            return MISSING_FILE
        if len(parts) == 1 and parts[0].path == path:
            return self.of_part(parts[0])
        start = len(os.path.commonprefix([path, *(part.path for part in parts)]))
        return text_digest(repr([(part.path[start:], self.of_part(part)) for part in parts]))

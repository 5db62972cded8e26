"""Folders whose Parquet files are not the table, since a log says which of their rows count.

A Delta table is one part: its newest commit. Whatever tells that a file changed then tells that the table did, and
needs no library. Iceberg and Hudi tables are refused.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from targets.errors import MissingTargetError, TargetError
from targets.fs.listing import Part, find_parts
from targets.fs.partition_types import root_of
from targets.fs.paths import is_pattern, is_url, is_web, join
from targets.system import slashed

DELTA = "Delta"
LOGS = {"_delta_log": DELTA, ".hoodie": "Hudi"}
_SIGNS = {
    DELTA: r"(.*)/_delta_log/(\d{20})\.json",
    "Hudi": r"(.*)/\.hoodie/hoodie\.properties",
    "Iceberg": r"(.*)/metadata/[^/]*\.metadata\.json(?:\.gz)?",
}
_IN_LOG = r"/(?:_delta_log|\.hoodie)(?:/|$)"


def parts_at(path: str) -> list[Part]:
    """As `find_parts`, with one part for each Delta table."""
    names_files = is_pattern(path) and "." in os.path.basename(path) and not os.path.isdir(path)
    if names_files or re.search(_IN_LOG, path):
        parts = find_parts(path)
    else:
        parts = find_parts(path, also=tuple(LOGS))
        if parts[0].path == path:
            return parts
        parts = _with_tables(parts, path)
    for root in _unseen_roots(parts, path):
        if kind := kind_at(root):
            raise _refusal(kind, root, path)
    return parts


def commit_of(part: Part) -> tuple[str, int]:
    """The folder and the version of the Delta table that a part stands for."""
    found = re.fullmatch(_SIGNS[DELTA], part.path)
    assert found
    return found[1], int(found[2])


def kind_at(folder: str) -> str | None:
    """The kind of table that a folder is the root of."""
    if is_web(folder):
        return None
    for name, kind in (*LOGS.items(), ("metadata", "Iceberg")):
        with suppress(MissingTargetError):
            logs = find_parts(join(folder, f"{name}/"), everything=True)
            if any(re.fullmatch(_SIGNS[kind], part.path) for part in logs):
                return kind
    return None


def is_delta(folder: str) -> bool:
    """Of a folder that is to be written. Parts in any other kind of table would be lost to its readers."""
    if (kind := kind_at(folder)) not in (None, DELTA):
        raise TargetError(f"it is an Apache {kind} table, and those are not written. Choose another folder.")
    return kind == DELTA


def _with_tables(parts: Sequence[Part], path: str) -> list[Part]:
    signs = [part for part in parts if part.path.endswith((".json", ".json.gz", ".properties"))]
    newest: dict[str, Part] = {}
    for kind, sign in _SIGNS.items():  # Delta comes first, as it may keep the others' logs beside its own
        for part in signs:
            found = re.fullmatch(sign, part.path)
            if found and kind == DELTA:
                newest[found[1]] = part._replace(is_commit=True)
            elif found and found[1] not in newest:
                raise _refusal(kind, found[1], path)
    inside = tuple(f"{root}/" for root in newest)
    commits = {part.path: part for part in newest.values()}
    kept = [commits.get(part.path, part) for part in parts if part.path in commits or not part.path.startswith(inside)]
    if any(re.search(_IN_LOG, part.path) and not part.is_commit for part in kept):
        raise TargetError("it holds the log of a Delta or Hudi table, and that is not whole. Restore the log.")
    return kept


def _unseen_roots(parts: Sequence[Part], path: str) -> Iterator[str]:
    """The folders that may be a table's, and whose log the listing of `path` would not show."""
    start = (path if is_url(path) else slashed(os.path.abspath(path))).rstrip("/") + "/"
    files = {os.path.dirname(part.path): part.path for part in parts if part.path.endswith(".parquet")}
    for file in files.values():
        root = root_of(file if is_url(file) else slashed(os.path.abspath(file)))
        for candidate in dict.fromkeys([root, re.sub("/data/$", "/", root)]):  # where Iceberg keeps its files
            if not candidate.startswith(start):
                yield candidate.rstrip("/")
        if is_url(path) or not is_pattern(path):  # each look takes requests, or would be at the same folder
            return


def _refusal(kind: str, root: str, path: str) -> TargetError:
    stale = "Its Parquet files also hold rows that were overwritten or deleted."
    if kind == DELTA:
        cause = f"{root} is a Delta table. {stale} Give that folder, and choose rows with filters=."
    else:
        library = "pyiceberg" if kind == "Iceberg" else "hudi"
        cause = f"{root} is an Apache {kind} table, which is not supported. {stale} Read it in a task with {library}."
    return TargetError.about("read", path, cause)

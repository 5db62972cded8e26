"""From a path, folder, glob or URL to the files behind it."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from targets.errors import MissingTargetError


class Part(NamedTuple):
    """One file of a target."""

    path: str
    partition: tuple[tuple[str, str], ...] = ()
    mark: str | None = None  # a remote object's version or ETag: equal marks mean equal content


def is_url(path: str) -> bool:
    return "://" in path


def is_pattern(path: str) -> bool:
    return any(char in path for char in "*?[")


def filesystem(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    fs, path = url_to_fs(url)
    fs.invalidate_cache()
    return fs, path


def natural_order(path: str) -> list[Any]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", path))]


def find_parts(path: str, *, everything: bool = False) -> list[Part]:
    """The files that `path` names, in natural order. `everything` keeps hidden and marker files."""
    found = _remote_parts(path, everything) if is_url(path) else _local_parts(path, everything)
    if not found:
        raise MissingTargetError(f"{path} does not exist or holds no files. Check the path.")
    return sorted(found, key=lambda part: natural_order(part.path))


def _is_data(relative: str) -> bool:
    return not any(name.startswith((".", "_")) for name in relative.split("/"))


def _local_parts(path: str, everything: bool) -> list[Part]:
    if os.path.isdir(path):
        files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
        return [Part(file) for file in files if everything or _is_data(os.path.relpath(file, path))]
    if os.path.exists(path):
        return [Part(path)]
    import glob

    matches = glob.glob(path, recursive=True) if is_pattern(path) else []
    return list({part: None for match in matches for part in _local_parts(match, everything)})


def _remote_parts(url: str, everything: bool) -> list[Part]:
    fs, path = filesystem(url)
    if fs.isfile(path):
        return [Part(url, mark=fs.info(path).get("ETag"))]
    found = fs.glob(path, detail=True) if is_pattern(path) else fs.find(path, detail=True)
    return [
        Part(fs.unstrip_protocol(name), mark=info.get("ETag"))
        for name, info in found.items()
        if info["type"] == "file" and (everything or _is_data(name.rpartition("/")[2]))
    ]

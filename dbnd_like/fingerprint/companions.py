"""The files that a library may read along with the one that it was given."""

from __future__ import annotations

import functools
import os
import re

from dbnd_like.fingerprint.files import settled_stamp

_LONGEST_SEARCHED = 1 << 16
_PLAIN_TABLES = {".csv", ".tsv", ".txt"}  # they have no room for an index or for weights, which then lie beside them
_SELF_CONTAINED = {
    "", ".orc", ".jsonl", ".ndjson", ".parquet", ".feather", ".arrow", ".xlsx", ".npy", ".npz", ".pkl", ".pt", ".png",
    ".jpg", ".jpeg", ".wav", ".pdf", ".gz", ".zip", ".py", ".log", ".md",
}  # fmt: skip


def companions_of(path: str) -> list[str]:
    """Those that it names, and its side files."""
    folder = os.path.dirname(path)
    paths = [
        *([] if is_plain_data(path) else _named_in(path)),
        *(os.path.join(folder, one) for one in side_files(path)),
    ]
    return list(filter(os.path.isfile, paths))


def may_have_side_files(path: str) -> bool:
    return _ending(path) not in _SELF_CONTAINED


def side_files(path: str) -> list[str]:
    """The names that have its stem, as roads.dbf for roads.shp; or all of a table's, as train.csv.weight."""
    if not may_have_side_files(path):
        return []
    folder, name = os.path.split(path)
    start = name if _ending(name) in _PLAIN_TABLES else os.path.splitext(name)[0]
    stamp = settled_stamp(folder)
    alike = (_remembered_names(folder, stamp) if stamp else _names(folder)).get(name.partition(".")[0], ())
    return sorted(one for one in alike if one != name and one.startswith(f"{start}.") and not is_plain_data(one))


def _named_in(path: str) -> list[str]:
    with open(path, "rb") as file:
        text = file.read(_LONGEST_SEARCHED)
    names = re.findall(r"(?a)(?<![\w./-])[\w./-]{1,200}\.[A-Za-z]\w*", text.decode(errors="replace"))
    starts = os.path.dirname(path), ""
    return [os.path.abspath(os.path.join(start, name)) for name in dict.fromkeys(names) for start in starts]


def _names(folder: str) -> dict[str, list[str]]:
    """By what stands before the first dot."""
    found: dict[str, list[str]] = {}
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        found.setdefault(name.partition(".")[0], []).append(name)
    return found


@functools.lru_cache(maxsize=32)
def _remembered_names(folder: str, stamp: str) -> dict[str, list[str]]:
    """Or a folder would be listed once for each of its files."""
    return _names(folder)


def is_plain_data(path: str) -> bool:
    return _ending(path) in _SELF_CONTAINED or _ending(path) in _PLAIN_TABLES


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()

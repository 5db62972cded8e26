"""The files that a library may read along with the one that it was given."""

from __future__ import annotations

import glob
import os
import re

_LONGEST_SEARCHED = 1 << 16
SELF_CONTAINED = {
    "", ".orc", ".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet", ".feather", ".arrow", ".xlsx", ".npy", ".npz",
    ".pkl", ".pt", ".png", ".jpg", ".jpeg", ".wav", ".pdf", ".gz", ".zip", ".py", ".log", ".md",
}  # fmt: skip


def companions_of(path: str) -> list[str]:
    """Those that it names, and those with its stem, as a shapefile has."""
    folder, (stem, ending) = os.path.dirname(path), os.path.splitext(path)
    if ending.lower() in SELF_CONTAINED:
        return []
    with open(path, "rb") as file:
        text = file.read(_LONGEST_SEARCHED)
    names = re.findall(r"(?a)(?<![\w./-])[\w./-]{1,200}\.[A-Za-z]\w*", text.decode(errors="replace"))
    named = [os.path.abspath(os.path.join(start, name)) for name in dict.fromkeys(names) for start in (folder, "")]
    beside = [one for one in glob.glob(f"{glob.escape(stem)}.*") if os.path.splitext(one)[1] not in SELF_CONTAINED]
    return list(filter(os.path.isfile, named + beside))

"""A table written as a folder of parts. A list kept in the folder says which files are ours to replace."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from targets import formats, frames, partitions, streams, tables
from targets.errors import MissingTargetError, TargetError
from targets.fs.listing import find_parts
from targets.selection import Selection
from targets.target_config import TargetConfig

MANIFEST = "_parts.json"
_VERSION = 1


def write_folder(value: Any, path: str, config: TargetConfig) -> None:
    from targets.base import Target

    root = path.rstrip("/")
    found, compression = formats.detect(root, config)
    name = found.name if found else "parquet"
    options = dict(config.save_options.get(name, {}))
    keys = options.pop("partition_cols", None) or []
    config = TargetConfig(name, compression, save_options={name: options})
    ours = _earlier_parts(root)
    others = _files_in(root) - ours.keys()
    written: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as drafts:
        # Every part is complete before the folder is touched, so a failure leaves the earlier ones as they were.
        numbers: dict[str, Iterator[int]] = {}
        for folder, table in _split(value, [keys] if isinstance(keys, str) else keys):
            names = (f"{folder}part-{n:05}{formats.extension_for(config)}" for n in numbers.setdefault(folder, count()))
            part = next(one for one in names if one not in others)
            Target([f"{drafts}/{part}"], config).dump(table)
            written[part] = streams.digest(f"{drafts}/{part}")
        # Listed first, so that the parts of an export that is cut short are still known to be ours.
        _list(root, {part: [one for one in (ours.get(part), written.get(part)) if one] for part in ours | written})
        for part, digest in written.items():
            if ours.get(part) != digest:
                Target([f"{drafts}/{part}"]).copy_to(f"{root}/{part}")
    for part in ours.keys() - written.keys():
        streams.remove(root, part)
    _list(root, {part: [digest] for part, digest in written.items()})


def _split(value: Any, keys: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for piece in tables.pieces_of(value):
        table = frames.to_table(piece)
        Selection.of(keys).check(frames.names_of(table))
        if not keys or not len(table):
            yield "", table
            continue
        rest = [name for name in frames.names_of(table) if name not in keys]
        if not rest:
            raise TargetError("every column is in partition_cols, so the parts would be empty. Leave one out.")
        labels = frames.to_flat_frame(Selection.of(keys).apply(table), index=False).reset_index(drop=True)
        kept = Selection.of(rest).apply(table)
        for values, group in labels.groupby(list(keys), dropna=False, sort=False):
            folders = (partitions.folder_name(key, one) for key, one in zip(keys, values, strict=True))
            yield "".join(f"{folder}/" for folder in folders), kept.take(group.index.to_numpy())


def _files_in(root: str) -> set[str]:
    try:
        return {part.path[len(root) + 1 :] for part in find_parts(f"{root}/", everything=True)}
    except MissingTargetError:
        return set()


def _earlier_parts(root: str) -> dict[str, str]:
    """The parts that we wrote and that are still as we wrote them."""
    present = _files_in(root)
    if MANIFEST not in present:
        return {}
    with streams.reading(f"{root}/{MANIFEST}") as stream:
        try:
            listed = json.load(stream)["parts"]
        except (ValueError, KeyError, TypeError):
            raise TargetError(f"its {MANIFEST} is not a list of parts. Move it, or choose another folder.") from None
    digests = {part: streams.digest(f"{root}/{part}") for part in listed if part in present}
    return {part: digest for part, digest in digests.items() if digest in listed[part]}


def _list(root: str, parts: dict[str, list[str]]) -> None:
    with streams.writing(f"{root}/{MANIFEST}") as stream:
        stream.write(json.dumps({"version": _VERSION, "parts": parts}, indent=1, sort_keys=True).encode())

"""A table written as a folder of parts. Lists kept in the folder say which files are ours to replace.

Each slice has a list and part names of its own, so writers of different slices need not take turns, even on S3.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import count
from posixpath import dirname
from typing import NamedTuple
from urllib.parse import quote

from targets import formats, tables
from targets.errors import MissingTargetError, TargetError
from targets.formats.files import write_value
from targets.fs import partition_types, streams
from targets.fs.listing import find_parts
from targets.fs.locks import hold_folder
from targets.fs.paths import is_data, is_url, join, plain
from targets.slices import WHOLE, Slice
from targets.tables import frames, partitions
from targets.tables.frames import Table
from targets.tables.selection import Selection
from targets.target_config import TargetConfig

_VERSION = 2
_NO_ROWS = Slice("empty")  # holds the part that gives the columns while no slice has rows


class _Draft(NamedTuple):
    path: str
    digest: str
    partition: tuple[str, ...]
    is_empty: bool


class _Manifest(NamedTuple):
    parts: dict[str, list[str]]  # name -> the digests that we gave it
    slice: Slice | None  # the first version did not say


def write_folder(value: object, path: str, config: TargetConfig, keys: Sequence[str], slice: Slice) -> None:
    root = path.rstrip("/")
    found, compression = formats.detect(root, config)
    name = found.name if found else "parquet"
    options = dict(config.save_options.get(name, {}))
    options.pop("partition_cols", None)
    config = TargetConfig(name, compression, save_options={name: options})
    ending = formats.extension_for(config)
    with tempfile.TemporaryDirectory() as scratch:
        # Every part is complete before the folder is touched, so a failure leaves the earlier ones as they were.
        drafts = []
        kinds: list[tuple[str, str, bool]] = []
        for number, (partition, table) in enumerate(_split(value, keys, kinds)):
            write_value(table, draft := f"{scratch}/part-{number:05}{ending}", config)
            drafts.append(_Draft(draft, streams.digest(draft), partition, not len(table)))
        with nullcontext() if is_url(root) else hold_folder(root):
            folder = _Folder(root, ending)
            _note_types(root, kinds, is_noted=partition_types.NAME in folder.files)
            if slice == WHOLE:
                folder.replace(WHOLE, drafts)
            else:  # a part with no rows lies outside all partitions, which other readers refuse
                folder.replace(slice, [draft for draft in drafts if not draft.is_empty])
            has_parts = any(is_data(name) and f"-{_NO_ROWS.label}-" not in name for name in folder.files)
            folder.replace(_NO_ROWS, [] if has_parts else drafts[:1])


def _note_types(root: str, kinds: Sequence[tuple[str, str, bool]], *, is_noted: bool) -> None:
    if kinds and (is_noted or any(is_needed for *_, is_needed in kinds)):
        known = {key: kind for key, kind, _ in kinds if kind}
        before = partition_types.read(root)
        if before | known != before:
            partition_types.write(root, before | known)


def _split(
    value: object, keys: Sequence[str], kinds: list[tuple[str, str, bool]]
) -> Iterator[tuple[tuple[str, ...], Table]]:
    """Adds each key to `kinds`, with what `partitions.type_of` says of it."""
    for piece in tables.pieces_of(value):
        table = frames.to_table(piece)
        Selection.of(keys).check(frames.names_of(table))
        if not keys or not len(table):
            yield (), table
            continue
        rest = [name for name in frames.names_of(table) if name not in keys]
        if not rest:
            raise TargetError("every column is in partition_cols, so the parts would be empty. Leave one out.")
        labels = frames.to_flat_frame(Selection.of(keys).apply(table), index=False).reset_index(drop=True)
        kinds += [(quote(key, safe=" "), *partitions.type_of(key, labels[key])) for key in keys]
        kept = Selection.of(rest).apply(table)
        for values, group in labels.groupby(list(keys), dropna=False, sort=False):
            yield tuple(map(partitions.folder_name, keys, values)), kept.take(group.index.to_numpy())


class _Folder:
    def __init__(self, root: str, ending: str) -> None:
        self._root = root
        self._ending = ending
        try:
            found = find_parts(f"{root}/", everything=True)
        except MissingTargetError:
            found = []
        self.files = {plain(part.path)[len(plain(root)) + 1 :] for part in found}
        self._spellings: dict[str, dict[str, set[str]]] = {}  # folder -> a name in lower case -> those in use
        self._folds_case: bool | None = None

    def replace(self, slice: Slice, drafts: Sequence[_Draft]) -> None:
        listed = self._manifest(_manifest_name(slice.label))
        if not drafts and not listed.parts and slice != WHOLE:
            return
        ours = self._unchanged(listed.parts)
        written = dict(zip(self._names(slice, drafts, self.files - ours.keys()), drafts, strict=True))
        digests = {name: draft.digest for name, draft in written.items()}
        # Listed first, so that the parts of an export that is cut short are still known to be ours.
        self._list(slice, {name: [one[name] for one in (ours, digests) if name in one] for name in ours | digests})
        for name, draft in written.items():
            if ours.get(name) != draft.digest:
                streams.copy(draft.path, join(self._root, name))
        outdated = {*ours, *self._covered(slice, set(map(dirname, written)))} - written.keys()
        for name in outdated:
            streams.remove(self._root, name)
        self.files = (self.files - outdated) | written.keys()
        self._list(slice, {name: [digest] for name, digest in digests.items()})

    def _covered(self, slice: Slice, folders: Collection[str]) -> Iterator[str]:
        """The parts in these partitions that a wider or a narrower slice left: they hold the same rows."""
        neighbours = (name.rpartition("/")[2] for name in self.files if dirname(name) in folders)
        labels = {name.removeprefix("part-").rpartition("-")[0] for name in neighbours if name.startswith("part-")}
        for label in labels - {slice.label}:
            if not label or label.startswith(slice.period):
                other = self._manifest(_manifest_name(label))
                if other.slice is None or other.slice.overlaps(slice):
                    there = {name: digests for name, digests in other.parts.items() if dirname(name) in folders}
                    yield from self._unchanged(there)

    def _names(self, slice: Slice, drafts: Sequence[_Draft], taken: Collection[str]) -> Iterator[str]:
        stem = f"part-{slice.label}-" if slice.label else "part-"
        taken = {name.lower() for name in taken}
        numbers: dict[str, Iterator[int]] = {}
        for draft in drafts:
            folder = ""
            for step in draft.partition:
                folder += f"{self._spelled(folder, step)}/"
            names = (f"{folder}{stem}{number:05}{self._ending}" for number in numbers.setdefault(folder, count()))
            yield next(name for name in names if name.lower() not in taken)

    def _spelled(self, parent: str, name: str) -> str:
        """A partition's folder. Where `k=US` would lead into `k=us`, its letters are escaped, which readers undo."""
        if parent not in self._spellings:
            self._spellings[parent] = {}
            for present in streams.names_in(join(self._root, parent)):
                self._spellings[parent].setdefault(present.lower(), set()).add(present)
        alike = self._spellings[parent].setdefault(name.lower(), set())
        if alike and name not in alike:
            if self._folds_case is None:
                self._folds_case = streams.folds_case(self._root)
            if self._folds_case:
                return partitions.without_letters(name)
        alike.add(name)
        return name

    def _manifest(self, name: str) -> _Manifest:
        if name not in self.files:
            return _Manifest({}, None)
        try:
            with streams.reading(join(self._root, name)) as stream:
                content = json.load(stream)
            if content["version"] > _VERSION:
                raise TargetError(f"its {name} was written by a newer release. Upgrade dbnd_like.")
            slice = Slice(content.get("period", ""), tuple(content.get("parameters", {}).items()))
            return _Manifest(dict(content["parts"]), slice if content["version"] > 1 else None)
        except (ValueError, KeyError, TypeError):
            raise TargetError(f"its {name} is not a list of parts. Move it, or choose another folder.") from None

    def _unchanged(self, listed: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """The parts that are still as we wrote them, with their digests."""
        digests = {name: streams.digest(join(self._root, name)) for name in listed if name in self.files}
        return {name: digest for name, digest in digests.items() if digest in listed[name]}

    def _list(self, slice: Slice, parts: Mapping[str, list[str]]) -> None:
        name = _manifest_name(slice.label)
        if not parts and slice != WHOLE:
            streams.remove(self._root, name)
            return
        content = {"version": _VERSION, "period": slice.period, "parameters": dict(slice.parameters), "parts": parts}
        with streams.writing(join(self._root, name)) as stream:
            stream.write(json.dumps(content, indent=1, sort_keys=True).encode())


def _manifest_name(label: str) -> str:
    return f"_parts.{label}.json" if label else "_parts.json"

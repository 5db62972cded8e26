"""Where a node's data lies, and when it changed. Nothing here unpickles or writes.

The file is the truth, and the catalogue tells how it came to be: a file that is not as the last edit left it was
edited outside.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from dbnd_like.fingerprint.files import stamp
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.redaction import redact
from dbnd_like.scenarios import sql
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.stored_fields import EditFields, EditSource
from targets import Target
from targets.errors import MissingTargetError
from targets.fs import streams
from targets.fs.paths import is_url

DEFAULT: EditSource = "default"
WRITE: EditSource = "write"
JOB: EditSource = "job"
OUTSIDE: EditSource = "outside"


class Edit(NamedTuple):
    date: datetime
    source: EditSource
    job_id: str | None
    comment: str
    summary: str

    @classmethod
    def of(cls, fields: EditFields) -> Edit:
        date = datetime.fromtimestamp(fields["time"])
        return cls(date, fields["source"], fields.get("job_id"), fields.get("comment", ""), fields.get("text", ""))


def computing_lock(node_id: str) -> str:
    return f"computing {node_id}"


def own_path(catalogue: EntityCatalogue, node: EntityRow) -> str:
    return os.path.join(catalogue.node_folder(node.id), node.fields["file"])


def last_file(catalogue: EntityCatalogue, node: EntityRow) -> str:
    """The file that a write replaces last. A keyed table's folder may also hold what a killed writer left."""
    path = own_path(catalogue, node)
    return os.path.join(path, "table.json") if node.fields["storage_type"] == "sharded" else path


def start_paths(catalogue: EntityCatalogue, node: EntityRow) -> list[str]:
    return [catalogue.project.absolute(path) for path in node.fields["default_path"]]


def _files(paths: list[str]) -> list[str]:
    if len(paths) == 1 and os.path.isfile(paths[0]):
        return paths
    try:
        return [part.path for part in Target(paths).parts()] if paths else []
    except MissingTargetError:
        return []


def stamp_of(path: str) -> str:
    return " ".join(map(stamp, _files([path])))


def checksum_of(path: str) -> str:
    return joined_checksum([streams.digest(file) for file in _files([path])])


def joined_checksum(digests: Sequence[str]) -> str:
    """Of a node whose files have these digests."""
    return digests[0] if len(digests) == 1 else text_digest(" ".join(digests))


def unrecorded(catalogue: EntityCatalogue, node: EntityRow, last: EditFields | None) -> EditFields | None:
    """The edit that explains the node's file, if `last` does not."""
    path = last_file(catalogue, node)
    if files := _files([path]) if os.path.exists(path) else []:
        now = stamp_of(path)
        if last and last.get("stamp") == now:
            return None
        checksum = checksum_of(path)
        if last and last.get("checksum") == checksum:
            return None
        changed = max(map(os.path.getmtime, files))
        if last and changed <= last["time"]:  # an old file was put in its place
            changed = max(*map(os.path.getctime, files), last["time"] + 1e-6)
        return {**outside_edit(changed, checksum), "stamp": now}
    return None


def outside_edit(time: float, checksum: str) -> EditFields:
    return {"time": time, "source": OUTSIDE, "text": "edited outside", "checksum": checksum}


def _start(catalogue: EntityCatalogue, node: EntityRow) -> EditFields | None:
    """The default_path as an edit. What is elsewhere is not asked: its date is the one last noted."""
    paths, shown = start_paths(catalogue, node), ", ".join(node.fields["default_path"])
    if table := node.fields.get("table"):
        shown = shown or f"the table {table['name']}"
    if any(map(is_url, paths)) or (table and not paths):
        time = node.fields.get("start_seen", {}).get("time", node.fields["created"])
    elif files := _files(paths):
        time = max(map(os.path.getmtime, files))
    else:
        return None
    return {"time": time, "source": DEFAULT, "text": redact(f"from {shown}"), "digest": text_digest(f"from {shown}")}


def has_own_data(catalogue: EntityCatalogue, node: EntityRow) -> bool:
    if sql.is_external(node.fields):
        return bool(catalogue.edits(node.id, newest=1))
    return os.path.exists(last_file(catalogue, node))


def edits(catalogue: EntityCatalogue, node: EntityRow, *, newest: int = -1) -> list[EditFields]:
    """What was recorded, and then what has happened since."""
    recorded = catalogue.edits(node.id, newest=newest)
    if not has_own_data(catalogue, node):
        return [*recorded, *filter(None, [_start(catalogue, node)])]
    if unrecorded(catalogue, node, recorded[-1] if recorded else None) is None:
        return recorded
    with catalogue.settled():  # a write may be between its file and its record
        recorded = catalogue.edits(node.id, newest=newest)
        return [*recorded, *filter(None, [unrecorded(catalogue, node, recorded[-1] if recorded else None)])]


def latest(catalogue: EntityCatalogue, node: EntityRow) -> EditFields | None:
    """The edit that the node's present data came from; None if it has none."""
    if not has_own_data(catalogue, node):
        return _start(catalogue, node)
    return edits(catalogue, node, newest=1)[-1]

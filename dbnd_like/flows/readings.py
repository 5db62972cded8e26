"""What the built-in steps have read, noted so that the end of the run can see whether it is still there."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable
from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from dbnd_like.connectors.hooks.appending import step_account
from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.fingerprint.files import stamp
from targets.named_tuple import NamedTuple


class FileRead(NamedTuple):
    conn_id: str  # empty for a hook that was made in code
    path: str
    mark: str  # as `mark_of` gives it


class QueryRead(NamedTuple):
    conn_id: str
    arguments: bytes  # of `hook.query`, pickled; empty if they cannot be


def note_files(hook: Hook, paths: Iterable[str], content: bytes | None = None) -> None:
    """Without `content`, they were only listed."""
    if account := step_account.get():
        account.notes += [FileRead(_id_of(hook), path, mark_of(hook, path, content)) for path in paths]


def note_query(hook: Hook, *arguments: object) -> None:
    """One that has only read."""
    if account := step_account.get():
        pickled = b""
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            pickled = pickle.dumps(arguments)
        account.only_read = True
        account.notes.append(QueryRead(_id_of(hook), pickled))


def mark_of(hook: Hook, path: str, content: bytes | None) -> str:
    """What changes with the file. Empty for a remote one that was not read."""
    if is_local(hook):
        return stamp(os.path.join(hook.extra["base_path"], path.lstrip("/")))
    return "" if content is None else xxh3_64_hexdigest(content)


def is_local(hook: Hook) -> bool:
    return hook.conn_type == "local_storage"


def _id_of(hook: Hook) -> str:
    return hook.conn_id if hook.origin else ""

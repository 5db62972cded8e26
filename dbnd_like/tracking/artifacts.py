"""Files and values that a task keeps beside its result."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.redaction import redact, secrets_in_file
from dbnd_like.store import screening
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.local import Store
from dbnd_like.store.screening import Screen
from dbnd_like.store.stored import PLAIN, Stored
from targets import Target, TargetError, target
from targets.fs.atomic import staged
from targets.fs.paths import name_of_copy

Unwatched = Callable[[], AbstractContextManager[object]]
_BLOCK_BYTES = 1 << 18


class Keeper:
    """A file of text is kept without `secrets` and the credentials that it spells out. `screen` judges all else.

    Within `unwatched`, the files that are touched are ours and not the task's, which is also several times as quick.
    """

    def __init__(self, store: Store, screen: Screen, secrets: Collection[str], unwatched: Unwatched) -> None:
        self._store, self._screen, self._secrets, self._unwatched = store, screen, secrets, unwatched

    def keep(self, key: str, artifact: object) -> Stored:
        if isinstance(artifact, Target) and not artifact.is_local:
            return self._written(name_of_copy(artifact.path), artifact.copy_to)
        if isinstance(artifact, str | os.PathLike):
            path = os.path.abspath(artifact)
            if not os.path.isdir(path) and not os.path.isfile(path):
                raise DbndError(f"there is no file or folder {os.fspath(artifact)}. Write it first.")
            if self._store.folder.startswith(os.path.join(os.path.realpath(path), "")):
                raise DbndError(f"{os.fspath(artifact)} holds the store itself. Give a folder inside it, or a file.")
            return self._written(os.path.basename(path), lambda draft: _copy(path, draft))
        if isinstance(artifact, bytes):
            with self._unwatched():
                return self._written(_file_name(key, ""), lambda draft: Path(draft).write_bytes(artifact))
        if hasattr(artifact, "savefig"):
            return self._written(_file_name(key, ".png"), artifact.savefig)
        try:
            with self._unwatched():
                return self._store.values.save(artifact, screen=self._screen)
        except Unhashable as error:
            raise DbndError(f"a {type(artifact).__name__} cannot be stored ({error}). Write it to a file.") from None

    def copy_of(self, key: str, table: Any, kept: Stored) -> Stored | None:
        """A table as CSV, which can be handed out without unpickling it. None for any other value."""
        if kept.preview and not screening.held_secrets([kept]):
            # Its cells may have no form as text; the artifact itself is kept all the same.
            with suppress(TargetError, DbndError), self._unwatched():
                table = table.rename_axis("index") if "index" in kept.preview else table  # else it is not written
                name = _file_name(key, "").removesuffix(".csv") + ".csv"
                return self._written(name, lambda draft: target(draft).dump(table))
        return None

    def _written(self, name: str, write: Callable[[str], object]) -> Stored:
        folder = self._store.blobs.scratch()
        try:
            with self._unwatched():
                os.mkdir(folder)
            write(draft := os.path.join(folder, name))
            with self._unwatched():
                inside = [Path(parent, one) for parent, _, names in os.walk(draft) for one in names]
                for path in inside if os.path.isdir(draft) else [Path(draft)]:
                    _mask_file(path, [*self._secrets, *secrets_in_file(str(path))], f"{draft}.masked")
                return self._store.values.save_written(draft, name, self._screen)
        finally:
            with self._unwatched():
                try:
                    os.rmdir(folder)  # a single file has been moved out
                except OSError:
                    remove_tree(folder)


def drafted(key: str, artifact: str | Stored, secrets: Collection[str], store: Store) -> Stored:
    """While the task runs. Text stays in the draft, which goes when the task ends: it may yet turn out to be secret."""
    if isinstance(artifact, str):
        return Stored("", PLAIN, redact(artifact, secrets))
    return finished(key, artifact, secrets, store)


def finished(key: str, artifact: str | Stored, secrets: Collection[str], store: Store) -> Stored:
    """Once the task has ended and all its secrets are known: text is stored, and what holds a secret is left out."""
    if isinstance(artifact, str):
        draft = store.blobs.scratch()
        try:
            Path(draft).write_bytes(redact(artifact, secrets).encode(errors="replace"))
            return store.values.save_written(draft, _file_name(key, ".txt"))
        finally:
            remove_tree(draft)
    return screening.masked(artifact, secrets)._replace(kind=redact(artifact.kind, secrets))


def _copy(source: str, destination: str) -> None:
    if os.path.isdir(source):
        shutil.copytree(source, destination)
        for folder, _, _ in os.walk(destination):
            os.chmod(folder, 0o700)  # files are replaced in it, and moved out
    else:
        shutil.copyfile(source, destination)


def _mask_file(path: Path, secrets: Collection[str], spare: str) -> None:
    """A file that is no text, or has nothing to mask, stays as it is."""
    has_secret = False
    for block in _blocks(path):
        if "\0" in block:
            return
        has_secret = has_secret or redact(block, secrets) != block
    if has_secret:
        with (
            staged(str(path), draft=spare) as draft,
            open(draft, "w", encoding="utf-8", errors="surrogateescape", newline="") as masked,
        ):
            masked.writelines(redact(block, secrets) for block in _blocks(path))


def _blocks(path: Path) -> Iterator[str]:
    """Of whole lines, unless one is very long. Bytes that are no UTF-8 are kept."""
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(64 * _BLOCK_BYTES):
            yield block.decode(errors="surrogateescape")


def _file_name(key: str, ending: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", key).strip(".")[-60:] or "artifact"
    return name if re.search(r"\.[a-zA-Z]+$", name) else name + ending

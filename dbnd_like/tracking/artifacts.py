"""Files and values that a task keeps beside its result."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.redaction import redact
from dbnd_like.store import screening
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.local import Store
from dbnd_like.store.screening import Held, Screen
from dbnd_like.store.stored import FILE, FOLDER, Stored
from targets import Target


def keep(key: str, artifact: Any, store: Store, screen: Screen) -> Stored:
    if isinstance(artifact, Target) and not artifact.is_local:
        return _written(os.path.basename(artifact.path.partition("?")[0].rstrip("/")), artifact.copy_to, store, screen)
    if isinstance(artifact, str | os.PathLike):
        path = os.path.abspath(artifact)
        if not os.path.isdir(path) and not os.path.isfile(path):
            raise DbndError(f"there is no file or folder {os.fspath(artifact)}. Write it first.")
        copy: Any = shutil.copytree if os.path.isdir(path) else shutil.copyfile
        if store.folder.startswith(os.path.join(os.path.realpath(path), "")):
            raise DbndError(f"{os.fspath(artifact)} holds the store itself. Give a folder inside it, or a file.")
        return _written(os.path.basename(path), lambda draft: copy(path, draft), store, screen)
    if isinstance(artifact, bytes):
        return _keep_bytes(key, "", artifact, store, screen)
    if hasattr(artifact, "savefig"):
        return _written(_file_name(key, ".png"), artifact.savefig, store, None)
    try:
        return store.values.save(artifact, screen=screen)
    except Unhashable as error:
        raise DbndError(f"a {type(artifact).__name__} cannot be stored ({error}). Write it to a file.") from None


def masked(key: str, artifact: str | Stored, secrets: Sequence[str], store: Store) -> Stored:
    """Text, and a file of text, is kept without the secrets. Anything else that holds one is left out."""
    if isinstance(artifact, str):
        return _keep_bytes(key, ".txt", redact(artifact, secrets).encode(errors="replace"), store, None)
    return screening.masked(_with_masked_files(artifact, store), secrets)._replace(kind=redact(artifact.kind, secrets))


def _with_masked_files(stored: Stored, store: Store) -> Stored:
    if stored.codec == FOLDER:
        return Stored.of_parts(FOLDER, [_with_masked_files(part, store) for part in stored.parts], kind=stored.kind)
    if stored.codec == FILE and type(stored.data) is Held:
        with suppress(UnicodeDecodeError):
            text = redact(stored.data.content.decode(), stored.data.secrets)
            return _keep_bytes("masked", "", text.encode(), store, None)._replace(kind=stored.kind, shown=stored.shown)
    return stored


def _keep_bytes(key: str, ending: str, content: bytes, store: Store, screen: Screen | None) -> Stored:
    return _written(_file_name(key, ending), lambda draft: Path(draft).write_bytes(content), store, screen)


def _written(name: str, write: Callable[[str], object], store: Store, screen: Screen | None) -> Stored:
    folder = store.blobs.scratch()
    os.mkdir(folder)
    try:
        write(draft := os.path.join(folder, name))
        return store.values.save_written(draft, name, screen)
    finally:
        remove_tree(folder)


def _file_name(key: str, ending: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", key).strip(".")[-60:] or "artifact"
    return name if re.search(r"\.[a-zA-Z]+$", name) else name + ending

"""Where registered graphs and functions are kept: `dbnd-data/graphs/<namespace>/<name>/`, a file for each version.

Files are only ever added, so registering again loses nothing, and two processes need no lock.
"""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from dbnd_like.errors import StoreError, UsageError, suggestion
from dbnd_like.project.root import Project
from targets.fs import atomic

FORMAT = 1
GRAPHS, UDFS = "graphs", "udfs"
_DEFAULT_NAMESPACE = "default"
_NOUNS = {GRAPHS: "graph", UDFS: "function"}
_NAME = r"\w(?:[\w .-]{0,78}[\w-])?"
_VERSION = r"(\d+)-\w+\.json"


class Registered(NamedTuple):
    name: str  # with its namespace, unless that is the default
    versions: list[str]  # files, oldest first


def full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}/{name}" if namespace and "/" not in name else name


def exists(kind: str, name: str, namespace: str | None = None) -> bool:
    try:
        return bool(_versions(_folder(kind, name, namespace)))
    except UsageError:
        return False


def entries(kind: str = GRAPHS) -> list[Registered]:
    root = os.path.join(Project.find().data_folder, kind)
    found = [
        Registered(
            name if space == _DEFAULT_NAMESPACE else f"{space}/{name}", _versions(os.path.join(root, space, name))
        )
        for space in _listing(root)
        for name in _listing(os.path.join(root, space))
    ]
    return [entry for entry in found if entry.versions]


def read(kind: str, name: str, namespace: str | None = None, version: int | None = None) -> dict[str, Any]:
    import json

    versions = _versions(_existing_folder(kind, name, namespace))
    if version is not None and version not in range(1, len(versions) + 1):
        raise UsageError(f"{name} has no version {version!r}. Choose from 1 to {len(versions)}.")
    path = versions[-1 if version is None else version - 1]
    try:
        with open(path, "rb") as file:
            stored = json.load(file)
        if stored["format"] > FORMAT:
            raise StoreError(f"{name} was registered by a later release of dbnd_like. Upgrade to use it.")
        return dict(stored["content"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"cannot read {path}: {error!r}. Register the {_NOUNS[kind]} again, or load an earlier version."
        ) from error


def write(kind: str, name: str, namespace: str | None, content: dict[str, Any]) -> None:
    """Add a version. It is on the disk, whole, when this returns."""
    import json

    folder = _folder(kind, name, namespace)
    text = json.dumps({"format": FORMAT, "content": content}, indent=1, allow_nan=False)
    versions, mark = _versions(folder), os.urandom(4).hex()
    number = _number(versions[-1]) + 1 if versions else 1
    try:
        atomic.write_file(os.path.join(folder, f"{number}-{mark}.json"), f"{text}\n".encode(), durable=True)
    except OSError as error:
        raise StoreError(f"cannot register {name} in {folder}: {error.strerror}. Earlier versions are kept.") from error


def delete(kind: str, name: str, namespace: str | None = None) -> None:
    folder = _existing_folder(kind, name, namespace)
    for path in _versions(folder):  # oldest first, so that a crash never brings an old version back
        os.remove(path)
    if not os.listdir(folder):
        os.rmdir(folder)


def _folder(kind: str, name: str, namespace: str | None) -> str:
    space, _, bare = str(name).rpartition("/")
    parts = (space or namespace or _DEFAULT_NAMESPACE, bare)
    if not all(re.fullmatch(_NAME, part) for part in parts):
        raise UsageError(
            f"cannot use {'/'.join(parts) if space or namespace else name!r} as a {_NOUNS[kind]}'s name. "
            "Write NAME or NAMESPACE/NAME, each with up to 80 letters, digits, spaces, dots, dashes or underscores."
        )
    return os.path.join(Project.find().data_folder, kind, *parts)


def _existing_folder(kind: str, name: str, namespace: str | None) -> str:
    folder = _folder(kind, name, namespace)
    if not _versions(folder):
        full = full_name(name, namespace)
        known = [entry.name for entry in entries(kind)]
        advice = " For an importable function, write module.function." if kind == UDFS else ""
        raise UsageError(f"no {_NOUNS[kind]} is registered as {full!r}. {suggestion(full, known)}{advice}")
    return folder


def _versions(folder: str) -> list[str]:
    names = [name for name in _listing(folder) if re.fullmatch(_VERSION, name)]
    return [os.path.join(folder, name) for name in sorted(names, key=_number)]


def _number(path: str) -> int:
    return int(os.path.basename(path).partition("-")[0])


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []

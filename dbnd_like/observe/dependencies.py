"""The kinds of thing that a task can be seen to depend on: how to read the state of each, and to name a change."""

from __future__ import annotations

import os

from dbnd_like.config.digest_key import protected
from dbnd_like.config.project import DATA_FOLDER, STORE_FOLDER, Project
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests
from dbnd_like.fingerprint.values import Unhashable, text_digest
from dbnd_like.redaction import secrets_in_file, secrets_in_variable
from targets import TargetError

READ = "read"
READ_TREE = "tree"  # a file, folder or glob that native code reads
WROTE = "wrote"
WROTE_TREE = "wrote tree"
LISTED = "listed"
MATCHED = "matched"  # the names in one folder that fit a pattern
EXISTS = "exists"
STATUS = "status"  # size and time of change
VARIABLE = "variable"
VARIABLE_NAMES = "variables"
FOLDER = "folder"  # the current one, which relative paths start from
ROOT = "root"  # where the project lies, for a result that spells it out
CODE = "code"  # found by name at run time; its state comes from a Fingerprinter

_NOT_LISTED = {STORE_FOLDER, DATA_FOLDER, "__pycache__"}
_CHANGES = {
    WROTE: "{}, which it wrote, changed",
    WROTE_TREE: "{}, which it wrote, changed",
    LISTED: "the files in {} changed",
    MATCHED: "the files that match {} changed",
    EXISTS: "{} appeared",
    VARIABLE: "environment variable {} changed",
    VARIABLE_NAMES: "the set of environment variables changed",
    FOLDER: "it runs from another folder",
    ROOT: "its result holds the project's path, which changed",
    CODE: "code in {} changed",
}


def state(kind: str, name: str, project: Project, files: FileDigests) -> str:
    if kind == VARIABLE:
        return variable_state(name, project)
    if kind == VARIABLE_NAMES:
        return text_digest(" ".join(sorted(os.environ)))
    if kind == FOLDER:
        return project.relative(os.getcwd())
    if kind == ROOT:
        return text_digest(project.root)
    path = project.absolute(name)
    try:
        if kind in (READ, WROTE):
            digest, secrets = files.of_file(path), secrets_in_file(path)
            return protected(digest, secrets, project) if secrets else digest
        if kind in (READ_TREE, WROTE_TREE):
            return files.of_tree(path)
        if kind in (LISTED, MATCHED):
            return _listing(*(os.path.split(path) if kind == MATCHED else (path, "")))
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return MISSING_FILE
    except (OSError, TargetError, Unhashable):
        return "unreadable"
    return f"{status.st_size}:{status.st_mtime_ns}" if kind == STATUS else f"type {status.st_mode >> 12}"


def _listing(folder: str, pattern: str) -> str:
    entries = [entry for entry in os.scandir(folder) if entry.name not in _NOT_LISTED]
    if pattern:
        from fnmatch import fnmatchcase

        # The task may have matched with or without regard to case.
        entries = [
            one for one in entries if fnmatchcase(one.name, pattern) or fnmatchcase(one.name.lower(), pattern.lower())
        ]
    return text_digest(repr(sorted((entry.name, entry.is_dir()) for entry in entries)))


def variable_state(name: str, project: Project) -> str:
    if (value := os.environ.get(name)) is None:
        return "unset"
    secrets = secrets_in_variable(name.removeprefix("DBND__"), value)
    return protected(text_digest(value), secrets, project) if secrets else text_digest(value)


def change(kind: str, name: str, now: str) -> str:
    if now == MISSING_FILE:
        return f"{name}, which it wrote, is gone" if kind in (WROTE, WROTE_TREE) else f"{name} is gone"
    return _CHANGES.get(kind, "{} changed").format("the project's folder" if name == "." else name)

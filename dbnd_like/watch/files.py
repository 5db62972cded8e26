"""What watch mode looks at, and how it tells that something changed.

It polls, because that also works on network drives and in containers, where change notifications do not arrive.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from dbnd_like.fingerprint.files import MISSING_FILE, stamp
from dbnd_like.project.root import DATA_FOLDER, walk
from targets import Target, TargetError

CODE = "code"
FILE = "file"
TREE = "tree"  # all that a file, folder or glob covers
NAMES = "names"  # of what is in a folder
PROJECT = "project"  # after a failure the fix can be anywhere: all the code under a folder, and the names of the rest

Subject = tuple[str, str]  # one of those kinds, and an absolute path
State = dict[str, str]  # path -> its stamp, or _THERE

_THERE = "there"
_NOT_LISTED = {"__pycache__", "node_modules", DATA_FOLDER}
_CLOCK_TICK_NS = 16_000_000  # how far a file system's clock may lag behind ours


def look(subject: Subject) -> State:
    kind, path = subject
    try:
        if kind == TREE and not os.path.isfile(path):
            covered = (os.path.normpath(part.path) for part in Target([path]).parts(everything=True))
            return {file: stamp(file) for file in covered if not _is_noise(os.path.basename(file))}
        if kind == NAMES:
            return {os.path.join(path, name): _THERE for name in os.listdir(path) if not _is_noise(name)}
    except (OSError, TargetError):
        return {}
    if kind == PROJECT:
        return _project(path)
    if os.path.isdir(path):
        return {path: _THERE}
    return {} if (found := stamp(path)) == MISSING_FILE else {path: found}


def look_at_all(subjects: Iterable[Subject]) -> dict[Subject, State]:
    return {subject: look(subject) for subject in subjects}


def differences(before: dict[Subject, State], after: dict[Subject, State], since_ns: int) -> set[str]:
    """The paths that changed. A subject that `before` lacks is judged by whether its files were written since then."""
    changed = set()
    for subject, state in after.items():
        if subject not in before:
            changed |= {path for path, mark in state.items() if _written_at(mark) >= since_ns - _CLOCK_TICK_NS}
        elif state != before[subject]:
            changed |= {path for path, _ in state.items() ^ before[subject].items()}
    return changed


def _written_at(mark: str) -> int:
    return 0 if mark in (_THERE, MISSING_FILE) else int(mark.split(":")[2])


def _is_noise(name: str) -> bool:
    """Caches, and what editors leave beside a file."""
    return name in _NOT_LISTED or name.startswith((".", "#", "~$")) or name.endswith("~")


def _project(root: str) -> State:
    state = {}
    for folder, folders, files in walk(root):
        folders[:] = [name for name in folders if not _is_noise(name)]
        for path in (os.path.join(folder, name) for name in files if not _is_noise(name)):
            state[path] = stamp(path) if path.endswith(".py") else _THERE
    return state

"""`checkpoint_dir()`: a folder in which a job's attempts leave their progress for each other.

It lies in the store, where the watch does not look. Beside it is a list of the files that its attempts have read: the
key does not cover those, and progress that was made from other content is of no use.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from types import FrameType

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import MISSING_FILE
from dbnd_like.graph.definitions import defined_names
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.hooks import watches
from dbnd_like.observe.watch import Watch
from dbnd_like.project.root import CHECKPOINTS
from dbnd_like.store.blobs import remove_tree
from targets.fs.locks import Locks

_CONTENT = (kinds.READ, kinds.READ_TREE, kinds.LISTED, kinds.MATCHED)
_TEMPORARY = "__checkpoint_dir__"
_guard = threading.Lock()

Entry = tuple[str, str]


def checkpoint_dir() -> Path:
    """A folder for the running task's progress. It outlasts a failure or a kill, and goes when the task succeeds.

    Other code or other arguments get another folder. In a plain call it is a temporary one.
    """
    found = [watch for watch in watches() if watch.checkpoint_place]
    if len(found) > 1:
        raise DbndError("checkpoint_dir() cannot tell whose thread this is. Call it in the task, and pass the path.")
    if not found:
        return _temporary(sys._getframe(1))
    watch = found[0]
    with _guard, watch.paused():
        if not isinstance(watch.checkpoint, Checkpoint):
            assert watch.checkpoint_place
            watch.checkpoint = Checkpoint(watch, *watch.checkpoint_place)
        return Path(watch.checkpoint.folder)


class Checkpoint:
    def __init__(self, watch: Watch, home: str, key: str) -> None:
        self._warnings: list[str] = []
        self._watch = watch
        os.makedirs(os.path.join(home, CHECKPOINTS), mode=0o700, exist_ok=True)
        # Equal calls that are never reused may run at the same time.
        self._locks = Locks(os.path.join(home, "locks"))
        names = (f"{key}.{number}" for number in itertools.count(1))
        self._name = next(name for name in names if self._locks.acquire(f"checkpoint {name}"))
        self._path = os.path.join(home, CHECKPOINTS, self._name)
        self.folder = os.path.join(self._path, "files")
        self._list = os.path.join(self._path, "read.jsonl")
        self._earlier = self._resumed()
        os.makedirs(self.folder, exist_ok=True)
        with open(self._list, "a", encoding="utf-8") as file:
            file.write("\n")  # ends a line that a kill cut short, and tells the clean-up that it is in use
        watch.seen = _Listed(self, watch.seen)
        for path in watch.written:
            self.note(kinds.WROTE, watch.project.relative(path))

    def note(self, kind: str, name: str, state: str = "") -> None:
        """At once, since the task may be killed at any time."""
        with suppress(OSError), open(self._list, "a", encoding="utf-8") as file:
            file.write(json.dumps([kind, name, state]) + "\n")

    def _resumed(self) -> dict[Entry, str]:
        """What earlier attempts depended on. If they read what has changed since, their work is dropped."""
        earlier: dict[Entry, str] = {}
        lines: list[str] = []
        with suppress(FileNotFoundError), open(self._list, encoding="utf-8") as file:
            lines = file.readlines()
        for line in lines:
            with suppress(ValueError):
                kind, name, state = json.loads(line)
                earlier.setdefault((kind, name), state)
        written = [Path(name) for kind, name in earlier if kind in kinds.WRITTEN]
        own = {*written, *(folder for path in written for folder in path.parents[:-1])}
        earlier = {entry: state for entry, state in earlier.items() if Path(entry[1]) not in own}
        changed = {
            entry: now
            for entry, state in earlier.items()
            if _decides(entry, state) and (now := kinds.state(*entry, self._watch.project, self._watch.files)) != state
        }
        outdated = [kinds.change(*entry, now) for entry, now in changed.items() if entry[0] in _CONTENT]
        if outdated or not lines:
            self._warnings += [f"did not resume from its checkpoint: {change}." for change in outdated[:1]]
            self._remove()
            return {}
        if os.path.isdir(self.folder) and os.listdir(self.folder):
            self._warnings += [f"resumed from its checkpoint, though {kinds.change(*one, '')}." for one in changed][:1]
        return earlier

    def pass_on_reads(self) -> None:
        """The result also depends on what the attempts before this one read. Call before the watch finishes."""
        for kind, name in self._earlier:
            if kind in _CONTENT:
                self._watch.looked_at(kind, self._watch.project.absolute(name))
            elif kind in (kinds.VARIABLE, kinds.FOLDER, kinds.CODE):
                self._watch.note(kind, name)

    def notice(self, pickled: bytes) -> None:
        """A result is about to be stored. It is not refused, since hours may have gone into it."""
        if self._name.encode() in pickled:
            self._warnings.append("returns a path in its checkpoint_dir(), which is now gone. Use output[Path].")

    def close(self, *, is_done: bool) -> list[str]:
        """Gives warnings, each to follow the job's name."""
        self._watch.seen = dict(self._watch.seen)
        self._watch.checkpoint = None
        try:
            if is_done:
                self._remove()
        finally:
            self._locks.close()
        return self._warnings

    def _remove(self) -> None:
        remove_tree(self._list)  # first: a folder without it is never resumed from
        remove_tree(self._path)


def _decides(entry: Entry, state: str) -> bool:
    """Any file may appear in the project's own folder, such as the log of the crash."""
    kind = entry[0]
    return kind == kinds.VARIABLE or (kind in _CONTENT and state != MISSING_FILE and entry != (kinds.LISTED, "."))


class _Listed(dict[Entry, str]):
    """A watch's dependencies, each noted as it is found."""

    def __init__(self, checkpoint: Checkpoint, seen: dict[Entry, str]) -> None:
        self._checkpoint = checkpoint
        for entry, state in seen.items():
            self[entry] = state

    def __setitem__(self, entry: Entry, state: str) -> None:
        super().__setitem__(entry, state)
        self._checkpoint.note(*entry, state)

    def setdefault(self, entry: Entry, state: str, /) -> str:
        if entry not in self:
            self[entry] = state
        return self[entry]


class _Temporary:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="checkpoint-"))
        weakref.finalize(self, remove_tree, str(self.path))


def _temporary(caller: FrameType) -> Path:
    """One for each plain call of a task. Kept in the task's frame, it lasts as long, even in a generator."""
    frame: FrameType | None = caller
    while frame and frame.f_code.co_name not in defined_names:
        frame = frame.f_back
    variables = (frame or caller).f_locals
    if _TEMPORARY not in variables:
        variables[_TEMPORARY] = _Temporary()
    found: _Temporary = variables[_TEMPORARY]
    return found.path

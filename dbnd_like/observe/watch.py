"""The account of what one task read and wrote, and whether its result can be reused."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from dbnd_like.config.origins import is_installed
from dbnd_like.config.project import Project
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests, stamp
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.dependencies import state

Probe = tuple[Any, Callable[[], Any]]

# What tasks were seen to read while they filled a cache in this process. Later tasks read it unseen, from that cache.
_behind_state: dict[Any, tuple[dict[tuple[str, str], str], list[str]]] = {}


class _Thread(threading.local):
    """`watch` is the task that the thread runs; None if no task owns it; False while it works for us."""

    watch: Watch | bool | None = None


this_thread = _Thread()
running: dict[Watch, None] = {}


class Watch:
    """Entered around the task's own code, each time that this runs. Paths given to it are absolute."""

    __slots__ = (
        "_before", "_created", "_folders", "_outer", "_probes", "_stamps", "_suspects", "_temporary", "_variables_set",
        "_written", "before_seeding", "effects", "files", "has_deep_glob", "ignored", "project", "seen",
        "variable_values",
    )  # fmt: skip

    def __init__(self, project: Project, files: FileDigests, ignored: str, probes: Iterable[Probe] = ()) -> None:
        self.project = project
        self.files = files
        self.ignored = ignored + os.sep  # the store's folder
        self.seen: dict[tuple[str, str], str] = {}
        self.effects: list[str] = []
        self.variable_values: list[str] = []
        self._stamps: dict[str, str] = {}
        self.before_seeding: Callable[[str], None] | None = None  # told the package
        self.has_deep_glob = False  # one that has a wildcard in a folder's name
        self._suspects: dict[str, tuple[str, str]] | None = None  # path -> as it was spelled, and its stamp
        self._written: dict[str, str] = {}
        self._created: set[str] = set()
        self._temporary: tuple[str, ...] = ()
        self._variables_set: dict[str, str] = {}
        self._folders: tuple[str, ...] = ()
        self._probes = probes
        self._before = [read() for _, read in probes] if probes else []

    def __enter__(self) -> None:
        self._outer, this_thread.watch = this_thread.watch, self
        running[self] = None

    def __exit__(self, *error: object) -> None:
        running.pop(self, None)
        this_thread.watch = self._outer

    def looked_at(self, kind: str, path: str) -> None:
        name = self.project.relative(path)
        if (kind, name) in self.seen or path in self._written or path.startswith(self._temporary):
            return
        if kind == kinds.READ:
            self._stamps[path] = stamp(path)
        found = self.seen[kind, name] = state(kind, name, self.project, self.files)
        if found == "unreadable" and kind in (kinds.READ, kinds.READ_TREE) and os.access(path, os.R_OK):
            self.effects.append(f"reads {name}, which is no plain file")

    def wrote(self, path: str, kind: str = kinds.WROTE, *, keeps_content: bool = False) -> None:
        if path in self._written:
            return
        name = self.project.relative(path)
        if not path.startswith(self._temporary):
            if keeps_content:
                self.effects.append(f"appends to {name} or changes it in place")
            elif self.seen.get((kinds.READ, name), MISSING_FILE) != MISSING_FILE:
                self.effects.append(f"changes {name}, which it read")
        if not os.path.lexists(path):
            self._created.add(path)
        self._written[path] = kind

    def suspect(self, names: Iterable[str]) -> None:
        """Native code may open these files unseen, and any that the task lists."""
        paths = {os.path.abspath(name): name for name in names}
        self._suspects = {
            path: (name, stamp(path))
            for path, name in paths.items()
            if not path.startswith(self.ignored) and not is_installed(path)
        }

    def moved(self, source: str, destination: str) -> None:
        if source not in self._written and not source.startswith(self._temporary):
            self.effects.append(f"moves {self.project.relative(source)}")
        self.wrote(destination, kinds.WROTE_TREE if os.path.isdir(source) else kinds.WROTE)

    def made_folder(self, path: str) -> None:
        if not path.startswith(self._temporary):
            self._folders += (path,)

    def made_temporary(self, path: str) -> None:
        self._temporary += (path,)

    def sets_variable(self, name: str) -> None:
        """What a later run can compare is the value from before, as when the task loads a .env file."""
        self._variables_set.setdefault(name, kinds.variable_state(name, self.project))

    def note(self, kind: str, name: str = "") -> None:
        """A dependency that is not a file."""
        if (kind, name) not in self.seen:
            self.seen[kind, name] = "" if kind == kinds.CODE else state(kind, name, self.project, self.files)
            if kind == kinds.VARIABLE:
                self.variable_values.append(os.environ.get(name, ""))
                if name in self._variables_set:
                    self.seen[kind, name] = self._variables_set[name]

    @property
    def wrote_files(self) -> bool:
        return any(kind in (kinds.WROTE, kinds.WROTE_TREE) for kind, _ in self.seen)

    def finish(self) -> None:
        """Check that what was read stayed as it was, and take the state of what was written."""
        if self._suspects is not None:
            self._note_suspects(self._suspects)
        for path, before in self._stamps.items():
            name = self.project.relative(path)
            unchanged = (
                stamp(path) == before
                and state(kinds.READ, name, self.project, self.files) == self.seen[kinds.READ, name]
            )
            if not unchanged and path not in self._written:
                self.effects.append(f"{name} changed while it ran")
        for (kind, name), before in self.seen.items():
            if kind == kinds.READ_TREE and state(kind, name, self.project, self.files) != before:
                self.effects.append(f"{name} changed while it ran")
        if self._probes:
            self._share_state()
        for path in self._folders:
            if os.path.isdir(path):
                name = self.project.relative(path)
                self.seen.setdefault((kinds.EXISTS, name), state(kinds.EXISTS, name, self.project, self.files))
        for path, kind in self._written.items():
            name = self.project.relative(path)
            found = state(kind, name, self.project, self.files)
            if found != MISSING_FILE or path not in self._created:
                self.seen[kind, name] = found

    def _note_suspects(self, suspects: dict[str, tuple[str, str]]) -> None:
        # A folder where it was seen to read or write is not one that native code handles for it.
        folders = {os.path.dirname(path) for path in (*self._stamps, *self._written)}
        for kind, name in list(self.seen):
            path = self.project.absolute(name)
            if kind == kinds.MATCHED and os.path.dirname(path) not in folders and not path.endswith("/*"):
                self.looked_at(kinds.READ_TREE, path)
            elif kind in (kinds.LISTED, kinds.MATCHED):
                folder = path.removesuffix("/*")
                is_covered = (kinds.READ_TREE, os.path.dirname(name)) in self.seen or folder in folders
                if os.path.isdir(folder) and not is_covered and not self.ignored.startswith(folder + os.sep):
                    self.looked_at(kinds.READ_TREE, folder)
        for path, (spelled, before) in suspects.items():
            if path not in self._written and path not in self._stamps and os.path.isfile(path):
                self.looked_at(kinds.READ, path) if stamp(path) == before else self.wrote(path)
                if not os.path.isabs(spelled):
                    self.note(kinds.FOLDER)

    def _share_state(self) -> None:
        own, effects = dict(self.seen), list(self.effects)
        for (identity, read), before in zip(self._probes, self._before, strict=True):
            seen, earlier_effects = _behind_state.get(identity, ({}, []))
            self.seen = {**seen, **self.seen}
            self.effects += earlier_effects
            if (own or effects) and read() != before:
                _behind_state[identity] = ({**seen, **own}, list(dict.fromkeys(earlier_effects + effects)))


def forget_shared_state() -> None:
    """At the start of a run: what caches hold by then is part of the key."""
    if not running:
        _behind_state.clear()

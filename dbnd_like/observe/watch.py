"""The account of what one task read and wrote, and whether its result can be reused."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from dbnd_like.analysis.effects import BY_NAME, Unsound, is_log
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests, stamp
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.dependencies import state
from dbnd_like.project import origins
from dbnd_like.project.root import CHECKPOINTS, Project
from targets import system

if TYPE_CHECKING:
    from dbnd_like.observe.claims import Claims
    from dbnd_like.observe.memos import Memos
    from dbnd_like.observe.native import Native

BUILDING_ON_FILES = ("appends to ", "changes ", "moves ")  # how those effects begin
_CACHES = (f"{os.sep}joblib_memmapping_", f"{os.sep}__pycache__", CHECKPOINTS)


class _Thread(threading.local):
    """`watch` is the task that the thread runs; None if no task owns it; False while it works for us."""

    watch: Watch | bool | None = None


this_thread = _Thread()
in_context: ContextVar[Watch | bool | None] = ContextVar("watch", default=None)  # the same, for a thread that has none
running: dict[Watch, None] = {}


class OpenCheckpoint(Protocol):
    """What a task's execution needs of the folder that `checkpoint_dir` gave it."""

    def note(self, kind: str, name: str) -> None: ...
    def notice(self, pickled: bytes) -> None: ...
    def pass_on_reads(self) -> None: ...
    def close(self, *, is_done: bool) -> list[str]: ...


class Watch:
    """Entered around the task's own code, each time that this runs. Paths given to it are absolute."""

    # Most tasks touch nothing, so what is seldom needed starts out in the class.
    thread = 0
    absent: Sequence[str] = ()  # modules that it imports, and that could not be found when the run began
    has_deep_glob = False  # one that has a wildcard in a folder's name
    asks_status = False  # as Mark.ASKS_STATUS
    takes_environment = False  # project code hands on the whole of it
    copying_environment = 0  # the id of a library's frame that goes through all of it
    last_log: object = None  # the stream that it logged to last
    draws = 0  # how often it took something by chance, so that an equal call may give another result
    memos: Memos | None = None
    claims: Claims | None = None
    checkpoint_place: tuple[str, str] | None = None  # a folder that outlasts the run, and the job's key
    checkpoint: OpenCheckpoint | None = None
    on_code: Callable[[str, str], None] | None = None  # told the module and the name of code that is found by name
    on_import: Callable[[], None] | None = None  # called after the task's code has imported something new
    module_count = 0  # at that time
    on_seed: Callable[[str], None] | None = None  # told the package, before its generator is seeded
    output_pipes: Callable[[], tuple[int, int]] | None = None  # gives the stdout and stderr for a program it starts
    generator_states: Callable[[], object] | None = None
    before_effect: Callable[[Watch, str, str], None] | None = None  # may hold up an effect, or a write to a path
    _native: Native | None = None
    outdated: tuple[str, ...] = ()  # files that have changed since a cache of the user's read them
    _temporary: tuple[str, ...] = ()
    _folders: tuple[str, ...] = ()
    _modes: set[str] | None = None  # the paths whose permissions it has set

    def __init__(self, project: Project, files: FileDigests, ignored: str) -> None:
        self.project = project
        self.files = files
        self.ignored = ignored + os.sep  # the store's folder
        self.seen: dict[tuple[str, str], str] = {}
        self.effects: list[str] = []
        self.variable_values: list[str] = []
        self.variables_set: dict[str, str | None] = {}  # with the values that they had
        self._stamps: dict[tuple[str, str], str] = {}
        self._written: dict[str, str] = {}
        self._created: set[str] = set()

    def __enter__(self) -> None:
        self._outer, this_thread.watch = this_thread.watch, self
        self.thread = threading.get_ident()
        running[self] = None

    def __exit__(self, *error: object) -> None:
        running.pop(self, None)
        this_thread.watch = self._outer

    def detach(self) -> None:
        """Its task has ended. These refer back to it, and would leave all of the task to the garbage collector."""
        self.on_code = self.on_seed = self.output_pipes = self.generator_states = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        outer, this_thread.watch = this_thread.watch, False
        try:
            yield
        finally:
            this_thread.watch = outer

    @property
    def native(self) -> Native:
        if self._native is None:
            with self.paused():
                from dbnd_like.observe.native import Native

            self._native = Native(self)
        return self._native

    @property
    def has_native(self) -> bool:
        return self._native is not None

    def is_own(self, path: str) -> bool:
        """Whether a file is the project's business, and not that of the system, a library or the store."""
        is_cache = any(part in path for part in _CACHES)
        return not (is_cache or system.is_device(path) or self.is_in_store(path) or origins.is_installed(path))

    def is_in_store(self, path: str) -> bool:
        return os.path.normcase(path).startswith(os.path.normcase(self.ignored))

    def always_run(self, reason: str) -> None:
        if Watch.before_effect:
            Watch.before_effect(self, reason, "")
        if reason not in self.effects:
            self.effects.append(reason)

    def drew(self) -> None:
        self.draws += 1

    def state_of_chance(self) -> object:
        """It differs after each draw."""
        return self.draws, self.generator_states and self.generator_states()

    def looked_at(self, kind: str, path: str, *, is_checked: bool = True) -> None:
        """`is_checked`: a change by the end of the task means that it cannot be told what was read."""
        if self.claims and path in self._written and kind in (kinds.READ, kinds.READ_TREE):
            self.claims.read_back(path)
        name = self.project.relative(path)
        is_awaited = kind == kinds.EXISTS and self.seen.get((kind, name)) == MISSING_FILE and path not in self._folders
        if ((kind, name) in self.seen and not is_awaited) or path in self._written or path.startswith(self._temporary):
            return
        if kind == kinds.READ and self._native and self._native.has_made(path):
            return
        if is_checked and kind in (kinds.READ, kinds.READ_TREE):
            self._stamps[kind, path] = stamp(path)
        found = self.seen[kind, name] = state(kind, name, self.project, self.files)
        if found == "unreadable" and kind in (kinds.READ, kinds.READ_TREE) and os.access(path, os.R_OK):
            self.always_run(f"reads {name}, which is no plain file")

    def wrote(self, path: str, kind: str = kinds.WROTE, *, keeps_content: bool = False, appends: bool = False) -> None:
        if path in self._written:
            return
        name = self.project.relative(path)
        if not path.startswith(self._temporary):
            is_read = self.seen.get((kinds.READ, name), MISSING_FILE) != MISSING_FILE
            if appends and not is_read and is_log(name):
                self.note(kinds.LOGGED, name)
                return
            self.hands_over(path, writes=True)
            if not keeps_content:
                self.claim(path)
            if keeps_content and not (self._native and self._native.has_written(path)):
                self.always_run(f"appends to {name} or changes it in place")
            elif is_read:
                self.always_run(f"changes {name}, which it read")
        if not os.path.lexists(path):
            self._created.add(path)
        self._written[path] = kind
        if self.checkpoint:
            self.checkpoint.note(kind, name)

    def hands_over(self, path: str, *, writes: bool) -> None:
        """The task, or native code, is about to be given a path that it may write."""
        if writes and Watch.before_effect and not path.startswith(self._temporary):
            Watch.before_effect(self, "", path)

    def claim(self, path: str) -> None:
        """A thread that no task owns reports to every watch, and would wait for itself."""
        if self.claims and self.thread == threading.get_ident():
            self.claims.take(path)

    def has_written_in(self, path: str) -> bool:
        inside = os.path.join(path, "")
        return (
            path in self._written
            or path.startswith(self._temporary)
            or any(one.startswith(inside) for one in self._written)
        )

    def moved(self, source: str, destination: str) -> None:
        if source not in self._written and not source.startswith(self._temporary) and CHECKPOINTS not in source:
            self.always_run(f"moves {self.project.relative(source)}")
        self.wrote(destination, kinds.WROTE_TREE if os.path.isdir(source) else kinds.WROTE)

    def made_folder(self, path: str) -> None:
        if not path.startswith(self._temporary):
            self._folders += (path,)

    def set_mode(self, path: str) -> None:
        if not path.startswith(self._temporary):
            self._modes = self._modes or set()
            self._modes.add(path)

    def made_temporary(self, path: str) -> None:
        self._temporary += (path,)

    def sets_variable(self, name: str) -> None:
        self.variables_set.setdefault(name, os.environ.get(name))

    def note(self, kind: str, name: str = "") -> None:
        """A dependency that is not a file."""
        if (kind, name) not in self.seen and not (
            kind in (kinds.VARIABLE, kinds.CONSULTED) and name in self.variables_set
        ):
            self.seen[kind, name] = "" if kind in kinds.STATED_LATER else state(kind, name, self.project, self.files)

    def found_code(self, module: str, qualname: str) -> None:
        name = f"{origins.module_name(module)}:{qualname}".rstrip(":")
        if (kinds.CODE, name) not in self.seen:
            self.note(kinds.CODE, name)
            if not qualname and origins.is_project_name(module):
                self.note(kinds.IMPORTED, name)
            if self.on_code and origins.is_project_name(module):
                self.on_code(origins.module_name(module), qualname)

    def inherit(self, seen: Iterable[tuple[tuple[str, str], str]], effects: Iterable[str]) -> None:
        """What another task read on this one's behalf."""
        for entry, found in seen:
            if entry[0] not in (*kinds.WRITTEN, kinds.CHANCE):
                is_outdated = (
                    entry not in self.seen
                    and entry[0] == kinds.READ
                    and state(*entry, self.project, self.files) != found
                )
                if is_outdated:
                    self.outdated += (entry[1],)
                self.seen.setdefault(entry, found)
        for effect in effects:
            self.always_run(effect)

    @property
    def written(self) -> list[str]:
        return list(self._written)

    @property
    def wrote_files(self) -> bool:
        return any(kind in kinds.WRITTEN for kind, _ in self.seen)

    def states_of_files_in(self, pickled: bytes) -> list[str]:
        paths = self._native.named_in(pickled) if self._native else ()
        return [state(kinds.READ_TREE, self.project.relative(path), self.project, self.files) for path in paths]

    def finish(self) -> None:
        """Check that what was read stayed as it was, and take the state of what was written."""
        if self._native:
            self._native.finish()
        if self.absent and not sys.modules.keys().isdisjoint(self.absent):
            self.always_run(BY_NAME)
        if self.draws:
            self.seen[kinds.CHANCE, ""] = ""
        for (kind, path), before in self._stamps.items():
            name = self.project.relative(path)
            if (kind, name) in self.seen and path not in self._written:
                is_touched = kind == kinds.READ and stamp(path) != before
                if is_touched or state(kind, name, self.project, self.files) != self.seen[kind, name]:
                    self.effects.append(Unsound(f"{name} changed while it ran"))
        for path in self._folders:
            if os.path.exists(path):
                name = self.project.relative(path)
                self.seen.setdefault((kinds.EXISTS, name), state(kinds.EXISTS, name, self.project, self.files))
        for path in filter(os.path.exists, self._modes or ()):
            name = self.project.relative(path)
            self.seen.setdefault((kinds.PERMITTED, name), state(kinds.PERMITTED, name, self.project, self.files))
        for path, kind in self._written.items():
            name = self.project.relative(path)
            found = state(kind, name, self.project, self.files)
            if found != MISSING_FILE or path not in self._created:
                self.seen[kind, name] = found
        for kind, name in [entry for entry in self.seen if entry[0] == kinds.PROBED]:
            path = self.project.absolute(name)
            if (
                path in self._written
                or path in self._folders
                or state(kind, name, self.project, self.files) != self.seen[kind, name]
            ):
                del self.seen[kind, name]  # it was about to make it

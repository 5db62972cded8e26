"""The keeper that a task lends to its loads: which key a parsed file has, and when it is safe to keep."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import targets
from dbnd_like.analysis.code import Fingerprinter
from dbnd_like.analysis.pieces import CodeFingerprint, Library
from dbnd_like.fingerprint import snapshots
from dbnd_like.fingerprint.files import stamp
from dbnd_like.fingerprint.values import Hasher, Unhashable, text_digest
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.observer import Observer
from dbnd_like.observe.watch import Watch, running
from dbnd_like.project import origins
from dbnd_like.redaction import secrets_within
from dbnd_like.store.local import Store
from dbnd_like.store.parsed import is_mappable
from dbnd_like.surroundings import settings
from targets import TargetError
from targets.formats.keeper import Recipe
from targets.fs import streams
from targets.fs.listing import Part, find_parts
from targets.fs.locks import wait_until
from targets.fs.paths import is_url
from targets.system import is_device

T = TypeVar("T")


class StoreKeeper:
    """For one load."""

    def __init__(
        self,
        store: Store,
        observer: Observer,
        watch: Watch,
        secrets: Collection[str],
        *,
        is_shared: bool,
        takes_readers: bool,
    ) -> None:
        self.store = store
        self.observer = observer
        self.watch = watch
        self.secrets = secrets
        self.used = 0  # bytes; a load that overran the room would drop its own first parts, every time
        self._is_shared = is_shared
        self._takes_readers = takes_readers
        self._was_met: dict[str, bool] = {}
        self._keys: dict[str, tuple[str, CodeFingerprint | None]] = {}

    def entry(self, recipe: Recipe) -> _Entry | None:
        part = recipe.part
        with suppress(OSError, Unhashable, TargetError):  # parsing will tell what is wrong
            if not (part.mark if is_url(part.path) else _opens(part.path)):
                return None
            with self.watch.paused():
                before = _state(part)
                content = self.store.files.of_part(part)
                if recipe.is_quick and not self._is_shared and not self._is_met_again(content):
                    return None
                how, code = self._key(recipe)
            # A user's reader can see the name of its stream.
            key = text_digest(f"{content} {how} {part.path if recipe.reader else ''}")
            return _Entry(self, key, part, (before, content), code) if how else None
        return None

    def _is_met_again(self, content: str) -> bool:
        if content not in self._was_met:
            memo = self.store.catalogue
            self._was_met[content] = bool(memo.recall(f"loaded:{content}"))
            memo.remember(f"loaded:{content}", "yes")
        return self._was_met[content]

    def _key(self, recipe: Recipe) -> tuple[str, CodeFingerprint | None]:
        """Empty if it cannot be told. With the user's code, if parsing may run any."""
        hasher, code = Hasher(), None
        how = hasher.digest((recipe.how, recipe.reader))
        name = f"{how} {[id(one) for one in hasher.reached]}"
        if name not in self._keys:
            # A new one, since an earlier task may have changed a variable that a reader uses.
            fingerprinter = Fingerprinter(self.watch.project, self.store.catalogue, self.store.files)
            reached = fingerprinter.of(hasher.reached)
            groups = ["pandas"]
            if recipe.reader or reached.functions:
                code = reached
                groups = [name for name in settings.GROUPS if name not in settings.WITHOUT_DEFAULTS]
                warns = any(type(one) is Library and one.package == "warnings" for one in code.objects)
                # While the task runs, all that the code does is for the task's own watch to see.
                if code.effects or code.context_variables or warns or self.watch in running or not self._takes_readers:
                    self._keys[name] = "", None
                    return self._keys[name]
            chosen = sorted(map(repr, settings.differences({}, settings.read(groups)).items()))
            installed = self.observer.code.libraries.environment()
            self._keys[name] = text_digest(f"{how} {reached.digest} {chosen} {installed} {_own_code()}"), code
        return self._keys[name]


class _Entry:
    def __init__(
        self, keeper: StoreKeeper, key: str, part: Part, before: tuple[object, str], code: CodeFingerprint | None
    ) -> None:
        self._keeper = keeper
        self._store = keeper.store
        self._key = key
        self._part = part
        self._before = before
        self._code = code

    def exists(self) -> bool:
        with self._keeper.watch.paused():
            return self._key in self._store.parsed

    def get(self, parse: Callable[[], T]) -> T:
        locks = self._store.locks
        if kept := self._read():
            return kept[0]  # type: ignore[no-any-return]
        # Those who waited do not then take turns: what the first could not keep, none can.
        if not (is_first := locks.acquire(self._key)):
            wait_until(lambda: not locks.is_held(self._key))
        try:
            if kept := self._read():
                return kept[0]  # type: ignore[no-any-return]
            value, is_pure = self._watched(parse, self._code) if self._code else (parse(), True)
            # With the file mapped in its place, the value's memory serves for the next part.
            if is_pure and (snapshot := self._write(value)) and is_mappable(snapshot):
                with self._keeper.watch.paused():
                    kept = self._store.parsed.read(self._key, is_checked=False)
            return kept[0] if kept else value
        finally:
            if is_first:
                locks.release(self._key)

    def read(self) -> Any:
        kept = self._read()
        return kept and kept[0]

    def write(self, value: object) -> None:
        if not self._code:  # which has not been watched
            self._write(value)

    def _read(self) -> tuple[Any, int] | None:
        with self._keeper.watch.paused():
            kept = self._store.parsed.read(self._key)
        self._keeper.used += kept[1] if kept else 0
        return kept

    def _write(self, value: object) -> snapshots.Snapshot | None:
        keeper = self._keeper
        with keeper.watch.paused():
            try:
                snapshot = snapshots.take(value)
            except Exception:
                return None
            keeper.used += len(snapshot.pickled) + sum(map(len, snapshot.buffers))
            is_fit = (
                keeper.used < self._store.parsed.room
                and not snapshot.holds_code
                and not any(name or origins.is_project_name(module) for module, name in snapshot.references)
                and not secrets_within(keeper.secrets, snapshot.pickled, *snapshot.buffers)
                and self._is_unchanged()
            )
            return snapshot if is_fit and self._store.parsed.write(self._key, snapshot) else None

    def _is_unchanged(self) -> bool:
        """Else what was parsed may not be the content that the key names."""
        part = self._part
        try:
            if is_url(part.path):
                return [one.mark for one in find_parts(part.path)] == [part.mark]
            return (_state(part), self._store.files.of_part(part)) == self._before
        except Exception:
            return False

    def _watched(self, parse: Callable[[], T], code: CodeFingerprint) -> tuple[T, bool]:
        """Says too whether a user's code took in nothing but its file, and left nothing behind but its result."""
        project = self._keeper.watch.project
        watch = Watch(project, self._store.files, self._store.folder)
        comparison = self._keeper.observer.prepare(watch, (code,), may_be_reused=True)
        with watch:
            value = parse()
        changes = comparison and comparison.changes(has_own_clients=False)
        watch.finish()
        own = project.relative(self._part.path)
        seen = [((kind, name), state) for (kind, name), state in watch.seen.items() if name != own]
        self._keeper.watch.inherit([one for one in seen if one[0][0] not in kinds.STATED_LATER], ())
        is_pure = all(
            kind == kinds.CHANCE or (kind == kinds.CODE and not origins.is_project_name(name.partition(":")[0]))
            for (kind, name), _ in seen
        )
        return value, is_pure and not watch.effects and not changes


def _opens(path: str) -> bool:
    """Whether it is an ordinary file. Opening it tells the task's watch, and fails where parsing would."""
    if is_device(os.path.abspath(path)) or not os.path.isfile(path):
        return False
    with open(path, "rb", buffering=0):
        return True


def _state(part: Part) -> object:
    return part.mark or stamp(part.path)


@functools.cache
def _own_code() -> str:
    """That of the readers, and the versions of the libraries that are running, wherever those were installed."""
    root = os.path.dirname(targets.__file__)
    files = [os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names if name.endswith(".py")]
    sources = [streams.digest(path) for path in sorted(files)]
    versions = [sys.modules[name].__version__ for name in ("pandas", "pyarrow", "numpy")]
    return text_digest(f"{sources} {versions} {sys.version}")

"""Which intervals of a schedule have run. It is the user's data: deleting the store does not make them run again."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from itertools import count

from dbnd_like.errors import StoreError, shown
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.project.root import Project
from targets.fs import atomic
from targets.fs.locks import Locks

FORMAT = 1
_UPGRADE_TIME = timedelta(days=1)


def folder_of(project: Project) -> str:
    return os.path.join(project.data_folder, "schedules")


class Ledgers:
    """Those of one flow or pipeline in one `--env`: one for each set of effective settings."""

    def __init__(self, project: Project, name: str, source: str, env: str | None) -> None:
        self._name = name
        self._folder = folder_of(project)
        self._stem = re.sub(r"[^\w-]", "_", name)[:60]
        self._schedule = {"source": source, "env": env}

    def find(self, given: str, effective: Callable[[], str]) -> Ledger:
        """The ledger of these settings, which may be new. `effective` is asked only if `given` does not tell."""
        names = sorted(os.listdir(self._folder)) if os.path.isdir(self._folder) else []
        names = [name for name in names if re.fullmatch(rf"{re.escape(self._stem)}-\w{{12}}\.json", name)]
        ledgers = [Ledger(os.path.join(self._folder, name), self._name) for name in names]
        for ledger in ledgers:
            ledger.read()
        ours = [ledger for ledger in ledgers if ledger.schedule == self._schedule]
        found = next((ledger for ledger in ours if ledger.given == given), None)
        if found is None and ours:
            wanted = effective()
            found = next((ledger for ledger in ours if ledger.effective == wanted), None)
        if found is None:  # named alike by every scheduler that starts now, so that they share its lock
            paths = (self._path({"given": given, "number": number}) for number in count())
            found = Ledger(next(path for path in paths if os.path.basename(path) not in names), self._name)
            found.has_siblings = bool(ours)
        found.schedule, found.given = self._schedule, given
        return found

    def of_first_release(self, values: Mapping[str, object]) -> Ledger:
        """It told ledgers apart by their `--set` values alone."""
        return Ledger(self._path({"set": values}), self._name)

    def _path(self, settings: Mapping[str, object]) -> str:
        digest = text_digest(json.dumps({**self._schedule, **settings}, sort_keys=True, default=str))[:12]
        return os.path.join(self._folder, f"{self._stem}-{digest}.json")


class Ledger:
    """`since` is where catching up starts; `done` are the stretches of time that have run, in order."""

    def __init__(self, path: str, name: str) -> None:
        self.path = path
        self._name = name
        self._folder = os.path.dirname(path)
        self.since: datetime | None = None
        self.done: list[tuple[datetime, datetime]] = []
        self.schedule: Mapping[str, str | None] | None = None
        self.given: str | None = None  # the digests of `settings_digest`
        self.effective: str | None = None
        self.upgraded: datetime | None = None  # of a ledger of the first release: when another first took it over
        self.has_siblings = False  # whether it is new, beside ledgers of other settings

    @contextmanager
    def held(self, *, wait: bool) -> Iterator[bool]:
        """Read it, and keep other schedulers out. Gives False if one has it and `wait` is off."""
        atomic.make_folder(self._folder)
        with Locks(os.path.join(self._folder, ".lock")) as locks:
            key = os.path.basename(self.path)
            with locks.hold(key) if wait else nullcontext():
                if is_ours := wait or locks.acquire(key):
                    self.read()
                yield is_ours

    def read(self) -> None:
        if not os.path.exists(self.path):
            self.since, self.done = None, []
            return
        try:
            with open(self.path, "rb") as file:
                content = json.load(file)
            if content["format"] > FORMAT:
                raise StoreError(f"{shown(self.path)} was written by a newer release. Upgrade dbnd_like.")
            self.since = content["since"] and _moment(content["since"])
            self.done = sorted((_moment(start), _moment(end)) for start, end in content["done"])
            self.schedule, self.effective = content.get("schedule"), content.get("effective")
            self.given = self.given or content.get("given")
            self.upgraded = content.get("upgraded") and _moment(content["upgraded"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            advice = "Restore it, or delete it to start again from the last complete interval."
            raise StoreError(f"cannot read {shown(self.path)}: {error}. {advice}") from None

    def take_over(self, old: Ledger, now: datetime, *, dry_run: bool) -> None:
        """Start from a ledger of the first release, which does not say with which settings it ran.

        So what it has run counts for all settings. What it has yet to run is due only for those that come soon after
        the upgrade: settings that are first used months later have not missed all that time.
        """
        if os.path.exists(self.path) or not os.path.exists(old.path):
            return
        old.read()
        self.done = old.done
        if now - (old.upgraded or now) < _UPGRADE_TIME:
            self.since = old.since
        if old.upgraded is None and not dry_run:
            old.upgraded = now
            old.save()

    def gap(self, start: datetime) -> tuple[datetime, datetime | None]:
        """The first stretch from `start` on that has not run. The last of them has no end."""
        for begun, ended in self.done:
            if begun > start:
                return start, begun
            start = max(start, ended)
        return start, None

    def add(self, start: datetime, end: datetime) -> None:
        merged: list[tuple[datetime, datetime]] = []
        for begun, ended in sorted([*self.done, (start, end)]):
            if merged and begun <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(ended, merged[-1][1])
            else:
                merged.append((begun, ended))
        self.done = merged
        self.save()

    def save(self) -> None:
        content = {"format": FORMAT, "name": self._name, "since": self.since, "done": self.done}
        more = {"schedule": self.schedule, "given": self.given, "effective": self.effective, "upgraded": self.upgraded}
        content |= {key: value for key, value in more.items() if value}
        try:
            text = json.dumps(content, indent=1, default=datetime.isoformat)
            atomic.write_file(self.path, f"{text}\n".encode(), durable=True)
        except OSError as error:
            raise StoreError(f"cannot write {shown(self.path)}: {error.strerror}. Make room, or fix access.") from None


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)

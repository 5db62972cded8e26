"""Which intervals of a schedule have run. It is the user's data: deleting the store does not make them run again."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any

from dbnd_like.config.project import Project
from dbnd_like.connectors.documents import shown
from dbnd_like.errors import StoreError
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.store.locks import Locks
from targets import durable

FORMAT = 1
_LOCK_POLL_SECONDS = 0.2


class Ledger:
    """`since` is where catching up starts; `done` are the stretches of time that have run, in order."""

    def __init__(self, project: Project, name: str, identity: Mapping[str, Any]) -> None:
        digest = text_digest(json.dumps(identity, sort_keys=True, default=str))[:12]
        self._name = name
        self._folder = os.path.join(project.data_folder, "schedules")
        self.path = os.path.join(self._folder, "{}-{}.json".format(re.sub(r"[^\w-]", "_", name)[:60], digest))
        self.since: datetime | None = None
        self.done: list[tuple[datetime, datetime]] = []

    @contextmanager
    def held(self, *, wait: bool) -> Iterator[bool]:
        """Read it, and keep other schedulers out. Gives False if one has it and `wait` is off."""
        durable.make_folder(self._folder)
        with closing(Locks.open(os.path.join(self._folder, ".lock"))) as locks:
            key = os.path.basename(self.path)
            while not locks.acquire(key):
                if not wait:
                    yield False
                    return
                time.sleep(_LOCK_POLL_SECONDS)
            try:
                self.read()
                yield True
            finally:
                locks.release(key)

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
        except (OSError, ValueError, KeyError, TypeError) as error:
            advice = "Restore it, or delete it to start again from the last complete interval."
            raise StoreError(f"cannot read {shown(self.path)}: {error}. {advice}") from None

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
        try:
            durable.write_file(self.path, f"{json.dumps(content, indent=1, default=datetime.isoformat)}\n".encode())
        except OSError as error:
            raise StoreError(f"cannot write {shown(self.path)}: {error.strerror}. Make room, or fix access.") from None


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)

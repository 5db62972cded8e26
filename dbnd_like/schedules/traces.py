"""What the steps of each finished interval were given, for `--recheck`. They lie in a folder beside the ledger."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from dbnd_like.errors import StoreError, shown
from dbnd_like.runner.recheck import Step, Trace
from targets.fs import atomic

_FORMAT = 1
_MOST_KEPT = 2000


class Traced(NamedTuple):
    execution_time: datetime
    trace: Trace


class Traces:
    def __init__(self, ledger_path: str) -> None:
        self._folder = ledger_path.removesuffix(".json")

    def read(self, start: datetime) -> Traced | None:
        """None also for one that is damaged, since no step is repeated for want of a trace."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError), open(self._path(start), "rb") as file:
            content = json.load(file)
            if content["format"] == _FORMAT:
                calls = content["calls"].items()
                trace = {call: {job: Step(*step) for job, step in steps.items()} for call, steps in calls}
                return Traced(datetime.fromisoformat(content["execution_time"]), trace)
        return None

    def write(self, start: datetime, traced: Traced) -> None:
        content = {"format": _FORMAT, "execution_time": traced.execution_time.isoformat(), "calls": traced.trace}
        try:
            # They hold small results, and mean nothing to another checkout.
            if not os.path.exists(ignore := os.path.join(self._folder, ".gitignore")):
                os.makedirs(self._folder, 0o700, exist_ok=True)
                atomic.write_file(ignore, b"*\n")
            atomic.write_file(self._path(start), json.dumps(content).encode())
        except OSError as error:
            raise StoreError(
                f"cannot write in {shown(self._folder)}: {error.strerror}. Make room, or fix access."
            ) from None

    def prune(self, keep_from: datetime) -> None:
        """Drop the oldest of very many, but none that starts at `keep_from` or later."""
        with suppress(OSError):
            names = sorted(name for name in os.listdir(self._folder) if name.endswith(".json"))
            for name in names[:-_MOST_KEPT]:
                if (path := os.path.join(self._folder, name)) < self._path(keep_from):
                    os.unlink(path)

    def _path(self, start: datetime) -> str:
        return os.path.join(self._folder, f"{start.astimezone(UTC):%Y%m%dT%H%M%S}.json")

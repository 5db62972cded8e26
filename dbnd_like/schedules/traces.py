"""What the steps of each finished interval were given, for `--recheck`. They lie in a folder beside the ledger."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from dbnd_like.runner.recheck import Step, Trace
from dbnd_like.schedules.interval_files import IntervalFiles

_FORMAT = 1


class Traced(NamedTuple):
    execution_time: datetime
    trace: Trace


class Traces:
    def __init__(self, ledger_path: str) -> None:
        self._files = IntervalFiles(ledger_path.removesuffix(".json"), _FORMAT)

    def read(self, start: datetime) -> Traced | None:
        """None also for one that is damaged, since no step is repeated for want of a trace."""
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            if content := self._files.read(start):
                calls = content["calls"].items()
                trace = {call: {job: Step(*step) for job, step in steps.items()} for call, steps in calls}
                return Traced(datetime.fromisoformat(content["execution_time"]), trace)
        return None

    def write(self, start: datetime, traced: Traced) -> None:
        self._files.write(start, {"execution_time": traced.execution_time.isoformat(), "calls": traced.trace})

    def prune(self, keep_from: datetime) -> None:
        self._files.prune(keep_from)

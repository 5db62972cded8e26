"""Files that one job writes and a later one reads or replaces, with no edge to keep the two in order.

The items of fan-outs are left out: each flows to the end by itself, and is meant to.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator

from dbnd_like.observe import dependencies as kinds
from dbnd_like.runner.hidden.states import Observed
from dbnd_like.runner.jobs import Job
from dbnd_like.store.records import files_of, is_of_files

_OF_A_FILE = (kinds.READ, kinds.EXISTS, kinds.STATUS, kinds.PERMITTED, kinds.PROBED)
_OF_A_FOLDER = (kinds.READ_TREE, kinds.LISTED, kinds.MATCHED)
Name = tuple[str, bool]  # a path, and whether it stands for all within it too


class FileTraffic:
    def __init__(self, state_of: Callable[[str, str], str]) -> None:
        self._state_of = state_of
        self._writers: dict[Name, dict[Job, float]] = {}  # with when each ended; 0 if it was reused
        self._loggers: dict[str, list[Job]] = {}
        self._readers: dict[Name, list[tuple[Job, Observed]]] = {}

    def writers_for(self, job: Job, observed: Observed) -> dict[Job, float]:
        """The earlier jobs that have written what this one read, other than its inputs."""
        if not self._writers:
            return {}
        found = {}
        for name in _read_by(job, observed):
            writers = self._writers.get(name, {})
            found.update({one: writers[one] for one in writers if _comes_before(one, job) and one not in job.inputs})
        return found

    def loggers_for(self, job: Job, observed: Observed) -> list[tuple[Job, str]]:
        """The earlier jobs that add lines to a log which this one read, each with that log."""
        logs = [name for name, _ in _read_by(job, observed) if name in self._loggers] if self._loggers else ()
        return [(one, log) for log in logs for one in self._loggers[log] if one.call.index < job.call.index]

    def has_read_too_soon(self, job: Job, observed: Observed) -> bool:
        """For one that has just run."""
        return any(ended > job.started for ended in self.writers_for(job, observed).values()) and self._differs(
            job, observed
        )

    def add(self, job: Job, observed: Observed, *, is_reused: bool) -> list[Job]:
        """Note what a job has read and written. Gives the later jobs that have read too soon."""
        early = []
        for kind, log, _ in observed:
            if kind == kinds.LOGGED:
                self._loggers.setdefault(log, []).append(job)
        for name in _written(observed):
            self._writers.setdefault(name, {})[job] = 0.0 if is_reused else time.time()
            if not is_reused and (readers := self._readers.get(name)):
                undone = [one for one, seen in readers if _comes_before(job, one) and self._differs(one, seen)]
                self._readers[name] = [reader for reader in readers if reader[0] not in undone]
                early += undone
        for name in _read_by(job, observed):
            self._readers.setdefault(name, []).append((job, observed))
        return early

    def _differs(self, job: Job, observed: Observed) -> bool:
        """Its input files are in its key, which is made anew."""
        read = [entry for entry in observed if _counts(entry[0], job)]
        has_inputs = any(map(is_of_files, (job.arguments or {}).values()))
        return has_inputs or any(self._state_of(kind, name) != state for kind, name, state in read)


def _comes_before(first: Job, second: Job) -> bool:
    return first.call.index < second.call.index and not (first.path and second.path)


def _counts(kind: str, job: Job) -> bool:
    """A job that has no other effect can write its file again, after an earlier one has replaced it."""
    if kind == kinds.WROTE:
        return job.record is not None and not job.record.volatile
    return kind in _OF_A_FILE or kind in _OF_A_FOLDER


def _read_by(job: Job, observed: Observed) -> Iterator[Name]:
    for kind, name, _ in observed:
        if _counts(kind, job):
            is_pattern = "*" in name or "?" in name
            yield (os.path.dirname(name.partition("*")[0]) if is_pattern else name), kind in _OF_A_FOLDER
    for entry in (job.arguments or {}).values():
        yield from ((name, False) for name in files_of(entry))


def _written(observed: Observed) -> Iterator[Name]:
    for kind, name, _ in observed:
        if kind in (*kinds.WRITTEN, kinds.LOGGED):
            yield name, False
            while name and name != os.path.dirname(name):
                yield name, True
                name = os.path.dirname(name)

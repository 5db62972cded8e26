"""Finding a job's record, or else locking its key, so that no two jobs or runs compute the same thing at once."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from dbnd_like.errors import DbndError
from dbnd_like.graph.definitions import Task
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.keys import Keyed, Keys
from dbnd_like.runner.reuse import Reuse
from dbnd_like.runner.state import RunState
from dbnd_like.store.records import Record

_JOBS_AHEAD = 16  # of a shared store
_KEYS_AHEAD = 128  # of a local one
_SINGLE_READS = 8  # of a task, before any are read ahead


class Lookup:
    def __init__(self, state: RunState, keys: Keys, reuse: Reuse) -> None:
        self.locked: dict[str, list[Job]] = {}  # the keys that this run is computing, and the jobs that wait for each
        self._state = state
        self._store = state.store
        self._keys = keys
        self._find = reuse.find
        if state.options.keep:
            from dbnd_like.runner.keeping import Keeper

            self._find = Keeper(state, reuse).find
        self._last_keys = reuse.last_keys
        self._last_missed = False
        self._counts: dict[str, int] = {}  # by task, how many of its jobs were looked up
        self._expected: dict[str, list[str]] = {}  # by task, the keys of its last run
        self._prefetched: set[Job] = set()
        self._read_files: set[Task[..., Any]] = set()  # tasks whose keys cost too much to make twice

    def find_or_lock(self, job: Job, keyed: Keyed) -> tuple[Record | None, str]:
        """As `Reuse.find`. After a miss the key is in `locked`, unless another run has it or this is a dry run.

        A miss counts only under the lock. Hits and misses come in rows, so after a miss the lock is taken first.
        """
        if self._store.blobs.is_shared:
            self._prefetch(job)
        else:
            self._read_ahead(keyed.identity.name)
        if not self._last_missed:
            found = self._find(job, keyed)
            if found[0] is not None or self._state.options.dry_run:
                return found
        if self._store.lock(keyed.key):
            self.locked[keyed.key] = []
        self._last_missed = False
        try:
            found = self._find(job, keyed)
            self._last_missed = found[0] is None
        finally:
            if not self._last_missed and keyed.key in self.locked:
                self.unlock(keyed.key)
        return found

    def unlock(self, key: str) -> None:
        self._store.unlock(key)
        for job in self.locked.pop(key):
            self._state.requeue(job)

    def close(self) -> None:
        for key in self.locked:
            self._store.unlock(key)

    def _read_ahead(self, task: str) -> None:
        """While jobs are reused, their keys tend to be those of the last run, in the same order."""
        count = self._counts[task] = self._counts.get(task, -1) + 1
        if count % _KEYS_AHEAD == _SINGLE_READS and not self._last_missed:
            if task not in self._expected:
                self._expected[task] = list(self._last_keys.of(task).values())
            self._store.read_ahead(self._expected[task][count : count + _KEYS_AHEAD])

    def _prefetch(self, current: Job) -> None:
        """Ask a shared store about the next few jobs, so that their round trips overlap. Each is keyed again later."""
        schedule = self._state.schedule
        self._prefetched.discard(current)
        for job in schedule.upcoming(_JOBS_AHEAD):
            if job not in self._prefetched and self._is_worth_prefetching(job) and not schedule.verdict(job):
                self._prefetched.add(job)
                with suppress(DbndError):  # it is met again when the job begins
                    keyed = self._keys.of(job, schedule)
                    self._store.expect(keyed.key)
                    if keyed.sources:
                        self._read_files.add(job.call.definition)

    def _is_worth_prefetching(self, job: Job) -> bool:
        call = job.call
        return not call.control and call.options.cache is not False and call.definition not in self._read_files

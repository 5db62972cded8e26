"""Asking a shared store about the next few jobs at once, so that their round trips overlap."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError

if TYPE_CHECKING:
    from dbnd_like.runner.jobs import Job
    from dbnd_like.runner.keys import Keys
    from dbnd_like.runner.schedule import Schedule
    from dbnd_like.store.local import Store

_AHEAD = 16


class Lookahead:
    """Its keys are only hints: each job is keyed again when it begins."""

    def __init__(self, store: Store, keys: Keys) -> None:
        self._store = store
        self._keys = keys
        self._seen: set[Job] = set()
        self._read_files: set[Any] = set()  # tasks whose keys cost too much to make twice

    def before(self, job: Job, schedule: Schedule) -> None:
        self._seen.discard(job)
        for one in schedule.upcoming(_AHEAD):
            if one not in self._seen and self._is_worth_it(one) and not schedule.verdict(one):
                self._seen.add(one)
                with suppress(DbndError):  # it is met again when the job begins
                    keyed = self._keys.of(one, schedule)
                    self._store.expect(keyed.key)
                    if keyed.sources:
                        self._read_files.add(one.call.definition)

    def _is_worth_it(self, job: Job) -> bool:
        call = job.call
        return not call.control and call.options.cache is not False and call.definition not in self._read_files

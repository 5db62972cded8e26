"""Equal calls in one run. They share an execution only if the task was seen to leave nothing to chance."""

from __future__ import annotations

from collections import Counter

from dbnd_like.observe.dependencies import CHANCE
from dbnd_like.runner.hidden.lines import Place
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.schedule import Schedule


class Twins:
    def __init__(self) -> None:
        self._firsts: dict[str, Job] = {}
        self._counts: Counter[str] = Counter()
        self._own_keys: dict[tuple[str, Place], str] = {}

    def known_key(self, job: Job, key: str) -> str:
        """The key that the job went by before, if it is begun again."""
        return self._own_keys.get((key, (job.call, job.path)), key) if self._own_keys else key

    def first_with(self, job: Job, key: str, schedule: Schedule) -> Job | None:
        """The job that had this key first, if that is another."""
        first = self._firsts.setdefault(key, job)
        if first.call is job.call and first.path == job.path:
            return None
        return schedule.jobs.get((first.call, first.path), first)

    def own_key(self, job: Job, key: str) -> str:
        """By its number among its twins, so that it keeps its result from run to run."""
        self._counts[key] += 1
        own = self._own_keys[key, (job.call, job.path)] = f"{key}-{self._counts[key]}"
        return own


def twin_number(key: str) -> str:
    """Empty for the first job with a key."""
    return key.partition("-")[2]


def is_deterministic(job: Job) -> bool:
    record = job.record
    return record is not None and not record.volatile and all(kind != CHANCE for kind, _, _ in record.observed)

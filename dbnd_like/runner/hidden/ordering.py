"""Who waits for whom. A topic is some state; jobs that need it wait for earlier calls known to change it."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable

from dbnd_like.graph.nodes import Call
from dbnd_like.runner.jobs import UNFINISHED, Job
from dbnd_like.runner.schedule import Schedule


class Ordering:
    def __init__(self) -> None:
        self._calls: dict[object, list[Call]] = {}
        self._members: set[tuple[object, Call]] = set()
        self._schedule: Schedule | None = None
        self._over: dict[object, int] = {}  # how many of a topic's first calls have no unfinished job
        self._unfinished: dict[Call, Job] = {}  # of each call, the job that was last seen to keep it from being over

    def __bool__(self) -> bool:
        return bool(self._calls)

    def topics(self) -> Collection[object]:
        return self._calls

    def calls(self, topic: object) -> Collection[Call]:
        return self._calls.get(topic, ())

    def add(self, topic: object, calls: Iterable[Call]) -> None:
        for call in calls:
            if (topic, call) not in self._members:
                self._members.add((topic, call))
                insort(self._calls.setdefault(topic, []), call, key=_index)
                self._over.pop(topic, None)

    def has_before(self, topic: object, call: Call) -> bool:
        return topic in self._calls and self._calls[topic][0].index <= call.index

    def blocker(self, job: Job, topic: object, schedule: Schedule, excused: Collection[object] = ()) -> Job | None:
        """The nearest earlier job, so that each wakes only the next. The calls of `excused` tasks hold up nobody."""
        if schedule is not self._schedule:
            self._schedule, self._over, self._unfinished = schedule, {}, {}
        calls = self._calls.get(topic, ())
        is_own_topic = job.path and (topic, job.call) in self._members and job.call.definition not in excused
        if is_own_topic and (previous := schedule.unfinished_before(job)):
            return previous
        end, start = bisect_left(calls, job.call.index, key=_index), self._over.get(topic, 0)
        while start < end and not self._unfinished_of(calls[start], schedule):
            start += 1
        self._over[topic] = start
        for place in reversed(range(start, end)):
            if calls[place].definition not in excused and (found := self._unfinished_of(calls[place], schedule)):
                return found
        return None

    def _unfinished_of(self, call: Call, schedule: Schedule) -> Job | None:
        last = self._unfinished.get(call)
        if last and last.status in UNFINISHED:
            return last
        spreaders, holders = schedule.below(call, ())
        for job in (*spreaders, *reversed(holders)):
            if job.status in UNFINISHED:
                self._unfinished[call] = job
                return job
        return None


def _index(call: Call) -> int:
    return call.index

"""How far each task with many calls has got: done, failed, rate and time left."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from dbnd_like.graph.nodes import Call
from dbnd_like.reports.text import duration
from dbnd_like.runner.jobs import BROKEN, DONE, Job
from dbnd_like.runner.schedule import Path

_WIDTH = 20
_MOST_BARS = 5
_RATE_WINDOW = 1000  # the rate is that of so many of the last calls


class Bar(NamedTuple):
    name: str
    done: int
    failed: int
    total: int | None  # None while a generator has not said how many items it has
    rate: float  # calls a second; those that were reused do not count

    @property
    def share(self) -> float | None:
        return (self.done + self.failed) / self.total if self.total else None

    @property
    def numbers(self) -> str:
        parts = [
            f"{self.done:,}/{self.total:,} done" if self.total else f"{self.done:,} done",
            f"{self.failed:,} failed",
        ]
        if self.rate:
            parts.append(_rate_text(self.rate))
            if self.total and (left := self.total - self.done - self.failed):
                parts.append(f"{duration(left / self.rate)} left")
        return ", ".join(parts)

    @property
    def text(self) -> str:
        picture = "" if self.share is None else f"[{'#' * int(self.share * _WIDTH):-<{_WIDTH}}] "
        return f"{self.name} {picture}{self.numbers}"


def _rate_text(rate: float) -> str:
    count, unit = (rate, "s") if rate >= 1 else (rate * 60, "min") if rate >= 1 / 60 else (rate * 3600, "h")
    return f"{count:,.0f}/{unit}" if count >= 10 else f"{count:.1f}/{unit}"


class _Tally:
    """The jobs of one task. A job that is run again counts once."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.name = calls[0].name if len(calls) == 1 else calls[0].definition.name
        self.axes = Counter(call.axes for call in calls)
        self.ended: set[tuple[Call, Path]] = set()
        self.failed: set[tuple[Call, Path]] = set()
        self.times: deque[float] = deque(maxlen=_RATE_WINDOW + 1)  # the first start, then each end


class _Spread:
    """The items of one call that fans out."""

    def __init__(self) -> None:
        self.open: dict[Path, Job] = {}
        self.sizes: dict[Path, int] = {}  # of its jobs that have finished
        self.items = 0


class Bars:
    """The loop's thread tells it of jobs, and any thread may ask for the bars."""

    def __init__(self, calls: Sequence[Call]) -> None:
        by_task: dict[object, list[Call]] = {}
        for call in calls:
            if not call.hidden:
                by_task.setdefault(call.definition, []).append(call)
        self._tallies = {task: _Tally(own) for task, own in by_task.items() if len(own) > 1 or own[0].axes}
        self._spreads = {call: _Spread() for call in calls if call.fans_out}

    def started(self, job: Job) -> None:
        if job.items is not None:
            self._spreads[job.call].open[job.path] = job
        if (tally := self._tally_of(job)) and not tally.times:
            tally.times.append(time.monotonic())

    def finished(self, job: Job) -> None:
        if job.items is not None:
            spread = self._spreads[job.call]
            spread.items += len(job.items) - spread.sizes.get(job.path, 0)
            spread.sizes[job.path] = len(job.items)
            spread.open.pop(job.path, None)
        if tally := self._tally_of(job):
            tally.ended.add(place := (job.call, job.path))
            (tally.failed.add if job.status in BROKEN else tally.failed.discard)(place)
            if job.attempts and (job.failure or job.status in DONE):
                tally.times.append(time.monotonic())

    def current(self, *, has_ended: bool = False) -> list[Bar]:
        """Of the tasks that have run anything. Those that are through give way to the others."""
        bars = [self._bar(tally, has_ended) for tally in self._tallies.values() if tally.times]
        return ([bar for bar in bars if bar.share != 1] or bars[-1:])[:_MOST_BARS]

    def _tally_of(self, job: Job) -> _Tally | None:
        is_counted = not job.call.hidden and len(job.path) == len(job.call.axes)
        return self._tallies.get(job.call.definition) if is_counted else None

    def _bar(self, tally: _Tally, has_ended: bool) -> Bar:
        failed, ended = len(tally.failed), len(tally.ended)
        sizes = [(self._expected(axes), count) for axes, count in tally.axes.items()]
        known = [size * count for size, count in sizes if size is not None]
        total = max(round(sum(known)), ended) if len(known) == len(sizes) else None
        seconds = (tally.times[-1] if has_ended or total == ended else time.monotonic()) - tally.times[0]
        return Bar(tally.name, ended - failed, failed, total, (len(tally.times) - 1) / seconds if seconds else 0)

    def _expected(self, axes: Sequence[Call]) -> float | None:
        """How many items there will be. Generators that have not said are taken to be like those that have."""
        total = 1.0
        for spread in (self._spreads[axis] for axis in axes):
            told = [job.total_items for job in list(spread.open.values()) if job.total_items]
            if not (count := len(spread.sizes) + len(told)):
                return None
            total *= (spread.items + sum(told)) / count
        return total

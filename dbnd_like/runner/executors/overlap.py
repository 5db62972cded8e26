"""Calls that go on in the main process beside the loop's thread: async ones on the event loop, others on threads.

They share the folder, the environment, libraries' settings and the global generators with each other, and with the
task that the loop's thread runs. That is harmless between *calm* works, which need none of these to be set for them.
Any other runs only beside its equals: their surroundings are installed before the first, and put back after the last.
Work that is known to change its surroundings runs alone.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from dbnd_like.observe.watch import Watch
from dbnd_like.runner.executors.pool import Result
from dbnd_like.runner.executors.submission import CannotLeave, Event, Landing, Submission, is_calm
from dbnd_like.runner.executors.thread_pool import ThreadPool
from dbnd_like.runner.hidden.around import Around, Given
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.work import Item, Outcome, Site, Steps, Work, perform, timed_out
from targets.fs.locks import wait_until

if TYPE_CHECKING:
    from dbnd_like.runner.event_loop import Awaited

_MOST_THREADS = 1 << 20  # the limits of each task are the loop's to keep
_CLEAN_UP_SECONDS = 1.0


class _Flight:
    __slots__ = ("awaited", "deadline", "is_alone", "steps", "work")

    def __init__(self, work: Work, is_alone: bool) -> None:
        self.work = work
        self.is_alone = is_alone
        self.steps: Steps | None = None
        self.awaited: Awaited | None = None
        self.deadline = math.inf


class Overlap:
    """Only the loop's thread calls it. That thread also loads and saves for async calls, so that those only await."""

    def __init__(self, site: Site, post: Callable[[Event], None], report: Callable[[Work, Item | Outcome], None]):
        self._site = site
        self._post = post
        self._report = report
        self._flights: dict[int, _Flight] = {}
        self._waiting: deque[Submission] = deque()  # for calls in other surroundings to end
        self._installed: Given | None = None  # the surroundings of the flights, unless they are calm
        self._is_alone = False  # whether the one flight must stay so
        self._restore = ExitStack()
        self._threads: ThreadPool | None = None
        self._disturbing: set[str] = set()  # tasks that were seen to change what their neighbours find
        self._has_met_conflict = False

    def holds(self, work: Work) -> bool:
        return bool(self._threads and self._threads.holds(work))

    @property
    def has_installed(self) -> bool:
        """Whether the last call to land will put surroundings back, which only the loop's own thread can do."""
        return self._installed is not None

    def leaves_room_for(self, work: Work) -> bool:
        """Whether the loop's thread can run it now."""
        # A generator that no hidden state reaches, as that of `branch`, goes on feeding calls in any surroundings.
        is_feeding = work.given is None and work.task.signature.fans_out
        is_at_home = is_feeding or (self._installed is None and is_calm(work))
        fits = not self._flights or (is_at_home and not self._is_alone)
        self._has_met_conflict |= not fits
        return fits

    def submit(self, submission: Submission) -> None:
        """Begin work, or resume it. Where calls have to take turns, they gather first, so that few turns are needed."""
        if self._joins(submission.work) and (self._flights or not self._has_met_conflict):
            self._start(submission)
        else:
            self._waiting.append(submission)

    def attend(self) -> bool:
        """The loop has nothing else to do. Stop what is overdue, and start what has waited, if there is any."""
        now = time.monotonic()
        overdue = [flight for flight in self._flights.values() if flight.deadline <= now]
        for flight in overdue:
            self._time_out(flight, now)
        count = len(self._waiting)
        for _ in range(count):
            submission = self._waiting.popleft()
            (self._start if self._joins(submission.work) else self._waiting.append)(submission)
        return bool(overdue) or len(self._waiting) < count

    @property
    def next_deadline(self) -> float:
        return min([flight.deadline for flight in self._flights.values()], default=math.inf)

    def close(self) -> None:
        """Keep what has just ended. Cancel the rest, and give it a moment to clean up."""
        with self._restore:
            if self._threads:
                self._threads.close()
            flights = [flight for flight in self._flights.values() if flight.awaited]
            stopped = [flight.awaited for flight in flights if flight.awaited and not flight.awaited.has_ended]
            for awaited in stopped:
                awaited.cancel(InterruptedError("the run has ended"))
            with suppress(TimeoutError):
                wait_until(lambda: all(awaited.has_ended for awaited in stopped), _CLEAN_UP_SECONDS)
            for flight in flights:
                if flight.awaited not in stopped:
                    self._advance(flight)
                elif flight.steps:
                    flight.steps.close()
                    flight.steps = None

    def _joins(self, work: Work) -> bool:
        if not self._flights:
            return True
        return not (self._is_alone or self._goes_alone(work)) and self._installed == _surroundings(work)

    def _goes_alone(self, work: Work) -> bool:
        if work.task.name in self._disturbing or (work.given and not work.given.may_overlap):
            return True
        return not work.options.concurrency or (work.task.signature.fans_out and not is_calm(work))

    def _start(self, submission: Submission) -> None:
        work, code = submission
        self._is_alone = self._goes_alone(work)
        if not self._flights and not self._is_alone and (given := _surroundings(work)):
            watch = Watch(self._site.project, self._site.store.files, self._site.store.folder)
            streams = [stream for stream in given.streams if not stream.argument]
            self._restore.enter_context(Around(given._replace(streams=streams), watch, {}, code))
            self._installed = given
        flight = self._flights[work.id] = _Flight(work, self._is_alone)
        if work.given and work.given.streams and not self._is_alone:
            # Were each to put the generators in place, it would hide that another has drawn.
            streams = [stream._replace(state=None) for stream in work.given.streams]
            work = work._replace(given=work.given._replace(streams=streams))
        if work.task.signature.is_async:
            flight.steps = perform(work, self._site, code, is_labelled=bool(work.options.concurrency))
            self._advance(flight)
        else:
            self._threads = self._threads or ThreadPool(self._site, RunOptions(jobs=_MOST_THREADS), self._from_thread)
            self._threads.submit(Submission(work, code))

    def _advance(self, flight: _Flight) -> None:
        """Take an async call to its coroutine, or from there to its end."""
        if flight.steps is None:  # it was given up
            return
        try:
            step = next(flight.steps)
        except StopIteration as stop:
            return self._land(flight, stop.value)
        assert not isinstance(step, Item)
        flight.awaited = step
        if flight.work.options.timeout is not None:
            flight.deadline = time.monotonic() + flight.work.options.timeout
        step.start(partial(self._post, Landing(self._advance, flight)))

    def _time_out(self, flight: _Flight, now: float) -> None:
        """A coroutine that blocks the event loop, or ignores its cancellation, is left behind."""
        assert flight.awaited is not None
        if flight.awaited.is_cancelled:
            self._advance(flight)
        else:
            flight.awaited.cancel(timed_out(flight.work))
            flight.deadline = now + _CLEAN_UP_SECONDS if flight.awaited.is_cancelled else math.inf

    def _from_thread(self, submission: Submission, result: Result) -> None:
        assert not isinstance(result, CannotLeave)
        self._post(Landing(self._land, self._flights[submission.work.id], result))

    def _land(self, flight: _Flight, result: Item | Outcome) -> None:
        work, flight.steps = flight.work, None
        del self._flights[work.id]
        if not self._flights:
            self._installed = None
            self._restore.close()
        if type(result) is Outcome and not flight.is_alone and _has_disturbed(work.given, result):
            self._disturbing.add(work.task.name)
            result = result._replace(is_void=True)
        self._report(work, result)


def _surroundings(work: Work) -> Given | None:
    return None if is_calm(work) else work.given


def _has_disturbed(given: Given | None, outcome: Outcome) -> bool:
    """Whether this call, or one beside it, changed what all of them share. Nobody can tell which."""
    if outcome.is_void or not given:
        return outcome.is_void
    seeded = {stream.name for stream in given.streams if stream.state}
    changed = [key for key, value in outcome.left.settings.items() if given.settings.get(key, given) != value]
    return not seeded.isdisjoint(outcome.left.drawn) or bool(outcome.left.generators or changed)

"""The one run loop: what to do next. What becomes of a single job is for `lifecycle` to say.

State
-----
A job that has not finished is in one of these places:

    waiting     the schedule         for its inputs, or for another job that has to go first
    ready       the schedule         in item order
    delayed     `RunState.timers`    for a retry's delay, or for another run to finish the same key
    held        `Limits`             for the `concurrency` or the `rate` of its task
    locked out  `Lookup`             for an equal job of this run
    unstarted   `_unstarted`         a generator that is ready, put off while others are open
    running     the executor         counted in `_busy`
    suspended   `_suspended`         a generator that has given an item; it takes up no capacity

Only the loop's thread changes any of this. Other threads put events on one queue: an item or an outcome from the
executor, or a function to call, such as for a retry. Waiting on that queue is how the loop sleeps. While
the loop's thread runs a long task, a `StandIn` takes the results in its place, and begins nothing.

Policy
------
Each turn does the first of these that it can:

1. Bring a new pass up to date, so that every event finds its job (see `passes`).
2. Stop, if the run is cancelled or a failure stops it.
3. Begin a held job whose turn has come. Were it to wait for all results, many calls would idle together.
4. Take an event, or else make a delayed job ready. Results come before new work: they make jobs ready, or stop the run.
5. Begin a ready job, if the executor has room. Many end at once: reused, skipped, or steps of flow control.
6. Start or resume a generator, the innermost first. As this waits until no other job is ready, one item flows to the
   end before the next is made. That bounds how far generators run ahead, and how many are open at once.
7. Run a task that has to stay in this thread. It blocks the loop, so the workers are given theirs first.
8. Wait for an event or a timer. With nothing running, delayed or held, the run is over.
"""

from __future__ import annotations

import heapq
import time
from functools import partial
from queue import Empty, SimpleQueue

from dbnd_like.errors import DbndError
from dbnd_like.graph.nodes import Call
from dbnd_like.runner.executors.placement import Placement
from dbnd_like.runner.executors.submission import Event, Landing, is_calm
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.lifecycle import Attempt, Lifecycle
from dbnd_like.runner.schedule import Path
from dbnd_like.runner.stand_in import StandIn
from dbnd_like.runner.state import RunState
from dbnd_like.runner.work import Item, Outcome, Site, Work

_LONGEST_WAIT = 0.5  # a cluster may have grown, and a signal may have gone to another thread
_BEFORE_FLUSH = 0.02  # results that come quicker than this share a commit


class Loop:
    def __init__(self, state: RunState, lifecycle: Lifecycle, site: Site, events: SimpleQueue[Event]) -> None:
        self._state = state
        self._lifecycle = lifecycle
        self._stand_in = StandIn(self._take_results)
        self._executor = Placement(state.options, site, events.put, self._stand_in)
        self._events = events
        self._busy = 0
        self._suspended: list[Attempt] = []
        self._unstarted: list[tuple[int, Path, int, Job]] = []  # a heap, deepest first

    def run(self) -> None:
        state, events, executor, timers = self._state, self._events, self._executor, self._state.timers
        limits = self._lifecycle.limits
        while True:
            if state.is_behind:
                self._lifecycle.catch_up()
            elif state.is_cancelled or state.is_stopping:
                return
            elif limits.gates and (job := limits.release(self._has_room_for)):
                if state.schedule.owns(job):
                    self._begin(job)
            elif not events.empty():
                self._handle(events.get())
            elif timers and timers[0][0] <= time.monotonic():
                state.requeue(heapq.heappop(timers)[2])
            elif (has_room := self._busy < executor.capacity) and (job := state.schedule.pop()):
                if job.items is not None and self._suspended:
                    heapq.heappush(self._unstarted, (-len(job.path), job.path, next(state.serials), job))
                else:
                    self._begin(job)
            elif has_room and (self._suspended or self._unstarted):
                self._advance_generator()
            elif not self._busy and not timers and not limits:
                return
            elif not executor.run_deferred():
                self._wait()

    def close(self) -> None:
        """Stop what is running, and keep what has just succeeded."""
        self._stand_in.close()
        self._executor.close()
        while not self._events.empty():
            event = self._events.get()
            is_success = isinstance(event, tuple) and type(event[1]) is Outcome and not event[1].failure
            if is_success or type(event) is Landing:
                self._handle(event)
        self._state.timers.clear()

    def _has_room_for(self, call: Call) -> bool:
        return self._busy < self._executor.capacity or call.definition in self._executor.overlapping

    def _begin(self, job: Job) -> None:
        if attempt := self._lifecycle.begin(job):
            self._busy += 1
            try:
                self._executor.submit(attempt.work, attempt.keyed.fingerprints)
            except DbndError as error:
                self._events.put((attempt.work.id, Outcome(failure=failure_of(error, attempt.work.secrets))))

    def _advance_generator(self) -> None:
        deepest = max(self._suspended, key=lambda attempt: len(attempt.job.path), default=None)
        if deepest is None or (self._unstarted and len(self._unstarted[0][1]) > len(deepest.job.path)):
            job = heapq.heappop(self._unstarted)[3]
            if self._state.schedule.owns(job):
                self._begin(job)
        else:
            self._suspended.remove(deepest)
            self._busy += 1
            self._executor.resume(deepest.work)

    def _wait(self) -> None:
        now, timers = time.monotonic(), self._state.timers
        due = [now + _LONGEST_WAIT, self._executor.next_deadline, self._lifecycle.limits.next_time(self._has_room_for)]
        until = min([*due, timers[0][0]] if timers else due)
        if not self._take_event(min(until, now + _BEFORE_FLUSH)):
            self._state.store.flush()
            self._take_event(until)

    def _take_event(self, until: float) -> bool:
        try:
            event = self._events.get(timeout=max(0, until - time.monotonic()))
        except Empty:
            return False
        self._handle(event)
        return True

    def _take_results(self, beside: Work) -> None:
        """In the stand-in's thread. All other events go back on the queue."""
        put_off: list[Event] = []
        try:
            while not self._events.empty() and not self._state.is_behind:
                event = self._events.get()
                (self._handle if self._may_take(event, beside) else put_off.append)(event)
        except BaseException as error:
            put_off.append(partial(_raise, error))
        for event in put_off:
            self._events.put(event)

    def _may_take(self, event: Event, beside: Work) -> bool:
        if callable(event):
            return type(event) is Landing
        attempt = self._lifecycle.attempts.get(event[0])
        # An export must not be written under the folder, the variables or the settings of another task.
        return attempt is None or not attempt.job.call.exports or is_calm(beside)

    def _handle(self, event: Event) -> None:
        if callable(event):
            event()
            return
        work_id, result = event
        attempt = self._lifecycle.attempts.get(work_id)
        if attempt is None:  # from before a cancellation
            return
        self._busy -= 1
        if isinstance(result, Item):
            attempt.job.total_items = result.total
            self._state.schedule.add_item(attempt.job, result.outputs)
            self._suspended.append(attempt)
        else:
            self._lifecycle.end(attempt, result)


def _raise(error: BaseException) -> None:
    raise error

"""The one run loop: what to do next. What becomes of a single job is for `lifecycle` to say.

State
-----
A job that has not finished is in one of these places:

    waiting     the schedule         for its inputs, or for another job that has to go first
    ready       the schedule         in item order
    delayed     `RunState.timers`    for a retry's delay, or for another run to finish the same key
    locked out  `Lookup`             for an equal job of this run
    unstarted   `_unstarted`         a generator that is ready, put off while others are open
    running     the executor         counted in `_busy`
    suspended   `_suspended`         a generator that has given an item; it takes up no capacity

Only the loop's thread changes any of this. Other threads put events on one queue: an item or an outcome from the
executor, or a function to call, such as for a retry. Waiting on that queue is how the loop sleeps.

Policy
------
Each turn does the first of these that it can:

1. Bring a new pass up to date, so that every event finds its job (see `passes`).
2. Stop, if the run is cancelled or a failure stops it.
3. Take an event. Results come before new work, since they make jobs ready and may stop the run.
4. Make a delayed job ready, if its time has come.
5. Begin a ready job, if the executor has room. Many end at once: reused, skipped, or steps of flow control.
6. Start or resume a generator, the innermost first. As this waits until no other job is ready, one item flows to the
   end before the next is made. That bounds how far generators run ahead, and how many are open at once.
7. Run a task that has to stay in this thread. It blocks the loop, so the workers are given theirs first.
8. Wait for an event or a timer. With nothing running and nothing delayed, the run is over.
"""

from __future__ import annotations

import heapq
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from dbnd_like.errors import DbndError
from dbnd_like.runner.executors.placement import Event, Placement
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.lifecycle import Attempt, Lifecycle
from dbnd_like.runner.schedule import Path
from dbnd_like.runner.state import RunState
from dbnd_like.runner.work import Item, Outcome

_LONGEST_WAIT = 0.5  # a cluster may have grown, and a signal may have gone to another thread


class Loop:
    def __init__(self, state: RunState, lifecycle: Lifecycle, executor: Placement, events: SimpleQueue[Event]) -> None:
        self._state = state
        self._lifecycle = lifecycle
        self._executor = executor
        self._events = events
        self._busy = 0
        self._suspended: list[Attempt] = []
        self._unstarted: list[tuple[int, Path, int, Job]] = []  # a heap, deepest first

    def run(self) -> None:
        state, events, executor, timers = self._state, self._events, self._executor, self._state.timers
        while True:
            if state.is_behind:
                self._lifecycle.catch_up()
            elif state.is_cancelled or state.is_stopping:
                return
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
            elif not self._busy and not timers:
                return
            elif not executor.run_deferred():
                self._wait()

    def close(self) -> None:
        """Stop what is running, and keep what has just succeeded."""
        self._executor.close()
        while not self._events.empty():
            event = self._events.get()
            if isinstance(event, tuple) and type(event[1]) is Outcome and not event[1].failure:
                self._handle(event)
        self._state.timers.clear()

    def _begin(self, job: Job) -> None:
        if attempt := self._lifecycle.begin(job):
            self._busy += 1
            try:
                self._executor.submit(attempt.work, attempt.keyed.prints)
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
        self._state.store.flush()
        timers = self._state.timers
        seconds = min(_LONGEST_WAIT, timers[0][0] - time.monotonic()) if timers else _LONGEST_WAIT
        with suppress(Empty):
            self._handle(self._events.get(timeout=max(0, seconds)))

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
            self._state.schedule.add_item(attempt.job, result.outputs)
            self._suspended.append(attempt)
        else:
            self._lifecycle.end(attempt, result)

"""The one run loop.

Each turn takes a ready job and either reuses a record or hands work to the executor, whose answers come back as
events. A generator is started or resumed only when no other job is ready, and the innermost first. That bounds how
far generators run ahead, and how many are open at once.
"""

from __future__ import annotations

import heapq
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from queue import Empty
from typing import Any

from dbnd_like.config.garbage import collection_paused
from dbnd_like.config.project import Project
from dbnd_like.errors import DbndError
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.plan import Plan
from dbnd_like.observe import dependencies, hooks
from dbnd_like.observe.observer import Observer
from dbnd_like.runner import routing
from dbnd_like.runner.executors import executor_name, make_executor
from dbnd_like.runner.executors.lookahead import Lookahead
from dbnd_like.runner.exports import Exporter
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.finished import FinishedRun
from dbnd_like.runner.handle import Handle
from dbnd_like.runner.hidden.lines import Place
from dbnd_like.runner.hidden.timeline import Timeline
from dbnd_like.runner.jobs import DONE, UNFINISHED, Failure, Job, Status
from dbnd_like.runner.keys import Keyed, Keys, place_names
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.passes import Earlier, holds_blob
from dbnd_like.runner.recording import Recorder
from dbnd_like.runner.reuse import Reuse
from dbnd_like.runner.schedule import Schedule
from dbnd_like.runner.twins import Twins, is_deterministic
from dbnd_like.runner.work import Item, Outcome, Site, Work
from dbnd_like.store.local import Store
from dbnd_like.store.records import Record

_LOCK_POLL_SECONDS = 0.05
_LONGEST_PAUSE = 0.5
_PARTING_SECONDS = 0.5  # for the last writes of a run that is cancelled


class _Attempt:
    """Work that an executor has, and the job that it is for."""

    __slots__ = ("is_locked", "job", "keyed", "work")

    def __init__(self, job: Job, keyed: Keyed, work: Work, is_locked: bool) -> None:
        self.job = job
        self.keyed = keyed
        self.work = work
        self.is_locked = is_locked


class Execution(Handle):
    """A handle on a run: `run()` in this thread, or `start()` in another; then `wait`, `cancel` and `retry`."""

    def __init__(
        self,
        plan: Plan,
        project: Project,
        options: RunOptions,
        open_store: Callable[[], Store],
        listeners: Sequence[Listener] = (),
    ) -> None:
        super().__init__(plan.name)
        self.id = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        self.plan = plan
        self.project = project
        self.options = options
        self.executor_name = executor_name(options)
        self.schedule = Schedule(plan.calls)
        self.listeners = list(listeners)
        self._open_store = open_store
        self._attempts: dict[int, _Attempt] = {}
        self._suspended: list[_Attempt] = []
        self._unstarted: list[tuple[int, tuple[int, ...], int, Job]] = []  # generators, deepest first
        self._timers: list[tuple[float, int, Job]] = []
        self._locked: dict[str, list[Job]] = {}  # the keys being computed, and the equal jobs that wait for each
        self._earlier = Earlier()
        self._twins = Twins()
        self._timeline = Timeline(plan, on_threads=self.executor_name == "threads")
        self._is_behind = self._last_missed = False
        self._busy = 0
        self._serial = 0
        self._is_stopping = False

    def _undo(self, calls: Collection[Call] | None) -> None:
        self._is_stopping, over = False, set(Status) - DONE - UNFINISHED
        self._new_pass(lambda job: job.status in over and (calls is None or job.call in calls))

    def _session(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(hooks.installed())
            self.store = stack.enter_context(self._open_store())
            self.store.clear_abandoned()
            self._keys = Keys(self.project, self.store, self.plan.secrets)
            self._reuse = Reuse(self.project, self.store, self._keys, self._timeline, self.options.force)
            self._exporter = Exporter(self.project, self.store, self.id, self.plan, lambda: self.schedule)
            self._recorder = Recorder(
                self.id,
                self.store,
                self._keys,
                self._reuse,
                self._timeline,
                has_remote_workers=bool(self.options.address),
            )
            self._results = (
                routing.result_calls(self.plan) if self.store.blobs.is_shared and not self.options.dry_run else ()
            )
            self._ahead = Lookahead(self.store, self._keys) if self.store.blobs.is_shared else None
            has_timeouts = any(not call.control and call.options.timeout is not None for call in self.plan.calls)
            site = Site(self.project, self.store, Observer(self._keys.code))
            self._executor = make_executor(self.options, site, self._events.put, has_timeouts=has_timeouts)
            try:
                for listener in self.listeners:
                    listener.run_started(self)
                with collection_paused():
                    self._timeline.open(site, self._keys)
                if not self.options.dry_run:
                    stack.callback(self._timeline.close)
                self._turn_until_done()
            except BaseException:
                self.is_cancelled = True
                raise
            finally:
                self._wind_up()

    def _turn_until_done(self) -> None:
        events, executor, timers = self._events, self._executor, self._timers
        while True:
            if self._is_behind:
                self._catch_up()
            elif self.is_cancelled or self._is_stopping:
                return
            elif not events.empty():
                self._handle(events.get())
            elif timers and timers[0][0] <= time.monotonic():
                self._hand_out_again(heapq.heappop(timers)[2])
            elif (has_room := self._busy < executor.capacity) and (ready := self.schedule.pop()):
                if ready.items is not None and self._suspended:
                    self._serial += 1
                    heapq.heappush(self._unstarted, (-len(ready.path), ready.path, self._serial, ready))
                else:
                    self._begin(ready)
            elif has_room and (self._suspended or self._unstarted):
                self._advance_generator()
            elif self._busy or timers:
                if executor.use_pause():
                    continue
                self.store.flush()
                # Never for long: a cluster may have grown, and a signal may have gone to another thread.
                pause = min(_LONGEST_PAUSE, timers[0][0] - time.monotonic()) if timers else _LONGEST_PAUSE
                with suppress(Empty):
                    self._handle(events.get(timeout=max(0, pause)))
            else:
                return

    def _catch_up(self) -> None:
        """Bring a new pass to where the last one was, however busy the executor is."""
        self._is_behind, schedule, left = False, self.schedule, []
        while schedule is self.schedule and (job := schedule.pop()):
            if job.call.control or schedule.verdict(job):
                self._begin(job)
                continue
            with suppress(DbndError):  # it is met again when the job begins
                if (job.call, job.path) in self._earlier and self._take_over(job, self._keys.of(job, schedule)):
                    continue
            left.append(job)
        for job in left:
            schedule.push(job)

    def _advance_generator(self) -> None:
        deepest = max(self._suspended, key=lambda attempt: len(attempt.job.path), default=None)
        if deepest is None or (self._unstarted and len(self._unstarted[0][1]) > len(deepest.job.path)):
            job = heapq.heappop(self._unstarted)[3]
            if self.schedule.owns(job):
                self._begin(job)
        else:
            self._suspended.remove(deepest)
            self._busy += 1
            self._executor.resume(deepest.work)

    def _wind_up(self) -> None:
        self._executor.close()
        while not self._events.empty():  # keep what has just finished
            event = self._events.get()
            if isinstance(event, tuple) and type(event[1]) is Outcome and not event[1].failure:
                self._handle(event)
        for attempt in self._attempts.values():
            attempt.job.duration = time.time() - attempt.job.started
            if not self.schedule.owns(attempt.job):
                attempt.job.status = Status.CANCELLED
        for key in self._locked:
            self.store.unlock(key)
        self._attempts, self._locked, self._busy = {}, {}, 0
        self._suspended, self._unstarted, self._timers = [], [], []
        if self._is_stopping and not any(job.failure for job in self.schedule.jobs.values()):
            self.is_cancelled = True  # the failure went with an earlier pass; the run must not look successful
        for job in list(self.schedule.jobs.values()):
            if job.status in UNFINISHED:
                verdict = self.schedule.judge(job.inputs) if self._is_stopping else None
                stopped = "another task failed" if self._is_stopping else "the run was cancelled"
                self._finish(
                    job, *(verdict if verdict and verdict[0] is Status.PARENT_FAILED else (Status.CANCELLED, stopped))
                )
        if not self.options.dry_run:
            self._reuse.precedents.save()
        if problem := self.store.settle(_PARTING_SECONDS if self.is_cancelled else None):
            for listener in self.listeners:
                listener.warned(problem)
        self.store.flush()
        self.report = FinishedRun(self)
        for listener in self.listeners:
            listener.run_finished(self.report)

    def _begin(self, job: Job) -> None:
        verdict = self.schedule.verdict(job) if job.inputs else None
        try:
            if verdict:
                self._finish(job, *verdict)
            elif job.call.control:
                self._conclude(job, *routing.route(job, self.schedule))
            else:
                self._begin_task(job, self._keys.of(job, self.schedule))
        except DbndError as error:
            self._fail(job, failure_of(error, self.plan.secrets))

    def _begin_task(self, job: Job, keyed: Keyed) -> None:
        if self._earlier and self._take_over(job, keyed):
            return
        keyed.key = self._twins.known_key(job, keyed.key)
        job.key, job.arguments = keyed.key, keyed.entries
        turn = keyed.turn = self._timeline.turn(job, keyed)
        if turn and (blocker := self._timeline.blocker(job, keyed, turn, self.schedule)):
            self.schedule.wait_for(job, blocker)
            return
        reason, is_locked = self._reuse.must_run(job, keyed), False
        if not reason:
            if (first := self._twins.first_with(job, keyed.key, self.schedule)) and self._meet_twin(job, keyed, first):
                return
            if keyed.key in self._locked:  # an equal job of this run is at it
                self._locked[keyed.key].append(job)
                return
            if self._ahead:
                self._ahead.before(job, self.schedule)
            record, reason = self._look_up(job, keyed)
            if record is not None:
                self._reused(job, keyed, record)
                return
            is_locked = keyed.key in self._locked
            if not is_locked and not self.options.dry_run:  # another run is
                self._later(job, _LOCK_POLL_SECONDS)
                return
        if not job.attempts:
            job.reason = reason or self._reuse.explain(job, keyed)
        if self.options.dry_run and not (job.call.hidden and job.call.fans_out):
            self._finish(job, Status.WOULD_RUN, job.reason)
        elif turn and (debts := self._timeline.debts(turn)):
            if is_locked:
                self._unlock(keyed.key)
            self._timeline.repeats.update(
                dict.fromkeys(debts, f"{job.name} has to run, and needs what this one changes")
            )
            self._redo({*debts, turn.place})
        else:
            self._submit(job, keyed, is_locked)

    def _meet_twin(self, job: Job, keyed: Keyed, first: Job) -> bool:
        """Share the result of an equal job, or wait to see whether that can be done; else take another key."""
        may_share = not any(code.unwatched for code in keyed.prints)
        is_under_way = first.status is Status.RUNNING or (first.status is Status.PENDING and first.order < job.order)
        if may_share and is_under_way and self.schedule.owns(first):
            self.schedule.wait_for(job, first)
            return True
        if first.record and is_deterministic(first) and not self._reuse.objection(job, keyed, first.record):
            self._reused(job, keyed, first.record)
            return True
        job.key = keyed.key = self._twins.own_key(job, keyed.key)
        return False

    def _look_up(self, job: Job, keyed: Keyed) -> tuple[Record | None, str]:
        """A record, or else the key's lock if it is free.

        A miss counts only under the lock. Hits and misses come in rows, so after a miss the lock is taken first.
        """
        if not self._last_missed:
            found = self._reuse.find(job, keyed)
            if found[0] is not None or self.options.dry_run:
                return found
        if self.store.lock(keyed.key):
            self._locked[keyed.key] = []
        self._last_missed = False
        try:
            found = self._reuse.find(job, keyed)
            self._last_missed = found[0] is None
        finally:
            if not self._last_missed and keyed.key in self._locked:
                self._unlock(keyed.key)
        return found

    def _unlock(self, key: str) -> None:
        self.store.unlock(key)
        for twin in self._locked.pop(key):
            self._hand_out_again(twin)

    def _reused(self, job: Job, keyed: Keyed, record: Record) -> None:
        if job.call in self._results:  # while a damaged one can still be computed again
            self.store.blobs.fetch_all(blob for stored in record.stored() for blob in stored.blobs())
        job.record = record
        self._reuse.precedents.note(keyed.identity.name, job.name, keyed.key)
        if job.items is None:
            job.outputs = record.items[0]
        else:
            for outputs in record.items:
                self.schedule.add_item(job, outputs, Status.REUSED)
        reason = ""
        for one in job.inputs:
            if one.status is Status.SUCCEEDED and not one.call.hidden:
                reason = f"{one.name} gave the same result" if one.call in job.call.parents else ""
                break
        overtaken = []
        if keyed.turn or record.observed:
            left = self._timeline.states.restored(record.left or {}, (job.call, job.path), job.name)
            overtaken = self._timeline.leave(job, keyed, record.observed, left, is_reused=True)
        self._conclude(job, Status.REUSED, reason)
        self._redo(overtaken)

    def _submit(self, job: Job, keyed: Keyed, is_locked: bool) -> None:
        call = job.call
        self._serial += 1
        prints = keyed.prints
        places = place_names(call) if call.definition.signature.places else {}
        work = Work(
            self._serial, job.name, call.definition, call.options, keyed.arguments, places, self.plan.secrets,
            self.id,
        )  # fmt: skip
        if call in self.plan.secrets.outputs:
            work = work._replace(secret_outputs=[call.output_names[n] for n in self.plan.secrets.outputs[call]])
        if keyed.turn:
            may_be_reused = call.options.cache is not False and (call.options.vouches or not keyed.effects)
            given, stays = self._timeline.given(job, keyed, keyed.turn), self._timeline.why_it_stays(keyed.turn)
            work = work._replace(given=given, stays=stays, may_be_reused=may_be_reused)
        self._attempts[work.id] = _Attempt(job, keyed, work, is_locked)
        job.status, job.started = Status.RUNNING, time.time()
        job.attempts += 1
        self._busy += 1
        for listener in self.listeners:
            listener.job_started(job)
        self._executor.submit(work, prints)

    def _handle(self, event: Any) -> None:
        if callable(event):
            event()
            return
        attempt = self._attempts.get(event[0])
        if attempt is None:  # from before a cancellation
            return
        self._busy -= 1
        if type(event[1]) is Item:
            self.schedule.add_item(attempt.job, event[1].outputs)
            self._suspended.append(attempt)
            return
        del self._attempts[event[0]]
        try:
            self._ended(attempt, event[1])
        except DbndError as error:
            self._fail(attempt.job, failure_of(error, self.plan.secrets))
        finally:
            if attempt.is_locked:
                self._unlock(attempt.keyed.key)

    def _ended(self, attempt: _Attempt, outcome: Outcome) -> None:
        job, keyed = attempt.job, attempt.keyed
        if outcome.effects or any(
            entry[0] in (dependencies.WROTE, dependencies.WROTE_TREE) for entry in outcome.observed
        ):
            self._keys.forget_folders()
        if keyed.turn and attempt.work.given:
            left = self._timeline.with_certain_changes(
                keyed.turn, outcome.left, has_own_clients=attempt.work.given.has_own_clients
            )
            outcome = outcome._replace(
                left=left, observed=self._timeline.dependencies(keyed.turn, outcome.observed, left)
            )
            if not self._timeline.was_in_turn(job, keyed.turn, outcome.observed, left, on_worker=outcome.on_worker):
                job.status, job.attempts = Status.PENDING, job.attempts - 1
                self._redo([keyed.turn.place]) if job.items else self._hand_out_again(job)
                return
        job.duration, job.warnings = outcome.duration, outcome.warnings or ()
        job.outputs, job.journal = outcome.outputs, outcome.journal
        if outcome.failure:
            job.keyed, job.observed = keyed, outcome.observed
            self._reuse.precedents.note_code(keyed.identity.code)
        else:
            job.keyed = None
            self._recorder.keep(job, keyed, outcome)
        overtaken = []
        if keyed.turn or outcome.observed:
            overtaken = self._timeline.leave(job, keyed, outcome.observed, outcome.left, is_reused=False)
        if outcome.failure:
            self._fail(job, outcome.failure, may_retry=True)
        else:
            self._conclude(job, Status.SUCCEEDED, job.reason)
        self._redo(overtaken)

    def _conclude(self, job: Job, status: Status, reason: str) -> None:
        if job.call.exports and status in DONE and not self.options.dry_run:
            for holder in [job] if job.items is None else job.items:
                self._exporter.export(job, holder)
        self._finish(job, status, reason)

    def _fail(self, job: Job, failure: Failure, may_retry: bool = False) -> None:
        options = job.call.options if may_retry else None
        if failure.damaged and failure.damaged not in self._reuse.damaged:
            self._reuse.damaged.add(failure.damaged)
            self._new_pass(lambda other: other is job or holds_blob(other, failure.damaged))
        elif options and job.attempts <= options.retries and not failure.is_bad_input:
            for listener in self.listeners:
                listener.job_retried(job, failure)
            job.status = Status.PENDING
            if job.items and self.schedule.owns(job):  # they may come out differently this time
                self._new_pass(lambda other: False)
            else:
                self._later(job, options.retry_delay)
        else:
            job.failure = failure
            self._is_stopping |= self.options.fail_fast and self.schedule.owns(job)
            self._finish(job, Status.FAILED, failure.message.partition("\n")[0])
            if self.options.pdb and failure.traceback:
                from dbnd_like.runner.executors.debugger import examine

                self._is_stopping |= examine(job.name, failure)

    def _finish(self, job: Job, status: Status, reason: str) -> None:
        job.status, job.reason = status, reason
        if job.waiters and self.schedule.owns(job):
            self.schedule.finish(job)
        for listener in self.listeners:
            listener.job_finished(job)

    def _later(self, job: Job, delay: float) -> None:
        self._serial += 1
        heapq.heappush(self._timers, (time.monotonic() + delay, self._serial, job))

    def _hand_out_again(self, job: Job) -> None:
        if self.schedule.owns(job):
            self.schedule.push(job)

    def _redo(self, places: Collection[Place]) -> None:
        if places:
            self._new_pass(lambda job: (job.call, job.path) in places)

    def _new_pass(self, is_undone: Callable[[Job], bool]) -> None:
        self.schedule, self._is_behind = self._earlier.next_pass(self.schedule, is_undone), True

    def _take_over(self, job: Job, keyed: Keyed) -> bool:
        job.key, job.arguments = self._twins.known_key(job, keyed.key), keyed.entries
        old = self._earlier.take_over(job, self.schedule)
        if old and old.status is Status.PENDING:
            self._later(job, job.call.options.retry_delay if old.attempts else 0)
        elif old and old.status is Status.RUNNING:
            next(attempt for attempt in self._attempts.values() if attempt.job is old).job = job
        return old is not None

"""What becomes of one job, from ready to finished. Nothing here waits, or runs a task.

`begin` settles a job at once, puts it back to wait, or gives an attempt for the executor. `end` takes that attempt's
outcome, and records, retries or fails the job. The rules come from `keys`, `reuse`, `twins`, `recording` and the
timeline of hidden state; this file has the order in which they are asked, which results depend on.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from dbnd_like.errors import DbndError
from dbnd_like.observe import dependencies
from dbnd_like.runner import retries, routing
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.hidden.lines import Place
from dbnd_like.runner.hidden.timeline import Timeline
from dbnd_like.runner.jobs import DONE, UNFINISHED, FailedCall, Failure, Job, Status
from dbnd_like.runner.keys import Keyed, Keys, place_names
from dbnd_like.runner.limits import Gate, Limits, Pace
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.lookup import Lookup
from dbnd_like.runner.passes import holds_blob
from dbnd_like.runner.recording import Recorder
from dbnd_like.runner.reuse import Reuse
from dbnd_like.runner.state import RunState
from dbnd_like.runner.twins import Twins, is_deterministic
from dbnd_like.runner.work import Outcome, Work
from dbnd_like.store.reasons import kept_reason
from dbnd_like.store.records import Record
from targets.fs.paths import is_table_url

if TYPE_CHECKING:
    from dbnd_like.runner.ahead import Ahead
    from dbnd_like.runner.exports import Exporter
    from dbnd_like.runner.recheck import Tracer, Verdict

_LOCK_POLL_SECONDS = 0.05


class Attempt:
    """Work that the executor has, and the job that it is for."""

    __slots__ = ("gate", "is_locked", "job", "keyed", "work")

    def __init__(self, job: Job, keyed: Keyed, work: Work, is_locked: bool, gate: Gate | None) -> None:
        self.gate = gate
        self.job = job
        self.keyed = keyed
        self.work = work
        self.is_locked = is_locked


class Lifecycle:
    def __init__(
        self,
        state: RunState,
        listeners: Sequence[Listener],
        keys: Keys,
        timeline: Timeline,
        twins: Twins,
        tracer: Tracer | None,
        ahead: Ahead | None,
    ) -> None:
        project, store, options = state.project, state.store, state.options
        self.attempts: dict[int, Attempt] = {}  # by the id of their work
        self.limits = Limits()
        self._state = state
        self._listeners = listeners
        self._keys = keys
        self._timeline = timeline
        self._twins = twins
        self._tracer = tracer
        self._ahead = ahead
        if ahead:
            ahead.begin(state, keys, self._unlock_all)
        self._reuse = Reuse(project, store, keys, timeline, options.force)
        self._lookup = Lookup(state, keys, self._reuse)
        self._recorder = Recorder(
            state.id, store, keys, self._reuse, timeline, has_remote_workers=bool(options.address)
        )
        self._results = routing.result_calls(state.plan) if store.blobs.is_shared and not options.dry_run else ()

    @cached_property
    def _exporter(self) -> Exporter:
        from dbnd_like.runner.exports import Exporter

        state = self._state
        return Exporter(state.project, state.store, state.id, state.plan, lambda: state.schedule)

    def begin(self, job: Job) -> Attempt | None:
        schedule = self._state.schedule
        try:
            if job.inputs and (verdict := schedule.verdict(job)):
                self._finish(job, *verdict)
            elif job.call.control:
                self._export_and_finish(job, *routing.route(job, self._state))
            elif job.call.options.concurrency and (gate := self.limits.gate(job.call)) and gate.is_full:
                gate.hold(job)  # before its key is made, which would have to be done again
            else:
                return self._begin_task(job, self._keys.of(job, schedule))
        except DbndError as error:
            self._fail(job, failure_of(error, self._state.plan.secrets))
        return None

    def end(self, attempt: Attempt, outcome: Outcome) -> None:
        del self.attempts[attempt.work.id]
        if attempt.gate:
            attempt.gate.leave()
        try:
            self._end_task(attempt, outcome)
        except DbndError as error:
            self._fail(attempt.job, failure_of(error, self._state.plan.secrets))
        finally:
            if attempt.is_locked and attempt.keyed.key in self._lookup.locked:
                self._lookup.unlock(attempt.keyed.key)

    def catch_up(self) -> None:
        """Bring a new pass to where the last one was, without running anything."""
        state = self._state
        state.is_behind, schedule, left = False, state.schedule, []
        while schedule is state.schedule and (job := schedule.pop()):
            if job.call.control or schedule.verdict(job):
                self.begin(job)
                continue
            with suppress(DbndError):  # it is met again when the job begins
                if (job.call, job.path) in state.earlier and self._take_over(job, self._keys.of(job, schedule)):
                    continue
            left.append(job)
        for job in left:
            schedule.push(job)

    def close(self) -> None:
        """The loop has stopped: every job that has not finished is cancelled."""
        state, schedule = self._state, self._state.schedule
        for attempt in self.attempts.values():
            attempt.job.duration = time.time() - attempt.job.started
            if not schedule.owns(attempt.job):
                attempt.job.status = Status.CANCELLED
        self._lookup.close()
        self._keys.tables.close()
        if state.is_stopping and not any(job.failure for job in schedule.jobs.values()):
            state.is_cancelled = True  # the failure went with an earlier pass; the run must not look successful
        for job in list(schedule.jobs.values()):
            if job.status not in UNFINISHED:
                continue
            if not state.is_stopping:
                self._finish(job, Status.CANCELLED, "the run was cancelled")
            elif (verdict := schedule.judge(job.inputs)) and verdict[0] is Status.PARENT_FAILED:
                self._finish(job, *verdict)
            else:
                self._finish(job, Status.CANCELLED, "another task failed")
        if not state.options.dry_run:
            self._reuse.last_keys.save()

    # Before a task runs

    def _begin_task(self, job: Job, keyed: Keyed) -> Attempt | None:
        state = self._state
        if state.earlier and self._take_over(job, keyed):
            return None
        if self._ahead:
            self._ahead.keyed(job, keyed)
        keyed.key = self._twins.known_key(job, keyed.key)
        job.key, job.arguments = keyed.key, keyed.entries
        turn = keyed.turn = self._timeline.turn(job, keyed)
        if turn and (blocker := self._timeline.blocker(job, keyed, turn, state.schedule)):
            gate = self.limits.gate(job.call)
            if gate and gate.running and blocker.status is Status.RUNNING and blocker.call is job.call:
                gate.hold(job, until_one_ends=True)  # a chain of waiting jobs would stay one when the need has passed
            else:
                state.schedule.wait_for(job, blocker)
            return None
        if self._tracer and (verdict := self._tracer.decide(job, keyed, state, self._reuse.last_keys)):
            return self._recheck(job, keyed, verdict)
        if reason := self._reuse.must_run(job, keyed):
            return self._run(job, keyed, reason, is_locked=False)
        if (first := self._twins.first_with(job, keyed.key, state.schedule)) and self._meet_twin(job, keyed, first):
            return None
        if keyed.key in self._lookup.locked:  # an equal job of this run is at it
            self._lookup.locked[keyed.key].append(job)
            return None
        record, reason = self._lookup.find_or_lock(job, keyed)
        if record is not None:
            self._reuse_record(job, keyed, record)
        elif (is_locked := keyed.key in self._lookup.locked) or state.options.dry_run:
            return self._run(job, keyed, reason, is_locked)
        else:  # another run is at it
            state.requeue_after(job, _LOCK_POLL_SECONDS)
        return None

    def _recheck(self, job: Job, keyed: Keyed, verdict: Verdict) -> Attempt | None:
        if verdict.record:
            self._reuse_record(job, keyed, verdict.record, verdict.reason)
        elif not verdict.runs:
            self._finish(job, Status.SKIPPED, verdict.reason)
        elif verdict.first:
            self._redo({(one.call, one.path) for one in (job, *verdict.first)})
        else:
            return self._run(job, keyed, verdict.reason, is_locked=False)
        return None

    def _unlock_all(self) -> None:
        for key in list(self._lookup.locked):
            self._lookup.unlock(key)
        self._state.store.flush()

    def _take_over(self, job: Job, keyed: Keyed) -> bool:
        """Go on from where the same job of an earlier pass got to."""
        job.key, job.arguments = self._twins.known_key(job, keyed.key), keyed.entries
        old = self._state.earlier.take_over(job, self._state.schedule)
        if old and old.status is Status.PENDING:
            self._state.requeue_after(job, retries.delay(job) if old.attempts else 0)
        elif old and old.status is Status.RUNNING:
            next(attempt for attempt in self.attempts.values() if attempt.job is old).job = job
        return old is not None

    def _meet_twin(self, job: Job, keyed: Keyed, first: Job) -> bool:
        """Share the result of an equal job, or wait to see whether that can be done; else take another key."""
        may_share = not any(code.unwatched for code in keyed.fingerprints)
        is_under_way = first.status is Status.RUNNING or (first.status is Status.PENDING and first.order < job.order)
        if may_share and is_under_way and self._state.schedule.owns(first):
            self._state.schedule.wait_for(job, first)
            return True
        if first.record and is_deterministic(first) and not self._reuse.objection(job, keyed, first.record):
            self._reuse_record(job, keyed, first.record)
            return True
        job.key = keyed.key = self._twins.own_key(job, keyed.key)
        return False

    def _reuse_record(self, job: Job, keyed: Keyed, record: Record, why: str = "") -> None:
        if job.call in self._results:  # while a damaged one can still be computed again
            self._state.store.blobs.fetch_all(blob for stored in record.stored() for blob in stored.blobs())
        job.record = record
        self._reuse.last_keys.note(keyed.identity.name, job.name, keyed.key)
        if job.items is None:
            job.outputs = record.items[0]
        else:
            for outputs in record.items:
                self._state.schedule.add_item(job, outputs, Status.REUSED)
        reason = ""
        for one in job.inputs:
            if one.status is Status.SUCCEEDED and not one.call.hidden:
                reason = f"{one.name} gave the same result" if one.call in job.call.parents else ""
                break
        if record.kept:
            reason = kept_reason(record.kept)
        overtaken = []
        if keyed.turn or record.observed:
            left = self._timeline.states.restored(record.left or {}, (job.call, job.path), job.name)
            overtaken = self._timeline.leave(job, keyed, record.observed, left, is_reused=True)
        self._export_and_finish(job, Status.REUSED, why or reason)
        self._redo(overtaken)

    def _run(self, job: Job, keyed: Keyed, reason: str, is_locked: bool) -> Attempt | None:
        """No record will do. It runs now, unless this is a dry run or reused jobs must be repeated for it first."""
        if not job.attempts:
            job.reason = reason or self._reuse.explain(job, keyed)
        if self._state.options.dry_run and not (job.call.hidden and job.call.fans_out):
            self._finish(job, Status.WOULD_RUN, job.reason)
            return None
        if keyed.turn and (debts := self._timeline.debts(keyed.turn)):
            if is_locked:
                self._lookup.unlock(keyed.key)
            why = f"{job.name} has to run, and needs what this one changes"
            self._timeline.repeats.update(dict.fromkeys(debts, why))
            self._redo({*debts, keyed.turn.place})
            return None
        if (gate := self.limits.gate(job.call)) and not gate.admit():
            if is_locked:
                self._lookup.unlock(keyed.key)
            gate.hold(job)
            return None
        work = self._work(job, keyed, gate.pace if gate else None)
        attempt = self.attempts[work.id] = Attempt(job, keyed, work, is_locked, gate)
        if self._ahead:
            self._ahead.starting(job, keyed)
        job.status, job.started = Status.RUNNING, time.time()
        job.attempts += 1
        for listener in self._listeners:
            listener.job_started(job)
        return attempt

    def _work(self, job: Job, keyed: Keyed, pace: Pace | None) -> Work:
        call, state, secrets = job.call, self._state, self._state.plan.secrets
        places = place_names(job) if call.definition.signature.places else {}
        options = call.options
        if options.retry_on or options.on_failure:  # they may not pickle
            options = options._replace(retry_on=None, on_failure=None)
        given, stays, may_be_reused = None, "", True
        if keyed.turn:
            given, stays = self._timeline.given(job, keyed, keyed.turn), self._timeline.why_it_stays(keyed.turn)
            may_be_reused = options.cache is not False and (options.vouches or not keyed.effects)
        secret_outputs = [call.output_names[n] for n in secrets.outputs[call]] if call in secrets.outputs else ()
        return Work(
            next(state.serials), job.name, call.definition, options, keyed.arguments, places, secrets, state.id,
            keyed.key, state.options.env or None, given, may_be_reused, stays, secret_outputs, pace, call.context,
        )  # fmt: skip

    # After it has run

    def _end_task(self, attempt: Attempt, outcome: Outcome) -> None:
        job, keyed, given = attempt.job, attempt.keyed, attempt.work.given
        if outcome.effects or (outcome.observed and any(one[0] in dependencies.WRITTEN for one in outcome.observed)):
            self._keys.forget_folders()
        if keyed.turn and given:
            changes, left = self._timeline.changes, outcome.left
            if unseen := changes.unseen(keyed.turn.needs, outcome.observed, has_own_clients=given.has_own_clients):
                left = left._replace(shared={**unseen, **left.shared})
            observed = self._timeline.dependencies(keyed.turn, outcome.observed, left)
            warnings = [*outcome.warnings, *self._timeline.warnings_for(job)]
            outcome = outcome._replace(left=left, observed=observed, warnings=warnings)
            left = left._replace(shared=changes.counted(job, keyed.turn.needs, left.shared, observed, outcome.outputs))
            if not self._timeline.was_in_turn(job, keyed.turn, outcome, left):
                outcome = outcome._replace(is_void=True)
        if outcome.is_void:
            self._timeline.file_order.note_void(job)
            job.status, job.attempts = Status.PENDING, job.attempts - 1
            if job.items:
                self._redo([(job.call, job.path)])
            else:
                self._state.requeue(job)
            return
        job.duration, job.warnings = outcome.duration, outcome.warnings or ()
        job.outputs, job.journal = outcome.outputs, outcome.journal
        if outcome.account:
            job.account = outcome.account
            job.account.effects += keyed.effects
        if outcome.failure:
            job.failed_call = FailedCall(keyed.identity.code.digest, keyed.arguments, keyed.sources)
            job.observed = outcome.observed
            self._reuse.last_keys.note_code(keyed.identity.code)
        else:
            job.failed_call = None
            self._recorder.keep(job, keyed, outcome)
        overtaken = []
        if keyed.turn or outcome.observed:
            overtaken = self._timeline.leave(job, keyed, outcome.observed, outcome.left, is_reused=False)
        if outcome.failure:
            self._fail(job, outcome.failure, may_retry=True)
        else:
            self._export_and_finish(job, Status.SUCCEEDED, job.reason)
        self._redo(overtaken)

    def _fail(self, job: Job, failure: Failure, may_retry: bool = False) -> None:
        state = self._state
        if failure.damaged and failure.damaged not in self._reuse.damaged:
            self._reuse.damaged.add(failure.damaged)
            state.new_pass(lambda other: other is job or holds_blob(other, failure.damaged))
        elif may_retry and retries.is_wanted(job, failure, state.plan.secrets):
            for listener in self._listeners:
                listener.job_retried(job, failure)
            job.status = Status.PENDING
            if job.items and state.schedule.owns(job):  # they may come out differently this time
                state.new_pass(lambda other: False)
            else:
                state.requeue_after(job, retries.delay(job))
        else:
            if self._ahead:
                self._unlock_all()
                self._ahead.failing()
            job.failure = failure
            state.is_stopping |= state.options.fail_fast and state.schedule.owns(job)
            self._finish(job, Status.FAILED, failure.message.partition("\n")[0])
            if state.options.pdb and failure.traceback:
                from dbnd_like.runner.debugger import examine

                state.is_stopping |= examine(job.name, failure)

    def _export_and_finish(self, job: Job, status: Status, reason: str) -> None:
        is_wanted = job.call.exports and status in DONE and not self._state.options.dry_run
        if is_wanted and not (self._tracer and self._tracer.has_exported(job)):
            if self._ahead:
                self._ahead.exporting(job)
            only_checks = bool(self._tracer and self._tracer.earlier and not job.attempts)
            for holder in [job] if job.items is None else job.items:
                self._exporter.export(job, holder, only_checks=only_checks)
            if any(is_table_url(one.path or "") for one in job.call.exports.values()):
                self._keys.tables.forget()
        self._finish(job, status, reason)

    def _finish(self, job: Job, status: Status, reason: str) -> None:
        job.status, job.reason = status, reason
        if job.waiters and self._state.schedule.owns(job):
            self._state.schedule.finish(job)
        for listener in self._listeners:
            listener.job_finished(job)

    def _redo(self, places: Collection[Place]) -> None:
        if places:
            self._state.new_pass(lambda job: (job.call, job.path) in places)

"""Going over a finished interval again, without repeating what its steps did to the world.

Each run of a schedule leaves a trace: what each job was given and gave. In a recheck, reuse serves the tasks that it
can. A step that always runs may have sent a message or added rows, so it is held back, and gives what it gave before,
while its code and inputs are as in the trace. Once one has to run, so do those that are ordered with it or also use a
database: an insert is only right after its delete.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dbnd_like.analysis.effects import DATABASE, NETWORK, SUBPROCESS
from dbnd_like.fingerprint.values import Hasher, text_digest
from dbnd_like.graph.nodes import Call
from dbnd_like.observe import dependencies as kinds
from dbnd_like.runner.jobs import DONE, Job
from dbnd_like.runner.keys import Keyed
from dbnd_like.runner.routing import NOTHING
from dbnd_like.runner.state import RunState
from dbnd_like.store import stored as codecs
from dbnd_like.store.reasons import LastKeys, listed
from dbnd_like.store.records import Record
from dbnd_like.store.stored import Stored
from targets import Target

_UNCACHED = "is not cached"


class Step(NamedTuple):
    """What became of one job. Stored as a JSON list in this order."""

    key: str
    result: str  # a digest of its outputs
    exports: str = ""  # a digest of where and how they were written
    # The rest is for a step that a recheck holds back.
    effects: str = ""
    given: str = ""  # as its key, less the arguments that differ in every run
    reads: Sequence[Sequence[str]] = ()
    items: Sequence[Sequence[Any]] | None = None  # as in Record, in JSON
    run_id: str = ""


Trace = dict[str, dict[str, Step]]  # by the name of the call, and then of the job


class Verdict(NamedTuple):
    """A job that neither runs nor has a record is skipped."""

    reason: str
    record: Record | None = None  # stands in for it
    runs: bool = False
    first: Collection[Job] = ()  # those that were held back, and now have to run as well


class Tracer:
    """Makes the trace of an interval's ordinary run."""

    def __init__(self) -> None:
        self.earlier: Trace = {}
        self._given: dict[str, tuple[str, Sequence[str]]] = {}  # by job: as in Step, and its code's effects
        self._held: dict[str, Step] = {}

    def decide(self, job: Job, keyed: Keyed, state: RunState, last_keys: LastKeys) -> Verdict | None:
        """None leaves the job to the usual rules of reuse."""
        self._given[job.name] = _given(keyed), [*keyed.effects, *filter(None, [keyed.unkeyable])]
        return None

    def has_exported(self, job: Job) -> bool:
        return False

    def trace(self, jobs: Iterable[Job], *, has_succeeded: bool) -> Trace:
        """After a failure, what was begun counts as not done."""
        jobs = [job for job in jobs if not job.call.control or job.call.exports]
        if not has_succeeded:
            begun = {job.call.name for job in jobs if job.attempts or job.failure or self._has_changed(job)}
            undone = {
                name: {job: step._replace(result="", given="") for job, step in self.earlier[name].items()}
                for name in begun & self.earlier.keys()
            }
            return self.earlier | undone
        observed = [entry for job in jobs if job.record for entry in job.record.observed]
        written = [name for kind, name, _ in observed if kind in kinds.WRITTEN]
        acting = {job.call for job in jobs if job.record and not job.only_read}
        trace: Trace = {}
        for job in jobs:
            if step := self._held.get(job.name) or (job.status in DONE and self._step(job, written, acting)):
                trace.setdefault(job.call.name, {})[job.name] = step
        return trace

    def _has_changed(self, job: Job) -> bool:
        step = self.earlier.get(job.call.name, {}).get(job.name)
        return job.status in DONE and job.name not in self._held and (step is None or step.result != _result(job))

    def _step(self, job: Job, written: Sequence[str], acting: Collection[Call]) -> Step:
        step, record = Step(job.key, _result(job), _exports(job)), job.record
        if record is None or not _may_be_held(job.call) or job.call not in acting or not record.may_be_vouched_for:
            return step
        given, static = self._given.get(job.name, ("", ()))
        effects = [*static, record.volatile, _UNCACHED if job.call.options.cache is False else ""]
        if not any(effects):
            return step
        return step._replace(
            effects="; ".join(filter(None, effects)),
            given=given,
            reads=[one for one in record.observed if one[0] in kinds.INPUTS and not _is_own(one[0], one[1], written)],
            items=[[output.to_json() for output in outputs] for outputs in record.items],
            run_id=record.run_id,
        )


class Recheck(Tracer):
    """`earlier` is None for an interval that left no trace. `exports_stand` unless one before it has changed."""

    def __init__(self, earlier: Trace | None, *, exports_stand: bool, repeats: Mapping[str, str] = {}) -> None:
        super().__init__()
        self.earlier = earlier or {}
        self._has_trace = earlier is not None
        self._exports_stand = exports_stand
        self._repeats = dict(repeats)  # the calls that run in full, and why
        self._effects = {
            name: "; ".join({one.effects for one in steps.values()} - {""}) for name, steps in self.earlier.items()
        }
        self._by_given: dict[tuple[str, str], list[Step]] = {}
        for name, steps in self.earlier.items():
            for step in steps.values():
                self._by_given.setdefault((name, step.given), []).append(step)
        self._changed: set[str] = set()  # the calls that have a job which has to run

    def decide(self, job: Job, keyed: Keyed, state: RunState, last_keys: LastKeys) -> Verdict | None:
        super().decide(job, keyed, state, last_keys)
        call, steps = job.call, self.earlier.get(job.call.name, {})
        self._held.pop(job.name, None)
        if job.name in steps:
            last_keys.preferred[job.name] = steps[job.name].key
        if not _may_be_held(call):
            return None
        if not self._has_trace:
            return self._without_trace(job, keyed, state, last_keys)
        if not (self._effects.get(call.name) or (not steps and _own_effects(job, keyed))):
            return None
        self._effects[call.name] = self._effects.get(call.name) or _own_effects(job, keyed)
        changes: list[str] = []
        for step in self._by_given.get((call.name, self._given[job.name][0]), ()):
            if not (changes := _changes(step, state)):
                if call.name in self._repeats:
                    return Verdict(self._repeats[call.name], runs=True)
                return self._hold(job, keyed, step, state)
        identity = keyed.identity
        reason = listed(changes) or last_keys.explain(
            identity.name, job.name, identity.code, keyed.version, keyed.entries
        )
        return Verdict(reason or "an input changed", runs=True, first=self._repeat_with(call, state))

    def has_exported(self, job: Job) -> bool:
        """Written again, an old interval's file would replace that of a later one."""
        step, exports = self.earlier.get(job.call.name, {}).get(job.name), job.exports().values()
        is_same = self._exports_stand and step and (step.result, step.exports) == (_result(job), _exports(job))
        return bool(is_same) and all(one.path and Target([one.path], one.config).exists() for one in exports)

    def is_news(self, job: Job) -> bool:
        if job.failure or (job.attempts and self._effects.get(job.call.name)):
            return True
        if job.call.control or not self._has_trace:
            return bool(job.attempts) or (self._has_trace and bool(job.call.exports) and self._has_changed(job))
        return self._has_changed(job) or (bool(job.attempts) and job.key != self._key_before(job))

    def left_over(self, trace: Trace, state: RunState) -> dict[str, str]:
        """The calls to repeat because a step has fewer items than before, which no single job could tell."""
        known = set(self._repeats)
        for call in state.plan.calls:
            if self._effects.get(call.name) and 0 < len(trace.get(call.name, ())) < len(
                self.earlier.get(call.name, ())
            ):
                self._repeat_with(call, state)
        return dict(self._repeats) if self._repeats.keys() - known else {}

    def _key_before(self, job: Job) -> str:
        step = self.earlier.get(job.call.name, {}).get(job.name)
        return step.key if step else ""

    def _hold(self, job: Job, keyed: Keyed, step: Step, state: RunState) -> Verdict:
        self._held[job.name] = step
        items = None if step.items is None else [list(map(Stored.from_json, outputs)) for outputs in step.items]
        is_needed = _is_needed(job.call, state)
        if items is not None and not all(state.store.holds(output) for outputs in items for output in outputs):
            items = None
            if is_needed:
                job.warnings = [
                    f"{job.name} is not repeated, and its result is gone, so the tasks after it are not rechecked."
                ]
        elif is_needed and job.call.options.read_only is None and _may_be_source(keyed, step):
            job.warnings = [
                f"--recheck cannot tell whether {job.name} would give other data now, and does not repeat it. "
                "If it only reads, give it read_only=True; if not, read_only=False."
            ]
        if items is None and is_needed:
            return Verdict(f"{job.name} is not repeated")
        identity, outputs = keyed.identity, [[NOTHING] * len(job.call.output_names)] if items is None else items
        record = Record(
            keyed.key, identity.name, step.run_id, 0, 0, identity.code.digest, keyed.version, keyed.entries, outputs
        )
        return Verdict("not repeated, as its inputs are the same", record)

    def _without_trace(self, job: Job, keyed: Keyed, state: RunState, last_keys: LastKeys) -> Verdict | None:
        last_key = last_keys.of(keyed.identity.name).get(job.name)
        last = (state.store.recall(last_key) if last_key else None) or ()
        effects = _own_effects(job, keyed) or next((record.volatile for record in last), "")
        if not effects and not job.call.definition.signature.returns_nothing:
            return None
        held = self._hold(job, keyed, Step(keyed.key, "", "", effects or _UNCACHED, self._given[job.name][0]), state)
        job.warnings = [
            f"{job.name} is not repeated, as it is not known what it was given in this interval. "
            "To run it, use --from, --to and --force."
        ]
        return held._replace(reason=f"{job.name} is not repeated")

    def _repeat_with(self, call: Call, state: RunState) -> list[Job]:
        """Settle which calls go with one that has to run. Gives their jobs that have been held back."""
        if call.name in self._changed:
            return []
        self._changed.add(call.name)
        above: dict[Call, set[Call]] = {}
        for one in state.plan.calls:
            above[one] = {found for other in (*one.parents, *one.after) for found in (other, *above.get(other, ()))}
        acting, pending = [one for one in state.plan.calls if self._effects.get(one.name)], [call]
        for one in pending:
            for other in acting:
                share_data = DATABASE in self._effects[one.name] and DATABASE in self._effects[other.name]
                if other.name not in self._repeats and (share_data or other in above[one] or one in above[other]):
                    self._repeats[other.name] = f"it goes with {call.name}, which has to run"
                    pending.append(other)
        jobs = (*state.schedule.jobs.values(), *state.earlier.values())
        return [job for job in jobs if job.name in self._held and job.call.name in self._repeats]


def _may_be_held(call: Call) -> bool:
    return not (call.options.read_only or call.options.vouches)


def _own_effects(job: Job, keyed: Keyed) -> str:
    """Those that are known before it runs."""
    return "; ".join(keyed.effects) or keyed.unkeyable or (_UNCACHED if job.call.options.cache is False else "")


def _given(keyed: Keyed) -> str:
    """A value that cannot be stored, such as an open connection, has a new digest in every run."""
    live = [name for name, one in keyed.arguments.items() if type(one) is Stored and one.codec == codecs.LIVE]
    digests = [f"{name} {entry[0]}" for name, entry in keyed.entries.items() if name not in live]
    return text_digest(" ".join([keyed.identity.prefix, keyed.version, *digests]))


def _result(job: Job) -> str:
    outputs = [one for holder in job.items or [job] for one in holder.outputs if one.codec != codecs.LIVE]
    return text_digest(" ".join(one.digest for one in outputs))


def _exports(job: Job) -> str:
    return Hasher().digest([(one.path, one.config) for one in job.exports().values()]) if job.call.exports else ""


def _is_own(kind: str, name: str, written: Sequence[str]) -> bool:
    """Whether it is where the interval writes. Other intervals change that too, and it is no input."""
    place = os.path.dirname(name) if kind == kinds.MATCHED else name
    return any(one == place or one.startswith(f"{place}/") for one in written)


def _changes(step: Step, state: RunState) -> list[str]:
    found = (
        (kind, name, was, kinds.state(kind, name, state.project, state.store.files)) for kind, name, was in step.reads
    )
    return [kinds.change(kind, name, now) for kind, name, was, now in found if now != was]


def _is_needed(call: Call, state: RunState) -> bool:
    """Whether anything but the run's own result takes its value."""
    takers = (other for other in state.plan.calls if call in other.parents)
    return call.fans_out or bool(call.exports) or any(one.control != "collect" or one.exports for one in takers)


def _may_be_source(keyed: Keyed, step: Step) -> bool:
    """It reaches outside, and is given no data to put there."""
    has_data = keyed.sources or any(
        type(one) is Stored and one.codec != codecs.PLAIN for one in keyed.arguments.values()
    )
    return not has_data and any(effect in step.effects for effect in (DATABASE, NETWORK, SUBPROCESS))

"""Whether a stored record may stand in for running a job, and if not, why."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from dbnd_like.analysis.effects import NETWORK, Mark
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.observe import dependencies
from dbnd_like.project.root import Project
from dbnd_like.runner.hidden.timeline import Timeline
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.keys import Keyed, Keys
from dbnd_like.runner.options import is_forced
from dbnd_like.store.local import Store
from dbnd_like.store.reasons import LastKeys, listed
from dbnd_like.store.records import Record

WAY_OUT = 'give it cache=True, or a ttl= such as "1h", to reuse its results'


def network_reason(effects: Sequence[str], way_out: str = WAY_OUT) -> str:
    """Such a task may cost money each time that it runs."""
    return next((f"{effect}; {way_out}" for effect in effects if effect.startswith(NETWORK)), "")


class Reuse:
    def __init__(
        self, project: Project, store: Store, keys: Keys, timeline: Timeline, force: bool | Collection[str]
    ) -> None:
        self.last_keys = LastKeys(store)
        self._timeline = timeline
        self.damaged: set[str] = set()  # blobs that failed to load in this run
        self._project = project
        self._store = store
        self._keys = keys
        self._force = force

    def must_run(self, job: Job, keyed: Keyed) -> str:
        """A reason to run that holds whatever is stored."""
        call = job.call
        if self._force and is_forced(self._force, call, job.name):
            return "forced"
        if call.options.cache is False:
            return str(call.definition.why_uncached)
        if keyed.unkeyable or (keyed.effects and not call.options.vouches):
            return keyed.unkeyable or network_reason(keyed.effects) or keyed.effects[0]
        return self._timeline.reason_to_run(keyed.turn) if keyed.turn else ""

    def find(self, job: Job, keyed: Keyed) -> tuple[Record | None, str]:
        """A record to reuse; or else what is wrong with the newest one, if there is any."""
        reason = ""
        for record in self._store.get(keyed.key):
            objection = self.objection(job, keyed, record)
            if not objection:
                return record, ""
            reason = reason or objection
        return None, reason

    def explain(self, job: Job, keyed: Keyed) -> str:
        identity = keyed.identity
        if keyed.turn and (reason := self._timeline.must_be_repeated(job, keyed.turn)):
            return reason
        found = self.last_keys.explain(identity.name, job.name, identity.code, keyed.version, keyed.entries)
        if found or Mark.USES_LOCAL_TIME in identity.code.marks:
            return found or "the time zone changed"
        return "an output changed" if job.call.definition.signature.places else "it last ran on another Python"

    def _state(self, keyed: Keyed, kind: str, name: str) -> str:
        if kind in (dependencies.CODE, dependencies.DOCSTRINGS):
            module, _, qualname = name.partition(":")
            code = self._keys.code.of_references([(module, qualname)])
            return code.digest if kind == dependencies.CODE else text_digest(repr(code.docstrings()))
        if kind == dependencies.IMPORTED:
            self._keys.code.of_references([(name, "")])
            return self._timeline.set_up_by(name)
        if keyed.turn and (state := self._timeline.states.of(keyed.turn, kind, name)) is not None:
            return state
        return (
            "" if kind in dependencies.OF_THE_RUN else dependencies.state(kind, name, self._project, self._store.files)
        )

    def complete(self, keyed: Keyed, observed: Sequence[Sequence[str]]) -> tuple[list[Sequence[str]], list[str]]:
        """What a task was seen to depend on, with the state of the code it found by name; and that code's effects."""
        entries: list[Sequence[str]] = []
        effects: list[str] = []
        for kind, name, state in observed:
            if kind == dependencies.CODE:
                effects += self._keys.code.of_references([name.partition(":")[::2]]).effects
            is_of_code = kind in (dependencies.CODE, dependencies.IMPORTED, dependencies.DOCSTRINGS)
            entries.append((kind, name, self._state(keyed, kind, name) if is_of_code else state))
        return entries, effects

    def objection(self, job: Job, keyed: Keyed, record: Record) -> str:
        ttl = job.call.options.ttl
        if record.volatile and not (job.call.options.vouches and record.may_be_vouched_for):
            return network_reason([record.volatile]) or record.volatile
        if ttl is not None and time.time() - record.created >= ttl:
            return f"its result is older than its ttl of {ttl:g} s"
        if (max_age := job.call.options.max_age) is not None and time.time() - record.created >= max_age:
            return f"its result is older than its validity period of {max_age:g} s"
        if (record.observed or keyed.turn) and (changed := self.changed(job, keyed, record)):
            return listed([dependencies.change(*entry, now) for entry, now in changed.items()])
        if keyed.turn and record.left:
            shared = record.left.get("shared", {})
            changes = self._timeline.changes.counted(job, keyed.turn.needs, shared, record.observed, record.stored())
            if reason := self._timeline.must_be_repeated(job, keyed.turn, changes):
                return reason
        for stored in record.stored():
            if not self._store.holds(stored) or (self.damaged and not self.damaged.isdisjoint(stored.blobs())):
                return "its stored result is damaged or was dropped"
        return ""

    def changed(self, job: Job, keyed: Keyed, record: Record) -> dict[tuple[str, str], str]:
        """The record's dependencies that no longer hold, each with its state now."""
        recorded = {(kind, name): state for kind, name, state in record.observed}
        if turn := keyed.turn:
            recorded = dict.fromkeys(self._timeline.states.implied(turn), "") | recorded
            for entry in self._timeline.drawn_before(job, turn, record):
                recorded.pop(entry, None)
        states = ((entry, state, self._state(keyed, *entry)) for entry, state in recorded.items())
        return {entry: now for entry, state, now in states if now != state}

"""Whether a stored record may stand in for running a job, and if not, why."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import Any

from dbnd_like.analysis.pieces import CodePrint
from dbnd_like.config.project import Project
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.nodes import Call
from dbnd_like.observe import dependencies
from dbnd_like.runner.draws import Draws
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.keys import Keyed, Keys
from dbnd_like.runner.sharing import shared_variables
from dbnd_like.store.local import Store
from dbnd_like.store.reasons import Precedents, listed
from dbnd_like.store.records import Record


class Reuse:
    def __init__(self, project: Project, store: Store, keys: Keys, draws: Draws, force: bool | Collection[str]) -> None:
        self.precedents = Precedents(store)
        self.draws = draws
        self.sharing: dict[Task[..., Any], str] = {}  # the tasks that pass values through a global, and how
        self.damaged: set[str] = set()  # blobs that failed to load in this run
        self._project = project
        self._store = store
        self._keys = keys
        self._force = force

    def survey(self, calls: Sequence[Call]) -> None:
        """Read the code of all tasks, before any can change a global, and find what they share."""
        prints: dict[Task[..., Any], CodePrint] = {}
        repeated = set()
        for call in calls:
            if not call.control:
                if call.definition in prints or call.axes:
                    repeated.add(call.definition)
                prints[call.definition] = self._keys.identity(call.definition).code
        self.draws.survey(calls, prints)
        self.sharing = shared_variables(prints, repeated)

    def must_run(self, job: Job, keyed: Keyed) -> str:
        """A reason to run that holds whatever is stored."""
        call = job.call
        if self._force and (
            self._force is True or not {job.name, call.name, call.definition.name}.isdisjoint(self._force)
        ):
            return "forced"
        if call.options.cache is False:
            return str(call.definition.why_uncached)
        effect = keyed.effects[0] if keyed.effects else self.sharing.get(call.definition, "")
        return keyed.unkeyable or (effect if effect and not job.call.options.vouches else "")

    def find(self, job: Job, keyed: Keyed) -> tuple[Record | None, str]:
        """A record to reuse; or else what is wrong with the newest one, if there is any."""
        reason = ""
        for record in self._store.get(keyed.key):
            objection = self._objection(job, record)
            if not objection and (keyed.claims or record.draws):
                objection = self.draws.objection(record, job, keyed.claims)
            if not objection:
                return record, ""
            reason = reason or objection
        return None, reason

    def explain(self, job: Job, keyed: Keyed) -> str:
        identity = keyed.identity
        found = self.precedents.explain(identity.name, job.name, identity.code, keyed.version, keyed.entries)
        return found or f"{' or '.join(identity.ambient) or 'the time zone, a library setting or an output'} changed"

    def state(self, kind: str, name: str) -> str:
        if kind == dependencies.CODE:
            module, _, qualname = name.partition(":")
            code = self._keys.code.of_references([(module, qualname)])
            return code.effects[0] if code.effects else code.digest
        return dependencies.state(kind, name, self._project, self._store.files)

    def complete(self, observed: Sequence[Sequence[str]]) -> tuple[list[Sequence[str]], list[str]]:
        """What a task was seen to depend on, with the state of the code it found by name; and that code's effects."""
        entries, effects = [], []
        for kind, name, state in observed:
            if kind == dependencies.CODE:
                state = self.state(kind, name)
                effects += [state] if " " in state else []
            entries.append((kind, name, state))
        return entries, effects  # type: ignore[return-value]

    @staticmethod
    def worst(effects: Sequence[str]) -> str:
        return next((effect for effect in effects if effect.endswith(UNSOUND)), effects[0])

    def _objection(self, job: Job, record: Record) -> str:
        ttl = job.call.options.ttl
        if record.volatile and not (job.call.options.vouches and not record.volatile.endswith(UNSOUND)):
            return record.volatile
        if ttl is not None and time.time() - record.created >= ttl:
            return f"its result is older than its ttl of {ttl:g} s"
        if (max_age := job.call.options.max_age) is not None and time.time() - record.created >= max_age:
            return f"its result is older than its validity period of {max_age:g} s"
        if record.observed:
            changes = [
                dependencies.change(kind, name, now)
                for kind, name, state in record.observed
                if (now := self.state(kind, name)) != state
            ]
            if changes:
                return listed(changes)
        for stored in record.stored():
            if not self._store.holds(stored) or (self.damaged and not self.damaged.isdisjoint(stored.blobs())):
                return "its stored result is damaged or was dropped"
        return ""


# Endings of reasons that `cache=True` cannot overrule: the record itself is not to be believed.
UNSOUND = ("changed while it ran", "cannot be stored")

"""From the outcome of a job that succeeded to its record in the store."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from dbnd_like.analysis.effects import Unsound
from dbnd_like.errors import DbndError, StoreError, UsageError
from dbnd_like.observe.dependencies import CODE, WROTE
from dbnd_like.project import origins
from dbnd_like.runner.hidden.timeline import Timeline
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.keys import Keyed, Keys
from dbnd_like.runner.reuse import WAY_OUT, Reuse, network_reason
from dbnd_like.runner.secrecy import HOLDS_SECRET, kept_items
from dbnd_like.runner.work import NO_OUTPUT, Outcome
from dbnd_like.store import stored as codecs
from dbnd_like.store.local import Store
from dbnd_like.store.records import Record
from dbnd_like.store.stored import Stored


class Recorder:
    def __init__(
        self, run_id: str, store: Store, keys: Keys, reuse: Reuse, timeline: Timeline, *, has_remote_workers: bool
    ) -> None:
        self._run_id = run_id
        self._store = store
        self._keys = keys
        self._reuse = reuse
        self._timeline = timeline
        self._has_remote_workers = has_remote_workers

    def keep(self, job: Job, keyed: Keyed, outcome: Outcome) -> None:
        observed: Sequence[Sequence[str]] = ()
        effects, problem = outcome.effects, ""
        if outcome.observed:
            observed, more = self._reuse.complete(keyed, outcome.observed)
            effects, problem = [*effects, *more], "" if more else self._other_code(job, outcome.observed, observed)
        if origins.imported_early:
            for kind, name, state in observed:
                if kind == WROTE and origins.imported_early.get(self._keys.project.absolute(name), state) != state:
                    raise UsageError(f"{job.name} has rewritten {name}, which this run had imported. Run again.")
        left = None
        if keyed.turn:
            effects = [*effects, *self._timeline.effects(keyed.turn)]
            left = self._timeline.states.stored(keyed.turn, outcome.left) or None
        if keyed.sources and (changed := self._keys.changed_input(keyed)):
            effects = [Unsound(f"{changed} changed while it ran"), *effects]
        items: Sequence[Sequence[Stored]] = [job.outputs] if job.items is None else [item.outputs for item in job.items]
        is_plain = job.items is None and len(job.outputs) == 1 and job.outputs[0].codec == codecs.PLAIN
        if not is_plain and (withheld := kept_items(items)):
            items, effects = withheld, [HOLDS_SECRET, *effects]
            job.reason = job.reason if job.reason == HOLDS_SECRET else f"{job.reason}; {HOLDS_SECRET}"
        if not is_plain and (libraries := _other_libraries(keyed, items)):
            more_observed = self._reuse.complete(keyed, [(CODE, library, "") for library in libraries])[0]
            observed = list(dict.fromkeys(map(tuple, [*observed, *more_observed])))
        unsound = [effect for effect in effects if isinstance(effect, Unsound)]
        volatile = str((unsound or effects)[0]) if effects else ""
        if volatile and any(leaf.codec == codecs.LIVE for outputs in items for one in outputs for leaf in one.leaves()):
            items = []
        options = job.call.options
        if (effects or keyed.effects) and not (options.vouches or unsound or keyed.unkeyable or NO_OUTPUT in effects):
            way_out = WAY_OUT if options.cache is None else job.call.definition.way_to_reuse
            if way_out and (reason := network_reason([*keyed.effects, *effects], way_out)):
                job.way_to_reuse = way_out
                job.reason = job.reason if way_out in job.reason else f"{job.reason}; {reason}"
        identity = keyed.identity
        job.record = Record(
            keyed.key, identity.name, self._run_id, job.started, round(job.duration, 6), identity.code.digest,
            keyed.version, keyed.entries, items, observed, volatile, outcome.journal,
            left, not unsound,
        )  # fmt: skip
        try:
            if not problem:
                self._store.put(job.record)
        except StoreError as error:
            problem = str(error)
        if problem:
            job.warnings = [*job.warnings, f"the result of {job.name} is not kept for later runs: {problem}"]
        self._reuse.last_keys.note(identity.name, job.name, keyed.key)
        if keyed.sources:
            self._reuse.last_keys.note_files(identity.name, keyed.key, keyed.entries)
        self._reuse.last_keys.note_code(identity.code)

    def _other_code(self, job: Job, theirs: Sequence[Sequence[str]], ours: Sequence[Sequence[str]]) -> str:
        """Code that a task looks up by name cannot be sent ahead, so a worker says afterwards what it found."""
        for (_, name, there), (_, _, here) in zip(theirs, ours, strict=True):
            if there and there != here:
                problem = f"its worker has another version of {name}, which it looked up by name."
                if self._has_remote_workers:
                    raise DbndError(f"{job.name} failed: {problem} Update that copy, or use an import statement.")
                return problem
        return ""


def _other_libraries(keyed: Keyed, items: Sequence[Sequence[Stored]]) -> list[str]:
    """Those whose objects a result holds though the key lacks their versions, as pandas' from DuckDB's `.df()`."""
    leaves = (leaf for outputs in items for one in outputs if one.references or one.parts for leaf in one.leaves())
    held = {module.partition(".")[0] for leaf in leaves for module, name in leaf.references if not name}
    held -= sys.stdlib_module_names
    if not held:
        return []
    for code in keyed.fingerprints:
        for package, required in code.library_versions().items():
            held -= {package, *required}
    return sorted(one for one in held if one not in origins.OWN_PACKAGES and not origins.is_project_name(one))

"""`--keep-task NAME`: taking over the results that other code, other libraries or another secret gave."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dbnd_like.errors import StoreError
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.description import is_placeholder
from dbnd_like.graph.frozen import Frozen, holes_of
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.observe import dependencies as kinds
from dbnd_like.redaction import MASK
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.keys import Keyed, content_of, place_names
from dbnd_like.runner.options import is_named
from dbnd_like.runner.reuse import Reuse
from dbnd_like.runner.secrecy import secrets_of_argument
from dbnd_like.runner.state import RunState
from dbnd_like.runner.twins import twin_number
from dbnd_like.store.reasons import argument_changes
from dbnd_like.store.records import Record
from dbnd_like.store.stored import Stored

# What the user's word covers. Files, and what earlier tasks handed on unseen, must still be as they were.
_EXCUSED = {
    kinds.CODE, kinds.IMPORTED, kinds.DOCSTRINGS, kinds.SET_UP, kinds.SETTINGS,
    kinds.VARIABLE, kinds.CONSULTED, kinds.PREFIXED, kinds.VARIABLE_NAMES,
}  # fmt: skip


class Keeper:
    def __init__(self, state: RunState, reuse: Reuse) -> None:
        self._state = state
        self._reuse = reuse
        self._alike: dict[tuple[object, ...], dict[tuple[object, ...], list[Record]]] = {}
        self._shared: dict[tuple[Task[..., Any], str], bool] = {}

    def find(self, job: Job, keyed: Keyed) -> tuple[Record | None, str]:
        """As `Reuse.find`."""
        record, reason = self._reuse.find(job, keyed)
        if record is None and is_named(self._state.options.keep, job.call, job.name):
            record = self._adopt(job, keyed)
        return record, reason

    def _adopt(self, job: Job, keyed: Keyed) -> Record | None:
        """The result that the job had last, or else the newest that fits, stored anew under the job's key."""
        rotating = tuple(name for name in keyed.entries if self._may_rotate(job.call, name, keyed))
        own_last = self._reuse.last_keys.of(keyed.identity.name).get(job.name)
        found = self._records_like(keyed, rotating)
        for old in sorted(found, key=lambda record: (record.key == own_last, record.created), reverse=True):
            rotated = [name for name in rotating if _content(old.arguments[name]) != _content(keyed.entries[name])]
            # Calls that differ only in their secret, as for two accounts, must not get each other's results.
            is_ours = old.key == own_last or all(self._is_shared(job.call, name) for name in rotated)
            if is_ours and _has_outputs_of(job, old):
                record = self._renewed(job, keyed, old)
                if not self._reuse.objection(job, keyed, record):
                    self._save(job, keyed, record)
                    return record
        return None

    def _records_like(self, keyed: Keyed, rotating: tuple[str, ...]) -> list[Record]:
        """Those of the same task, version and arguments."""

        def likeness(key: str, version: str, entries: Mapping[str, Sequence[Any]]) -> tuple[object, ...]:
            arguments = {name: one[1] if name in rotating else _content(one) for name, one in entries.items() if one[0]}
            return twin_number(key), version, *sorted(arguments.items())

        if (group := (keyed.identity.name, rotating)) not in self._alike:
            self._alike[group] = {}
            for record in self._state.store.records_of(keyed.identity.name):
                self._alike[group].setdefault(likeness(record.key, record.version, record.arguments), []).append(record)
        return self._alike[group].get(likeness(keyed.key, keyed.version, keyed.entries), [])

    def _may_rotate(self, call: Call, name: str, keyed: Keyed) -> bool:
        """Whether an argument is a secret, or is shown in full but for one. An item's own argument is its data."""
        argument, (digest, shown, *_) = keyed.arguments[name], keyed.entries[name]
        if not digest or any(type(hole) is Node and hole.task.out_axes for hole in holes_of(call.arguments[name])):
            return False
        if call.definition.signature.param(name).secret:
            return True
        text = argument.data if type(argument) is Stored else argument
        if shown == MASK:
            return type(text) is str and text in self._state.plan.secrets
        is_file = any(argument is source for source, _ in keyed.sources)
        is_masked = MASK in shown and not is_placeholder(shown) and not is_file
        return is_masked and bool(secrets_of_argument(argument, self._state.plan.secrets))

    def _is_shared(self, call: Call, name: str) -> bool:
        """Whether all calls of a task are given the same argument."""
        if (call.definition, name) not in self._shared:
            calls = [one for one in self._state.plan.calls if not one.control and one.definition is call.definition]
            self._shared[call.definition, name] = len({_identity(one.arguments.get(name)) for one in calls}) == 1
        return self._shared[call.definition, name]

    def _renewed(self, job: Job, keyed: Keyed, old: Record) -> Record:
        code = keyed.identity.code
        changes = self._reuse.last_keys.code_changes(old, code) + argument_changes(old.arguments, keyed.entries)
        observed = {(kind, name): state for kind, name, state in old.observed}
        for (kind, name), now in self._reuse.changed(job, keyed, old).items():
            if kind in _EXCUSED or (kind == kinds.READ and os.path.basename(name).startswith(".env")):
                observed[kind, name] = now
                changes.append(kinds.change(kind, name, now))
        return old._replace(
            key=keyed.key,
            code=code.digest,
            arguments=keyed.entries,
            observed=[(*entry, state) for entry, state in observed.items()],
            kept=list(dict.fromkeys([*changes, *old.kept])) or ["its key changed"],
        )

    def _save(self, job: Job, keyed: Keyed, record: Record) -> None:
        if self._state.options.dry_run:
            return
        self._reuse.last_keys.note_code(keyed.identity.code)
        try:
            self._state.store.put(record)
        except StoreError as error:
            job.warnings = [*job.warnings, f"the result of {job.name} is not kept for later runs: {error}"]


def _content(entry: Sequence[Any]) -> str:
    return content_of(entry[0])


def _identity(argument: object) -> object:
    if type(argument) is Node:
        return argument.task, argument.output
    return (argument.digest, *map(_identity, argument.holes)) if type(argument) is Frozen else argument


def _has_outputs_of(job: Job, record: Record) -> bool:
    call, files = job.call, list(place_names(job).values())
    return (call.fans_out or len(record.items) == 1) and all(
        len(outputs) == len(call.output_names) and [one.kind for one in outputs[len(outputs) - len(files) :]] == files
        for outputs in record.items
    )

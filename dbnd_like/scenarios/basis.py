"""Noting what a submission's results came from, so that `staleness` can tell later whether that still holds."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from dbnd_like.errors import DbndError
from dbnd_like.graph.frozen import Frozen, holes_of
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.observe import dependencies
from dbnd_like.observe.watch import Watch
from dbnd_like.params.source import Source
from dbnd_like.redaction import known_secrets, redact_message, secrets_in_variable
from dbnd_like.reports.text import shortened
from dbnd_like.runner.jobs import DONE, Job, Status
from dbnd_like.runner.listener import Listener
from dbnd_like.scenarios import edit_log, source_code
from dbnd_like.scenarios import entity_catalogue as kinds
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.publishing import makers
from dbnd_like.scenarios.staleness import FILES, PYTHON, SOURCE, file_stamp, file_state, mark_of
from dbnd_like.scenarios.storage import Storage
from dbnd_like.scenarios.stored_fields import Basis, EntityFields
from dbnd_like.store import code_summary
from targets import system
from targets.fs.paths import is_url

if TYPE_CHECKING:
    from dbnd_like.runner.finished import FinishedRun
    from dbnd_like.runner.state import RunState

_OF_FILES = (
    dependencies.READ, dependencies.READ_TREE, dependencies.LISTED, dependencies.MATCHED, dependencies.EXISTS,
    dependencies.LINK, dependencies.STATUS, dependencies.PERMITTED, dependencies.BESIDE, SOURCE,
)  # fmt: skip
_LONGEST_FAILURE = 300
_Seen = dict[tuple[str, str], str]  # by kind and name, the state


class _Computation(NamedTuple):
    """One task of a config, or all of a pipeline: its body may use any of its parameters for any result."""

    calls: Sequence[Call]
    functions: Sequence[object]  # beside those of the calls
    inputs: dict[str, list[str]]  # the id of each output node -> those of the nodes that it comes from


class BasisWriter(Listener):
    """It comes after the publisher, so a node has its new value when this hears of its job."""

    def __init__(self, catalogue: EntityCatalogue, entity: EntityRow) -> None:
        self._catalogue, self._entity, self._project = catalogue, entity, catalogue.project
        self.body = Watch(self._project, FILES, self._project.store_folder)  # of a pipeline
        self._computations: list[_Computation] = []
        self._taken: set[str] = set()  # the nodes that others come from
        self._outputs: dict[Call, list[str]] = defaultdict(list)
        self._finished: set[str] = set()
        self._marks: dict[str, str] = {}  # of each node, as tasks take it
        self._starts: dict[str, list[str]] = {}  # the paths that nodes read in place of data of their own
        self._sources: dict[str, str] = {}  # path -> its state when the run began

    def note_input(self, storage: Storage) -> None:
        """Before it is read, so that a write in between counts as a later change."""
        node = storage.node
        if storage.is_elsewhere:
            with suppress(DbndError):  # the task that reads it says what is wrong
                storage.notice_changes()
            node = self._catalogue.row(node.id)
        self._marks[node.id] = mark_of(node, edit_log.latest(self._catalogue, node))
        if node.fields["default_path"] and not edit_log.has_own_data(self._catalogue, node):
            self._starts[node.id] = [path for path in node.fields["default_path"] if not is_url(path)]

    def add_task(self, call: Call, inputs: list[str], outputs: dict[str, Node]) -> None:
        self._add(_Computation([call], [], dict.fromkeys(outputs, inputs)), outputs)

    def add_pipeline(self, pipeline: object, calls: Sequence[Call], outputs: dict[str, Node]) -> None:
        """Its inputs have been noted. A result also comes from the results above it, which may be edited."""
        made_by = {node_id: set(makers(node.task)) for node_id, node in outputs.items()}
        inputs = {}
        for node_id, node in outputs.items():
            above = _above(node.task)
            earlier = [one for one, own in made_by.items() if own and own <= above and made_by[node_id] - own]
            inputs[node_id] = [*self._marks, *earlier]
        self._add(_Computation(list(calls), [pipeline], inputs), outputs)

    def _add(self, computation: _Computation, outputs: dict[str, Node]) -> None:
        self._computations.append(computation)
        self._taken.update(*computation.inputs.values())
        for node_id, node in outputs.items():
            self._outputs[node.task].append(node_id)

    def run_started(self, execution: RunState) -> None:
        self._execution = execution
        self._sources = {path: self._state(path) for one in self._computations for path in self._paths(one)}

    def job_finished(self, job: Job) -> None:
        if job.status not in DONE:
            return
        for node_id in self._outputs.get(job.call, ()):
            self._finished.add(node_id)
            if node_id in self._taken:
                node = self._catalogue.row(node_id)
                self._marks[node_id] = mark_of(node, edit_log.latest(self._catalogue, node))

    def run_finished(self, run: FinishedRun) -> None:
        if not hasattr(self, "_execution"):  # interrupted before it began
            return
        failure = None
        if run.status is not Status.SUCCEEDED:
            failure = _failure(f"{run.failures[0].name}: {run.failures[0].reason}" if run.failures else None)
        jobs = defaultdict(list)
        for job in self._execution.schedule.jobs.values():
            jobs[job.call].append(job)
        written = self._written([job for own in jobs.values() for job in own])
        changes: dict[str, EntityFields] = {}
        for computation in self._computations:
            basis = self._basis(computation, jobs, written)
            for node_id, inputs in computation.inputs.items():
                changes[node_id] = {"failure": None if node_id in self._finished else failure}
                if node_id in self._finished:
                    marks = {one: self._marks[one] for one in inputs if one in self._marks}
                    changes[node_id]["basis"] = {**basis, "inputs": marks}
        self._write(changes, failure)

    def refused(self, error: Exception) -> None:
        """The submission has failed before anything ran."""
        self._write({}, _failure(str(error) if isinstance(error, DbndError) else f"{type(error).__name__}: {error}"))

    def _write(self, changes: dict[str, EntityFields], failure: str | None) -> None:
        """A node that does not get its basis, as when the disk is full, counts as out of date."""
        if self._entity.kind == kinds.SCENARIO:
            changes[self._entity.id] = {"failure": failure}
        with suppress(DbndError):
            with self._catalogue.reading():
                new = {one: fields for one, fields in changes.items() if self._differs(one, fields)}
            if new:
                with self._catalogue.writing():
                    for entity_id, fields in new.items():
                        self._catalogue.update(entity_id, **fields)

    def _differs(self, entity_id: str, fields: EntityFields) -> bool:
        """It completes a basis with how its node was made, which no other submission can change meanwhile."""
        old = self._catalogue.row(entity_id).fields
        if basis := fields.get("basis"):
            basis["made"] = old.get("made")
        return any(old.get(name) != value for name, value in fields.items())

    def _basis(self, computation: _Computation, jobs: dict[Call, list[Job]], written: Collection[str]) -> Basis:
        own = [job for call in computation.calls for job in jobs[call]]
        reach = self._reach(computation, jobs)
        origins = {origin for call in computation.calls for origin in call.origins.values()}
        settings = {path for one in origins if os.path.isfile(path := self._project.absolute(one))}
        seen = {
            (kind, name): state for job in reversed(own) if job.record for kind, name, state in job.record.observed
        } | self.body.seen
        for path in reach.files | settings:
            seen.setdefault((SOURCE, name := self._project.relative(path)), self._state(name))
        variables = reach.variables | {one for one in origins if one in system.variables()}
        return Basis(
            made=None,
            inputs={},
            files=self._files(computation, own, seen, written),
            code=reach.code,
            variables=self._variables(variables, seen),
            libraries=self._libraries(own),
            python=PYTHON,
        )

    def _variables(self, names: Collection[str], seen: _Seen) -> dict[str, str]:
        """A secret only opens a door: a new one does not outdate what was computed with the old."""
        values = system.variables()
        found = {name: dependencies.variable_state(name, values.get(name), self._project) for name in names}
        found |= {name: state for (kind, name), state in seen.items() if kind == dependencies.VARIABLE}
        return {
            name: state
            for name, state in found.items()
            if not dependencies.is_incidental(name.removeprefix("DBND_"))
            and not secrets_in_variable(name.removeprefix("DBND__"), values.get(name, ""))
        }

    def _libraries(self, jobs: Iterable[Job]) -> dict[str, dict[str, str]]:
        recall = self._execution.store.catalogue.recall
        digests = {job.record.code for job in jobs if job.record and not job.call.control}
        pieces = (one for code in digests for one in code_summary.decode(recall(code_summary.memo_name(code))).values())
        return {piece.library: dict(piece.versions) for piece in pieces if piece.library}

    def _state(self, path: str, kind: str = SOURCE) -> str:
        return file_state(kind, path, self._project, self._execution.store.files)

    def _paths(self, computation: _Computation) -> set[str]:
        """The local files that it is given."""
        holes = (hole for call in computation.calls for one in call.arguments.values() for hole in holes_of(one))
        given = (path for hole in holes if type(hole) is Source for path in hole.target.paths if not is_url(path))
        starts = (path for ids in computation.inputs.values() for one in ids for path in self._starts.get(one, ()))
        return {*(self._project.relative(path.rstrip("/")) for path in given), *starts}

    def _written(self, jobs: Iterable[Job]) -> set[str]:
        records = (job.record for job in jobs if job.record)
        by_tasks = {name for record in records for kind, name, _ in record.observed if kind in dependencies.WRITTEN}
        return by_tasks | set(map(self._project.relative, self.body.written))

    def _files(
        self, computation: _Computation, jobs: Sequence[Job], seen: _Seen, written: Collection[str]
    ) -> list[list[str]]:
        """What the run wrote itself is a result of it, and no input."""
        found = {(kind, name): state for (kind, name), state in seen.items() if kind in _OF_FILES and not is_url(name)}
        found |= {(SOURCE, path): self._sources[path] for path in self._paths(computation)}
        for job in jobs:
            for name, entry in (job.arguments or {}).items():
                if entry[2:] and type(job.call.arguments.get(name)) is Node:  # another task gave the path
                    found |= {(SOURCE, path): self._state(path) for path in entry[2] if not is_url(path)}
        own = self._project.relative(self._catalogue.folder)
        return [
            self._stamped(kind, name, None if any(one.startswith(f"{name}/") for one in written) else state)
            for (kind, name), state in sorted(found.items())
            if name not in written and not name.startswith(f"{own}/")
        ]

    def _stamped(self, kind: str, name: str, state: str | None) -> list[str]:
        """A file that has changed since it was read gets no stamp. With no `state`, the present one counts."""
        stamp, now = file_stamp(kind, name, self._project), self._state(name, kind)
        return [kind, name, state or now, stamp if state in (None, now) else ""]

    def _reach(self, computation: _Computation, jobs: dict[Call, list[Job]]) -> source_code.Reach:
        """With the classes of the values that its tasks take."""
        calls = [call for call in computation.calls if not call.control]
        given = [
            one
            for call in calls
            for argument in call.arguments.values()
            if type(argument) is Frozen
            for one in argument.code
        ]
        givers = {parent for call in calls for parent in call.parents}
        names = {
            tuple(one) for call in givers for job in jobs[call] for stored in job.outputs for one in stored.references
        }
        functions = {id(one): one for one in (*computation.functions, *(call.definition for call in calls), *given)}
        return source_code.reached(functions.values(), names, self._project)


def _above(call: Call) -> set[Call]:
    found, pending = set(), [call]
    while pending:
        if (current := pending.pop()) not in found:
            found.add(current)
            pending += current.parents
    return found


def _failure(message: str | None) -> str:
    if message is None:
        return "the last submission was stopped"
    line = " ".join(redact_message(message, known_secrets()).split())
    return f"the last submission failed: {shortened(line, _LONGEST_FAILURE)}"

"""Whether a run of a flow has left its sources as it found them, so that a later one can read their rows again.

The flow's text cannot tell: any function, command or expression may delete a file or empty a table. So the sources
are looked at when the run has ended. What cannot be looked at counts as gone, if any step could have reached it.
"""

from __future__ import annotations

import os
import pickle
import posixpath
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from dbnd_like.analysis.effects import DATABASE, NETWORK, SUBPROCESS
from dbnd_like.connectors.hooks.rows import packed
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import MISSING_FILE
from dbnd_like.flows.readings import FileRead, QueryRead, is_local, mark_of
from dbnd_like.flows.steps import Step, StepKind
from dbnd_like.flows.templates import HOOK, names_in
from dbnd_like.observe import dependencies
from dbnd_like.observe.dependencies import READ, READ_TREE, WRITTEN
from dbnd_like.project.root import Project
from dbnd_like.runner.jobs import DONE, Job, Status
from dbnd_like.runner.state import RunState

Files = dict[str, list[str]]  # paths by connection; under `_OWN`, those that a function of the user's has opened
_OWN = ""
_FILES = "changes files"
_OUTSIDE = {DATABASE, NETWORK, SUBPROCESS}


class EndedRun:
    """`above` has the steps above each step, and `dated` those that the interval reaches."""

    def __init__(
        self,
        state: RunState,
        steps: Sequence[Step],
        jobs: Mapping[str, Sequence[Job]],
        symbols: Mapping[str, Any],
        above: Mapping[str, set[str]],
        dated: set[str],
    ) -> None:
        self._state = state
        self._steps = {step.name: step for step in steps}
        self._jobs = jobs
        self._symbols = symbols
        self._above = above
        self._dated = dated
        self._readers = {step.name for step in steps if _is_reader(step, jobs[step.name])}
        others = [step for step in steps if step.name not in self._readers]
        self._acting = {step.name for step in others if _may_consume(step)}
        self._done = {one for step in others for job in jobs[step.name] for one in _done_by(step, job)}
        self._written = {(name, state) for ran in jobs.values() for job in ran for name, state in _seen(job, WRITTEN)}
        self._checked: dict[Job, bool] = {}

    def sources_of(self, writer: str) -> Files | None:
        """The files that a step's rows came from. None unless all that they came from is still there."""
        readers = self._above[writer] & self._readers
        if not self._may_be_reread(writer, readers):
            return None
        files: Files = {}
        for name in sorted({*self._above[writer], writer}):
            step = self._steps[name]
            if self._only_finds_files(step, readers):
                continue
            for job in self._jobs[name]:
                if job not in self._checked:
                    self._checked[job] = self._is_intact(step, job)
                if not self._checked[job]:
                    return None
                for conn_id, path in self._files_of(job):
                    files.setdefault(conn_id, []).append(path)
        return {conn_id: sorted(set(paths)) for conn_id, paths in files.items()}

    def _may_be_reread(self, writer: str, readers: set[str]) -> bool:
        """Whether a step that only reads picks the data by the interval, and none that acts is given its hook."""
        if not readers & self._dated:
            return False
        for name in self._above[writer] & self._acting:
            fetches = any(_OUTSIDE & set(_effects(job)) and not job.call.options.vouches for job in self._jobs[name])
            if not self._above[name] & self._readers or (fetches and not self._steps[name].is_built_in()):
                return False  # it is a source too, and may give only what is new
        hooks = {hook for one in readers for hook in names_in(self._steps[one].arguments, HOOK)}
        return not any(hooks & names_in(self._steps[one].arguments, HOOK) for one in self._acting)

    def _only_finds_files(self, step: Step, readers: set[str]) -> bool:
        """For `read_data`, which may be given just a few of them."""
        return step.is_built_in("glob", "list_directory") and any(
            self._steps[one].is_built_in("read_data") and step.name in self._above[one] for one in readers
        )

    def _is_intact(self, step: Step, job: Job) -> bool:
        try:
            if step.name not in self._readers:
                return self._finds_its_files(job)
            if not step.is_built_in():  # it is not called again, as that may cost money
                is_exposed = self._done & _OUTSIDE and _OUTSIDE & set(_effects(job))
                return job.status in DONE and not is_exposed and self._finds_its_files(job)
            if not job.account:  # it was stopped half way
                return False
            notes = job.account.notes
            queries = [one for one in notes if isinstance(one, QueryRead)]
            if step.is_built_in("execute_query"):
                return bool(queries) and self._answers_alike(job, queries[0])
            return self._files_are_alike([one for one in notes if isinstance(one, FileRead)])
        except Exception:  # the run has done its work, and in doubt its rows stay
            return False

    def _finds_its_files(self, job: Job) -> bool:
        project, digests = self._state.project, self._state.store.files
        opened = [(kind, *one) for kind in (READ, READ_TREE) for one in self._opened(job, kind)]
        return all(dependencies.state(kind, name, project, digests) == was for kind, name, was in opened)

    def _opened(self, job: Job, kind: str) -> list[tuple[str, str]]:
        """The local files that its own code has read, and their states. One that the run wrote is no source."""
        if job.account and any(isinstance(one, FileRead | QueryRead) for one in job.account.notes):
            return []
        return [one for one in _seen(job, [kind]) if one[1] != MISSING_FILE and one not in self._written]

    def _files_of(self, job: Job) -> list[tuple[str, str]]:
        noted = [one[:2] for one in (job.account.notes if job.account else ()) if isinstance(one, FileRead)]
        return [*noted, *((_OWN, name) for name, _ in self._opened(job, READ))]

    def _answers_alike(self, job: Job, query: QueryRead) -> bool:
        hook = _hook(self._symbols, query.conn_id)
        file = getattr(hook, "database", None)
        if not self._done & (_OUTSIDE | {_FILES} if file else _OUTSIDE):
            return True
        if not (hook and query.arguments) or self._state.is_cancelled or (file and not os.path.exists(file)):
            return False
        before = (self._state.store.values.load(item.outputs[0]) for item in job.items or ())
        pairs = zip_longest(before, hook.query(*pickle.loads(query.arguments)))
        return all(old and new and packed(old.batch) == packed(new.batch) for old, new in pairs)

    def _files_are_alike(self, files: Sequence[FileRead]) -> bool:
        """They are those of one job, and so of one hook."""
        if not files:
            return True
        if not (hook := _hook(self._symbols, files[0].conn_id)):
            return False
        if is_local(hook):
            return all(mark_of(hook, one.path, None) == one.mark for one in files)
        if not self._done & {NETWORK, SUBPROCESS}:
            return True
        if self._state.is_cancelled or not all(one.mark for one in files):
            return False
        return all(mark_of(hook, one.path, hook.read_bytes(one.path)) == one.mark for one in files)


def are_there(files: Files, symbols: Mapping[str, Any]) -> bool:
    project = Project.find()
    for conn_id, paths in files.items():
        if conn_id == _OWN:
            found: Collection[str] = [path for path in paths if os.path.exists(project.absolute(path))]
        elif hook := _hook(symbols, conn_id):
            try:
                found = [one for folder in set(map(posixpath.dirname, paths)) for one in hook.list_directory(folder)]
            except DbndError:
                return False
        else:
            return False
        if not set(paths).issubset(found):
            return False
    return True


def _hook(symbols: Mapping[str, Any], conn_id: str) -> Any:
    return symbols.get(f"${HOOK}.{conn_id}")


def _is_reader(step: Step, jobs: Sequence[Job]) -> bool:
    is_seen_to = step.is_built_in("execute_query") and all(job.only_read for job in jobs)
    return bool(step.options.get("read_only", step.reads_files or is_seen_to))


def _may_consume(step: Step) -> bool:
    """As by moving a file, deleting rows or saving how far it has read."""
    is_wiring = step.kind in (StepKind.ENTRY, StepKind.CONDITION)
    return step.is_built_in("execute_query") or not (is_wiring or step.is_built_in())


def _done_by(step: Step, job: Job) -> set[str]:
    """How it may have changed a source. `write_table` changes only its own table."""
    if not job.attempts:
        return set()
    is_known = job.status is Status.SUCCEEDED and job.attempts == 1
    if step.is_built_in("write_table"):
        return set(_effects(job)) - {DATABASE}
    if not (job.account and is_known):
        return {*_OUTSIDE, _FILES}
    return {*job.account.effects, *([_FILES] if job.account.wrote_files else [])}


def _effects(job: Job) -> Sequence[str]:
    return job.account.effects if job.account else ()


def _seen(job: Job, kinds: Collection[str]) -> list[tuple[str, str]]:
    return [
        (name, state) for kind, name, state in (job.record.observed if job.record else job.observed) if kind in kinds
    ]

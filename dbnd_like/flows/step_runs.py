"""Which earlier runs of a step a run repeats, and so whose rows in a table it replaces.

A run that has left its sources in place says so in `dbnd-data/flows/`. Without that note, its rows are kept.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

from dbnd_like.connectors.hooks.hook import Hook
from dbnd_like.connectors.tables.appending import StepRun, words_of
from dbnd_like.errors import StoreError
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.flows.steps import Step
from dbnd_like.flows.templates import DAG_CONTEXT, HOOK, VARIABLE, names_in, symbols_in
from dbnd_like.graph.nodes import Call
from dbnd_like.project.root import Project
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.state import RunState
from dbnd_like.schedules.interval_files import IntervalFiles
from targets.fs.masking import is_secret_name
from targets.slices import Slice

_FORMAT = 1
_MOST_RUNS = 10  # that are noted for one step and slice


class StepRuns:
    """`steps` has each one after its inputs. `symbols` has the values of those that are the same for all batches."""

    def __init__(
        self,
        path: str,
        steps: Sequence[Step],
        start: datetime,
        symbols: Mapping[str, object],
        defaults: Mapping[str, object],
        secrets: Collection[str],
    ) -> None:
        project = Project.find()
        flow, period, run = project.relative(path), start.astimezone(UTC).isoformat(), os.urandom(16).hex()
        self.by_step: dict[str, StepRun] = {}
        self._steps = steps
        self._start = start
        self._symbols = symbols
        self._notes = IntervalFiles(os.path.join(project.data_folder, "flows", text_digest(flow)), _FORMAT)
        self._above: dict[str, set[str]] = {}
        self._dated: set[str] = set()  # the steps that the interval reaches
        noted = self._notes.read(start) or {}
        for step in steps:
            name, inputs = step.name, {port.step for port in step.inputs}
            self._above[name] = inputs.union(*(self._above[one] for one in inputs))
            if inputs & self._dated or names_in(step.arguments, DAG_CONTEXT) - {"execution_time"}:
                self._dated.add(name)
            before = [self.by_step[one] for one in inputs]
            variables = set(_set_apart(step, symbols, defaults, secrets)).union(
                *(one.slice.parameters for one in before)
            )
            queried = frozenset(_queried(step, symbols)).union(*(one.queried for one in before))
            own = StepRun(f"{flow}:{name}", Slice(period, tuple(sorted(variables))), run, frozenset(), queried)
            if inputs & self._dated and (earlier := noted.get(self._key(own))):
                from dbnd_like.flows.rereading import are_there

                own = own._replace(reread=frozenset(one for one, files in earlier.items() if are_there(files, symbols)))
            self.by_step[name] = own

    def close(self, steps_of: Mapping[Call, str], state: RunState) -> None:
        """Note for each step that has added rows whether they can be read again."""
        jobs: dict[str, list[Job]] = {name: [] for name in self.by_step}
        for job in state.schedule.jobs.values():
            if job.call in steps_of and (job.attempts or job.record):
                jobs[steps_of[job.call]].append(job)
        writers = [
            name
            for name, own in self.by_step.items()
            if self._above[name] & self._dated and any(job.account and own in job.account.notes for job in jobs[name])
        ]
        if not writers:
            return
        from dbnd_like.flows.rereading import EndedRun

        ended = EndedRun(state, self._steps, jobs, self._symbols, self._above, self._dated)
        found = {self.by_step[name]: ended.sources_of(name) for name in writers}
        noted = self._notes.read(self._start) or {}
        for own, files in found.items():
            earlier = noted.pop(self._key(own), {})  # what this run took away, those had read too
            if files is not None:
                noted[self._key(own)] = dict([*earlier.items(), (own.run, files)][-_MOST_RUNS:])
        with suppress(StoreError):  # the run has done its work, and the next will say that it keeps the rows
            self._notes.write(self._start, noted)
        self._notes.prune(self._start)

    def _key(self, own: StepRun) -> str:
        envs = {str(env) for value in self._symbols.values() if isinstance(value, Hook) and (env := value.env)}
        return text_digest(repr([own.writer, own.slice.label, sorted(envs)]))


def _set_apart(
    step: Step, symbols: Mapping[str, object], defaults: Mapping[str, object], secrets: Collection[str]
) -> Iterable[tuple[str, str]]:
    """Runs of one interval differ if a variable that reaches the step was set to another value, as to a region."""
    variables = {one.name: str(symbols.get(one.key)) for one in symbols_in(step.arguments) if one.kind == VARIABLE}
    return [
        (name, text_digest(value))
        for name, value in variables.items()
        if value != str(defaults.get(name)) and not is_secret_name(name) and value not in secrets
    ]


def _queried(step: Step, symbols: Mapping[str, object]) -> Iterable[tuple[str, str]]:
    if not step.is_built_in("execute_query"):
        return ()
    query = step.arguments.get("query")
    values = [symbols.get(one.key) for one in symbols_in(query) if one.kind == VARIABLE]
    return product(names_in(step.arguments, HOOK), words_of(f"{query} {values}"))

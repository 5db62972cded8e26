"""Which earlier runs of a step a run repeats, and so whose rows in a table it replaces."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import product

from dbnd_like.connectors.tables.appending import StepRun, words_of
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.flows import builtins
from dbnd_like.flows.builtins.relational import execute_query
from dbnd_like.flows.readers import only_reads
from dbnd_like.flows.steps import Step, StepKind
from dbnd_like.flows.templates import DAG_CONTEXT, HOOK, VARIABLE, symbols_in
from dbnd_like.project.root import Project
from targets.fs.masking import is_secret_name
from targets.slices import Slice


def step_runs(
    path: str,
    steps: Sequence[Step],
    start: datetime,
    given: Mapping[str, object],
    defaults: Mapping[str, object],
    secrets: Collection[str],
) -> dict[str, StepRun]:
    """Runs of one interval differ if a variable that reaches the step was set to another value, as to a region."""
    flow, period, run = Project.find().relative(path), start.astimezone(UTC).isoformat(), os.urandom(16).hex()
    reaching: dict[str, dict[str, str]] = {}
    for step in steps:
        variables = {one.name: given.get(one.key) for one in symbols_in(step.arguments) if one.kind == VARIABLE}
        reaching[step.name] = {
            name: text_digest(str(value))
            for name, value in variables.items()
            if str(value) != str(defaults.get(name)) and not is_secret_name(name) and str(value) not in secrets
        }
        for port in step.inputs:
            reaching[step.name] |= reaching[port.step]
    sources = _Sources(steps, given)
    return {
        name: StepRun(
            f"{flow}:{name}",
            Slice(period, tuple(sorted(variables.items()))),
            run,
            sources.are_reread(name),
            sources.queried[name],
        )
        for name, variables in reaching.items()
    }


class _Sources:
    """Where each step's data comes from. `steps` has each one after its inputs."""

    def __init__(self, steps: Sequence[Step], given: Mapping[str, object]) -> None:
        self.queried: dict[str, frozenset[tuple[str, str]]] = {}  # as in StepRun
        self._hooks = {step.name: _names(step, HOOK) for step in steps}
        self._readers = {step.name for step in steps if _is_reader(step)}
        self._acting = {step.name for step in steps if _may_consume(step)}
        self._above: dict[str, set[str]] = {}
        self._dated: set[str] = set()  # the steps that the interval reaches
        for step in steps:
            inputs = {port.step for port in step.inputs}
            self._above[step.name] = inputs.union(*(self._above[name] for name in inputs))
            if inputs & self._dated or _names(step, DAG_CONTEXT) - {"execution_time"}:
                self._dated.add(step.name)
            self.queried[step.name] = frozenset(_queried(step, given)).union(*(self.queried[name] for name in inputs))

    def are_reread(self, name: str) -> bool:
        """Whether a step that only reads picks the data by the interval, and no step could take it away."""
        above = self._above[name]
        readers = above & self._readers
        if not readers & self._dated:
            return False
        if any(not self._above[one] & self._readers for one in above & self._acting):
            return False  # it is a source too, and may give only what is new
        if not all(self._hooks[one] for one in readers):
            return self._acting <= above  # nothing tells which steps can reach the source
        hooks = {hook for one in readers for hook in self._hooks[one]}
        return not any(hooks & self._hooks[one] for one in self._acting)


def _is_reader(step: Step) -> bool:
    return bool(step.options.get("read_only", only_reads(step)))


def _may_consume(step: Step) -> bool:
    """As by moving a file, deleting rows or saving how far it has read."""
    is_builtin = str(getattr(step.function, "__module__", "")).startswith(builtins.__name__)
    is_wiring = step.kind in (StepKind.ENTRY, StepKind.CONDITION)
    return not (_is_reader(step) or is_wiring or (is_builtin and step.function is not execute_query))


def _names(step: Step, kind: str) -> set[str]:
    return {one.name for one in symbols_in(step.arguments) if one.kind == kind}


def _queried(step: Step, given: Mapping[str, object]) -> Iterable[tuple[str, str]]:
    if step.function is not execute_query:
        return ()
    query = step.arguments.get("query")
    values = [given.get(one.key) for one in symbols_in(query) if one.kind == VARIABLE]
    return product(_names(step, HOOK), words_of(f"{query} {values}"))

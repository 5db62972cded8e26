"""Which earlier runs of a step a run repeats, and so whose rows in a table it replaces."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime

from dbnd_like.connectors.tables.appending import StepRun
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.flows.steps import Step
from dbnd_like.flows.templates import VARIABLE, symbols_in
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
    return {
        name: StepRun(f"{flow}:{name}", Slice(period, tuple(sorted(variables.items()))), run)
        for name, variables in reaching.items()
    }

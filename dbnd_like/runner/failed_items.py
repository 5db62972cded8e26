"""The list that `flow_control.failures` gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.flow_control import FailedItem
from dbnd_like.redaction import MASK
from dbnd_like.runner.jobs import BROKEN, Job
from dbnd_like.runner.schedule import Path, broken_above
from dbnd_like.runner.state import RunState
from dbnd_like.store.screening import Screen
from dbnd_like.store.stored import Stored
from targets import Target


def failed_items(job: Job, state: RunState, resolved: Callable[[Any, Path], Stored]) -> Stored:
    """`resolved` gives an argument of a call as it is for the item at a path."""
    values, screen, data = state.store.values, Screen(state.plan.secrets), job.call.arguments["data"].task
    loaded: dict[str, object] = {}  # what all items share is loaded, and stored, once

    def argument(cause: Job, name: str) -> object:
        shown = (cause.arguments or {}).get(name, ("", ""))[1]
        if shown == MASK or cause.call.definition.signature.param(name).secret:
            return MASK
        stored = resolved(cause.call.arguments[name], cause.path)
        if stored.digest not in loaded:
            value = values.load(stored, mapped=True)
            if isinstance(value, Target):
                value = value.path if len(value.paths) == 1 else list(value.paths)
            try:
                values.save(value, screen=screen)
            except Unhashable:  # such as a connection
                value = shown
            loaded[stored.digest] = value
        return loaded[stored.digest]

    spreaders, holders = state.schedule.below(data, job.path)
    is_nested = len(data.out_axes) - len(job.path) > 1
    found = []
    for item in sorted([one for one in (*spreaders, *holders) if one.status in BROKEN], key=lambda one: one.path):
        cause = min([one for one in broken_above([item]) if one.failure], key=lambda one: one.order)
        assert cause.failure is not None
        arguments = {} if cause.call.control else {name: argument(cause, name) for name in cause.call.arguments}
        position = item.path[len(job.path) :] if is_nested else item.path[-1]
        found.append(FailedItem(position, arguments, cause.failure.message, cause.call.name))
    return values.save(found, screen=screen)

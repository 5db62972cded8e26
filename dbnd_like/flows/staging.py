"""A staging table or file holds one batch at a time, which later tasks pick up. So batches take turns at it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import product

from dbnd_like.flows import overwrites
from dbnd_like.flows.steps import Step
from dbnd_like.flows.templates import HOOK, names_in
from dbnd_like.graph.nodes import Call, Stage

_Places = set[tuple[str, tuple[object, ...]]]  # each after its hook


def take_turns(
    steps: Sequence[Step], given: Mapping[str, object], calls: Sequence[Call], steps_of: Mapping[Call, str]
) -> None:
    """`calls` has each after its parents, and `steps_of` the step of each that is a task of the flow."""
    places = {step.name: place for step in steps if (place := overwrites.staging_place(step, steps, given))}
    hooks = {step.name: names_in(step.arguments.get("hook"), HOOK) for step in steps if step.name in places}
    users = {call: _users(call, calls, steps_of) for call, name in steps_of.items() if name in places}
    # A turn lasts until all the calls below have finished, so it is also a turn at the places that those fill.
    filled = {
        call: {(hook, places[steps_of[one]]) for one in below if one in users for hook in hooks[steps_of[one]]}
        for call, below in users.items()
    }
    side_by_side: dict[Call | None, list[Call]] = {}
    for call in users:
        outer = next((one for one in reversed(users) if one is not call and call in users[one]), None)
        earlier = side_by_side.setdefault(outer, [])
        rivals = [user for one in earlier if _overlap(filled[call], filled[one]) for user in users[one]]
        call.stage = Stage(users[call], rivals, outer)
        earlier.append(call)


def _users(call: Call, calls: Sequence[Call], tasks: Collection[Call]) -> list[Call]:
    below = {call}
    for other in calls:
        if below.intersection(other.parents):
            below.add(other)
    return [one for one in tasks if one in below]


def _overlap(ours: _Places, theirs: _Places) -> bool:
    return any(
        hook == their_hook and (place == their_place or overwrites.ANYWHERE in (place, their_place))
        for (hook, place), (their_hook, their_place) in product(ours, theirs)
    )

"""A staging table or file holds one batch at a time, which later tasks pick up. So batches take turns at it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dbnd_like.flows import overwrites
from dbnd_like.flows.steps import Step
from dbnd_like.flows.templates import HOOK, names_in
from dbnd_like.graph.nodes import Call, Stage


def take_turns(
    steps: Sequence[Step], given: Mapping[str, object], calls: Sequence[Call], steps_of: Mapping[Call, str]
) -> None:
    """`calls` has each after its parents, and `steps_of` the step of each that is a task of the flow."""
    places = {step.name: place for step in steps if (place := overwrites.staging_place(step, steps, given))}
    hooks = {step.name: names_in(step.arguments.get("hook"), HOOK) for step in steps if step.name in places}
    staged: dict[Call, Stage] = {}
    for call, name in steps_of.items():
        if name not in places:
            continue
        below = {call}
        for other in calls:
            if below.intersection(other.parents):
                below.add(other)
        rivals = [
            user
            for other, stage in staged.items()
            if call not in stage.users and hooks[name] & hooks[steps_of[other]]
            if places[name] == places[steps_of[other]] or overwrites.ANYWHERE in (places[name], places[steps_of[other]])
            for user in stage.users
        ]
        call.stage = staged[call] = Stage([one for one in steps_of if one in below], rivals)

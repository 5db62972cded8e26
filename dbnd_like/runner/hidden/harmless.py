"""Which of the changes that a run leaves in globals need not count in later runs (see `observe.leftovers`).

They are those of tasks with `cache=True` or `ttl=` that did not put the task's own calls in order either.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from dbnd_like.analysis.aliases import Aliases
from dbnd_like.analysis.pieces import CodeFingerprint
from dbnd_like.analysis.variables import Shared, Variable
from dbnd_like.graph.nodes import Call
from dbnd_like.observe import leftovers
from dbnd_like.observe.observer import Observer
from dbnd_like.runner.hidden.habits import Habits
from dbnd_like.runner.hidden.sharing import AnyTask

Fingerprints = Mapping[AnyTask, CodeFingerprint]


def note(
    calls: Mapping[AnyTask, Sequence[Call]],
    before: Fingerprints,
    present: Callable[[Iterable[AnyTask]], Fingerprints],
    observer: Observer,
    habits: Habits,
) -> None:
    """At the end of a run, during which nothing but its tasks can have changed a global."""
    vouching = {task for task, own in calls.items() if all(call.options.vouches for call in own)}
    shared = {task: observer.shared((code,)) for task, code in before.items()}
    if not any(_variables(shared[task]) for task in vouching):
        return
    aliases = Aliases()
    now = present(task for task in calls if _variables(shared[task]))
    changed = {task for task, code in now.items() if code.digest != before[task].digest}
    for task in vouching & changed:
        # What was read for each entry of a keyed memo is known only to the run that filled it.
        if any(is_keyed for _, is_keyed in shared[task].memos.values()):
            continue
        # No comparison shows who has changed a client, so all who could have must vouch.
        sharers = {other for other in changed if _have_one_in_common(shared[task], shared[other], aliases)}
        unordered = {task} if all(call.options.overlaps for call in calls[task]) else set()
        if sharers <= vouching and not any(habits.seen_to_change(other) for other in sharers - unordered):
            leftovers.note(before[task].digest, now[task].digest, observer.hidden_reads(shared[task]))


def _variables(shared: Shared) -> list[Variable]:
    return [*shared.variables, *(memo for memo, _ in shared.memos.values())]


def _have_one_in_common(first: Shared, second: Shared, aliases: Aliases) -> bool:
    return any(aliases.meet(one, _variables(second)) for one in _variables(first))

"""What tasks with `concurrency=` do to shared objects.

The option is the user's word that a task's calls do not build on each other. So they have no order among themselves,
and none depends on what another changed. Any later task depends on the changes of them all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.runner.hidden.lines import SHARED, Change, Order, Place, View


class _Changes:
    """Of one task, to one object."""

    def __init__(self, first: Order, by: str) -> None:
        self.first = first
        self.by = by
        self.digest = 0  # the same in whatever order they came
        self.volatile: set[Order] = set()
        self.owed: dict[Order, Place] = {}
        self._digests: dict[Order, int] = {}

    def add(self, order: Order, change: Change) -> None:
        self.first = min(self.first, order)
        self._digests[order] = int(change.digest, 16)
        self.digest += self._digests[order]
        if change.is_volatile:
            self.volatile.add(order)
        if change.owed_by:
            self.owed[order] = change.owed_by

    def drop(self, order: Order) -> None:
        self.digest -= self._digests.pop(order, 0)
        self.volatile.discard(order)
        self.owed.pop(order, None)


class Overlaps(dict[tuple[str, object], _Changes]):
    """By the label of an object, and a task."""

    def add(self, label: str, task: object, name: str, order: Order, change: Change) -> None:
        self.setdefault((label, task), _Changes(order, name)).add(order, change)

    def drop(self, order: Order) -> None:
        for changes in self.values():
            changes.drop(order)

    def joined(self, view: View, task: object, order: Order) -> View:
        """The view of a job, with what other tasks have changed before it."""
        found = dict(view)
        for label, changes in sorted(self._before(task, order), key=lambda entry: entry[1].first):
            earlier = found.get((SHARED, label), Change("", "", None))
            digest = text_digest(f"{earlier.digest} {changes.digest}")
            is_volatile = earlier.is_volatile or bool(changes.volatile)
            found[SHARED, label] = Change(digest, changes.by, earlier.owed_by, is_volatile)
        return found

    def debts(self, labels: Collection[str], task: object, order: Order) -> set[Place]:
        before = [changes for label, changes in self._before(task, order) if label in labels]
        return {place for changes in before for own, place in changes.owed.items() if own < order}

    def is_volatile(self, label: str, task: object) -> bool:
        return (label, task) in self and bool(self[label, task].volatile)

    def _before(self, task: object, order: Order) -> Iterator[tuple[str, _Changes]]:
        return ((label, one) for (label, other), one in self.items() if other is not task and one.first < order)

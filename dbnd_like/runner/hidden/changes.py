"""Which changes of shared objects and libraries are laid to a job: more than a comparison showed, or fewer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from dbnd_like.analysis import effects
from dbnd_like.analysis.variables import OF_A_CLIENT
from dbnd_like.observe import dependencies as kinds
from dbnd_like.runner.hidden.habits import Habits
from dbnd_like.runner.hidden.needs import Needs
from dbnd_like.runner.hidden.sharing import Sharing, package_in
from dbnd_like.runner.hidden.states import Observed
from dbnd_like.runner.jobs import Job
from dbnd_like.store.stored import Stored

Changed = Mapping[str, bool]  # as in `Left.shared`
_BY_FOUND_CODE = "found code in "  # before the label of a variable that such code looks set to change


class Changes:
    """`needs_of` takes references to code, as stored values have them."""

    def __init__(self, sharing: Sharing, habits: Habits, needs_of: Callable[[Sequence[Sequence[str]]], Needs]) -> None:
        self._sharing = sharing
        self._habits = habits
        self._needs_of = needs_of

    def unseen(self, needs: Needs, observed: Observed, *, has_own_clients: bool) -> Changed:
        """Those that no comparison shows."""
        certain = self._sharing.certain(needs)
        if has_own_clients:  # a request looks like any other call for effect
            certain = {label: one for label, one in certain.items() if not effects.talks_to_servers(package_in(label))}
        return certain | {_BY_FOUND_CODE + label: one for label, one in self._found(needs, observed).items()}

    def counted(
        self, job: Job, needs: Needs, changed: Changed, observed: Observed, outputs: Iterable[Stored]
    ) -> Changed:
        """Without those that only the task's own calls could tell, and need not.

        Those are a client's cookies, a plug-in's entry in a registry, and the caches in a costly task's objects. They
        would make each call wait for the first, and run again with it.
        """
        if not changed:
            return changed
        task, options = job.call.definition, job.call.options
        self._found(needs, observed)
        references = sorted({tuple(one) for stored in outputs for one in stored.references})
        if references and self._sharing.add_result(task, self._needs_of(references)):
            for label in self._habits.seen_to_change(task):
                self._habits.channel(task, needs, label)
        is_costly = options.timeout is not None or (
            options.vouches and any(code.effects for code in needs.fingerprints)
        )
        # Such calls run side by side, or in processes of their own, so nothing can rest on their cookies.
        shares_clients = options.overlaps or options.timeout is not None
        found: dict[str, bool] = {}
        for change, is_foreign in changed.items():
            label = change.removeprefix(OF_A_CLIENT).removeprefix(_BY_FOUND_CODE)
            is_minor = label != change or (is_foreign and is_costly)
            if shares_clients and change.startswith(OF_A_CLIENT):
                continue
            if not is_minor or self._sharing.concerns_others(task, needs, label):
                found[label] = is_foreign and found.get(label, True)
        return found

    def _found(self, needs: Needs, observed: Observed) -> Changed:
        if not needs.finds_code:
            return {}
        references = [name.partition(":")[::2] for kind, name, _ in observed if kind == kinds.CODE]
        return self._sharing.add_found(self._needs_of(references))

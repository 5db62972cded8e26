"""Where a run's timeline begins and ends: in the pipeline's body, and in the process that goes on after the run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from dbnd_like.graph.moments import Moment
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.plan import Plan
from dbnd_like.runner.hidden.lines import GENERATOR, START, Change, Key, Lines, Order, View
from dbnd_like.surroundings import generators, settings
from dbnd_like.surroundings.settings import GROUPS, WITHOUT_DEFAULTS

# What earlier runs of this process leave to later ones.
_states: dict[
    str, tuple[bytes, bool]
] = {}  # package -> its generator's state, and whether code outside tasks seeded it
_records: dict[tuple[str, str], str] = {}  # a job's key and name -> the variant of its record, since the last seed
libraries: dict[str, Change] = {}  # what tasks have done to each, by label


class Origin:
    """`is_random_seeded` says what the state of Python's generator cannot."""

    def __init__(self, plan: Plan, calls: Sequence[Call], lines: Lines, is_random_seeded: bool) -> None:
        self.draws: dict[Key, set[Order]] = {}  # where the body drew between calls
        self.varies = False  # whether the body changes, between calls, what all threads share
        self._lines = lines
        self._seeded: dict[str, bool] = {}
        self._continued: dict[Key, bytes] = {}
        moments = [((call.index, 0), call.moment) for call in calls if call.moment]
        moments.append(((len(plan.calls), 0), plan.ending))
        first = moments[0][1]
        self._begin(first, is_random_seeded)
        for (_, before), (order, after) in pairwise(moments):
            self._step(first, before, after, order)

    def _begin(self, moment: Moment, is_random_seeded: bool) -> None:
        libraries = {group: one for group, one in moment.settings.items() if group not in WITHOUT_DEFAULTS}
        for key, value in settings.differences({}, libraries).items():
            self._lines.put(key, START, value)
        for package, place in moment.generators.items():
            left, is_seeded = _states.get(package, (b"", False))
            if place.state != left or place.seeds:
                is_seeded = bool(place.seeds) or place.shows_a_seed or is_random_seeded
                if is_seeded:
                    _records.clear()
            elif is_seeded:
                self._continued[GENERATOR, package] = place.state
            self._seeded[package] = is_seeded
            if is_seeded:
                self._lines.put((GENERATOR, package), START, place.state)

    def _step(self, first: Moment, before: Moment, after: Moment, order: Order) -> None:
        for (group, name), value in settings.differences(before.settings, after.settings).items():
            if group in WITHOUT_DEFAULTS:  # the process has moved on from the first
                self._lines.put((group, name), START, first.settings.get(group, {}).get(name))
            self._lines.put((group, name), order, value)
            self.varies |= not GROUPS[group].is_per_thread
        for package, place in after.generators.items():
            earlier, key = before.generators.get(package), (GENERATOR, package)
            if place.seeds != (earlier.seeds if earlier else 0) or (place.shows_a_seed and not earlier):
                self._lines.put(key, order, place.state)
                self._seeded[package] = self.varies = True
            elif earlier and place.state != earlier.state and self._seeded.get(package):
                self._lines.put(key, order, place.state)
                self.draws.setdefault(key, set()).add(order)

    def continued(self, view: View, job: tuple[str, str], variant: str) -> list[str]:
        """If the job drew in an earlier run of this process, the generators that nothing has touched since."""
        is_known = _records.get(job) == variant
        return [key[1] for key, state in self._continued.items() if is_known and view.get(key) is state]

    def note(self, job: tuple[str, str], variant: str) -> None:
        _records[job] = variant

    def leave(self, last: View, held: Mapping[object, object]) -> None:
        """No library is imported just to be given its settings."""
        for (group, name), value in last.items():
            if group == GENERATOR and (name in held or name in generators.loaded()):
                generators.set_state(held[name] if name in held else generators.of_package(name), value)
        values = {key: one for key, one in last.items() if key[0] in GROUPS and type(one) is not Change}
        loaded = settings.read({group for group, _ in values})
        settings.install(
            {key: one for key, one in values.items() if key[0] in loaded and loaded[key[0]].get(key[1]) != one}
        )
        for package in generators.loaded():
            if (GENERATOR, package) in last or package in _states:
                _states[package] = generators.state_of(generators.of_package(package)), self._seeded.get(package, False)

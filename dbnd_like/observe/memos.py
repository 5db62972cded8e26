"""What tasks put into memos, and take out of them.

A memo hides reads: the second task to ask gets the answer without opening the file. So each entry keeps what its maker
had read by then, and passes that on to whoever takes it. An entry that is changed afterwards makes its memo a variable
like any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis import caches
from dbnd_like.analysis.variables import OF_A_CLIENT, Shared, Variable, is_library_object
from dbnd_like.fingerprint.values import SCALARS

if TYPE_CHECKING:
    from dbnd_like.observe.contents import Content
    from dbnd_like.observe.watch import Watch

Reader = Callable[[Any, Variable | None], "Content"]  # of a value, and what holds it
_CALLS_CHECKED = 20


class Entry:
    __slots__ = ("accounts", "content", "read", "value")

    def __init__(self, value: object, holder: Variable | None, read: Reader) -> None:
        self.value = value
        self.read = read
        self.content = None if type(value) in SCALARS else read(value, holder)
        self.accounts: list[tuple[Watch, int, int]] = []  # a maker, and how many reads and effects it had by then

    def has_changed(self) -> bool:
        return self.content is not None and self.read(self.value, None).differs_from(self.content)


class Memos:
    """One task's dealings with the memos that it reaches. `entries` are those of the run that are in no `lru_cache`."""

    def __init__(
        self,
        watch: Watch,
        shared: Shared,
        entries: dict[object, Entry],
        singles: dict[str, dict[Entry, Variable]],
        read: Reader,
        owners: dict[int, Variable],
    ) -> None:
        self._watch = watch
        self._read = read
        self._entries = entries
        self._singles = singles
        self._labels = [one.label for one in (*shared.variables, *shared.caches)] + list(shared.memos)
        self._owners = owners  # of attributes, by id
        self._variables = {variable.name: variable for variable, _ in shared.memos.values()}
        for one in shared.variables:
            if type(one.source) is FunctionType and not is_library_object(one.source):  # a default may be the memo
                self._variables |= dict.fromkeys(one.content().keys() & shared.memo_attributes, one)
        self._caches = {id(one.source): one for one in shared.caches}
        self._infos = {number: one.source.cache_info() for number, one in self._caches.items()}
        self._calls = dict.fromkeys(self._caches, 0)
        self._made: dict[int, Entry] = {}
        self._got: dict[int, set[int]] = {number: set() for number in self._caches}
        self._taken: dict[Entry, Variable | None] = {}
        self._by_chance: list[Entry] = []
        self._chance: object = None
        self._begun = 0

    def begin(self) -> None:
        """What is drawn from here on may go into an entry. A memo that draws shows that in its first few calls."""
        self._begun += 1
        self._chance = self._watch.state_of_chance() if self._begun < _CALLS_CHECKED else None

    def made(self, value: object) -> None:
        if entry := self._new(value, next(iter(self._caches.values()), None)):
            self._made[id(value)] = entry
            if len(self._made) % 64 == 0:
                self._drop_evicted()

    def got(self, cache: object, value: object) -> None:
        if (got := self._got.get(id(cache))) is not None:
            self._calls[id(cache)] += 1
            if id(value) not in got:
                got.add(id(value))
                # A library's function does not report what it made. An equal number may come from another file.
                is_known = type(value) not in SCALARS and id(value) in caches.ledger_of(cache).entries
                if entry := self._made.get(id(value)):  # a task beside this one may take it, and end first
                    self._publish(cache, entry)
                elif not is_known:
                    self.made(value)

    def _publish(self, cache: object, entry: Entry) -> None:
        known = caches.ledger_of(cache).entries.setdefault(id(entry.value), entry)
        known.accounts += [account for account in entry.accounts if account not in known.accounts]

    def looked_up(self, owner: object, name: str, key: object, value: object) -> None:
        variable = self._variables.get(name) if owner is None else self._owners.get(id(owner))
        if owner is not None and variable is None:  # an object of the task's own
            return
        entry = self._entries.get((name, key))
        if entry is None or entry.value is not value:
            if (entry := self._new(value, variable)) is None:
                return
            self._entries[name, key] = entry
            if variable and type(key) is int:
                self._singles.setdefault(variable.label, {})[entry] = variable
        self._taken[entry], self._chance = variable, None

    def _new(self, value: object, holder: Variable | None) -> Entry | None:
        watch = self._watch
        is_by_chance = self._chance is not None and self._chance != watch.state_of_chance()
        if type(value) in SCALARS and not (watch.seen or watch.effects or is_by_chance):
            return None
        with watch.paused():
            entry = Entry(value, holder, self._read)
        entry.accounts.append((watch, len(watch.seen), len(watch.effects)))
        self._chance = None
        if is_by_chance:
            self._by_chance.append(entry)
        return entry

    def _drop_evicted(self) -> None:
        """An entry must not keep alive what its cache has let go."""
        if len(self._made) > 2 * sum(one.source.cache_info().currsize for one in self._caches.values()) + 16:
            held = {id(value) for one in self._caches.values() for _, value in caches.contents(one.source)}
            newest = next(reversed(self._made))
            self._made = {number: one for number, one in self._made.items() if number in held or number == newest}

    def finish(self) -> dict[str, bool]:
        """Pass on what the entries hide. Gives the memos that have changed, as `Comparison.changes` does."""
        changed: dict[str, bool] = {}
        for label in self._labels:  # a single value can be had without a call
            self._taken.update(self._singles.get(label, {}))
        inherited = list(self._taken)
        for number, variable in self._caches.items():
            inherited += self._settle(number, variable, changed)
        for entry, holder in self._taken.items():
            if holder:
                self._compare(entry, holder, changed)
        self._inherit(inherited)
        return changed

    def _compare(self, entry: Entry, holder: Variable, changed: dict[str, bool]) -> None:
        is_same, is_foreign = entry not in self._by_chance, is_library_object(entry.value)
        if before := entry.content:
            after = entry.content = entry.read(entry.value, None)
            is_foreign |= is_same and after.differs_only_in_libraries(before)
            is_same &= not after.differs_from(before)
            if is_same and after.clients != before.clients:
                changed[OF_A_CLIENT + holder.label] = True
        if not is_same:
            changed[holder.label] = changed.get(holder.label, True) and is_foreign
            if caches.is_cache(holder.source):
                caches.ledger_of(holder.source).misses = -1

    def taken_from(self, label: str) -> list[object]:
        return [entry.value for entry, holder in self._taken.items() if holder and holder.label == label]

    def _settle(self, number: int, variable: Variable, changed: dict[str, bool]) -> list[Entry]:
        """The entries of an `lru_cache` that the task may have been answered from."""
        cache, before = variable.source, self._infos[number]
        ledger, now = caches.ledger_of(cache), cache.cache_info()
        if now == before:
            return []
        numbers: Iterable[int] = self._got[number]
        if now.hits + now.misses - before.hits - before.misses != self._calls[number]:  # some calls went unseen
            values = {id(value): value for _, value in caches.contents(cache)}
            if now.misses != before.misses:
                for key, value in values.items():
                    if key not in self._made and key not in ledger.entries and (entry := self._new(value, variable)):
                        self._made[key] = entry
                        is_old = any(value is one for _, one in ledger.from_outside)
                        if type(value) not in SCALARS and not is_old:
                            changed[variable.label] = changed.get(variable.label, True) and is_library_object(value)
            numbers = values if now.hits != before.hits else values.keys() & self._made.keys()
        answers = [ledger.entries[key] for key in numbers if key in ledger.entries] if now.hits != before.hits else []
        for key in numbers:
            if key in self._made and ledger.entries.setdefault(key, self._made[key]) is not self._made[key]:
                ledger.entries[key].accounts += self._made[key].accounts if now.misses != before.misses else []
            if key in ledger.entries:
                self._taken[ledger.entries[key]] = variable
        if len(ledger.entries) > 2 * now.currsize:
            held = {id(value) for _, value in caches.contents(cache)}
            ledger.entries = {key: entry for key, entry in ledger.entries.items() if key in held}
        if ledger.misses == before.misses:
            ledger.misses = now.misses
        return answers

    def _inherit(self, entries: list[Entry]) -> None:
        farthest: dict[Watch, tuple[int, int]] = {}
        for maker, *counts in [account for entry in entries for account in entry.accounts]:
            farthest[maker] = max(farthest.get(maker, (0, 0)), (counts[0], counts[1]))
        for maker, (reads, effects) in farthest.items():
            if maker is not self._watch:
                self._watch.inherit(list(itertools.islice(maker.seen.items(), reads)), maker.effects[:effects])

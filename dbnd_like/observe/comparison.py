"""The shared objects that a task reaches, before and after it runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from dbnd_like.analysis.clients import is_client, is_connection
from dbnd_like.analysis.pieces import CodeFingerprint, Named
from dbnd_like.analysis.variables import OF_A_CLIENT, Shared, Variable, is_library_object
from dbnd_like.fingerprint.values import SCALARS, Unhashable
from dbnd_like.observe.contents import Content, ContentHasher
from dbnd_like.observe.memos import Entry, Memos
from dbnd_like.observe.watch import Watch


class Memory:
    """What the tasks of one run in one process leave to each other's comparisons."""

    def __init__(self) -> None:
        self.entries: dict[object, Entry] = {}  # of memos
        self.singles: dict[str, dict[Entry, Variable]] = {}  # those that have no key, by their holder's label
        self.owners: dict[int, Variable] = {}  # the id of an object with attributes -> what holds it
        self.changers: dict[str, Watch] = {}  # of libraries' objects that are taken to be no channel
        self.open: dict[Watch, Shared] = {}  # the tasks that are running, and what they reach
        self.contents: dict[object, Content] = {}  # nothing changes between tasks, so a value is read once for each
        self.connections: set[str] = set()  # the labels of libraries' objects that were seen to be one

    def hidden_reads(self, labels: Collection[str]) -> dict[tuple[str, str], str]:
        """What was read to fill or change these variables."""
        entries = [entry for label in labels for entry in self.singles.get(label, ())]
        makers = [(watch, count) for entry in entries for watch, count, _ in entry.accounts]
        makers += [(watch, len(watch.seen)) for label, watch in self.changers.items() if label in labels]
        return {name: state for watch, count in makers for name, state in list(watch.seen.items())[:count]}


class Comparison:
    def __init__(self, memory: Memory, watch: Watch, shared: Shared, fingerprints: Sequence[CodeFingerprint]) -> None:
        self._memory = memory
        self._shared = shared
        self._watch = watch
        generators = frozenset(id(one) for code in fingerprints for one in code.generators.values())
        self._reading = _Reading(memory, generators, frozenset(shared.memo_attributes))
        self._before = [memory.contents.get(self._key(one)) or self._read(one) for one in shared.variables]
        memory.open[watch] = shared
        self._memos = None
        if shared.caches or shared.memos or shared.memo_attributes:
            self._memos = watch.memos = Memos(
                watch, shared, memory.entries, memory.singles, self._reading.of, memory.owners
            )

    def changes(self, *, has_own_clients: bool, overlaps: bool = False) -> dict[str, bool]:
        """The labels of what has changed, each with whether that is a library's object."""
        found = self._memos.finish() if self._memos else {}
        for variable, before in zip(self._shared.variables, self._before, strict=True):
            if (after := self._read(variable)).differs_from(before):
                source = variable.source
                is_rebound = type(source) is Named and source.current() is not source.value
                is_foreign = is_library_object(variable.root) or after.differs_only_in_libraries(before)
                found[variable.label] = is_foreign and not is_rebound
            elif after.clients != before.clients:
                found[OF_A_CLIENT + variable.label] = True
        if found:  # other names may lead to the same objects
            self._memory.contents.clear()
        if has_own_clients or overlaps:
            self._inherit(found)
        del self._memory.open[self._watch]
        return {
            label: is_foreign
            for label, is_foreign in found.items()
            if not (is_foreign and has_own_clients and self._is_connection(label))
        }

    def _is_connection(self, label: str) -> bool:
        if label not in self._memory.connections:
            values = [one.root for one in self._shared.variables if one.label == label]
            values += self._memos.taken_from(label) if self._memos else ()
            if any(is_connection(one, is_readable=self._reading.of(one, None).is_readable) for one in values):
                self._memory.connections.add(label)
        return label in self._memory.connections

    def _inherit(self, changed: Collection[str]) -> None:
        """Objects that put no tasks in order may still hide what was read, by earlier tasks or by those beside it."""
        memory, shared = self._memory, self._shared
        changers = {memory.changers.get(one.label) for one in (*shared.variables, *shared.caches)}
        if changed:
            for other, theirs in list(memory.open.items()):
                if any(one.label in changed for one in theirs.variables):
                    changers.add(other)
        for changer in changers:
            if changer and changer is not self._watch:
                self._watch.inherit(list(changer.seen.items()), ())
        clients = [one.label for one in shared.variables if one.label in shared.changed and is_client(one.root)]
        memory.changers.update(dict.fromkeys([*changed, *clients], self._watch))

    def _key(self, variable: Variable) -> object:
        source = variable.source
        place = (id(source.holder), source.name, source.steps) if type(source) is Named else id(source)
        return place, self._reading

    def _read(self, variable: Variable) -> Content:
        value = variable.content()
        if type(value) in SCALARS:
            return Content((type(value), repr(value) if type(value) is float else value))
        if type(variable.source) is not Named and isinstance(value, dict):  # the attributes of a class or a function
            self._memory.owners[id(variable.source)] = variable
            value = {name: one for name, one in value.items() if name not in self._reading.attributes}
        content = self._memory.contents[self._key(variable)] = self._reading.of(value, variable)
        return content


class _Reading(NamedTuple):
    memory: Memory
    generators: frozenset[int]
    attributes: frozenset[str]

    def of(self, value: object, holder: Variable | None) -> Content:
        hasher = ContentHasher(self.generators, self.attributes)
        try:
            content = hasher.content(value)
        except Unhashable:
            return Content(object(), is_readable=False)  # what cannot be compared has changed
        if holder:
            self.memory.owners.update(dict.fromkeys(hasher.owners, holder))
        return content

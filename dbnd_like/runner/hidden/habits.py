"""What each task is known to change and to depend on, and so whom its jobs wait for.

That is known from the face of its code, from the last run, and from its jobs so far. None of it decides a result: a
wrong guess costs a wait, or a job that runs needlessly.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from dbnd_like.fingerprint.memo import Memo
from dbnd_like.graph.nodes import Call
from dbnd_like.observe import dependencies as kinds
from dbnd_like.runner.hidden.around import Left
from dbnd_like.runner.hidden.lines import GENERATOR, SHARED
from dbnd_like.runner.hidden.needs import Needs
from dbnd_like.runner.hidden.ordering import Ordering
from dbnd_like.runner.hidden.sharing import AnyTask, Channel, Sharing
from dbnd_like.runner.hidden.states import Observed, Turn, title_of
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.schedule import Schedule
from dbnd_like.surroundings import generators
from dbnd_like.surroundings.settings import ENVIRONMENT, FOLDER
from targets.named_tuple import NamedTuple

FILES = "files"  # the topic of tasks that write a file which another reads, with no edge between them
LOG = "log "  # before the name of one that a task adds to, and that a later task reads
_ANY_SETTING = "any setting"  # that of tasks which look as if they changed one
_SEEDS = "seeds"


class Habit(NamedTuple):
    changes: frozenset[str] = frozenset()  # groups of settings, `$` and a variable, and generators that it seeds
    uses: frozenset[str] = frozenset()  # such variables, and generators that it draws from
    shared: Mapping[str, bool] = {}  # as in Left

    def joined(self, other: Habit) -> Habit:
        return Habit(self.changes | other.changes, self.uses | other.uses, {**self.shared, **other.shared})


_NONE = Habit()


class Habits:
    def __init__(
        self,
        calls: Mapping[AnyTask, Sequence[Call]],
        sharing: Sharing,
        needs_of: Callable[[AnyTask], Needs],
        *,
        on_threads: bool,
    ) -> None:
        self.known = dict.fromkeys(calls, Habit())
        self._calls = calls
        self._sharing = sharing
        self._needs_of = needs_of
        self._on_threads = on_threads  # there, a job that draws out of turn disturbs the others
        self._ordering = Ordering()
        self._recalled: dict[AnyTask, Habit] = {}
        self._seen: dict[AnyTask, Habit] = {}
        self._idle: set[AnyTask] = set()  # whose last job found the settings as it would have left them

    @property
    def order_anything(self) -> bool:
        return bool(self._ordering)

    def expect(self, task: AnyTask, name: str, memo: Memo, passes_generators: bool) -> None:
        needs = self._needs_of(task)
        changes, uses, shared = json.loads(memo.recall(f"habits:{name}") or "[[], [], {}]")
        self._recalled[task] = Habit(frozenset(changes), frozenset(uses), shared)
        plain = {*(needs.seeds & generators.GLOBAL.keys()), *([_ANY_SETTING] if needs.may_change_settings else [])}
        overlaps = self._calls[task][0].options.overlaps
        expected = self._sharing.expected(needs, overlaps=overlaps)
        if needs.packages and not overlaps:
            expected = self._sharing.shared_clients(task, needs) | expected
        self._adopt(task, needs, Habit(frozenset(plain), shared=expected).joined(self._recalled[task]))
        if needs.generators or passes_generators:
            for call in self._calls[task]:
                for own_name, generator in needs.generators_of(call).items():
                    if generator.held is not None or own_name in needs.draws or self._on_threads:
                        self._ordering.add((GENERATOR, generator.identity), [call])

    def share_generator(self, identity: object, calls: Sequence[Call]) -> None:
        self._ordering.add((GENERATOR, identity), calls)

    def save(self, name_of: Callable[[AnyTask], str], memo: Memo) -> None:
        for task, habit in self._seen.items():
            if habit != self._recalled[task]:
                content = json.dumps([sorted(habit.changes), sorted(habit.uses), habit.shared])
                memo.remember(f"habits:{name_of(task)}", content)

    def learn_from(self, task: AnyTask, turn: Turn, observed: Observed, left: Left) -> None:
        if not (observed or any(left)):
            self._seen.setdefault(task, _NONE)
            self._idle.add(task)
            return
        titles = {name for kind, name, _ in observed if kind == kinds.DRAWN}
        drawn = {name for name in turn.generators if title_of(name) in titles}
        variables = [name for kind, name, _ in observed if kind in (kinds.VARIABLE, kinds.CONSULTED)]
        read = {f"${name}" for name in variables if (ENVIRONMENT, name) in turn.view}
        changed = {f"${name}" if group == ENVIRONMENT else group for group, name in left.settings}
        self.learn(
            task,
            turn.needs,
            Habit(frozenset(changed | (left.generators.keys() - drawn)), frozenset(drawn | read), left.shared),
        )
        is_idle = all(key in turn.view and turn.view[key] == value for key, value in left.settings.items())
        (self._idle.add if is_idle else self._idle.discard)(task)

    def learn(self, task: AnyTask, needs: Needs, habit: Habit) -> None:
        before = self._seen.setdefault(task, Habit())
        if (after := before.joined(habit)) != before:
            self._seen[task] = after
            self._adopt(task, needs, habit)

    def seen_to_change(self, task: AnyTask) -> Collection[str]:
        """The labels of the shared objects that its jobs have changed in this run."""
        return self._seen.get(task, _NONE).shared

    def channel(self, task: AnyTask, needs: Needs, label: str) -> Channel | None:
        """As `Sharing.channel`. All who reach a new one are put in order."""
        is_new = label not in self._sharing.channels
        if (channel := self._sharing.channel(task, needs, label)) and is_new:
            for other, calls in self._calls.items():
                if other is task or self._sharing.reaches(self._needs_of(other), channel):
                    self._ordering.add((SHARED, label), calls)
        return channel

    def blocker(self, job: Job, turn: Turn, schedule: Schedule, *, runs_once: bool) -> Job | None:
        """A job that could run again unnoticed waits only where it is known to need to."""
        if not self._ordering:
            return None
        for topic, excused in self._topics(job, turn, runs_once):
            if found := self._ordering.blocker(job, topic, schedule, excused):
                return found
        return None

    def calls_before(self, job: Job, turn: Turn) -> list[Call]:
        """All that the job may have to wait for."""
        topics = [_ANY_SETTING, *(topic for topic, _ in self._topics(job, turn, runs_once=False))]
        return [call for topic in topics for call in self._ordering.calls(topic) if call.index < job.call.index]

    def is_unordered(self, call: Call, label: str) -> bool:
        """Whether a task's calls may change a channel in any order (see `overlaps`). A library's set-up has one."""
        return call.options.overlaps and self._sharing.channels[label].variable is not None

    def may_overlap(self, task: AnyTask, turn: Turn) -> bool:
        """Whether it is expected to leave its surroundings, and the seeded generators, as it finds them."""
        habit, needs = self.known[task], turn.needs
        if (habit.changes and task not in self._idle) or not needs.seeds.isdisjoint(generators.GLOBAL):
            return False
        return not any(
            (GENERATOR, one.identity) in turn.view and (one.is_in_sight or name in needs.draws or name in habit.uses)
            for name, one in turn.generators.items()
        )

    def _topics(self, job: Job, turn: Turn, runs_once: bool) -> Iterator[tuple[object, Collection[object]]]:
        needs, uses = turn.needs, self.known[job.call.definition].uses
        for label in turn.channels:
            yield (SHARED, label), [job.call.definition] if self.is_unordered(job.call, label) else ()
        for topic in self._ordering.topics():
            if type(topic) is str and (runs_once or topic == FOLDER or topic in needs.groups or topic in uses):
                yield topic, () if topic == FILES else self._idle
        for name, generator in turn.generators.items():
            key = (GENERATOR, generator.identity)
            may_draw = name in needs.draws or generator.is_in_sight or runs_once or self._on_threads
            is_seeded = key in turn.view or generator.argument or self._ordering.has_before((_SEEDS, name), job.call)
            if is_seeded and (name in uses or (may_draw and name not in needs.seeds)):
                yield key, ()

    def _adopt(self, task: AnyTask, needs: Needs, habit: Habit) -> None:
        calls = self._calls[task]
        self.known[task] = self.known[task].joined(habit)
        for name in habit.changes | (habit.uses & generators.GLOBAL.keys()):
            self._ordering.add((GENERATOR, name) if name in generators.GLOBAL else name, calls)
        for package in habit.changes & generators.GLOBAL.keys():
            self._ordering.add((_SEEDS, package), calls)
        for label in sorted(habit.shared):
            self.channel(task, needs, label)

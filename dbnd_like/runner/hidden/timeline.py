"""The hidden state of one run: what each job finds, whom it waits for, and what it leaves."""

from __future__ import annotations

import json
import sys
from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis import effects
from dbnd_like.analysis.pieces import CodePrint
from dbnd_like.analysis.setup import Act, SetUp, SetUps
from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.plan import Plan
from dbnd_like.observe import dependencies as kinds
from dbnd_like.runner.hidden import origin
from dbnd_like.runner.hidden.around import Given, Left, Stream
from dbnd_like.runner.hidden.lines import GENERATOR, SHARED, START, Change, Key, Lines, Order, Place
from dbnd_like.runner.hidden.needs import Needs
from dbnd_like.runner.hidden.ordering import Ordering
from dbnd_like.runner.hidden.sharing import AnyTask, Channel, Sharing, label_of
from dbnd_like.runner.hidden.states import Observed, States, Turn, title_of
from dbnd_like.runner.jobs import UNFINISHED, Job
from dbnd_like.runner.schedule import Schedule
from dbnd_like.surroundings import generators
from dbnd_like.surroundings.settings import ENVIRONMENT, FOLDER, GROUPS

if TYPE_CHECKING:
    from dbnd_like.runner.keys import Keyed, Keys
    from dbnd_like.runner.work import Site

_ANY_SETTING = "any setting"  # the topic of tasks that look as if they changed one
_SEEDS = "seeds"


class Habits:
    """What the jobs of a task have been seen to do, in this run or the last."""

    def __init__(
        self, changes: Sequence[str] = (), uses: Sequence[str] = (), shared: Mapping[str, bool] | None = None
    ) -> None:
        self.changes = set(changes)  # groups of settings, `$` and a variable, and generators that it seeds
        self.uses = set(uses)  # such variables, and generators that it draws from
        self.shared = dict(shared or {})  # as in Left

    def to_json(self) -> str:
        return json.dumps([sorted(self.changes), sorted(self.uses), self.shared], sort_keys=True)


class Timeline:
    def __init__(self, plan: Plan, *, on_threads: bool) -> None:
        self.repeats: dict[Place, str] = {}  # reused jobs that have to run after all, and why
        self._plan = plan
        self._on_threads = on_threads  # there, a job that draws out of turn disturbs the others
        self._lines = Lines()
        self._ordering = Ordering()
        self._calls: dict[AnyTask, list[Call]] = {}
        self._known: dict[AnyTask, Habits] = {}
        self._seen: dict[AnyTask, Habits] = {}
        self._failures: Counter[Place] = Counter()  # the next attempt draws on, or it might fail alike for ever
        self._idle: set[AnyTask] = set()  # whose last job found the settings as it would have left them
        self._held: dict[object, Any] = {}  # generators, by identity
        self._left: dict[Order, list[Key]] = {}
        self._done: dict[bool, list[tuple[Order, Turn, Observed]]] = {True: [], False: []}  # by whether they drew
        self._applied: dict[str, Order] = {}  # of each channel, the last change that this process has undergone
        self._varies = False  # whether the surroundings of all threads differ between jobs
        self._is_open = False

    def open(self, site: Site, keys: Keys) -> None:
        """Read the code of all tasks, before any can change a global. A retry opens it again, with another store."""
        self._site, self._keys, self.states = site, keys, States(site.project, keys.code)
        self._needs: dict[tuple[CodePrint, ...], Needs] = {}
        self._set_ups = SetUps(site.project, keys.code, site.store.catalogue, site.store.files, _is_task)
        calls = [call for call in self._plan.calls if not call.control]
        tasks = dict.fromkeys([call.definition for call in calls])
        planned = {task: self._needs_of_task(task) for task in tasks}
        if self._is_open:
            return
        self._is_open = True
        for call in calls:
            self._calls.setdefault(call.definition, []).append(call)
        has_code = any(type(one) is Frozen and one.code for call in calls for one in call.arguments.values())
        outside = self._outside if has_code or any(needs.packages for needs in planned.values()) else []
        seeded = [act.package for act in outside if act.seeds]
        self._origin = origin.Origin(self._plan, calls, self._lines, "random" in seeded)
        self._varies = self._origin.varies
        scopes = {(one.filename, one.line): one for call in calls if call.moment for one in call.moment.scopes}
        seeded += [act.package for act in self._set_ups.within(list(scopes.values())) if act.seeds]
        repeated = {task for task, own in self._calls.items() if len(own) > 1 or own[0].axes}
        self._sharing = Sharing(
            planned,
            repeated,
            self._needs_of_task,
            self._is_used_later,
            seeded,
            may_go_on=bool(self._plan.ending.scopes),
        )
        for task, needs in planned.items():
            self._expect(task, needs)
        for label, change in origin.libraries.items():
            if label not in self._sharing.channels:  # else this run does it all again
                self._sharing.inherit(label)
                self._lines.put((SHARED, label), START, change)

    @cached_property
    def _outside(self) -> list[Act]:
        return self._set_ups.before_the_run(self._plan.ending.scopes)

    def close(self) -> None:
        """The caller goes on where the tasks left off."""
        last = self._lines.before((sys.maxsize,))
        self._origin.leave(last, self._held)
        done = [label for label in self._applied if label == label_of(self._sharing.channels[label].name)]
        origin.libraries.update({label: last[SHARED, label]._replace(owed_by=None) for label in done})
        for task, habits in self._seen.items():
            if habits.to_json() != self._recalled(task).to_json():
                self._site.store.catalogue.remember(f"habits:{self._keys.identity(task).name}", habits.to_json())

    def turn(self, job: Job, keyed: Keyed) -> Turn | None:
        """None if no hidden state can reach the job. Raises UsageError if it cannot be given the state of its call."""
        needs = self._needs_of(keyed.prints)
        found = needs.generators_of(job.call) if keyed.has_generators else needs.generators
        if needs.is_empty and not (found or self._varies or self._ordering):
            return None
        for generator in found.values():
            if generator.held is not None and generator.identity not in self._held:
                self._held[generator.identity] = generator.held
                self._lines.put((GENERATOR, generator.identity), START, generators.state_of(generator.held))
        set_ups = self._set_ups_of(job.call, needs) if needs.packages else {}
        for package, done in set_ups.items():
            if done.too_late:
                raise UsageError(
                    f"the pipeline sets {package} up ({done.too_late}) after it calls {job.name}, and so before that "
                    f"runs. Do it inside the task, or once before the first call."
                )
        order = (*job.order, self._failures[job.call, job.path])
        return Turn(
            (job.call, job.path), order, needs, found, set_ups, self._channels(needs), self._lines.before(order)
        )

    def blocker(self, job: Job, keyed: Keyed, turn: Turn, schedule: Schedule) -> Job | None:
        """An unfinished job that this one has to wait for."""
        for value in turn.view.values() if self.repeats else ():
            owing = (
                schedule.jobs.get(value.owed_by) if type(value) is Change and value.owed_by in self.repeats else None
            )
            if owing and owing.status in UNFINISHED:
                return owing
        for topic, excused in self._awaited(job, keyed, turn) if self._ordering else ():
            if found := self._ordering.blocker(job, topic, schedule, excused):
                return found
        return None

    def reason_to_run(self, turn: Turn) -> str:
        """One that holds whatever is stored."""
        for label in turn.channels:
            if (change := turn.view.get((SHARED, label))) and change.is_volatile:
                channel = self._sharing.channels[label]
                return f"{'reads' if channel.variable else 'uses'} {channel.name}, which {change.by} changes"
        return self.repeats.get(turn.place, "")

    def must_be_repeated(self, job: Job, turn: Turn, changes: Mapping[str, bool] | None = None) -> str:
        """Why a job that makes these changes cannot be reused; by default, those that are expected of it."""
        for label, is_foreign in (self._known[job.call.definition].shared if changes is None else changes).items():
            channel = self._learn_channel(job.call.definition, turn.needs, label)
            if channel and (channel.outlives_the_run or not is_foreign) and not job.call.options.vouches:
                return f"changes {channel.name}, which {channel.reader}"
        return ""

    def debts(self, turn: Turn) -> set[Place]:
        """The reused jobs whose changes a job would miss if it ran now."""
        keys = [key for key, value in turn.view.items() if type(value) is Change]
        wanted = {*turn.needs.reachable_groups, *([ENVIRONMENT] if turn.needs.packages else [])}
        values = [turn.view[key] for key in keys if key[0] in wanted]
        for label in [label for label in turn.channels if (SHARED, label) in turn.view]:
            values += self._lines.all_before((SHARED, label), turn.order) if turn.view[SHARED, label].owed_by else ()
        return {value.owed_by for value in values if value.owed_by}

    def given(self, job: Job, keyed: Keyed, turn: Turn) -> Given:
        needs, view, options = turn.needs, turn.view, job.call.options
        wanted = {FOLDER, ENVIRONMENT, *needs.reachable_groups}
        values = {key: value for key, value in view.items() if key[0] in wanted and type(value) is not Change}
        streams = [
            Stream(name, one.argument, view.get((GENERATOR, one.identity)), name in needs.seeds)
            for name, one in turn.generators.items()
        ]
        modules = [module for done in turn.set_ups.values() for module in done.modules]
        is_disturbing = self._varies or needs.may_change_settings or bool(needs.seeds & generators.GLOBAL.keys())
        has_clients = any(effect.startswith(effects.NETWORK) for effect in keyed.effects)
        has_clients = has_clients or options.timeout is not None or (options.vouches and bool(keyed.effects))
        return Given(values, needs.reachable_groups, streams, modules, is_disturbing, has_clients)

    def why_it_stays(self, turn: Turn) -> str:
        """Why the job has to run in the main process, if it does."""
        for label in turn.channels:
            return f"it shares {self._sharing.channels[label].name} with other tasks"
        places = [(package, done.only_here) for package, done in turn.set_ups.items() if done.only_here]
        return "{} is set up outside any module that a worker imports ({})".format(*places[0]) if places else ""

    def dependencies(self, turn: Turn, observed: Observed, left: Left) -> list[Sequence[str]]:
        """All that a job which has run depended on."""
        entries = {(kind, name): state for kind, name, state in observed}
        later = [
            *((kinds.DRAWN, title_of(name)) for name in left.drawn),
            *(one for one in entries if one[0] == kinds.SETTINGS),
        ]
        entries.update({entry: self.states.of(turn, *entry) or "" for entry in later})
        return [(*entry, state) for entry, state in (entries | self.states.implied(turn)).items()]

    def effects(self, turn: Turn) -> list[str]:
        """Why the result of a job that has just run cannot be reused."""
        found = [effect for done in turn.set_ups.values() for effect in done.effects]
        ahead = [label for label in turn.channels if self._applied.get(label, START) > turn.order]
        return found + [f"{self._sharing.channels[label].name} changed while it ran" for label in ahead]

    def with_certain_changes(self, turn: Turn, left: Left, *, has_own_clients: bool) -> Left:
        certain = self._sharing.certain(turn.needs)
        certain = {label: is_foreign for label, is_foreign in certain.items() if not (is_foreign and has_own_clients)}
        return left._replace(shared={**certain, **left.shared}) if certain else left

    def was_in_turn(self, job: Job, turn: Turn, observed: Observed, left: Left, *, on_worker: bool) -> bool:
        """Whether a job that has run did so in the state that it should have, and where its changes can be found."""
        self._learn(job.call.definition, turn, observed, left)
        if on_worker and self._channels(turn.needs):
            return False
        return not self._is_stale(turn, observed)

    def leave(self, job: Job, keyed: Keyed, observed: Observed, left: Left, *, is_reused: bool) -> list[Place]:
        """Add what a job left. Gives the finished jobs that should have found that, and did not."""
        turn = keyed.turn or Turn((job.call, job.path), (*job.order, 0), self._needs_of(keyed.prints), {}, {}, (), {})
        self.repeats.pop(turn.place, None)
        self._learn(job.call.definition, turn, observed, left)
        before, order = turn.view, turn.order
        earlier = self._left.pop(order, [])
        for key in earlier:
            self._lines.drop(key, order)
        if job.record is None:
            self._failures[turn.place] += 1
        values: dict[Key, Any] = dict(left.settings)
        if is_reused and any(
            kind == kinds.DRAWN and self.states.of(turn, kind, name) != state for kind, name, state in observed
        ):
            left = left._replace(generators={})  # it drew in an earlier run of this process, which has moved on
        values.update({(GENERATOR, turn.generators[name].identity): one for name, one in left.generators.items()})
        for label in left.shared.keys() & self._sharing.channels.keys():
            values[SHARED, label] = self._change(job, turn, label, left.shared[label], is_reused)
        for key, value in values.items():
            self._lines.put(key, order, value)
            self._left.setdefault(order, []).append(key)
            self._varies |= key[0] in GROUPS and not GROUPS[key[0]].is_per_thread
            if key[0] == GENERATOR and self._lines.next_after(key, order) in self._origin.draws.get(key, ()):
                raise UsageError(
                    f"the pipeline draws from {title_of(key[1])} after it calls {job.name}, which draws from it too "
                    "and runs later. Draw before the first call, or in a task."
                )
        is_idle = all(before.get(key, self) == value for key, value in left.settings.items())
        (self._idle.add if is_idle else self._idle.discard)(job.call.definition)
        has_drawn = any(entry[0] == kinds.DRAWN for entry in observed)
        if has_drawn and job.record:
            self._origin.note((job.record.key, job.name), job.record.variant)
        insort(self._done[has_drawn], (order, turn, observed), key=_first)
        changed = [*values, *earlier]
        # A second attempt is not what the plain script does, so nothing is undone for its sake.
        return self._overtaken(order, changed) if changed and not order[-1] else []

    def is_continued(self, job: Job, turn: Turn, key: str, variant: str) -> bool:
        return self._origin.is_continued(turn.view, (key, job.name), variant)

    def _overtaken(self, order: Order, changed: list[Key]) -> list[Place]:
        found = []
        for has_drawn in (True,) if all(key[0] == GENERATOR for key in changed) else (True, False):
            done = self._done[has_drawn]
            start = bisect_right(done, order, key=_first)
            stale = {id(entry) for entry in done[start:] if self._is_stale(entry[1], entry[2])}
            found += [entry[1].place for entry in done[start:] if id(entry) in stale]
            done[start:] = [entry for entry in done[start:] if id(entry) not in stale]
        return found

    def _is_stale(self, turn: Turn, observed: Observed) -> bool:
        now = turn._replace(channels=self._channels(turn.needs), view=self._lines.before(turn.order))
        if now.channels == turn.channels and now.view == turn.view:
            return False
        return self.states.all_of(now, observed) != self.states.all_of(turn, observed)

    def _change(self, job: Job, turn: Turn, label: str, is_foreign: bool, is_reused: bool) -> Change:
        record = job.record
        if not is_reused:
            self._applied[label] = max(turn.order, self._applied.get(label, START))
        is_unkept = record is None or (bool(record.volatile) and not job.call.options.vouches)
        if record is None or is_unkept or self.must_be_repeated(job, turn, {label: is_foreign}):
            return Change(text_digest(repr(turn.order)), job.name, None, is_volatile=True)
        words = [record.key, record.variant, *(stored.digest for outputs in record.items for stored in outputs)]
        return Change(text_digest(" ".join(words)), job.name, turn.place if is_reused else None)

    def _awaited(self, job: Job, keyed: Keyed, turn: Turn) -> Iterator[tuple[object, Collection[object]]]:
        """The topics that a job waits on. One that can run again, unseen, waits only where it is known to need to."""
        needs, known = turn.needs, self._known[job.call.definition]
        runs_once = bool(keyed.effects) or job.call.fans_out or job.call.options.cache is False
        yield from (((SHARED, label), ()) for label in turn.channels)
        for topic in self._ordering.topics():
            if type(topic) is str and (runs_once or topic == FOLDER or topic in needs.groups or topic in known.uses):
                yield topic, self._idle
        for name, generator in turn.generators.items():
            key = (GENERATOR, generator.identity)
            may_draw = name in needs.draws or generator.held is not None or runs_once or self._on_threads
            is_seeded = key in turn.view or self._ordering.has_before((_SEEDS, name), job.call)
            if is_seeded and (name in known.uses or (may_draw and name not in needs.seeds)):
                yield key, ()

    def _expect(self, task: AnyTask, needs: Needs) -> None:
        self._known[task] = Habits()
        habits = Habits() if needs.is_empty else self._recalled(task)
        habits.changes |= {
            *(needs.seeds & generators.GLOBAL.keys()),
            *([_ANY_SETTING] if needs.may_change_settings else []),
        }
        habits.shared = self._sharing.expected(needs) | habits.shared
        self._adopt(task, needs, habits)
        for call in self._calls[task]:
            has_own = any(type(one) is Frozen and one.generators for one in call.arguments.values())
            for name, generator in (needs.generators_of(call) if has_own else needs.generators).items():
                if generator.held is not None or name in needs.draws or self._on_threads:
                    self._ordering.add((GENERATOR, generator.identity), [call])

    def _recalled(self, task: AnyTask) -> Habits:
        return Habits(
            *json.loads(self._site.store.catalogue.recall(f"habits:{self._keys.identity(task).name}") or "[]")
        )

    def _learn(self, task: AnyTask, turn: Turn, observed: Observed, left: Left) -> None:
        drawn = {
            name for name in turn.generators if any(tuple(one[:2]) == (kinds.DRAWN, title_of(name)) for one in observed)
        }
        read = [name for kind, name, _ in observed if kind == kinds.VARIABLE and (ENVIRONMENT, name) in self._lines]
        habits = Habits(
            [
                *(f"${name}" if group == ENVIRONMENT else group for group, name in left.settings),
                *(left.generators.keys() - drawn),
            ],
            [*drawn, *(f"${name}" for name in read)],
            left.shared,
        )
        seen = self._seen.setdefault(task, Habits())
        if not (
            habits.changes <= seen.changes and habits.uses <= seen.uses and habits.shared.items() <= seen.shared.items()
        ):
            self._seen[task] = Habits(
                [*seen.changes, *habits.changes], [*seen.uses, *habits.uses], seen.shared | habits.shared
            )
            self._adopt(task, turn.needs, habits)

    def _adopt(self, task: AnyTask, needs: Needs, habits: Habits) -> None:
        calls = self._calls[task]
        self._known[task].uses |= habits.uses
        self._known[task].shared |= habits.shared
        for name in habits.changes | (habits.uses & generators.GLOBAL.keys()):
            self._ordering.add((GENERATOR, name) if name in generators.GLOBAL else name, calls)
        for package in habits.changes & generators.GLOBAL.keys():
            self._ordering.add((_SEEDS, package), calls)
        for label in sorted(habits.shared):
            self._learn_channel(task, needs, label)

    def _learn_channel(self, task: AnyTask, needs: Needs, label: str) -> Channel | None:
        is_new = label not in self._sharing.channels
        if (channel := self._sharing.channel(task, needs, label)) and is_new:
            for other, calls in self._calls.items():
                if other is task or channel.is_reached_by(self._needs_of_task(other)):
                    self._ordering.add((SHARED, label), calls)
        return channel

    def _set_ups_of(self, call: Call, needs: Needs) -> dict[str, SetUp]:
        by_package: dict[str, list[Act]] = {}
        for act in (*self._outside, *self._set_ups.within(call.moment.scopes if call.moment else ())):
            if act.sets_up and (act.package in needs.packages or (act.package == effects.PATCHING and act.is_late)):
                by_package.setdefault(act.package, []).append(act)
        return {package: self._set_ups.of(acts) for package, acts in by_package.items()}

    def _channels(self, needs: Needs) -> list[str]:
        return self._sharing.reached_by(needs) if self._sharing.channels else []

    def _needs_of(self, prints: Sequence[CodePrint]) -> Needs:
        key = tuple(prints)
        if key not in self._needs:
            self._needs[key] = Needs(key, self._site.observer.shared(key))
        return self._needs[key]

    def _needs_of_task(self, task: AnyTask) -> Needs:
        return self._needs_of([self._keys.identity(task).code])

    def _is_used_later(self, name: str) -> bool:
        return self._set_ups.is_named_later(name, self._plan.ending.scopes)


def _first(entry: tuple[Order, Turn, Observed]) -> Order:
    return entry[0]


def _is_task(value: object) -> bool:
    return isinstance(value, Task)

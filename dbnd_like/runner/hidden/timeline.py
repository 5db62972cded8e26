"""The hidden state of one run: what each job finds, whom it waits for, and what it leaves."""

from __future__ import annotations

import sys
from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis import effects, holdings
from dbnd_like.analysis.pieces import Callbacks, CodeFingerprint
from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.plan import Plan
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import BUILDING_ON_FILES
from dbnd_like.runner.hidden import origin
from dbnd_like.runner.hidden.around import Given, Left, Stream
from dbnd_like.runner.hidden.changes import Changes
from dbnd_like.runner.hidden.file_order import FileOrder
from dbnd_like.runner.hidden.files import FileTraffic
from dbnd_like.runner.hidden.habits import LOG, Habits
from dbnd_like.runner.hidden.lines import GENERATOR, SHARED, START, Change, Key, Lines, Order, Place, View
from dbnd_like.runner.hidden.needs import Generator, Needs
from dbnd_like.runner.hidden.overlaps import Overlaps
from dbnd_like.runner.hidden.sharing import AnyTask, Sharing, label_of
from dbnd_like.runner.hidden.states import Observed, States, Turn, title_of
from dbnd_like.runner.jobs import UNFINISHED, Job
from dbnd_like.runner.schedule import Schedule
from dbnd_like.store.records import Record
from dbnd_like.surroundings import generators
from dbnd_like.surroundings.settings import ENVIRONMENT, FOLDER, GROUPS

if TYPE_CHECKING:
    from dbnd_like.analysis.setup import Act, SetUp, SetUps
    from dbnd_like.runner.hidden.copies import Copies
    from dbnd_like.runner.hidden.file_turns import FileTurns
    from dbnd_like.runner.keys import Keyed, Keys
    from dbnd_like.runner.work import Outcome, Site


class Timeline:
    def __init__(self, plan: Plan, executor: str = "inline") -> None:
        self.repeats: dict[Place, str] = {}  # reused jobs that have to run after all, and why
        self._plan = plan
        self._executor = executor
        self._file_turns: FileTurns | None = None
        self._calls: dict[AnyTask, list[Call]] = {}
        self._lines = Lines()
        self._overlaps = Overlaps()
        self._files = FileTraffic(
            lambda kind, name: kinds.state(kind, name, self._site.project, self._site.store.files)
        )
        self._failures: Counter[Place] = Counter()  # the next attempt draws on, or it might fail alike for ever
        self._held: dict[object, Any] = {}  # generators, by identity
        self._left: dict[Order, list[Key]] = {}
        self._done: dict[bool, list[tuple[Order, Turn, Observed]]] = {True: [], False: []}  # by whether they drew
        self._applied: dict[str, Order] = {}  # of each channel, the last change that this process has undergone
        self._varies = False  # whether the surroundings of all threads differ between jobs
        self._is_open = False

    def open(self, site: Site, keys: Keys) -> None:
        """Read the code of all tasks, before any can change a global. A retry opens it again, with another store."""
        self._site, self._keys = site, keys
        self._needs: dict[tuple[CodeFingerprint, ...], Needs] = {}
        vars(self).pop("_set_ups", None)
        calls = [call for call in self._plan.calls if not call.control]
        tasks = dict.fromkeys([call.definition for call in calls])
        for task in tasks:  # that imports the modules which tasks do, and those may set libraries up
            keys.identity(task)
        self.states = States(site.project, keys.code, site.store.files)
        planned = {task: self._needs_of_task(task) for task in tasks}
        if self._is_open:
            return
        self._is_open = True
        for call in calls:
            self._calls.setdefault(call.definition, []).append(call)
        frozen = [one for call in calls for one in call.arguments.values() if type(one) is Frozen]
        has_code, passes_generators = any(one.code for one in frozen), any(one.generators for one in frozen)
        outside = self._outside if has_code or any(needs.packages for needs in planned.values()) else []
        seeded = [act.package for act in outside if act.seeds]
        self._origin = origin.Origin(self._plan, calls, self._lines, "random" in seeded)
        self._varies = self._origin.varies
        scopes = {(one.filename, one.line): one for call in calls if call.moment for one in call.moment.scopes}
        if scopes:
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
        for call in calls if has_code else ():
            for one in call.arguments.values():
                if type(one) is Frozen and one.code:
                    self._sharing.add_argument(call.definition, self._needs_of([keys.code.of(one.code)]))
        self._habits = Habits(self._calls, self._sharing, self._needs_of_task, on_threads=self._executor == "threads")
        self.changes = Changes(self._sharing, self._habits, self._needs_of_references)
        self.file_order = FileOrder(self._files, self._habits, self._needs_of_task)
        if self._executor != "inline" or any(call.options.overlaps for call in calls):
            self._file_turns = _file_turns(calls, keys)
        for task in planned:
            self._habits.expect(task, keys.identity(task).name, site.store.catalogue, passes_generators)
        for label, change in origin.libraries.items():
            if label not in self._sharing.channels:  # else this run does it all again
                self._sharing.inherit(label)
                self._lines.put((SHARED, label), START, change)

    @cached_property
    def _set_ups(self) -> SetUps:
        from dbnd_like.analysis.setup import SetUps  # tasks that use no library never need it

        store = self._site.store
        return SetUps(self._site.project, self._keys.code, store.catalogue, store.files, _is_task)

    @cached_property
    def _copies(self) -> Copies:
        from dbnd_like.runner.hidden.copies import Copies

        return Copies(self._plan.calls, self._habits.share_generator)

    @cached_property
    def _outside(self) -> list[Act]:
        return self._set_ups.before_the_run(self._plan.ending.scopes)

    def set_up_by(self, module: str) -> str:
        return self._set_ups.by_module(module)

    def close(self) -> None:
        """The caller goes on where the tasks left off."""
        last = self._lines.before((sys.maxsize,))
        self._origin.leave(last, self._held)
        done = [label for label in self._applied if label == label_of(self._sharing.channels[label].name)]
        origin.libraries.update({label: last[SHARED, label]._replace(owed_by=None) for label in done})
        self._habits.save(lambda task: self._keys.identity(task).name, self._site.store.catalogue)

    def note_leftovers(self) -> None:
        """For later runs of this process, if any can follow."""
        if self._plan.ending.scopes and self._site.observer.has_compared:
            from dbnd_like.runner.hidden import harmless

            before = {task: self._keys.identity(task).code for task in self._calls}
            harmless.note(self._calls, before, self._keys.present_code, self._site.observer, self._habits)

    def turn(self, job: Job, keyed: Keyed) -> Turn | None:
        """None if no hidden state can reach the job. Raises UsageError if it cannot be given the state of its call."""
        needs = self._needs_of(keyed.fingerprints)
        found = needs.generators_of(job.call) if keyed.has_generators else needs.generators
        if keyed.copied_generators:
            found = {**found, **self._copies.streams_of(job, keyed.copied_generators)}
        if needs.is_empty and not (found or self._varies or self._habits.order_anything or keyed.sources):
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
        if job.call.options.overlaps and "random" not in needs.draws | needs.seeds and _has_clients(job, keyed):
            # A client's jitter needs no order.
            found = {name: one for name, one in found.items() if name != "random" and (one.is_in_sight or not one.held)}
        if seeded := self._sharing.seeded & needs.packages:  # its own generator is part of such a library's state
            found = {name: one for name, one in found.items() if not _belongs_to(seeded, one)}
        view = self._view(job.call, order)
        return Turn((job.call, job.path), order, needs, found, set_ups, self._channels(needs), view)

    def _view(self, call: Call, order: Order) -> View:
        view = self._lines.before(order)
        return self._overlaps.joined(view, call.definition, order) if self._overlaps else view

    def blocker(self, job: Job, keyed: Keyed, turn: Turn, schedule: Schedule) -> Job | None:
        """An unfinished job that this one has to wait for."""
        if self.repeats:
            for place in self.debts(turn) & self.repeats.keys():
                if (owing := schedule.jobs.get(place)) and owing.status in UNFINISHED:
                    return owing
        if self._file_turns and (found := self._file_turns.blocker(job, schedule)):
            return found
        return self._habits.blocker(job, turn, schedule, runs_once=_runs_once(job, keyed))

    def warnings_for(self, job: Job) -> list[str]:
        """For one that has run."""
        warnings = self._file_turns.warnings if self._file_turns else {}
        return [warnings[job.call]] if job.call in warnings else []

    def awaited_by(self, call: Call) -> list[Call]:
        """The earlier calls that are known to change what this one finds."""
        needs = self._needs_of_task(call.definition)
        order = (call.index, 1, 0)
        turn = Turn(
            (call, ()), order, needs, needs.generators_of(call), {}, self._channels(needs), self._lines.before(order)
        )
        return self._habits.calls_before(Job(call, ()), turn)

    def reason_to_run(self, turn: Turn) -> str:
        """One that holds whatever is stored."""
        for label in turn.channels:
            if (change := turn.view.get((SHARED, label))) and change.is_volatile:
                channel = self._sharing.channels[label]
                return f"{'reads' if channel.variable else 'uses'} {channel.name}, which {change.by} changes"
        for change in sorted(self._habits.known[turn.place[0].definition].changes):
            if change.startswith(LOG) and not turn.place[0].options.vouches:
                return f"adds to {change.removeprefix(LOG)}, which a later task reads"
        return self.repeats.get(turn.place, "")

    def must_be_repeated(self, job: Job, turn: Turn, changes: Mapping[str, bool] | None = None) -> str:
        """Why a job that makes these changes cannot be reused; by default, those that are expected of it."""
        for label, is_foreign in (
            self._habits.known[job.call.definition].shared if changes is None else changes
        ).items():
            channel = self._habits.channel(job.call.definition, turn.needs, label)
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
        owed = {value.owed_by for value in values if value.owed_by}
        return owed | self._overlaps.debts(turn.channels, turn.place[0].definition, turn.order)

    def given(self, job: Job, keyed: Keyed, turn: Turn) -> Given:
        needs, view = turn.needs, turn.view
        wanted = {FOLDER, ENVIRONMENT, *needs.reachable_groups}
        values = {key: value for key, value in view.items() if key[0] in wanted and type(value) is not Change}
        streams = [
            Stream(name, one.argument, view.get((GENERATOR, one.identity)), name in needs.seeds)
            for name, one in turn.generators.items()
        ]
        modules = [module for done in turn.set_ups.values() for module in done.modules]
        is_disturbing = self._varies or needs.may_change_settings or bool(needs.seeds & generators.GLOBAL.keys())
        may_overlap = not job.call.options.concurrency or self._habits.may_overlap(job.call.definition, turn)
        has_clients = _has_clients(job, keyed)
        return Given(
            values,
            needs.reachable_groups,
            streams,
            modules,
            is_disturbing,
            has_clients,
            may_overlap,
            needs.calling_back,
        )

    def why_it_stays(self, turn: Turn) -> str:
        """Why the job has to run in the main process, if it does."""
        if turn.channels:
            label = next(iter(turn.channels))
            return f"it shares {self._sharing.channels[label].name} with other tasks"
        places = [(package, done.only_here) for package, done in turn.set_ups.items() if done.only_here]
        return "{} is set up outside any module that a worker imports ({})".format(*places[0]) if places else ""

    def dependencies(self, turn: Turn, observed: Observed, left: Left) -> list[Sequence[str]]:
        """All that a job which has run depended on."""
        entries = {(kind, name): state for kind, name, state in observed}
        later = [
            *((kinds.DRAWN, title_of(name)) for name in left.drawn),
            *(one for one in entries if one[0] in (kinds.SETTINGS, kinds.PREFIXED, kinds.CONSULTED)),
        ]
        entries.update({entry: self.states.of(turn, *entry) or "" for entry in later})
        return [(*entry, state) for entry, state in (entries | self.states.implied(turn)).items()]

    def effects(self, turn: Turn) -> list[str]:
        """Why the result of a job that has just run cannot be reused."""
        found = [effect for done in turn.set_ups.values() for effect in done.effects]
        found += [one for name in turn.needs.calling_back for one in self._keys.code.of([Callbacks(name)]).effects]
        beside = [label for label in turn.channels if self._overlaps.is_volatile(label, turn.place[0].definition)]
        found += [f"reads {self._sharing.channels[label].name}, which its other calls change" for label in beside]
        ahead = [label for label in turn.channels if self._applied.get(label, START) > turn.order]
        return found + [
            effects.Unsound(f"{self._sharing.channels[label].name} changed while it ran") for label in ahead
        ]

    def was_in_turn(self, job: Job, turn: Turn, outcome: Outcome, left: Left) -> bool:
        """Whether a job that has run did so in the state that it should have, and where its changes can be found."""
        observed = outcome.observed
        self._habits.learn_from(job.call.definition, turn, observed, left)
        if outcome.on_worker and self._channels(turn.needs):
            return False
        can_be_repeated = not any(effect.startswith(BUILDING_ON_FILES) for effect in outcome.effects[:1])
        if can_be_repeated and self._files.has_read_too_soon(job, observed):
            return False
        return not self._is_stale(turn, observed)

    def leave(self, job: Job, keyed: Keyed, observed: Observed, left: Left, *, is_reused: bool) -> list[Place]:
        """Add what a job left. Gives the finished jobs that should have found that, and did not."""
        turn = keyed.turn or Turn(
            (job.call, job.path), (*job.order, 0), self._needs_of(keyed.fingerprints), {}, {}, (), {}
        )
        self.repeats.pop(turn.place, None)
        if left.shared:
            outputs = job.record.stored() if job.record else ()
            left = left._replace(shared=self.changes.counted(job, turn.needs, left.shared, observed, outputs))
        self._habits.learn_from(job.call.definition, turn, observed, left)
        if self._plan.written and job.call.moment:
            self._refuse_later_writes(job, observed, job.call.moment.calls)
        if job.record is None:
            self._failures[turn.place] += 1
        changed = self._add_values(job, turn, observed, left, is_reused)
        has_drawn = any(entry[0] == kinds.DRAWN for entry in observed)
        if has_drawn and job.record:
            self._origin.note((job.record.key, job.name), job.record.variant)
        insort(self._done[has_drawn], (turn.order, turn, observed), key=_first)
        is_retry, runs_once = bool(turn.order[-1]), _runs_once(job, keyed)
        early = self.file_order.add(job, observed, is_reused=is_reused, is_retry=is_retry, runs_once=runs_once)
        # A second attempt is not what the plain script does, so nothing is undone for its sake.
        return early + (self._overtaken(turn.order, changed) if changed and not is_retry else [])

    def _refuse_later_writes(self, job: Job, observed: Observed, calls_made: int) -> None:
        for kind, name, _ in observed:
            if kind == kinds.READ and self._plan.written.get(self._site.project.absolute(name), -1) >= calls_made:
                raise UsageError(
                    f"the pipeline writes {name} after it calls {job.name}, which reads it and runs later. "
                    "Write a file for each call, or pass the values."
                )

    def _add_values(self, job: Job, turn: Turn, observed: Observed, left: Left, is_reused: bool) -> list[Key]:
        """In place of those of an execution that was undone. Gives the keys of both."""
        undone = self._left.pop(turn.order, [])
        for key in undone:
            self._lines.drop(key, turn.order)
        self._overlaps.drop(turn.order)
        unordered: list[Key] = []
        values: dict[Key, Any] = dict(left.settings)
        # A generator that it drew from in an earlier run of this process has moved on since.
        passed = {
            name for kind, name, state in observed if kind == kinds.DRAWN and self.states.of(turn, kind, name) != state
        }
        for name, state in left.generators.items():
            if title_of(name) not in passed:
                values[GENERATOR, turn.generators[name].identity] = state
        for label in left.shared.keys() & self._sharing.channels.keys():
            change = self._change(job, turn, label, left.shared[label], is_reused)
            if self._habits.is_unordered(job.call, label):
                self._overlaps.add(label, job.call.definition, job.call.definition.name, turn.order, change)
                unordered.append((SHARED, label))
            else:
                values[SHARED, label] = change
        for key, value in values.items():
            self._lines.put(key, turn.order, value)
            self._left.setdefault(turn.order, []).append(key)
            self._varies |= key[0] in GROUPS and not GROUPS[key[0]].is_per_thread
            if key[0] == GENERATOR and self._lines.next_after(key, turn.order) in self._origin.draws.get(key, ()):
                raise UsageError(
                    f"the pipeline draws from {title_of(key[1])} after it calls {job.name}, which draws from it too "
                    "and runs later. Draw before the first call, or in a task."
                )
        return [*values, *undone, *unordered]

    def drawn_before(self, job: Job, turn: Turn, record: Record) -> list[tuple[str, str]]:
        """Dependencies that need not hold: a second run in one process reuses the draws of the first."""
        names = self._origin.continued(turn.view, (record.key, job.name), record.variant) if record.left else ()
        return [(kinds.DRAWN, title_of(name)) for name in names]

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
        now = turn._replace(channels=self._channels(turn.needs), view=self._view(turn.place[0], turn.order))
        if now.channels == turn.channels and now.view == turn.view:
            return False
        return self.states.all_of(now, observed) != self.states.all_of(turn, observed)

    def _change(self, job: Job, turn: Turn, label: str, is_foreign: bool, is_reused: bool) -> Change:
        record = job.record
        if not is_reused and not self._habits.is_unordered(job.call, label):
            self._applied[label] = max(turn.order, self._applied.get(label, START))
        is_unkept = record is None or (bool(record.volatile) and not job.call.options.vouches)
        if record is None or is_unkept or self.must_be_repeated(job, turn, {label: is_foreign}):
            return Change(text_digest(repr(turn.order)), job.name, None, is_volatile=True)
        words = [record.key, record.variant, *(stored.digest for outputs in record.items for stored in outputs)]
        return Change(text_digest(" ".join(words)), job.name, turn.place if is_reused else None)

    def _set_ups_of(self, call: Call, needs: Needs) -> dict[str, SetUp]:
        by_package: dict[str, list[Act]] = {}
        for act in (*self._outside, *self._set_ups.within(call.moment.scopes if call.moment else ())):
            concerns_all = act.package in effects.BEHIND_EVERYTHING or (act.package == effects.PATCHING and act.is_late)
            if act.sets_up and (concerns_all or act.package in needs.packages):
                by_package.setdefault(act.package, []).append(act)
        return {package: self._set_ups.of(acts) for package, acts in by_package.items()}

    def _channels(self, needs: Needs) -> list[str]:
        return self._sharing.reached_by(needs) if self._sharing.channels else []

    def _needs_of(self, fingerprints: Sequence[CodeFingerprint]) -> Needs:
        key = tuple(fingerprints)
        if key not in self._needs:
            needs = Needs(key, self._site.observer.shared(key))
            set_up = {act.package for act in self._outside if act.sets_up} & needs.packages if needs.packages else ()
            callbacks = {
                one: self._keys.code.of([Callbacks(one)]) for one in sorted(set_up) if one not in effects.MESSENGERS
            }
            if calling_back := [package for package, code in callbacks.items() if code.functions]:
                whole = (*key, *(callbacks[package] for package in calling_back))
                needs = Needs(whole, self._site.observer.shared(whole), calling_back)
            self._needs[key] = needs
        return self._needs[key]

    def _needs_of_references(self, references: Sequence[Sequence[str]]) -> Needs:
        return self._needs_of([self._keys.code.of_references(references)])

    def _needs_of_task(self, task: AnyTask) -> Needs:
        return self._needs_of([self._keys.identity(task).code])

    def _is_used_later(self, name: str) -> bool:
        return self._set_ups.is_named_later(name, self._plan.ending.scopes)


def _file_turns(calls: Sequence[Call], keys: Keys) -> FileTurns:
    from dbnd_like.analysis.spelled_files import SpelledFiles  # a run with no workers needs neither
    from dbnd_like.runner.hidden.file_turns import FileTurns

    return FileTurns(calls, cache(lambda task: SpelledFiles(keys.identity(task).code, keys.code.analyses.sources)))


def _runs_once(job: Job, keyed: Keyed) -> bool:
    return bool(keyed.effects) or job.call.fans_out or job.call.options.cache is False


def _has_clients(job: Job, keyed: Keyed) -> bool:
    options = job.call.options
    has_network = any(effect.startswith(effects.NETWORK) for effect in keyed.effects)
    return has_network or options.timeout is not None or (options.vouches and bool(keyed.effects))


def _belongs_to(packages: set[str], generator: Generator) -> bool:
    if generator.held is None or generator.is_in_sight:
        return False
    return effects.package_of(holdings.global_name(generator.held)[0]) in packages


def _first(entry: tuple[Order, Turn, Observed]) -> Order:
    return entry[0]


def _is_task(value: object) -> bool:
    return isinstance(value, Task)

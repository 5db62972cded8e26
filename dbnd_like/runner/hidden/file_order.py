"""From the files that jobs were seen to share, to who waits for whom and who is repeated."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable

from dbnd_like.runner.hidden import clashes
from dbnd_like.runner.hidden.clashes import Use
from dbnd_like.runner.hidden.files import FileTraffic
from dbnd_like.runner.hidden.habits import FILES, LOG, Habit, Habits
from dbnd_like.runner.hidden.lines import Place
from dbnd_like.runner.hidden.needs import Needs
from dbnd_like.runner.hidden.sharing import AnyTask
from dbnd_like.runner.hidden.states import Observed
from dbnd_like.runner.jobs import Job, Status

_FILES = frozenset({FILES})
_IN_TURN = Habit(_FILES, _FILES)


class FileOrder:
    def __init__(self, files: FileTraffic, habits: Habits, needs_of: Callable[[AnyTask], Needs]) -> None:
        self._files = files
        self._habits = habits
        self._needs_of = needs_of
        self._starts: dict[Job, float] = {}

    def note_void(self, job: Job) -> None:
        """It runs again, but what it has written may have been read meanwhile."""
        self._starts.setdefault(job, job.started)

    def add(self, job: Job, observed: Observed, *, is_reused: bool, is_retry: bool, runs_once: bool) -> list[Place]:
        """Note a job that has ended. Gives the jobs to repeat."""
        use = Use(job, observed, self._starts.pop(job, job.started), time.time(), is_reused, is_retry)
        undone = [*self._add(use), *self._missed_lines(job, observed, runs_once)]
        return [(one.call, one.path) for one in undone]

    def _add(self, use: Use) -> list[Job]:
        writers = self._files.writers_for(use.job, use.observed)
        self._learn_order(use, writers)
        early, pairs = self._files.add(use)
        beside = [one for one in writers.values() if one.ended > use.began and not one.is_reused]
        for first, second in (*((one, use) for one in beside), *((use, one) for one in early)):
            if clashes.cannot_be_undone(second, first) and not clashes.may_interleave(first, second):
                self._keep_in_turn([first.job, second.job])
                raise clashes.refusal(first.job, second.job, next(iter(second.written()), "a file"))
        undone = [one.job for one in early]
        for reader, writer in pairs:
            self._keep_in_turn([reader.job, writer.job])
            undone += (repeated := self._files.mend(reader, writer))
            self._keep_in_turn(repeated)
        return undone

    def _learn_order(self, use: Use, writers: Collection[Job]) -> None:
        task, known = use.job.call.definition, self._habits.known
        for other in {writer.call.definition for writer in writers}:
            self._learn(other, Habit(changes=_FILES))
        if writers:
            self._learn(task, Habit(uses=_FILES))
        if FILES in known[task].uses:  # jobs that are kept in order never meet, and must not be let go for that
            for reader in self._files.earlier_readers(use.job, use.observed):
                if FILES in known[reader].changes:
                    self._learn(reader, _IN_TURN)
                    self._learn(task, _IN_TURN)

    def _keep_in_turn(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._learn(job.call.definition, _IN_TURN)

    def _learn(self, task: AnyTask, habit: Habit) -> None:
        self._habits.learn(task, self._needs_of(task), habit)

    def _missed_lines(self, job: Job, observed: Observed, runs_once: bool) -> list[Job]:
        """If it read a log, the reused jobs whose lines it missed, and itself. From now on their tasks always run."""
        loggers = self._files.loggers_for(job, observed)
        missed = [
            one
            for one, log in loggers
            if one.status is Status.REUSED
            and not (one.call.options.vouches or LOG + log in self._habits.known[one.call.definition].changes)
        ]
        for task, log in {(one.call.definition, log) for one, log in loggers}:
            self._learn(task, Habit(_FILES | {LOG + log}, _FILES))
        # An effect, such as sending the log, must not happen twice.
        has_effects = runs_once or bool(job.record and job.record.volatile)
        return [*missed, job] if missed and not has_effects else []

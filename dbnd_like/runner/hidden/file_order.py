"""From the files that jobs were seen to share, to who waits for whom and who is repeated."""

from __future__ import annotations

from collections.abc import Callable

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

    def add(self, job: Job, observed: Observed, *, is_reused: bool, runs_once: bool) -> list[Place]:
        """Note a job that has ended. Gives the jobs to repeat."""
        undone = [*self._add(job, observed, is_reused), *self._missed_lines(job, observed, runs_once)]
        return [(one.call, one.path) for one in undone]

    def _add(self, job: Job, observed: Observed, is_reused: bool) -> list[Job]:
        task, known = job.call.definition, self._habits.known
        for writer in self._files.writers_for(job, observed):
            self._learn(writer.call.definition, Habit(changes=_FILES))
            self._learn(task, Habit(uses=_FILES))
        if FILES in known[task].uses:  # jobs that are kept in order never meet, and must not be let go for that
            for reader in self._files.earlier_readers(job, observed):
                if FILES in known[reader].changes:
                    self._learn(reader, _IN_TURN)
                    self._learn(task, _IN_TURN)
        undone, pairs = self._files.add(job, observed, is_reused=is_reused)
        for pair in pairs:
            for use in pair:
                self._learn(use.job.call.definition, _IN_TURN)
            for one in self._files.mend(*pair):
                self._learn(one.call.definition, _IN_TURN)
                undone.append(one)
        return undone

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

"""How progress displays and the history follow a run."""

from __future__ import annotations

from dbnd_like.runner.finished import FinishedRun
from dbnd_like.runner.jobs import Failure, Job
from dbnd_like.runner.state import RunState


class Listener:
    """Called in the loop's thread, while `execution.store` is open. Steps of flow control come too, as hidden calls."""

    def run_started(self, execution: RunState) -> None:
        """Called again if a run that had ended is retried."""

    def job_started(self, job: Job) -> None: ...

    def job_retried(self, job: Job, failure: Failure) -> None: ...

    def job_finished(self, job: Job) -> None: ...

    def warned(self, text: str) -> None:
        """About the run as a whole."""

    def run_finished(self, run: FinishedRun) -> None: ...

    def run_broke(self, execution: RunState, error: Exception) -> None:
        """The run cannot start or go on, through no task's fault. Its store is closed, or could not be opened."""

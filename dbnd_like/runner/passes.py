"""Undoing finished jobs, for a retry, a damaged blob or a generator that failed half way.

Nothing is taken back in place. A new *pass* gets a fresh Schedule, in which a job takes over from its namesake of an
earlier pass if their keys are equal.
"""

from __future__ import annotations

from collections.abc import Callable

from dbnd_like.graph.nodes import Call
from dbnd_like.runner.jobs import Job, Status
from dbnd_like.runner.schedule import Path, Schedule

_CARRIED_OVER = (
    "attempts", "duration", "exported", "failure", "journal", "failed_call", "observed", "outputs",
    "reason", "record", "started", "status", "warnings", "way_to_reuse", "account",
)  # fmt: skip


class Earlier(dict[tuple[Call, Path], Job]):
    """The jobs of earlier passes that no job has taken over from yet."""

    def next_pass(self, schedule: Schedule, is_undone: Callable[[Job], bool]) -> Schedule:
        self.update((place, job) for place, job in schedule.jobs.items() if job.key)
        for place in [place for place, job in self.items() if is_undone(job)]:
            del self[place]
        return Schedule(schedule.calls)

    def take_over(self, job: Job, schedule: Schedule) -> Job | None:
        """Give `job` what its namesake did, or is still doing. Returns that namesake."""
        old = self.pop((job.call, job.path), None)
        if old is None or old.key != job.key or old.status is Status.CANCELLED:
            return None
        if old.status is Status.PENDING:
            job.attempts, job.reason = old.attempts, old.reason
            return old
        for name in _CARRIED_OVER:
            setattr(job, name, getattr(old, name))
        for item in old.items or ():
            schedule.add_item(job, item.outputs, item.status).exported = item.exported
        if old.status is not Status.RUNNING:
            schedule.finish(job)
        return old


def holds_blob(job: Job, blob: str) -> bool:
    return any(blob in stored.blobs() for holder in job.items or [job] for stored in holder.outputs)

"""Writing a run to the history, in the rows of store/runs/.

A job costs the loop one append. Jobs are encoded and written in batches: by a thread, so that the history stays current
while the loop's own thread is inside a long task, and by the loop when tasks begin seldom enough for that to be free.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import DbndError, StoreError
from dbnd_like.graph.description import describe, is_placeholder
from dbnd_like.graph.frozen import Frozen, Opaque
from dbnd_like.graph.nodes import Node
from dbnd_like.history import portable
from dbnd_like.history.graph import givers_of, graph_columns, result_origin
from dbnd_like.observe import watch
from dbnd_like.params.source import Source
from dbnd_like.project.root import Project
from dbnd_like.redaction import MASK, known_secrets, printable, redact, variable_values
from dbnd_like.runner.failures import problems_of
from dbnd_like.runner.finished import FinishedRun, journal_of
from dbnd_like.runner.jobs import DONE, Failure, Job, Status
from dbnd_like.runner.listener import Listener
from dbnd_like.store import budget
from dbnd_like.store.catalogue import checksum_of
from dbnd_like.store.opening import open_store
from dbnd_like.store.records import kept_by
from dbnd_like.store.runs import ABOUT, GRAPH, JOBS, RESULTS, TRIALS, drafts, run_lock
from dbnd_like.store.runs.writes import RunWrites
from dbnd_like.store.screening import Held, masked
from dbnd_like.store.stored import BLOB, FILE, INLINE, PLAIN, Stored
from targets import system

if TYPE_CHECKING:
    from dbnd_like.history.trial_notes import TrialNotes
    from dbnd_like.runner.state import RunState
    from dbnd_like.store.runs.rows import JobNotes

_PERIOD_SECONDS = 0.2
_SELDOM_SECONDS = 0.05
_PROMPT_STARTS = 5  # so that a small run that is killed at once still tells where it was

# A process must not fork while the thread is inside SQLite: the child would inherit locks that nobody frees.
_writing = threading.RLock()
system.on_fork(
    before=_writing.acquire,
    after_in_parent=_writing.release,
    after_in_child=lambda: _writing._at_fork_reinit(),  # type: ignore[attr-defined]
)


class HistoryWriter(Listener):
    """It also keeps the store within its budget, which `cache_size` may set."""

    def __init__(self, cache_size: int | None = None) -> None:
        self._cache_size = cache_size
        self._unchecked_bytes = 0
        self._started = 0.0
        self._ended: list[Job] = []
        self._begun: list[Job] = []
        self._running: set[Job] = set()  # as the history has it
        self._retries: dict[str, list[str]] = {}
        self._counts: Counter[str] = Counter()
        self._trial_notes: TrialNotes | None = None
        self._starts = 0
        self._written = self._last_start = 0.0
        self._has_warned = False

    def run_started(self, execution: RunState) -> None:
        self._execution, self._store, self._id = execution, execution.store, execution.id
        if not self._started:
            self._writes = RunWrites(self._id)
        self._packer = portable.Packer(self._store.values)
        self._known_secrets = len(execution.plan.secrets)
        self._note_secrets()
        self._schedule = None if self._started else execution.schedule
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_current, name="dbnd-history", daemon=True)
        self._thread.start()
        self._store.locks.acquire(run_lock(self._id))
        if not self._started:
            self._started = time.time()
            if execution.options.env:
                self._writes.add_part(ABOUT, {"env": execution.options.env})
            self._writes.add_part(GRAPH, {**graph_columns(execution.plan.calls), "pipelines": self._pipelines()})
        self._write()

    def job_started(self, job: Job) -> None:
        self._begun.append(job)
        self._starts += 1
        previous, self._last_start = self._last_start, job.started
        if self._starts <= _PROMPT_STARTS or job.started - previous > _SELDOM_SECONDS:  # else the thread writes it
            self._write()

    def job_retried(self, job: Job, failure: Failure) -> None:
        self._retries.setdefault(job.name, []).append(failure.message)

    def job_finished(self, job: Job) -> None:
        self._ended.append(job)

    def run_finished(self, run: FinishedRun) -> None:
        if not hasattr(self, "_thread"):  # interrupted before it began
            return
        self._stop.set()
        try:
            with _writing:
                if self._execution.schedule is not self._schedule or len(run.plan.secrets) > self._known_secrets:
                    self._start_over()
                if any(call.axes for call in run.plan.calls):
                    self._ended += [job for job in run.jobs if job.call.axes and not job.path]
                    self._counts += Counter(
                        {Status.CANCELLED: _items_never_given(run, self._execution.schedule.jobs.values())}
                    )
                self._add_results(run)
                self._add_jobs()
                self._keep_within_budget()  # while this run still counts as live
                self._write(run.status)
        finally:
            self._thread.join()
            self._store.locks.release(run_lock(self._id))
            del self._execution, self._thread  # they refer back, and would leave the whole run to the garbage collector

    def run_broke(self, execution: RunState, error: Exception) -> None:
        if not self._started:
            options, errors = execution.options, problems_of(error, execution.plan.secrets)
            record_unstarted(execution.project, options.store, execution.id, execution.plan.name, options.env, errors)

    def _keep_current(self) -> None:
        watch.this_thread.watch = False
        while not self._stop.wait(_PERIOD_SECONDS) and self._execution.is_running:
            with _writing:
                has_noted = self._note_trials(self._drafting_metrics(self._running))
                is_behind = has_noted or self._ended or self._begun or time.time() - self._written > 5
                if is_behind and not self._stop.is_set():
                    self._write()
                    self._store.flush()
                    if self._unchecked_bytes > (self._cache_size or budget.DEFAULT_BYTES) / 20:
                        self._keep_within_budget()

    def _keep_within_budget(self) -> None:
        added, self._unchecked_bytes = self._unchecked_bytes, 0
        with suppress(StoreError, OSError):  # the next run tries again
            if budget.may_be_over(self._store.catalogue, self._cache_size, added):
                from dbnd_like.store.cleanup import keep_within_budget

                self._write()
                keep_within_budget(self._store, self._cache_size)

    def _start_over(self) -> None:
        """For when a new pass has undone jobs, or something that was written of them has become a secret."""
        self._writes.drop_jobs()
        self._ended[:] = self._execution.schedule.jobs.values()
        self._counts.clear()
        self._trial_notes = None

    def _write(self, status: str = Status.RUNNING) -> None:
        with _writing:
            try:
                self._add_jobs()
                self._written = time.time()
                counts = dict(self._counts, running=sum([not job.call.hidden for job in self._running]))
                self._writes.set_summary(self._execution.plan.name, str(status), self._started, self._written, counts)
                self._writes.commit(self._store.catalogue)
            except (StoreError, OSError) as error:  # the run itself can go on
                if not self._has_warned:
                    print(f"warning: this run's history is incomplete: {printable(str(error))}", file=sys.stderr)
                self._has_warned = True

    def _add_jobs(self) -> None:
        # The loop's thread may add to either collection meanwhile. A job's end must come after its start.
        begun, ended = [job for job in _drain(self._begun) if job.status is Status.RUNNING], _drain(self._ended)
        owns = self._execution.schedule.owns
        self._running = {job for job in (*self._running, *begun) if job.status is Status.RUNNING and owns(job)}
        entries: list[Sequence[object]] = [
            self._running_entry(job) for job in {*begun, *(job for job in self._running if job.items)}
        ]
        self._counts.update([job.status for job in ended if job.failure or not job.call.hidden])
        self._note_secrets()
        tiny, others = [], []
        for job in ended:
            if not self._retries and _is_tiny(job):
                tiny.append(job)
            elif not job.call.control or job.failure or job.call.exports or job.items is not None:
                entries.append(self._full_entry(job))
                others.append(job)
        if others:
            stopped = self._drafting_metrics([job for job in others if job.started and not job.record])
            self._note_trials([*stopped, *(job for job in others if journal_of(job).get("metrics"))])
        if entries or tiny:
            self._writes.add_part(JOBS, (entries, self._columns(tiny)))

    def _drafting_metrics(self, jobs: Collection[Job]) -> list[Job]:
        """Those that have logged a metric without coming to an end of their own, and have not been noted yet."""
        folder, noted = self._store.folder, self._trial_notes.jobs if self._trial_notes else ()
        drafted = drafts.listed(folder) if jobs else {}
        paths = {job: drafts.path_of(folder, self._id, job.name) for job in jobs if drafted and job not in noted}
        return [job for job, path in paths.items() if path in drafted and drafts.read(path).get("metrics")]

    def _note_trials(self, jobs: list[Job]) -> bool:
        """Whether there was anything to note."""
        if not jobs:
            return False
        if self._trial_notes is None:
            from dbnd_like.history.trial_notes import TrialNotes

            self._trial_notes = TrialNotes(self._execution, self._shown_path)
        self._note_secrets()
        if is_new := any(part := self._trial_notes.of(jobs, self._packer.secrets)):
            self._writes.add_part(TRIALS, part)
        return is_new

    def _columns(self, jobs: list[Job]) -> list[Sequence[object]]:
        """What `_full_entry` would give, by column: that takes half the time to make and encode."""
        origin, run_id = self._started, self._id
        records, outputs = [job.record for job in jobs if job.record], [job.outputs[0] for job in jobs]
        outputs = [one if type(one.data) is not str else masked(one, self._packer.secrets) for one in outputs]
        return [
            [job.call.index for job in jobs],
            _unless_alike([job.path for job in jobs]),
            _unless_alike([job.status for job in jobs]),
            _unless_alike([job.reason for job in jobs]),
            _unless_alike([job.started and int((job.started - origin) * 1e6) for job in jobs]),
            _unless_alike([job.duration and int(job.duration * 1e6) for job in jobs]),
            [job.key for job in jobs],
            _unless_alike([record.code for record in records]),
            _unless_alike([record.run_id if record.run_id != run_id else "" for record in records]),
            [job.arguments for job in jobs],
            [output.digest for output in outputs],
            [output.data if output.codec == PLAIN else output for output in outputs],
        ]

    def _offset(self, job: Job) -> int:
        return int((job.started - self._started) * 1e6) if job.started else 0

    def _running_entry(self, job: Job) -> Sequence[object]:
        start = job.call.index, job.path, "running", job.reason, self._offset(job)
        return (*start, 0, job.key, "", "", job.arguments, None, _item_notes(job))

    def _full_entry(self, job: Job) -> Sequence[object]:
        """The fields of a `JobRow`."""
        record = job.record
        journal = dict(journal_of(job))
        notes = {
            "metrics": journal.pop("metrics", None),
            "failure": job.failure and job.failure.message,
            "retries": self._retries.get(job.name),
            "fans_out": job.items is not None,
            **_item_notes(job),
            "warnings": job.warnings,
            "version": record and record.version,
            "kept": record and record.kept,
            "exports": [(index, self._shown_path(path)) for index, _, path in job.written_exports()],
        }
        for name, value in (notes["metrics"] or {}).items():
            self._writes.add_metric(name, job.call.name, job.name.removeprefix(job.call.name), value)
        code = job.failed_call.code if job.failed_call else ""
        return (
            job.call.index, job.path, job.status, job.reason, self._offset(job), int(job.duration * 1e6), job.key,
            record.code if record else code, record.run_id if record and record.run_id != self._id else "",
            job.arguments or {}, self._add_details(job, journal), {name: note for name, note in notes.items() if note},
        )  # fmt: skip

    def _add_details(self, job: Job, journal: dict[str, Any]) -> str | None:
        items = job.record.items if job.record else ()
        inputs: dict[str, Stored] = {}
        if job.failure and job.failed_call:
            from dbnd_like.history.inputs import keep_inputs

            inputs = keep_inputs(job, self._packer, self._store)
        if not (job.record or journal or job.failure):
            return None
        kept = [*(job.record.stored() if job.record else kept_by(journal)), *inputs.values()]
        if size := sum(leaf.size for one in kept for leaf in one.leaves() if leaf.codec in (BLOB, FILE)):
            self._writes.add_usage(size)
            self._unchecked_bytes += size
        return self._writes.add_details((
            [[masked(one, self._packer.secrets).to_json() for one in item] for item in items],
            job.record.observed if job.record else job.observed,
            journal,
            job.failure.traceback if job.failure else "",
            {name: portable.to_json(one) for name, one in inputs.items()},
        ))  # fmt: skip

    def _add_results(self, run: FinishedRun) -> None:
        """As `Results.from_json` reads them."""
        values: list[object] = []
        numbers: dict[str, int] = {}

        def number(stored: Stored) -> int:
            if stored.digest not in numbers:
                numbers[stored.digest] = len(values)
                values.append(portable.to_json(self._packer.portable(stored)))
            return numbers[stored.digest]

        try:
            whole = run.stored(run.plan.result)
            names = {name: number(stored) for name, stored in run.stored_outputs().items()}
            self._writes.add_part(RESULTS, (values, whole and number(whole), names))
        except StoreError:
            return  # the disk is full, which the last write reports

    def _pipelines(self) -> list[object]:
        found: list[object] = []
        for name, arguments, origins in self._execution.plan.pipelines:
            entries = {key: self._entry(value) for key, value in arguments.items()}
            givers = {key: [call.name for call in givers_of(value)] for key, value in arguments.items()}
            given = {key: result_origin(names) for key, names in givers.items() if names}
            found.append((name, entries, {**origins, **given}))
        return found

    def _entry(self, value: object) -> tuple[str, str]:
        """A pipeline's argument, as in Record.arguments."""
        if isinstance(value, Source):
            return "", ",".join(map(self._shown_path, value.target.paths))
        if type(value) is Node:
            return "", repr(value)
        if type(value) is str and (value == MASK or value in variable_values()):
            return "", MASK
        if type(value) is Frozen:
            return value.digest, redact(value.shown, self._packer.secrets)
        shown = redact(describe(value.value if isinstance(value, Opaque) else value), self._packer.secrets)
        return checksum_of(repr(value)) if isinstance(value, str | bytes) and is_placeholder(shown) else "", shown

    def _shown_path(self, path: str) -> str:
        return redact(self._execution.project.relative(path.rstrip("/")), self._execution.plan.secrets)

    def _note_secrets(self) -> None:
        """A run learns of more as it goes: a task's result may turn out to be another's secret argument."""
        self._packer.secrets = known_secrets(self._execution.plan.secrets)


def _item_notes(job: Job) -> JobNotes:
    """They let a reader tell of the items that a run has not got to."""
    if job.items is None:
        return {}
    is_counted = job.total_items or job.status in DONE or job.status is Status.SKIPPED
    return {"items": max(len(job.items), job.total_items), "is_open": not is_counted}


def _items_never_given(run: FinishedRun, jobs: Iterable[Job]) -> int:
    """How many jobs a stopped run would have made for them."""
    takers = Counter(call.axes[-1] for call in run.plan.calls if call.axes and not call.hidden)
    return sum(takers[job.call] * (job.total_items - len(job.items)) for job in jobs if job.items and job.total_items)


def record_unstarted(
    project: Project, store: str | None, run_id: str, name: str, env: str | None, errors: Sequence[str]
) -> None:
    """A failed run with no tasks. The store may be why it failed, so this gives up quietly."""
    writes, now = RunWrites(run_id), time.time()
    writes.add_part(ABOUT, {"env": env, "errors": errors})
    writes.set_summary(name, str(Status.FAILED), now, now, {})
    _commit_quietly(writes, project, store)


def forget_run(project: Project, store: str | None, run_id: str) -> None:
    writes = RunWrites(run_id)
    writes.drop_run()
    _commit_quietly(writes, project, store)


def _commit_quietly(writes: RunWrites, project: Project, store: str | None) -> None:
    from dbnd_like.store.location import store_folder

    with suppress(DbndError, OSError), open_store(project, store and store_folder(store)) as opened:
        writes.commit(opened.catalogue)


def _is_tiny(job: Job) -> bool:
    """Whether it has one small output, and nothing else to tell."""
    record, outputs = job.record, job.outputs
    return (
        record is not None
        and len(outputs) == 1
        and (outputs[0].codec == PLAIN or (outputs[0].codec == INLINE and not outputs[0].preview))
        and type(outputs[0].data) is not Held
        and job.items is None
        and not (record.journal or record.observed or record.version or record.kept)
        and not (job.call.exports or job.warnings or job.failure)
    )


def _unless_alike(column: Sequence[object]) -> Sequence[object]:
    """One value stands for a column that has no other."""
    return column[:1] if column and column.count(column[0]) == len(column) else column


def _drain(jobs: list[Job]) -> list[Job]:
    taken = jobs[:]
    del jobs[: len(taken)]
    return taken

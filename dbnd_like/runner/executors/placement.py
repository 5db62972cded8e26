"""Where each piece of work runs: in or beside the loop's thread, in the chosen pool, or in a process of its own.

The loop knows no other part of the executors. Whatever a task needs of its place is decided in `Placement.submit`.
"""

from __future__ import annotations

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from dbnd_like.analysis.pieces import CodeFingerprint, Named
from dbnd_like.errors import DbndError, UsageError, suggestion
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.frozen import Opaque
from dbnd_like.runner.executors.submission import CannotLeave, Event, Submission, members
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.stand_in import StandIn
from dbnd_like.runner.work import Item, Outcome, Site, Steps, Work, perform, step
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored

if TYPE_CHECKING:
    from dbnd_like.runner.executors.overlap import Overlap
    from dbnd_like.runner.executors.pool import Pool, Result

NAMES = ("inline", "processes", "threads", "dask")


def executor_name(options: RunOptions) -> str:
    """A debugger needs the task in this process, and a dry run needs no workers."""
    name = options.executor or ("dask" if options.address else "processes" if (options.jobs or 1) > 1 else "inline")
    if name not in NAMES:
        raise UsageError(f"{name!r} is not an executor. {suggestion(str(name), NAMES)}")
    return "inline" if options.pdb or options.dry_run else name


class Placement:
    """Answers each `submit` and each `resume` with exactly one event, from any thread.

    After an Item the generator is suspended, and takes up none of `capacity` until it is resumed.
    """

    def __init__(self, options: RunOptions, site: Site, post: Callable[[Event], None], stand_in: StandIn) -> None:
        self.overlapping: set[Task[..., Any]] = set()  # tasks whose last call took up none of `capacity`
        self._options = options
        self._site = site
        self._post = post
        self._stand_in = stand_in
        self._pool = self._make_pool(executor_name(options))
        self._spares: dict[int, Pool] = {}  # by size: local processes, for work that needs one and gets none in `_pool`
        self._overlap: Overlap | None = None
        self._extra: set[int] = set()  # the work that goes on beyond the capacity of `_pool`, by its `concurrency`
        self._deferred: deque[tuple[Work, Steps]] = deque()  # for the loop's thread, once the workers have their work
        self._suspended: dict[int, Steps] = {}  # in the loop's thread
        self._warnings: dict[int, str] = {}
        self._thread_locals: dict[CodeFingerprint, str] = {}
        self._lone_calls: Counter[Task[..., Any]] = Counter()
        self._is_closed = False

    @property
    def capacity(self) -> int:
        return (self._pool.capacity if self._pool else 1) + len(self._extra)

    @property
    def next_deadline(self) -> float:
        """When `run_deferred` has to be called at the latest."""
        return self._overlap.next_deadline if self._overlap else math.inf

    def submit(self, work: Work, code: Sequence[CodeFingerprint]) -> None:
        options = work.options
        if self._options.pdb or not (self._pool or options.concurrency or options.timeout is not None):
            self._run_here(work, perform(work, self._site, code))  # debuggers and Ctrl-C work as in any script
            return
        submission = Submission(work, code)
        self.overlapping.discard(work.task)
        if options.concurrency and self._overlaps_here(submission):
            self._submit_here(submission)
        elif options.timeout is not None:  # only a process can be stopped
            self._submit_to_process(submission)
        else:
            assert self._pool is not None
            self._submit_to_pool(submission, self._pool)

    def resume(self, work: Work) -> None:
        for pool in (self._pool, self._overlap, *self._spares.values()):
            if pool and pool.holds(work):
                if pool is not self._pool:
                    self._count_as_extra(work)
                return pool.submit(Submission(work, ()))
        self._run_here(work, self._suspended.pop(work.id))

    def run_deferred(self) -> bool:
        """The loop has nothing to do but wait. Do some work that needs its thread, and say whether there was any."""
        if self._deferred and (not self._overlap or self._overlap.leaves_room_for(self._deferred[0][0])):
            self._step_here(*self._deferred.popleft())
            return True
        return bool(self._overlap and self._overlap.attend())

    def close(self) -> None:
        """Stop whatever is still going on."""
        self._is_closed = True
        with ExitStack() as stack:
            deferred = [steps for _, steps in self._deferred]
            for running in (*self._suspended.values(), *deferred, self._pool, self._overlap, *self._spares.values()):
                if running:
                    stack.callback(running.close)

    def _make_pool(self, name: str) -> Pool | None:
        """Each is imported only when it is used, so that a plain run starts sooner."""
        if name == "threads":
            from dbnd_like.runner.executors.thread_pool import ThreadPool

            return ThreadPool(self._site, self._options, self._report)
        if name == "processes":
            return self._local_processes(self._options)
        if name == "dask":
            from dbnd_like.runner.executors.dask_pool import DaskPool

            return DaskPool(self._site, self._options, self._report)
        return None

    def _local_processes(self, options: RunOptions) -> Pool:
        from dbnd_like.runner.executors.process_pool import LocalPool

        return LocalPool(self._site, options, self._report)

    def _submit_to_spare(self, submission: Submission) -> None:
        work, has_processes = submission.work, self._pool and self._pool.has_processes
        size = self._pool.size if self._pool else 1
        if work.options.concurrency and not work.task.signature.is_async and (work.options.local or not has_processes):
            size = work.options.concurrency
            self._count_as_extra(work)
        if size not in self._spares:
            self._spares[size] = self._local_processes(self._options._replace(jobs=size))
            self._spares[size].may_batch = False  # its work counts against the capacity of `_pool`
        self._spares[size].submit(submission)

    def _count_as_extra(self, work: Work) -> None:
        if work.options.concurrency:
            self._extra.add(work.id)
            self.overlapping.add(work.task)

    def _overlaps_here(self, submission: Submission) -> bool:
        """Whether a call with `concurrency` is for this process. One that only awaits would waste a worker."""
        work, pool = submission.work, self._pool
        is_async = work.task.signature.is_async
        if work.options.timeout is not None and not is_async:
            return False
        if not pool or work.options.local:
            return True
        if not pool.has_processes:  # its threads would find the surroundings of this call
            return not (work.given and work.given.needs_a_process)
        return is_async and not self._options.address and (work.options.concurrency or 0) > pool.size

    def _submit_here(self, submission: Submission) -> None:
        """Beside the loop's thread, if it may overlap or has to be cancelled; else in it."""
        work, code = submission
        name = self._thread_local(code) if work.options.concurrency else ""
        if work.options.overlaps and (name or (work.given and not work.given.may_overlap)):
            self._note_turn_taking(work, name)
        if work.options.timeout is None and (name or not work.options.concurrency):
            self._deferred.append((work, perform(work, self._site, code)))
            return
        from dbnd_like.runner.executors.overlap import Overlap

        self._overlap = self._overlap or Overlap(self._site, self._post, self._answer)
        self._count_as_extra(work)
        self._overlap.submit(submission)

    def _note_turn_taking(self, work: Work, thread_local: str) -> None:
        """The first two calls may only have shown that they all leave the same settings."""
        self._lone_calls[work.task] += 1
        if self._lone_calls[work.task] == 3:
            why = "it changes its folder, variables or settings, or draws from a seeded generator"
            why = f"{thread_local} holds values of the main thread" if thread_local else why
            self._warnings[work.id] = f"{work.task.name} runs one call at a time despite its concurrency, since {why}."

    def _submit_to_process(self, submission: Submission) -> None:
        work = submission.work
        if work.stays:
            self._keep_here(submission, work.stays)
        elif name := _uncopyable_argument(work):
            self._keep_here(submission, f"its argument {name!r} cannot be copied")
        elif self._pool and self._pool.has_processes and not work.options.local:
            self._pool.submit(submission)
        else:
            self._submit_to_spare(submission)

    def _submit_to_pool(self, submission: Submission, pool: Pool) -> None:
        work = submission.work
        if work.options.local or _uncopyable_argument(work):
            self._submit_here(submission)
        elif work.stays:
            self._keep_here(submission, work.stays)
        elif name := self._thread_local(submission.code):
            self._keep_here(submission, f"{name} holds values of the main thread")
        elif not pool.has_processes and work.given and work.given.needs_a_process:
            self._submit_to_spare(submission)
        else:
            pool.submit(submission)

    def _thread_local(self, code: Sequence[CodeFingerprint]) -> str:
        """The name of a filled `threading.local` in the code. Its values are in the key, but in no other thread."""
        for one in code:
            if one not in self._thread_locals:
                self._thread_locals[one] = _filled_thread_local(one)
            if self._thread_locals[one]:
                return self._thread_locals[one]
        return ""

    def _keep_here(self, submission: Submission, why: str) -> None:
        work = submission.work
        if self._is_closed:
            return
        self._extra.discard(work.id)  # it may have been offered to a spare pool
        if work.options.timeout is None or work.task.signature.is_async:  # a coroutine can be cancelled
            if self._pool:
                self._warnings[work.id] = f"{work.name} ran in the main process, since {why}."
            return self._submit_here(submission)
        problem = f"{work.name} has a timeout, which needs a process of its own, but {why}."
        error = DbndError(f"{problem} Make that object inside the task, or drop the timeout.")
        self._post((work.id, Outcome(failure=failure_of(error, work.secrets))))

    def _run_here(self, work: Work, steps: Steps) -> None:
        if self._overlap and not self._overlap.leaves_room_for(work):
            self._deferred.append((work, steps))
        else:
            self._step_here(work, steps)

    def _step_here(self, work: Work, steps: Steps) -> None:
        is_covered = not self._overlap.has_installed if self._overlap else self._pool or self._spares
        result = self._stand_in.step(work, steps) if is_covered else step(steps)
        if isinstance(result, Item):
            self._suspended[work.id] = steps
        self._answer(work, result)

    def _answer(self, work: Work, result: Item | Outcome) -> None:
        self._extra.discard(work.id)
        if type(result) is Outcome and work.id in self._warnings:
            result = result._replace(warnings=[*result.warnings, self._warnings.pop(work.id)])
        self._post((work.id, result))

    def _report(self, submission: Submission, result: Result) -> None:
        """In a pool's thread."""
        if isinstance(result, CannotLeave):
            self._post(partial(self._keep_here, submission, str(result)))
        else:
            self._answer(submission.work, result)


def _filled_thread_local(code: CodeFingerprint) -> str:
    for found in code.objects:
        if type(found) is Named and isinstance(found.value, threading.local) and vars(found.value):
            return found.name
    return ""


def _uncopyable_argument(work: Work) -> str | None:
    """The name of an argument that exists only in this process, such as a connection."""
    for name, argument in work.arguments.items():
        if type(argument) in SCALARS:
            continue
        for one in members(argument):
            if isinstance(one, Opaque) or (type(one) is Stored and one.codec == codecs.LIVE):
                return name
    return None

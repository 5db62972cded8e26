"""Where each piece of work runs: in the loop's thread, in the pool that the user chose, or in a process of its own.

The loop knows no other part of the executors. Whatever a task needs of its place is decided in `Placement.submit`.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from functools import partial

from dbnd_like.analysis.pieces import CodePrint, Named
from dbnd_like.errors import DbndError, UsageError, suggestion
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.frozen import Opaque
from dbnd_like.runner.executors.pool import Pool, Result
from dbnd_like.runner.executors.submission import CannotLeave, Submission, members
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.options import RunOptions
from dbnd_like.runner.work import Item, Outcome, Site, Work, perform, step
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored

NAMES = ("inline", "processes", "threads", "dask")
# For the loop: the id of some work with what came of it, or something to call in the loop's thread.
Event = tuple[int, Item | Outcome] | Callable[[], object]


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

    def __init__(self, options: RunOptions, site: Site, post: Callable[[Event], None]) -> None:
        self._options = options
        self._site = site
        self._post = post
        self._pool = self._make_pool(executor_name(options))
        self._spare: Pool | None = None  # processes on this machine, for work that needs one and gets none in `_pool`
        self._deferred: deque[Submission] = deque()  # for the loop's thread, once the workers have their work
        self._suspended: dict[int, Generator[Item, None, Outcome]] = {}  # in the loop's thread
        self._warnings: dict[int, str] = {}
        self._thread_locals: dict[CodePrint, str] = {}
        self._is_closed = False

    @property
    def capacity(self) -> int:
        return self._pool.capacity if self._pool else 1

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        if work.options.timeout is not None and not self._options.pdb:  # only a process can be stopped
            self._submit_to_process(Submission(work, code))
        elif self._pool:
            self._submit_to_pool(Submission(work, code), self._pool)
        else:  # debuggers and Ctrl-C work here as in any script
            self._step_here(work, perform(work, self._site, code))

    def resume(self, work: Work) -> None:
        for pool in (self._pool, self._spare):
            if pool and pool.holds(work):
                return pool.submit(Submission(work, ()))
        self._step_here(work, self._suspended.pop(work.id))

    def run_deferred(self) -> bool:
        """The loop has nothing to do but wait. Do some work that needs its thread, and say whether there was any."""
        if not self._deferred:
            return False
        work, code = self._deferred.popleft()
        self._step_here(work, perform(work, self._site, code))
        return True

    def close(self) -> None:
        """Stop whatever is still going on."""
        self._is_closed = True
        with ExitStack() as stack:
            for running in (*self._suspended.values(), self._pool, self._spare):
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

    def _spare_pool(self) -> Pool:
        if not self._spare:
            self._spare = self._local_processes(self._options._replace(jobs=self._pool.size if self._pool else 1))
            self._spare.may_batch = False  # its work counts against the capacity of `_pool`
        return self._spare

    def _submit_to_process(self, submission: Submission) -> None:
        work = submission.work
        if work.stays:
            self._keep_here(submission, work.stays)
        elif name := _uncopyable_argument(work):
            self._keep_here(submission, f"its argument {name!r} cannot be copied")
        elif self._pool and self._pool.has_processes and not work.options.local:
            self._pool.submit(submission)
        else:
            self._spare_pool().submit(submission)

    def _submit_to_pool(self, submission: Submission, pool: Pool) -> None:
        work = submission.work
        if work.options.local or _uncopyable_argument(work):
            self._deferred.append(submission)
        elif work.stays:
            self._keep_here(submission, work.stays)
        elif name := self._thread_local(submission.code):
            self._keep_here(submission, f"{name} holds values of the main thread")
        elif not pool.has_processes and work.given and work.given.needs_a_process:
            self._spare_pool().submit(submission)
        else:
            pool.submit(submission)

    def _thread_local(self, code: Sequence[CodePrint]) -> str:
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
        if work.options.timeout is None:
            self._warnings[work.id] = f"{work.name} ran in the main process, since {why}."
            self._deferred.append(submission)
            return
        problem = f"{work.name} has a timeout, which needs a process of its own, but {why}."
        error = DbndError(f"{problem} Make that object inside the task, or drop the timeout.")
        self._post((work.id, Outcome(failure=failure_of(error, work.secrets))))

    def _step_here(self, work: Work, steps: Generator[Item, None, Outcome]) -> None:
        result = step(steps)
        if isinstance(result, Item):
            self._suspended[work.id] = steps
        elif work.id in self._warnings:
            result = result._replace(warnings=[*result.warnings, self._warnings.pop(work.id)])
        self._post((work.id, result))

    def _report(self, submission: Submission, result: Result) -> None:
        """In a pool's thread."""
        if isinstance(result, CannotLeave):
            self._post(partial(self._keep_here, submission, str(result)))
        else:
            self._post((submission.work.id, result))


def _filled_thread_local(code: CodePrint) -> str:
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

"""What all pools share: a queue, and threads that each see one piece of work through, or a batch of quick ones.

A suspended generator keeps its thread, and its process if it has one, so that no other task's death can take it along.

A round trip to a worker can cost more than a task does. So while tasks prove quick, the pool is *batching*: it takes
more work than it has workers, and a thread that comes free takes several from the queue.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from dbnd_like.observe.watch import this_thread
from dbnd_like.runner.executors.submission import CannotLeave, Submission
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.work import Item, Outcome, Work

Step = Callable[[], Item | Outcome]  # goes on to the next item of some work, or to its end
Result = Item | Outcome | CannotLeave
Report = Callable[[Submission, Result], None]
_Inbox = SimpleQueue[list[Submission]]  # of one thread, which an empty batch ends

_QUICK_SECONDS = 0.02
_BATCH_SECONDS = 0.05  # the work in one batch, judged by how long its tasks took last
_MOST_QUEUED = 256


class Pool(ABC):
    """A kind of pool says how many workers it has, how work starts on one, and how they stop."""

    has_processes = False

    def __init__(self, report: Report, *, may_batch: bool) -> None:
        self.may_batch = may_batch
        self._report = report
        self._queue_guard = threading.Lock()
        self._queue: deque[Submission] = deque()
        self._threads: list[_Inbox] = []
        self._idle_threads: list[_Inbox] = []
        self._suspended: dict[int, _Inbox] = {}  # by the id of the work
        self._quick: dict[int, float] = {}  # the id of a task -> how long it took last
        self._active = 0
        self._is_batching = self._is_closed = False

    @property
    @abstractmethod
    def size(self) -> int:
        """How many pieces of work can go on at once. It may change during a run."""

    @abstractmethod
    def _start(self, batch: Sequence[Submission]) -> list[Step]:
        """In a thread of the pool: begin the first few, and give a Step for each. All but the last have ended.

        An exception is about the first, and means that none has begun.
        """

    @abstractmethod
    def _stop_workers(self) -> None:
        """Promptly, whatever they are doing."""

    @property
    def capacity(self) -> int:
        return self.size + (_MOST_QUEUED if self._is_batching else 0)

    def submit(self, submission: Submission) -> None:
        """Begin work, or resume it."""
        with self._queue_guard:
            self._is_batching &= self._is_quick(submission.work)
            self._queue.append(submission)
            self._hand_out()

    def holds(self, work: Work) -> bool:
        return work.id in self._suspended

    def close(self) -> None:
        with self._queue_guard:
            self._is_closed = True
        for inbox in self._threads:
            inbox.put([])
        self._stop_workers()

    def _is_quick(self, work: Work) -> bool:
        if id(work.task) not in self._quick:
            return False
        options = work.options
        is_limited = options.resources or options.concurrency or options.rate or options.timeout is not None
        return not (work.task.signature.fans_out or is_limited)

    def _hand_out(self) -> None:
        while self._queue and self._active < self.size and not self._is_closed:
            batch = self._next_batch()
            self._active += 1
            (self._suspended.pop(batch[0].work.id, None) or self._free_thread()).put(batch)

    def _next_batch(self) -> list[Submission]:
        share, batch = len(self._queue) / self.size, [self._queue.popleft()]
        if self._is_quick(batch[0].work):
            seconds = 0.0
            while len(batch) < share and seconds < _BATCH_SECONDS and self._is_quick(self._queue[0].work):
                batch.append(self._queue.popleft())
                seconds += self._quick[id(batch[-1].work.task)]
        return batch

    def _free_thread(self) -> _Inbox:
        if self._idle_threads:
            return self._idle_threads.pop()
        inbox: _Inbox = SimpleQueue()
        self._threads.append(inbox)
        threading.Thread(target=self._serve, args=(inbox,), name="dbnd-pool", daemon=True).start()
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        this_thread.watch = False
        steps: list[Step] = []
        result: Result | None = None
        while (batch := inbox.get()) and not self._is_closed:
            if type(result) is not Item:  # else it is the generator that this thread has kept
                steps = self._begin(batch)
            result = None
            for submission, step in zip(batch[: len(steps)], steps, strict=True):
                result = _result_of(step, submission.work)
                self._note_speed(submission.work, result)
                if step is not steps[-1] and not self._is_closed:
                    self._report(submission, result)
            with self._queue_guard:  # before the loop hears of the last, and sends more
                self._active -= 1
                if type(result) is Item:
                    self._suspended[submission.work.id] = inbox
                else:
                    self._idle_threads.append(inbox)
                if result is not None and not self._is_batching and self._is_quick(submission.work):
                    self._is_batching = all(self._is_quick(one.work) for one in self._queue)
                self._hand_out()
            if result is not None and not self._is_closed:
                self._report(submission, result)

    def _begin(self, batch: list[Submission]) -> list[Step]:
        """What does not start goes back to the front of the queue."""
        work, code = batch[0]
        try:
            is_paced_here = work.pace and self.has_processes
            steps = self._start([Submission(work._replace(pace=None), code)] if is_paced_here else batch)
        except BaseException as error:
            steps = [_raising(error)]
        if len(steps) < len(batch):
            with self._queue_guard:
                self._is_batching = False
                self._queue.extendleft(reversed(batch[len(steps) :]))
                self._hand_out()
        return steps

    def _note_speed(self, work: Work, result: Result) -> None:
        with self._queue_guard:
            if self.may_batch and type(result) is Outcome and not result.failure and result.duration < _QUICK_SECONDS:
                self._quick[id(work.task)] = result.duration
            elif self._quick.pop(id(work.task), None) is not None:
                self._is_batching = False


def _result_of(step: Step, work: Work) -> Result:
    """The loop waits for an answer, whatever happens."""
    try:
        result = step()
        if work.pace and type(result) is Item and not result.outputs:
            work.pace.wait()
            return step()
        return result
    except CannotLeave as error:
        return error
    except BaseException as error:
        return Outcome(failure=failure_of(error, work.secrets))


def _raising(error: BaseException) -> Step:
    def step() -> Outcome:
        raise error

    return step

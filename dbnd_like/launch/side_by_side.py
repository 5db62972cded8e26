"""A backfill under `-j`: each interval in one of several processes, which end in order. `runner/ahead.py` says how."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice

from dbnd_like.errors import DbndError
from dbnd_like.launch.interval_runs import Ended, IntervalRuns, Request, Scheduled
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.reports import console
from dbnd_like.runner.ahead import Ahead, Overtaken
from dbnd_like.runner.executors.child import Channel, Child
from dbnd_like.runner.executors.worker_process import environment_among
from dbnd_like.schedules.pending import Interval
from dbnd_like.schedules.traces import Traces
from targets import system
from targets.system import processes

_TURN, _STOP = b"turn", b""
_GRACE_SECONDS = 1


def run(
    request: Request, ledger_path: str, pending: Iterator[Interval], jobs: int
) -> Generator[tuple[Interval, Ended]]:
    """Each interval as it ends. The next has its turn only when the caller asks for it.

    It leaves the rest of `pending` if the intervals turn out to wait for each other: their tasks can use `jobs` better.
    """
    queue: deque[tuple[Interval, Child]] = deque()
    children: list[Child] = []
    is_worthwhile, count = True, 0

    def hand_out(interval: Interval, child: Child) -> None:
        child.channel.send(pickle.dumps((interval, bool(queue))))
        queue.append((interval, child))

    try:
        for interval in islice(pending, jobs):
            children.append(child := Child(__name__, "", environment_among(jobs), sys.path, is_apart=False))
            child.channel.send(pickle.dumps((request, ledger_path)))
            hand_out(interval, child)
        while queue:
            interval, child = queue[0]
            child.channel.send(_TURN)
            try:
                ended, has_gained = pickle.loads(child.channel.receive())
            except EOFError:
                how = processes.describe_exit(child.process.exit_code(None) or 0)
                raise DbndError(f"the process for {interval[0]} {how}. The same command goes on from there.") from None
            queue.popleft()
            yield interval, ended
            count += 1
            is_worthwhile &= has_gained or count <= jobs  # the first ones may all wait for one folder to be made
            if is_worthwhile and (following := next(pending, None)):
                hand_out(following, child)
    finally:
        _stop(children)


def _stop(children: list[Child]) -> None:
    for child in children:
        child.channel.send(_STOP)
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        if child.process.exit_code(max(0.01, deadline - time.monotonic())) is None:
            child.process.kill()  # it has done nothing that others can see
        child.close()


class _Turn:
    """The parent's word that all earlier intervals have ended. It comes once for each interval."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.came = 0.0

    def wait(self) -> None:
        if not self.came:
            if self._channel.receive() != _TURN:
                raise Overtaken
            self.came = time.monotonic()


def main(_: str) -> None:
    channel = Channel.to_parent()
    del sys.argv[1:]
    system.prepare_output()
    threading.Thread(target=_end_with_parent, args=[channel.lifeline], name="dbnd-lifeline", daemon=True).start()
    with suppress(KeyboardInterrupt, EOFError), console.explained():
        request, ledger_path = pickle.loads(channel.receive())
        project, scheduled = Project.find(), Scheduled(request)
        options = request.options._replace(jobs=1, executor="inline")
        runs = IntervalRuns(scheduled, options, Settings(project, options.config, options.env), Traces(ledger_path))
        while message := channel.receive():
            interval, is_ahead = pickle.loads(message)
            turn = _Turn(channel)
            ahead = Ahead(project, scheduled.local(interval[0]), scheduled.local(interval[1]), turn.wait)
            ended = None
            if is_ahead:
                with suppress(Overtaken), ahead.guarding():
                    ended = runs.run(interval, ahead)
                if not turn.came and (ended is None or ended.code == console.INTERRUPTED):
                    return
            turn.wait()
            has_gained = not is_ahead or (ended is not None and time.monotonic() - turn.came < 10 * ahead.seconds)
            channel.send(pickle.dumps((ended or runs.run(interval), has_gained)))


def _end_with_parent(lifeline: int) -> None:
    with suppress(OSError):
        os.read(lifeline, 1)
    os._exit(1)

"""A line for each task, saying what was done and why. On a terminal, also what is running now."""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from dbnd_like.redaction import printable
from dbnd_like.reports.statuses import LOOKS, tally
from dbnd_like.reports.text import duration
from dbnd_like.runner.jobs import Failure, Job, Status
from dbnd_like.runner.listener import Listener
from dbnd_like.tracking.capture import lifted

if TYPE_CHECKING:
    from rich.live import Live

    from dbnd_like.graph.definitions import Definition
    from dbnd_like.runner.finished import FinishedRun
    from dbnd_like.runner.state import RunState

_MOST_LINES_A_TASK = 50
_STATUS_LINE_AFTER_SECONDS = 0.3


class Warnings(Listener):
    """What is said even in a quiet run."""

    def __init__(self) -> None:
        self._said: set[tuple[str, str]] = set()

    def job_finished(self, job: Job) -> None:
        for warning in job.warnings:
            gist = (job.call.control or job.call.definition.name, warning.replace(job.name, ""))
            if gist not in self._said:
                self._said.add(gist)
                self.warned(warning)

    def warned(self, text: str) -> None:
        self.say("warning:", "yellow", f" {text}")

    def say(self, word: str, style: str, rest: str) -> None:
        print(word + printable(rest), file=sys.stderr, flush=True)


class Lines(Warnings):
    def run_started(self, execution: RunState) -> None:
        self._began = time.perf_counter()
        self._word_width = 9 if execution.options.dry_run else 7
        widths = [len(call.name) + 4 * len(call.axes) for call in execution.plan.calls if not call.hidden]
        self._width = min(40, max(widths, default=0))
        self._lines: Counter[tuple[str | Definition[..., Any], Status]] = Counter()

    def job_retried(self, job: Job, failure: Failure) -> None:
        first_line = failure.message.partition("\n")[0]
        self._line("retry", "yellow", job, f"attempt {job.attempts} failed: {first_line}")

    def job_finished(self, job: Job) -> None:
        if job.failure or not job.call.hidden:
            self._lines[kind := (job.call.control or job.call.definition, job.status)] += 1
            if self._lines[kind] <= _MOST_LINES_A_TASK:
                # A failure is told in full, once, at the end.
                look = LOOKS[job.status]
                self._line(look.word, look.style, job, "" if job.failure else job.reason)
        super().job_finished(job)

    def run_finished(self, run: FinishedRun) -> None:
        for job in run.jobs:
            if job.call.axes and not job.path:
                self.job_finished(job)
        for (task, status), count in self._lines.items():
            if (more := count - _MOST_LINES_A_TASK) > 0:
                name, look = task if isinstance(task, str) else task.name, LOOKS[status]
                self.say(look.word.ljust(self._word_width), look.style, f" {more:,} more of {name}")
        counts = tally(Counter(job.status for job in run.jobs))
        took = duration(time.perf_counter() - self._began)
        self.say(f"{printable(run.name)}:", "bold", f" {counts or 'no tasks'} in {took}")

    def _line(self, word: str, style: str, job: Job, reason: str) -> None:
        took = duration(job.duration) if job.attempts else ""
        self.say(word.ljust(self._word_width), style, f" {job.name:{self._width}}  {took:>7}  {reason}".rstrip())


class Terminal(Lines):
    """Colours the lines, and shows a spinner once a run has gone on for long enough to need one."""

    def run_started(self, execution: RunState) -> None:
        from rich.console import Console

        super().run_started(execution)
        self._console = Console(file=sys.stderr, highlight=False, soft_wrap=True)
        self._execution = execution
        self._running: dict[str, float] = {}
        self._finished = 0
        self._live: Live | None = None
        self._timer = threading.Timer(_STATUS_LINE_AFTER_SECONDS, self._show_status)
        self._timer.name = "dbnd-progress"
        self._timer.start()

    def job_started(self, job: Job) -> None:
        self._running[job.name] = job.started

    def job_finished(self, job: Job) -> None:
        self._running.pop(job.name, None)
        self._finished += 1
        super().job_finished(job)

    def run_finished(self, run: FinishedRun) -> None:
        self._timer.cancel()
        self._timer.join()
        self._hide_status()
        super().run_finished(run)

    def say(self, word: str, style: str, rest: str) -> None:
        from rich.text import Text

        self._console.print(Text.assemble((word, style), printable(rest)))

    def _show_status(self) -> None:
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def status() -> Spinner:
            if "pdb" in sys.modules:  # a debugger needs the terminal to itself
                threading.Thread(target=self._hide_status, name="dbnd-progress").start()
            names = ", ".join(
                f"{name} {duration(time.time() - since)}" for name, since in list(self._running.items())[:4]
            )
            done = f"{self._finished:,}/{len(self._execution.schedule.jobs):,}"
            spinner.update(text=Text(printable(f"{done}  {names}"), "dim", no_wrap=True, overflow="ellipsis"))
            return spinner

        if "pdb" not in sys.modules:
            self._live = Live(
                console=self._console, get_renderable=status, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            with lifted():
                self._live.start()

    def _hide_status(self) -> None:
        if self._live:
            with lifted():
                self._live.stop()


def for_stderr(*, quiet_in_pipe: bool) -> Listener:
    if getattr(sys.stderr, "isatty", bool)():
        return Terminal()
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return Warnings() if quiet_in_pipe and not in_notebook else Lines()

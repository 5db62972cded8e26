"""A line for each task, saying what was done and why. On a terminal, also what is running now.

A task with many calls gets a bar: live on a terminal and in a notebook, and as a line now and then in a log.
"""

from __future__ import annotations

import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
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
    from dbnd_like.reports.bars import Bar, Bars
    from dbnd_like.runner.finished import FinishedRun
    from dbnd_like.runner.state import RunState

_MOST_LINES_A_TASK = 50
_STATUS_LINE_AFTER_SECONDS = 0.3
_BARS_AFTER_SECONDS = 1.0
_LONGEST_SILENCE_SECONDS = 60.0  # of a log
_REDRAW_SECONDS = 0.25  # in a notebook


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
        # In one write, since other threads print too.
        print(f"{word}{printable(rest)}\n", end="", file=sys.stderr, flush=True)


class Lines(Warnings):
    def run_started(self, execution: RunState) -> None:
        self._began = time.perf_counter()
        self._word_width = 9 if execution.options.dry_run else 7
        widths = [len(call.name) + 4 * len(call.axes) for call in execution.plan.calls if not call.hidden]
        self._width = min(40, max(widths, default=0))
        self._lines: Counter[tuple[str | Definition[..., Any], Status]] = Counter()
        self._retries: Counter[Definition[..., Any]] = Counter()
        self._bars: Bars | None = None
        self._bars_due = self._began + _BARS_AFTER_SECONDS
        if len(execution.plan.calls) > 1 and not execution.options.dry_run:
            from dbnd_like.reports import bars

            self._bars = bars.Bars(execution.plan.calls)

    def job_started(self, job: Job) -> None:
        if self._bars:
            self._bars.started(job)

    def job_retried(self, job: Job, failure: Failure) -> None:
        self._retries[job.call.definition] += 1
        if self._retries[job.call.definition] <= _MOST_LINES_A_TASK:
            first_line = failure.message.partition("\n")[0]
            self._line("retry", "yellow", job, f"attempt {job.attempts} failed: {first_line}")

    def job_finished(self, job: Job) -> None:
        if job.failure or not job.call.hidden:
            self._lines[kind := (job.call.control or job.call.definition, job.status)] += 1
            if self._lines[kind] <= _MOST_LINES_A_TASK:
                # A failure is told in full, once, at the end.
                look = LOOKS[job.status]
                self._line(look.word, look.style, job, "" if job.failure else job.reason)
        if self._bars:
            self._bars.finished(job)
            if (now := time.perf_counter()) >= self._bars_due:
                self._bars_due = now + self._show_bars(self._bars.current())
        super().job_finished(job)

    def run_finished(self, run: FinishedRun) -> None:
        for job in run.jobs:
            if job.call.axes and not job.path:
                self.job_finished(job)
        for (task, status), count in self._lines.items():
            if (more := count - _MOST_LINES_A_TASK) > 0:
                name, look = task if isinstance(task, str) else task.name, LOOKS[status]
                self.say(look.word.ljust(self._word_width), look.style, f" {more:,} more of {name}")
        for retried, count in self._retries.items():
            if (more := count - _MOST_LINES_A_TASK) > 0:
                self.say("retry".ljust(self._word_width), "yellow", f" {more:,} more of {retried.name}")
        counts = tally(Counter(job.status for job in run.jobs))
        took = duration(time.perf_counter() - self._began)
        self.say(f"{printable(run.name)}:", "bold", f" {counts or 'no tasks'} in {took}")

    def _show_bars(self, bars: list[Bar]) -> float:
        """Gives the seconds until the next time. A log needs them only once a task's own lines have stopped."""
        for bar in bars:
            if bar.done + bar.failed > _MOST_LINES_A_TASK and bar.share != 1:
                self.say("running", "cyan", f" {bar.text}")
        return min(time.perf_counter() - self._began, _LONGEST_SILENCE_SECONDS)

    def _line(self, word: str, style: str, job: Job, reason: str) -> None:
        took = duration(job.duration) if job.attempts else ""
        self.say(word.ljust(self._word_width), style, f" {job.name:{self._width}}  {took:>7}  {reason}".rstrip())


class Notebook(Lines):
    """Draws the bars in one output of the cell, which it updates."""

    def run_started(self, execution: RunState) -> None:
        super().run_started(execution)
        self._output: Any = None

    def run_finished(self, run: FinishedRun) -> None:
        if self._bars and self._output:
            self._show_bars(self._bars.current(has_ended=True))
        super().run_finished(run)

    def _show_bars(self, bars: list[Bar]) -> float:
        from html import escape

        from IPython.display import display

        rows = [
            f"<div>{escape(bar.name)} <progress{'' if bar.share is None else f' value={bar.share:.3f}'}></progress> "
            f"{bar.numbers}</div>"
            for bar in bars
        ]
        content = {"text/plain": "\n".join(bar.text for bar in bars), "text/html": "".join(rows)}
        if self._output:
            self._output.update(content, raw=True)
        elif bars:
            self._output = display(content, raw=True, display_id=True)
        return _REDRAW_SECONDS


class Withheld(Lines):
    """Keeps its heading and lines back until `is_due`, which is asked with each job that ends."""

    def __init__(self, heading: str, is_due: Callable[[Job], bool]) -> None:
        super().__init__()
        self.is_released = False
        self._is_due = is_due
        self._kept = [(heading, "", "")]

    def job_finished(self, job: Job) -> None:
        if not self.is_released and self._is_due(job):
            self.release()
        super().job_finished(job)

    def warned(self, text: str) -> None:
        super().say("warning:", "yellow", f" {text}")

    def say(self, word: str, style: str, rest: str) -> None:
        self._kept.append((word, style, rest))
        if self.is_released:
            self.release()

    def release(self) -> None:
        self.is_released, lines, self._kept = True, self._kept, []
        for line in lines:
            super().say(*line)


class Terminal(Lines):
    """Colours the lines, and shows a spinner and the bars once a run has gone on for long enough to need them."""

    def run_started(self, execution: RunState) -> None:
        from rich.console import Console

        super().run_started(execution)
        self._console = Console(file=sys.stderr, highlight=False, soft_wrap=True)
        self._execution = execution
        self._bars_due = math.inf  # they are drawn with the spinner
        self._running: dict[str, float] = {}
        self._finished = 0
        self._live: Live | None = None
        self._timer = threading.Timer(_STATUS_LINE_AFTER_SECONDS, self._show_status)
        self._timer.name = "dbnd-progress"
        self._timer.start()

    def job_started(self, job: Job) -> None:
        self._running[job.name] = job.started
        super().job_started(job)

    def job_retried(self, job: Job, failure: Failure) -> None:
        self._running.pop(job.name, None)
        super().job_retried(job, failure)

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
        from rich.console import Group
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def status() -> Group:
            if self._is_debugging():
                threading.Thread(target=self._hide_status, name="dbnd-progress").start()
            names = ", ".join(
                f"{name} {duration(time.time() - since)}" for name, since in list(self._running.items())[:4]
            )
            done = f"{self._finished:,}/{len(self._execution.schedule.jobs):,}"
            spinner.update(text=Text(printable(f"{done}  {names}"), "dim", no_wrap=True, overflow="ellipsis"))
            bars = self._bars.current() if self._bars else []
            lines = [Text(printable(bar.text), no_wrap=True, overflow="ellipsis") for bar in bars if bar.share != 1]
            return Group(*lines, spinner)

        if not self._is_debugging():
            self._live = Live(
                console=self._console, get_renderable=status, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            with lifted():
                self._live.start()

    def _is_debugging(self) -> bool:
        """A debugger needs the terminal to itself. That `pdb` is imported says nothing: PyTorch imports it."""
        from traceback import walk_stack

        frames = (frame for top in sys._current_frames().values() for frame, _ in walk_stack(top))
        is_stopped = "pdb" in sys.modules and any(frame.f_globals.get("__name__") in ("pdb", "bdb") for frame in frames)
        return is_stopped or self._execution.options.pdb

    def _hide_status(self) -> None:
        if self._live:
            with lifted():
                self._live.stop()


def for_stderr(*, quiet_in_pipe: bool) -> Listener:
    if getattr(sys.stderr, "isatty", bool)():
        return Terminal()
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return Notebook()
    return Warnings() if quiet_in_pipe else Lines()

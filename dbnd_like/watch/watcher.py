"""The process that asks for a run, waits for a change, and asks again."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from typing import NoReturn

from dbnd_like.fingerprint.files import stamp
from dbnd_like.params.source import absolute
from dbnd_like.project.origins import holds_libraries, is_installed
from dbnd_like.project.root import Project
from dbnd_like.redaction import printable
from dbnd_like.reports.text import counted
from dbnd_like.runner.executors.child import Child
from dbnd_like.runner.options import RunOptions
from dbnd_like.watch import files
from dbnd_like.watch.files import State, Subject
from dbnd_like.watch.messages import (
    Depends,
    Exited,
    Finished,
    Message,
    NeedsColdStart,
    Preload,
    Preloaded,
    RunRequest,
    Started,
    Wrote,
    receive,
    send,
)
from targets.fs.paths import is_url
from targets.system import processes

_POLL_SECONDS = 0.015
_SECONDS_TO_STOP = 3.0
_MOST_CHANGES_IN_A_ROW = 3


class Host:
    """Our end of a host process."""

    def __init__(self) -> None:
        self.installed = _installed()
        self.read: dict[Subject, State] = {}  # what its libraries read as they loaded
        self._child = Child("dbnd_like.watch.host", "", os.environ, sys.path, is_apart=False)
        self.channel = self._child.channel
        self._replies = processes.Pipes([self.channel.incoming])

    def is_alive(self) -> bool:
        return self._child.process.exit_code() is None

    def is_up_to_date(self) -> bool:
        return self.installed == _installed() and self.read == files.look_at_all(self.read) and self.is_alive()

    def messages(self) -> Iterator[Message]:
        """What has come, or comes in a moment."""
        status, seconds = self._child.process.exit_code(), _POLL_SECONDS
        try:
            while self._replies.ready(seconds):
                yield receive(self.channel)
                seconds = 0
        except EOFError:
            status = self._child.process.exit_code(_POLL_SECONDS)
        if status is not None:
            yield Exited(status)

    def close(self) -> None:
        self._child.process.kill()
        self._child.close()


class Round:
    """What one run has told us so far."""

    def __init__(self) -> None:
        self.began_ns = time.time_ns()
        self.subjects: set[Subject] = set()
        self.wrote: set[str] = set()
        self.exported: set[str] = set()
        self.process = 0
        self.code: int | None = None
        self.libraries: list[str] = []
        self.variables: list[str] = []
        self.wants_cold_start = False
        self.exit_status: int | None = None
        self.stop_asked_at = 0.0

    def note(self, message: Message) -> None:
        match message:
            case Started(process):
                self.process = process
            case Depends(subject):
                self.subjects.add(subject)
            case Wrote(path, is_export=True):
                self.exported.add(path)
            case Wrote(path):
                self.wrote.add(path)
            case NeedsColdStart():
                self.wants_cold_start = True
            case Finished():
                self.code, self.libraries, self.variables = message
            case Exited(status) if self.exit_status is None:
                self.exit_status = status

    def stop(self, host: Host) -> None:
        """As Ctrl-C does; and by force, if that is of no avail."""
        if self.process and not self.stop_asked_at:
            self.stop_asked_at = time.monotonic()
            if self.code is None:
                processes.interrupt(self.process, host.channel.lifeline)
        elif self.process and time.monotonic() - self.stop_asked_at > _SECONDS_TO_STOP:
            processes.kill(self.process)

    def is_own(self, path: str) -> bool:
        """Whether the run itself wrote that path, or a folder above it."""
        while path not in self.wrote and path not in self.exported:
            parent = os.path.dirname(path)
            if parent == path:
                return False
            path = parent
        return True


class Watcher:
    def __init__(self, request: RunRequest) -> None:
        self._request = request
        self._options = request.options
        self._project = Project.find()
        self._host = Host()
        self._round = Round()
        self._seen: dict[Subject, State] = {}
        self._libraries: list[str] = []
        self._variables: list[str] | None = None  # None until the host has loaded libraries
        self._may_preload = True
        self._streaks: Counter[str] = Counter()  # for each file, how many runs in a row it has changed during

    def watch(self) -> NoReturn:
        try:
            while True:
                with processes.terminal_restored():
                    changed = self._run()
                self._options = self._options._replace(force=False, keep=())
                self._warm_up()
                if not changed:
                    count = len({path for state in self._seen.values() for path in state if not is_installed(path)})
                    _say(f"watching {counted(count, 'file')}; press Ctrl-C to stop")
                self._announce(self._wait(changed))
        finally:
            self._shut_down()

    def _run(self) -> set[str]:
        """Gives what others changed while it ran."""
        if not self._host.is_up_to_date():
            self._replace_host()
        this = self._round = Round()
        send(self._host.channel, self._request._replace(options=self._options, variables=self._variables))
        next_look = 0.0
        while this.exit_status is None:
            self._listen()
            if this.exit_status is None and (began := time.monotonic()) > next_look:
                code = files.look_at_all(subject for subject in this.subjects if subject[0] == files.CODE)
                if this.stop_asked_at or self._changes_during_run(code):
                    this.stop(self._host)
                next_look = time.monotonic() + 0.1 + 10 * (time.monotonic() - began)
        if this.wants_cold_start:
            self._replace_host()
            return self._run()
        if this.code is None and not this.stop_asked_at:
            how = processes.describe_exit(this.exit_status)
            print(f"error: the run's process {how}. Finished results are kept.", file=sys.stderr)
        subjects = {(kind, path) for kind, path in this.subjects if kind == files.TREE or path not in this.exported}
        subjects |= {(files.FILE, os.path.join(self._project.root, "pyproject.toml"))}
        if this.code != 0:
            subjects |= self._seen.keys() | self._possible_fixes()
        now = files.look_at_all(subjects)
        changed = self._changes_during_run(now)
        for path in files.differences(self._seen, now, this.began_ns) - changed:
            if not this.is_own(path):
                _say(f"{self._project.relative(path)} changes in every run, so it counts as output until you save it")
        self._streaks = Counter({path: self._streaks[path] + 1 for path in changed if not path.endswith(".py")})
        self._seen = now
        return changed

    def _changes_during_run(self, now: dict[Subject, State]) -> set[str]:
        # What changes in every run is taken for its output, written where we cannot see: by a subprocess, say.
        changed = files.differences(self._seen, now, self._round.began_ns)
        return {
            path for path in changed if not self._round.is_own(path) and self._streaks[path] < _MOST_CHANGES_IN_A_ROW
        }

    def _possible_fixes(self) -> set[Subject]:
        """A run that failed may not have come as far as to name its files."""
        texts = [value.removeprefix("@") for value in (self._options.set or {}).values() if isinstance(value, str)]
        paths = [
            absolute(path) for text in texts for path in text.split(",") if path.strip("/\\~") and not is_url(path)
        ]
        if self._options.config:
            paths.append(absolute(self._options.config))
        installed = {(files.NAMES, folder) for folder in self._host.installed}
        return {(files.PROJECT, self._project.root), *installed, *((files.TREE, path) for path in paths)}

    def _listen(self) -> None:
        for message in self._host.messages():
            self._round.note(message)

    def _warm_up(self) -> None:
        this = self._round
        if not self._host.is_alive():
            self._replace_host()
        if this.libraries:
            self._libraries = this.libraries
        if self._libraries and self._may_preload:
            self._variables = [*(self._variables or ()), *this.variables]
            send(self._host.channel, Preload(self._libraries))
            answer = None
            while answer is None:
                answer = next(self._host.messages(), None)
            if isinstance(answer, Preloaded) and answer.is_clean:
                self._host.read = files.look_at_all((files.FILE, path) for path in answer.read) | self._host.read
                self._seen = self._host.read | self._seen
            else:
                self._may_preload = False
                self._replace_host()

    def _wait(self, changed: set[str]) -> set[str]:
        """Until there is a change and the writing has stopped."""
        pause = _POLL_SECONDS
        while True:
            time.sleep(pause)
            began = time.monotonic()
            now = files.look_at_all(self._seen)
            fresh = files.differences(self._seen, now, 0)
            self._seen = now
            if changed and not fresh:
                return changed
            changed |= fresh
            pause = max(_POLL_SECONDS, 10 * (time.monotonic() - began))
            if any(not path.endswith(".py") for path in fresh):  # data takes longer to write than code
                pause = max(pause, 0.1)

    def _announce(self, changed: set[str]) -> None:
        for path in changed:
            if path.endswith(".py"):  # Python would trust its .pyc after an edit that keeps size and second
                with suppress(OSError):
                    os.unlink(cache_from_source(path))
        names = sorted(map(self._project.relative, changed))
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        _say(f"\n{time.strftime('%H:%M:%S')} {', '.join(names[:3])}{more} changed")

    def _replace_host(self) -> None:
        old, self._host, self._variables = self._host, Host(), None
        old.close()

    def _shut_down(self) -> None:
        this, began = self._round, time.monotonic()
        try:
            while this.exit_status is None and time.monotonic() < began + 2 * _SECONDS_TO_STOP:
                self._listen()
                if time.monotonic() > began + 0.5:  # Ctrl-C on a terminal has reached it already
                    this.stop(self._host)
        finally:
            if this.process and this.exit_status is None:
                processes.kill(this.process)
            self._host.close()


def keep_running(name: str, module: str | None, options: RunOptions, *, as_json: bool = False) -> NoReturn:
    """Only an interrupt ends it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Watcher(RunRequest(name, module, options, as_json)).watch()


def _installed() -> dict[str, State]:
    """Changes when a library is installed or upgraded, after which the loaded ones are old."""
    marks = (".dist-info", ".egg-info", ".pth", ".py")
    return {
        folder: {path: stamp(path) for path in files.look((files.NAMES, folder)) if path.endswith(marks)}
        for folder in sys.path
        if holds_libraries(folder)
    }


def _say(text: str) -> None:
    text = printable(text)
    print(f"\x1b[2m{text}\x1b[0m" if sys.stderr.isatty() and "NO_COLOR" not in os.environ else text, file=sys.stderr)

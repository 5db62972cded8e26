"""Processes that a task starts through `multiprocessing`, as joblib and PyTorch's loaders do, report what they read.

Each appends lines to one file of its parent's. A pool may serve several tasks and remember what it read for the first,
so a task inherits all that the children which worked for it have ever read.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from typing import Any

from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.memo import Forgetful
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import Watch, running, this_thread
from dbnd_like.project.root import Project

_MARK = "_dbnd_like_reports"
_LASTING = ("looked_at", "note", "made_temporary")
_for_good = ExitStack()


class _Reports:
    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="dbnd-reads-")
        os.close(descriptor)
        self._process = os.getpid()
        self._guard = threading.Lock()
        self._offset = 0
        self._reads: dict[int, list[list[Any]]] = {}
        atexit.register(self._remove)

    def _remove(self) -> None:
        if os.getpid() == self._process:
            with suppress(OSError):
                os.unlink(self.path)

    def collect(self, ended: Watch) -> None:
        """Tell a task, and any that run beside it, of what has come in."""
        with self._guard, open(self.path, "rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
            self._offset += sum(map(len, lines))
            reports = [json.loads(line) for line in lines]
            earlier = [one for child in {report[0] for report in reports} for one in self._reads.get(child, ())]
            for report in reports:
                if report[1] in _LASTING:
                    self._reads.setdefault(report[0], []).append(report)
        for watch in {ended, *running}:
            for _, method, arguments, options in (*earlier, *reports):
                getattr(watch, method)(*arguments, **options)


_reports: _Reports | None = None


class _Start:
    """Travels with a process that is spawned, and makes it report as it is unpickled."""

    def __init__(self, *arguments: str) -> None:
        self.arguments = arguments

    def __reduce__(self) -> Any:
        return _become_reporter, self.arguments


def starting(watch: Watch, process: object) -> None:
    global _reports
    if isinstance(watch, Reporter):
        path = watch.path
    else:
        _reports = _reports or _Reports()
        path = _reports.path
        if Watch.before_effect:  # what the child does is heard of only afterwards
            Watch.before_effect(watch, "starts worker processes", "")
    setattr(process, _MARK, _Start(path, watch.project.root, watch.ignored.rstrip(os.sep)))


def forked() -> None:
    """In the child, which must not use its parent's catalogue."""
    watch = next(iter(running), None)
    running.clear()
    this_thread.watch = None
    if watch and (path := watch.path if isinstance(watch, Reporter) else _reports and _reports.path):
        running[Reporter(path, watch.project, watch.ignored.rstrip(os.sep))] = None


def collect(ended: Watch) -> None:
    if _reports:
        _reports.collect(ended)


def has_silent_ones() -> bool:
    """Whether a process is alive that was started before anybody watched."""
    return any(not hasattr(child, _MARK) for child in sys.modules["multiprocessing"].active_children())


def _become_reporter(path: str, root: str, store: str) -> None:
    from dbnd_like.analysis.code import Fingerprinter
    from dbnd_like.observe import hooks
    from dbnd_like.observe.observer import Observer

    reporter = Reporter(path, Project(root), store)
    observer = Observer(Fingerprinter(reporter.project, Forgetful(), reporter.files))
    reporter.on_code = lambda module, qualname: observer.watch_found_code(reporter, False, module, qualname)
    _for_good.enter_context(hooks.installed())
    this_thread.watch = None
    running[reporter] = None


class Reporter(Watch):
    """Stands for the parent's watch in a child."""

    def __init__(self, path: str, project: Project, store: str) -> None:
        super().__init__(project, FileDigests(Forgetful()), store)
        self.path = path
        self._told: set[str] = set()

    def _tell(self, method: str, *arguments: object, **options: object) -> None:
        line = json.dumps([os.getpid(), method, arguments, options]) + "\n"
        if line not in self._told:
            if method in _LASTING:
                self._told.add(line)
            if os.path.exists(self.path):  # else the parent is gone
                with open(self.path, "ab", buffering=0) as file:
                    file.write(line.encode())

    def looked_at(self, kind: str, path: str, *, is_checked: bool = True) -> None:
        self._tell("looked_at", kind, path)

    def wrote(self, path: str, kind: str = kinds.WROTE, *, keeps_content: bool = False, appends: bool = False) -> None:
        self._tell("wrote", path, kind, keeps_content=keeps_content, appends=appends)

    def hands_over(self, path: str, *, writes: bool) -> None:
        if writes:
            self.wrote(path, kinds.WROTE_TREE)

    def moved(self, source: str, destination: str) -> None:
        self._tell("moved", source, destination)

    def made_temporary(self, path: str) -> None:
        self._tell("made_temporary", path)

    def always_run(self, reason: str) -> None:
        self._tell("always_run", reason)

    def found_code(self, module: str, qualname: str) -> None:
        self._tell("drew")  # it has been given work
        super().found_code("__main__" if module == "__mp_main__" else module, qualname)

    def note(self, kind: str, name: str = "") -> None:
        self._tell("note", kind, name)

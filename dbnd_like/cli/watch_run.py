"""One run of watch mode, in a process of its own, which tells the watcher what the run depends on."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import source_from_cache
from types import FrameType
from typing import Any

import typer

from dbnd_like.cli import discovery, launch, reporting
from dbnd_like.cli import watch_files as files
from dbnd_like.config import origins
from dbnd_like.config.project import Project
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.frozen import holes_of
from dbnd_like.observe import dependencies
from dbnd_like.params.source import Source
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.loop import Execution
from dbnd_like.runner.options import RunOptions
from targets.fs.paths import is_url

_OBSERVED = {
    dependencies.READ: files.FILE,
    dependencies.STATUS: files.FILE,
    dependencies.EXISTS: files.FILE,
    dependencies.READ_TREE: files.TREE,
    dependencies.MATCHED: files.TREE,
    dependencies.LISTED: files.NAMES,
}
_WRITTEN = (dependencies.WROTE, dependencies.WROTE_TREE)
_SYSTEM = ("/proc/", "/sys/", "/dev/pts/", "/dev/fd/")
_DEVICES = ("/dev/null", "/dev/tty", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/urandom", "/dev/random")


def run(request: dict[str, Any], send: Callable[..., None]) -> None:
    probe = Probe(send, request["variables"])
    sys.addaudithook(probe.audit)
    options, as_json = RunOptions(**request["options"]), request["as_json"]
    try:
        with reporting.explained(as_json=as_json):
            code = launch.launch(request["name"], request["module"], options, as_json=as_json, listeners=[probe])
    except typer.Exit as stop:
        code = stop.exit_code
    except SystemExit as stop:
        reporting.complain(f"the project's code called sys.exit({stop.code!r}). Move that under a __main__ check.")
        code = reporting.FAILED
    sys.stdout.flush()
    send("done", code, probe.libraries or libraries(), probe.variables)


def libraries() -> list[str]:
    """The loaded modules that are not the project's."""
    specs = {name: getattr(module, "__spec__", None) for name, module in list(sys.modules.items()) if name[:2] != "__"}
    return [
        name
        for name, spec in specs.items()
        if getattr(spec, "name", None) == name and origins.is_installed(getattr(spec, "origin", None) or "")
    ]


def is_users(path: str) -> bool:
    return not (
        origins.is_installed(path + "/") or path.startswith(_SYSTEM) or path in _DEVICES or path.endswith(".pyc")
    )


class Probe(Listener):
    """Reports what this process reads (code, settings, flows), and what tasks were seen to read, wherever they ran.

    A library may read environment variables as it is imported, so one that the project imports after setting a variable
    must not be loaded ahead. `expected` are the variables that were allowed for; None if nothing is loaded ahead.
    """

    def __init__(self, send: Callable[..., None], expected: list[str] | None) -> None:
        self.libraries: list[str] = []
        self.variables: list[str] = []
        self._send = send
        self._expected = expected
        self._project = Project.find()
        self._ignored: tuple[str, ...] = (os.path.join(self._project.store_folder, ""),)
        self._told: set[tuple[str, str]] = set()
        self._process = os.getpid()
        self._has_started = False
        self._events: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.mkdir": self._made_folder,
            "os.remove": self._removed,
            "os.rename": self._renamed,
            "os.putenv": self._set_variable,
        }

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._events and os.getpid() == self._process:
            with suppress(OSError, ValueError):  # the call itself will complain, if it must
                self._events[event](sys._getframe().f_back, *arguments)

    def run_started(self, execution: Execution) -> None:
        self._has_started = True
        self._ignored += (os.path.join(execution.store.folder, ""),)
        for call in execution.plan.calls:
            for hole in (hole for argument in call.arguments.values() for hole in holes_of(argument)):
                for path in hole.target.paths if isinstance(hole, Source) else ():
                    self._tell(files.TREE, path)

    def job_finished(self, job: Job) -> None:
        for entry in (job.arguments or {}).values():
            for name in entry[2] if len(entry) > 2 else ():
                self._tell(files.TREE, self._project.absolute(name))
        for kind, name, _ in job.record.observed if job.record else job.observed:
            if kind in _OBSERVED or kind in _WRITTEN:
                self._tell(_OBSERVED.get(kind, "wrote"), self._project.absolute(name))
        for holder in (job, *(job.items or ())):
            for path in (holder.exported or {}).values():
                self._tell("exported", path)

    def _opened(self, frame: FrameType | None, given: Any, mode: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._tell("wrote", given)
        elif not _is_in(frame, "<frozen importlib"):
            if not _is_in(frame, discovery.__file__):  # which reads every file, to find one
                self._tell(files.FILE, given)
        elif given.endswith(".pyc") and not origins.is_installed(given):
            with suppress(ValueError):  # a .pyc that has no source
                self._tell(files.CODE, source_from_cache(given))
        else:
            self._tell(files.CODE, given)

    def _listed(self, frame: FrameType | None, given: Any) -> None:
        while frame and frame.f_code.co_filename in ("<frozen os>", os.__file__):
            frame = frame.f_back
        if not _is_in(frame, "<frozen importlib", *origins.OWN_FOLDERS):
            self._tell(files.NAMES, "." if given is None else given)

    def _made_folder(self, frame: FrameType | None, path: Any, *rest: Any) -> None:
        if not os.path.lexists(path):  # all that is under it will count as the run's own
            self._tell("wrote", path)

    def _removed(self, frame: FrameType | None, path: Any, folder_descriptor: int) -> None:
        if folder_descriptor < 0:
            self._tell("wrote", path)

    def _renamed(self, frame: FrameType | None, source: Any, destination: Any, *descriptors: int) -> None:
        self._removed(frame, source, descriptors[0])
        self._removed(frame, destination, descriptors[1])

    def _set_variable(self, frame: FrameType | None, name: bytes, value: bytes) -> None:
        while (
            frame and not _is_in(frame, "<frozen importlib") and not origins.is_project_file(frame.f_code.co_filename)
        ):
            frame = frame.f_back
        if self._has_started or not frame or _is_in(frame, "<frozen importlib"):
            return
        if not self.variables:
            self.libraries = libraries()
        self.variables.append(text_digest(repr(name)))
        if self._expected is not None and self.variables[-1] not in self._expected:
            self._send("start cold")
            os._exit(0)

    def _tell(self, kind: str, given: Any) -> None:
        if not isinstance(given, str | bytes | os.PathLike) or is_url(spelled := os.fsdecode(given)):
            return
        path = os.path.abspath(spelled)
        if (kind, path) not in self._told:
            self._told.add((kind, path))
            if is_users(path) and not path.startswith(self._ignored):
                self._send(kind, path)


def _is_in(frame: FrameType | None, *places: str) -> bool:
    return frame is not None and frame.f_code.co_filename.startswith(places)

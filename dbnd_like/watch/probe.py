"""Telling the watcher what a run depends on, and what it writes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import source_from_cache
from itertools import chain
from types import FrameType
from typing import Any

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.frozen import holes_of
from dbnd_like.launch import sources
from dbnd_like.observe import dependencies
from dbnd_like.params.source import Source
from dbnd_like.project import audit, origins
from dbnd_like.project.root import Project
from dbnd_like.runner.executors.child import Channel
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.state import RunState
from dbnd_like.watch import files
from dbnd_like.watch.messages import Depends, NeedsColdStart, Wrote, send
from targets import system
from targets.fs.paths import is_url

_OBSERVED = {
    dependencies.READ: files.FILE,
    dependencies.STATUS: files.FILE,
    dependencies.EXISTS: files.FILE,
    dependencies.PERMITTED: files.FILE,
    dependencies.READ_TREE: files.TREE,
    dependencies.MATCHED: files.TREE,
    dependencies.LISTED: files.NAMES,
}
_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.putenv")


def loaded_libraries() -> list[str]:
    """The loaded modules that are not the project's."""
    specs = {name: getattr(module, "__spec__", None) for name, module in list(sys.modules.items()) if name[:2] != "__"}
    return [
        name
        for name, spec in specs.items()
        if getattr(spec, "name", None) == name and origins.is_installed(getattr(spec, "origin", None) or "")
    ]


def _is_users(path: str) -> bool:
    return not (origins.is_installed(path + os.sep) or system.is_device(path) or path.endswith(".pyc"))


class Probe(Listener):
    """Reports what this process reads (code, settings, flows), and what tasks were seen to read, wherever they ran.

    Until `begin_run` it is in the host, and only notes what libraries read as they load.
    """

    def __init__(self, channel: Channel) -> None:
        self.libraries: list[str] = []
        self.variables: list[str] = []
        self._channel = channel
        self._preload_reads: set[str] = set()
        self._told: set[Depends | Wrote] = set()
        self._process = os.getpid()
        self._has_started = False
        self._events: dict[str, Callable[..., None]] = {"open": self._opened_by_library}
        audit.listen(_EVENTS, self._audit)

    def read_while_preloading(self) -> list[str]:
        return [path for path in list(self._preload_reads) if _is_users(path)]

    def begin_run(self, expected: list[str] | None) -> None:
        """`expected` are the environment variables that were allowed for; None if nothing is preloaded.

        A library may read variables as it is imported, so one that the project imports after setting a variable must
        not be preloaded.
        """
        self._expected = expected
        self._project = Project.find()
        self._ignored: tuple[str, ...] = (os.path.join(self._project.store_folder, ""),)
        self._process = os.getpid()
        self._events = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.mkdir": self._made_folder,
            "os.remove": self._removed,
            "os.rename": self._renamed,
            "os.putenv": self._set_variable,
        }

    def _audit(self, event: str, arguments: tuple[object, ...], frame: FrameType | None) -> None:
        if event in self._events and os.getpid() == self._process:
            with suppress(OSError, ValueError):  # the call itself will complain, if it must
                self._events[event](frame, *arguments)

    def run_started(self, execution: RunState) -> None:
        self._has_started = True
        self._ignored += (os.path.join(execution.store.folder, ""),)
        for call in execution.plan.calls:
            for argument in call.arguments.values():
                for hole in holes_of(argument):
                    if isinstance(hole, Source):
                        for path in hole.target.paths:
                            self._depends(files.TREE, path)

    def job_finished(self, job: Job) -> None:
        for _, _, *named in (job.arguments or {}).values():
            for name in chain(*named):
                self._depends(files.TREE, self._project.absolute(name))
        observed = job.record.observed if job.record else job.observed
        for kind, name, _ in observed:
            if kind in _OBSERVED:
                self._depends(_OBSERVED[kind], self._project.absolute(name))
            elif kind in dependencies.WRITTEN:
                self._wrote(self._project.absolute(name))
        for _, _, path in job.written_exports():
            self._wrote(path, is_export=True)

    def _opened_by_library(self, frame: FrameType | None, given: object, *rest: object) -> None:
        if isinstance(given, str):
            self._preload_reads.add(os.path.abspath(given))

    def _opened(self, frame: FrameType | None, given: Any, mode: object, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._wrote(given)
        elif not _is_in(frame, "<frozen importlib"):
            if not _is_in(frame, sources.__file__):  # which reads every file, to find one
                self._depends(files.FILE, given)
        elif given.endswith(".pyc") and not origins.is_installed(given):
            with suppress(ValueError):  # a .pyc that has no source
                self._depends(files.CODE, source_from_cache(given))
        else:
            self._depends(files.CODE, given)

    def _listed(self, frame: FrameType | None, given: object) -> None:
        while frame and frame.f_code.co_filename in ("<frozen os>", os.__file__):
            frame = frame.f_back
        if not _is_in(frame, "<frozen importlib", *origins.OWN_FOLDERS):
            self._depends(files.NAMES, "." if given is None else given)

    def _made_folder(self, frame: FrameType | None, path: str, *rest: object) -> None:
        if not os.path.lexists(path):  # all that is under it will count as the run's own
            self._wrote(path)

    def _removed(self, frame: FrameType | None, path: object, folder_descriptor: int) -> None:
        if folder_descriptor < 0:
            self._wrote(path)

    def _renamed(self, frame: FrameType | None, source: object, destination: object, *descriptors: int) -> None:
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
            self.libraries = loaded_libraries()
        self.variables.append(text_digest(repr(name)))
        if self._expected is not None and self.variables[-1] not in self._expected:
            send(self._channel, NeedsColdStart())
            os._exit(0)

    def _depends(self, kind: str, given: object) -> None:
        if path := _local_path(given):
            self._tell(path, Depends((kind, path)))

    def _wrote(self, given: object, is_export: bool = False) -> None:
        if path := _local_path(given):
            self._tell(path, Wrote(path, is_export))

    def _tell(self, path: str, message: Depends | Wrote) -> None:
        if message not in self._told:
            self._told.add(message)
            if _is_users(path) and not path.startswith(self._ignored):
                send(self._channel, message)


def _local_path(given: object) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike) or is_url(spelled := os.fsdecode(given)):
        return None
    return os.path.abspath(spelled)


def _is_in(frame: FrameType | None, *places: str) -> bool:
    return frame is not None and frame.f_code.co_filename.startswith(places)

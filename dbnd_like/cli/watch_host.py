"""The process that keeps libraries loaded for watch mode. It never loads project code, so none can be old.

Each run is a fork of it. Where forking is not known to be safe, it does the run itself, and the watcher starts another.
Messages both ways are lines of JSON.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

from dbnd_like.cli import watch_run
from dbnd_like.config import origins


def serve(requests: int, replies: int) -> None:
    guard = threading.RLock()

    def send(*message: object) -> None:
        with guard, suppress(BrokenPipeError):
            channel.write(f"\n{json.dumps(message)}\n")  # a run that was killed may have left half a line
            channel.flush()

    channel = open(replies, "w", closefd=False)  # noqa: SIM115  # for the life of the process
    for descriptor in (requests, replies):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run and the watcher
    may_fork = _may_fork()
    host = os.getpid()
    read: set[str] = set()  # by libraries as they load, such as a matplotlibrc

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and os.getpid() == host and isinstance(arguments[0], str):
            read.add(os.path.abspath(arguments[0]))

    sys.addaudithook(note)
    for line in open(requests):  # noqa: SIM115
        request = json.loads(line)
        if "libraries" in request:
            is_clean = _load(request["libraries"])
            may_fork = _may_fork()
            send("ready", is_clean, [path for path in list(read) if watch_run.is_users(path)])
        elif may_fork and (child := os.fork()):
            send("ended", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        else:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            send("started", os.getpid())
            _reseed()
            watch_run.run(request, send)
            return


def _load(libraries: list[str]) -> bool:
    """Gives False if that brought in project code, as a library with plug-ins may."""
    before = set(sys.modules)
    for name in libraries:
        if name not in sys.modules:
            with suppress(Exception, SystemExit):  # the run will say so, if it matters
                import_module(name)
    gc.freeze()  # so that a fork neither copies nor finalizes all this
    loaded = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in sys.modules.keys() - before)
    return not any(isinstance(file, str) and os.path.isabs(file) and origins.is_project_file(file) for file in loaded)


def _may_fork() -> bool:
    """Whether every thread is of a kind that prepares for a fork. OpenBLAS does so by ending its own, hence a trial."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return False
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if not (child := os.fork()):
            os._exit(0)
    os.waitpid(child, 0)
    try:
        for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
            with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/self/task/{thread}/comm") as name:
                if not name.read().startswith("jemalloc_bg"):
                    return False
    except OSError:
        return False
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning, __name__)
    return True


def _reseed() -> None:
    """These draw their seed on import, so every fork would give the same random numbers."""
    for module in ("numpy.random", "torch.random"):
        if module in sys.modules:
            sys.modules[module].seed()

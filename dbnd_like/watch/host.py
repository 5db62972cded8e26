"""The process that keeps libraries loaded for watch mode. It never loads project code, so none can be old.

Each run is a fork of it. Where forking is not known to be safe, it does the run itself, and the watcher starts another.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from importlib import import_module

from dbnd_like.launch.once import launch
from dbnd_like.project import origins
from dbnd_like.reports import console
from dbnd_like.watch.messages import Channel, Exited, Finished, Preload, Preloaded, RunRequest, Started
from dbnd_like.watch.probe import Probe, loaded_libraries


def serve(requests: int, replies: int) -> None:
    channel = Channel(requests, replies)
    for descriptor in (requests, replies):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run and the watcher
    may_fork = _may_fork()
    probe = Probe(channel)
    for request in channel.receive():
        if isinstance(request, Preload):
            is_clean = _load(request.libraries)
            may_fork = _may_fork()
            channel.send(Preloaded(is_clean, probe.read_while_preloading()))
        elif may_fork and (child := os.fork()):
            channel.send(Exited(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
        else:
            assert isinstance(request, RunRequest)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            channel.send(Started(os.getpid()))
            _reseed()
            probe.begin_run(request.variables)
            code = _run(request, probe)
            sys.stdout.flush()
            channel.send(Finished(code, probe.libraries or loaded_libraries(), probe.variables))
            return


def _run(request: RunRequest, probe: Probe) -> int:
    try:
        with console.explained(as_json=request.as_json):
            return launch(request.name, request.module, request.options, as_json=request.as_json, listeners=[probe])
    except console.Stopped as stop:
        return stop.code
    except SystemExit as stop:
        console.complain(f"the project's code called sys.exit({stop.code!r}). Move that under a __main__ check.")
        return console.FAILED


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

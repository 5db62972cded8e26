"""The process that keeps libraries loaded for watch mode. It never loads project code, so none can be old.

Each run is a fork of it. Where forking is not known to be safe, it does the run itself, and the watcher starts another.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

from dbnd_like.launch.once import launch
from dbnd_like.project import origins
from dbnd_like.reports import console
from dbnd_like.runner.executors.child import Channel
from dbnd_like.watch.messages import Exited, Finished, Preload, Preloaded, RunRequest, Started, receive, send
from dbnd_like.watch.probe import Probe, loaded_libraries
from targets import system
from targets.system import processes


def main(_: str) -> None:
    channel = Channel.to_parent()
    del sys.argv[1:]
    system.prepare_output()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run and the watcher
    may_fork = processes.may_fork()
    probe = Probe(channel)
    while True:
        try:
            request = receive(channel)
        except EOFError:
            return
        if isinstance(request, Preload):
            is_clean = _load(request.libraries)
            may_fork = processes.may_fork()
            send(channel, Preloaded(is_clean, probe.read_while_preloading()))
        elif may_fork and (status := processes.run_in_fork()) is not None:
            if status:  # it may have left half a message, which only the end of the pipe cuts short
                processes.end_as(status)
            send(channel, Exited(status))
        else:
            assert isinstance(request, RunRequest)
            processes.heed_interrupts(channel.lifeline)
            send(channel, Started(os.getpid()))
            _reseed()
            probe.begin_run(request.variables)
            code = _run(request, probe)
            sys.stdout.flush()
            send(channel, Finished(code, probe.libraries or loaded_libraries(), probe.variables))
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


def _reseed() -> None:
    """These draw their seed on import, so every fork would give the same random numbers."""
    for module in ("numpy.random", "torch.random"):
        if module in sys.modules:
            sys.modules[module].seed()

"""The calls on processes and pipes that differ by operating system. These are for Linux and macOS."""

from __future__ import annotations

import os
import select
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress


def host_name() -> str:
    return os.uname().nodename


def start_group(
    command: Sequence[str], environment: Mapping[str, str], pipes: Sequence[int]
) -> subprocess.Popen[bytes]:
    """A process that leads a group, so that what it starts can be stopped with it. It inherits `pipes`."""
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=pipes,
        start_new_session=True,
    )


def inherited_pipe(name: str) -> int:
    """In the new process: one of those pipes, as its command line names it. It is passed on to no other."""
    os.set_inheritable(int(name), False)
    return int(name)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def end_rest_of_group() -> None:
    """Ask the other processes of this one's group to end."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    if -code == signal.SIGKILL:
        return "was killed by SIGKILL, perhaps for want of memory"
    return f"was killed by {signal.Signals(-code).name if -code in set(signal.Signals) else f'signal {-code}'}"


class Pipes:
    """Waiting for any of several pipes to have something to read, or to be closed."""

    def __init__(self, pipes: Iterable[int]) -> None:
        self._poll = select.poll()
        for pipe in pipes:
            self._poll.register(pipe, select.POLLIN)

    def ready(self, seconds: float) -> list[int]:
        return [pipe for pipe, _ in self._poll.poll(max(0.0, seconds) * 1000)]

    def forget(self, pipe: int) -> None:
        self._poll.unregister(pipe)

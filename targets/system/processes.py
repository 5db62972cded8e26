"""The calls on processes, pipes and terminals that differ by operating system."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

if sys.platform == "win32":
    import _winapi
    import msvcrt

    from targets.system import windows
    from targets.system.windows import pipe as pipe
else:
    import select
    from os import pipe as pipe

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.005


def host_name() -> str:
    return os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename


class Process:
    """A new interpreter. Its first argument names the `pipes` that it inherits, for `inherited_pipes`.

    With `output`, two pipes, it stands apart: Ctrl-C does not reach it, and `kill` also ends all that it has started.
    Without, it shares our terminal.
    """

    def __init__(
        self,
        code: str,
        arguments: Iterable[str],
        environment: Mapping[str, str],
        pipes: Sequence[int],
        output: Sequence[int] = (),
    ) -> None:
        self._is_apart = bool(output)
        stdin, stdout, stderr = (subprocess.DEVNULL, *output) if output else (None, None, None)
        python, names = sys.executable, pipes
        if sys.platform == "win32":
            # A virtual environment's python.exe only starts the real one, which would then be outside the job.
            if (base := getattr(sys, "_base_executable", python)) != python:
                python, environment = base, {**environment, "__PYVENV_LAUNCHER__": python}
            names = list(map(msvcrt.get_osfhandle, pipes))
            for handle in names:
                os.set_handle_inheritable(handle, True)
            flags = subprocess.CREATE_NEW_PROCESS_GROUP if output else 0
            flags |= subprocess.CREATE_NO_WINDOW if output and not windows.has_console() else 0
            stdin, stdout, stderr = (stdin, stdout, stderr) if output else (0, 1, 2)
            options = {
                "creationflags": flags,
                "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": names}),
            }
        else:
            options = {"pass_fds": pipes, "start_new_session": self._is_apart}
        switches = ["-O"] * sys.flags.optimize + ["-Xutf8"] * sys.flags.utf8_mode
        command = [python, *switches, "-c", code, ",".join(map(str, names)), *arguments]
        self._process: subprocess.Popen[bytes] = subprocess.Popen(  # type: ignore[call-overload]
            command, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, **options
        )
        if sys.platform == "win32":
            self._jobs = [windows.new_job(self._process.pid)] if output else []

    def exit_code(self, seconds: float | None = 0) -> int | None:
        """None if it has not ended within that time."""
        if seconds == 0:
            return self._process.poll()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def kill(self) -> None:
        if not self._is_apart:
            self._process.kill()
        elif sys.platform == "win32":
            with suppress(IndexError):
                windows.end_job(self._jobs.pop())
        else:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group whose members have all ended
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def close(self) -> None:
        """After its end. On Windows, that is when what it left running ends."""
        if sys.platform == "win32":
            self.kill()


def inherited_pipes(names: str) -> list[int]:
    """In the new process. They are passed on to no other."""
    pipes = list(map(int, names.split(",")))
    if sys.platform == "win32":
        pipes = list(map(windows.descriptor_of, pipes))
    for one in pipes:
        os.set_inheritable(one, False)
    return pipes


def die_with_parent(lifeline: int) -> None:
    """In a process that stands apart. `lifeline` is a pipe that its parent holds open; Windows has the job for that."""
    if sys.platform != "win32":

        def wait() -> None:
            os.read(lifeline, 1)
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=wait, name="dbnd-lifeline", daemon=True).start()


def end_rest_of_group() -> None:
    """In a process that stands apart: ask those that it has started to end."""
    if sys.platform != "win32":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)


def interrupt(process: int, lifeline: int) -> None:
    """Ctrl-C for one process, which Windows cannot send: there it must `heed_interrupts` from its `lifeline`."""
    with suppress(OSError):
        os.write(lifeline, b"!") if sys.platform == "win32" else os.kill(process, signal.SIGINT)


def heed_interrupts(lifeline: int) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform == "win32":

        def wait() -> None:
            with suppress(OSError):  # the parent's death is an interrupt too
                _winapi.ReadFile(msvcrt.get_osfhandle(lifeline), 1)
            signal.raise_signal(signal.SIGINT)

        threading.Thread(target=wait, name="dbnd-lifeline", daemon=True).start()


def kill(process: int) -> None:
    with suppress(OSError):
        os.kill(process, getattr(signal, "SIGKILL", signal.SIGTERM))


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"crashed with code {code:#X}".replace("0X", "0x") if code >> 30 == 3 else f"exited with code {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}" + (", perhaps for want of memory" if name == "SIGKILL" else "")


def may_fork() -> bool:
    """Whether every thread is of a kind that prepares for a fork. OpenBLAS does so by ending its own, hence a trial."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return False
    if run_in_fork() is None:
        os._exit(0)
    try:
        for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
            with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/self/task/{thread}/comm", "rb") as name:
                if not name.read().startswith(b"jemalloc_bg"):
                    return False
    except OSError:
        return False
    return True


def run_in_fork() -> int | None:
    """None in the fork. In the parent, its exit code once it has ended."""
    if sys.platform == "win32":
        raise OSError("Windows cannot fork")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else None


def end_as(code: int) -> None:
    """End this process as another has ended."""
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


@contextmanager
def terminal_restored() -> Iterator[None]:
    """A process that is killed at a debugger's prompt leaves the terminal without echo."""
    if sys.platform == "win32" or not os.isatty(0):
        yield
        return
    import termios

    modes = termios.tcgetattr(0)
    yield
    if modes != termios.tcgetattr(0):
        termios.tcsetattr(0, termios.TCSANOW, modes)


class Pipes:
    """Waiting for any of several pipes to have something to read, or to be closed."""

    if sys.platform == "win32":

        def __init__(self, pipes: Iterable[int]) -> None:
            self._pipes = list(pipes)

        def ready(self, seconds: float) -> list[int]:
            """Windows can wait for no anonymous pipe, so it polls."""
            deadline, pause = time.monotonic() + seconds, _SHORTEST_PAUSE
            while not (found := list(filter(windows.is_ready, self._pipes))) and time.monotonic() < deadline:
                time.sleep(pause)
                pause = min(pause * 1.2, _LONGEST_PAUSE)
            return found

        def forget(self, pipe: int) -> None:
            self._pipes.remove(pipe)

    else:

        def __init__(self, pipes: Iterable[int]) -> None:
            self._poll = select.poll()
            for pipe in pipes:
                self._poll.register(pipe, select.POLLIN)

        def ready(self, seconds: float) -> list[int]:
            return [pipe for pipe, _ in self._poll.poll(max(0.0, seconds) * 1000)]

        def forget(self, pipe: int) -> None:
            self._poll.unregister(pipe)

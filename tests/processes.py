"""Stopping processes, and asking about them, on every system."""

import os
import signal
import subprocess
import sys

WINDOWS = sys.platform == "win32"
KILLED = 9 if WINDOWS else -9  # the exit code after `os.kill(pid, 9)`
_PRESS = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


class InTerminal(subprocess.Popen):
    """A process as a user starts it, whose terminal or console is not the tests'."""

    def __init__(self, command, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "text": True, **options}
        apart = {"creationflags": subprocess.CREATE_NO_WINDOW} if WINDOWS else {"start_new_session": True}
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job passes on SIG_IGN
        try:
            super().__init__(command, **options, **apart)
        finally:
            signal.signal(signal.SIGINT, before)

    def ctrl_c(self):
        if WINDOWS:
            subprocess.run([sys.executable, "-c", _PRESS, str(self.pid)], stdin=subprocess.DEVNULL, check=True)
        else:
            os.killpg(self.pid, signal.SIGINT)


def is_gone(pid):
    if not WINDOWS:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        return not state or state.startswith("Z")
    import _winapi

    try:
        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
    except OSError:
        return True
    try:
        return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_OBJECT_0
    finally:
        _winapi.CloseHandle(handle)

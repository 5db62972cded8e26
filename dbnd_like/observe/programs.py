"""Giving a program that a task starts the task's pipes, where it would have had this process's stdout and stderr.

Each function stands in for `original` while a task runs. The task is still seen to start the program.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

Pipes = Callable[[], tuple[int, int]]


def get_handles(pipes: Pipes, original: Any, process: object, stdin: object, stdout: object, stderr: object) -> object:
    """Of `Popen`, which `subprocess.run`, `os.popen` and asyncio all go through."""

    def diverted(given: object, number: int) -> object:
        number = number if given is None else _standard_number(given)
        return pipes()[number - 1] if number else given

    return original(process, stdin, diverted(stdout, 1), diverted(stderr, 2))


def system(pipes: Pipes, original: Any, command: Any) -> int:
    code = subprocess.call(os.fspath(command), shell=True, close_fds=False)
    return code if sys.platform == "win32" else code << 8 if code >= 0 else -code  # as `wait` gives it


def _standard_number(given: Any) -> int:
    """1 or 2 for our stdout or stderr, and 0 for anything else."""
    number = given if isinstance(given, int) else given.fileno()
    return number if number in (1, 2) else 0

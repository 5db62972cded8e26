"""What every area of the benchmark shares. An area is a module with `measure(folder) -> Iterator[Figure]`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
    "DO_NOT_TRACK": "1",
    "HAMILTON_TELEMETRY_ENABLED": "false",
}


class Figure(NamedTuple):
    """Ours against a rival. `limit` bounds ours / theirs, or with no rival ours itself."""

    name: str
    ours: float
    rival: str = ""
    theirs: float | None = None
    limit: float | None = None
    unit: str = "s"  # or "MB"


class Process(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    stdout: str


def timed(*actions: Callable[[], object], repeat: int = 5) -> list[float]:
    """The median seconds of each action. They take turns, so that a slow moment of the machine hits all alike."""
    seconds: list[list[float]] = [[] for _ in actions]
    for _ in range(repeat):
        for samples, action in zip(seconds, actions, strict=True):
            start = time.perf_counter()
            action()
            samples.append(time.perf_counter() - start)
    return [statistics.median(samples) for samples in seconds]


def python(folder: Path, *arguments: object) -> Process:
    """Run a whole Python process in `folder`."""
    with open(folder / ".stdout", "w+") as stdout, open(folder / ".stderr", "w+") as stderr:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)], cwd=folder, env=ENVIRONMENT, stdout=stdout, stderr=stderr
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if child.returncode:
        raise RuntimeError(f"{arguments} failed:\n{(folder / '.stderr').read_text()[-3000:]}")
    return Process(
        seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), (folder / ".stdout").read_text()
    )


def dbnd(folder: Path, *arguments: object) -> Process:
    return python(folder, "-m", "dbnd_like", *arguments)

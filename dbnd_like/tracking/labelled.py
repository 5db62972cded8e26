"""What workers and overlapping calls print, shown a whole line at a time after the name of its task."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LONGEST_LINE = 1 << 16
_guard = threading.Lock()


class Labelled:
    """One output stream of one task. `stream` gives the stream to write to, which may change during a run."""

    def __init__(self, name: str, stream: Callable[[], Any]) -> None:
        self._label = f"[{name}] "
        self._stream = stream
        self._rest = ""

    def write(self, text: str) -> None:
        *lines, self._rest = (self._rest + text).replace(os.linesep, "\n").split("\n")
        self._show(lines)
        if len(self._rest) > _LONGEST_LINE:
            self.finish()

    def finish(self) -> None:
        rest, self._rest = self._rest, ""
        self._show([rest] if rest else [])

    def _show(self, lines: list[str]) -> None:
        if lines and (stream := self._stream()) is not None:
            with _guard, suppress(OSError, ValueError):  # a closed pipe is no fault of the task
                stream.write("".join(f"{self._label}{line}\n" for line in lines))
                stream.flush()

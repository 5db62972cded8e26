"""A process of ours, and the pipes to it: a worker, or the host of watch mode.

It is a fresh interpreter that never runs the user's script. What the two say to each other goes in frames.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Mapping

from targets.system import processes

_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from {} import main; main(sys.argv[2])"


class Channel:
    """One side's ends of the pipes. `lifeline` closes when the parent dies."""

    def __init__(self, incoming: int, outgoing: int, lifeline: int) -> None:
        self.incoming = incoming
        self.lifeline = lifeline
        self._outgoing = outgoing
        self._sending = threading.RLock()

    @classmethod
    def to_parent(cls) -> Channel:
        return cls(*processes.inherited_pipes(sys.argv[1]))

    def send(self, content: bytes) -> None:
        """If the other side is gone, the next `receive` says so."""
        rest = memoryview(len(content).to_bytes(8, "little") + content)
        with self._sending:
            try:
                while rest:
                    rest = rest[os.write(self._outgoing, rest) :]
            except OSError:
                return

    def receive(self) -> bytes:
        """Raises EOFError if the other side is gone."""
        return self._read(int.from_bytes(self._read(8), "little"))

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:
            pieces.append(piece := os.read(self.incoming, min(size, 1 << 20)))
            if not piece:
                raise EOFError
            size -= len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        for descriptor in (self.incoming, self._outgoing, self.lifeline):
            os.close(descriptor)


class Child:
    """It calls `main(argument)` of `module`. One that `is_apart` prints to our pipes in `output`, not the terminal."""

    def __init__(
        self, module: str, argument: str, environment: Mapping[str, str], path: Iterable[str], *, is_apart: bool
    ) -> None:
        requests, replies, lifeline = (processes.pipe() for _ in range(3))
        printed = {name: processes.pipe() for name in ("stdout", "stderr") if is_apart}
        self.channel = Channel(replies[0], requests[1], lifeline[1])
        self.output = {reading: name for name, (reading, _) in printed.items()}
        pipes, output = (requests[0], replies[1], lifeline[0]), [writing for _, writing in printed.values()]
        try:
            self.process = processes.Process(_BOOT.format(module), [argument, *path], environment, pipes, output)
        except BaseException:
            self._close_pipes()
            raise
        finally:
            for descriptor in (*pipes, *output):
                os.close(descriptor)

    def close(self) -> None:
        """Once it has ended."""
        self.process.close()
        self._close_pipes()

    def _close_pipes(self) -> None:
        self.channel.close()
        for descriptor in self.output:
            os.close(descriptor)

"""What the programs that a task starts print: it passes through pipes of ours, into the task's log and onward."""

from __future__ import annotations

import atexit
import codecs
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from dbnd_like.tracking.capture import STREAMS, this_thread
from dbnd_like.tracking.labelled import Labelled
from targets.system import processes

_PIPE_SIZE = 1 << 20  # one read takes all that a pipe can hold
_RELAY = "import os\nwhile data := os.read(0, 65536): os.write(1, data)"


class ProgramOutput:
    """`ends` are for the programs' stdout and stderr. With no `echo`, their bytes go on to our own, as they are."""

    def __init__(self, keep: Callable[[str, str], None], echo: Mapping[str, Labelled] | None) -> None:
        (out, out_end), (err, err_end) = processes.pipe(), processes.pipe()
        self.ends = out_end, err_end
        self._keep = keep
        self._echo = echo
        self._numbers = {out: 1, err: 2}  # the pipes that are open, and the descriptor that each stands for
        self._decoders = {pipe: codecs.getincrementaldecoder("utf-8")("replace") for pipe in self._numbers}
        self._guard = threading.RLock()
        self._process = os.getpid()
        threading.Thread(target=self._follow, name="dbnd-programs", daemon=True).start()

    def catch_up(self) -> None:
        """Pass on all that has been printed so far."""
        with self._guard:
            for pipe in processes.Pipes(self._numbers).ready(0):
                if content := os.read(pipe, _PIPE_SIZE):
                    self._pass_on(self._numbers[pipe], content, self._decoders[pipe].decode(content))
                else:
                    del self._numbers[pipe]

    def close(self) -> None:
        """The task starts no more programs. What it has left running may go on printing."""
        if os.getpid() != self._process:  # a fork has no thread, and leaves the pipes to its parent
            return
        for end in self.ends:
            os.close(end)
        with self._guard:
            self.catch_up()
            self.catch_up()  # to find the end, if that was the last
            if self._numbers:
                atexit.register(self._hand_over)

    def _follow(self) -> None:
        while pipes := list(self._numbers):
            processes.Pipes(pipes).ready(1)
            self.catch_up()
        for pipe in self._decoders:
            os.close(pipe)

    def _pass_on(self, number: int, content: bytes, text: str) -> None:
        stream = STREAMS[number - 1]
        self._keep(stream, text)
        if self._echo:
            outer, this_thread.is_passing_on = this_thread.is_passing_on, True
            self._echo[stream].write(text)
            this_thread.is_passing_on = outer
            return
        with suppress(OSError):  # whoever read our output has gone, which is no fault of the program
            while content:
                content = content[os.write(number, content) :]

    def _hand_over(self) -> None:
        """A program that outlives this process would be killed by its next line, if nobody read that."""
        with self._guard:
            if os.getpid() != self._process:
                return
            for pipe, number in self._numbers.items():
                subprocess.Popen([sys.executable, "-ISc", _RELAY], stdin=pipe, stdout=number, start_new_session=True)

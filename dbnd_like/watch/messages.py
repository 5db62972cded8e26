"""What the watcher, the host and a run say to each other, and the pipes that carry it."""

from __future__ import annotations

import binascii
import os
import pickle
import select
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dbnd_like.runner.options import RunOptions
from dbnd_like.watch.files import Subject


class RunRequest(NamedTuple):
    name: str
    module: str | None
    options: RunOptions
    as_json: bool
    variables: list[str] | None = None  # those that the preloaded libraries allow for; None if there are no such


class Preload(NamedTuple):
    libraries: list[str]


class Preloaded(NamedTuple):
    is_clean: bool  # no project code came in with them
    read: list[str]  # files, such as a matplotlibrc


class Started(NamedTuple):
    process: int


class Depends(NamedTuple):
    subject: Subject


class Wrote(NamedTuple):
    path: str
    is_export: bool = False


class NeedsColdStart(NamedTuple):
    """The project has set an environment variable that a preloaded library may have wanted to see."""


class Finished(NamedTuple):
    code: int
    libraries: list[str]
    variables: list[str]


class Exited(NamedTuple):
    status: int


Message = RunRequest | Preload | Preloaded | Started | Depends | Wrote | NeedsColdStart | Finished | Exited


class Channel:
    """One end of a pair of pipes. A message is a line, so a run that is killed half way through one spoils no other."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._unread = b""
        self._guard = threading.RLock()

    def send(self, message: Message) -> None:
        rest = b"\n" + binascii.b2a_base64(pickle.dumps(message))
        with self._guard, suppress(BrokenPipeError):
            while rest:
                rest = rest[os.write(self._outgoing, rest) :]

    def receive(self, timeout: float | None = None) -> Iterator[Message]:
        """What has come, or comes within `timeout`. With none, all until the other end is closed."""
        while select.select([self._incoming], [], [], timeout)[0] and (block := os.read(self._incoming, 1 << 16)):
            *lines, self._unread = (self._unread + block).split(b"\n")
            for line in lines:
                with suppress(ValueError, EOFError, pickle.UnpicklingError):
                    yield pickle.loads(binascii.a2b_base64(line))
            if timeout:
                timeout = 0

    def close(self) -> None:
        os.close(self._incoming)
        os.close(self._outgoing)

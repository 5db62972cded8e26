"""What the watcher, the host and a run say to each other."""

from __future__ import annotations

import pickle
from typing import NamedTuple

from dbnd_like.runner.executors.child import Channel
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


def send(channel: Channel, message: Message) -> None:
    channel.send(pickle.dumps(message))


def receive(channel: Channel) -> Message:
    """Raises EOFError if the other side is gone."""
    message: Message = pickle.loads(channel.receive())
    return message

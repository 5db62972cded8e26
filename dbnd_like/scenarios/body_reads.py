"""The files that a pipeline's body reads itself. Reuse need not know them, since the body runs at each submission."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from dbnd_like.observe import hooks
from dbnd_like.observe.events import EVENTS
from dbnd_like.observe.watch import Watch
from dbnd_like.project import audit, origins

_READING = (
    "open", "os.listdir", "os.scandir", "glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob", "targets.native",
)  # fmt: skip
_watch: ContextVar[Watch | None] = ContextVar("body", default=None)


@contextmanager
def told_to(watch: Watch) -> Iterator[None]:
    """Unlike the watching of a task, this replaces no function: wiring must find them all as they are."""
    audit.listen(_READING, _heard)
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


def _heard(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if (watch := _watch.get()) and _is_for_project(frame):
        hooks.tell_one(watch, EVENTS[event], frame, *arguments)


def _is_for_project(frame: FrameType | None) -> bool:
    """And not for the wiring, which reads settings and source code."""
    while frame and not frame.f_code.co_filename.startswith(origins.OWN_FOLDERS[0]):
        if origins.is_project_file(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False

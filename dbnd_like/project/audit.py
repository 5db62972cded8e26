"""The one audit hook. Python calls every hook for every event, and none can be removed."""

import os
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

AuditListener = Callable[[str, tuple[Any, ...], FrameType | None], None]  # the event, its arguments, and who raised it
_listeners: dict[str, list[AuditListener]] = {}


def listen(events: Iterable[str], listener: AuditListener) -> None:
    """For the rest of the process. To ask again changes nothing."""
    if not _listeners:
        sys.addaudithook(_dispatch)
        _listeners["_winapi.CopyFile2"] = [_as_opens]
    for event in events:
        if listener not in _listeners.setdefault(event, []):
            _listeners[event].append(listener)


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        frame = sys._getframe().f_back
        for listener in _listeners[event]:
            listener(event, arguments, frame)


def _as_opens(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    """On Windows, `shutil` has the system copy a file, and Python opens neither."""
    for listener in _listeners.get("open", ()):
        listener("open", (arguments[0], "rb", os.O_RDONLY), frame)
        listener("open", (arguments[1], "wb", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), frame)

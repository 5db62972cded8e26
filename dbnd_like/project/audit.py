"""The one audit hook. Python calls every hook for every event, and none can be removed."""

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
    for event in events:
        if listener not in _listeners.setdefault(event, []):
            _listeners[event].append(listener)


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        frame = sys._getframe().f_back
        for listener in _listeners[event]:
            listener(event, arguments, frame)

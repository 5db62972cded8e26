"""Which task a thread works for, and copying what it prints and logs to that task's journal.

The streams and `logging` are tapped only while some task's code runs, and everything still goes where it went before.
No handler is added: that would turn `logging.basicConfig` and the handler of last resort off.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from targets import system

if TYPE_CHECKING:
    from logging import Logger, LogRecord

    from dbnd_like.tracking.journal import Journal


class _Thread(threading.local):
    journal: Journal | None = None
    is_passing_on = False  # what it writes now has been copied already


STREAMS = ("stdout", "stderr")
this_thread = _Thread()
in_context: ContextVar[Journal | None] = ContextVar("journal", default=None)  # of an async task, and its subtasks
_guard = threading.RLock()
_running: dict[Journal, None] = {}
_call_handlers: Callable[[Logger, LogRecord], None] | None = None  # logging's own


def current() -> Journal | None:
    """A thread that a task has started belongs to it, as long as no other task runs in this process."""
    if (journal := this_thread.journal) is not None:
        return journal
    if (journal := in_context.get()) in _running:
        return journal
    running = list(_running)
    if len(running) != 1:
        return None
    thread = threading.current_thread()
    return None if thread is threading.main_thread() or thread.name.startswith("dbnd-") else running[0]


class _Tee:
    def __init__(self, label: str, stream: Any) -> None:
        self.__dict__.update(_label=label, _stream=stream)

    def write(self, text: str) -> Any:
        if this_thread.is_passing_on or (journal := current()) is None:
            return self._stream.write(text)
        if programs := journal.programs:  # what they printed came first
            programs.catch_up()
        this_thread.is_passing_on = True
        try:
            if journal.echo and isinstance(text, str):
                journal.echo[self._label].write(text)
                count = len(text)
            else:
                count = self._stream.write(text)
        finally:
            this_thread.is_passing_on = False
        if isinstance(text, str):
            journal.write(self._label, text)
        return count

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_stream"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._stream, name, value)


_out, _err = _Tee("stdout", None), _Tee("stderr", None)


def _copying_call_handlers(logger: Logger, record: LogRecord) -> None:
    assert _call_handlers is not None
    if this_thread.is_passing_on or (journal := current()) is None:
        _call_handlers(logger, record)
        return
    with suppress(Exception):  # logging reports a bad format itself
        text = sys.modules["logging"].Formatter("%(levelname)s %(name)s: %(message)s").format(record)
        journal.write("log", text + "\n")
    this_thread.is_passing_on = True
    try:
        _call_handlers(logger, record)
    finally:
        this_thread.is_passing_on = False


def begin(journal: Journal) -> None:
    with _guard:
        _running[journal] = None
        _tap()


def end(journal: Journal) -> None:
    if journal.echo:
        this_thread.is_passing_on = True
        for stream in journal.echo.values():
            stream.finish()
        this_thread.is_passing_on = False
    with _guard:
        _running.pop(journal, None)  # it is not there in a process that the task forked
        if not _running:
            _untap()


@contextmanager
def lifted() -> Iterator[None]:
    """For replacing the streams while a task runs: the taps go back on top of the new ones."""
    with _guard:
        _untap()
        try:
            yield
        finally:
            if _running:
                _tap()


def _tap() -> None:
    global _out, _err, _call_handlers
    stream: Any
    if (stream := sys.stdout) is not None and type(stream) is not _Tee:
        sys.stdout = _out = _out if stream is _out._stream else _Tee("stdout", stream)
    if (stream := sys.stderr) is not None and type(stream) is not _Tee:
        sys.stderr = _err = _err if stream is _err._stream else _Tee("stderr", stream)
    if "logging" in sys.modules and (logger := getattr(sys.modules["logging"], "Logger", None)):
        _call_handlers = _call_handlers or logger.callHandlers
        if logger.callHandlers is _call_handlers:
            logger.callHandlers = _copying_call_handlers


def _untap() -> None:
    """What somebody else has put on top meanwhile stays. A tap that is left behind only passes things on."""
    stream: Any
    if type(stream := sys.stdout) is _Tee:
        sys.stdout = stream._stream
    if type(stream := sys.stderr) is _Tee:
        sys.stderr = stream._stream
    if _call_handlers and (logger := sys.modules["logging"].Logger).callHandlers is _copying_call_handlers:
        logger.callHandlers = _call_handlers


def _forked() -> None:
    global _guard
    _guard = threading.RLock()
    _running.clear()
    this_thread.journal = None  # nobody would read it, and its lock may be held by a thread that is gone


system.on_fork(after_in_child=_forked)

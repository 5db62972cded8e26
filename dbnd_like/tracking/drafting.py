"""The thread that drafts the journals of slow tasks. It lives only while some task has logged something."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

from targets import system

if TYPE_CHECKING:
    from dbnd_like.tracking.journal import Journal

PERIOD_SECONDS = 0.25
_guard = threading.Lock()
_changed: WeakSet[Journal] = WeakSet()
_is_running = False


def notice(journal: Journal) -> None:
    """It has something that its draft lacks."""
    global _is_running
    with _guard:
        _changed.add(journal)
        if not _is_running:
            with suppress(RuntimeError):  # no thread can be started; the journal is still kept when its task ends
                threading.Thread(target=_keep_drafting, name="dbnd-drafts", daemon=True).start()
                _is_running = True


def _keep_drafting() -> None:
    global _is_running
    pause = PERIOD_SECONDS
    while True:
        time.sleep(pause)
        with _guard:
            journals = list(_changed)
            _changed.clear()
            if not journals:
                _is_running = False
                return
        began = time.thread_time()
        while journals:
            with suppress(OSError):  # a full disk, or a store that was deleted
                journals.pop().draft()
        pause = max(PERIOD_SECONDS, 50 * (time.thread_time() - began))  # so that it takes little from the tasks


def _forked() -> None:
    global _guard, _is_running
    _guard, _is_running = threading.Lock(), False
    _changed.clear()


system.on_fork(after_in_child=_forked)

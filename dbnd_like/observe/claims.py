"""Turns at the files that tasks replace. Calls that run side by side may all use one name for a scratch file."""

from __future__ import annotations

from targets.fs.locks import Locks, wait_until

_MOST_CLAIMED = 200  # each lock slows the next. Tasks that share files mostly meet at the first.


class Claims:
    """Those of one execution. They keep out only the other tasks of its run."""

    def __init__(self, locks: Locks, run_id: str) -> None:
        self.has_given_way = False  # so another task may have replaced its files while it ran
        self._locks = locks
        self._run_id = run_id
        self._held: list[str] = []

    def take(self, path: str) -> None:
        """Wait until no other running task has written the file."""
        name = f"file:{self._run_id}:{path}"
        if name in self._held or len(self._held) >= _MOST_CLAIMED:
            return
        if not self._locks.acquire(name):
            self._wait_for(name)
        self._held.append(name)

    def release(self) -> None:
        while self._held:
            self._locks.release(self._held.pop())

    def _wait_for(self, name: str) -> None:
        is_announced = False

        def attempt() -> bool:
            nonlocal is_announced
            is_announced = is_announced or self._locks.acquire(f"wanted:{name}")
            # Among tasks that wait in a circle, some but never all hold a later name than the one that they want.
            if any(one > name and self._locks.is_held(f"wanted:{one}") for one in self._held):
                self.has_given_way = True
                self.release()
            return self._locks.acquire(name)

        try:
            wait_until(attempt)
        finally:
            if is_announced:
                self._locks.release(f"wanted:{name}")

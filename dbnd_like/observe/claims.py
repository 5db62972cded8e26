"""Turns at the files that tasks replace. Calls that run side by side may all use one name for a scratch file."""

from __future__ import annotations

from targets.fs.locks import Locks, wait_until

_MOST_CLAIMED = 200  # each lock slows the next. Tasks that share files mostly meet at the first.
_last_writers: dict[str, Claims] = {}  # among those that cannot wait


class Claims:
    """Those of one execution. They keep out only the other tasks of its run."""

    def __init__(self, locks: Locks, run_id: str) -> None:
        self.may_wait = True  # on an event loop it must not, so it can only notice that it has lost a file
        self.has_given_way = False  # so another task may have replaced its files while it ran
        self._locks = locks
        self._run_id = run_id
        self._held: list[str] = []

    def take(self, path: str) -> None:
        """Wait until no other running task has written the file."""
        name = self._name_of(path)
        if name in self._held or len(self._held) >= _MOST_CLAIMED:
            return
        if not self.may_wait:
            _last_writers[name] = self
        elif not self._locks.acquire(name):
            self._wait_for(name)
        self._held.append(name)

    def is_taken(self, path: str) -> bool:
        return self._locks.is_held(self._name_of(path))

    def read_back(self, path: str) -> None:
        name = self._name_of(path)
        self.has_given_way |= not self.may_wait and name in self._held and _last_writers.get(name) is not self

    def release(self) -> None:
        while self._held:
            name = self._held.pop()
            if self.may_wait:
                self._locks.release(name)
            elif _last_writers.get(name) is self:
                del _last_writers[name]

    def _name_of(self, path: str) -> str:
        return f"file:{self._run_id}:{path}"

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

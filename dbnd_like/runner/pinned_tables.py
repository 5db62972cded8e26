"""Database tables that are arguments. Each is read once, and its jobs load the very rows that their keys cover."""

from __future__ import annotations

import os

from dbnd_like.params.source import Source
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.local import Store
from targets import Target


def pinned_in(folder: str, source: Source) -> Target:
    from targets.databases import Wanted
    from targets.tables.selection import Selection

    return source.target.pinned(folder, Wanted.by(source.hint, Selection()))


class PinnedTables:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = ""
        self._current: dict[object, Target] = {}
        self._all: dict[object, Target] = {}  # so that a table that is read again unchanged takes no more room

    def pinned(self, source: Source) -> Source:
        identity = source.target.paths, repr(source.hint), repr(source.target.config)
        if identity not in self._current:
            self._folder = self._folder or self._store.blobs.scratch()
            os.makedirs(self._folder, exist_ok=True)
            new = pinned_in(self._folder, source)
            self._current[identity] = self._all.setdefault(
                (identity, *(one.digest for one in new.copies.values())), new
            )
            if self._current[identity] is not new:
                for copy in new.copies.values():
                    os.remove(copy.path)
        return Source(self._current[identity], source.hint)

    def forget(self) -> None:
        """A task or an export may have changed them."""
        self._current.clear()

    def close(self) -> None:
        if self._folder:
            remove_tree(self._folder)

"""From a `--store` location to a store."""

from __future__ import annotations

import os

from dbnd_like.project.root import Project
from dbnd_like.store.catalogue import is_shared_folder
from dbnd_like.store.local import Store
from targets.fs.paths import is_url


def open_store(project: Project, location: str | None = None, cache_size: int | None = None) -> Store:
    """A URL or a folder that is on no local disk gives a shared store, whose SQLite file stays in the project."""
    if location and not is_url(location) and is_shared_folder(location):
        location = f"file://{os.path.abspath(location)}"
    if location and is_url(location):
        store = _shared(project.store_folder, location, is_checked=True)
    else:
        store = Store(location or project.store_folder)
    store.cache_size = cache_size
    return store


def open_for_worker(folder: str, url: str | None, own_folder: str | None) -> Store:
    """The client's store. With `own_folder`, only its blobs are shared: the client's catalogue is not opened."""
    if url or own_folder:
        return _shared(own_folder or folder, url or f"file://{folder}", is_checked=False)
    return Store(folder)


def _shared(folder: str, url: str, is_checked: bool) -> Store:
    from dbnd_like.store.shared import SharedStore
    from dbnd_like.store.shared_remote import Remote

    remote = Remote(url)
    if is_checked:
        remote.check()
    return SharedStore(folder, remote)

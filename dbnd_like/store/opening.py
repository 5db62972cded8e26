"""From a `--store` location to a store."""

from __future__ import annotations

import os
from contextlib import suppress

from dbnd_like.config.project import Project
from dbnd_like.store.local import Store

_MOUNTS = "/proc/self/mounts"
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "ceph", "lustre", "gpfs", "beegfs", "afs", "fuse.sshfs", "fuse.gluster")


def open_store(project: Project, location: str | None = None) -> Store:
    """A URL or a folder on a network share gives a shared store, whose SQLite file stays in the project."""
    if location and "://" not in location and is_on_network(location):
        location = f"file://{os.path.abspath(location)}"
    if not location or "://" not in location:
        return Store(location or project.store_folder)
    return _shared(project.store_folder, location, is_checked=True)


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


def is_on_network(folder: str) -> bool:
    path = os.path.join(os.path.realpath(folder), "")
    kinds: dict[str, str] = {}
    with suppress(OSError), open(_MOUNTS, errors="replace") as mounts:
        for _, point, kind, *_ in map(str.split, mounts):
            kinds[os.path.join(point.replace("\\040", " "), "")] = kind
    nearest = max((point for point in kinds if path.startswith(point)), key=len, default="")
    return kinds.get(nearest, "").startswith(_NETWORK_FILE_SYSTEMS)

"""Which store is meant. Nothing is opened here."""

from __future__ import annotations

import os

from dbnd_like.errors import UsageError
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.store.catalogue import is_shared_folder
from targets.fs.paths import is_url


def store_location(given: str | os.PathLike[str] | None = None) -> str | None:
    """The store that is given or configured, if any."""
    location = os.fspath(given) if given else Settings(Project.find()).location("store")
    return os.path.abspath(location) if location and not is_url(location) else location


def store_folder(given: str | os.PathLike[str] | None = None) -> str:
    """Where the history is kept. That of a shared store stays in the project."""
    location = store_location(given)
    if location and not is_url(location) and not is_shared_folder(location):
        return location
    return Project.find().store_folder


def existing_folder(given: str | None) -> str:
    """As `store_folder`, but a path that the user has typed must be there."""
    if given and not is_url(given) and not os.path.isdir(given):
        raise UsageError(f"there is no store at {given}. Check the path.")
    return store_folder(given)

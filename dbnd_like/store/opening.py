"""From a `--store` location to a store."""

from __future__ import annotations

from dbnd_like.config.project import Project
from dbnd_like.store.local import Store


def open_store(project: Project, location: str | None = None) -> Store:
    return Store(location or project.store_folder)

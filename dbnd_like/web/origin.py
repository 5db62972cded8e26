"""Whose runs and scenarios are shown."""

from __future__ import annotations

import os
from typing import NamedTuple

from dbnd_like.project.root import STORE_FOLDER, Project
from dbnd_like.store.location import existing_folder, store_folder


class Origin(NamedTuple):
    store: str  # its folder
    project: Project | None  # None for a store that lies in no project

    @property
    def name(self) -> str:
        return os.path.basename(self.project.root) if self.project else self.store


def origin_of(given: str | None) -> Origin:
    """A store goes with the project that it lies in, and a project's folder stands for its store."""
    if given and os.path.isdir(inner := os.path.join(given, STORE_FOLDER)):
        given = inner
    folder, here = existing_folder(given), Project.find()
    if os.path.realpath(folder) == os.path.realpath(store_folder()):
        return Origin(folder, here)
    around = Project.around(os.path.dirname(folder))
    return Origin(folder, around or (here if here.contains(os.path.realpath(folder)) else None))

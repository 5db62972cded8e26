"""Where the project lies."""

from __future__ import annotations

import os
from collections.abc import Iterator
from os.path import normcase

from targets.system import WINDOWS, slashed

STORE_FOLDER = ".dbnd"
CHECKPOINTS = "dbnd-checkpoints"  # a folder in the store, or beside a Dask worker
DATA_FOLDER = "dbnd-data"
_NOT_SEARCHED = {"__pycache__", "node_modules", "site-packages", "build", "dist", DATA_FOLDER}


class Project:
    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self._prefix = normcase(os.path.join(self.root, ""))
        self._prefixes = (self._prefix, *self._other_spelling()) if WINDOWS else (self._prefix,)

    def _other_spelling(self) -> Iterator[str]:
        """Windows leaves the current folder as it was typed: on a mapped drive, through a junction, or in short."""
        folder = os.getcwd()
        while (real := os.path.realpath(folder)) != self.root and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        if real == self.root:
            yield normcase(os.path.join(folder, ""))

    @classmethod
    def find(cls) -> Project:
        """The nearest folder upward, short of the home folder, that marks a project; else the current one."""
        if override := os.environ.get("DBND_HOME"):
            return cls(os.path.expanduser(override))
        return cls.around(os.getcwd()) or cls(os.getcwd())

    @classmethod
    def around(cls, folder: str) -> Project | None:
        home = os.path.realpath(os.path.expanduser("~"))
        while normcase(folder) != normcase(home) and folder != os.path.dirname(folder):
            if any(
                os.path.exists(os.path.join(folder, mark)) for mark in (STORE_FOLDER, DATA_FOLDER, "pyproject.toml")
            ):
                return cls(folder)
            folder = os.path.dirname(folder)
        return None

    @property
    def store_folder(self) -> str:
        return os.path.join(self.root, STORE_FOLDER)

    @property
    def data_folder(self) -> str:
        return os.path.join(self.root, os.environ.get("DBND_DATA") or DATA_FOLDER)

    def relative(self, path: str) -> str:
        """An absolute path, as it is recorded: from the root if it lies inside, so that the project can move."""
        inside = normcase(path) + os.sep
        for prefix in self._prefixes:
            if inside.startswith(prefix):
                return slashed(path[len(prefix) :]) or "."
        return path if "://" in path else slashed(path)

    def absolute(self, recorded: str) -> str:
        return recorded if "://" in recorded else os.path.normpath(os.path.join(self.root, recorded))

    def lies_in(self, folder: str) -> bool:
        return any(prefix.startswith(normcase(os.path.join(folder, ""))) for prefix in self._prefixes)

    def contains(self, path: str) -> bool:
        return (normcase(path) + os.sep).startswith(self._prefixes)


def walk(root: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, without virtual environments."""
    for folder, folders, files in os.walk(root):
        if folder != root and ("pyvenv.cfg" in files or "conda-meta" in folders):
            folders.clear()
        else:
            yield folder, folders, files


def source_files(root: str, endings: tuple[str, ...] = (".py",)) -> Iterator[str]:
    """Not those in hidden folders, virtual environments or what a build leaves."""
    for folder, folders, files in walk(root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SEARCHED)
        yield from (os.path.join(folder, name) for name in sorted(files) if name.endswith(endings))

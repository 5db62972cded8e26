"""What was last exported to each path, which tells our files from those that the user has edited.

It is in the catalogue, for the history. Where forgetting it would leave old results in place, it is also in a note
under `outputs/`, since the store may be deleted at any time.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.project.root import Project
from dbnd_like.redaction import redact
from dbnd_like.store.catalogue import Catalogue
from targets.fs.atomic import write_file
from targets.named_tuple import NamedTuple

PART_OF = "part of "  # and the folder: the recipe of a file in an exported folder
_NOTES = "outputs/.exported"
_INSERT = "INSERT OR REPLACE INTO exports VALUES (?, ?, ?, ?, ?, ?)"


class Exported(NamedTuple):
    digest: str  # of the file or folder
    recipe: str  # of all that it was made from


class ExportedFile(NamedTuple):
    """One file of a folder that a task wrote."""

    digest: str
    slice: str | None  # the label of the slice that it was written for; the first release did not say


def is_exported(catalogue: Catalogue, name: str) -> bool:
    """`name` is a path from the project's root."""
    return bool(catalogue.execute("SELECT 1 FROM exports WHERE path = ?", (name,)))


class ExportLog:
    def __init__(self, project: Project, catalogue: Catalogue) -> None:
        self._project = project
        self._catalogue = catalogue

    def name(self, path: str) -> str:
        return redact(self._project.relative(path.rstrip("/")))

    def last(self, path: str) -> list[Exported]:
        """As this store and the note have it. They differ if another store was used since."""
        rows = self._catalogue.execute("SELECT digest, recipe FROM exports WHERE path = ?", (self.name(path),))
        return [Exported(*row) for row in rows] + self._note(path)[0]

    def files(self, folder: str) -> dict[str, ExportedFile]:
        name = self.name(folder)
        rows = self._catalogue.execute("SELECT path, digest, key FROM exports WHERE recipe = ?", (PART_OF + name,))
        known = {
            path.removeprefix(f"{name}/"): ExportedFile(digest, key.removeprefix("for ") if key else None)
            for path, digest, key in rows
        }
        return known | self._note(folder)[1]

    def record(self, path: str, exported: Exported, run_id: str, job: str, key: str) -> None:
        self._catalogue.execute(_INSERT, (self.name(path), *exported, run_id, job, key))

    def record_files(self, folder: str, files: dict[str, ExportedFile], run_id: str) -> None:
        name, before = self.name(folder), self.files(folder)
        gone = [(f"{name}/{file}",) for file in before.keys() - files.keys()]
        new = [
            (f"{name}/{file}", one.digest, PART_OF + name, run_id, "", f"for {one.slice}")
            for file, one in files.items()
            if before.get(file) != one
        ]
        self._catalogue.transact({"DELETE FROM exports WHERE path = ?": gone, _INSERT: new})
        self._write_note(folder, self._note(folder)[0], files)

    def note(self, path: str, exported: Exported) -> None:
        last, files = self._note(path)
        if last != [exported]:
            self._write_note(path, [exported], files)

    def _note(self, path: str) -> tuple[list[Exported], dict[str, ExportedFile]]:
        with (
            suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
            open(self._note_path(path), "rb") as file,
        ):
            content = json.load(file)
            files = {name: ExportedFile(*one) for name, one in content["files"].items()}
            return [Exported(*one) for one in content["last"]], files
        return [], {}

    def _write_note(self, path: str, last: list[Exported], files: dict[str, ExportedFile]) -> None:
        with suppress(OSError):  # the project may be read-only; the catalogue still knows
            write_file(
                self._note_path(path), json.dumps({"path": self.name(path), "last": last, "files": files}).encode()
            )

    def _note_path(self, path: str) -> str:
        return os.path.join(self._project.root, _NOTES, text_digest(self.name(path)))

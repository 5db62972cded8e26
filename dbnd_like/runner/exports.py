"""Copies of stored values for people, in the format and at the path that they asked for."""

from __future__ import annotations

import itertools
import os

from dbnd_like.config.project import Project
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import MISSING_FILE
from dbnd_like.fingerprint.values import Hasher
from dbnd_like.graph.nodes import Export
from dbnd_like.redaction import redact
from dbnd_like.runner.jobs import Job
from dbnd_like.store import stored as codecs
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.local import Store
from dbnd_like.store.stored import Stored
from targets import Target, TargetError, formats
from targets.target_config import TargetConfig


class Exporter:
    def __init__(self, project: Project, store: Store, run_id: str) -> None:
        self._project = project
        self._store = store
        self._run_id = run_id
        self._claimed: dict[str, str] = {}

    def export(self, job: Job, holder: Job) -> None:
        """Write the exports of `holder`, which is the job or one of its items, unless they are there already."""
        holder.exported = {}
        for index, export in job.call.exports.items():
            try:
                holder.exported[index] = self._write(job, holder, export, holder.outputs[index])
            except (TargetError, OSError) as error:
                raise DbndError(f"{export.folder or holder.name}.{export.name}: {error}") from error

    def _write(self, job: Job, holder: Job, export: Export, stored: Stored) -> str:
        recipe = Hasher().digest(
            (stored.digest, export.config.format, export.config.compression, export.config.save_options)
        )
        owner = f"{export.folder or holder.name}.{export.name}"
        path = export.path or self._table_path(job, holder, export) or self._free_path(job, holder, export, stored)
        if not export.path and export.config.format == "sharded":  # it then refuses to replace another's table
            signed = TargetConfig(save_options={"sharded": {"writer": owner}})
            export = export._replace(config=export.config.overridden_by(signed))
        if self._claimed.setdefault(path, owner) != owner:
            raise DbndError(f"{self._claimed[path]} and {owner} are both written to {redact(path)}. Give each its own.")
        written, written_from = self._last_written(path)
        if written_from != recipe or written != self._store.files.of_tree(path):
            self._dump(stored, Target([path], export.config))
            written = self._store.files.of_tree(path)
        key = job.key or next((one.key for one in job.inputs), "")
        row = (self._name(path), written, recipe, self._run_id, holder.name, key)
        self._store.catalogue.execute("INSERT OR REPLACE INTO exports VALUES (?, ?, ?, ?, ?, ?)", row)
        return path

    def _table_path(self, job: Job, holder: Job, export: Export) -> str | None:
        """A keyed table is the user's data, and lies where lookups find it."""
        if export.config.format != "sharded":
            return None
        words = [export.folder or job.call.name, *[export.name] * (export.name != "result"), *map(str, holder.path)]
        return os.path.join(self._project.data_folder, "tables", f"{'_'.join(words).replace('/', '_')}.sharded")

    def _free_path(self, job: Job, holder: Job, export: Export, stored: Stored) -> str:
        """The usual path, or one beside it if that holds a file that is not as we wrote it."""
        is_written = stored.codec in (codecs.FILE, codecs.FOLDER)
        ending = "".join(stored.kind.partition(".")[1:]) if is_written else formats.extension_for(export.config)
        folder = (export.folder or job.call.name).replace("/", "_").lstrip(".")
        stem = os.path.join(self._project.root, "outputs", folder, "-".join([export.name, *map(str, holder.path)]))
        for attempt in itertools.count():
            path = f"{stem}{f'.new{attempt}' if attempt else ''}{ending}"
            found = self._store.files.of_tree(path)
            if found in (MISSING_FILE, self._last_written(path)[0]) or found == self._trial(stored, export, ending):
                break
        if attempt:
            usual, used = self._name(stem + ending), self._name(path)
            job.warnings = [
                *job.warnings,
                f"{usual} is not as it was last written, so it is kept; the result is in {used}.",
            ]
        return path

    def _trial(self, stored: Stored, export: Export, ending: str) -> str:
        """The digest that the export would have. A file that equals it is ours, even if the store has forgotten."""
        draft = self._store.blobs.scratch() + ending
        try:
            self._dump(stored, Target([draft], export.config))
            return self._store.files.of_tree(draft)
        finally:
            remove_tree(draft)

    def _dump(self, stored: Stored, target: Target) -> None:
        if stored.codec not in (codecs.FILE, codecs.FOLDER):
            target.dump(self._store.values.load(stored, mapped=True))
            return
        folder = self._store.blobs.scratch()
        try:
            copy = self._store.values.copy_out(stored, folder)
            if stored.codec == codecs.FOLDER:
                self._replace_parts(stored, target)
            if stored.codec == codecs.FILE or stored.parts:
                Target([copy]).copy_to(target.path.rstrip("/"))
        finally:
            remove_tree(folder)

    def _replace_parts(self, folder: Stored, target: Target) -> None:
        """Remove the files of an earlier export that this one lacks, if they are still as we wrote them."""
        if not target.is_local:
            return
        root = target.path.rstrip("/")
        os.makedirs(root, exist_ok=True)
        parts = {os.path.join(root, part.kind): part.data for part in folder.parts}
        marker = f"part of {self._name(root)}"
        catalogue = self._store.catalogue
        for name, digest in catalogue.execute("SELECT path, digest FROM exports WHERE recipe = ?", (marker,)):
            path = self._project.absolute(name)
            if path not in parts and self._store.files.of_file(path) == digest:
                os.unlink(path)
        catalogue.execute("DELETE FROM exports WHERE recipe = ?", (marker,))
        rows = [(self._name(path), digest, marker, self._run_id, "", "") for path, digest in parts.items()]
        catalogue.execute_many("INSERT OR REPLACE INTO exports VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _last_written(self, path: str) -> tuple[str | None, str | None]:
        rows = self._store.catalogue.execute("SELECT digest, recipe FROM exports WHERE path = ?", (self._name(path),))
        return rows[0] if rows else (None, None)

    def _name(self, path: str) -> str:
        return redact(self._project.relative(path.rstrip("/")))

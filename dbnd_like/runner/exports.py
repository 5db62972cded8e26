"""Copies of stored values for people, in the format and at the path that they asked for."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import MISSING_FILE
from dbnd_like.fingerprint.values import Hasher, text_digest
from dbnd_like.graph.nodes import Export
from dbnd_like.graph.plan import Plan
from dbnd_like.project.root import Project
from dbnd_like.redaction import redact
from dbnd_like.runner.export_slices import Slicer
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.schedule import Schedule
from dbnd_like.store import stored as codecs
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.exports import Exported, ExportedFile, ExportLog
from dbnd_like.store.local import Store
from dbnd_like.store.stored import Stored
from targets import Target, TargetError, formats
from targets.errors import MissingTargetError
from targets.fs import streams
from targets.fs.paths import file_name, is_data, join
from targets.slices import WHOLE, Slice
from targets.system import slashed
from targets.target_config import TargetConfig


@contextmanager
def _closing_figures() -> Iterator[None]:
    """A figure that pyplot made joins it again when it is loaded, and would be the one that later code draws on."""

    def numbers() -> set[int]:
        return set(sys.modules["matplotlib.pyplot"].get_fignums()) if "matplotlib.pyplot" in sys.modules else set()

    before = numbers()
    try:
        yield
    finally:
        for number in numbers() - before:
            sys.modules["matplotlib.pyplot"].close(number)


class Exporter:
    def __init__(
        self, project: Project, store: Store, run_id: str, plan: Plan, schedule: Callable[[], Schedule]
    ) -> None:
        self._project = project
        self._store = store
        self._run_id = run_id
        self._interval = plan.interval
        self._log = ExportLog(project, store.catalogue)
        self._slicer = Slicer(store.values, plan, schedule)
        self._claimed: dict[str, dict[str, str]] = {}  # a path in lower case -> its spellings -> whose each is

    def export(self, job: Job, holder: Job, *, only_checks: bool = False) -> None:
        """Write the exports of `holder`, which is the job or one of its items, unless they are there already.

        If it `only_checks`, a file that is there stays that of the run that wrote it.
        """
        holder.exported = {}
        for index, export in job.exports().items():
            try:
                # Other runs would take a file that is not yet in the log for an edited one.
                with self._store.locks.hold(f"export {export.path or self._stem(job, holder, export)}"):
                    holder.exported[index] = self._write(job, holder, export, holder.outputs[index], only_checks)
            except (TargetError, OSError) as error:
                raise DbndError(f"{export.folder or holder.name}.{export.name}: {error}") from error

    def _write(self, job: Job, holder: Job, export: Export, stored: Stored, only_checks: bool) -> str:
        owner = f"{export.folder or holder.name}.{export.name}"
        path = export.path or slashed(
            self._table_path(job, holder, export) or self._free_path(job, holder, export, stored)
        )
        if not export.path and export.config.format == "sharded":  # it then refuses to replace another's table
            signed = TargetConfig(save_options={"sharded": {"writer": owner}})
            export = export._replace(config=export.config.overridden_by(signed))
        self._claim(path, owner)
        target = Target([path], export.config)
        slice = self._slice(job, export, stored, target)
        config = export.config
        made_from: list[object] = [stored.digest, config.format, config.compression, config.save_options]
        if slice != WHOLE:  # a table that is the same work in every slice, being reused, is not added to itself
            made_from.append(sorted(one.key for one in (job, *self._slicer.upstream_of(job))))
        recipe = Hasher().digest(tuple(made_from))
        exported = Exported(stored.digest if target.has_tables else self._state(target, stored, slice), recipe)
        if target.has_tables:  # the database knows what it holds
            warnings = target.table().write(lambda: self._store.values.load(stored, mapped=True), slice, recipe)
            job.warnings = [*job.warnings, *warnings]
        elif exported not in self._log.last(path):
            self._dump(stored, target, slice)
            exported = exported._replace(digest=self._state(target, stored, slice))
        elif only_checks:
            return path
        key = job.key or next((one.key for one in job.inputs), "")
        self._log.record(path, exported, self._run_id, holder.name, key)
        if (slice != WHOLE and not target.has_tables) or not (export.path or export.config.format == "sharded"):
            self._log.note(path, exported)
        return path

    def _claim(self, path: str, owner: str) -> None:
        """Names that differ in case are one file on most disks of Windows and macOS."""
        spellings = self._claimed.setdefault(path.casefold(), {})
        for other, first in spellings.items():
            with suppress(OSError):  # one of the two is no local file, or is not there
                if first != owner and (other == path or os.path.samefile(other, path)):
                    raise DbndError(f"{first} and {owner} are both written to {redact(path)}. Give each its own.")
        spellings[path] = owner

    def _state(self, target: Target, stored: Stored, slice: Slice) -> str:
        """A digest of what is there. For remote parts their lists stand in, or each slice would download all others."""
        files = self._store.files
        if target.is_local or slice == WHOLE or stored.codec == codecs.FOLDER:
            return files.of_tree(target.path)
        try:
            parts = target.parts(everything=True)
        except MissingTargetError:
            return MISSING_FILE
        return text_digest(repr([part if is_data(file_name(part.path)) else files.of_part(part) for part in parts]))

    def _slice(self, job: Job, export: Export, stored: Stored, target: Target) -> Slice:
        if stored.codec == codecs.FOLDER and export.path:
            folders = (folder for part in stored.parts for folder in part.kind.split("/")[:-1])
            return self._slicer.slice_of(job, export.folder, {one.partition("=")[0] for one in folders if "=" in one})
        if stored.codec not in (codecs.FILE, codecs.FOLDER) and (target.has_tables or target.takes_parts):
            return self._slicer.slice_of(job, export.folder, target.partition_columns)
        return WHOLE

    def _stem(self, job: Job, holder: Job, export: Export) -> str:
        folder = (export.folder or job.call.name).replace("/", "_").lstrip(".")
        if self._interval and export.is_per_interval:
            folder = os.path.join(folder, self._interval)
        return os.path.join(self._project.root, "outputs", folder, "-".join([export.name, *map(str, holder.path)]))

    def _table_path(self, job: Job, holder: Job, export: Export) -> str | None:
        """A keyed table is the user's data, and lies where lookups find it."""
        if export.config.format != "sharded":
            return None
        words = [export.folder or job.call.name]
        if export.name != "result":
            words.append(export.name)
        words += map(str, holder.path)
        return os.path.join(self._project.data_folder, "tables", f"{'_'.join(words).replace('/', '_')}.sharded")

    def _free_path(self, job: Job, holder: Job, export: Export, stored: Stored) -> str:
        """The usual path, or one beside it if that holds a file that is not as we wrote it."""
        is_written = stored.codec in (codecs.FILE, codecs.FOLDER)
        ending = "".join(stored.kind.partition(".")[1:]) if is_written else formats.extension_for(export.config)
        stem = self._stem(job, holder, export)
        for attempt in itertools.count():
            path = f"{stem}{f'.new{attempt}' if attempt else ''}{ending}"
            found = self._store.files.of_tree(path)
            is_ours = found == MISSING_FILE or any(found == last.digest for last in self._log.last(path))
            if is_ours or export.overwrites or found == self._trial(stored, export, ending):
                break
        if attempt:
            usual, used = self._log.name(stem + ending), self._log.name(path)
            job.warnings = [
                *job.warnings,
                f"{usual} is not as it was last written, so it is kept; the result is in {used}.",
            ]
        return path

    def _trial(self, stored: Stored, export: Export, ending: str) -> str:
        """The digest that the export would have. A file that equals it is ours, even if the log is lost."""
        draft = self._store.blobs.scratch() + ending
        try:
            self._write_value(stored, Target([draft], export.config), WHOLE)
            return self._store.files.of_tree(draft)
        finally:
            remove_tree(draft)

    def _dump(self, stored: Stored, target: Target, slice: Slice) -> None:
        if stored.codec == codecs.FOLDER:  # first, since a file may give way to a folder of its name
            self._remove_earlier_files(stored, target.path.rstrip("/"), slice)
        self._write_value(stored, target, slice)

    def _write_value(self, stored: Stored, target: Target, slice: Slice) -> None:
        if stored.codec not in (codecs.FILE, codecs.FOLDER):
            with _closing_figures():
                target.dump(self._store.values.load(stored, mapped=True), slice=slice)
            return
        folder = self._store.blobs.scratch()
        try:
            copy = self._store.values.copy_out(stored, folder)
            if stored.codec == codecs.FOLDER and target.is_local:
                os.makedirs(target.path, exist_ok=True)
            if stored.codec == codecs.FILE or stored.parts:
                Target([copy]).copy_to(target.path.rstrip("/"))
        finally:
            remove_tree(folder)

    def _remove_earlier_files(self, folder: Stored, root: str, slice: Slice) -> None:
        """Those of the same slice that this export lacks, if they are still as we wrote them."""
        files = {part.kind: ExportedFile(part.data, slice.label) for part in folder.parts}
        filled = set(map(os.path.dirname, files))
        for name, earlier in self._log.files(root).items():
            may_be_same = earlier.slice is None and (slice == WHOLE or os.path.dirname(name) in filled)
            if earlier.slice != slice.label and not may_be_same:
                files.setdefault(name, earlier)
            elif name not in files:
                with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                    if streams.digest(join(root, name)) == earlier.digest:
                        streams.remove(root, name)
        self._log.record_files(root, files, self._run_id)

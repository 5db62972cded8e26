"""One node's data: what it starts from, and its own copy once it has been written.

A write fills a draft and syncs it. Then, as the catalogue's only writer, it renames the draft and records the edit.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from dbnd_like.errors import DbndError, StoreError, UsageError
from dbnd_like.fingerprint.values import Hasher, Unhashable, text_digest
from dbnd_like.graph.description import describe
from dbnd_like.redaction import redact
from dbnd_like.scenarios import edit_log, filtering, pickling, project_code, reading, scripts, secret_values, sql
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.stored_fields import EditFields, EntityFields, Homes
from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.preview import preview
from targets import Chunks, Target, TargetError, formats, tables
from targets.fs import streams
from targets.fs.atomic import make_folder, move, sync_tree
from targets.fs.paths import is_url
from targets.system import remove, slashed, sync
from targets.target_config import TargetConfig


def file_name(config_id: str, storage_type: str) -> str:
    config = None if storage_type == sql.STORAGE_TYPE else formats.named(storage_type)
    return config_id + (formats.extension_for(config) if config else ".sqlite")


class Storage:
    def __init__(self, catalogue: EntityCatalogue, node: EntityRow) -> None:
        self.catalogue = catalogue
        self.node = node
        self.label = f"data node {node.config_id!r}"
        self.folder = catalogue.node_folder(node.id)
        self.path = edit_log.own_path(catalogue, node)
        self.is_external = sql.is_external(node.fields)
        self.is_elsewhere = self.is_external or any(map(is_url, node.fields["default_path"]))

    @cached_property
    def properties(self) -> dict[str, Any]:
        return pickling.unpacked(self.node.fields["properties"], self.catalogue.project)

    @cached_property
    def format(self) -> str:
        storage_type = self.node.fields["storage_type"]
        if storage_type != sql.STORAGE_TYPE and formats.named(storage_type) is None:  # one of the project's own
            project_code.import_all(self.node.fields["homes"], self.catalogue.project)
            if formats.named(storage_type) is None:
                raise UsageError(f"the format {storage_type!r} is unknown here. Import the module that registers it.")
        return reading.format_of(storage_type)

    @property
    def destination(self) -> secret_values.Destination:
        marked = self.properties.get("secret")
        return secret_values.Destination(self.node.config_id, self.format, marked, self.catalogue.project)

    def has_own_data(self) -> bool:
        return edit_log.has_own_data(self.catalogue, self.node) and (not self.is_external or self._own_table().exists())

    def start(self) -> Target | None:
        paths = edit_log.start_paths(self.catalogue, self.node)
        if not paths:
            return None
        config = formats.named(self.properties.get("default_format") or "") or TargetConfig()
        found = formats.detect(paths[0], config)[0]
        is_told = found and (self.format == "pickle" or {found.name, self.format} <= reading.TABLE_FORMATS)
        name = found.name if found and is_told else self.format
        return Target(paths, config._replace(format=name, load_options={name: reading.load_options(self.properties)}))

    def missing(self) -> str | None:
        """Why there is nothing to read; None if there is something."""
        if self.has_own_data():
            return None
        if start := self.start():
            shown = redact(", ".join(self.node.fields["default_path"]))
            return None if start.exists() else f"has not been written, and its default_path {shown} does not exist"
        if self.is_external:
            table = self._named_table()
            return None if table.exists() else f"has not been written, and there is no table {table.name!r}"
        return "has not been written"

    def source(self, *, will_be_written: bool = False) -> tuple[Target | None, reading.Recipe]:
        """What to give `reading.read`."""
        project_code.import_all(self.node.fields.get("value_homes", {}), self.catalogue.project)
        recipe = reading.Recipe(self.format in reading.TABLE_FORMATS, self.properties.get("exposed_type"))
        if not (will_be_written or self.has_own_data()):
            if start := self.start():
                is_table = start.config.format in reading.TABLE_FORMATS or tables.is_table_type(recipe.exposed_type)
                return start, recipe._replace(is_table=is_table)
            return None, recipe._replace(table=self._named_table())
        if self.format == sql.STORAGE_TYPE:
            return None, recipe._replace(table=self._own_table())
        dates = self.node.fields.get("date_columns", [])
        return self._file(self.path), recipe._replace(has_exact_copy=self.format in reading.LOSSY_FORMATS, dates=dates)

    def read(self, columns: list[str] | None = None, filters: filtering.Filters | None = None) -> Any:
        with self.explained("read"):
            if problem := self.missing():
                raise UsageError(f"it {problem}. Write it, or submit the scenario that computes it.")
            return reading.read(*self.source(), columns, filters)

    def write(self, value: Any, edit: EditFields, *, made: str | None = None) -> None:
        """`edit` has at least the source. `made` identifies the computation that gave the value."""
        scripts.stop_if_importing()
        if edit["source"] != edit_log.JOB:  # the run has screened those
            value = secret_values.screened(self.destination, value)
        draft = os.path.join(self.folder, f".draft-{os.urandom(8).hex()}")
        with self.explained("write"), self.catalogue.holding([os.path.basename(draft)]):
            if isinstance(value, Chunks):
                value = tables.concatenate(list(value))
            elif tables.type_name(type(value)) == "polars.LazyFrame":
                value = value.collect()
            if self.format in reading.TABLE_FORMATS:
                value = filtering.as_frame(value)
            edit = edit | summary(value)
            facts: EntityFields = {"made": made} if made else {}
            if self.format in ("csv", "tsv"):
                facts |= reading.column_kinds(value)
            try:
                make_folder(self.folder)
                os.mkdir(draft)  # not synced: only the files that leave it have to last
                homes, checksum = self._fill(draft, value)
                self._before_replacing(homes, is_computed=made is not None)
                with self.catalogue.writing():
                    self.catalogue.update(self.node.id, **facts)  # fails if it was deleted meanwhile
                    self._note_outside_edit()
                    edit |= self._put_in_place(draft, value, checksum)
                    self.catalogue.add_edit(self.node.id, {**edit, "time": time.time()})
            finally:
                remove_tree(draft)
            self._tidy()

    def notice_changes(self) -> None:
        """Record a change in a database or at a URL. Only its content shows one, so this may read all of it."""
        if not self.is_elsewhere or scripts.is_importing() or not os.access(self.catalogue.path, os.W_OK):
            return
        with self.explained("read"):
            if not self.has_own_data():
                if self.missing() is None:
                    self._note_start()
            elif self.is_external and self._table_edit(self.catalogue.edits(self.node.id, newest=1)[0]):
                with self.catalogue.writing():  # a write may have been between its table and its record
                    self._note_outside_edit()

    def remove(self) -> None:
        """Its own copy only: never what it started from."""
        remove_tree(self.folder)
        if self.is_external and (table := self._own_table()) != self._named_table():
            table.drop()

    @contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except (DbndError, TargetError, ValueError, TypeError) as error:
            raise UsageError(redact(f"cannot {verb} {self.label}: {error}")) from error
        except OSError as error:
            advice = "Check that the disk has room and that you may write there."
            raise StoreError(f"cannot {verb} {self.label} in {self.folder}: {error.strerror}. {advice}") from error

    @property
    def _is_written_in_place(self) -> bool:
        """Databases and keyed tables replace their content atomically themselves."""
        return self.is_external or self.format == "sharded"

    def _file(self, path: str) -> Target:
        config = formats.named(self.node.fields["storage_type"])
        assert config is not None
        # Options for reading describe the default_path, unless the node is told how to write the same kind of file.
        loading = reading.load_options(self.properties) if "save_options" in self.properties else {}
        if texts := self.node.fields.get("text_columns"):
            loading.setdefault("dtype", dict.fromkeys(texts, "str"))
        saving = reading.save_options(self.format, self.properties)
        return Target([path], config._replace(load_options={self.format: loading}, save_options={self.format: saving}))

    def _named_table(self) -> sql.Table:
        fields = self.node.fields["table"]
        assert fields is not None
        table = sql.Table(**fields)
        return table._replace(database=table.database and self.catalogue.project.absolute(table.database))

    def _own_table(self, file: str | None = None) -> sql.Table:
        if not self.is_external:
            return sql.Table(self.properties.get("table_name", self.node.config_id), file or self.path)
        table = self._named_table()
        return table if self.node.fields["scope"] == "GLOBAL" else table.copy_for(self.node.id)

    def _fill(self, draft: str, value: Any) -> tuple[Homes, str]:
        """Gives the modules that the value needs, and the file's checksum."""
        homes: Homes = {}
        if self._is_written_in_place:
            return homes, ""
        file = os.path.join(draft, os.path.basename(self.path))
        if self.format == "pickle" or self.format in reading.LOSSY_FORMATS:
            try:
                content, homes = pickling.pickled(value, self.catalogue.project)
            except Exception as error:
                raise UsageError(f"a {type(value).__name__} cannot be stored ({error}). Give data.") from error
        if self.format == sql.STORAGE_TYPE:
            self._own_table(file).write(value)
        elif self.format == "pickle":
            with self._file(file).open("wb") as stream:
                stream.write(content)
        else:
            try:
                self._file(file).dump(value)
            except TargetError as error:
                raise UsageError(str(error).replace(slashed(file), os.path.basename(file))) from error
        checksum = edit_log.checksum_of(file)
        if self.format in reading.LOSSY_FORMATS:
            with open(reading.exact_path(file, checksum), "wb") as stream:
                stream.write(content)
        for entry in os.scandir(draft):
            sync_tree(entry.path)
        return homes, checksum

    def _before_replacing(self, homes: Homes, is_computed: bool) -> None:
        """Record what must hold even if we are killed between the file and its edit.

        A result left by such a crash looks like a hand edit, which the earlier computation would never replace.
        """
        if not homes and not is_computed:
            return
        fields = self.catalogue.row(self.node.id).fields
        known = fields.get("value_homes", {})
        if not homes.items() <= known.items():
            self.catalogue.update(self.node.id, value_homes={**known, **homes})
        if is_computed and fields.get("made"):
            self.catalogue.update(self.node.id, made=None)

    def _put_in_place(self, draft: str, value: Any, checksum: str) -> EditFields:
        if self.is_external:
            table = self._own_table()
            table.write(value, keeps_definition=table == self._named_table())
            return {"checksum": table.checksum()}
        if self._is_written_in_place:
            self._file(self.path).dump(value)
            last_file = edit_log.last_file(self.catalogue, self.node)
            return {"stamp": edit_log.stamp_of(last_file), "checksum": edit_log.checksum_of(last_file)}
        if self.format == sql.STORAGE_TYPE:
            self._own_table().settle()
        names = sorted(os.listdir(draft), key=lambda name: not name.startswith(".exact-"))
        for name in names:
            move(os.path.join(draft, name), os.path.join(self.folder, name))
        sync(self.folder)
        for name in set(os.listdir(self.folder)).difference(names):
            if name.startswith(".exact-"):
                remove(os.path.join(self.folder, name))
        return {"stamp": edit_log.stamp_of(self.path), "checksum": checksum}

    def _note_outside_edit(self) -> None:
        last = next(iter(self.catalogue.edits(self.node.id, newest=1)), None)
        outside = self._table_edit(last) if self.is_external else edit_log.unrecorded(self.catalogue, self.node, last)
        if outside:
            self.catalogue.add_edit(self.node.id, outside)

    def _table_edit(self, last: EditFields | None) -> EditFields | None:
        """The edit that explains what its own table holds, if `last` does not."""
        if last is None or not (table := self._own_table()).exists():
            return None
        checksum = table.checksum()
        if last.get("checksum", checksum) == checksum:
            return None
        return edit_log.outside_edit(max(table.changed_by(), last["time"] + 1e-6), checksum)

    def _note_start(self) -> None:
        start = self.start()
        if start and not start.is_local:
            with tempfile.TemporaryDirectory() as folder:
                parts = (start.pinned(folder) if start.has_tables else start).parts()
            checksum, date = " ".join(part.mark or streams.digest(part.path) for part in parts), time.time()
        elif not start and self.is_external:
            checksum, date = self._named_table().checksum(), self._named_table().changed_by()
        else:
            return
        seen = self.catalogue.row(self.node.id).fields.get("start_seen", {"time": 0})
        if seen.get("checksum") != (checksum := text_digest(checksum)):
            seen = {"time": max(date, seen["time"] + 1e-6), "checksum": checksum}
            self.catalogue.update(self.node.id, start_seen=seen)

    def _tidy(self) -> None:
        """Remove the drafts of writers that were killed."""
        with suppress(FileNotFoundError):
            for name in os.listdir(self.folder):
                if name.startswith(".draft-") and not self.catalogue.is_held(name):
                    remove_tree(os.path.join(self.folder, name))


def summary(value: object) -> EditFields:
    """What lists and the UI show of a value, as plain data."""
    try:
        digest = Hasher().digest(value)
    except Unhashable:
        digest = None
    table = preview(value)
    if table is None and isinstance(value, list) and value and all(type(row) is dict and row for row in value):
        table = preview(filtering.fields_of(value[:10]))
        table = table and {**table, "shape": [len(value), table["shape"][1]]}
    return {"text": redact(describe(value)), "preview": table, "digest": digest}

"""A data node: one value that belongs to a pipeline, a scenario, a cycle or the whole project."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, NoReturn

from dbnd_like.scenarios import edit_log, filtering, sql
from dbnd_like.scenarios.config import Scope, as_period
from dbnd_like.scenarios.edit_log import Edit
from dbnd_like.scenarios.entity import Computed
from dbnd_like.scenarios.filtering import JoinOperator
from dbnd_like.scenarios.storage import Storage
from targets import tables


class DataNode(Computed):
    @property
    def _storage(self) -> Storage:
        return Storage(self._catalogue, self._row)

    @property
    def scope(self) -> Scope:
        return Scope(self._row.fields["scope"])

    @property
    def storage_type(self) -> str:
        return self._row.fields["storage_type"]

    @property
    def cacheable(self) -> bool:
        return self._row.fields["cacheable"]

    @cacheable.setter
    def cacheable(self, cacheable: bool) -> None:
        self._catalogue.update(self.id, cacheable=bool(cacheable))

    @property
    def validity_period(self) -> timedelta | None:
        seconds = self._row.fields["validity_period"]
        return None if seconds is None else timedelta(seconds=seconds)

    @validity_period.setter
    def validity_period(self, given: timedelta | float | str | None) -> None:
        period = as_period(given, f"data node {self.config_id!r}")
        self._catalogue.update(self.id, validity_period=None if period is None else period.total_seconds())

    @property
    def is_written(self) -> bool:
        """Whether there is anything to read: a write, a result, or a default."""
        return self._storage.missing() is None

    @property
    def is_ready_for_reading(self) -> bool:
        return self.is_written and not self.edit_in_progress

    @property
    def edit_in_progress(self) -> bool:
        """Whether a task is computing this node, in any process."""
        return self._catalogue.is_held(edit_log.computing_lock(self._row.id))

    @property
    def last_edit_date(self) -> datetime | None:
        self._storage.notice_changes()
        edit = edit_log.latest(self._catalogue, self._row) if self.is_written else None
        return Edit.of(edit).date if edit else None

    @property
    def edits(self) -> list[Edit]:
        """Oldest first. Of several outside edits in a row, only the last is known."""
        self._storage.notice_changes()
        found = edit_log.edits(self._catalogue, self._row) if self.is_written else self._catalogue.edits(self.id)
        return list(map(Edit.of, found))

    @property
    def job_ids(self) -> list[str]:
        return [edit["job_id"] for edit in self._catalogue.edits(self._row.id, of_jobs=True)]

    @property
    def path(self) -> str | None:
        """The file that is read: the default_path until the first write, then its own. None for a database."""
        storage = self._storage
        if not storage.has_own_data() and (start := storage.start()):
            return start.path
        return None if storage.is_external else storage.path

    @property
    def table_name(self) -> str | None:
        """The SQL table that is read, if it is one."""
        storage = self._storage
        if storage.format != sql.STORAGE_TYPE:
            return None
        table = storage.source(will_be_written=not storage.is_external)[1].table
        return table.name if table else None

    def read(self) -> Any:
        """The value, as a copy of the caller's own."""
        return self._storage.read()

    def write(self, data: object, *, comment: str = "") -> None:
        """Replace the value. It is on the disk when this returns."""
        self._storage.write(data, {"source": edit_log.WRITE, "comment": str(comment)})

    def filter(self, operators: object, join_operator: JoinOperator = JoinOperator.AND) -> Any:
        """The rows that pass one `(field, value, Operator)`, or a list of them, in their order."""
        return self._storage.read(filters=filtering.as_filters(operators, join_operator))

    def __getitem__(self, key: Any) -> Any:
        """A column for a field, a frame for a list of fields, rows for a mask, and an item of anything else."""
        storage = self._storage
        is_fields = isinstance(key, list) and bool(key) and all(isinstance(one, str) for one in key)
        columns = key if is_fields else None
        if isinstance(key, str):
            columns = [key]
        if columns and storage.missing() is None and storage.source()[1].is_table:
            frame = storage.read(columns)
        else:
            value = storage.read()
            if isinstance(value, list | tuple) and columns is None and not isinstance(key, int | slice):
                return [row for row, is_kept in zip(value, key, strict=True) if is_kept]
            has_fields = isinstance(value, list | tuple) or (tables.is_table(value) and len(value.shape) == 2)
            if columns is None or not has_fields:
                return value[key]
            with storage.explained("read"):
                frame = filtering.select(value, columns, None)
        if is_fields:
            return frame
        return frame[key] if key in frame else frame.index.get_level_values(key).to_series()

    def __iter__(self) -> NoReturn:
        raise TypeError(f"cannot loop over the data node {self.config_id!r}. Loop over its read().")

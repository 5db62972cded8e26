"""A folder or URL that holds keyed tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from targets.errors import closest
from targets.sharded import columns
from targets.sharded.directories import directory_at
from targets.sharded.errors import MissingTableError, TableError
from targets.sharded.folder import Location, TableFolder
from targets.sharded.format import as_hinted
from targets.sharded.manifest import Manifest
from targets.tables.selection import Selection

EXTENSION = ".sharded"
_LONGEST_FILE_NAME = 255


@attrs.frozen
class TableInfo:
    name: str
    rows: int
    columns: dict[str, type]  # the type of each column's values in a record
    shard_key: list[str]
    shards: int
    replicated: bool
    workers: list[str]
    size: int  # bytes


class Database:
    """The tables in a folder or under a URL, each in `NAME.sharded/`. Making one touches nothing."""

    def __init__(self, path_or_url: Location) -> None:
        self._directory = directory_at(path_or_url)

    @property
    def path(self) -> str:
        return self._directory.path

    def __repr__(self) -> str:
        return f"Database({str(self._directory)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path,)

    def __fingerprint__(self) -> str:
        return self.path

    def __contains__(self, name: str) -> bool:
        return self.folder(name).mark() is not None

    def write_table(
        self,
        name: str,
        frame: object,
        shard_key: str | Sequence[str] | None = None,
        shards: int | None = None,
        replicated: bool = False,
        workers: Sequence[Location] | None = None,
    ) -> None:
        """Create or replace a table in one step. It is on disk when this returns; readers go on meanwhile.

        `frame` is a pandas or polars frame, an Arrow table or a list of records. `shards` defaults to one for every
        32 MiB. With `workers`, the shards are dealt out to those folders or URLs. A replicated table is kept whole.
        """
        self.folder(name).write(frame, shard_key, shards, replicated, workers)

    def read_table(self, name: str, hint: object = None) -> Any:
        """The whole table in its first order: a DataFrame, unless `hint` is an Arrow, polars or list type."""
        self.manifest(name)
        return as_hinted(self.folder(name).read(), hint, Selection())

    def drop_table(self, name: str) -> None:
        if name not in self:
            raise self._missing(name)
        self.folder(name).drop()

    def table_names(self) -> list[str]:
        try:
            entries = self._directory.names()
        except (FileNotFoundError, NotADirectoryError):
            return []
        names = {entry.removesuffix(EXTENSION) for entry in entries if entry.endswith(EXTENSION)}
        return sorted(name for name in names if _is_name(name) and name in self)

    def describe(self, name: str) -> TableInfo:
        manifest = self.manifest(name)
        return TableInfo(
            name=name,
            rows=sum(file.rows for file in manifest.shards),
            columns={field.name: columns.python_type(field) for field in columns.record_fields(manifest.schema)},
            shard_key=list(manifest.key),
            shards=len(manifest.shards),
            replicated=manifest.replicated,
            workers=list(manifest.workers),
            size=sum(file.size for file in manifest.shards),
        )

    def folder(self, name: str) -> TableFolder:
        if not _is_name(name):
            raise TableError(f"{name!r} cannot name a table. Use short, printable text with no slash or leading dot.")
        return TableFolder(self._directory.child(name + EXTENSION))

    def manifest(self, name: str) -> Manifest:
        try:
            return self.folder(name).manifest()[1]
        except MissingTableError:
            raise self._missing(name) from None

    def _missing(self, name: str) -> MissingTableError:
        try:
            others = self.table_names()
        except TableError:  # a server that lists nothing
            others = []
        advice = closest(name, others) if others else "Check the path, or write the table first."
        return MissingTableError(f"{self._directory} has no table {name!r}. {advice}")


def _is_name(name: object) -> bool:
    if not isinstance(name, str) or not name.isprintable() or len((name + EXTENSION).encode()) > _LONGEST_FILE_NAME:
        return False
    return name[:1] not in "." and not {"/", "\\"} & set(name)

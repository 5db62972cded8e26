"""Records by key, from whichever version of a table is current."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, overload

from targets.errors import closest
from targets.sharded import columns, records
from targets.sharded.database import Database
from targets.sharded.errors import BadLookupError, DamagedTableError, TableError
from targets.sharded.folder import Location, log, worker_directories
from targets.sharded.search import Key, Search

R = TypeVar("R")
T = TypeVar("T")


class _Version(NamedTuple):
    mark: bytes
    search: Search
    search_by: Callable[[tuple[str, ...]], Search]

    def search_for(self, key: object) -> Search:
        """A table that has no key is searched by whichever columns a dict names."""
        if self.search.names or not (isinstance(key, Mapping) and key):
            return self.search
        return self.search_by(tuple(sorted(key, key=str)))


class RecordRetriever(Generic[R]):
    """Looks up a table's records by shard key. Keep one, and share it between threads.

    Records are dicts, or instances of `record_type`: an attrs class or dataclass with a field for each column.
    `workers` lists folders or URLs that hold the shards, if not those that the table was written to;
    `is_table_replicated` sets them aside for the database's own copy.
    Every call checks whether the table was replaced, unless the last check is under `max_staleness` seconds old.
    """

    @overload
    def __init__(
        self: RecordRetriever[dict[str, Any]],
        db: Database | Location,
        table_name: str,
        record_type: None = None,
        workers: Sequence[Location] | None = None,
        is_table_replicated: bool = False,
        *,
        max_staleness: float = 0,
    ) -> None: ...
    @overload
    def __init__(
        self,
        db: Database | Location,
        table_name: str,
        record_type: type[R],
        workers: Sequence[Location] | None = None,
        is_table_replicated: bool = False,
        *,
        max_staleness: float = 0,
    ) -> None: ...
    @overload
    def __init__(
        self,
        *,
        gpudb: Database | Location,
        table_name: str,
        record_type: type[R] | None = None,
        workers: Sequence[Location] | None = None,
        is_table_replicated: bool = False,
        max_staleness: float = 0,
    ) -> None: ...
    def __init__(
        self,
        db: Database | Location | None = None,
        table_name: str | None = None,
        record_type: type[R] | None = None,
        workers: Sequence[Location] | None = None,
        is_table_replicated: bool = False,
        *,
        max_staleness: float = 0,
        gpudb: Database | Location | None = None,
    ) -> None:
        if db is not None and gpudb is not None:
            raise TypeError("RecordRetriever got both db and gpudb, which are two names for one argument")
        db = gpudb if db is None else db
        if db is None:
            raise TableError("None is no place for tables. Give a Database, the path of a folder, or a URL.")
        if table_name is None:
            raise TypeError("RecordRetriever needs a table_name")
        if not isinstance(max_staleness, int | float) or not max_staleness >= 0:
            raise BadLookupError(f"max_staleness is {max_staleness!r}. Give a number of seconds, 0 or more.")
        self.db = db if isinstance(db, Database) else Database(db)
        self.table_name = table_name
        self.record_type = record_type
        self._workers = [] if is_table_replicated else worker_directories(workers)
        self._max_staleness = max_staleness
        self._folder = self.db.folder(table_name)
        self.db.manifest(table_name)  # for its suggestion, if there is no such table
        self._trusted_until = time.monotonic() + max_staleness
        self._version = self._load()

    def __repr__(self) -> str:
        return f"RecordRetriever({self.db!r}, {self.table_name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        workers = [worker.path for worker in self._workers]
        return _restored, (self.db, self.table_name, self.record_type, workers, self._max_staleness)

    def __fingerprint__(self) -> tuple[Any, ...]:
        return self._current().mark, self.record_type

    def set_logger_level(self, log_level: int | str) -> None:
        """Set the level of the logger `targets.sharded`: INFO reports opened shards, and DEBUG every lookup."""
        levels = logging.getLevelNamesMapping()
        level = levels.get(log_level.upper()) if isinstance(log_level, str) else log_level
        if not isinstance(level, int):
            raise BadLookupError(f"{log_level!r} is not a log level. {closest(str(log_level), levels)}")
        log.setLevel(level)
        if not log.hasHandlers():
            log.addHandler(logging.StreamHandler())

    def get_records_by_key(
        self, key_values: Key, expression: str = "", options: Mapping[str, object] | None = None
    ) -> list[R]:
        """The records of one key, which is a list in key order or a dict; `[]` if there are none.

        `expression` is a SQL condition on those records. `options` may have `sort_by`, `sort_order` and `limit`.
        """
        if expression and isinstance(key_values, list | tuple | Mapping):  # `one` refuses any other key
            return self.get_records_by_keys([key_values], expression, options)[0]
        found = self._answer(lambda version: version.search_for(key_values).one(key_values, options))
        log.debug("%s: %d records for one key", self.table_name, len(found))
        return found

    def get_records_by_keys(
        self, keys: Iterable[object], expression: str = "", options: Mapping[str, object] | None = None
    ) -> list[list[R]]:
        """For each key, what `get_records_by_key` gives. All come from the same version of the table.

        For a key of one column, `keys` may be its plain values, such as a list of numbers or a Series.
        """
        if isinstance(keys, str | bytes | Mapping) or not isinstance(keys, Iterable):
            raise BadLookupError(f"keys is {keys!r:.80}. Give a list of keys, each a list or a dict.")
        if not isinstance(expression or "", str):
            raise BadLookupError(f"expression is {expression!r:.80}. Give a SQL condition as text.")
        if hasattr(keys, "columns"):  # a frame would be taken for the names of its columns
            raise BadLookupError("keys is a table. Give one of its columns, or its rows as lists or dicts.")
        is_array = getattr(getattr(keys, "dtype", None), "kind", None) in ("i", "u", "O", "U")
        batch = keys.tolist() if is_array and hasattr(keys, "tolist") else list(keys)
        condition = (expression or "").strip()
        first = batch[0] if batch else None
        found = self._answer(lambda version: version.search_for(first).many(batch, condition, options))
        log.debug("%s: looked up %d keys", self.table_name, len(batch))
        return found

    def shard_of(self, key_values: Key) -> int:
        """The number of the shard that owns a key."""
        return self._current().search_for(key_values).shard_of(key_values)

    def _answer(self, ask: Callable[[_Version], T]) -> T:
        try:
            return ask(self._current())
        except DamagedTableError:
            return self._folder.consistently(lambda: ask(self._checked()))
        except BadLookupError as error:
            raise BadLookupError(f"{self.table_name}: {error}") from None

    def _current(self) -> _Version:
        if not self._max_staleness:
            return self._checked()
        if (now := time.monotonic()) >= self._trusted_until:
            self._checked()
            self._trusted_until = now + self._max_staleness
        return self._version

    def _checked(self) -> _Version:
        version = self._version
        if self._folder.mark() != version.mark:
            version = self._version = self._load()
            log.info("%s was replaced", self.table_name)
        return version

    def _load(self) -> _Version:
        folder, workers = self._folder, self._workers
        mark, manifest = folder.manifest()
        fields = columns.record_fields(manifest.schema)
        make = records.record_maker(fields, self.record_type)
        search = Search(
            fields,
            manifest.key,
            len(manifest.shards),
            lambda number: folder.open_shard(manifest, number, workers),
            make,
        )
        return _Version(mark, search, lru_cache(4)(search.by))


def _restored(db: Database, name: str, record_type: Any, workers: list[str], seconds: float) -> RecordRetriever[object]:
    return RecordRetriever(db, name, record_type, workers, max_staleness=seconds)

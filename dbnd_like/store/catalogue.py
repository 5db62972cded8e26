"""The SQLite file: its schema and format version, and recovery from damage.

A commit goes to the write-ahead log, and so survives the death of the process without waiting for the disk. Only moving
the log into the file waits, to survive a power cut; two rules keep that off the path of most runs. A short log is left
for the next run to go on with, and a file that was made a moment ago has nothing to lose.

The log's index is shared memory, which only a local disk gives. Anywhere else the file has a rollback journal instead.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from xxhash import xxh3_64_hexdigest

from dbnd_like.errors import StoreError
from dbnd_like.store.sqlite_locks import TURN, WAIT_SECONDS, LogClaim
from targets.fs.locks import Locks
from targets.system import NoLocks, is_on_local_disk

Row = Sequence[object]
FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE records (key TEXT, variant TEXT, created REAL, checksum TEXT, body TEXT, PRIMARY KEY (key, variant));
CREATE TABLE memo (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE exports (
    path TEXT PRIMARY KEY, digest TEXT, recipe TEXT, run_id TEXT, job TEXT, key TEXT
) WITHOUT ROWID;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, name TEXT, status TEXT, started REAL, updated REAL, counts TEXT
);
CREATE TABLE run_parts (number INTEGER PRIMARY KEY, run TEXT, kind TEXT, checksum TEXT, body TEXT);
CREATE INDEX parts_of_run ON run_parts (run);
CREATE TABLE details (name TEXT PRIMARY KEY, checksum TEXT, body TEXT);
CREATE TABLE metrics (
    name TEXT, call TEXT, run TEXT, item TEXT, value TEXT, PRIMARY KEY (run, name, call, item)
) WITHOUT ROWID;
CREATE TABLE usage (bytes INTEGER);
INSERT INTO usage VALUES (0);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SHORT_LOG_BYTES = 1 << 20
_NEW_FILE_SECONDS = 2.0
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_SCHEMA")  # a table that is gone is an ERROR


class Catalogue:
    """Safe across threads. It also serves as the `Memo`, whose entries are written in batches."""

    def __init__(self, path: str, locks: Locks) -> None:
        self.path = path
        self._locks = locks
        self._guard = threading.RLock()
        self._memo: dict[str, str | None] = {}
        self._unsaved: dict[str, str] = {}
        self._uncounted = 0
        self._inode = 0
        self._log: LogClaim | None = None
        self._new_until = 0.0  # until when the file counts as new
        try:
            self._connect()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            self._recover(error)

    def execute(self, sql: str, parameters: Row = ()) -> list[Any]:
        with self._guard:
            if self._log and sql.startswith("SELECT"):  # with a log, a reader is in nobody's way
                try:
                    return self._connection.execute(sql, parameters).fetchall()
                except (sqlite3.DatabaseError, UnicodeError):
                    pass  # it is damage only if it also fails in its turn
            try:
                return self._execute(sql, parameters)
            except UnicodeEncodeError:
                return self.execute(sql, storable(parameters))
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                self._recover(error)
                return self._execute(sql, parameters)

    def _execute(self, sql: str, parameters: Row) -> list[Any]:
        with self._turn():
            return self._connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Row]) -> None:
        """All the rows, in one transaction."""
        self.transact({sql: rows})

    def transact(self, steps: Mapping[str, Sequence[Row]]) -> None:
        """Several statements, each with its rows, in one transaction."""
        with self._guard:
            try:
                self._commit(steps)
            except UnicodeEncodeError:
                self.transact({sql: list(map(storable, rows)) for sql, rows in steps.items()})
            except sqlite3.DatabaseError as error:
                self._recover(error)
                self._commit(steps)

    def _commit(self, steps: Mapping[str, Sequence[Row]]) -> None:
        if 0 < self._new_until < time.monotonic():
            self._new_until = 0.0
            self._connection.execute("PRAGMA synchronous = NORMAL")
        with self._turn(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            for sql, rows in steps.items():
                self._connection.executemany(sql, rows)

    def shrink(self) -> None:
        """Give free pages, and the log's room, back to the disk."""
        with self._guard, suppress(sqlite3.Error):  # it takes room for a copy; without that, the pages are used again
            free, total = (self.execute(f"PRAGMA {name}")[0][0] for name in ("freelist_count", "page_count"))
            if free > total / 10:
                self._execute("VACUUM", ())
            # It keeps all writers out while it waits for a reader.
            with self._turn(), closing(sqlite3.connect(self.path, timeout=0.2)) as impatient:
                impatient.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def recall(self, name: str) -> str | None:
        if name not in self._memo:
            self._memo[name] = memo_value(name, self.execute("SELECT value FROM memo WHERE name = ?", (name,)))
        return self._memo[name]

    def remember(self, name: str, value: str) -> None:
        with self._guard:
            self._memo[name] = self._unsaved[name] = value

    def count(self, size: int) -> None:
        """Add to the store's usage a file that no run's history will."""
        with self._guard:
            self._uncounted += size

    def flush(self) -> None:
        with self._guard, suppress(StoreError):  # the memo only saves time
            if self._uncounted:
                self.execute("UPDATE usage SET bytes = bytes + ?", (self._uncounted,))
                self._uncounted = 0
            unsaved, self._unsaved = self._unsaved, {}
            if unsaved:
                rows = [(name, f"{value}#{checksum_of(name + value)}") for name, value in unsaved.items()]
                self.execute_many("INSERT OR REPLACE INTO memo VALUES (?, ?)", rows)

    def close(self) -> None:
        with self._guard:
            self.flush()
            try:
                # The last connection to close moves the log into the file, unless a claim is in its way.
                with suppress(OSError, StoreError):
                    is_short = 0 < os.path.getsize(f"{self.path}-wal") < _SHORT_LOG_BYTES
                    if self._log and (self._new_until or not is_short):
                        with self._turn():
                            self._log.allow_removal()
                            self._disconnect()
            finally:
                self._disconnect()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._locks.release(TURN)  # in case Ctrl-C came just as it was taken
        try:
            with self._locks.hold(TURN, timeout=WAIT_SECONDS):
                yield
        except TimeoutError as error:
            raise StoreError(f"cannot use {self.path}: {error}. Let that process go on, or end it.") from None
        except NoLocks as error:
            raise StoreError(
                f"cannot use {self.path}: {error.strerror}. Give --store a folder on a local disk."
            ) from None

    def _connect(self) -> None:
        with self._turn():
            self._connection = connection = sqlite3.connect(
                self.path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._inode = os.stat(self.path).st_ino
            self._new_until = 0.0
            is_local = is_on_local_disk(self.path)
            if check_version(connection, self.path):
                connection.execute("PRAGMA synchronous = NORMAL")
                if not is_local:
                    with suppress(sqlite3.OperationalError):  # its log is in use, by a machine to which it is local
                        connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
                    connection.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")
            else:
                journal = "WAL" if is_local else "DELETE"
                connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {journal}; {_SCHEMA}")
                self._new_until = time.monotonic() + _NEW_FILE_SECONDS
            # Keys are random, so a long run touches pages all over the file: keep more of them, and move them seldom.
            connection.executescript(
                "PRAGMA cache_size = -64000; PRAGMA wal_autocheckpoint = 16000; PRAGMA journal_size_limit = 4000000"
            )
            self._log = _claim_log(connection, self.path)

    def _disconnect(self) -> None:
        self._connection.close()
        log, self._log = self._log, None
        if log:
            log.close()

    def _recover(self, error: Exception) -> None:
        """Set a damaged file aside and start anew: all that it held can be computed again."""
        if isinstance(error, sqlite3.ProgrammingError):
            raise error
        if not getattr(error, "sqlite_errorname", _DAMAGE[0]).startswith(_DAMAGE):  # text that is no UTF-8 has none
            advice = "Check that the disk has room and that you may write there."
            raise StoreError(f"cannot use {self.path}: {error}. {advice}") from error
        with self._turn():
            self._disconnect()
            if os.path.exists(self.path) and os.stat(self.path).st_ino == self._inode:
                for ending in ("-wal", "-shm", "-journal", ""):
                    with suppress(FileNotFoundError):
                        os.replace(self.path + ending, f"{self.path}.damaged{ending}")
        self._connect()


class ReadOnlyCatalogue:
    """A connection that changes nothing and creates no store."""

    def __init__(self, path: str) -> None:
        self._folder = os.path.dirname(path)
        self._log: LogClaim | None = None
        # Even a reader must create the log's files, where there are none, and undo a commit that was cut short.
        is_sealed = not os.access(self._folder, os.W_OK) and not os.path.exists(f"{path}-wal")
        mode = "rw" if os.path.exists(f"{path}-journal") and not is_sealed else "ro"
        address = f"file:%{os.fsencode(path).hex('%')}?mode={mode}&immutable={is_sealed:d}"
        self._connection = sqlite3.connect(address, uri=True, timeout=WAIT_SECONDS, check_same_thread=False)

    @classmethod
    def open(cls, path: str) -> ReadOnlyCatalogue | None:
        """None if there is no such file, or a first run is still setting it up."""
        if not os.path.exists(path):
            return None
        reader, is_ready = cls(path), False
        try:
            with nullcontext() if os.path.exists(f"{path}-wal") else reader._between_writes():
                if is_ready := check_version(reader._connection, path):
                    reader._log = _claim_log(reader._connection, path)
        finally:
            if not is_ready:
                reader.close()
        return reader if is_ready else None

    def query(self, sql: str, parameters: Row) -> list[Any]:
        with nullcontext() if self._log else self._between_writes():
            return self._connection.execute(sql, parameters).fetchall()

    def close(self) -> None:
        self._connection.close()
        if self._log:
            self._log.close()

    @contextmanager
    def _between_writes(self) -> Iterator[None]:
        with (
            Locks(f"{self._folder}/locks", read_only=True) as locks,
            locks.hold(TURN, shared=True, timeout=WAIT_SECONDS),
        ):
            yield


def is_shared_folder(location: str) -> bool:
    """Whether a folder that is given as the store is to hold plain files only, and no catalogue."""
    if os.path.exists(f"{location}/catalogue.sqlite") and not os.path.exists(f"{location}/dbnd-store.json"):
        return False
    return not is_on_local_disk(location)


def _claim_log(connection: sqlite3.Connection, path: str) -> LogClaim | None:
    return LogClaim(path) if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal" else None


def check_version(connection: sqlite3.Connection, path: str) -> bool:
    """Whether the file has been set up. Raises StoreError if a later release did that."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if FORMAT_VERSION < version < 1000:  # anything wilder is damage
        connection.close()
        raise StoreError(
            f"{os.path.dirname(path)} was written by a newer dbnd_like (format {version}). "
            "Upgrade, or use another store."
        )
    return version == FORMAT_VERSION


def checksum_of(text: str) -> str:
    return xxh3_64_hexdigest(text.encode("utf-8", "surrogatepass"))


def memo_value(name: str, rows: Sequence[Row]) -> str | None:
    """The value in the row that was selected for a name, if there is one and it is sound."""
    value, _, checksum = str(rows[0][0] if rows else "").rpartition("#")
    return value if checksum == checksum_of(name + value) else None


def storable(row: Row) -> Row:
    """SQLite takes no text that is not Unicode, as the name of a file may be."""
    return [one.encode(errors="backslashreplace").decode() if isinstance(one, str) else one for one in row]

"""The SQLite file: its schema and format version, and recovery from damage.

A commit goes to the write-ahead log, and so survives the death of the process without waiting for the disk. Only moving
the log into the file waits, to survive a power cut; two rules keep that off the path of most runs. A short log is left
for the next run to go on with, and a file that was made a moment ago has nothing to lose.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from xxhash import xxh3_64_hexdigest

from dbnd_like.errors import StoreError
from dbnd_like.store.locks import Locks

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
_WAIT_SECONDS = 60


class Catalogue:
    """Safe across threads. It also serves as the `Memo`, whose entries are written in batches."""

    def __init__(self, path: str, locks: Locks) -> None:
        self.path = path
        self._locks = locks
        self._guard = threading.RLock()
        self._memo: dict[str, str | None] = {}
        self._unsaved: dict[str, str] = {}
        self._inode = 0
        self._new_until = 0.0  # until when the file counts as new
        try:
            self._connect()
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            self._recover(error)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._guard:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except UnicodeEncodeError:
                return self.execute(sql, storable(parameters))
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                self._recover(error)
                return self._connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """All the rows, in one transaction."""
        self.transact({sql: rows})

    def transact(self, steps: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        """Several statements, each with its rows, in one transaction."""
        with self._guard:
            try:
                self._commit(steps)
            except UnicodeEncodeError:
                self.transact({sql: list(map(storable, rows)) for sql, rows in steps.items()})
            except sqlite3.DatabaseError as error:
                self._recover(error)
                self._commit(steps)

    def _commit(self, steps: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        if 0 < self._new_until < time.monotonic():
            self._new_until = 0.0
            self._connection.execute("PRAGMA synchronous = NORMAL")
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            for sql, rows in steps.items():
                self._connection.executemany(sql, rows)

    def shrink(self) -> None:
        """Give free pages, and the log's room, back to the disk."""
        with self._guard, suppress(sqlite3.Error):  # it takes room for a copy; without that, the pages are used again
            free, total = (self.execute(f"PRAGMA {name}")[0][0] for name in ("freelist_count", "page_count"))
            if free > total / 10:
                self._connection.execute("VACUUM")
            # It keeps all writers out while it waits for a reader.
            with closing(sqlite3.connect(self.path, timeout=0.2)) as impatient:
                impatient.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def recall(self, name: str) -> str | None:
        if name not in self._memo:
            rows = self.execute("SELECT value FROM memo WHERE name = ?", (name,))
            value, _, checksum = str(rows[0][0] if rows else "").rpartition("#")
            self._memo[name] = value if checksum == checksum_of(name + value) else None
        return self._memo[name]

    def remember(self, name: str, value: str) -> None:
        with self._guard:
            self._memo[name] = self._unsaved[name] = value

    def flush(self) -> None:
        with self._guard, suppress(StoreError):  # the memo only saves time
            unsaved, self._unsaved = self._unsaved, {}
            if unsaved:
                rows = [(name, f"{value}#{checksum_of(name + value)}") for name, value in unsaved.items()]
                self.execute_many("INSERT OR REPLACE INTO memo VALUES (?, ?)", rows)

    def close(self) -> None:
        with self._guard:
            self.flush()
            with ExitStack() as stack:
                # The last connection to close moves the log, unless it may only read.
                with suppress(OSError, sqlite3.Error):
                    if not self._new_until and 0 < os.path.getsize(f"{self.path}-wal") < _SHORT_LOG_BYTES:
                        stack.enter_context(closing(connect_read_only(self.path))).execute("PRAGMA user_version")
                self._connection.close()

    def _connect(self) -> None:
        # SQLite does not wait for others when it switches to WAL, so first runs take turns.
        with self._locks.setting_up():
            self._connection = sqlite3.connect(
                self.path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._inode = os.stat(self.path).st_ino
            self._new_until = 0.0
            if check_version(self._connection, self.path):
                self._connection.execute("PRAGMA synchronous = NORMAL")
            else:
                self._connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {_SCHEMA}")
                self._new_until = time.monotonic() + _NEW_FILE_SECONDS
            # Keys are random, so a long run touches pages all over the file: keep more of them, and move them seldom.
            self._connection.executescript(
                "PRAGMA cache_size = -64000; PRAGMA wal_autocheckpoint = 16000; PRAGMA journal_size_limit = 4000000"
            )

    def _recover(self, error: Exception) -> None:
        """Set a damaged file aside and start anew: all that it held can be computed again."""
        if isinstance(error, sqlite3.ProgrammingError):
            raise error
        if not getattr(error, "sqlite_errorname", _DAMAGE[0]).startswith(_DAMAGE):  # text that is no UTF-8 has none
            advice = "Check that the disk has room and that you may write there."
            raise StoreError(f"cannot use {self.path}: {error}. {advice}") from error
        with self._locks.setting_up():
            self._connection.close()
            if os.path.exists(self.path) and os.stat(self.path).st_ino == self._inode:
                for ending in ("-wal", "-shm", ""):
                    with suppress(FileNotFoundError):
                        os.replace(self.path + ending, f"{self.path}.damaged{ending}")
        self._connect()


def connect_read_only(path: str) -> sqlite3.Connection:
    escaped = os.fsencode(path).hex("%")
    # Even a reader must create the log's files, where there are none.
    is_sealed = not os.access(os.path.dirname(path), os.W_OK) and not os.path.exists(f"{path}-wal")
    return sqlite3.connect(
        f"file:%{escaped}?mode=ro&immutable={is_sealed:d}", uri=True, timeout=_WAIT_SECONDS, check_same_thread=False
    )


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


def storable(row: Sequence[Any]) -> list[Any]:
    """SQLite takes no text that is not Unicode, as the name of a file may be."""
    return [one.encode(errors="backslashreplace").decode() if isinstance(one, str) else one for one in row]

"""The SQLite file that lists entities and edits. Unlike the cache's, it is synced, and is never set aside.

It has a rollback journal, not a WAL: reading then creates no files, and a copy of the one file is complete.
"""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from dbnd_like.errors import StoreError, UsageError
from dbnd_like.project.root import Project
from dbnd_like.scenarios import scripts
from dbnd_like.scenarios.stored_fields import EditFields, EntityFields
from targets import system
from targets.fs.atomic import make_folder
from targets.fs.locks import Locks, wait_until

FORMAT_VERSION = 1
SCENARIO, PIPELINE, TASK, NODE, CYCLE = "SCENARIO", "PIPELINE", "TASK", "DATANODE", "CYCLE"
_SCHEMA = (
    "CREATE TABLE entities (position INTEGER PRIMARY KEY, id TEXT UNIQUE, kind TEXT, config_id TEXT, parent_id TEXT,"
    " fields TEXT)",
    "CREATE INDEX by_parent ON entities (parent_id, kind, config_id)",
    "CREATE TABLE edits (position INTEGER PRIMARY KEY, node_id TEXT, job_id TEXT, fields TEXT)",
    "CREATE INDEX by_node ON edits (node_id)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_LONGEST_WAIT_SECONDS = 600


class EntityRow(NamedTuple):
    id: str
    kind: str
    config_id: str
    parent_id: str | None
    fields: EntityFields


class _Sessions(threading.local):
    def __init__(self) -> None:
        self.sessions: dict[str, sqlite3.Connection] = {}  # the transactions under way, by file
        self.spare: dict[str, list[sqlite3.Connection]] = {}  # between the reads of a `connected` block
        self.has_tables: dict[str, bool] = {}  # as each of them found it


_thread = _Sessions()
system.on_fork(after_in_child=lambda: _thread.spare.clear())


def new_id(kind: str, config_id: str) -> str:
    return f"{kind}_{config_id}_{os.urandom(6).hex()}"


@contextmanager
def _between_commits(locks: Locks) -> Iterator[None]:
    wait_until(lambda: not locks.is_held("committing"))  # or new readers could keep a writer waiting for ever
    with locks.hold("pages", shared=True):
        yield


@contextmanager
def _without_readers(locks: Locks) -> Iterator[None]:
    with locks.hold("committing"), locks.hold("pages"):
        yield


class EntityCatalogue:
    """Holds nothing open itself, so it is safe across threads and processes. Only `writing` creates anything."""

    def __init__(self, project: Project | None = None) -> None:
        self.project = project or Project.find()
        self.folder = os.path.join(self.project.data_folder, "scenarios")
        self.path = os.path.join(self.folder, "catalogue.sqlite")

    def node_folder(self, node_id: str) -> str:
        return os.path.join(self.folder, "nodes", node_id)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, with no other writer. It is on the disk when the block ends."""
        scripts.stop_if_importing()
        if self.path in _thread.sessions:
            yield
            return
        with self._explained(OSError):
            make_folder(self.folder)
        with self._session("IMMEDIATE") as connection:
            if not _thread.has_tables[self.path]:
                for statement in _SCHEMA:
                    connection.execute(statement)
                _thread.has_tables[self.path] = True
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Several queries that see one state."""
        if self.path in _thread.sessions or not os.path.exists(self.path):
            yield
        else:
            with self._session("DEFERRED"):
                yield

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Reads in this block share a connection, which costs more than they do. It holds no lock between them."""
        spare = _thread.spare.setdefault(self.path, [])
        try:
            yield
        finally:
            _thread.spare.pop(self.path, None)
            while spare:
                spare.pop().close()

    @contextmanager
    def settled(self) -> Iterator[None]:
        """Wait until no write is under way, and keep new ones out."""
        if self.path in _thread.sessions or not os.access(self.path, os.W_OK):
            yield
        else:
            with self._session("IMMEDIATE"):
                yield

    def _execute(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.reading():
            connection = _thread.sessions.get(self.path)
            if connection is None or not _thread.has_tables[self.path]:
                return []
            return connection.execute(sql, parameters).fetchall()

    def find(self, **wanted: str | None) -> list[EntityRow]:
        """The entities whose columns have these values, oldest first."""
        condition = " AND ".join(f"{column} IS ?" for column in wanted)
        query = f"SELECT id, kind, config_id, parent_id, fields FROM entities WHERE {condition} ORDER BY position"
        return [EntityRow._make((*row[:4], json.loads(row[4]))) for row in self._execute(query, *wanted.values())]

    def row(self, entity_id: str) -> EntityRow:
        if found := self.find(id=entity_id):
            return found[0]
        raise UsageError(f"there is no {entity_id}: it was deleted, or is another project's. See dbnd scenarios list.")

    def add(self, row: EntityRow) -> None:
        self._execute("INSERT INTO entities VALUES (NULL, ?, ?, ?, ?, ?)", *row[:4], json.dumps(row.fields))

    def update(self, entity_id: str, **fields: Unpack[EntityFields]) -> None:
        with self.writing():
            merged = json.dumps({**self.row(entity_id).fields, **fields})
            self._execute("UPDATE entities SET fields = ? WHERE id = ?", merged, entity_id)

    def remove(self, entity_id: str) -> None:
        self._execute("DELETE FROM entities WHERE id = ?", entity_id)
        self._execute("DELETE FROM edits WHERE node_id = ?", entity_id)

    def edits(self, node_id: str, *, newest: int = -1, of_jobs: bool = False) -> list[EditFields]:
        """A node's edits, oldest first: all of them, or the `newest` few."""
        only = "AND job_id NOT NULL" if of_jobs else ""
        query = f"SELECT fields FROM edits WHERE node_id = ? {only} ORDER BY position DESC LIMIT ?"
        return [json.loads(fields) for (fields,) in reversed(self._execute(query, node_id, newest))]

    def edits_by_job(self, job_id: str) -> list[tuple[str, EditFields]]:
        """Each with the id of its node."""
        query = "SELECT node_id, fields FROM edits WHERE job_id = ? ORDER BY position"
        return [(node_id, json.loads(fields)) for node_id, fields in self._execute(query, job_id)]

    def add_edit(self, node_id: str, fields: EditFields) -> None:
        self._execute("INSERT INTO edits VALUES (NULL, ?, ?, ?)", node_id, fields.get("job_id"), json.dumps(fields))

    @contextmanager
    def holding(self, names: Iterable[str]) -> Iterator[None]:
        """Wait for these locks. The system frees them if this process dies."""
        with self._explained(OSError):
            locks = Locks(os.path.join(self.folder, "locks"))
        with locks, ExitStack() as held:
            for name in sorted(set(names)):  # one order for all, so that nobody waits in a circle
                held.enter_context(locks.hold(name))
            yield

    def is_held(self, name: str) -> bool:
        with Locks(os.path.join(self.folder, "locks"), read_only=True) as locks:
            return locks.is_held(name)

    @contextmanager
    def _session(self, mode: str) -> Iterator[sqlite3.Connection]:
        # SQLite's locks are lost if a task reads this file meanwhile, so ours double them.
        may_write = mode == "IMMEDIATE" and os.access(self.folder, os.W_OK)
        with self._explained(OSError):
            locks = Locks(os.path.join(self.folder, "locks"), read_only=not may_write)
        with (
            locks,
            locks.hold("writing") if may_write else _between_commits(locks),
            self._explained(sqlite3.DatabaseError),
            self._connection(mode) as connection,
        ):
            if mode == "IMMEDIATE":
                connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cache_spill = OFF")
            connection.execute(f"BEGIN {mode}")
            _thread.has_tables[self.path] = bool(self._version(connection))
            _thread.sessions[self.path] = connection
            try:
                yield connection
                with _without_readers(locks) if may_write else nullcontext():
                    connection.execute("COMMIT")
            finally:
                del _thread.sessions[self.path]

    @contextmanager
    def _connection(self, mode: str) -> Iterator[sqlite3.Connection]:
        spare = _thread.spare.get(self.path) if mode == "DEFERRED" else None
        with ExitStack() as stack:
            connection = stack.enter_context(closing(spare.pop() if spare else self._connect(mode)))
            yield connection
            if spare is not None:
                stack.pop_all()
                spare.append(connection)

    def _connect(self, mode: str) -> sqlite3.Connection:
        # Even a reader opens it for writing: it may have to roll back what a killed process left.
        address = f"{Path(self.path).as_uri()}?mode={'rwc' if mode == 'IMMEDIATE' else 'rw'}"
        return sqlite3.connect(address, timeout=_LONGEST_WAIT_SECONDS, isolation_level=None, uri=True)

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise StoreError(f"{self.folder} was written by a newer dbnd_like (format {version}). Upgrade to open it.")
        return version

    @contextmanager
    def _explained(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            is_damaged = getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")
            advice = (
                "Restore it from a backup; the data itself is in nodes/ beside it."
                if is_damaged
                else "Check that the disk has room and that you may write there."
            )
            raise StoreError(f"cannot use {self.path}: {error}. {advice}") from error

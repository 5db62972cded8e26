"""What is in a store, and when each thing was last used. Nothing is changed here."""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from dbnd_like.errors import StoreError
from dbnd_like.fingerprint.files import stamp
from dbnd_like.project.root import CHECKPOINTS
from dbnd_like.store.batch import RecordRow
from dbnd_like.store.catalogue import checksum_of, memo_value
from dbnd_like.store.records import Record, kept_by
from dbnd_like.store.runs import drafts
from dbnd_like.store.runs.queries import RunQueries
from dbnd_like.store.runs.rows import RUNNING, DetailsRow
from dbnd_like.store.stored import Stored
from targets.system import changed_at

IN_USE = math.inf
_CLOCK_SLACK = 0.05  # a file's times come from a coarser clock
_ROW_OVERHEAD = 100
_PAGE = 2000
_MOST_ANALYSIS_BYTES = 4_000_000


class File(NamedTuple):
    path: str
    size: int
    written: float


class Result(NamedTuple):
    """A record."""

    used: float
    row: tuple[str, str, float]
    task: str
    size: int
    blobs: list[str]


class Survey:
    """Files are listed first, then live runs, then rows. So a file is known by a row, or a live run may own it."""

    def __init__(self, queries: RunQueries) -> None:
        self.began = time.time()
        self.last_part = queries.query("SELECT coalesce(max(number), 0) FROM run_parts")[0][0]
        self.blobs, self.copies = stored_files(queries.folder)
        self.parsed = parsed_files(queries.folder)
        self.checkpoints = checkpoints(queries.folder)
        self.drafts = drafts.listed(queries.folder)
        self.runs = queries.runs(None)
        self.live = {run.id for run in self.runs if run.status == RUNNING}
        self.horizon = min((run.started for run in self.runs if run.id in self.live), default=math.inf) - _CLOCK_SLACK
        self.run_sizes: dict[str, int] = {}
        self.details: dict[str, list[str]] = {}  # name -> the runs that have it
        self.codes: set[str] = set()
        self.keys: dict[str, float] = {}  # -> when it was last used
        self.blob_uses: dict[str, float] = {}
        self.results: list[Result] = []
        self._queries = queries
        self._details_blobs: dict[str, list[str]] = {}
        for run in self.runs:
            self._read_run(run.id, IN_USE if run.id in self.live else run.started + run.duration)
        for path, run_id in self.drafts.items():  # a stopped task's artifacts are named nowhere else
            if file := measured(path):
                self._use(_blobs_of(kept_by(drafts.read(path))), IN_USE if run_id in self.live else file.written)
        self._read_records()
        for name, file in self.blobs.items():
            if file.written >= self.horizon and file.written > self.blob_uses.get(name, 0):
                self.blob_uses[name] = IN_USE

    def _read_run(self, run_id: str, used: float) -> None:
        """What is damaged keeps nothing alive."""
        queries = self._queries
        parts = queries.query("SELECT length(body) FROM run_parts WHERE run = ?", (run_id,))
        self.run_sizes[run_id] = _ROW_OVERHEAD + sum(size or 0 for (size,) in parts)
        details = set()
        with suppress(StoreError):
            for job in queries.jobs(run_id):
                self.keys[job.key] = max(used, self.keys.get(job.key, 0))
                self.codes.add(job.code)
                if isinstance(job.details, str):
                    details.add(job.details)
        with suppress(StoreError):
            whole, outputs = queries.results(run_id)
            self._use(_blobs_of(filter(None, [whole, *outputs.values()])), used)
        for name in details:
            if name not in self.details:
                self._read_details(name, run_id)
            self.details[name].append(run_id)
            self._use(self._details_blobs.get(name, []), used)

    def _read_details(self, name: str, run_id: str) -> None:
        """Its size counts towards the newest run that has it."""
        self.details[name] = []
        for body, checksum in self._queries.query("SELECT body, checksum FROM details WHERE name = ?", (name,)):
            self.run_sizes[run_id] += len(str(body))
            with suppress(StoreError):
                self._details_blobs[name] = _blobs_of(
                    DetailsRow.from_json(self._queries.decode(body, checksum)).stored()
                )

    def _read_records(self) -> None:
        for key, variant, created, checksum, body in self._record_rows():
            used, task, blobs = -math.inf, "", []
            if checksum == checksum_of(f"{key}{body}"):
                record = Record.decode(body)
                is_live = record.run_id in self.live or record.created + record.duration >= self.began
                made = IN_USE if is_live else record.created + record.duration
                used, task, blobs = max(made, self.keys.get(key, 0)), record.task, record.blobs()
                self.codes.add(record.code)
                # Of the records of one key, a run used just one: that whose files the history names.
                self._use([name for name in blobs if made == IN_USE or name not in self.blob_uses], made)
            size = len(str(body)) + _ROW_OVERHEAD
            self.results.append(Result(used, (key, variant, created), task, size, blobs))

    def _record_rows(self) -> Iterator[RecordRow]:
        after = ("", "")
        while rows := self._queries.query(
            "SELECT key, variant, created, checksum, body FROM records WHERE (key, variant) > (?, ?) "
            f"ORDER BY key, variant LIMIT {_PAGE}",
            after,
        ):
            yield from rows
            after = rows[-1][:2]

    def _use(self, names: list[str], used: float) -> None:
        for name in names:
            self.blob_uses[name] = max(used, self.blob_uses.get(name, 0))

    def stale_memos(self) -> list[str]:
        keys = self.keys.keys() | {result.row[0] for result in self.results}
        stale, others, size = [], [], 0
        for name, encoded in self._queries.query("SELECT name, value FROM memo"):
            kind, _, subject = str(name).partition(":")
            value = memo_value(str(name), [(encoded,)])
            if value is None:
                is_stale = True
            elif kind == "file":
                is_stale = not value.startswith(f"{stamp(subject)} ")
            elif kind == "print":
                is_stale = subject not in self.codes and not self.live
            elif kind == "last":
                is_stale = keys.isdisjoint(json.loads(value).values())
            else:
                is_stale = False
                others.append(name)
                size += len(value)
            if is_stale:
                stale.append(name)
        # Nothing tells which analyses of code are still wanted. Each takes a millisecond to make again.
        return stale + others if size > _MOST_ANALYSIS_BYTES else stale


def _blobs_of(values: Iterable[Stored]) -> list[str]:
    return [name for stored in values for name in stored.blobs()]


def stored_files(folder: str) -> tuple[dict[str, File], list[File]]:
    """The blobs by name; and what can be had again from them, or was set aside as damaged."""
    blobs = {
        entry.name: file
        for group in _entries(f"{folder}/objects")
        for entry in _entries(group.path)
        if re.fullmatch("[0-9a-f]{32}", entry.name) and (file := measured(entry.path))
    }
    loose = _entries(f"{folder}/views") + [one for one in _entries(folder) if ".sqlite.damaged" in one.name]
    return blobs, [file for entry in loose if (file := measured(entry.path))]


def parsed_files(folder: str) -> list[File]:
    """What inputs were parsed to. Each counts as written when it was last used."""
    return [file for entry in _entries(f"{folder}/parsed") if (file := measured(entry.path))]


def checkpoints(folder: str) -> list[File]:
    """Of jobs that have not succeeded yet."""
    return [file for entry in _entries(os.path.join(folder, CHECKPOINTS)) if (file := measured(entry.path))]


def measured(path: str) -> File | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    changed = changed_at(path, status) / 1e9
    if os.path.islink(path) or not os.path.isdir(path):
        return File(path, status.st_size, changed)
    inside = [file for entry in _entries(path) if (file := measured(entry.path))]
    return File(path, sum(file.size for file in inside), max([changed, *(file.written for file in inside)]))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []

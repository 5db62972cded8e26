"""A table's folder: replacing its content, and reading one version of it.

A writer puts new shards beside the old, replaces the manifest, and only then removes the old ones. Readers take no
lock: a shard that they have mapped stays readable, and if one is gone they start again from the new manifest.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from targets import system
from targets.errors import closest
from targets.fs.drafts import is_draft
from targets.fs.paths import is_url
from targets.sharded import columns, shards
from targets.sharded.directories import Directory, LocalDirectory, directory_at
from targets.sharded.errors import DamagedTableError, MissingTableError, TableError
from targets.sharded.manifest import HEAD, MANIFEST, SHARD_FILE, Manifest, ShardFile
from targets.sharded.routing import KeyColumn

T = TypeVar("T")
Location = str | os.PathLike[str]

MAX_SHARDS = 4096
SHARD_SIZE = 32 * 2**20  # what a first lookup over the network downloads, unless the writer chooses
log = logging.getLogger("targets.sharded")


class TableFolder:
    def __init__(self, home: Directory) -> None:
        self.home = home

    def write(
        self,
        value: object,
        shard_key: str | Sequence[str] | None = None,
        count: int | None = None,
        replicated: bool = False,
        workers: Sequence[Location] | None = None,
        writer: str = "",
    ) -> None:
        """With a `writer`, the only table that is replaced is one that the same writer left."""
        from targets.sharded import conversion

        try:
            table = conversion.to_arrow(value)
            key = _key_columns(table.schema, shard_key)
            holders = worker_directories(workers)
            if secret := [holder for holder in holders if str(holder) != holder.path]:
                raise TableError(f"the table would record the password in {secret[0]}. Give it in the environment.")
            count = _shard_count(table, count, bool(key), replicated, len(holders))
            split = shards.Split(shards.whole_columns(table), key, count)
            with self.home.writing():
                _check_writer(self._current(), writer)  # this also refuses a table of a later release
                files = self._put_shards(split, count, holders, replicated)
                paths = tuple(holder.path for holder in holders)
                names = tuple(column.name for column in key)
                manifest = Manifest(
                    table.schema, names, bool(replicated), files, paths, str(self.home) if paths else "", writer
                )
                replaced = self._current()
                self.home.put(MANIFEST, manifest.encode())
                self._clear_away(replaced)
        except (TableError, pa.ArrowException) as error:
            raise TableError.about("write", str(self.home), str(error)) from error
        except OSError as error:
            advice = "Check the path, that you may write there, and that the disk has room."
            raise TableError.about("write", str(self.home), f"{error}. {advice}") from error

    def drop(self) -> None:
        with self.home.writing():
            replaced = self._current()
            self.home.remove(MANIFEST)
            self._clear_away(replaced)

    def read(self) -> pa.Table:
        def whole(manifest: Manifest) -> pa.Table:
            batches = [self.open_shard(manifest, number).batch for number in range(len(manifest.shards))]
            return shards.reassemble(batches, manifest.schema)

        return self.consistently(lambda: whole(self.manifest()[1]))

    def manifest(self) -> tuple[bytes, Manifest]:
        """The current version's mark, which `mark` gives more cheaply, and its manifest."""
        try:
            text = self.home.read(MANIFEST)
        except (FileNotFoundError, NotADirectoryError):
            raise MissingTableError(f"there is no table at {self.home}. Check the path, or write the table.") from None
        except OSError as error:
            raise TableError.about("read", str(self.home), f"{error}. Check your access to it.") from error
        return text[:HEAD], Manifest.decode(text, str(self.home))

    def mark(self) -> bytes | None:
        try:
            return self.home.head(MANIFEST, HEAD)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def consistently(self, read: Callable[[], T]) -> T:
        """Repeat a read for as long as its failure may be due to a writer that replaced the table meanwhile."""
        failures_in_one_version = 0
        while True:
            before = self.mark()
            try:
                return read()
            except DamagedTableError:
                # An equal mark is no proof at once: the same content may have been replaced and written again.
                failures_in_one_version = failures_in_one_version + 1 if self.mark() == before else 0
                if failures_in_one_version == 3:
                    raise

    def open_shard(self, manifest: Manifest, number: int, workers: Sequence[Directory] = ()) -> shards.Opened:
        """A shard, from the first place that has it intact. Its name is bound to its content, so any copy will do."""
        file = manifest.shards[number]
        given = _from_owner([self._on(worker) for worker in workers], number)
        written = _from_owner([self._on(directory_at(worker)) for worker in manifest.workers], number)
        written += _from_owner(self._moved_workers(manifest), number)
        own = [self.home, *written] if manifest.replicated else [*written, self.home]
        problems = []
        for holder in [*given, *own]:
            try:
                stamp, content = holder.stamp(file.name), holder.map(file.name)
                if content.size != file.size or xxh3_128_hexdigest(content) != file.digest:
                    raise OSError("it is not as it was written")
                batch = shards.parse(content)
                batch.validate(full=not isinstance(holder, LocalDirectory))
            except (OSError, TableError, pa.ArrowException) as error:
                problems.append(
                    f"{holder}/{file.name}: {'it is gone' if isinstance(error, FileNotFoundError) else error}"
                )
                continue
            if given and holder not in given:
                log.warning("no worker has shard %d, so it is read from %s (%s)", number, holder, problems[0])
            log.info("opened shard %d in %s", number, holder)
            return shards.Opened(batch, partial(_is_unchanged, holder, file.name, stamp))
        raise DamagedTableError(f"cannot read {problems[0].rstrip('.')}. Restore the file, or write the table again.")

    def _moved_workers(self, manifest: Manifest) -> list[Directory]:
        """Where the workers are if they were moved along with the table, as in a project that is moved."""
        if manifest.owner == str(self.home) or is_url(self.home.path) or is_url(manifest.owner):
            return []
        relative = [system.relative(worker, manifest.owner) for worker in manifest.workers if not is_url(worker)]
        return [self._on(directory_at(os.path.normpath(os.path.join(self.home.path, path)))) for path in relative]

    def _on(self, worker: Directory) -> Directory:
        return worker.child(self.home.path.rpartition("/")[2])

    def _put_shards(
        self, split: shards.Split, count: int, workers: Sequence[Directory], replicated: bool
    ) -> tuple[ShardFile, ...]:
        # Under the lock, names come from the content, so that equal tables are equal folders. Where no lock guards
        # the files, each write has names of its own, which no other writer can come to remove.
        locked = isinstance(self.home, LocalDirectory) and not workers
        token = "" if locked else os.urandom(16).hex()
        holders = [self._on(worker) for worker in workers]
        own = [self.home] if replicated or not holders else []
        started: list[tuple[Directory, str]] = []

        def put(number: int) -> ShardFile:
            batch = split.shard(number)
            content = shards.serialise(batch)
            digest = xxh3_128_hexdigest(content)
            name = f"shard-{number:04}-{token or digest}.arrow"
            for holder in [*own, *_holding(holders, number, replicated)]:
                started.append((holder, name))
                holder.put(name, content)
            return ShardFile(name, len(batch), content.size, digest)

        try:
            with ThreadPoolExecutor(4) as pool:
                return tuple(pool.map(put, range(count)))
        except BaseException:
            with suppress(OSError, TableError):
                in_use = _file_names(self._current())
                for holder, name in started:
                    if name not in in_use:
                        holder.remove(name)
            raise

    def _current(self) -> Manifest | None:
        try:
            return self.manifest()[1]
        except (MissingTableError, DamagedTableError):
            return None

    def _clear_away(self, replaced: Manifest | None) -> None:
        """Remove the replaced version, and what killed writers left. Files of other names are not ours."""
        try:
            left, in_use = set(), _file_names(self._current())
            with suppress(FileNotFoundError):
                left = {name for name in self.home.names() if SHARD_FILE.fullmatch(name) or is_draft(name)}
            settled = filter(self.home.is_settled, left - in_use - _file_names(replaced))
            for name in {*settled, *_file_names(replaced)} - _file_names(self._current()):
                self.home.remove(name)
            if replaced and replaced.owner == str(self.home):
                holders = [self._on(directory_at(worker)) for worker in replaced.workers]
                for number, file in enumerate(replaced.shards):
                    for holder in _holding(holders, number, replaced.replicated):
                        holder.remove(file.name)
        except (OSError, TableError) as error:  # the change itself is made
            log.warning("old files of %s are left behind: %s", self.home, error)


def worker_directories(workers: Sequence[Location] | None) -> list[Directory]:
    if workers is None:
        return []
    if not isinstance(workers, list | tuple) or not all(isinstance(one, str | os.PathLike) for one in workers):
        raise TableError("workers must be a list of folders or URLs, such as ['/disk1/tables', '/disk2/tables'].")
    return [directory_at(worker) for worker in workers]


def _check_writer(current: Manifest | None, writer: str) -> None:
    if writer and current and current.writer != writer:
        origin = f"comes from {current.writer}" if current.writer else f"was not written by {writer}"
        raise TableError(
            f"the table there {origin}, so it is kept. Move or drop it, or name the place for this result, "
            "as with --set result=NAME.sharded."
        )


def _is_unchanged(holder: Directory, name: str, stamp: object) -> bool:
    return holder.stamp(name) in (stamp, None)  # a file that is gone lives on in its mapping


def _from_owner(holders: list[Directory], number: int) -> list[Directory]:
    """The places, starting with the one to which this shard is dealt."""
    first = number % len(holders) if holders else 0
    return holders[first:] + holders[:first]


def _holding(workers: list[Directory], number: int, replicated: bool) -> list[Directory]:
    """The workers that get this shard."""
    return workers if replicated else _from_owner(workers, number)[:1]


def _file_names(manifest: Manifest | None) -> set[str]:
    return {file.name for file in manifest.shards} if manifest else set()


def _key_columns(schema: pa.Schema, shard_key: str | Sequence[str] | None) -> list[KeyColumn]:
    fields = {field.name: field for field in columns.record_fields(schema)}
    if not fields:
        raise TableError("it has no columns. Give a table with at least one.")
    if shard_key is None:
        return []
    names = [shard_key] if isinstance(shard_key, str) else shard_key
    if not isinstance(names, list | tuple):
        raise TableError(f"shard_key is {shard_key!r}. Give a list of column names.")
    for name in names:
        if not isinstance(name, str) or name not in fields:
            raise TableError(f"shard_key names {name!r}, which is not a column. {closest(str(name), fields)}")
        if names.count(name) > 1:
            raise TableError(f"shard_key names {name!r} twice. Name each column once.")
    return [KeyColumn(fields[name]) for name in names]


def _shard_count(table: pa.Table, wanted: int | None, keyed: bool, replicated: bool, workers: int) -> int:
    if len(table) > shards.MAX_ROWS:
        raise TableError(f"it has more than {shards.MAX_ROWS:,} rows. Split it into several tables.")
    if wanted is not None and (type(wanted) is not int or not 1 <= wanted <= MAX_SHARDS):
        raise TableError(f"shards is {wanted!r}. Give a whole number from 1 to {MAX_SHARDS}.")
    if not keyed and not replicated and (wanted or 1) > 1:
        raise TableError(f"there is no key by which to fill {wanted} shards. Give shard_key=[...].")
    if replicated or not keyed:
        return 1
    return wanted or min(max(1 + int(table.nbytes) // SHARD_SIZE, workers), MAX_SHARDS)

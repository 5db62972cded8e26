"""Files that one job writes and another reads or replaces, with no edge to keep the two in order.

The items of fan-outs are not put in order: each flows to the end by itself, and is meant to.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import takewhile

from dbnd_like.errors import UsageError
from dbnd_like.observe import dependencies as kinds
from dbnd_like.runner.hidden import clashes
from dbnd_like.runner.hidden.clashes import Use
from dbnd_like.runner.hidden.sharing import AnyTask
from dbnd_like.runner.hidden.states import Observed
from dbnd_like.runner.jobs import Job
from dbnd_like.store.records import files_of, is_of_files

_OF_A_FILE = (kinds.READ, kinds.EXISTS, kinds.STATUS, kinds.PERMITTED, kinds.PROBED, kinds.LINK)
_OF_A_FOLDER = (kinds.READ_TREE, kinds.LISTED, kinds.MATCHED)
_MOST_LOOKED_BACK = 32  # of the writers that had ended before a job began. They only teach whom to wait for.


class _Role(Enum):
    ITSELF = auto()
    READ_WHOLE = auto()  # a folder that is read, and in which something is written
    WRITTEN_WHOLE = auto()  # a folder that is written or removed, and in which something is read


Name = tuple[str, _Role]
_IN_THE_PROJECT = ".", _Role.READ_WHOLE


class FileTraffic:
    def __init__(self, state_of: Callable[[str, str], str]) -> None:
        self._state_of = state_of
        self._writers: dict[Name, dict[Job, Use]] = {}
        self._first_readers: dict[Name, dict[AnyTask, Job]] = {}
        self._last_call = 0  # the highest index among the jobs that have ended
        self._loggers: dict[str, list[Job]] = {}
        self._readers: dict[Name, list[Use]] = {}

    def writers_for(self, job: Job, observed: Observed) -> dict[Job, Use]:
        """The earlier jobs that have written what this one read, other than its inputs."""
        if not self._writers:
            return {}
        found = {}
        for name in _read_by(job, observed):
            for count, (one, use) in enumerate(reversed(self._writers.get(name, {}).items())):
                if count > _MOST_LOOKED_BACK and use.ended < job.started:
                    break
                if _comes_before(one, job) and one not in job.inputs and _concerns(name, job, observed, use):
                    found[one] = use
        return found

    def loggers_for(self, job: Job, observed: Observed) -> list[tuple[Job, str]]:
        """The earlier jobs that add lines to a log which this one read, each with that log."""
        logs = [name for name, _ in _read_by(job, observed) if name in self._loggers] if self._loggers else ()
        return [(one, log) for log in logs for one in self._loggers[log] if one.call.index < job.call.index]

    def has_read_too_soon(self, job: Job, observed: Observed) -> bool:
        """For one that has just run."""
        writers = self.writers_for(job, observed).values()
        return any(one.ended > job.started and not one.is_reused for one in writers) and self._differs(job, observed)

    def add(self, use: Use) -> tuple[list[Use], list[tuple[Use, Use]]]:
        """Note what a job has read and written.

        Gives the later jobs that have read too soon, and each reader and later writer that met over a file.
        """
        job, observed, is_reused = use.job, use.observed, use.is_reused
        self._last_call = max(self._last_call, job.call.index)
        is_overtaken = job.call.index < self._last_call
        early: list[Use] = []
        pairs = {}
        for kind, log, _ in observed:
            if kind == kinds.LOGGED:
                self._loggers.setdefault(log, []).append(job)
        for name in _written(observed):
            self._writers.setdefault(name, {}).pop(job, None)
            self._writers[name][job] = use
            if not is_reused and (readers := self._readers.get(name)):
                beside = takewhile(lambda one: one.ended > use.began, reversed(readers))
                pairs.update({id(one): (one, use) for one in beside if _comes_before(one.job, job)})
                early += self._drop_early_readers(name, use) if is_overtaken else ()
        for name in _read_by(job, observed):
            self._readers.setdefault(name, []).append(use)
            self._first_readers.setdefault(name, {}).setdefault(job.call.definition, job)
            writers = self._writers.get(name, {}).values() if is_overtaken else ()
            pairs.update({id(one): (use, one) for one in writers if _comes_before(job, one.job)})
        if job.path and self._writers:
            self._check_item(use)
        return early, [pair for pair in pairs.values() if clashes.met(*pair)]

    def _drop_early_readers(self, name: Name, writer: Use) -> list[Use]:
        kept, early = list[Use](), list[Use]()
        for one in self._readers[name]:
            is_later = _comes_before(writer.job, one.job) and _concerns(name, one.job, one.observed, writer)
            is_excused = clashes.has_built_on_files(one.job) and clashes.may_interleave(writer, one)
            (early if is_later and not is_excused and self._differs(one.job, one.observed) else kept).append(one)
        self._readers[name] = kept
        return early

    def _check_item(self, use: Use) -> None:
        """A file that one job of an item hands to the next must not be replaced by another item."""
        job, own = use.job, use.written()
        for name in {name for kind, name, _ in use.reads() if kind == kinds.READ and name not in own}:
            writers = self._writers.get((name, _Role.ITSELF), {})
            if maker := next((one for one in job.inputs if one.path and one in writers), None):
                now = self._state_of(kinds.WROTE, name)
                if writers[maker].written().get(name, now) != now and not any(
                    one.path == job.path and theirs.written().get(name) == now for one, theirs in writers.items()
                ):
                    raise UsageError(
                        f"{name} changed after {maker.name} wrote it for {job.name}. "
                        "Items run side by side, so give each a file of its own."
                    )

    def earlier_readers(self, job: Job, observed: Observed) -> set[AnyTask]:
        """The tasks that have read, in an earlier call, what this one wrote."""
        firsts = [one for name in _written(observed) for one in self._first_readers.get(name, {}).values()]
        return {one.call.definition for one in firsts if _comes_before(one, job)}

    def mend(self, reader: Use, writer: Use) -> list[Job]:
        """As `clashes.mend`."""

        def earlier_writers(name: str) -> list[Use]:
            writers = self._writers.get((name, _Role.ITSELF), {}).values()
            return [one for one in writers if _comes_before(one.job, reader.job)]

        return clashes.mend(reader, writer, earlier_writers, self._state_of)

    def _differs(self, job: Job, observed: Observed) -> bool:
        """Its input files are in its key, which is made anew."""
        read = [entry for entry in observed if _counts(entry[0], job)]
        has_inputs = any(map(is_of_files, (job.arguments or {}).values()))
        return has_inputs or any(self._state_of(kind, name) != state for kind, name, state in read)


def _comes_before(first: Job, second: Job) -> bool:
    return first.call.index < second.call.index and not (first.path and second.path)


def _concerns(name: Name, reader: Job, observed: Observed, writer: Use) -> bool:
    """Whether a reader of this name may have met what the writer wrote. Most writers use the project's folder."""
    if name[1] is _Role.READ_WHOLE and clashes.are_independent(reader, writer.job):
        return False
    if name != _IN_THE_PROJECT:
        return True
    folders = [entry for entry in observed if entry[0] in _OF_A_FOLDER]
    return any(clashes.covers(kind, read, written) for written in writer.written() for kind, read, _ in folders)


def _counts(kind: str, job: Job) -> bool:
    """A job that has no other effect can write its file again, after an earlier one has replaced it.

    One that appends cannot, but it has to be noticed, unless its calls may come in any order.
    """
    if kind in kinds.WRITTEN:
        has_order = not (job.path or job.call.fans_out or job.call.options.overlaps)
        return job.record is not None and (not job.record.volatile or (has_order and clashes.has_built_on_files(job)))
    return kind in _OF_A_FILE or kind in _OF_A_FOLDER


def _read_by(job: Job, observed: Observed) -> list[Name]:
    names = []
    for kind, name, _ in observed:
        if _counts(kind, job):
            path = (os.path.dirname(name.partition("*")[0]) or ".") if "*" in name or "?" in name else name
            names.append((path, _Role.READ_WHOLE if kind in _OF_A_FOLDER else _Role.ITSELF))
    for entry in (job.arguments or {}).values():
        names += ((name, _Role.ITSELF) for name in files_of(entry))
    starts = {path if role is _Role.READ_WHOLE else path.rpartition("/")[0] for path, role in names}
    return names + [(folder, _Role.WRITTEN_WHOLE) for folder in {one for start in starts for one in upwards(start)}]


def _written(observed: Observed) -> Iterator[Name]:
    for kind, name, _ in observed:
        if kind in (*kinds.WRITTEN, kinds.LOGGED):
            yield name, _Role.ITSELF
            yield from ((folder, _Role.READ_WHOLE) for folder in (*upwards(name), "."))
            if kind == kinds.WROTE_TREE:
                yield name, _Role.WRITTEN_WHOLE


def upwards(path: str) -> Iterator[str]:
    """The path, and the folders around it. For a relative one, those within the project."""
    while path and path != os.path.dirname(path):
        yield path
        path = os.path.dirname(path)

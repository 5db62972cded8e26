"""A job that reads a file, and one that writes it although its turn comes later. Only workers let that happen.

If an earlier job made the file, it can do so again, and the three are repeated in order. Otherwise the run is refused.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.files import MISSING_FILE
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import BUILDING_ON_FILES
from dbnd_like.runner.hidden.states import Observed
from dbnd_like.runner.jobs import Job
from dbnd_like.store.records import files_of
from targets.named_tuple import NamedTuple

_READING = {*kinds.INPUTS, kinds.LINK} - {kinds.PROBED}


class Use(NamedTuple):
    """One execution of a job, or one reuse."""

    job: Job
    observed: Observed
    began: float
    ended: float
    is_reused: bool
    is_retry: bool

    def reads(self) -> Iterator[Sequence[str]]:
        """As in `observed`, with its input files."""
        yield from (entry for entry in self.observed if entry[0] in _READING)
        if has_built_on_files(self.job):  # as by appending, so that the order of writers counts
            yield from (entry for entry in self.observed if entry[0] in kinds.WRITTEN)
        for argument in (self.job.arguments or {}).values():
            yield from ((kinds.READ, name, digest) for name, digest in files_of(argument).items())

    def written(self) -> dict[str, str]:
        return {name: state for kind, name, state in self.observed if kind in kinds.WRITTEN}


def has_built_on_files(job: Job) -> bool:
    """Whether it has changed files in a way that a second execution would add to."""
    return job.record is not None and job.record.volatile.startswith(BUILDING_ON_FILES)


def cannot_be_undone(use: Use, earlier: Use) -> bool:
    """Of one that came too soon. Native code may have added to a folder that both wrote, as to a Delta table."""
    folders = {name for kind, name, _ in use.observed if kind == kinds.WROTE_TREE}
    has_met = use.ended > earlier.began and not folders.isdisjoint(earlier.written())
    return not use.is_reused and (has_met or has_built_on_files(use.job))


def refusal(first: Job, second: Job, name: str) -> UsageError:
    return UsageError(
        f"{second.name} used {name} too soon: {first.name} is called earlier, and was not done with it. The next run "
        f"keeps them in order. To be sure of that, pass the result of {first.name} to {second.name}."
    )


def are_independent(first: Job, second: Job) -> bool:
    """By the user's word, given with `concurrency=`."""
    return first.call.options.overlaps and first.call.definition is second.call.definition


def may_interleave(first: Use, second: Use) -> bool:
    """Fan-outs and second tries have no place in a plain script, and do so even without workers."""
    is_loose = any(use.is_retry or use.job.path or use.job.call.fans_out for use in (first, second))
    return is_loose or are_independent(first.job, second.job)


def met(reader: Use, writer: Use) -> list[tuple[Sequence[str], str]]:
    """Each read that a write may have come before, with what was written.

    A task may wait for a file, or take one that whoever first misses it makes.
    """
    if writer.is_reused or writer.began >= reader.ended or may_interleave(reader, writer):
        return []
    missed = {name for kind, name, state in writer.observed if state == MISSING_FILE and kind in kinds.INPUTS}
    written = {name: state for name, state in writer.written().items() if name not in missed}
    return [
        (read, name)
        for read in reader.reads()
        for name, state in written.items()
        if covers(read[0], read[1], name) and (read[0] != kinds.EXISTS or state == MISSING_FILE)
    ]


def mend(
    reader: Use, writer: Use, earlier_writers: Callable[[str], Iterable[Use]], state_of: Callable[[str, str], str]
) -> list[Job]:
    """The jobs to repeat. Raises UsageError if that would not help."""
    repeated: list[Job] = []
    is_steady = reader.job.record is not None and reader.job.record.may_be_vouched_for
    for (kind, read, state), name in met(reader, writer):
        if kind in kinds.WRITTEN:
            raise refusal(reader.job, writer.job, name)
        maker = max(earlier_writers(name), key=lambda one: (one.job.order, one.ended), default=None)
        is_exact = kind == kinds.READ and read == name
        if maker and maker.began > writer.ended and not maker.is_reused:
            continue  # it has put its file back since
        if maker and is_steady and is_exact and state == maker.written().get(name):
            continue
        if maker and all(_can_be_repeated(one.job) for one in (maker, reader, writer)):
            repeated += [maker.job, reader.job, writer.job]
        elif not is_steady or state == (writer.written()[name] if is_exact else state_of(kind, read)):
            raise refusal(reader.job, writer.job, name)
    return repeated


def covers(kind: str, read: str, written: str) -> bool:
    """Whether a read of this kind can tell that the path was written."""
    if kind == kinds.LISTED:
        return (os.path.dirname(written) or ".") == read
    if kind in (kinds.READ_TREE, kinds.WROTE_TREE) and written.startswith(f"{read}/"):
        return True
    is_match = kind in (kinds.READ_TREE, kinds.MATCHED) and fnmatchcase(written, read.replace("**/", "*"))
    return is_match or read == written or read.startswith(f"{written}/")


def _can_be_repeated(job: Job) -> bool:
    record = job.record
    return record is None or not (record.volatile and record.may_be_vouched_for) or job.call.options.vouches

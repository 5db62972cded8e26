"""Which run and which jobs a file comes from."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests
from dbnd_like.fingerprint.memo import Forgetful
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.history.entries import CallEntry, JobDetails, JobEntry, RunDetails
from dbnd_like.history.reader import History
from dbnd_like.observe import dependencies
from dbnd_like.project.root import Project
from dbnd_like.redaction import redact
from targets import TargetError
from targets.fs.paths import is_url

FileState = Literal["unchanged", "changed", "missing", "unchecked"]


class Lineage(NamedTuple):
    path: str  # from the project's root
    digest: str  # as it was written
    run: RunDetails
    jobs: list[JobEntry]  # those that wrote it and all whose values reached them, in graph order


def lineage_of(history: History, project: Project, file: str) -> Lineage:
    names = _names(project, file)
    found = _of_export(history, names) or _of_own_write(history, names)
    if found is None:
        raise UsageError(f"no recorded run wrote {redact(file)}. dbnd show lists what a run exported.")
    return found


def input_files(job: JobEntry, details: JobDetails) -> dict[str, str]:
    """Path -> digest, of the files that it was given and those that it was seen to read."""
    given = {path: digest for parameter in job.parameters for path, digest in parameter.files.items()}
    reads = (dependencies.READ, dependencies.READ_TREE)
    return given | {name: state for kind, name, state in details.observed if kind in reads and state != MISSING_FILE}


def _names(project: Project, file: str) -> list[str]:
    if is_url(file):
        return [redact(file.rstrip("/"))]
    path = os.path.expanduser(file)
    return list(dict.fromkeys(map(project.relative, (os.path.abspath(path), os.path.realpath(path)))))


def _of_export(history: History, names: Iterable[str]) -> Lineage | None:
    """The export that the file is, or lies in."""
    for name in names:
        while name.strip("/"):
            if export := history.export(name):
                run = _run(history, export.run_id, name)
                writers = [job for job in run.all_jobs if any(path == export.whole for _, path in job.exports)]
                return Lineage(name, export.digest, run, _upstream(run, writers))
            name = os.path.dirname(name)
    return None


def _of_own_write(history: History, names: Iterable[str]) -> Lineage | None:
    """The newest run in which a task was seen to write the file itself."""
    for name in names:
        if found := history.last_to_observe(dependencies.WRITTEN, name):
            run_id, details = found
            observed = history.details_row(details).observed
            digest = next(state for kind, path, state in observed if kind in dependencies.WRITTEN and path == name)
            run = _run(history, run_id, name)
            return Lineage(name, digest, run, _upstream(run, [job for job in run.all_jobs if job.details == details]))
    return None


def _run(history: History, run_id: str, path: str) -> RunDetails:
    if history.summary(run_id) is None:
        raise UsageError(f"{path} was written by run {run_id}, which is no longer in the history. Run it again.")
    return history.run(run_id)


def _upstream(run: RunDetails, writers: Iterable[JobEntry]) -> list[JobEntry]:
    by_call: dict[int, list[JobEntry]] = defaultdict(list)
    for job in run.all_jobs:
        by_call[job.call.number].append(job)
    # For each call, the items that matter, as starts of item paths. The empty one stands for them all.
    wanted: dict[int, set[tuple[int, ...]]] = defaultdict(set)
    for job in writers:
        wanted[job.call.number].add(job.path)
    found: list[JobEntry] = []
    for call in reversed(run.calls):
        if starts := wanted.get(call.number):
            found += [
                job
                for job in reversed(by_call[call.number])
                if job.key and any(job.path[:length] in starts for length in range(len(job.path) + 1))
            ]
            for parent in call.parents:
                shared = _shared_depth(call, run.calls[parent])
                wanted[parent].update(start[:shared] for start in starts)
    return found[::-1]


def _shared_depth(first: CallEntry, second: CallEntry) -> int:
    return len(os.path.commonprefix([list(first.axes), list(second.axes)]))


def file_state(project: Project, name: str, digest: str) -> FileState:
    """How a file is now, against a digest from the history."""
    if is_url(name):
        return "unchecked"
    try:
        now = FileDigests(Forgetful()).of_tree(project.absolute(name))
    except (TargetError, OSError, Unhashable):
        return "unchecked"
    if now == digest:
        return "unchanged"
    # An argument with very many files is recorded as a whole, under a digest that covers its format too.
    if any(mark in name for mark in ",*?[") and not os.path.isfile(project.absolute(name)):
        return "unchecked"
    return "missing" if now == MISSING_FILE else "changed"

"""Dropping results, the least recently used first. It touches nothing outside the store, and is safe beside runs."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Sequence

import attrs

from dbnd_like.store.blobs import remove_tree
from dbnd_like.store.budget import DEFAULT_BYTES, budget, counted_bytes
from dbnd_like.store.catalogue import Row
from dbnd_like.store.cleanup_survey import (
    IN_USE,
    File,
    Result,
    Survey,
    checkpoints,
    measured,
    parsed_files,
    stored_files,
)
from dbnd_like.store.local import Store
from dbnd_like.store.pins import pinned
from dbnd_like.store.runs.queries import RunQueries

_LOCK = "cleaning up"
_ROOM_MADE = 0.8  # of the budget, so that the next run does not have to clean up again
_HISTORY_SHARE = 0.25
_LEAST_HISTORY = 16_000_000
_COPY_SECONDS = 24 * 3600


@attrs.frozen
class Policy:
    older_than: float | None = None  # seconds
    max_size: int | None = None
    with_history: bool = False  # whether those two also apply to the list of runs
    cache_size: int | None = None  # the configured budget
    dry_run: bool = False


@attrs.frozen
class Report:
    results: int
    files: int
    runs: int
    tasks: dict[str, int]  # task -> how many of its results were dropped
    size_before: int
    size_after: int  # in a dry run, an estimate
    budget: int
    live_runs: int

    @property
    def freed(self) -> int:
        return max(0, self.size_before - self.size_after)


def keep_within_budget(store: Store, cache_size: int | None) -> None:
    """Measure the store, and clean up if it is over its budget and nobody else is doing so."""
    counted = counted_bytes(store.catalogue)
    blobs, copies = stored_files(store.folder)
    files = sum(
        file.size for file in (*blobs.values(), *copies, *checkpoints(store.folder), *parsed_files(store.folder))
    )
    used = files + _catalogue_size(store)
    if used <= budget(cache_size, store.folder, used):
        _recount(store, counted, files)
    elif not store.locks.is_held(_LOCK):
        clean(store, Policy(cache_size=cache_size))


def clean_folder(folder: str, policy: Policy) -> Report:
    """A store that does not exist is not made."""
    if not os.path.exists(f"{folder}/catalogue.sqlite"):
        return Report(0, 0, 0, {}, 0, 0, DEFAULT_BYTES if policy.cache_size is None else policy.cache_size, 0)
    with Store(folder) as store:
        return clean(store, policy)


def clean(store: Store, policy: Policy) -> Report:
    with store.locks.hold(_LOCK), RunQueries(store.folder) as queries:
        counted = counted_bytes(store.catalogue)
        survey = Survey(queries)
        files = sum(file.size for file in (*survey.blobs.values(), *survey.copies, *survey.parsed, *survey.checkpoints))
        before = files + _catalogue_size(store)
        allowed = budget(policy.cache_size, store.folder, before)
        runs = _runs_to_forget(survey, policy, allowed if before > allowed else None, queries)
        rows_freed = sum(survey.run_sizes[run] for run in runs)
        target = allowed * _ROOM_MADE if before > allowed else allowed
        if policy.max_size is not None:
            target = policy.max_size
        store.clear_abandoned()
        with pinned(store.blobs, store.locks) as in_use:
            doomed, results = _choose(survey, in_use, policy, before - rows_freed - target)
            if not policy.dry_run:
                doomed = [file for file in doomed if _remove(file)]
        files -= sum(file.size for file in doomed)
        if policy.dry_run:
            after = before - rows_freed - sum(one.size for one in doomed) - sum(one.size for one in results)
        else:
            _delete_rows(store, survey, results, runs)
            _recount(store, counted, files)
            after = files + _catalogue_size(store)
    tasks = Counter(result.task for result in results if result.task)
    return Report(tasks.total(), len(doomed), len(runs), dict(tasks), before, max(0, after), allowed, len(survey.live))


def _cutoff(policy: Policy) -> float:
    return -math.inf if policy.older_than is None else time.time() - policy.older_than


def _choose(survey: Survey, in_use: set[str], policy: Policy, excess: float) -> tuple[list[File], list[Result]]:
    """What is too old or belongs to nothing, and then the least recently used until `excess` bytes are free."""
    cutoff = _cutoff(policy)
    candidates: list[tuple[float, float, File | Result]] = [
        (survey.blob_uses.get(name, -math.inf), file.written, file)
        for name, file in survey.blobs.items()
        if name not in in_use
    ]
    candidates += [
        (file.written if time.time() - file.written < _COPY_SECONDS else -math.inf, 0, file)
        for file in survey.copies
        if file.written < survey.horizon
    ]
    candidates += [(file.written, 0, file) for file in survey.parsed]  # a run that loses one parses again
    candidates += [(file.written, 0, file) for file in survey.checkpoints if file.written < survey.horizon]
    # Among what one run used, files go first: a small result frees next to nothing.
    candidates += [(result.used, math.inf, result) for result in survey.results if not result.blobs]
    files, results = [], []
    for used, _, one in sorted(candidates, key=lambda candidate: candidate[:2]):
        if used == IN_USE or (used > cutoff and excess <= 0):
            break
        excess -= one.size
        if isinstance(one, File):
            files.append(one)
        else:
            results.append(one)
    gone = {file.path for file in files}
    lost = {name for name, file in survey.blobs.items() if file.path in gone}
    for result in survey.results:
        is_broken = any(name in lost or name not in survey.blobs for name in result.blobs)
        if is_broken and result.used != IN_USE and in_use.isdisjoint(result.blobs):
            results.append(result)
    return files, results


def _runs_to_forget(survey: Survey, policy: Policy, exceeded: int | None, queries: RunQueries) -> list[str]:
    """A run that wrote an export stays, for the file's lineage."""
    cutoff, room = -math.inf, math.inf
    if exceeded is not None:
        room = max(_LEAST_HISTORY, exceeded * _HISTORY_SHARE)
    if policy.with_history:
        cutoff = _cutoff(policy)
        room = room if policy.max_size is None else min(room, policy.max_size * _HISTORY_SHARE)
    spared = survey.live | {run for (run,) in queries.query("SELECT DISTINCT run_id FROM exports")}
    found = []
    for run in survey.runs:
        room -= survey.run_sizes[run.id]
        if (room < 0 or run.started + run.duration <= cutoff) and run.id not in spared:
            found.append(run.id)
    return found


def _remove(file: File) -> bool:
    is_as_seen = measured(file.path) == file  # else a run has written it again
    if is_as_seen:
        remove_tree(file.path)
    return is_as_seen


def _delete_rows(store: Store, survey: Survey, results: list[Result], runs: list[str]) -> None:
    forgotten = [(run,) for run in runs]
    steps: dict[str, Sequence[Row]] = {
        "DELETE FROM records WHERE key = ? AND variant = ? AND created = ?": [result.row for result in results],
        "DELETE FROM memo WHERE name = ?": [(name,) for name in survey.stale_memos()],
        "DELETE FROM runs WHERE id = ?": forgotten,
        "DELETE FROM run_parts WHERE run = ?": forgotten,
        "DELETE FROM metrics WHERE run = ?": forgotten,
    }
    if runs:
        # Details go with their last run, unless a part that was written since the survey names them.
        gone = set(runs)
        unused = [(name, survey.last_part) for name, holders in survey.details.items() if gone.issuperset(holders)]
        named = "SELECT 1 FROM run_parts WHERE number > ?2 AND instr(body, ?1)"
        steps[f"DELETE FROM details WHERE name = ?1 AND NOT EXISTS ({named})"] = unused
    store.catalogue.transact(steps)
    store.catalogue.shrink()
    kept = {run.id for run in survey.runs} - set(runs)
    for path, run in survey.drafts.items():
        if run not in kept:
            remove_tree(path)


def _catalogue_size(store: Store) -> int:
    """Without its write-ahead log, which is cut back whenever it has been moved into the file."""
    return math.prod(store.catalogue.execute(f"PRAGMA {name}")[0][0] for name in ("page_count", "page_size"))


def _recount(store: Store, counted: int, measured_bytes: int) -> None:
    """What runs have added to the count meanwhile stays in it."""
    store.catalogue.execute("UPDATE usage SET bytes = max(0, bytes - ?) + ?", (counted, measured_bytes))

"""Reading past and live runs. It unpickles nothing, imports no project code, and never creates a store."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from dbnd_like.config.project import Project
from dbnd_like.config.settings import Settings
from dbnd_like.errors import StoreError, UsageError, suggestion
from dbnd_like.store import history_drafts
from dbnd_like.store.catalogue import Reader, checksum_of, is_shared_folder
from dbnd_like.store.history_graph import graph_calls
from dbnd_like.store.history_layout import GRAPH, JOBS, RESULTS, job_entries, run_lock
from dbnd_like.store.history_types import (
    INTERRUPTED,
    PENDING,
    RUNNING,
    JobDetails,
    JobEntry,
    MetricPoint,
    RunDetails,
    RunSummary,
    parameters_of,
)
from dbnd_like.store.stored import Stored
from targets.fs.locks import Locks

_RUNS = "SELECT id, name, status, started, updated, counts FROM runs"


def store_location(given: str | os.PathLike[str] | None = None) -> str | None:
    """The store that is given or configured, if any."""
    location = os.fspath(given) if given else Settings(Project.find()).location("store")
    return os.path.abspath(location) if location and "://" not in location else location


def store_folder(given: str | os.PathLike[str] | None = None) -> str:
    """Where the history is kept. That of a shared store stays in the project."""
    location = store_location(given)
    if location and "://" not in location and not is_shared_folder(location):
        return location
    return Project.find().store_folder


def existing_folder(given: str | None) -> str:
    """As `store_folder`, but a path that the user has typed must be there."""
    if given and "://" not in given and not os.path.isdir(given):
        raise UsageError(f"there is no store at {given}. Check the path.")
    return store_folder(given)


class History:
    """Safe across threads. A store that does not exist has no runs."""

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        self.folder = store_folder(store)
        self._guard = threading.Lock()
        self._reader: Reader | None = None

    def runs(
        self, limit: int | None = 50, offset: int = 0, *, name: str | None = None, status: str | None = None
    ) -> list[RunSummary]:
        """Newest first."""
        where, values = self._filter(name, status)
        page = (-1 if limit is None else limit, offset)
        rows = self.query(f"{_RUNS} {where} ORDER BY number DESC LIMIT ? OFFSET ?", (*values, *page))
        return [self._summary(row) for row in rows]

    def count(self, *, name: str | None = None, status: str | None = None) -> int:
        where, values = self._filter(name, status)
        return sum(count for (count,) in self.query(f"SELECT count(*) FROM runs {where}", values))

    def names(self) -> list[str]:
        """The tasks and pipelines that have been run, the latest first."""
        return [name for (name,) in self.query("SELECT name FROM runs GROUP BY name ORDER BY max(number) DESC")]

    def live(self) -> list[RunSummary]:
        return self.runs(None, status=RUNNING)

    def find(self, reference: str) -> RunSummary:
        """A run by its id, the start or end of its id, `last`, `last~N`, or a name for the newest run of that."""
        word, _, back = reference.partition("~")
        rows = self.query(f"{_RUNS} WHERE id = ?", (reference,))
        if not rows and (not back or (back.isdecimal() and len(back) < 10)):
            if found := self.runs(1, int(back or 0), name=None if word == "last" else word):
                return found[0]
            if reference:
                rows = self.query(
                    f"{_RUNS} WHERE ?1 IN (substr(id, 1, length(?1)), substr(id, -length(?1))) ORDER BY number DESC",
                    (reference,),
                )
        if len(rows) > 1:
            raise UsageError(f"{len(rows):,} runs match {reference!r}, such as {rows[0][0]}. Give more of the id.")
        if rows:
            return self._summary(rows[0])
        if not self.count():
            raise UsageError(f"no run is recorded in {self.folder}. Start one with dbnd run.")
        raise UsageError(f"there is no run {reference!r}. dbnd runs lists them, and `last` names the newest.")

    def previous(self, run: RunSummary) -> str | None:
        """The id of the run of the same name that came before it."""
        earlier = "name = ? AND number < (SELECT number FROM runs WHERE id = ?)"
        rows = self.query(f"SELECT id FROM runs WHERE {earlier} ORDER BY number DESC LIMIT 1", (run.name, run.id))
        return rows[0][0] if rows else None

    def run(self, reference: str) -> RunDetails:
        summary = self.find(reference)
        parts = self.query(
            "SELECT kind, body, checksum FROM run_parts WHERE run = ? AND kind != ? ORDER BY number",
            (summary.id, RESULTS),
        )
        graph = next((self.decode(*part[1:]) for part in parts if part[0] == GRAPH), None)
        if graph is None:
            return RunDetails(summary, [], [], [])
        calls = graph_calls(graph)
        jobs = {}
        for entry in (entry for kind, *part in parts if kind == JOBS for entry in job_entries(self.decode(*part))):
            number, path, status, reason, offset, micros, *rest = entry
            started, duration = summary.started + offset / 1e6 if offset else 0.0, micros / 1e6
            if status == RUNNING:
                duration = max(0.0, summary.started + summary.duration - started)
                status = RUNNING if summary.status == RUNNING else INTERRUPTED
            path = tuple(path)
            jobs[number, path] = JobEntry(calls[number], path, status, reason, started, duration, *rest)
        if summary.id in (drafts := history_drafts.listed(self.folder)).values():
            jobs = {place: self._with_draft(job, summary.id, drafts) for place, job in jobs.items()}
        begun = {number for number, _ in jobs}
        waiting = (PENDING, "") if summary.status == RUNNING else ("cancelled", "the run was interrupted")
        for call in calls:
            if call.number not in begun and not call.hidden:
                jobs[call.number, ()] = JobEntry(call, (), *waiting)
        pipelines = [(name, parameters_of(arguments, origins)) for name, arguments, origins in graph["pipelines"]]
        return RunDetails(summary, calls, [jobs[place] for place in sorted(jobs)], pipelines)

    def _with_draft(self, job: JobEntry, run_id: str, drafts: Collection[str]) -> JobEntry:
        """A job that has not come to an end of its own has only the draft of what it logged."""
        if job.status in ("succeeded", "reused"):
            return job
        path = history_drafts.path_of(self.folder, run_id, job.name)
        if path not in drafts or not (draft := history_drafts.read(path)):
            return job
        return job._replace(notes={"metrics": draft.get("metrics", {}), **job.notes, "draft": draft})

    def details(self, job: JobEntry) -> JobDetails:
        found = self._recorded_details(job)
        if "draft" not in job.notes:
            return found
        draft = JobDetails.of_journal(job.notes["draft"])
        return found._replace(log=found.log or draft.log, tables=found.tables or draft.tables)

    def _recorded_details(self, job: JobEntry) -> JobDetails:
        held = job.held
        if not isinstance(held, str):
            return JobDetails([[Stored.from_json(list(one)) for one in held]] if held else ())
        rows = self.query("SELECT body, checksum FROM details WHERE name = ?", (held,))
        items, observed, journal, traceback, inputs = self.decode(*rows[0] if rows else ("", ""))
        return JobDetails.of_journal(journal)._replace(
            items=[[Stored.from_json(one) for one in item] for item in items],
            observed=observed,
            traceback=traceback,
            inputs={name: Stored.from_json(one) for name, one in inputs.items()},
        )

    def results(self, run_id: str) -> tuple[Stored | None, dict[str, Stored]]:
        """What the run's function returned, and its named outputs, in the form of store/portable.py."""
        rows = self.query("SELECT body, checksum FROM run_parts WHERE run = ? AND kind = ?", (run_id, RESULTS))
        if not rows:
            return None, {}
        values, whole, names = self.decode(*rows[-1])
        values = [Stored.from_json(one) for one in values]
        return None if whole is None else values[whole], {name: values[number] for name, number in names.items()}

    def is_kept(self, stored: Stored) -> bool:
        """False once clean-up has dropped the value."""
        return all(os.path.exists(f"{self.folder}/objects/{name[:2]}/{name}") for name in stored.blobs())

    def metric_names(self, *, run_name: str | None = None) -> list[tuple[str, str]]:
        """Each (call, metric) that has been logged."""
        within = "WHERE run IN (SELECT id FROM runs WHERE name = ?)" if run_name else ""
        return sorted(self.query(f"SELECT DISTINCT call, name FROM metrics {within}", [run_name] if run_name else ()))

    def metric(
        self, name: str, *, call: str | None = None, run_name: str | None = None, limit: int | None = None
    ) -> list[MetricPoint]:
        """A metric across runs, oldest first. `limit` keeps the newest points."""
        rows = self.query(
            "SELECT id, runs.name, started, call || item, value FROM metrics JOIN runs ON id = run "
            "WHERE metrics.name = ?1 AND (?2 IS NULL OR call = ?2) AND (?3 IS NULL OR runs.name = ?3) "
            "ORDER BY number DESC, call DESC, length(item) DESC, item DESC LIMIT ?4",
            (name, call, run_name, -1 if limit is None else limit),
        )
        return [MetricPoint(*row[:4], json.loads(row[4])) for row in reversed(rows)]  # type: ignore[call-arg]

    def code(self, digest: str) -> dict[str, list[str]]:
        """What a job's code was made of, as `CodePrint.summary` gave it."""
        rows = self.query("SELECT value FROM memo WHERE name = ?", (name := f"print:{digest}",))
        value, _, checksum = str(rows[0][0] if rows else "").rpartition("#")
        return json.loads(value) if checksum == checksum_of(name + value) else {}

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        path = f"{self.folder}/catalogue.sqlite"
        with self._guard:
            try:
                self._reader = self._reader or Reader.open(path)
                return self._reader.query(sql, parameters) if self._reader else []
            except UnicodeEncodeError:  # nothing is stored under such a name
                return []
            except (sqlite3.DatabaseError, TimeoutError) as error:
                raise StoreError(f"cannot read {path}: {error}. If it is damaged, a run starts it anew.") from error

    def decode(self, body: str, checksum: str) -> Any:
        if checksum != checksum_of(str(body)):
            raise StoreError(f"the history of this run is damaged in {self.folder}. Run it again.")
        return json.loads(body)

    def close(self) -> None:
        with self._guard:
            if self._reader:
                self._reader.close()
            self._reader = None

    def __enter__(self) -> History:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _filter(self, name: str | None, status: str | None) -> tuple[str, list[Any]]:
        tests, values = ["1"], []
        if name is not None:
            tests.append("name = ?")
            values.append(name)
        if status in (RUNNING, INTERRUPTED):
            alive = [one for (one,) in self.query("SELECT id FROM runs WHERE status = 'running'") if self._lives(one)]
            tests.append(f"status = 'running' AND id {'NOT' * (status != RUNNING)} IN ({','.join('?' * len(alive))})")
            values += alive
        elif status is not None:
            if status not in (known := ("succeeded", "failed", "cancelled")):
                raise UsageError(f"a run is never {status!r}. {suggestion(status, (*known, RUNNING, INTERRUPTED))}")
            tests.append("status = ?")
            values.append(status)
        return f"WHERE {' AND '.join(tests)}", values

    def _lives(self, run_id: str) -> bool:
        with Locks(f"{self.folder}/locks", read_only=True) as locks:
            return locks.is_held(run_lock(run_id))

    def _summary(self, row: Sequence[Any]) -> RunSummary:
        is_dead = row[2] == RUNNING and not self._lives(row[0])
        if is_dead:  # unless it has ended since the row was read
            row = next(iter(self.query(f"{_RUNS} WHERE id = ?", row[:1])), row)
        run_id, name, status, started, updated, encoded = row
        counts = Counter[str](json.loads(encoded))
        if status == RUNNING and is_dead:
            status, counts[INTERRUPTED] = INTERRUPTED, counts.pop(RUNNING, 0)
        ended = time.time() if status == RUNNING else updated
        return RunSummary(run_id, name, status, started, ended - started, dict(+counts))

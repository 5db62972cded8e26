"""Reading the tables of runs. It unpickles nothing, imports no project code, and never creates a store."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Self

from dbnd_like.errors import StoreError, UsageError, suggestion
from dbnd_like.store import code_summary
from dbnd_like.store.blobs import Blobs
from dbnd_like.store.catalogue import ReadOnlyCatalogue, Row, checksum_of, memo_value
from dbnd_like.store.exports import PART_OF
from dbnd_like.store.runs import ABOUT, GRAPH, JOBS, RESULTS, TRIALS, drafts, run_lock
from dbnd_like.store.runs.rows import (
    INTERRUPTED,
    RUNNING,
    DetailsRow,
    ExportRow,
    JobRow,
    MetricPoint,
    Results,
    RunSummary,
    TrialsPart,
    job_rows,
)
from dbnd_like.store.stored import Stored
from targets.fs.locks import Locks

_ABOUT = f"(SELECT body FROM run_parts WHERE run = id AND kind = '{ABOUT}')"
_RUNS = f"SELECT id, name, status, started, updated, counts, {_ABOUT} FROM runs"


class RunQueries:
    """Safe across threads. A store that does not exist has no runs."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.blobs = Blobs(folder)
        self._guard = threading.Lock()
        self._catalogue: ReadOnlyCatalogue | None = None

    def runs(
        self,
        limit: int | None = 50,
        offset: int = 0,
        *,
        name: str | None = None,
        status: str | None = None,
        newest: str | None = None,
    ) -> list[RunSummary]:
        """Newest first. With `newest`, the id of a run, those that came after it are left out."""
        where, values = self._filter(name, status, newest)
        page = (-1 if limit is None else limit, offset)
        rows = self.query(f"{_RUNS} {where} ORDER BY number DESC LIMIT ? OFFSET ?", (*values, *page))
        return [self._summary(row) for row in rows]

    def count(self, *, name: str | None = None, status: str | None = None, newest: str | None = None) -> int:
        where, values = self._filter(name, status, newest)
        return sum(count for (count,) in self.query(f"SELECT count(*) FROM runs {where}", values))

    def names(self) -> list[str]:
        """The tasks and pipelines that have been run, the latest first."""
        return [name for (name,) in self.query("SELECT name FROM runs GROUP BY name ORDER BY max(number) DESC")]

    def summary(self, run_id: str) -> RunSummary | None:
        rows = self.query(f"{_RUNS} WHERE id = ?", (run_id,))
        return self._summary(rows[0]) if rows else None

    def ids_matching(self, fragment: str) -> list[str]:
        """Those that start or end with it, newest first."""
        test = "?1 IN (substr(id, 1, length(?1)), substr(id, -length(?1)))"
        return [
            run_id for (run_id,) in self.query(f"SELECT id FROM runs WHERE {test} ORDER BY number DESC", (fragment,))
        ]

    def previous(self, run: RunSummary) -> str | None:
        """The id of the run of the same name that came before it."""
        earlier = "name = ? AND number < (SELECT number FROM runs WHERE id = ?)"
        rows = self.query(f"SELECT id FROM runs WHERE {earlier} ORDER BY number DESC LIMIT 1", (run.name, run.id))
        return rows[0][0] if rows else None

    def graph(self, run_id: str) -> dict[str, Any] | None:
        """Its columns, as history/graph.py makes them."""
        return next(self._parts(run_id, GRAPH), None)

    def jobs(self, run_id: str) -> Iterator[JobRow]:
        for batch in self._parts(run_id, JOBS):
            yield from job_rows(batch)

    def results(self, run_id: str) -> Results:
        parts = list(self._parts(run_id, RESULTS))
        return Results.from_json(parts[-1]) if parts else Results(None, {})

    def trials_part(self, run_id: str) -> TrialsPart:
        found = TrialsPart({}, [])
        for fields, pairs in self._parts(run_id, TRIALS):
            found.fields.update(fields)
            for (number, path), sides in pairs:
                found.pairs.append(((number, tuple(path)), [(side, tuple(at)) for side, at in sides]))
        return found

    def runs_with_metrics(self, name: str | None, limit: int | None = None) -> list[RunSummary]:
        """Those that have `name` or mention it in their graph, newest first. Any draft may hold metrics."""
        logged = "(EXISTS (SELECT 1 FROM metrics WHERE run = id) OR id IN (SELECT value FROM json_each(?1)))"
        mentions = "EXISTS (SELECT 1 FROM run_parts WHERE run = id AND kind = ?2 AND instr(body, ?3))"
        statement = f"{_RUNS} WHERE {logged} AND (?4 IS NULL OR name = ?4 OR {mentions}) ORDER BY number DESC LIMIT ?5"
        drafting = json.dumps(list({*drafts.listed(self.folder).values()}))
        rows = self.query(statement, (drafting, GRAPH, json.dumps(name), name, -1 if limit is None else limit))
        return [self._summary(row) for row in rows]

    def details_row(self, name: str) -> DetailsRow:
        rows = self.query("SELECT body, checksum FROM details WHERE name = ?", (name,))
        body, checksum = rows[0] if rows else ("", "")
        return DetailsRow.from_json(self.decode(body, checksum))

    def last_to_observe(self, kinds: Collection[str], name: str) -> tuple[str, str] | None:
        """The newest run with a job that has such an entry in `observed`, and the name of that job's details."""
        names: list[str] = []
        for kind in kinds:
            start = json.dumps([kind, name], separators=(",", ":")).removesuffix("]")
            for (found,) in self.query("SELECT name FROM details WHERE instr(body, ?)", (start,)):
                if any(entry[:2] == [kind, name] for entry in self.details_row(found).observed):
                    names.append(found)
        newest = self.query(
            "SELECT run, value FROM run_parts CROSS JOIN json_each(?) WHERE instr(body, value) "
            "ORDER BY number DESC LIMIT 1",
            (json.dumps(names),),
        )
        return newest[0] if newest else None

    def export(self, path: str) -> ExportRow | None:
        rows = self.query("SELECT digest, run_id, recipe FROM exports WHERE path = ?", (path,))
        if not rows:
            return None
        digest, run_id, recipe = rows[0]
        return ExportRow(digest, run_id, recipe.removeprefix(PART_OF) if recipe.startswith(PART_OF) else path)

    def is_kept(self, stored: Stored) -> bool:
        """False once clean-up has dropped the value."""
        return all(os.path.exists(self.blobs.path(name)) for name in stored.blobs())

    def metric_names(self, *, run_name: str | None = None) -> list[tuple[str, str]]:
        """Each (call, metric) that has been logged."""
        if not run_name:
            return sorted(self.query("SELECT DISTINCT call, name FROM metrics"))
        within = "run IN (SELECT id FROM runs WHERE name = ?)"
        return sorted(self.query(f"SELECT DISTINCT call, name FROM metrics WHERE {within}", (run_name,)))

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
        return [MetricPoint._make([*about, json.loads(value)]) for *about, value in reversed(rows)]

    def code(self, digest: str) -> code_summary.CodeSummary:
        """What a job's code was made of."""
        return code_summary.decode(self.recall(code_summary.memo_name(digest)))

    def recall(self, name: str) -> str | None:
        """An entry of the memo."""
        return memo_value(name, self.query("SELECT value FROM memo WHERE name = ?", (name,)))

    def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        """For the store's own modules."""
        path = f"{self.folder}/catalogue.sqlite"
        with self._guard:
            try:
                self._catalogue = self._catalogue or ReadOnlyCatalogue.open(path)
                return self._catalogue.query(sql, parameters) if self._catalogue else []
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
            if self._catalogue:
                self._catalogue.close()
            self._catalogue = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _parts(self, run_id: str, kind: str) -> Iterator[Any]:
        statement = "SELECT body, checksum FROM run_parts WHERE run = ? AND kind = ? ORDER BY number"
        for body, checksum in self.query(statement, (run_id, kind)):
            yield self.decode(body, checksum)

    def _filter(self, name: str | None, status: str | None, newest: str | None) -> tuple[str, list[str]]:
        tests, values = ["1"], []
        if newest is not None:
            tests.append("number <= coalesce((SELECT number FROM runs WHERE id = ?), number)")
            values.append(newest)
        if name is not None:
            tests.append("name = ?")
            values.append(name)
        if status in (RUNNING, INTERRUPTED):
            alive = [one for (one,) in self.query("SELECT id FROM runs WHERE status = 'running'") if self._lives(one)]
            among = "IN" if status == RUNNING else "NOT IN"
            tests.append(f"status = 'running' AND id {among} ({','.join('?' * len(alive))})")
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
        run_id, name, status, started, updated, encoded, about = row
        about = json.loads(about or "{}")
        counts = Counter[str](json.loads(encoded))
        if status == RUNNING and is_dead:
            status, counts[INTERRUPTED] = INTERRUPTED, counts.pop(RUNNING, 0)
        ended = time.time() if status == RUNNING else updated
        return RunSummary(
            run_id, name, status, started, ended - started, dict(+counts), about.get("env"), about.get("errors", ())
        )

"""The rows of one run, gathered so that one transaction writes many."""

from __future__ import annotations

import json
from collections.abc import Mapping

from xxhash import xxh3_128_hexdigest

from dbnd_like.store.catalogue import Catalogue, Row, checksum_of
from dbnd_like.store.runs import ABOUT, GRAPH

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class RunWrites:
    """Nothing is written before `commit`. What a commit could not write waits for the next."""

    def __init__(self, run_id: str) -> None:
        self._id = run_id
        self._rows: dict[str, list[Row]] = {}  # by statement

    def add_part(self, kind: str, content: object) -> None:
        body = _encode(content)
        statement = "INSERT INTO run_parts (run, kind, checksum, body) VALUES (?, ?, ?, ?)"
        self._add(statement, self._id, kind, checksum_of(body), body)

    def add_details(self, content: object) -> str:
        """Gives the name of the row. `content` has the fields of a `DetailsRow`."""
        body = _encode(content)
        name = xxh3_128_hexdigest(body.encode())
        self._add("INSERT OR IGNORE INTO details VALUES (?, ?, ?)", name, checksum_of(body), body)
        return name

    def add_metric(self, name: str, call: str, item: str, value: object) -> None:
        self._add("INSERT OR REPLACE INTO metrics VALUES (?, ?, ?, ?, ?)", name, call, self._id, item, _encode(value))

    def add_usage(self, size: int) -> None:
        """Count bytes towards the store's budget."""
        self._add("UPDATE usage SET bytes = bytes + ?", size)

    def drop_jobs(self) -> None:
        """All but what was known at the start."""
        self._add("DELETE FROM run_parts WHERE run = ? AND kind NOT IN (?, ?)", self._id, GRAPH, ABOUT)
        self._add("DELETE FROM metrics WHERE run = ?", self._id)

    def drop_run(self) -> None:
        """Unless it wrote an export, whose lineage needs it. Its details go in a later clean-up."""
        for table, column in (("runs", "id"), ("run_parts", "run"), ("metrics", "run")):
            self._add(f"DELETE FROM {table} WHERE {column} = ?1 AND ?1 NOT IN (SELECT run_id FROM exports)", self._id)

    def set_summary(self, name: str, status: str, started: float, updated: float, counts: Mapping[str, int]) -> None:
        statement = (
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) "
            "DO UPDATE SET status = excluded.status, updated = excluded.updated, counts = excluded.counts"
        )
        self._add(statement, self._id, name, status, started, updated, _encode(counts))

    def commit(self, catalogue: Catalogue) -> None:
        catalogue.transact(self._rows)
        self._rows = {}

    def _add(self, statement: str, *row: object) -> None:
        self._rows.setdefault(statement, []).append(row)

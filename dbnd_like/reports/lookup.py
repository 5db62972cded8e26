"""`dbnd lookup`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from dbnd_like.redaction import redact
from dbnd_like.reports.text import columns
from dbnd_like.reports.values import as_line
from targets.sharded import Database, TableInfo

Rows = Sequence[Mapping[str, object]]


class Answer(NamedTuple):
    data: object  # what `--json` prints
    rows: Rows  # what the text shows
    if_empty: str


def of_database(database: Database) -> Answer:
    tables = [_summary(database.describe(name)) for name in database.table_names()]
    rows = [{name: table[name] for name in ("name", "rows", "shard_key", "shards")} for table in tables]
    return Answer(tables, rows, f"There are no tables in {redact(database.path)}.")


def of_table(info: TableInfo) -> Answer:
    places = {name: number for number, name in enumerate(info.shard_key, 1)}
    rows = [{"column": name, "type": kind.__name__, "key": places.get(name)} for name, kind in info.columns.items()]
    return Answer(_summary(info), rows, "")


def of_records(records: Rows) -> Answer:
    return Answer(records, records, "No records.")


def text(rows: Rows) -> str:
    cells = [list(rows[0]), *(row.values() for row in rows)]
    return columns([list(map(as_line, line)) for line in cells])


def _summary(info: TableInfo) -> dict[str, object]:
    return attrs.asdict(info) | {"columns": {name: kind.__name__ for name, kind in info.columns.items()}}

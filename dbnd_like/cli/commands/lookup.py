"""`dbnd lookup`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from dbnd_like.cli.options import AsJson

if TYPE_CHECKING:
    from targets.sharded import TableInfo


def register(app: typer.Typer) -> None:
    app.command()(lookup)


def lookup(
    table: Annotated[str | None, Argument(help="The table. Without one, the tables are listed.")] = None,
    key: Annotated[
        list[str] | None,
        Argument(help="Values in key order, or as COLUMN=VALUE. Without any, the table is described."),
    ] = None,
    null: Annotated[list[str] | None, Option(metavar="COLUMN", help="A key column whose value is missing.")] = None,
    db: Annotated[str | None, Option(metavar="PATH|URL", help="The database, instead of dbnd-data/tables.")] = None,
    where: Annotated[str, Option("--where", "--expression", metavar="SQL", help="A condition on the records.")] = "",
    sort_by: Annotated[list[str] | None, Option(metavar="COLUMN", help="Sort by this. May be repeated.")] = None,
    sort_order: Annotated[str | None, Option(metavar="ORDER", help="ascending or descending.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Give at most this many records.")] = None,
    worker: Annotated[list[str] | None, Option(metavar="PATH|URL", help="A place that holds shards.")] = None,
    as_json: AsJson = False,
) -> None:
    """Look up records in a keyed table."""
    import os

    from dbnd_like.project.root import Project
    from dbnd_like.redaction import redact
    from dbnd_like.reports import console
    from dbnd_like.reports.text import columns
    from dbnd_like.reports.values import as_line
    from targets.sharded import Database, RecordRetriever, text

    with console.explained():
        database = Database(db or os.path.join(Project.find().data_folder, "tables"))
        options = {"sort_by": sort_by, "sort_order": sort_order, "limit": limit}
        rows: Sequence[Mapping[str, object]]
        shown: object
        if table is None:
            shown = rows = [_summary(database.describe(name)) for name in database.table_names()]
            rows = [{name: row[name] for name in ("name", "rows", "shard_key", "shards")} for row in rows]
            absent = f"There are no tables in {redact(database.path)}."
        elif not (key or null or where or sort_by or sort_order or limit is not None):
            info = database.describe(table)
            places = {name: number for number, name in enumerate(info.shard_key, 1)}
            rows = [
                {"column": name, "type": kind.__name__, "key": places.get(name)} for name, kind in info.columns.items()
            ]
            shown, absent = _summary(info), ""
        else:
            values = text.parse_key(database.manifest(table), key or [], null or [])
            shown = rows = RecordRetriever(database, table, workers=worker).get_records_by_key(values, where, options)
            absent = "No records."
        if as_json:
            console.print_json(shown)
        elif rows:
            cells = [list(rows[0]), *(row.values() for row in rows)]
            console.print_text(columns([list(map(as_line, line)) for line in cells]))
        else:
            console.say(absent)


def _summary(info: "TableInfo") -> dict[str, object]:
    import attrs

    return attrs.asdict(info) | {"columns": {name: kind.__name__ for name, kind in info.columns.items()}}

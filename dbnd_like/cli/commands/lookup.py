"""`dbnd lookup`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option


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
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Look up records in a keyed table."""
    import os

    from dbnd_like.cli import reporting
    from dbnd_like.config.project import Project
    from dbnd_like.redaction import redact
    from targets.sharded import Database, RecordRetriever, text

    with reporting.explained():
        database = Database(db or os.path.join(Project.find().data_folder, "tables"))
        options = {"sort_by": sort_by, "sort_order": sort_order, "limit": limit}
        shown: Any
        if table is None:
            shown = rows = [_summary(database.describe(name)) for name in database.table_names()]
            rows = [{name: row[name] for name in ("name", "rows", "shard_key", "shards")} for row in rows]
            absent = f"There are no tables in {redact(database.path)}."
        elif not (key or null or where or sort_by or sort_order or limit is not None):
            shown = _summary(database.describe(table))
            places = {name: number for number, name in enumerate(shown["shard_key"], 1)}
            rows = [{"column": name, "type": kind, "key": places.get(name)} for name, kind in shown["columns"].items()]
            absent = ""
        else:
            values = text.parse_key(database.manifest(table), key or [], null or [])
            shown = rows = RecordRetriever(database, table, workers=worker).get_records_by_key(values, where, options)
            absent = "No records."
        if as_json:
            reporting.print_json(text.for_json(shown))
        elif rows:
            cells = [list(rows[0]), *(row.values() for row in rows)]
            reporting.print_text(reporting.columns([list(map(text.for_display, line)) for line in cells]))
        else:
            typer.echo(absent, err=True)


def _summary(info: Any) -> dict[str, Any]:
    import attrs

    return attrs.asdict(info) | {"columns": {name: kind.__name__ for name, kind in info.columns.items()}}

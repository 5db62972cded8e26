"""`dbnd lookup`."""

from typing import Annotated

import typer
from typer import Argument, Option

from dbnd_like.cli.options import AsJson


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
    from dbnd_like.reports import console, lookup
    from targets.sharded import Database, RecordRetriever, text

    with console.explained():
        database = Database(db or os.path.join(Project.find().data_folder, "tables"))
        if table is None:
            answer = lookup.of_database(database)
        elif not (key or null or where or sort_by or sort_order or limit is not None):
            answer = lookup.of_table(database.describe(table))
        else:
            values = text.parse_key(database.manifest(table), key or [], null or [])
            options = {"sort_by": sort_by, "sort_order": sort_order, "limit": limit}
            retriever = RecordRetriever(database, table, workers=worker)
            answer = lookup.of_records(retriever.get_records_by_key(values, where, options))
        if as_json:
            console.print_json(answer.data)
        elif answer.rows:
            console.print_text(lookup.text(answer.rows))
        else:
            console.say(answer.if_empty)

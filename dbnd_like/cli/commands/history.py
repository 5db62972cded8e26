"""`dbnd runs`, `show`, `diff`, `lineage`, `graph` and `gc`."""

from typing import Annotated

import typer
from typer import Argument, Option

from dbnd_like.cli.commands.running import task_names

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Store = Annotated[str | None, Option("--store", metavar="PATH|URL", help="The store that the runs used.")]
_RUN = "A run's id or a part of it, last, last~1, or NAME for the newest run of that."


def register(app: typer.Typer) -> None:
    for command in (runs, show, diff, lineage, gc):
        app.command()(command)
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(graph)


def run_references() -> list[tuple[str, str]]:
    from dbnd_like.cli.history import completion

    return completion.run_references()


def run_tasks(context: typer.Context) -> list[str]:
    from dbnd_like.cli.history import completion

    return completion.tasks_of(context.params.get("run") or "last")


def runs(
    name: Annotated[str | None, Argument(help="Only runs of this task or pipeline.", autocompletion=task_names)] = None,
    status: Annotated[str | None, Option(help="running, succeeded, failed, cancelled or interrupted.")] = None,
    limit: Annotated[int, Option("--limit", "-n", min=1, max=10**9, metavar="N", help="How many to list.")] = 50,
    everything: Annotated[bool, Option("--all", help="List them all.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    from dbnd_like.cli.history import listing, output

    with output.reading(store) as history:
        found = [listing.run_data(run) for run in history.runs(None if everything else limit, name=name, status=status)]
        if found or as_json:
            output.emit(found, listing.text, as_json)
        if (total := history.count(name=name, status=status)) > len(found):
            typer.echo(f"These are the newest {len(found):,} of {total:,}. --all lists the rest.", err=True)
        elif not found and not as_json:
            typer.echo("No run matches." if history.count() else "No runs yet. Start one with dbnd run.", err=True)


def show(
    run: Annotated[str, Argument(help=_RUN, autocompletion=run_references)] = "last",
    task: Annotated[str | None, Argument(help="One of its tasks: fit, or fit[3].", autocompletion=run_tasks)] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Show a run, or one of its tasks with its logs."""
    from dbnd_like.cli.history import output, show_data, show_text

    with output.reading(store) as history:
        details = history.run(run)
        if task is None:
            output.emit(show_data.of_run(history, details), show_text.of_run, as_json)
        else:
            output.emit(show_data.of_named(history, details, task), show_text.of_task, as_json)


def diff(
    before: Annotated[str | None, Argument(help=_RUN, autocompletion=run_references)] = None,
    after: Annotated[str | None, Argument(help="The run to compare it with.", autocompletion=run_references)] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Compare the parameters, code, inputs and metrics of two runs, or of one and the run before it."""
    from dbnd_like.cli.history import comparison, output

    with output.reading(store) as history:
        output.emit(comparison.data(history, *comparison.pair(history, before, after)), comparison.text, as_json)


def lineage(
    file: Annotated[str, Argument(help="A file or folder that a run wrote.")],
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Show the run, code and inputs behind an exported file."""
    from dbnd_like.cli.history import output, provenance

    with output.reading(store) as history:
        output.emit(provenance.data(history, file), provenance.text, as_json)


def graph(
    context: typer.Context,
    name: Annotated[str, Argument(help="A task or pipeline, as for dbnd run.", autocompletion=task_names)],
    form: Annotated[str, Option("--format", "-f", metavar="FORMAT", help="tree, mermaid or dot.")] = "tree",
    settings: Annotated[list[str] | None, Option("--set", "-s", metavar="KEY=VALUE", help="As for dbnd run.")] = None,
    module: Annotated[str | None, Option("--module", "-m", help="The module or file that defines NAME.")] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Settings in TOML, YAML or JSON.")] = None,
    env: Annotated[str | None, Option(metavar="NAME", help="Which environment of connections.yml to use.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a pipeline's graph, without running it."""
    from dbnd_like.cli import arguments, launch, reporting
    from dbnd_like.cli.history import graphs, output

    with reporting.explained():
        draw = graphs.drawer(form)
        values = arguments.parse_settings(settings or [], context.args)
        with reporting.stdout_to_stderr():  # what the project's code prints is no part of the drawing
            found = graphs.data(launch.resolve(name, module, env), values, config)
        output.emit(found, draw, as_json)


def gc(
    older_than: Annotated[str | None, Option(metavar="AGE", help="Drop results not used for this long: 30d.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="Drop the least recently used down to: 5GB.")] = None,
    with_history: Annotated[bool, Option("--history", help="Apply those limits to the list of runs too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be dropped.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Free space in the store. Exports and dbnd-data/ are never touched."""
    from dbnd_like.cli.history import cleaning, output

    with output.reading(store) as history:
        policy = cleaning.policy(older_than, max_size, with_history, dry_run)
        output.emit(cleaning.data(history.folder, policy), cleaning.text, as_json)

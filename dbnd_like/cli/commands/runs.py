"""`dbnd runs`, `show`, `diff`, `trials`, `lineage`, `graph` and `gc`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from dbnd_like.cli.options import WITH_FLAGS, AsJson, Config, Env, Module, Store, task_names

if TYPE_CHECKING:
    from dbnd_like.history.reader import History

_RUN = "A run's id or a part of it, last, last~1, or NAME for the newest run of that."


def register(app: typer.Typer) -> None:
    for command in (runs, show, diff, trials, lineage, gc):
        app.command()(command)
    app.command(context_settings=WITH_FLAGS)(graph)


def run_references() -> list[tuple[str, str]]:
    from dbnd_like.cli import completion

    return completion.run_references()


def run_tasks(context: typer.Context) -> list[str]:
    from dbnd_like.cli import completion

    return completion.tasks_of(context.params.get("run") or "last")


def runs(
    name: Annotated[str | None, Argument(help="Only runs of this task or pipeline.", autocompletion=task_names)] = None,
    status: Annotated[str | None, Option(help="running, succeeded, failed, cancelled or interrupted.")] = None,
    limit: Annotated[int, Option("--limit", "-n", min=1, max=10**9, metavar="N", help="How many to list.")] = 50,
    everything: Annotated[bool, Option("--all", help="List them all.")] = False,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from dbnd_like.reports import console, run_list

    with _history(store) as history:
        found = [
            run_list.run_data(run) for run in history.runs(None if everything else limit, name=name, status=status)
        ]
        if found or as_json:
            console.print_report(found, run_list.text, as_json)
        if (total := history.count(name=name, status=status)) > len(found):
            console.say(f"These are the newest {len(found):,} of {total:,}. --all lists the rest.")
        elif not found and not as_json:
            console.say("No run matches." if history.count() else "No runs yet. Start one with dbnd run.")


def show(
    run: Annotated[str, Argument(help=_RUN, autocompletion=run_references)] = "last",
    task: Annotated[str | None, Argument(help="One of its tasks: fit, or fit[3].", autocompletion=run_tasks)] = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Show a run, or one of its tasks with its logs."""
    from dbnd_like.reports import console, show, show_text

    with _history(store) as history:
        details = history.run(run)
        if task is None:
            console.print_report(show.of_run(history, details), show_text.of_run, as_json)
        elif job := show.of_job(history, details, task):
            console.print_report(job, show_text.of_job, as_json)
        else:
            console.print_report(show.of_items(history, details, task), show_text.of_items, as_json)


def diff(
    before: Annotated[str | None, Argument(help=_RUN, autocompletion=run_references)] = None,
    after: Annotated[str | None, Argument(help="The run to compare it with.", autocompletion=run_references)] = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Compare the parameters, code, inputs and metrics of two runs, or of one and the run before it."""
    from dbnd_like.reports import console, diff

    with _history(store) as history:
        console.print_report(diff.data(history, *diff.pair(history, before, after)), diff.text, as_json)


def trials(
    name: Annotated[str, Argument(help="A task or pipeline.", autocompletion=task_names)],
    sort: Annotated[str | None, Option(metavar="METRIC", help="Lowest first. Any other column will do too.")] = None,
    descending: Annotated[bool, Option("--descending", help="Highest first.")] = False,
    limit: Annotated[int | None, Option("--limit", "-n", min=1, metavar="N", help="How many to list.")] = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs that logged metrics, with the parameters that differ between them."""
    from dbnd_like.history.trial_table import trial_table
    from dbnd_like.reports import console, trials

    with _history(store) as history:
        table = trial_table(history, name)
        rows = table.ordered(sort, descending)[:limit]
        if rows or as_json:
            console.print_report(trials.data(table, rows), lambda _: trials.text(table, rows), as_json)
        if len(rows) < len(table.rows):
            console.say(f"These are {len(rows):,} of {len(table.rows):,} trials.")
        elif not rows and not as_json:
            console.say(f"{name} has no trials yet. Call log_metric in a task, and run it.")


def lineage(
    file: Annotated[str, Argument(help="A file or folder that a run wrote.")],
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Show the run, code and inputs behind an exported file."""
    from dbnd_like.reports import console, lineage

    with _history(store) as history:
        console.print_report(lineage.data(history, file), lineage.text, as_json)


def graph(
    context: typer.Context,
    name: Annotated[str, Argument(help="A task or pipeline, as for dbnd run.", autocompletion=task_names)],
    form: Annotated[str, Option("--format", "-f", metavar="FORMAT", help="tree, mermaid or dot.")] = "tree",
    settings: Annotated[list[str] | None, Option("--set", "-s", metavar="KEY=VALUE", help="As for dbnd run.")] = None,
    module: Module = None,
    config: Config = None,
    env: Env = None,
    as_json: AsJson = False,
) -> None:
    """Draw a pipeline's graph, without running it."""
    from dbnd_like.cli import arguments
    from dbnd_like.launch import discovery
    from dbnd_like.project import environment
    from dbnd_like.reports import console, graphs

    with console.explained():
        draw = graphs.drawer(form)
        values = arguments.parse_settings(settings or [], context.args)
        # What the project's code prints is no part of the drawing.
        with console.stdout_to_stderr(), environment.using(environment.for_new_run(env)):
            found = graphs.data(discovery.resolve(name, module, env), values, config)
        console.print_report(found, draw, as_json)


def gc(
    older_than: Annotated[str | None, Option(metavar="AGE", help="Drop results not used for this long: 30d.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="Drop the least recently used down to: 5GB.")] = None,
    with_history: Annotated[bool, Option("--history", help="Apply those limits to the list of runs too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be dropped.")] = False,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Free space in the store. Exports and dbnd-data/ are never touched."""
    from dbnd_like.errors import UsageError
    from dbnd_like.project.root import Project
    from dbnd_like.project.settings import Settings
    from dbnd_like.reports import cleanup, console
    from dbnd_like.store.budget import configured_size, parse_size
    from dbnd_like.store.cleanup import Policy, clean_folder

    with _history(store) as history:
        if with_history and older_than is None and max_size is None:
            raise UsageError("--history needs a limit. Add --older-than or --max-size.")
        size = None if max_size is None else parse_size(max_size, "--max-size")
        age = None if older_than is None else _age(older_than)
        policy = Policy(age, size, with_history, configured_size(Settings(Project.find())), dry_run)
        report = clean_folder(history.folder, policy)
        console.print_report(cleanup.data(report, policy), lambda _: cleanup.text(report, policy), as_json)


def _age(text: str) -> float:
    """A bare number is refused: whoever means 30 days would lose all but the last half minute."""
    from dbnd_like.errors import UsageError
    from dbnd_like.params.parsing import seconds

    try:
        age = seconds(text)
    except (ValueError, OverflowError):
        age = -1
    if age < 0 or (age and text.strip().replace(".", "").isdigit()):
        raise UsageError(f"cannot use {text!r} as --older-than. Give a duration with a unit, such as 30d or 12h.")
    return age


@contextmanager
def _history(store: str | None) -> Iterator["History"]:
    from dbnd_like.history.reader import History
    from dbnd_like.reports import console
    from dbnd_like.store.location import existing_folder

    with console.explained(), History(existing_folder(store)) as history:
        yield history

"""`dbnd run` and `dbnd list`."""

import sys
from typing import Annotated

import typer
from typer import Option

from dbnd_like.cli.options import WITH_FLAGS, Address, AsJson, Config, Env, Executor, Jobs, Module, Store, task_names
from dbnd_like.project.garbage import collection_paused
from targets import system


def register(app: typer.Typer) -> None:
    app.command(context_settings=WITH_FLAGS, add_help_option=False)(run)
    app.command("list")(list_tasks)


def _setting_names(context: typer.Context, incomplete: str) -> list[str]:
    from dbnd_like.cli import completion

    return completion.settings(_typed_name(context), incomplete)


def _inner_task_names(context: typer.Context) -> list[str]:
    from dbnd_like.cli import completion

    return completion.tasks_within(_typed_name(context))


def _typed_name(context: typer.Context) -> str | None:
    """While an option still lacks its value, the parser leaves the name among the extra arguments."""
    return context.params.get("name") or next(iter(context.args), None)


def run(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(help="A task or pipeline: NAME, file.py:NAME or module.NAME.", autocompletion=task_names),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            "-s",
            metavar="KEY=VALUE",
            help="param=v, task.param=v or a JSON object. May be repeated.",
            autocompletion=_setting_names,
        ),
    ] = None,
    module: Module = None,
    config: Config = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run, and why.")] = False,
    watch: Annotated[bool, Option("--watch", help="Run again whenever code or an input changes.")] = False,
    force: Annotated[bool, Option("--force", help="Run every task again.")] = False,
    force_task: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run this task again.", autocompletion=_inner_task_names)
    ] = None,
    keep_task: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Keep this task's results: the edit changes nothing.", autocompletion=_inner_task_names
        ),
    ] = None,
    until: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Run only what this task needs, and give its result.", autocompletion=_inner_task_names
        ),
    ] = None,
    fail_fast: Annotated[bool, Option("--fail-fast", help="Stop at the first failure.")] = False,
    jobs: Jobs = None,
    executor: Executor = None,
    address: Address = None,
    pdb: Annotated[bool, Option("--pdb", help="Open a debugger where a task fails.")] = False,
    env: Env = None,
    store: Store = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object; what tasks print goes to stderr.")] = False,
    show_help: Annotated[bool, Option("--help", help="Show this, or with NAME the task's parameters.")] = False,
) -> None:
    """Run a task or pipeline."""
    if name is None:
        typer.echo(context.get_help(), err=not show_help)
        raise typer.Exit(0 if show_help else 2)
    with collection_paused():
        from dbnd_like.cli import arguments
        from dbnd_like.launch import discovery, once
        from dbnd_like.reports import console
        from dbnd_like.runner.options import RunOptions

    with console.explained(as_json=as_json):
        if show_help:
            print(arguments.task_help(discovery.resolve(name, module, env)))
            return
        options = RunOptions(
            set=arguments.parse_settings(settings or [], context.args),
            force=force or force_task or False,
            keep=keep_task or (),
            until=until,
            dry_run=dry_run,
            fail_fast=fail_fast,
            jobs=jobs,
            executor=executor,
            address=address,
            pdb=pdb,
            env=env,
            store=store,
            config=config,
        )
        if watch:
            from dbnd_like.watch.watcher import keep_running

            keep_running(name, module, options, as_json=as_json)
        sys.exit(once.launch(name, module, options, as_json=as_json))


def list_tasks(as_json: AsJson = False) -> None:
    """List the project's tasks and pipelines, without importing anything."""

    from dbnd_like.launch import sources
    from dbnd_like.project.root import Project
    from dbnd_like.reports import console
    from dbnd_like.reports.text import columns

    project = Project.find()
    found = [one._replace(file=system.relative(one.file)) for one in sources.listed(project)]
    if as_json:
        console.print_json([one._asdict() for one in found])
    elif not found:
        console.say(f"No tasks under {project.root}. Put @task on a function in a .py file there.")
    else:
        rows = [(one.name, one.kind, f"{one.file}:{one.line}", one.summary) for one in found]
        console.print_text(columns(rows))

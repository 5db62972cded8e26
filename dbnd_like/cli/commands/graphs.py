"""`dbnd graphs`: the registered task graphs."""

from typing import Annotated

import typer

from dbnd_like.cli.options import AsJson

Name = Annotated[str, typer.Argument(help="NAME or NAMESPACE/NAME.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, show and delete registered task graphs.", no_args_is_help=True)
    group.command("list")(list_graphs)
    group.command()(show)
    group.command()(delete)
    app.add_typer(group, name="graphs")


def list_graphs(as_json: AsJson = False) -> None:
    """List the registered graphs. Run one with dbnd run NAME."""
    from dbnd_like.reports import console
    from dbnd_like.reports.text import columns
    from dbnd_like.taskgraphs import registry

    with console.explained():
        found = [{"name": entry.name, "version": len(entry.versions)} for entry in registry.entries()]
        if as_json:
            console.print_json(found)
        elif found:
            console.print_text(columns([(str(one["name"]), f"version {one['version']}") for one in found]))
        else:
            console.say("No graph is registered. Call dbnd_like.taskgraphs.register(graph, name).")


def show(
    name: Name, version: Annotated[int | None, typer.Option(help="Counted from 1; by default the latest.")] = None
) -> None:
    """Print a registered graph as JSON, without loading its code."""
    import json

    from dbnd_like.reports import console
    from dbnd_like.taskgraphs import registry

    with console.explained():
        print(json.dumps(registry.read(registry.GRAPHS, name, version=version), indent=2))


def delete(name: Name) -> None:
    """Remove every version of a registered graph."""
    from dbnd_like.reports import console
    from dbnd_like.taskgraphs import registry

    with console.explained():
        registry.delete(registry.GRAPHS, name)

"""Commands and their options. What a command needs is imported only when it runs."""

import typer

from dbnd_like.cli.commands import flows, graphs, history, lookup, running, scenarios, ui

# Help is plain text: drawing it with Rich would take longer than all the rest of the start.
app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)


def _show_version(wanted: bool) -> None:
    if wanted:
        from dbnd_like import __version__

        print(f"dbnd_like {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Run typed Python functions as pipelines, and reuse every result that is still right."""


for _group in (running, history, ui, flows, graphs, scenarios, lookup):  # as --help lists them
    _group.register(app)

"""Commands and their options. What a command needs is imported only when it runs."""

from importlib import import_module

import typer

_GROUPS = ("running", "runs", "ui", "flows", "graphs", "scenarios", "lookup")  # as --help lists them


def make_app(first_word: str = "") -> typer.Typer:
    """With all commands, or only as many as it takes to have the one that was typed: each costs time to start."""
    # Help is plain text: drawing it with Rich would take longer than all the rest of the start.
    app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback()(_main)
    for group in _GROUPS:
        import_module(f"dbnd_like.cli.commands.{group}").register(app)
        if any(first_word == (one.name or getattr(one.callback, "__name__", "")) for one in app.registered_commands):
            break
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from dbnd_like import __version__

        print(f"dbnd_like {__version__}")
        raise typer.Exit


def _main(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Run typed Python functions as pipelines, and reuse every result that is still right."""

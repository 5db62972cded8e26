"""Options that several commands have."""

from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Module = Annotated[str | None, Option("--module", "-m", help="The module or file that defines NAME.")]
Config = Annotated[str | None, Option("--config", metavar="FILE", help="Settings in TOML, YAML or JSON.")]
Env = Annotated[str | None, Option("--env", metavar="NAME", help="The environment, for connections and settings.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="How many tasks run at once, in processes.")]
Executor = Annotated[str | None, Option("--executor", metavar="NAME", help="inline, processes, threads or dask.")]
Address = Annotated[str | None, Option("--address", metavar="URL", help="A Dask scheduler to run on.")]
Store = Annotated[str | None, Option("--store", metavar="PATH|URL", help="Where results are kept, instead of .dbnd/.")]

# For a command that takes a task's parameters as flags of their own.
WITH_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}


def task_names() -> list[tuple[str, str]]:
    from dbnd_like.cli import completion

    return completion.task_names()

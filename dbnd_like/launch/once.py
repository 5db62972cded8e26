"""One run of a typed name: find it, run it, and report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dbnd_like import api
from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.launch.discovery import is_flow, resolve, split_name
from dbnd_like.project.root import DATA_FOLDER, STORE_FOLDER, Project
from dbnd_like.reports import console, outcome, progress
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions


def launch(
    name: str, module: str | None, options: RunOptions, *, as_json: bool = False, listeners: Sequence[Listener] = ()
) -> int:
    """Gives the exit code."""
    with console.stdout_to_stderr() if as_json else nullcontext(), api.workers_starting(options):
        with finding(name, options):
            definition = resolve(name, module, options.env)
        _refuse_ambiguous(definition, options)
        execution = api.prepare(definition.task(), options, [progress.for_stderr(quiet_in_pipe=False), *listeners])
        try:
            run = execution.run()
        except KeyboardInterrupt:
            if not hasattr(execution, "report"):
                raise
            run = execution.report
    return outcome.report(run, as_json=as_json, dry_run=options.dry_run)


def finding(name: str, options: RunOptions) -> AbstractContextManager[None]:
    """Code that cannot be loaded is a run that could not start. But a slip outside a project makes no store."""
    root = Project.find().root
    is_project = any(os.path.exists(os.path.join(root, one)) for one in (STORE_FOLDER, DATA_FOLDER, "pyproject.toml"))
    bare = os.path.splitext(os.path.basename(name))[0] if is_flow(name) else split_name(name)[1] or name
    return api.starting(bare, options) if is_project or options.config else nullcontext()


def _refuse_ambiguous(definition: Definition[..., Any], options: RunOptions) -> None:
    """`--store north` for a task with a parameter `store` could mean either."""
    for name in definition.signature.params.keys() & set(RunOptions._fields) - {"set", "keep", *(options.set or ())}:
        if getattr(options, name):
            raise UsageError(
                f"--{name.replace('_', '-')} is an option of dbnd run, and {name} a parameter of {definition.name}. "
                f"Give the parameter as --set {name}=..., with or without the option."
            )

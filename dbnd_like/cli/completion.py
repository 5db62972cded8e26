"""Shell completion of tasks, parameters and runs. It runs no project code, and offers nothing that it cannot read."""

from __future__ import annotations

import glob
from contextlib import suppress

from dbnd_like.errors import DbndError
from dbnd_like.launch import sources
from dbnd_like.project.root import Project

_MOST_RUNS = 10


def task_names() -> list[tuple[str, str]]:
    """Each with its summary. A name that several files define comes with its file."""
    found = sources.listed(Project.find())
    names = [one.name for one in found]
    return [(one.name if names.count(one.name) == 1 else one.qualified, one.summary) for one in found]


def tasks_within(name: str | None) -> list[str]:
    return [one.name for one, _ in sources.reached_from(name)]


def settings(name: str | None, typed: str) -> list[str]:
    """`param=` for the task `name`, and `task.param=` for the tasks that it calls. After the `=`, file names."""
    key, equals, value = typed.partition("=")
    if equals:
        return [f"{key}={path}" for path in sorted(glob.glob(glob.escape(value) + "*"))]
    keys = [
        f"{one.name + '.' if position else ''}{param.arg}="
        for position, (one, function) in enumerate(sources.reached_from(name))
        for param in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)
    ]
    keys = [key for key in keys if key.startswith(typed)]
    # A shell would put a space after an only match, where the value must go.
    return [*keys, f"{keys[0]}..."] if len(keys) == 1 else keys


def run_references() -> list[tuple[str, str]]:
    """Each with a description."""
    from dbnd_like.history.reader import History

    with suppress(DbndError), History() as history:
        names = [(name, "its newest run") for name in history.names() if _is_one_word(name)]
        return [("last", "the newest run"), *names, *((run.id, run.status) for run in history.runs(_MOST_RUNS))]
    return []


def tasks_of(reference: str) -> list[str]:
    from dbnd_like.history.reader import History

    with suppress(DbndError), History() as history:
        return [call.name for call in history.run(reference).calls if not call.hidden and _is_one_word(call.name)]
    return []


def _is_one_word(name: str) -> bool:
    """A task's name can come from data, and the shell would put it on the command line unquoted."""
    return all(character.isalnum() or character in "_.-" for character in name)

"""The environment of a run, such as `prod`: `--env`, `run(env=)`, or else the variable DBND_ENV.

Threads may run in different environments at once, so a run keeps its own in a context variable. It also sets DBND_ENV,
for the threads and processes that it starts.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from dbnd_like.errors import UsageError
from dbnd_like.project.root import Project

VARIABLE = "DBND_ENV"

of_context: ContextVar[str | None] = ContextVar("environment")
_guard = threading.Lock()
_in_use: list[str | None] = []  # what the variable held before any run, and then the environment of each live run


def for_new_run(given: str | None) -> str | None:
    """A run that a task starts inherits the task's, but not that of a run in another thread."""
    if given is not None:
        return given
    with _guard:
        return of_context.get(_in_use[0] if _in_use else os.environ.get(VARIABLE) or None)


def current() -> str | None:
    """That of the run which the calling thread works for."""
    try:
        return of_context.get()
    except LookupError:
        if len(set(_in_use[1:])) > 1:
            raise UsageError(
                "runs of several environments share this process, and this thread belongs to none of them. "
                "Find the hook in the task's own thread, and hand it on."
            ) from None
        return os.environ.get(VARIABLE) or None


@contextmanager
def using(name: str | None) -> Iterator[None]:
    with _guard:
        if not _in_use:
            _in_use.append(os.environ.get(VARIABLE) or None)
        _in_use.append(name)
        _set_variable(name)
    token = of_context.set(name)
    try:
        yield
    finally:
        of_context.reset(token)
        with _guard:
            del _in_use[_in_use.index(name, 1)]
            if (os.environ.get(VARIABLE) or None) == name:  # else a later run has set it, or the user's code
                _set_variable(_in_use[-1])
            if len(_in_use) == 1:
                _in_use.clear()


def _set_variable(name: str | None) -> None:
    if name:
        os.environ[VARIABLE] = name
    elif os.environ.get(VARIABLE):
        del os.environ[VARIABLE]


def of_connections(project: Project, folders: tuple[str, ...] = ()) -> set[str]:
    """The environments that connections.yml names, in the first of `folders` and the project's root that has one."""
    from dbnd_like.project.yaml_file import Problems, Section, find_file, read_document

    path = find_file("connections", [*folders, project.root])
    entries = read_document(path, Problems()).values() if path else ()
    return {str(name) for one in entries if isinstance(one, Section) and "conn_type" not in one for name in one}

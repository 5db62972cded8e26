"""Project code that is running, or has run, outside tasks."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from dbnd_like.project import origins
from targets.named_tuple import NamedTuple

FINISHED = sys.maxsize


class Scope(NamedTuple):
    """A module or a function, and how far it has run."""

    filename: str
    function_line: int  # 0 for a module
    line: int
    namespace: dict[str, Any]
    variables: Mapping[str, Any]  # the local ones


def live_scopes(frame: FrameType | None, outermost: FrameType | None = None) -> list[Scope]:
    """Those of the project's frames, from `outermost` down to `frame`."""
    found = []
    while frame and frame is not outermost:
        code = frame.f_code
        if origins.is_project_file(code.co_filename):
            start = 0 if code.co_name == "<module>" else code.co_firstlineno
            variables = dict(frame.f_locals) if start else {}
            found.append(Scope(code.co_filename, start, frame.f_lineno, frame.f_globals, variables))
        frame = frame.f_back
    return found[::-1]


def finished_scopes(running: set[str]) -> Iterator[Scope]:
    """By name, since the order of imports differs between a script and the command. A notebook's cells come last."""
    for module in sorted(origins.project_modules(), key=lambda module: origins.module_name(module.__name__)):
        if module.__file__ not in running:
            yield Scope(str(module.__file__), 0, FINISHED, vars(module), {})
    if is_interactive():
        import linecache

        entries = [(name, entry) for name, entry in list(linecache.cache.items()) if entry[1:2] == (None,)]
        cells = {"".join(linecache.getlines(name)): name for name, _ in entries if origins.is_project_file(name)}
        for name in cells.values():
            if name not in running:
                yield Scope(name, 0, FINISHED, vars(sys.modules["__main__"]), {})


def is_interactive() -> bool:
    return "IPython" in sys.modules and "__file__" not in vars(sys.modules["__main__"])

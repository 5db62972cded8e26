"""What a command writes to stdout and stderr, and its exit code."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from dbnd_like.errors import DbndError, PlanError, with_relative_paths
from dbnd_like.redaction import printable, redact
from dbnd_like.reports.values import as_json
from targets import TargetError

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130
T = TypeVar("T")


class Stopped(SystemExit):
    """A command cannot go on, and has said why."""

    code: int


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def complain(message: str, *, has_traceback: bool = False) -> None:
    """Paths are given from the current folder, but a traceback is left as Python wrote it."""
    shown = message if has_traceback else with_relative_paths(message)
    say(f"error: {redact(shown)}")


@contextmanager
def explained(*, as_json: bool = False) -> Iterator[None]:
    """Turn whatever stops a command into a message and an exit code."""
    try:
        yield
        return
    except BrokenPipeError:  # whoever reads the output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise Stopped(0) from None
    except KeyboardInterrupt:
        say("interrupted")
        raise Stopped(INTERRUPTED) from None
    except (DbndError, TargetError) as error:
        problems = error.problems if isinstance(error, PlanError) else [str(error)]
        has_traceback = False
    except Exception as error:  # from a module's top level, or a pipeline's body
        from dbnd_like.runner.failures import problems_of

        problems, has_traceback = problems_of(error), True
    for problem in problems:
        complain(problem, has_traceback=has_traceback)
    if as_json:
        print_json(
            {"run_id": None, "status": "failed", "result": None, "tasks": [], "errors": list(map(redact, problems))}
        )
    raise Stopped(BAD_USAGE)


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep stdout for one JSON object, even from native code and child processes."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    stdout, sys.stdout = sys.stdout, sys.stderr
    try:
        yield
    finally:
        stdout.flush()
        sys.stdout = stdout
        os.dup2(saved, 1)
        os.close(saved)


def print_json(content: object) -> None:
    print(json.dumps(as_json(content), allow_nan=False))


def print_text(text: str) -> None:
    """Exactly, in a pipe; on a terminal, control codes in data are spelled out."""
    print(printable(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")


def print_report(data: T, as_text: Callable[[T], str], as_json: bool) -> None:
    """Control codes in text are spelled out even in a pipe, which often ends in a pager."""
    if as_json:
        print_json(data)
    else:
        print(printable(as_text(data)).encode(errors="backslashreplace").decode())

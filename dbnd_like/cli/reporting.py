"""Errors, exit codes and results on the command line."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from dbnd_like.errors import DbndError, PlanError
from dbnd_like.redaction import known_secrets, printable, redact

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def complain(message: str) -> None:
    here = os.path.join(os.getcwd(), "")
    shown = message if "Traceback" in message else message.replace(f" {here}", " ")
    print(f"error: {printable(redact(shown))}", file=sys.stderr)


@contextmanager
def explained(*, as_json: bool = False) -> Iterator[None]:
    """Turn whatever stops a command into a message and an exit code."""
    from targets import TargetError

    try:
        yield
        return
    except typer.Exit:
        raise
    except BrokenPipeError:  # whoever reads the output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise typer.Exit(0) from None
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    except (DbndError, TargetError) as error:
        problems = error.problems if isinstance(error, PlanError) else [str(error)]
    except Exception as error:  # from a module's top level, or a pipeline's body
        from dbnd_like.runner.failures import user_traceback

        secrets = getattr(error, "secrets", None) or known_secrets()
        problems = [f"the run could not be set up:\n{redact(user_traceback(error).rstrip(), secrets)}"]
    for problem in problems:
        complain(problem)
    if as_json:
        print_json(
            {"run_id": None, "status": "failed", "result": None, "tasks": [], "errors": list(map(redact, problems))}
        )
    raise typer.Exit(BAD_USAGE)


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


def print_json(content: Any) -> None:
    print(json.dumps(content, allow_nan=False))


def print_text(text: str) -> None:
    """Exactly, in a pipe; on a terminal, control codes in data are spelled out."""
    print(printable(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)
    return "\n".join(indent + line.rstrip() for line in lines)

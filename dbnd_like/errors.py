"""The errors that users see. Each message names the thing, the cause and the next step."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any


class DbndError(Exception):
    """An error whose message is the whole story: it is shown without a traceback."""


class UsageError(DbndError):
    """Bad usage, or an input that cannot be loaded."""


class StoreError(DbndError):
    """The store cannot be read or written."""


class RunError(DbndError):
    """A run did not succeed. `run` tells what became of each task."""

    def __init__(self, message: str, run: object = None) -> None:
        super().__init__(message)
        self.run: Any = run  # a `Run`, which this lowest layer cannot name


class PlanError(UsageError, RunError):
    """All that is wrong with a run's wiring and arguments. No task has started, so `run` is None."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))

    def __reduce__(self) -> tuple[type[PlanError], tuple[list[str]]]:
        return PlanError, (self.problems,)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them."""
    from targets.errors import closest  # not before it is needed: `dbnd --help` does without that package

    return closest(word, sorted(set(known)))


def shown(path: str) -> str:
    """A path as a message gives it: from the current folder, if it lies inside."""
    return with_relative_paths(f" {path}")[1:]


def with_relative_paths(message: str) -> str:
    """With each path that lies in the current folder given from there."""
    here = os.path.join(os.getcwd(), "")
    return message.replace(f" {here}", " ").replace(f" {here.replace(os.sep, '/')}", " ")

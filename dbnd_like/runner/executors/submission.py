"""Work as the executors pass it on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dbnd_like.analysis.pieces import CodePrint
from dbnd_like.runner.work import Filled, Work
from dbnd_like.store.stored import Stored


class Submission(NamedTuple):
    work: Work
    code: Sequence[CodePrint]  # of its task, then of the code in its arguments


class CannotLeave(Exception):
    """The work has not begun, and can be done only in the process that started the run. The message says why."""


def members(argument: object) -> Iterator[object]:
    """The single values, files and stored values that an argument is made of."""
    if type(argument) is Filled:
        for is_argument, value in argument.kept:
            if is_argument:
                yield from members(value)
    elif type(argument) is Stored:
        yield from argument.leaves()
    else:
        yield argument

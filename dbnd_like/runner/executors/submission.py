"""Work as the executors pass it on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dbnd_like.analysis.pieces import CodeFingerprint
from dbnd_like.runner.task_inputs import Filled
from dbnd_like.runner.work import Item, Outcome, Work
from dbnd_like.store.stored import Stored
from targets.named_tuple import NamedTuple

# For the loop: the id of some work with what came of it, or something to call in the loop's thread.
Event = tuple[int, Item | Outcome] | Callable[[], object]


class Landing(partial[None]):
    """An event that leads to a result, and so is neither put off, nor dropped when the run stops."""


class Submission(NamedTuple):
    work: Work
    code: Sequence[CodeFingerprint]  # of its task, then of the code in its arguments


class CannotLeave(Exception):
    """The work has not begun, and can be done only in the process that started the run. The message says why."""


def is_calm(work: Work) -> bool:
    """Whether it can take the process as it is, so that other calm work may run there at the same time."""
    given = work.given
    return not given or not (given.needs_a_process or any(stream.state for stream in given.streams))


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

"""The little of logging that can decide a result.

Most tasks only talk to a library for messages, so how that is set up does not concern them. It does concern a task that
listens: one that takes a value back from the library, or has it write to memory.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Iterable, Iterator, Sequence

from dbnd_like.analysis import effects, holdings
from dbnd_like.analysis.facts import Facts

LOGGING = {"logging": "root", "loguru": "logger"}  # package -> what leads to all its handlers
_FOR_TALKING = ("Logger", "Adapter", "Handler", "Listener", "Formatter", "Filter", "Renderer", "Stamper", "Factory")
_IN_MEMORY = {"StringIO", "getvalue", "append"}


def takes_value(package: str, spelled: str, names: Sequence[str], facts: Facts) -> bool:
    """Whether a use of such a library gives the function more than a constant or something to talk to or through."""
    if not names or any(f"{action}.".startswith(f"{spelled}.") for action in facts.actions):
        return False
    if names[-1][0].isupper():
        return package != "rich" and not (names[-1].isupper() or names[-1].endswith(_FOR_TALKING))
    return names[-1][0].islower() and names[-1] not in effects.TALKING - effects.MESSAGES


def writes_to_memory(facts: Facts) -> bool:
    """Of a function that sets such a library up."""
    return not _IN_MEMORY.isdisjoint([*facts.attributes, *facts.globals])


def levels(values: Iterable[object]) -> list[int]:
    """Of the loggers among some values, and of the root."""
    if (logging := sys.modules.get("logging")) is None:
        return []
    return [one.getEffectiveLevel() for one in (logging.root, *values) if isinstance(one, logging.Logger)]


def held_by(package: str) -> Iterator[object]:
    """The project's functions and handlers. A handler that writes to a stream keeps nothing."""
    start = getattr(sys.modules.get(package), LOGGING[package], None)
    for one in holdings.held_by("", start, getattr(start, "manager", None)):
        if type(one) is types.FunctionType:
            if holdings.is_own(one):
                yield one
        elif holdings.is_own(type(one)) and hasattr(one, "emit") and not hasattr(one, "stream"):
            yield one

"""Shell completion of runs and their tasks. Where the history cannot be read, nothing is offered."""

from __future__ import annotations

from contextlib import suppress

from dbnd_like.errors import DbndError
from dbnd_like.store.history import History

_MOST_RUNS = 10


def run_references() -> list[tuple[str, str]]:
    """Each with a description."""
    with suppress(DbndError), History() as history:
        names = [(name, "its newest run") for name in history.names() if _is_one_word(name)]
        return [("last", "the newest run"), *names, *((run.id, run.status) for run in history.runs(_MOST_RUNS))]
    return []


def tasks_of(reference: str) -> list[str]:
    with suppress(DbndError), History() as history:
        return [call.name for call in history.run(reference).calls if not call.hidden and _is_one_word(call.name)]
    return []


def _is_one_word(name: str) -> bool:
    """A task's name can come from data, and the shell would put it on the command line unquoted."""
    return all(character.isalnum() or character in "_.-" for character in name)

"""The errors of reading and writing data."""

from collections.abc import Iterable


class TargetError(Exception):
    """Data cannot be read or written. The message names the file, the cause and the next step."""


class MissingTargetError(TargetError, FileNotFoundError):
    """Nothing exists at the path."""


def closest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else the first few."""
    from difflib import get_close_matches

    names = list(choices)
    if near := get_close_matches(word, names, n=1):
        return f"Did you mean {near[0]!r}?"
    shown = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return f"There are {shown}." if names else "There are none."

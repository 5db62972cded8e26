"""The errors of keyed tables."""

from collections.abc import Iterable

from targets.errors import MissingTargetError, TargetError


class TableError(TargetError):
    """A keyed table cannot be written or read."""


class MissingTableError(TableError, MissingTargetError):
    """There is no such table."""


class DamagedTableError(TableError):
    """A file of the table is gone, or is not as it was written."""


class BadLookupError(TableError, ValueError, TypeError):
    """A key, expression, option or record type does not fit the table."""


def choices(wrong: object, known: Iterable[str]) -> str:
    """The sentence that follows the report of an unknown name."""
    from difflib import get_close_matches

    names = list(known)
    close = get_close_matches(str(wrong), names, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."

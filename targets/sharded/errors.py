"""The errors of keyed tables."""

from targets.errors import MissingTargetError, TargetError


class TableError(TargetError):
    """A keyed table cannot be written or read."""


class MissingTableError(TableError, MissingTargetError):
    """There is no such table."""


class DamagedTableError(TableError):
    """A file of the table is gone, or is not as it was written."""


class BadLookupError(TableError, ValueError, TypeError):
    """A key, expression, option or record type does not fit the table."""

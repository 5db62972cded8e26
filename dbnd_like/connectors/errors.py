"""The error that connectors raise."""

from dbnd_like.errors import DbndError


class HookError(DbndError):
    """A server or a file behind a hook refused."""

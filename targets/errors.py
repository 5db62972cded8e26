"""The errors of reading and writing data."""


class TargetError(Exception):
    """Data cannot be read or written. The message names the file, the cause and the next step."""


class MissingTargetError(TargetError, FileNotFoundError):
    """Nothing exists at the path."""

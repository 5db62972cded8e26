"""The errors of reading and writing data."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from targets.fs.masking import redact
from targets.fs.paths import is_url

_CLIENTS = ("aiohttp", "botocore")


class TargetError(Exception):
    """Data cannot be read or written. The message names the file, the cause and the next step."""

    names_file = False  # if not, the `explained` around it adds the name

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))

    @classmethod
    def about(cls, verb: str, path: str, cause: str) -> Self:
        error = cls(f"cannot {verb} {path}: {cause}")
        error.names_file = True
        return error


class MissingTargetError(TargetError, FileNotFoundError):
    """Nothing exists at the path."""


class UnknownFormatError(TargetError):
    """A file's extension, or an override, names no format."""

    names_file = True


@contextmanager
def explained(verb: str, path: str) -> Iterator[None]:
    """Give whatever goes wrong inside as a TargetError that names the file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, TargetError) and error.names_file:
            raise
        kind = MissingTargetError if isinstance(error, FileNotFoundError) else TargetError
        # A library's own error may quote a URL whole, and a traceback would show it.
        is_safe = redact(path) == path
        raise kind.about(verb, path, _cause(error, path)) from (error if is_safe else None)


def _cause(error: Exception, path: str) -> str:
    if isinstance(error, TargetError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        return not_text("it", error.encoding, error.object[:4])
    if isinstance(error, FileNotFoundError):
        return "it does not exist. Check the path."
    if isinstance(error, PermissionError):
        return f"{error.strerror or error}. Check the permissions or credentials."
    said = str(error).rstrip(". ") or type(error).__name__
    if isinstance(error, OSError) and error.strerror and not is_url(path):
        return f"{error.strerror}. Check the path and the disk."
    if is_url(path) and (isinstance(error, ConnectionError) or type(error).__module__.startswith(_CLIENTS)):
        return f"{said}. Check the address, the server and the credentials."
    return f"{said}. Check the file, its format and its options."


def not_text(what: str, encoding: str = "utf-8", start: bytes = b"") -> str:
    """`start` are the first bytes. If they are of a wide encoding, cp1252 would load them as garbage."""
    from json import detect_encoding

    name, wide = encoding.upper().removesuffix("-SIG"), detect_encoding(start)
    likely = ', such as "cp1252"' if wide.startswith("utf-8") else f'"{wide}"'
    return f"{what} is not {name} text. Save it as UTF-8, or give the load option encoding={likely}."


def closest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else the first few."""
    from difflib import get_close_matches

    names = list(choices)
    if near := get_close_matches(word, names, n=1):
        return f"Did you mean {near[0]!r}?"
    shown = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return f"Choose from {shown}." if names else "There are none."

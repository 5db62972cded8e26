"""`typhoon.shell`."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence

from dbnd_like.errors import DbndError

__all__ = ["run"]

_LAST_LINES = 5


def run(
    command: str | Sequence[object],
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, object] | None = None,
) -> bytes:
    """What a command prints. Text goes to the shell; a list is a program and its arguments, which no shell reads."""
    words = command if isinstance(command, str) else [_text(word, "an item of the command") for word in command]
    if not words:
        raise DbndError("the command is empty. Give text, or a list of a program and its arguments.")
    variables = {**os.environ, **{name: _text(value, f"the variable {name}") for name, value in (env or {}).items()}}
    try:
        ended = subprocess.run(
            words, shell=isinstance(words, str), cwd=cwd, env=variables, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise DbndError(f"cannot start the command: {error}. Check the program's name, and `cwd`.") from None
    complaints = ended.stderr.decode(errors="replace")
    sys.stderr.write(complaints)
    if ended.returncode:
        told = (complaints or ended.stdout.decode(errors="replace")).strip().splitlines()[-_LAST_LINES:]
        raise DbndError("\n".join([f"the command ended with exit code {ended.returncode}.", *told]))
    return ended.stdout


def _text(value: object, what: str) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if value is None or isinstance(value, bool | list | tuple | Mapping):
        raise DbndError(f"{what} is {value!r:.60}, which is no text. Put it in quotes.")
    return str(value)

"""`typhoon.debug`."""

import sys
from typing import Any

from dbnd_like.redaction import printable

__all__ = ["echo"]


def echo(data: Any) -> Any:
    """Print `data`, and pass it on."""
    line = f"{data}\n"  # one write, so that the lines of parallel jobs stay whole
    print(printable(line) if sys.stdout.isatty() else line, end="", flush=True)
    return data

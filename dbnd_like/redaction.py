"""Keeping secrets and control codes out of what is shown and stored."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable

MASK = "***"
_SHORTEST_VARIABLE = 8  # shorter values of environment variables are words like "prod", and no secrets
_WORDS = ("TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY", "APIKEY", "_PASS", "_PWD", "_DSN")
_SHORTEST_SECRET = 4  # masking shorter text would garble every message and hide nothing


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` without the given secrets, and without the credentials of any URL in it."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    if "://" in text:
        text = re.sub(r"(?<=://)([^\s/]+|[^\s/:]+:(?!\d+/)[^\s@]+)@", f"{MASK}@", text)
        text = re.sub(
            r"(?i)([?&][\w-]*(?:token|sig|signature|key|secret|password|credential)\w*=)[^&\s'\"]+", r"\1***", text
        )
    return text


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and does not obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda match: repr(match[0])[1:-1], text)


def variable_values() -> set[str]:
    """Text that equals one of these came from the environment, and is masked. `DBND_` variables are parameters."""
    return {
        value for name, value in os.environ.items() if len(value) >= _SHORTEST_VARIABLE and not name.startswith("DBND_")
    }


def known_secrets(given: Iterable[str] = (), read: Iterable[str] = ()) -> list[str]:
    """All that is to be masked, longest first, since one may hold another.

    `read` are the values of the environment variables that a task read. Those whose names say that they are secret
    count without that, as a module may have read them early.
    """
    named = (os.environ.get(name, "") for name in _secret_names(tuple(os.environ)))
    values = [*read, *(value for value in named if not value.startswith("/"))]
    return sorted({*given, *(value for value in values if len(value) >= _SHORTEST_VARIABLE)}, key=len, reverse=True)


@functools.lru_cache(1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(word in name.upper() for word in _WORDS)]

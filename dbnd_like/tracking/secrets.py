"""Secrets that nobody has declared."""

from __future__ import annotations

import functools
import os

from dbnd_like.redaction import SHORTEST_VARIABLE

_WORDS = ("TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY", "APIKEY")


def secret_variables() -> list[str]:
    """The values of environment variables whose names say that they are secret. A module may have read them early."""
    values = [os.environ.get(name, "") for name in _secret_names(tuple(os.environ))]
    return [value for value in values if len(value) >= SHORTEST_VARIABLE and not value.startswith("/")]


@functools.lru_cache(1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(word in name.upper() for word in _WORDS)]

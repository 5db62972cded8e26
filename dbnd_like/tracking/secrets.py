"""Secrets that nobody has declared."""

from __future__ import annotations

import os

from dbnd_like.redaction import SHORTEST_VARIABLE

_WORDS = ("TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY", "APIKEY")


def secret_variables() -> list[str]:
    """The values of environment variables whose names say that they are secret. A module may have read them early."""
    values = [os.environ.get(name, "") for name in list(os.environ) if any(map(name.upper().__contains__, _WORDS))]
    return [value for value in values if len(value) >= SHORTEST_VARIABLE and not value.startswith("/")]

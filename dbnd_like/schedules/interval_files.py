"""A folder with a JSON file for each interval."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dbnd_like.errors import StoreError, shown
from targets.fs import atomic

_MOST_KEPT = 2000


class IntervalFiles:
    def __init__(self, folder: str, format: int) -> None:
        self._folder = folder
        self._format = format

    def read(self, start: datetime) -> dict[str, Any] | None:
        """None also for one that is damaged, or of another format."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError), open(self._path(start), "rb") as file:
            content: dict[str, Any] = json.load(file)
            if content.pop("format") == self._format:
                return content
        return None

    def write(self, start: datetime, content: Mapping[str, object]) -> None:
        try:
            # They may hold small results, and mean nothing to another checkout.
            if not os.path.exists(ignore := os.path.join(self._folder, ".gitignore")):
                os.makedirs(self._folder, 0o700, exist_ok=True)
                atomic.write_file(ignore, b"*\n")
            atomic.write_file(self._path(start), json.dumps({"format": self._format, **content}).encode())
        except OSError as error:
            raise StoreError(
                f"cannot write in {shown(self._folder)}: {error.strerror}. Make room, or fix access."
            ) from None

    def prune(self, keep_from: datetime) -> None:
        """Drop the oldest of very many, but none that starts at `keep_from` or later."""
        with suppress(OSError):
            names = sorted(name for name in os.listdir(self._folder) if name.endswith(".json"))
            for name in names[:-_MOST_KEPT]:
                if (path := os.path.join(self._folder, name)) < self._path(keep_from):
                    os.unlink(path)

    def _path(self, start: datetime) -> str:
        return os.path.join(self._folder, f"{start.astimezone(UTC):%Y%m%dT%H%M%S}.json")

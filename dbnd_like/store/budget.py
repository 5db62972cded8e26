"""How much room the store may take."""

from __future__ import annotations

import os
import re

from dbnd_like.errors import UsageError
from dbnd_like.project.settings import Settings
from dbnd_like.store.catalogue import Catalogue
from targets.system import free_space

DEFAULT_BYTES = 20 * 10**9
UNLIMITED = 1 << 62
_PREFIXES = " kmgt"


def parse_size(given: object, what: str) -> int:
    text = str(given).strip().lower()
    if text == "unlimited":
        return UNLIMITED
    if not (match := re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text)):
        raise UsageError(f"cannot use {given!r} as {what}. Give a size such as 500MB or 2GiB, or unlimited.")
    if text[-1].isdigit() and 0 < float(match[1]) < 1000:
        raise UsageError(f"{what} of {text} would be that many bytes. Give a unit, as in {text}GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _PREFIXES.index(match[2] or " "))


def configured_size(settings: Settings) -> int | None:
    given = settings.option("cache_size")
    return None if given is None else parse_size(given, "cache_size")


def budget(configured: int | None, folder: str, used: int) -> int:
    """Unless it is configured: the default, or half of the room that the disk has for the store, if that is less."""
    if configured is not None:
        return configured
    free = free_space(folder)
    return DEFAULT_BYTES if free is None else min(DEFAULT_BYTES, (free + used) // 2)


def counted_bytes(catalogue: Catalogue) -> int:
    """An upper bound on the store's files: what they took when last measured, and all that runs have used since."""
    return sum(size for (size,) in catalogue.execute("SELECT bytes FROM usage"))


def may_be_over(catalogue: Catalogue, configured: int | None, added: int) -> bool:
    """Cheap enough to ask after every run. `added` is what may not be in the count yet."""
    used = added + counted_bytes(catalogue) + os.path.getsize(catalogue.path)
    # The bound may be far too high, so it does not count as room.
    return used > budget(configured, os.path.dirname(catalogue.path), 0)

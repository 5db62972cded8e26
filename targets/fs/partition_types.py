"""The types of a folder's `key=value` columns, noted beside them where the folders' names would not tell."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache

from targets.errors import TargetError
from targets.fs import streams
from targets.fs.listing import Part
from targets.fs.paths import is_web, join, split_tail

NAME = "_partitions.json"


def root_of(file: str) -> str:
    """The folder above a file's partitions."""
    start, tail = split_tail(file)
    return (re.sub(r"(?:(?<![^/])[^/=]+=[^/]*/)*[^/]*$", "", start, count=1) or "./") + tail


def read(root: str) -> dict[str, str]:
    """Each key, as its folders spell it, with the name of its Arrow type."""
    try:
        with streams.reading(join(root, NAME)) as stream:
            return {key: str(kind) for key, kind in json.load(stream).items()}
    except FileNotFoundError:
        return {}
    except (ValueError, AttributeError):
        raise TargetError(f"its {NAME} is damaged. Remove it, or write the folder again.") from None


def write(root: str, kinds: Mapping[str, str]) -> None:
    with streams.writing(join(root, NAME)) as stream:
        stream.write(json.dumps(kinds, indent=1, sort_keys=True).encode())


def added_to(parts: Sequence[Part]) -> list[Part]:
    @cache
    def typed(folder: str, partition: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
        kinds = noted(root_of(folder))
        return tuple((key, value, kinds[key]) if key in kinds else (key, value) for key, value in partition)

    noted = cache(read)
    return [
        part._replace(partition=typed(_without_name(part.path), part.partition))
        if part.partition and not is_web(part.path)
        else part
        for part in parts
    ]


def _without_name(file: str) -> str:
    start, tail = split_tail(file)
    return f"{start.rpartition('/')[0]}/{tail}"

"""The path of an export that is named after its job's item: by a node, or by fields such as `reports/{shop}.html`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from string import Formatter

from dbnd_like.errors import UsageError
from dbnd_like.graph.description import describe
from dbnd_like.graph.nodes import FIELD, Call, Export
from dbnd_like.params.source import absolute
from targets import system


def path_for(call: Call, export: Export, value_of: Callable[[object], object]) -> str:
    """`value_of` gives what an argument of the call stands for in this job. Raises UsageError."""
    if export.namer is not None:
        path = value_of(export.namer)
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise UsageError(f"{export.namer.task.name} gave {describe(path)}, which is no path. Return one.")
        return absolute(os.fspath(path), export.path)

    def filled(field: re.Match[str]) -> str:
        if field["name"] not in call.arguments:
            return field[0]
        try:
            text = Formatter().vformat(field[0], (), {field["name"]: value_of(call.arguments[field["name"]])})
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"cannot fill in {field[0]}: {type(error).__name__}: {error}. Correct it.") from None
        # An item is data: it must not lead the export into another folder.
        if not text.strip(".") or re.search(r"[/\\\x00-\x1f]", text) or not system.is_file_name(text):
            raise UsageError(f"{field[0]} is {describe(text)}, which is unfit for a file's name. Use another field.")
        return text

    return re.sub(FIELD, filled, export.path or "")

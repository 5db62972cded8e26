"""The built-in steps that only read, so that a recheck can repeat them to look for late data."""

from __future__ import annotations

import re

from dbnd_like.flows.builtins import filesystem, relational
from dbnd_like.flows.steps import Step

_CHANGES = r"(?i)\b(insert|update|delete|merge|into|create|drop|alter|truncate|call|nextval|setval)\b"


def only_reads(step: Step) -> bool:
    """A query is judged as it is written in the flow."""
    if step.function is relational.execute_query:
        query = str(step.arguments.get("query", ""))
        return bool(re.search(r"(?i)\bselect\b", query)) and not re.search(_CHANGES, query)
    return step.function in (filesystem.read_data, filesystem.glob, filesystem.list_directory)

"""A query with all that it is given."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.redaction import secrets_in

if TYPE_CHECKING:
    import pyarrow as pa

Parameters = list[Any] | dict[str, Any]
_NAMED_LITERAL = r"(?i)\b(\w+)\s*(?:=|\sto\b)?\s*'((?:[^']|'')+)'"  # as in CREATE SECRET and SET


class Query(NamedTuple):
    text: str
    init_commands: Sequence[str]
    parameters: Parameters
    tables: dict[str, pa.Table]

    @property
    def script(self) -> str:
        return "\n;\n".join([*self.init_commands, self.text])

    @property
    def leaves_urls_to_us(self) -> bool:
        return not re.search(r"(?i)\b(load|install)\s|\bsecret\b", "\n".join(self.init_commands))

    def texts(self) -> Iterator[str]:
        """The string literals and the parameters that are text."""
        yield from (found.replace("''", "'") for found in re.findall(r"'((?:[^']|'')*)'", self.script))
        for value in self.parameters.values() if isinstance(self.parameters, dict) else self.parameters:
            yield from (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))


def secrets_in_sql(query: str, init_commands: Sequence[str]) -> list[str]:
    script = "\n".join([*init_commands, query])
    literals = [{name: text} for name, text in re.findall(_NAMED_LITERAL, script)]
    return [secret for one in (*literals, *re.findall("'([^']+)'", script)) for secret in secrets_in(one)]

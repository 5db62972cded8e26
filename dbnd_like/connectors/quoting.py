"""The names of tables and columns in SQL, and where its text and comments lie."""

import re

from dbnd_like.connectors.errors import HookError
from targets.sql import identifier

_COMMENT = r"--[^\n]*|/\*[\s\S]*?\*/"
SPACE = rf"(?>(?:\s|{_COMMENT})*)"  # what may stand between two words
# Where a colon or a semicolon means nothing.
LITERAL_OR_COMMENT = (
    rf"""{_COMMENT}|(?<![\w$])[eE]'(?:\\[\s\S]|[^'\\])*+'|'[^']*'|"[^"]*"|"""
    r"(?<![\w$])(?P<tag>\$\w*\$)[\s\S]*?(?P=tag)"
)


def blanked(sql: str) -> str:
    """With spaces for each comment, and as many `x` for each text or quoted name."""
    return re.sub(LITERAL_OR_COMMENT, lambda found: (" " if found[0][0] in "-/" else "x") * len(found[0]), sql)


def called_in(sql: str) -> list[str]:
    """The names that a bracket follows, among them all functions that it calls. In lower case."""
    return list(dict.fromkeys(name.lower() for name in re.findall(rf'\b(\w+)(?="?{SPACE}\()', sql)))


def quoted(name: str, schema: str | None = None) -> str:
    """A name as an identifier, whatever is in it."""
    if not isinstance(name, str) or not name or "\0" in name:
        raise HookError(f"{name!r} cannot name a table or column. Give text that is not empty.")
    return (f"{quoted(schema)}." if schema else "") + identifier(name)

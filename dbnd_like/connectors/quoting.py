"""The names of tables and columns in SQL, and where its text and comments lie."""

from dbnd_like.connectors.errors import HookError
from targets.sql import identifier

# Where a colon or a semicolon means nothing.
LITERAL_OR_COMMENT = (
    r"""--[^\n]*|/\*[\s\S]*?\*/|(?<![\w$])[eE]'(?:\\[\s\S]|[^'\\])*+'|'[^']*'|"[^"]*"|"""
    r"(?<![\w$])(?P<tag>\$\w*\$)[\s\S]*?(?P=tag)"
)


def quoted(name: str, schema: str | None = None) -> str:
    """A name as an identifier, whatever is in it."""
    if not isinstance(name, str) or not name or "\0" in name:
        raise HookError(f"{name!r} cannot name a table or column. Give text that is not empty.")
    return (f"{quoted(schema)}." if schema else "") + identifier(name)

"""Names, text and filters as SQL, in the spelling that DuckDB, SQLite, PostgreSQL and Delta Lake share."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def range_test(column: str, op: str, low: str, high: str) -> str:
    """A test that every row passes for which `column op value` holds, if `low <= value <= high`. All three are SQL."""
    above, below = f"{column} >= {low}", f"{column} <= {high}"
    if op in (">", ">="):
        return above
    if op in ("<", "<="):
        return below
    return f"({above} AND {below})"

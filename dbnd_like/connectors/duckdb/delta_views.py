"""Delta tables as views in a DuckDB session."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

import duckdb

from dbnd_like.errors import UsageError
from dbnd_like.observe import hooks
from targets import TargetError, target
from targets.errors import MissingTargetError, explained
from targets.formats import lakes
from targets.fs.paths import is_pattern

_serial = count()


def create(session: duckdb.DuckDBPyConnection, given: str) -> str | None:
    """The name of a view of the table, or None if the path is not one."""
    path = os.path.expanduser(given)
    hooks.declare(path)
    if not lakes.kind_at(path):
        return None
    import pyarrow as pa

    from targets.formats import delta

    [commit] = target(path).parts()
    with explained("read", path):
        rows = delta.dataset(*lakes.commit_of(commit))
    session.register(view := f"__delta_{next(_serial)}", target(path).load(pa.Table) if rows is None else rows)
    return view


def refuse_files(paths: Sequence[str]) -> None:
    """Raise for Parquet files that are picked out of such a table, whose log DuckDB would not look at."""
    for path in paths:
        if not is_pattern(path) and not os.path.isdir(path):
            continue
        try:
            with suppress(MissingTargetError):
                if any(part.is_commit for part in target(path).parts()):
                    raise UsageError(f"{path} holds a Delta table, and not plain Parquet. Select from delta_scan().")
        except TargetError as error:
            raise UsageError(str(error)) from None

"""The columns that `key=value` folders stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd
import pyarrow as pa

from targets.system import is_file_name
from targets.tables import frames
from targets.tables.frames import TEXT, Table
from targets.tables.parsing import numbers

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_name(key: str, value: Any) -> str:
    name = f"{quote(key, safe=' ')}={_NULL if pd.isna(value) else quote(str(value), safe=' ')}"
    return name if is_file_name(name) else f"{name[:-1]}%{ord(name[-1]):X}"  # Windows drops a last dot or space


def without_letters(folder: str) -> str:
    """Another name for the same partition, which is unlike that of any other value even if case is ignored."""
    key, _, value = folder.partition("=")
    return f"{key}=%{unquote(value).encode().hex('%').upper()}"


def table_of(partitions: Sequence[tuple[tuple[str, str], ...]], *, as_text: bool) -> pa.Table:
    """A row for each file. A column is text unless all of its values are plain integers, or all truth values."""
    rows = [{unquote(key): None if value == _NULL else unquote(value) for key, value in one} for one in partitions]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: pa.array([row.get(name) for row in rows], TEXT) for name in names}
    return pa.table(columns if as_text else {name: _typed(column) for name, column in columns.items()})


def attach(table: Table, values: pa.Table, row: int) -> Table:
    """`table` with one row of `values` as further columns. A column of the file's own wins."""
    if not values.num_columns or not table.shape[1]:
        return table
    own = set(frames.names_of(table))
    if isinstance(table, pd.DataFrame):
        own.update(table.index.names)
    for name, column in zip(values.column_names, values.columns, strict=True):
        if name in own:
            continue
        repeated = pa.repeat(column[row], len(table))
        if isinstance(table, pa.Table):
            table = table.append_column(name, repeated)
        else:
            table = table.assign(**{name: frames.to_series(repeated).array})
    return table


def _typed(column: pa.Array) -> pa.Array:
    if numbers.all_match(column, "^(?:0|-?[1-9][0-9]{0,17})$"):
        return column.cast(pa.int64())
    return column.cast(pa.bool_()) if numbers.all_match(column, "^(?:[Tt]rue|[Ff]alse)$") else column

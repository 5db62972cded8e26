"""The columns that `key=value` folders stand for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, unquote

import pandas as pd
import pyarrow as pa

from targets.errors import TargetError
from targets.system import is_file_name
from targets.tables import frames
from targets.tables.frames import TEXT, Table
from targets.tables.parsing import numbers

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = "^(?:0|-?[1-9][0-9]{0,17})$"
_TRUTH = "^(?:[Tt]rue|[Ff]alse)$"


def folder_name(key: str, value: object) -> str:
    name = f"{quote(key, safe=' ')}={_NULL if pd.isna(value) else quote(str(value), safe=' ')}"
    return name if is_file_name(name) else f"{name[:-1]}%{ord(name[-1]):X}"  # Windows drops a last dot or space


def without_letters(folder: str) -> str:
    """Another name for the same partition, which is unlike that of any other value even if case is ignored."""
    key, _, value = folder.partition("=")
    return f"{key}=%{unquote(value).encode().hex('%').upper()}"


def type_of(key: str, values: pd.Series) -> tuple[str, bool]:
    """The name of a key's type, and whether it has to be noted: the folders' names, or one alone, suggest another."""
    distinct = values.drop_duplicates()
    column = frames.to_arrow(distinct.to_frame(key), index=False)[0].combine_chunks()
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    spelled = pa.array([None if pd.isna(value) else str(value) for value in distinct], TEXT)
    if column.null_count == len(column):
        return "", False
    if frames.is_text(column.type):
        return "string", numbers.any_match(spelled, f"{_INTEGER}|{_TRUTH}")
    name = str(values.dtype if isinstance(values.dtype, pd.PeriodDtype) else column.type)
    if not _typed(spelled, {name}).equals(column):
        kind = type(distinct.dropna().iloc[0]).__name__
        raise TargetError(f"a folder's name cannot hold the {kind} values of {key!r}. Convert them with astype(str).")
    return name, _typed(spelled, set()).type != column.type


def table_of(partitions: Sequence[tuple[tuple[str, ...], ...]], *, as_text: bool) -> pa.Table:
    """A row for each file. With no noted type, a column is text unless it is all plain integers, or truth values."""
    rows = [{unquote(key): None if value == _NULL else unquote(value) for key, value, *_ in one} for one in partitions]
    noted: dict[str, set[str]] = defaultdict(set)
    for key, _, *kind in {step for one in partitions for step in one}:
        noted[unquote(key)].update(kind)
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: pa.array([row.get(name) for row in rows], TEXT) for name in names}
    return pa.table(columns if as_text else {name: _typed(column, noted[name]) for name, column in columns.items()})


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
        repeated = _repeated(column[row], len(table))
        if isinstance(table, pa.Table):
            table = table.append_column(name, repeated)
        else:
            table = table.assign(**{name: frames.to_series(repeated).array})
    return table


def _repeated(value: pa.Scalar, count: int) -> pa.Array:
    if isinstance(value, pa.ExtensionScalar):
        stored = value.value if value.is_valid else pa.scalar(None, value.type.storage_type)
        return value.type.wrap_array(pa.repeat(stored, count))
    return pa.repeat(value, count)


def _typed(column: pa.Array, noted: set[str]) -> pa.Array:
    if "string" in noted:
        return column
    if len(noted) == 1:
        with suppress(pa.ArrowException, ValueError):  # another program may have added a folder
            [name] = noted
            is_period = name.startswith("period[")
            return pa.array(pd.array(column.to_pylist(), name)) if is_period else column.cast(_type_named(name))
    if numbers.all_match(column, _INTEGER):
        return column.cast(pa.int64())
    return column.cast(pa.bool_()) if numbers.all_match(column, _TRUTH) else column


def _type_named(name: str) -> pa.DataType:
    if zoned := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*zoned.groups())
    decimal = re.fullmatch(r"decimal128\((\d+), (\d+)\)", name)
    return pa.decimal128(*map(int, decimal.groups())) if decimal else pa.type_for_alias(name)

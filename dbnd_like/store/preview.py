"""The first rows of a table as plain data, so that it can be shown without being unpickled."""

# Not `from __future__ import annotations`: TypedDict would compile each hint, at the start of every run.
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NotRequired, TypedDict

from dbnd_like.redaction import MASK, redact
from targets.fs.masking import is_secret_name
from targets.tables import type_name

INDEX = "index"  # in place of a column's type
CUT = "…"  # ends a cell that is not whole
LEAST_WIDTH, _MOST_WIDTH = 80, 2000  # of a cell
_ROWS, _COLUMNS = 10, 100
_ROOM = 20_000  # characters, which the long cells share


class Preview(TypedDict):
    shape: list[int]  # of the whole table
    columns: list[str]
    types: list[str]
    rows: list[list[str]]
    index: NotRequired[list[int]]  # the rows' own numbers, unless they count from 0; any other index is a column


def preview(value: Any) -> Preview | None:
    name, numbers = type_name(type(value)), None
    if name in ("pandas.Series", "polars.Series"):
        return preview(value.to_frame())
    if name == "pandas.DataFrame":
        head = value.iloc[:_ROWS, :_COLUMNS] if value.shape[1] > _COLUMNS else value.iloc[:_ROWS]
        cells = [one.tolist() for one in head._iter_column_arrays()]  # a Series for each would be slow
        columns = list(zip(head.columns.tolist(), head.dtypes.tolist(), cells, strict=True))
        labels = head.index.tolist()
        if head.index.dtype.kind not in "iu" or head.index.name is not None or head.index.hasnans:
            columns.insert(0, (", ".join(str(one) for one in head.index.names if one is not None), INDEX, labels))
        elif labels != list(range(len(labels))):
            numbers = labels
    elif name == "pyarrow.Table":
        fields = list(value.schema)[:_COLUMNS]
        columns = [(field.name, field.type, value[n][:_ROWS].to_pylist()) for n, field in enumerate(fields)]
    elif name == "polars.DataFrame":
        columns = [(one.name, one.dtype, one.to_list()) for one in value.head(_ROWS).get_columns()[:_COLUMNS]]
    else:
        return None
    found: Preview = {
        "shape": list(value.shape),
        "columns": [str(label) for label, _, _ in columns],
        "types": list(_names(dtype for _, dtype, _ in columns)),
        "rows": _rows(zip(*(cells for _, _, cells in columns), strict=True)),
    }
    if numbers:
        found["index"] = numbers
    return without_secret_columns(found)


def _names(types: Iterable[object]) -> Iterator[str]:
    """NumPy is slow to name a type, and most columns have that of the one before."""
    for _, equal in groupby(types, id):
        run = list(equal)
        yield from [str(run[0])] * len(run)


def _rows(values: Iterable[Iterable[object]]) -> list[list[str]]:
    rows = [[str(one) if type(one) in (int, float) else redact(str(one)) for one in row] for row in values]
    if not (long_cells := [cell for row in rows for cell in row if len(cell) > LEAST_WIDTH]):
        return rows
    width = max(LEAST_WIDTH, min(_MOST_WIDTH, _ROOM // len(long_cells)))
    return [[cell if len(cell) <= width else cell[:width] + CUT for cell in row] for row in rows]


def columns_left_out(table: Preview) -> int:
    return table["shape"][1] - sum(kind != INDEX for kind in table["types"])


def is_cut(table: Preview) -> bool:
    has_cut_cell = any(cell.endswith(CUT) for row in table["rows"] for cell in row)
    return has_cut_cell or len(table["rows"]) < table["shape"][0] or columns_left_out(table) > 0


def without_secret_columns(table: Preview) -> Preview:
    """With the cells masked of each column that is named like a secret."""
    hidden = list(map(is_secret_name, table["columns"]))
    if not any(hidden):
        return table
    rows = [[MASK if is_hidden else cell for cell, is_hidden in zip(row, hidden, strict=True)] for row in table["rows"]]
    return {**table, "rows": rows}

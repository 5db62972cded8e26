"""The first rows of a table as plain data, so that it can be shown without being unpickled."""

from __future__ import annotations

from typing import Any, TypedDict

from dbnd_like.redaction import MASK, redact
from targets.fs.masking import is_secret_name
from targets.tables import type_name

_ROWS, _COLUMNS, WIDTH = 10, 20, 80


class Preview(TypedDict):
    shape: list[int]  # of the whole table
    columns: list[str]
    types: list[str]
    rows: list[list[str]]


def preview(value: Any) -> Preview | None:
    name = type_name(type(value))
    if name in ("pandas.Series", "polars.Series"):
        return preview(value.to_frame())
    if name == "pandas.DataFrame":
        head = value.iloc[:_ROWS, :_COLUMNS]
        columns = [(label, cells.dtype, cells.tolist()) for label, cells in head.items()]
        if head.index.dtype.kind not in "iu" or head.index.name is not None:
            columns.insert(
                0, (", ".join(str(one) for one in head.index.names if one is not None), "index", head.index.tolist())
            )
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
        "types": [str(dtype) for _, dtype, _ in columns],
        "rows": [
            [redact(str(cell))[:WIDTH] for cell in row] for row in zip(*(cells for _, _, cells in columns), strict=True)
        ],
    }
    return without_secret_columns(found)


def without_secret_columns(table: Preview) -> Preview:
    """With the cells masked of each column that is named like a secret."""
    hidden = list(map(is_secret_name, table["columns"]))
    if not any(hidden):
        return table
    rows = [[MASK if is_hidden else cell for cell, is_hidden in zip(row, hidden, strict=True)] for row in table["rows"]]
    return {**table, "rows": rows}

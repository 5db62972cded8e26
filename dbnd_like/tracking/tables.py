"""A table's shape, schema and statistics as plain data."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dbnd_like.errors import DbndError, suggestion
from dbnd_like.store.preview import preview
from targets import tables

_MOST_COLUMNS = 500
_BINS = 20


def profile(value: Any, *, stats: bool, histograms: bool | Collection[str], with_preview: bool) -> dict[str, Any]:
    """`{"shape", "columns", "preview"}`; each column has `name`, `type`, `nulls`, and maybe `stats` and `histogram`."""
    frame = _frame(value)
    names = [str(label) for label in frame.columns]
    wanted = names * histograms if isinstance(histograms, bool) else list(map(str, histograms))
    for name in set(wanted) - set(names):
        raise DbndError(f"there is no column {name!r} to make a histogram of. {suggestion(name, names)}")
    columns = []
    for name, (_, cells) in zip(names, frame.iloc[:, :_MOST_COLUMNS].items(), strict=False):
        present = cells.dropna()
        column = {"name": name, "type": str(cells.dtype), "nulls": len(cells) - len(present)}
        is_number = pd.api.types.is_any_real_numeric_dtype(cells.dtype)
        if stats or name in wanted:
            figures, histogram = (_numbers if is_number else _values)(present, name in wanted)
            column.update({"stats": figures} if stats else {})
            column.update({"histogram": histogram} if histogram else {})
        columns.append(column)
    return {"shape": list(frame.shape), "columns": columns, "preview": preview(frame) if with_preview else None}


def _frame(value: Any) -> pd.DataFrame:
    if isinstance(value, pd.Series) or (isinstance(value, np.ndarray) and value.ndim in (1, 2)):
        return pd.DataFrame(value)
    if isinstance(value, np.ndarray) or not tables.is_table(value):
        raise DbndError(f"it takes a table, and got {type(value).__name__}. Use log_metric or log_artifact.")
    return tables.convert(value, pd.DataFrame)  # type: ignore[no-any-return]


def _numbers(present: pd.Series[Any], with_histogram: bool) -> tuple[dict[str, Any], dict[str, Any] | None]:
    numbers = present.to_numpy("float64")
    if not len(numbers):
        return {}, None
    with np.errstate(all="ignore"):
        quartiles = np.quantile(numbers, [0.25, 0.5, 0.75])
        figures = {"mean": numbers.mean(), "std": numbers.std(ddof=1) if len(numbers) > 1 else math.nan}
        figures |= {"min": present.min(), **dict(zip(("25%", "50%", "75%"), quartiles, strict=True))}
        figures["max"] = present.max()
        histogram = _bins(numbers[np.isfinite(numbers)]) if with_histogram else None
    plain = {name: int(one) if isinstance(one, int | np.integer) else float(one) for name, one in figures.items()}
    return {name: None if math.isnan(one) else one for name, one in plain.items()}, histogram


def _bins(finite: Any) -> dict[str, Any] | None:
    try:
        counts, edges = np.histogram(finite, _BINS)
    except (ValueError, IndexError):  # the range is too narrow or too wide for floats to divide
        counts, edges = np.array([len(finite)]), np.array([finite.min(), finite.max()])
    return {"edges": edges.tolist(), "counts": counts.tolist()} if len(finite) else None


def _values(present: pd.Series[Any], with_histogram: bool) -> tuple[dict[str, Any], dict[str, Any] | None]:
    try:
        counts = present.value_counts()
    except (TypeError, NotImplementedError):  # lists or dicts in the cells
        counts = present.map(str).value_counts()
    counts = counts[counts > 0]
    figures: dict[str, Any] = {"distinct": len(counts)}
    if present.dtype.kind in "mM" and len(present):
        figures |= {"min": str(present.min()), "max": str(present.max())}
    common = counts.iloc[:_BINS]
    return figures, {"values": list(map(str, common.index)), "counts": common.tolist()} if with_histogram else None

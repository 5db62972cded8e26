"""A table's shape, schema and statistics as plain data."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, Literal, NotRequired, Required, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dbnd_like.errors import DbndError, suggestion
from dbnd_like.store.preview import Preview, preview
from targets import tables
from targets.fs.masking import is_secret_name

_MOST_COLUMNS = 500
_BINS = 20
_UNITS: tuple[Literal["D", "s", "us", "ns"], ...] = ("D", "s", "us", "ns")
# What a column of objects may hold, as pandas names it.
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_TIMES = ("date", "datetime", "timedelta", "period")


class Histogram(TypedDict, total=False):
    counts: Required[list[int]]
    edges: list[float] | list[str]  # of numbers, or of times
    values: list[str]  # of anything else: the commonest


Statistics = dict[str, float | str | None]


class ColumnProfile(TypedDict):
    name: str
    type: str
    nulls: int
    stats: NotRequired[Statistics]
    histogram: NotRequired[Histogram]


class TableProfile(TypedDict):
    shape: list[int]
    columns: list[ColumnProfile]
    preview: Preview | None


def profile(
    value: object, *, stats: bool, histograms: bool | Collection[str], with_preview: bool, with_schema: bool
) -> TableProfile:
    frame = _frame(value)
    names = [str(label) for label in frame.columns]
    if isinstance(histograms, bool):
        histograms = names if histograms else []
    wanted = list(map(str, histograms))
    for name in wanted:
        if name not in names:
            raise DbndError(f"there is no column {name!r} to make a histogram of. {suggestion(name, names)}")
    columns = [_column(str(label), cells, stats, wanted) for label, cells in frame.iloc[:, :_MOST_COLUMNS].items()]
    if not with_schema:
        columns = [{**one, "type": ""} for one in columns if "stats" in one or "histogram" in one]
    return {"shape": list(frame.shape), "columns": columns, "preview": preview(frame) if with_preview else None}


def _column(name: str, cells: pd.Series[Any], with_stats: bool, histograms: Collection[str]) -> ColumnProfile:
    present = cells.dropna()
    column: ColumnProfile = {"name": name, "type": str(cells.dtype), "nulls": len(cells) - len(present)}
    if (with_stats or name in histograms) and not is_secret_name(name):  # both would show some of its values
        figures, histogram = _measure(present)(present, name in histograms)
        if with_stats:
            column["stats"] = figures
        if histogram:
            column["histogram"] = histogram
    return column


def _measure(present: pd.Series[Any]) -> Callable[[pd.Series[Any], bool], tuple[Statistics, Histogram | None]]:
    kind = pd.api.types.infer_dtype(present)
    if pd.api.types.is_any_real_numeric_dtype(present.dtype) or kind in _NUMBERS:
        return _numbers
    return _times if len(present) and (present.dtype.kind in "mM" or kind in _TIMES) else _values


def _frame(value: object) -> pd.DataFrame:
    if isinstance(value, pd.Series) or (isinstance(value, np.ndarray) and value.ndim in (1, 2)):
        return pd.DataFrame(value)
    if isinstance(value, np.ndarray) or not tables.is_table(value):
        raise DbndError(f"it takes a table, and got {type(value).__name__}. Use log_metric or log_artifact.")
    return tables.convert(value, pd.DataFrame)  # type: ignore[no-any-return]


def _numbers(present: pd.Series[Any], with_histogram: bool) -> tuple[Statistics, Histogram | None]:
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


def _bins(finite: NDArray[np.float64]) -> Histogram | None:
    try:
        counts, edges = np.histogram(finite, _BINS)
    except (ValueError, IndexError):  # the range is too narrow or too wide for floats to divide
        counts, edges = np.array([len(finite)]), np.array([finite.min(), finite.max()])
    return {"edges": edges.tolist(), "counts": counts.tolist()} if len(finite) else None


def _times(present: pd.Series[Any], with_histogram: bool) -> tuple[Statistics, Histogram | None]:
    """Dates and durations are binned as numbers are, with edges that are no finer than the values."""
    try:
        figures: Statistics = {"distinct": present.nunique(), "min": str(present.min()), "max": str(present.max())}
        if not with_histogram:
            return figures, None
        times = _as_times(present)
        first, span = times.min(), times.max() - times.min()
        offsets = times - first
    except (TypeError, ValueError, OverflowError):  # some have a zone and some none, or they span over 292 years
        return _values(present, with_histogram)
    units = [pd.Timedelta(1, unit) for unit in _UNITS]
    unit = next(one for one in units if one is units[-1] or not (offsets % one).to_numpy().any())
    step = unit * (span // unit // _BINS + 1)
    counts = np.bincount(offsets // step).tolist()
    edges = [str(first + step * number).removesuffix(" 00:00:00") for number in range(len(counts) + 1)]
    return figures, {"edges": edges, "counts": counts}


def _as_times(present: pd.Series[Any]) -> Any:
    sample = present.iloc[0]
    if isinstance(sample, pd.Period):
        return pd.PeriodIndex(present).to_timestamp()
    return pd.TimedeltaIndex(present) if isinstance(sample, timedelta) else pd.DatetimeIndex(present)


def _values(present: pd.Series[Any], with_histogram: bool) -> tuple[Statistics, Histogram | None]:
    try:
        counts = present.value_counts()
    except (TypeError, NotImplementedError):  # lists or dicts in the cells
        counts = present.map(str).value_counts()
    counts = counts[counts > 0]
    figures: Statistics = {"distinct": len(counts)}
    if not with_histogram:
        return figures, None
    common = counts.iloc[:_BINS]
    return figures, {"values": list(map(str, common.index)), "counts": common.tolist()}

"""Helpers for pipelines that read data by date."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any, TypeVar

from dbnd_like.errors import UsageError
from dbnd_like.params.source import Source, is_location, locate
from targets import tables
from targets.fs.paths import natural_order
from targets.target_config import TargetConfig

Day = TypeVar("Day", bound=date)


def period_dates(target_date: Day, period: timedelta | int, step: timedelta = timedelta(days=1)) -> list[Day]:
    """The dates of the `period` that ends with `target_date`, oldest first. A number counts days."""
    period = timedelta(days=period) if isinstance(period, int) else period
    if not isinstance(target_date, date):
        raise UsageError(f"period_dates cannot count back from {target_date!r}. Give a date.")
    if period < timedelta(0) or step <= timedelta(0) or (step % timedelta(days=1) and not hasattr(target_date, "hour")):
        raise UsageError(
            f"period_dates cannot cover {period} in steps of {step}. "
            "Give positive lengths, and a datetime for steps that are not whole days."
        )
    return [target_date - step * back for back in reversed(range(-(-period // step)))]


def data_combine(inputs: Iterable[Any], sort: bool = False) -> Any:
    """Paths, tables or tasks' results as one input, which a table parameter gets end to end.

    `sort` puts paths in natural order. Results and tables always keep the order given.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike | Source) else list(inputs)
    if not given:
        raise UsageError("data_combine was given nothing to combine. Check the period or the list.")
    if is_location(given):
        combined = locate(given, TargetConfig())
        if sort:
            combined.paths = tuple(sorted(combined.paths, key=natural_order))
        return combined
    return tables.concatenate(given) if all(map(tables.is_table, given)) else given

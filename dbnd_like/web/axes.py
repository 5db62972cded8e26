"""The scale of a chart: round ticks, labels that say exactly where they are, and where a value lies between them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple, TypeGuard

_LARGEST = 1e300  # beyond it, the distance between two values overflows
_NARROWEST = 1e-14  # of the values' size; floats are not much finer
_STEPS = 4
_LOG_RATIO = 1000


class Axis(NamedTuple):
    ticks: Sequence[tuple[float, str]]  # each a value and its label, in order
    is_log: bool = False

    def share(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        scale = math.log10 if self.is_log else float
        low, high = scale(self.ticks[0][0]), scale(self.ticks[-1][0])
        return min(max((scale(value) - low) / (high - low), 0.0), 1.0)


def fits(value: object) -> TypeGuard[float]:
    """Whether it has a place on an axis."""
    return isinstance(value, int | float) and abs(value) < _LARGEST


def axis_of(values: Collection[float], *, may_be_log: bool = False) -> Axis:
    low, high = min(values, default=0), max(values, default=1)
    if may_be_log and low > 1 / _LARGEST and high / low >= _LOG_RATIO:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        stride = math.ceil((last - first) / (_STEPS + 1))
        ticks = [Decimal(10) ** power for power in range(first, last + stride, stride)]
        if ticks[-1] <= _LARGEST:
            return Axis([(float(tick), _label(tick, tick)) for tick in ticks], is_log=True)
    size = max(abs(low), abs(high))
    span = max(high - low or size or 1, size * _NARROWEST, 1 / _LARGEST)
    if all(isinstance(value, int) for value in values):
        span = max(span, _STEPS)
    unit = Decimal(10) ** math.floor(math.log10(span / _STEPS))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if float(unit * factor) >= span / _STEPS)
    first, last = math.floor(Decimal(str(low + 0)) / step), math.ceil(Decimal(str(high + 0)) / step)
    if first == last:
        first, last = first - 1, last + 1
    largest = max(abs(first), abs(last)) * step
    return Axis([(float(count * step), _label(count * step, largest)) for count in range(first, last + 1)])


def _label(tick: Decimal, largest: Decimal) -> str:
    is_usual = not tick or Decimal("0.0001") <= largest < 10**15
    return f"{tick.normalize():,f}" if is_usual else f"{tick.normalize():e}"

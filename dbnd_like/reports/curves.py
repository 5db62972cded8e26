"""A curve as plain data, and as a line of text."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

from dbnd_like.reports.numbers import apart, number
from dbnd_like.reports.text import counted
from dbnd_like.store.runs.curves import Curve

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 30


class CurveData(TypedDict):
    count: int  # of the points that were logged; `steps` and `values` have fewer if they are an outline
    steps: list[float]
    values: list[float]


def data(curve: Curve, points: dict[float, float] | None = None) -> CurveData:
    """Its outline, unless all its points are given."""
    if points:
        return {"count": len(points), "steps": list(points), "values": list(points.values())}
    return {"count": curve["count"], "steps": curve["steps"], "values": curve["values"]}


def cells(curve: CurveData) -> tuple[str, str]:
    """A sketch of it, and the facts."""
    steps, values = curve["steps"], curve["values"]
    facts = [f"{counted(curve['count'], 'step')} from {number(steps[0])} to {number(steps[-1])}"]
    if finite := [(value, step) for step, value in zip(steps, values, strict=True) if math.isfinite(value)]:
        low, high = min(finite), max(finite, key=lambda point: point[0])
        least, most = apart([low[0], high[0]], "")
        facts += [f"min {least} at {number(low[1])}", f"max {most} at {number(high[1])}"]
    if odd := next(((step, value) for step, value in zip(steps, values, strict=True) if not math.isfinite(value)), ()):
        facts.append(f"first {number(odd[1])} at {number(odd[0])}")
    return _sketch(steps, values), ", ".join(facts)


def _sketch(steps: Sequence[float], values: Sequence[float]) -> str:
    """A stretch with a value that is not finite is a cross."""
    stretches = defaultdict(list)
    for position, (step, value) in enumerate(zip(steps, values, strict=True)):
        place = position if len(steps) <= _WIDTH else int(_WIDTH * _share(step, steps[0], steps[-1]))
        stretches[min(place, _WIDTH - 1)].append(value)
    levels = [min(one) / 2 + max(one) / 2 if all(map(math.isfinite, one)) else None for one in stretches.values()]
    finite = [level for level in levels if level is not None] or [0.0]
    low, high = min(finite), max(finite)
    return "".join("x" if one is None else _BARS[round(_share(one, low, high) * (len(_BARS) - 1))] for one in levels)


def _share(value: float, low: float, high: float) -> float:
    span = high / 2 - low / 2  # halved, so that it cannot overflow
    return (value / 2 - low / 2) / span if span else 0.0

"""How a metric that was logged step by step is kept.

A journal holds a short curve whole. Of a long one it holds an outline, which is all that a drawing needs and which
outlasts clean-up; the points are a blob. While a task runs, its points are appended to files beside its draft.
"""

from __future__ import annotations

import math
import operator
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NotRequired, TypeAlias, TypedDict

Points: TypeAlias = "array[float]"  # step, value, step, value and so on, as doubles
POINT_BYTES = 16
_BUCKETS = 200
_LONGEST_WHOLE = 500


class Curve(TypedDict):
    count: int  # of all its points; `steps` and `values` may be fewer
    steps: list[float]
    values: list[float]
    whole: NotRequired[Sequence[Any]]  # a Stored, of a long one
    draft: NotRequired[str]  # the file with its points, if its task has not ended by itself


def decoded(content: bytes | memoryview) -> Points:
    """A last point that was cut short is left out."""
    points = array("d")
    points.frombytes(content[: len(content) - len(content) % POINT_BYTES])
    return points


def ordered(points: Points) -> Points:
    """By step. Of a step that was logged twice, the later value stays."""
    steps = points[::2]
    if all(map(operator.lt, steps, steps[1:])):
        return points
    latest = dict(zip(steps, points[1::2], strict=True))
    return array("d", [number for step in sorted(latest) for number in (step, latest[step])])


def by_step(points: Points) -> dict[float, float]:
    return dict(zip(_whole_numbers(points[::2]), points[1::2], strict=True))


def outline(points: Points) -> Curve:
    """Of ordered points. It keeps both ends, and the extremes of each stretch, so that no spike or NaN is lost."""
    steps, values = points[::2], points[1::2]
    count = len(steps)
    kept = range(count) if count <= _LONGEST_WHOLE else sorted({0, count - 1, *_telling(values)})
    return Curve(count=count, steps=_whole_numbers(steps[n] for n in kept), values=[values[n] for n in kept])


def _telling(values: Points) -> Iterator[int]:
    size = -(-len(values) // _BUCKETS)
    for start in range(0, len(values), size):
        stretch = finite = values[start : start + size]
        if not math.isfinite(sum(stretch)):
            finite = array("d", filter(math.isfinite, stretch))
            yield start + next((n for n, value in enumerate(stretch) if not math.isfinite(value)), 0)
        if finite:
            yield from (start + stretch.index(min(finite)), start + stretch.index(max(finite)))


def _whole_numbers(steps: Iterable[float]) -> list[float]:
    return [int(step) if step.is_integer() else step for step in steps]

"""Points and lines, laid out for templates/plots.html. A value that no axis can hold gets a row of its own on top."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from dbnd_like.reports.numbers import number
from dbnd_like.reports.text import shortened
from dbnd_like.web.axes import Axis, axis_of, fits

# In the units of the template's viewBox.
_WIDTH, _RIGHT, _TOP, _BOTTOM = 470, 458, 12, 172
_ODD_ROW, _INSET = 24, 10
_LETTER = 6.6  # the width of a digit, in the widest of the usual fonts
_LONGEST_LABEL = 24


class Point(NamedTuple):
    x: float
    y: object
    status: str = "succeeded"
    title: str = ""
    address: str = ""
    spread: tuple[float, float] | None = None  # the lowest and highest of the values that `y` is the mean of


class Line(NamedTuple):
    xs: Sequence[float]
    ys: Sequence[object]  # it breaks at one that does not fit
    status: str = "succeeded"
    colour: int = 0


class Mark(NamedTuple):
    point: Point
    x: float
    y: float
    spread: list[float]
    is_odd: bool


class Stroke(NamedTuple):
    line: Line
    stretches: list[str]  # each the points of a polyline
    odd_xs: list[float]
    end: tuple[float, float] | None


class Plot(NamedTuple):
    left: float
    rows: list[tuple[float, str]]  # the height and label of each line of the grid
    labels: list[tuple[float, str, str]]  # below it: the middle, the text, and the whole text
    strokes: list[Stroke]
    marks: list[Mark]
    logs: list[str]  # the axes that are logarithmic


def slots(labels: Sequence[str]) -> Axis:
    """For things in a row, such as runs or words. Each is at its position in `labels`."""
    return Axis([(-0.5, ""), *enumerate(labels), (len(labels) - 0.5, "")])


def plot(across: Axis, points: Sequence[Point] = (), lines: Sequence[Line] = (), *, may_be_log: bool = False) -> Plot:
    values = [y for point in points for y in (point.y, *(point.spread or ()))] + [y for line in lines for y in line.ys]
    fitting = [value for value in values if fits(value)]
    up = axis_of(fitting, may_be_log=may_be_log)
    odd = {_odd_word(value) for value in values if not fits(value)}
    top = _TOP + _ODD_ROW if odd else _TOP

    def height(value: object) -> float:
        return round(_BOTTOM - up.share(value) * (_BOTTOM - top), 1) if fits(value) else _TOP

    rows = [(height(value), label) for value, label in up.ticks if fitting and fits(value)]
    rows += [(_TOP, ", ".join(sorted(odd)))] if odd else []
    left = round(12 + _LETTER * max((len(label) for _, label in rows), default=0))

    def place(value: float) -> float:
        return round(left + _INSET + across.share(value) * (_RIGHT - left - 2 * _INSET), 1)

    def stroke(line: Line) -> Stroke:
        placed = [(place(x), height(y), fits(y)) for x, y in zip(line.xs, line.ys, strict=True)]
        runs = [list(run) for is_drawn, run in groupby(placed, lambda one: one[2]) if is_drawn]
        # The first point comes twice, so that one alone still shows as a dot.
        stretches = [" ".join(f"{x},{y}" for x, y, _ in (run[0], *run)) for run in runs]
        odd_xs = {x // _INSET: x for x, _, is_drawn in reversed(placed) if not is_drawn}
        return Stroke(line, stretches, list(odd_xs.values()), placed[-1][:2] if placed else None)

    marks = [
        Mark(one, place(one.x), height(one.y), list(map(height, one.spread or ())), not fits(one.y)) for one in points
    ]
    labels = _spaced([(place(value), label) for value, label in across.ticks if label])
    logs = [name for name, axis in (("x", across), ("y", up)) if axis.is_log]
    return Plot(left, rows, labels, list(map(stroke, lines)), marks, logs)


def _odd_word(value: object) -> str:
    return number(value) if isinstance(value, float) and not math.isfinite(value) else "other"


def _spaced(labels: Sequence[tuple[float, str]]) -> list[tuple[float, str, str]]:
    """As many as have room, at even intervals and inside the picture."""
    found = []
    for middle, whole in labels:
        text = shortened(whole, _LONGEST_LABEL)
        half = len(text) * _LETTER / 2
        found.append((round(min(max(middle, half), _WIDTH - half), 1), text, whole))
    for stride in range(1, len(found)):
        kept = found[::stride]
        if all(b[0] - a[0] >= (len(a[1]) + len(b[1]) + 2) * _LETTER / 2 for a, b in pairwise(kept)):
            return kept
    return found[:1]

"""A graph as SVG, for notebooks and the web UI. It needs no style sheet, and suits light and dark pages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import pairwise
from typing import NamedTuple

from dbnd_like.history.entries import CallEntry, visible_sources
from dbnd_like.redaction import printable
from dbnd_like.reports.layout import BOX_HEIGHT, Point, columns_of, lay_out
from dbnd_like.reports.statuses import BY_URGENCY, GREY, LOOKS, tally
from dbnd_like.reports.text import duration

_DASHED = ("pending", "skipped", "parent_failed", "may_run")
_MOST_ALIKE, _MOST_BOXES, _LONGEST_LABEL = 6, 150, 32


class Box(NamedTuple):
    label: str
    members: list[int]  # numbers of calls
    parents: list[int]  # positions of earlier boxes
    is_stack: bool
    tally: Counter[str]
    seconds: float

    @property
    def status(self) -> str:
        return next((status for status in BY_URGENCY if self.tally[status]), "")

    @property
    def caption(self) -> str:
        if not self.status:
            if len(self.members) > 1:
                return f"{len(self.members):,} calls"
            return "for each item" if self.is_stack else ""
        words = tally(self.tally) if self.is_stack else LOOKS[self.status].word
        return f"{words} · {duration(self.seconds)}" if self.seconds and len(self.tally) == 1 else words


def boxes_of(calls: Sequence[CallEntry], jobs: Iterable[tuple[int, str, float]] = ()) -> list[Box]:
    """Without flow control, and with many calls of one task in one box. A job is its call's number, status and time."""
    sources = visible_sources(calls)
    depths = columns_of(sources)
    visible = sorted((call.number for call in calls if not call.hidden), key=depths.__getitem__)
    groups = _grouped(visible, lambda number: (calls[number].task, depths[number]))
    if len(groups) > _MOST_BOXES:
        groups = _grouped(visible, lambda number: calls[number].task)
    home = {number: position for position, members in enumerate(groups) for number in members}
    tallies, seconds = [Counter[str]() for _ in groups], [0.0] * len(groups)
    for number, status, took in jobs:
        if number in home:
            tallies[home[number]][status] += 1
            seconds[home[number]] += took
    return [
        Box(
            calls[members[0]].task if members[1:] else calls[members[0]].name,
            members,
            sorted({home[source] for number in members for source in sources[number] if home[source] < position}),
            bool(members[1:] or calls[members[0]].axes),
            tallies[position],
            seconds[position],
        )
        for position, members in enumerate(groups)
    ]


def svg(boxes: Sequence[Box], link: Callable[[Box], str] | None = None, selected: Box | None = None) -> str:
    labels = [_shortened(printable(box.label)) for box in boxes]
    widths = [
        max(112, 32 + 7.8 * len(label), 32 + 6.2 * len(box.caption)) for label, box in zip(labels, boxes, strict=True)
    ]
    layout = lay_out([box.parents for box in boxes], widths)
    width, height = round(layout.width), round(layout.height)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" aria-label="The graph of tasks">',
        *map(_line, layout.lines),
    ]
    for box, label, (left, top, span) in zip(boxes, labels, layout.boxes, strict=True):
        classes = f"box {box.status} selected" if box is selected else f"box {box.status}"
        drawn = f'<g class="{classes}" transform="translate({left:.0f} {top:.0f})">{_box(box, label, round(span))}</g>'
        parts.append(f'<a href="{escape(link(box))}">{drawn}</a>' if link else drawn)
    return "".join(parts) + "</svg>"


def _grouped(positions: list[int], kind_of: Callable[[int], object]) -> list[list[int]]:
    sizes = Counter(map(kind_of, positions))
    groups: dict[object, list[int]] = {}
    for position in positions:
        kind = kind_of(position)
        groups.setdefault(kind if sizes[kind] > _MOST_ALIKE else position, []).append(position)
    return list(groups.values())


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _line(points: list[Point]) -> str:
    path = f"M{points[0][0]:.0f} {points[0][1]:.0f}"
    for (x, y), (to_x, to_y) in pairwise([*points[:-1], (points[-1][0] - 6, points[-1][1])]):
        path += f"C{(x + to_x) / 2:.0f} {y:.0f} {(x + to_x) / 2:.0f} {to_y:.0f} {to_x:.0f} {to_y:.0f}"
    return (
        f'<path class="edge" d="{path}" fill="none" stroke="{GREY}" stroke-width="1.4"/>'
        f'<path d="M{points[-1][0] - 1:.0f} {points[-1][1]:.0f}l-7 -4v8z" fill="{GREY}"/>'
    )


def _box(box: Box, label: str, width: int) -> str:
    colour = LOOKS[box.status].colour if box.status else GREY
    dashes = ' stroke-dasharray="4 3"' if box.status in _DASHED else ""
    stack = f'<path d="M6 {BOX_HEIGHT}q1 4 6 4H{width - 12}q5 0 6 -4" fill="none" stroke="{colour}"/>'
    return (
        f"<title>{escape(printable(box.label))}</title>{stack if box.is_stack else ''}"
        f'<rect width="{width}" height="{BOX_HEIGHT}" rx="8" fill="{colour}" fill-opacity=".12" '
        f'stroke="{colour}"{dashes}/>'
        f'<text x="14" y="{21 if box.caption else 30}" font-size="13" font-weight="600" fill="currentColor">'
        f"{escape(label)}</text>"
        f'<text x="14" y="38" font-size="11.5" fill="currentColor" fill-opacity=".72">{box.caption}</text>'
    )

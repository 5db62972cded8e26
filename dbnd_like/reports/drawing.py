"""A graph as SVG, for notebooks and the web UI. It needs no style sheet, and suits light and dark pages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from html import escape
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from dbnd_like.history.entries import CallEntry, visible_sources
from dbnd_like.redaction import printable
from dbnd_like.reports.layout import BOX_HEIGHT, Frame, Group, Point, columns_of, lay_out
from dbnd_like.reports.statuses import BY_URGENCY, GREY, LOOKS, tally
from dbnd_like.reports.text import duration, shortened

_DASHED = ("pending", "skipped", "parent_failed", "may_run")
_NEXT_TO = ("input", "dependant")
_MOST_ALIKE, _MOST_BOXES, _LONGEST_LABEL = 6, 150, 32


class Box(NamedTuple):
    label: str
    members: list[int]  # numbers of calls
    parents: list[int]  # positions of earlier boxes
    is_stack: bool
    tally: Counter[str]
    seconds: float
    group: Group  # the nested pipelines around it
    is_open: bool  # it fans out, and how many items there are is not known

    @property
    def status(self) -> str:
        return next((status for status in BY_URGENCY if self.tally[status]), "")

    @property
    def caption(self) -> str:
        if not self.status:
            if len(self.members) > 1:
                return f"{len(self.members):,} calls"
            return "for each item" if self.is_stack else ""
        if self.is_open:
            return f"{tally(self.tally)}, and maybe more"
        words = tally(self.tally) if self.is_stack else LOOKS[self.status].word
        return f"{words} · {duration(self.seconds)}" if self.seconds and len(self.tally) == 1 else words


def boxes_of(
    calls: Sequence[CallEntry], jobs: Iterable[tuple[int, str, float]] = (), open_calls: Collection[int] = ()
) -> list[Box]:
    """Without flow control, and with many calls of one task in one box. A job is its call's number, status and time."""
    sources = visible_sources(calls)
    depths = columns_of(sources)
    visible = sorted((call.number for call in calls if not call.hidden), key=depths.__getitem__)
    kinds: list[Callable[[int], object]] = [
        lambda number: (calls[number].task, depths[number], calls[number].scope),
        lambda number: (calls[number].task, depths[number]),
        lambda number: calls[number].task,
    ]
    for kind_of in kinds:
        if len(groups := _grouped(visible, kind_of)) <= _MOST_BOXES:
            break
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
            tuple(commonprefix([calls[number].scope.split("/")[1:] for number in members])),
            any(number in open_calls for number in members),
        )
        for position, members in enumerate(groups)
    ]


def neighbours(boxes: Sequence[Box], box: Box) -> tuple[list[Box], list[Box]]:
    """Those that it comes straight after, and those that come straight after it."""
    position = boxes.index(box)
    return [boxes[parent] for parent in box.parents], [one for one in boxes if position in one.parents]


def svg(boxes: Sequence[Box], link: Callable[[Box], str] | None = None, selected: Box | None = None) -> str:
    labels = [shortened(printable(box.label), _LONGEST_LABEL) for box in boxes]
    widths = [
        max(112, 32 + 7.8 * len(label), 32 + 6.2 * len(box.caption)) for label, box in zip(labels, boxes, strict=True)
    ]
    layout = lay_out([box.parents for box in boxes], widths, [box.group for box in boxes])
    width, height = round(layout.width), round(layout.height)
    roles = _roles(boxes, boxes.index(selected)) if selected else {}
    lines = [
        (_role_of_line(roles.get(source), roles.get(target)), points)
        for (source, target), points in layout.lines.items()
    ]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" aria-label="The graph of tasks">',
        *map(_frame, layout.frames),
        *(_line(role, points) for role, points in sorted(lines, key=lambda line: line[0] in _NEXT_TO)),  # those on top
    ]
    for position, (box, label) in enumerate(zip(boxes, labels, strict=True)):
        left, top, span = layout.boxes[position]
        classes = f"box {box.status} {roles[position]}" if position in roles else f"box {box.status}"
        drawn = f'<g class="{classes}" transform="translate({left:.0f} {top:.0f})">{_box(box, label, round(span))}</g>'
        parts.append(f'<a href="{escape(link(box))}">{drawn}</a>' if link else drawn)
    return "".join(parts) + "</svg>"


def _roles(boxes: Sequence[Box], selected: int) -> dict[int, str]:
    """What each box is to the selected one, if anything."""
    roles, above, below = {selected: "selected"}, {selected}, {selected}
    for position in range(selected, -1, -1):
        above.update(boxes[position].parents if position in above else ())
    for position in range(selected + 1, len(boxes)):
        if not below.isdisjoint(boxes[position].parents):
            below.add(position)
            roles[position] = "dependant" if selected in boxes[position].parents else "downstream"
    return roles | {one: "input" if one in boxes[selected].parents else "upstream" for one in above - {selected}}


def _role_of_line(source: str | None, target: str | None) -> str:
    if "selected" in (source, target):
        return "input" if target == "selected" else "dependant"
    if target in ("input", "upstream"):
        return "upstream"
    return "downstream" if source in ("dependant", "downstream") else ""


def _grouped(positions: list[int], kind_of: Callable[[int], object]) -> list[list[int]]:
    sizes = Counter(map(kind_of, positions))
    groups: dict[object, list[int]] = {}
    for position in positions:
        kind = kind_of(position)
        groups.setdefault(kind if sizes[kind] > _MOST_ALIKE else position, []).append(position)
    return list(groups.values())


def _frame(frame: Frame) -> str:
    return (
        f'<g class="group" transform="translate({frame.left:.0f} {frame.top:.0f})">'
        f'<rect width="{frame.width:.0f}" height="{frame.height:.0f}" rx="12" fill="{GREY}" fill-opacity=".08" '
        f'stroke="{GREY}" stroke-opacity=".5"/>'
        f'<text x="12" y="20" font-size="12" font-weight="600" fill="currentColor" fill-opacity=".72">'
        f"{escape(printable(frame.name))}</text></g>"
    )


def _line(role: str, points: list[Point]) -> str:
    path = f"M{points[0][0]:.0f} {points[0][1]:.0f}"
    for (x, y), (to_x, to_y) in pairwise([*points[:-1], (points[-1][0] - 6, points[-1][1])]):
        path += f"C{(x + to_x) / 2:.0f} {y:.0f} {(x + to_x) / 2:.0f} {to_y:.0f} {to_x:.0f} {to_y:.0f}"
    return (
        f'<g class="edge {role}" color="{GREY}" stroke-width="1.4"><path d="{path}" fill="none" stroke="currentColor"/>'
        f'<path d="M{points[-1][0] - 1:.0f} {points[-1][1]:.0f}l-7 -4v8z" fill="currentColor"/></g>'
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

"""Where the boxes and lines of a graph go: in columns, from left to right, with few crossings.

A group is laid out on its own, and is then one large box of the group around it. Lines cross its frame at ports: one
for each box outside that gives to a box inside, and one for each box inside that gives to a box outside.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

BOX_HEIGHT = 50
_COLUMN_GAP, _PORT_GAP, _ROW_GAP, _MARGIN, _SWEEPS = 44, 24, 18, 8, 3
_TITLE_HEIGHT, _LETTER_WIDTH, _PADDING = 30, 7.2, 12  # of a frame

Point = tuple[float, float]
Edge = tuple[int, int]  # from a box to a box
Group = tuple[str, ...]  # its name, after those of the groups around it


class Frame(NamedTuple):
    name: str
    left: float
    top: float
    width: float
    height: float


class Layout(NamedTuple):
    width: float
    height: float
    boxes: dict[int, tuple[float, float, float]]  # left, top, width
    lines: dict[Edge, list[Point]]  # each bends from one point to the next, or runs level
    frames: list[Frame]  # outer ones first


class _Slot(NamedTuple):
    """A place in a column. Lines from one box share a slot with no member in each column that they only pass."""

    column: int
    member: int | str | None  # a box, or an inner group
    source: int = -1


def columns_of(parents: Sequence[Sequence[int]]) -> list[int]:
    """Each box's parents come before it."""
    columns: list[int] = []
    for own in parents:
        columns.append(max((columns[parent] + 1 for parent in own), default=0))
    return columns


def lay_out(parents: Sequence[Sequence[int]], widths: Sequence[float], groups: Sequence[Group] = ()) -> Layout:
    """`groups` has the group of each box. If groups wait for each other, none gets a frame."""
    if not parents:
        return Layout(0, 0, {}, {}, [])
    edges = [(parent, box) for box, own in enumerate(parents) for parent in own]
    try:
        return _Level(dict(enumerate(groups or [()] * len(parents))), edges, widths).layout()
    except CycleError:
        return lay_out(parents, widths)


class _Level:
    """The whole graph, or the inside of one frame. `edges` are all those with an end among its boxes."""

    def __init__(
        self, boxes: Mapping[int, Group], edges: Sequence[Edge], widths: Sequence[float], name: str | None = None
    ) -> None:
        self._name, self._edges, self._widths = name, edges, widths
        self._members = {box: group[0] if group else box for box, group in boxes.items()}
        self._inner = {
            one: self._inside(one, boxes) for one in dict.fromkeys(self._members.values()) if type(one) is str
        }
        self._slots = self._in_columns()
        self._last = max(slot.column for slot in self._slots.values()) + (name is not None)
        self._routes = {edge: self._route(edge) for edge in edges}
        self._columns: list[list[_Slot]] = [[] for _ in range(self._last + 1)]
        for slot in dict.fromkeys([*self._slots.values(), *(one for route in self._routes.values() for one in route)]):
            self._columns[slot.column].append(slot)

    def _inside(self, name: str, boxes: Mapping[int, Group]) -> Layout:
        own = {box: group[1:] for box, group in boxes.items() if group[:1] == (name,)}
        return _Level(
            own, [edge for edge in self._edges if edge[0] in own or edge[1] in own], self._widths, name
        ).layout()

    def _in_columns(self) -> dict[int | str, _Slot]:
        """In a frame, the first column and the last hold only ports."""
        before: dict[int | str, list[int | str]] = {member: [] for member in self._members.values()}
        for source, target in self._edges:
            if source in self._members and target in self._members and self._members[source] != self._members[target]:
                before[self._members[target]].append(self._members[source])
        columns: dict[int | str, int] = {}
        for member in TopologicalSorter(before).static_order():
            columns[member] = max((columns[one] + 1 for one in before[member]), default=int(self._name is not None))
        return {member: _Slot(columns[member], member) for member in before}

    def _route(self, edge: Edge) -> list[_Slot]:
        start, end = (
            self._slots[self._members[box]] if box in self._members else _Slot(port, None, edge[0])
            for box, port in zip(edge, (0, self._last), strict=True)
        )
        passed = [_Slot(column, None, edge[0]) for column in range(start.column + 1, end.column)]
        return [start] if start == end else [start, *passed, end]

    def _height(self, slot: _Slot) -> float:
        if isinstance(slot.member, str):
            return self._inner[slot.member].height
        return 0 if slot.member is None else BOX_HEIGHT

    def _anchor(self, slot: _Slot, edge: Edge, end: int) -> float:
        """How far below a slot's top a line enters it (`end` is 0) or leaves it (-1)."""
        return self._inner[slot.member].lines[edge][end][1] if isinstance(slot.member, str) else self._height(slot) / 2

    def _tops(self) -> dict[_Slot, float]:
        """Each slot is drawn to where its lines would run level."""
        heights = {slot: self._height(slot) for column in self._columns for slot in column}
        before: dict[_Slot, set[tuple[_Slot, float]]] = {}
        after: dict[_Slot, set[tuple[_Slot, float]]] = {}
        for edge, route in self._routes.items():
            for left, right in pairwise(route):
                drop = self._anchor(left, edge, -1) - self._anchor(right, edge, 0)
                before.setdefault(right, set()).add((left, drop))
                after.setdefault(left, set()).add((right, -drop))
        tops = {slot: row - heights[slot] / 2 for column in self._columns for row, slot in enumerate(column)}
        for neighbours, order in [(before, self._columns), (after, self._columns[::-1])] * _SWEEPS + [
            (before, self._columns)
        ]:
            for slots in order:
                slots.sort(key=lambda slot: tops[slot] + heights[slot] / 2)  # equal wishes leave this order
                wishes = {
                    one: fmean(tops[other] + drop for other, drop in neighbours.get(one, [(one, 0)])) for one in slots
                }
                tops.update(_spread(wishes, heights))
        shift = (_MARGIN if self._name is None else _TITLE_HEIGHT) - min(tops.values())
        return {slot: top + shift for slot, top in tops.items()}

    def _spans(self) -> list[tuple[float, float, float]]:
        """Of each column: its left, the right of its boxes, and its right, which a frame may push further."""
        spans, left = [], float(_MARGIN if self._name is None else 0)
        for number, slots in enumerate(self._columns):
            of_boxes = max((self._widths[one.member] for one in slots if isinstance(one.member, int)), default=0)
            width = max([of_boxes, *(self._inner[one.member].width for one in slots if isinstance(one.member, str))])
            if self._name is not None and number == self._last:
                left = max(left, 2 * _PADDING + _LETTER_WIDTH * len(self._name))
            spans.append((left, left + of_boxes, left + width))
            left += width + (_PORT_GAP if self._name is not None and number in (0, self._last - 1) else _COLUMN_GAP)
        return spans

    def layout(self) -> Layout:
        tops, spans = self._tops(), self._spans()
        width = spans[-1][2] + (_MARGIN if self._name is None else 0)
        height = max(top + self._height(slot) for slot, top in tops.items()) + (
            _MARGIN if self._name is None else _PADDING
        )
        found = Layout(width, height, {}, {}, [] if self._name is None else [Frame(self._name, 0, 0, width, height)])
        for member, slot in self._slots.items():
            (x, right, _), y = spans[slot.column], tops[slot]
            if isinstance(member, int):
                found.boxes[member] = x, y, right - x
            else:
                inner = self._inner[member]
                found.boxes.update({box: (x + left, y + top, span) for box, (left, top, span) in inner.boxes.items()})
                found.frames.extend(one._replace(left=x + one.left, top=y + one.top) for one in inner.frames)
        for edge, route in self._routes.items():
            points = [
                point
                for slot in route
                for point in self._through(slot, edge, spans[slot.column], tops[slot], slot is route[-1])
            ]
            found.lines[edge] = list(dict.fromkeys(points))
        return found

    def _through(
        self, slot: _Slot, edge: Edge, span: tuple[float, float, float], top: float, is_end: bool
    ) -> list[Point]:
        left, right_of_boxes, right = span
        if isinstance(slot.member, str):
            points = [(left + x, top + y) for x, y in self._inner[slot.member].lines[edge]]
        else:
            points = [(right_of_boxes if slot.member == edge[0] else left, top + self._height(slot) / 2)]
        return points if is_end else [*points, (right, points[-1][1])]


def _spread(wishes: dict[_Slot, float], heights: dict[_Slot, float]) -> dict[_Slot, float]:
    """As near to the wished tops as is possible without overlap: slots that collide move as one block."""
    offsets, end = {}, 0.0
    blocks: list[tuple[float, list[_Slot]]] = []  # the sum of its slots' wished shifts, and the slots
    for slot in sorted(wishes, key=lambda slot: round(wishes[slot] + heights[slot] / 2, 3)):
        offsets[slot] = end
        end += heights[slot] + _ROW_GAP
        total, slots = wishes[slot] - offsets[slot], [slot]
        while blocks and blocks[-1][0] / len(blocks[-1][1]) > total / len(slots):
            total, slots = total + blocks[-1][0], blocks.pop()[1] + slots
        blocks.append((total, slots))
    return {slot: offsets[slot] + total / len(slots) for total, slots in blocks for slot in slots}

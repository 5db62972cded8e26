"""Where the boxes and lines of a graph go: in columns, from left to right, with few crossings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

BOX_HEIGHT = 50
_COLUMN_GAP, _ROW_GAP, _MARGIN, _SWEEPS = 44, 18, 8, 3

Point = tuple[float, float]
# A box and its column. In each later column that lines from the box only pass, they share one such slot.
Slot = tuple[int, int]


class Layout(NamedTuple):
    width: float
    height: float
    boxes: list[tuple[float, float, float]]  # left, top, width
    lines: list[list[Point]]  # each bends between its points 0 and 1, runs level to 2, bends to 3, and so on


def columns_of(parents: Sequence[Sequence[int]]) -> list[int]:
    """Each box's parents come before it."""
    columns: list[int] = []
    for own in parents:
        columns.append(max((columns[parent] + 1 for parent in own), default=0))
    return columns


def lay_out(parents: Sequence[Sequence[int]], widths: Sequence[float]) -> Layout:
    if not parents:
        return Layout(0, 0, [], [])
    column_of = columns_of(parents)
    columns: list[dict[Slot, None]] = [{} for _ in range(max(column_of) + 1)]
    before: dict[Slot, set[Slot]] = {}
    after: dict[Slot, set[Slot]] = {}
    routes = []
    for box, column in enumerate(column_of):
        columns[column][box, column] = None
        for parent in parents[box]:
            routes.append(route := [*((parent, one) for one in range(column_of[parent], column)), (box, column)])
            for left, right in pairwise(route):
                columns[right[1]][right] = None
                before.setdefault(right, set()).add(left)
                after.setdefault(left, set()).add(right)

    heights = {slot: BOX_HEIGHT if column_of[slot[0]] == slot[1] else 0 for column in columns for slot in column}
    middles = {slot: float(row) for column in columns for row, slot in enumerate(column)}
    for neighbours, order in [(before, columns), (after, columns[::-1])] * _SWEEPS + [(before, columns)]:
        for slots in order:
            wishes = {slot: fmean(middles[other] for other in neighbours.get(slot, [slot])) for slot in slots}
            middles.update(_spread(wishes, heights))

    top = min(middles[slot] - height / 2 for slot, height in heights.items()) - _MARGIN
    spans, x = [], float(_MARGIN)
    for slots in columns:
        spans.append((x, x + max(widths[slot[0]] for slot in slots if heights[slot])))
        x = spans[-1][1] + _COLUMN_GAP
    return Layout(
        spans[-1][1] + _MARGIN,
        max(middles[slot] + height / 2 for slot, height in heights.items()) - top + _MARGIN,
        [
            (spans[column][0], middles[box, column] - top - BOX_HEIGHT / 2, spans[column][1] - spans[column][0])
            for box, column in enumerate(column_of)
        ],
        [[(x, middles[slot] - top) for slot in route for x in spans[slot[1]]][1:-1] for route in routes],
    )


def _spread(wishes: dict[Slot, float], heights: dict[Slot, int]) -> dict[Slot, float]:
    """As near to the wished middles as is possible without overlap: slots that collide move as one block."""
    offsets, end = {}, 0.0
    blocks: list[tuple[float, list[Slot]]] = []  # the sum of its slots' wished shifts, and the slots
    for slot in sorted(wishes, key=lambda slot: (round(wishes[slot], 3), slot)):
        offsets[slot] = end + heights[slot] / 2
        end += heights[slot] + _ROW_GAP
        total, slots = wishes[slot] - offsets[slot], [slot]
        while blocks and blocks[-1][0] / len(blocks[-1][1]) > total / len(slots):
            total, slots = total + blocks[-1][0], blocks.pop()[1] + slots
        blocks.append((total, slots))
    return {slot: offsets[slot] + total / len(slots) for total, slots in blocks for slot in slots}

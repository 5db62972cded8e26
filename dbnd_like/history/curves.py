"""Reading the curves of `log_metric(step=)` back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from dbnd_like.errors import StoreError, suggestion
from dbnd_like.store.blobs import Blobs, Damaged
from dbnd_like.store.runs import drafts
from dbnd_like.store.runs.curves import Curve, Points, by_step, decoded, ordered, outline
from dbnd_like.store.stored import Stored


def drafted(draft: str, keys: Iterable[str]) -> dict[str, Curve]:
    """Those of a task that is running, or was killed."""
    found = {}
    for number, key in enumerate(keys):
        if points := _drafted_points(path := drafts.points_path(draft, number)):
            found[key] = outline(points)
            found[key]["draft"] = path
    return found


def all_points(curve: Curve, blobs: Blobs) -> dict[float, float] | None:
    """Step -> value. None if only the outline is left."""
    if len(curve["steps"]) == curve["count"]:
        return dict(zip(curve["steps"], curve["values"], strict=True))
    if "draft" in curve:
        return by_step(_drafted_points(curve["draft"])) or None
    try:
        return by_step(decoded(blobs.read(Stored(*curve["whole"]).data))) if "whole" in curve else None
    except Damaged:
        return None


def _drafted_points(path: str) -> Points:
    return ordered(decoded(drafts.read_points(path)))


class Curves(Mapping[str, dict[float, float]]):
    """Each is read when it is asked for."""

    def __init__(self, task: str, curves: Mapping[str, Curve], blobs: Blobs) -> None:
        self._task = task
        self._curves = curves
        self._blobs = blobs

    def __getitem__(self, key: str) -> dict[float, float]:
        if key not in self._curves:
            raise KeyError(f"{self._task} has no curve {key!r}. {suggestion(key, self._curves)}")
        if (points := all_points(self._curves[key], self._blobs)) is None:
            raise StoreError(
                f"the points of {key!r} in {self._task} were dropped from the cache. dbnd show still has their outline."
            )
        return points

    def __contains__(self, key: object) -> bool:
        return key in self._curves

    def __iter__(self) -> Iterator[str]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    def __repr__(self) -> str:
        return f"<curves of {self._task}: {', '.join(self._curves) or 'none'}>"

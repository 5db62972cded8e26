"""The metrics that one execution of a task logs step by step."""

from __future__ import annotations

import os
from array import array
from collections.abc import Sequence
from contextlib import suppress

from dbnd_like.errors import StoreError
from dbnd_like.redaction import redact
from dbnd_like.store.blobs import Blobs, remove_tree
from dbnd_like.store.runs import drafts
from dbnd_like.store.runs.curves import Curve, Points, ordered, outline
from dbnd_like.store.stored import FILE, Stored


class Curves:
    def __init__(self) -> None:
        self._points: dict[str, Points] = {}
        self._drafted: dict[str, int] = {}  # a file -> how many numbers it has

    def add(self, key: str, step: float, value: object) -> None:
        """A dict of numbers adds to a curve for each. What is no number has no curve."""
        if type(value) is float or type(value) is int or type(value) is bool:
            if (points := self._points.get(key)) is None:
                points = self._points[key] = array("d")
            points.fromlist([step, value])
        elif type(value) is dict:
            for name, member in value.items():
                self.add(f"{key}.{name}", step, member)

    def draft(self, draft: str, secrets: Sequence[str]) -> list[str]:
        """Write only the points that are new. Gives the keys, in the order of their files."""
        os.makedirs(os.path.dirname(draft), exist_ok=True)
        for number, points in enumerate(self._points.values()):
            path = drafts.points_path(draft, number)
            if (written := self._drafted.get(path, 0)) < len(points):
                with open(path, "r+b" if written else "wb") as file:
                    file.seek(written * points.itemsize)  # over what a full disk may have left
                    file.write(points[written:])
                self._drafted[path] = len(points)
        return [redact(key, secrets) for key in self._points]

    def finish(self, blobs: Blobs, secrets: Sequence[str]) -> dict[str, Curve]:
        found = {}
        for key, logged in self._points.items():
            points = ordered(logged)
            curve = found[redact(key, secrets)] = outline(points)
            if len(curve["steps"]) < curve["count"]:
                with suppress(StoreError):  # a full disk must not hide how the task ended
                    (name,), _ = blobs.write([[content := points.tobytes()]], lambda: None)
                    curve["whole"] = Stored(name, FILE, name, "curve", size=len(content))
        return found

    def drop_draft(self) -> None:
        for path in self._drafted:
            remove_tree(path)

"""Generators in a task's result, or deep in a library's object that is passed.

Each job gets a copy of such a value. So that they do not all draw the same numbers, its generators count as one stream.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.runner.hidden.needs import Generator
from dbnd_like.runner.jobs import Job


class Copies:
    """`share` is told each stream, and the calls that may draw from it."""

    def __init__(self, calls: Iterable[Call], share: Callable[[object, Sequence[Call]], None]) -> None:
        self._share = share
        self._shared: set[object] = set()
        self._takers: dict[object, list[Call]] = {}
        for call in calls:
            for origin in filter(None, map(_origin_of, call.arguments.values())):
                self._takers.setdefault(origin, []).append(call)

    def streams_of(self, job: Job, source_paths: Mapping[str, Sequence[int]]) -> dict[str, Generator]:
        """`source_paths` has, for each such argument, the path of the job that made it."""
        found = {}
        for name, path in source_paths.items():
            origin = _origin_of(job.call.arguments[name])
            takers = self._takers.get(origin, ())
            if len(takers) > 1 or len(job.path) > len(path):
                found[f"the generators in {name}"] = Generator((origin, path), (name, None))
                if not path and origin not in self._shared:  # items would wait for those with other streams
                    self._shared.add(origin)
                    self._share((origin, path), takers)
        return found


def _origin_of(argument: object) -> object:
    if type(argument) is Node:
        return argument.task, argument.output
    return tuple(map(id, argument.hidden_generators)) if type(argument) is Frozen else None

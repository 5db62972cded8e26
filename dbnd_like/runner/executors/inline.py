"""Tasks run in the loop's own thread, where debuggers and Ctrl-C work as in any script."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from dbnd_like.runner.work import Item, Outcome, Site, Work, perform, step

if TYPE_CHECKING:
    from dbnd_like.analysis.pieces import CodePrint
    from dbnd_like.runner.executors import Post


class Inline:
    capacity = 1

    def __init__(self, site: Site, post: Post) -> None:
        self._site = site
        self._post = post
        self._suspended: dict[int, Generator[Item, None, Outcome]] = {}

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        self._advance(work, perform(work, self._site, code))

    def resume(self, work: Work) -> None:
        self._advance(work, self._suspended.pop(work.id))

    def use_pause(self) -> bool:
        return False

    def close(self) -> None:
        while self._suspended:
            self._suspended.popitem()[1].close()

    def _advance(self, work: Work, steps: Generator[Item, None, Outcome]) -> None:
        event = step(steps)
        if type(event) is Item:
            self._suspended[work.id] = steps
        self._post((work.id, event))

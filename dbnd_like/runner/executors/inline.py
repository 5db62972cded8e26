"""Tasks run in the loop's own thread, where debuggers and Ctrl-C work as in any script."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from dbnd_like.runner.work import Item, Outcome, Site, Work, perform, step

if TYPE_CHECKING:
    from dbnd_like.fingerprint.code import CodePrint
    from dbnd_like.runner.executors import Post


class Inline:
    capacity = 1

    def __init__(self, site: Site, post: Post) -> None:
        self._site = site
        self._post = post
        self._suspended: dict[int, Generator[Item, None, Outcome]] = {}

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None:
        probes = code[0].probes if len(code) == 1 else [probe for one in code for probe in one.probes]
        self._suspended[work.id] = perform(work, self._site, probes)
        self.resume(work)

    def resume(self, work: Work) -> None:
        event = step(self._suspended[work.id])
        if type(event) is Outcome:
            del self._suspended[work.id]
        self._post(work.id, event)

    def close(self) -> None:
        while self._suspended:
            self._suspended.popitem()[1].close()

"""Where work is done. The loop knows an executor only through this protocol."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from dbnd_like.errors import UsageError
from dbnd_like.runner.executors.inline import Inline

if TYPE_CHECKING:
    from dbnd_like.fingerprint.code import CodePrint
    from dbnd_like.runner.options import RunOptions
    from dbnd_like.runner.work import Item, Outcome, Site, Work

    Post = Callable[[int, Item | Outcome], None]


class Executor(Protocol):
    """Answers each `submit` and each `resume` with exactly one post, from any thread.

    After an Item the generator is suspended, and takes up none of `capacity` until it is resumed.
    """

    capacity: int

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None: ...

    def resume(self, work: Work) -> None: ...

    def close(self) -> None:
        """Stop whatever is still going on."""


def make_executor(options: RunOptions, site: Site, post: Post) -> Executor:
    if options.executor not in (None, "inline"):
        raise UsageError(f"{options.executor!r} is not an executor. Choose inline.")
    return Inline(site, post)
